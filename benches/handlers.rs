//! Measures the stock worker: `cargo bench --bench handlers`. It needs Linux, for `/proc`.
//!
//! Redis, the worker and the API share the machine. Each rate stands beside a floor from the same run.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ackline::{Admin, Client, NewJob};
use axum::Router;
use axum::routing::{get, post};

const HTTP_JOBS: u64 = 100_000;
const SLOTS: u64 = 100;
const POLL_JOBS: u64 = 5000;
const ROUNDS: usize = 3;
const LIMIT: Duration = Duration::from_secs(120);

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Process {
    fn peak_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }
}

struct Bench {
    folder: tempfile::TempDir,
    redis_url: String,
    api_url: String,
    client: Client,
    checks: Arc<AtomicUsize>,
    answers_ready: Arc<AtomicBool>,
    _redis: Process,
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < LIMIT, "the benchmark is stuck");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

impl Bench {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let found = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/find-redis"))
            .arg("--program")
            .output()
            .unwrap();
        let program = String::from_utf8(found.stdout).unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut redis = Command::new(program.trim().trim_start_matches("program "));
        redis.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        let redis = Process(redis.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap());
        let redis_url = format!("redis://127.0.0.1:{port}");
        until(async || Client::connect(&*redis_url).await.is_ok()).await;

        let (checks, answers_ready) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let (counter, ready) = (checks.clone(), answers_ready.clone());
        let check = move || {
            counter.fetch_add(1, Relaxed);
            std::future::ready(if ready.load(Relaxed) {
                r#"{"status":"done"}"#
            } else {
                r#"{"status":"queued"}"#
            })
        };
        let api =
            Router::new().route("/", post(async |_: String| r#"{"id":1}"#)).route("/1", get(check));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api_url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, api).into_future());
        let client = Client::connect(&*redis_url).await.unwrap();
        Self { folder, redis_url, api_url, client, checks, answers_ready, _redis: redis }
    }

    async fn fill(&self, queue: &str, jobs: u64) {
        let payload = format!("\"{}\"", "x".repeat(98));
        self.client.enqueue_all(queue, (0..jobs).map(|_| NewJob::raw(&*payload))).await.unwrap();
    }

    /// A worker at its defaults, its log included, apart from the slots.
    fn worker(&self, queue: &str, slots: u64, config: &str) -> Process {
        std::fs::write(self.folder.path().join("ackline.toml"), config).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_ackline"));
        command.args([
            "worker",
            "--redis",
            &self.redis_url,
            "--queue",
            queue,
            "--concurrency",
            &slots.to_string(),
        ]);
        let log = std::fs::File::create(self.folder.path().join("log")).unwrap();
        Process(command.current_dir(&self.folder).stderr(log).spawn().unwrap())
    }

    async fn succeeded(&self, queue: &str, jobs: u64) {
        let admin = Admin::from(&self.client);
        until(async || admin.counts(queue).await.unwrap().totals.get("succeeded") == Some(&jobs))
            .await;
    }

    /// Gives jobs a second, and the worker's peak memory.
    async fn http_jobs(&self, queue: &str, jobs: u64) -> (f64, f64) {
        self.fill(queue, jobs).await;
        let started = Instant::now();
        let worker =
            self.worker(queue, SLOTS, &format!("handlers.'*'.http.url = '{}'", self.api_url));
        self.succeeded(queue, jobs).await;
        (jobs as f64 / started.elapsed().as_secs_f64(), worker.peak_mib())
    }

    /// The same requests with no queue at all.
    async fn bare_requests(&self) -> f64 {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let (started, mut tasks) = (Instant::now(), tokio::task::JoinSet::new());
        for _ in 0..SLOTS {
            let request = client.post(&self.api_url).body("x".repeat(100));
            tasks.spawn(async move {
                for _ in 0..HTTP_JOBS / SLOTS {
                    request.try_clone().unwrap().send().await.unwrap().bytes().await.unwrap();
                }
            });
        }
        tasks.join_all().await;
        HTTP_JOBS as f64 / started.elapsed().as_secs_f64()
    }

    async fn poll_jobs(&self) -> f64 {
        self.fill("poll", POLL_JOBS).await;
        let config = format!(
            "[handlers.'*'.poll]\nsubmit.url = '{0}'\nticket = 'id'\ncheck.url = '{0}/{{{{ ticket }}}}'\n\
             check.rules = [{{ body.status = 'done', then = 'done' }}]",
            self.api_url
        );
        let worker = self.worker("poll", POLL_JOBS, &config);
        until(async || self.checks.load(Relaxed) as u64 >= 3 * POLL_JOBS).await;
        assert_eq!(Admin::from(&self.client).counts("poll").await.unwrap().running, POLL_JOBS);
        self.answers_ready.store(true, Relaxed);
        self.succeeded("poll", POLL_JOBS).await;
        worker.peak_mib()
    }
}

#[tokio::main]
async fn main() {
    #[allow(deprecated, reason = "the provider that the worker uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let bench = Bench::start().await;
    for round in 0..ROUNDS {
        let (floor, (rate, peak)) = (
            bench.bare_requests().await,
            bench.http_jobs(&format!("http{round}"), HTTP_JOBS).await,
        );
        println!(
            "http: {rate:.0} jobs/s, {:.2} of {floor:.0} bare requests/s; peak {peak:.1} MiB",
            rate / floor
        );
    }
    println!(
        "http, a tenth of the jobs: peak {:.1} MiB",
        bench.http_jobs("short", HTTP_JOBS / 10).await.1
    );
    println!("poll: {POLL_JOBS} jobs at once; peak {:.1} MiB", bench.poll_jobs().await);
}
