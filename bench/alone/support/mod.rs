//! What the benchmarks share: a private Redis, and worker processes on it.

mod process;

use std::process::Command;
use std::time::{Duration, Instant};

use ackline::{Admin, Client, NewJob};

pub use self::process::Process;

const LIMIT: Duration = Duration::from_secs(120);

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < LIMIT, "the benchmark is stuck");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A job with a payload of 100 bytes.
pub fn job() -> NewJob {
    NewJob::raw(format!("\"{}\"", "x".repeat(98)))
}

/// Serves an API on loopback, and gives its URL.
pub async fn serve(api: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, api).into_future());
    url
}

pub struct Bench {
    pub url: String,
    pub client: Client,
    pub admin: Admin,
    folder: tempfile::TempDir,
    _redis: Process,
}

impl Bench {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let found = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/find-redis"))
            .arg("--program")
            .output()
            .unwrap();
        let program = String::from_utf8(found.stdout).unwrap();
        let (redis, port) = Process::redis(
            program.trim().trim_start_matches("program ").as_ref(),
            folder.path(),
            &[],
        );
        let url = format!("redis://127.0.0.1:{port}");
        until(async || Client::connect(&*url).await.is_ok()).await;
        let client = Client::connect(&*url).await.unwrap();
        Self { url, admin: Admin::from(&client), client, folder, _redis: redis }
    }

    pub async fn fill(&self, queue: &str, jobs: u64, job: NewJob) {
        self.client.enqueue_all(queue, (0..jobs).map(|_| job.clone())).await.unwrap();
    }

    /// A worker at its defaults, its log included, apart from the slots and the config file.
    pub fn worker(&self, program: &str, queue: &str, slots: u64, config: &str) -> Process {
        let file = self.folder.path().join(format!("{queue}.toml"));
        if !file.exists() {
            std::fs::write(&file, config).unwrap();
        }
        let mut command = Command::new(program);
        command.args([
            "worker",
            "--redis",
            &self.url,
            "--queue",
            queue,
            "--concurrency",
            &slots.to_string(),
        ]);
        let log = std::fs::File::create(self.folder.path().join("log")).unwrap();
        Process(command.arg("--config").arg(file).stderr(log).spawn().unwrap())
    }

    pub async fn succeeded(&self, queue: &str, jobs: u64) {
        until(async || {
            self.admin.counts(queue).await.unwrap().totals.get("succeeded") >= Some(&jobs)
        })
        .await;
    }
}
