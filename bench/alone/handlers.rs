//! Measures the stock worker: `cargo bench --bench handlers`. It needs Linux, for `/proc`.
//!
//! Redis, the worker and the API share the machine. Each rate stands beside a floor from the same run.

mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use axum::Router;
use axum::routing::{get, post};
use support::{Bench, job, serve, until};

const ACKLINE: &str = env!("CARGO_BIN_EXE_ackline");
const HTTP_JOBS: u64 = 100_000;
const SLOTS: u64 = 100;
const POLL_JOBS: u64 = 5000;
const ROUNDS: usize = 3;

/// Gives jobs a second, and the worker's peak memory.
async fn http_jobs(bench: &Bench, api: &str, queue: &str, jobs: u64, settings: &str) -> (f64, f64) {
    bench.fill(queue, jobs, job()).await;
    let started = Instant::now();
    let config = format!("[handlers.'*']\nhttp.url = '{api}'\n{settings}");
    let worker = bench.worker(ACKLINE, queue, SLOTS, &config);
    bench.succeeded(queue, jobs).await;
    (jobs as f64 / started.elapsed().as_secs_f64(), worker.peak_mb())
}

/// The same requests with no queue at all.
async fn bare_requests(api: &str) -> f64 {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let (started, mut tasks) = (Instant::now(), tokio::task::JoinSet::new());
    for _ in 0..SLOTS {
        let request = client.post(api).body("x".repeat(100));
        tasks.spawn(async move {
            for _ in 0..HTTP_JOBS / SLOTS {
                request.try_clone().unwrap().send().await.unwrap().bytes().await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    HTTP_JOBS as f64 / started.elapsed().as_secs_f64()
}

/// Gives the worker's peak memory.
async fn poll_jobs(bench: &Bench) -> f64 {
    let (checks, answers_ready) = (Arc::<AtomicU64>::default(), Arc::<AtomicBool>::default());
    let (counter, ready) = (checks.clone(), answers_ready.clone());
    let check = move || {
        counter.fetch_add(1, Relaxed);
        std::future::ready(if ready.load(Relaxed) {
            r#"{"status":"done"}"#
        } else {
            r#"{"status":"queued"}"#
        })
    };
    let api = serve(
        Router::new().route("/", post(async |_: String| r#"{"id":1}"#)).route("/1", get(check)),
    )
    .await;
    bench.fill("poll", POLL_JOBS, job()).await;
    let config = format!(
        "[handlers.'*'.poll]\nsubmit.url = '{api}'\nticket = 'id'\ncheck.url = '{api}/{{{{ ticket }}}}'\n\
         check.rules = [{{ body.status = 'done', then = 'done' }}]"
    );
    let worker = bench.worker(ACKLINE, "poll", POLL_JOBS, &config);
    until(async || checks.load(Relaxed) >= 3 * POLL_JOBS).await;
    assert_eq!(bench.admin.counts("poll").await.unwrap().running, POLL_JOBS);
    answers_ready.store(true, Relaxed);
    bench.succeeded("poll", POLL_JOBS).await;
    worker.peak_mb()
}

#[tokio::main]
async fn main() {
    #[allow(deprecated, reason = "the provider that the worker uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (bench, api) =
        (Bench::start().await, serve(Router::new().route("/", post(async |_: String| ""))).await);
    for round in 0..ROUNDS {
        let floor = bare_requests(&api).await;
        for (name, settings) in [("http", ""), ("http-no-job-log", "max_log = 0")] {
            let (rate, peak) =
                http_jobs(&bench, &api, &format!("{name}{round}"), HTTP_JOBS, settings).await;
            println!(
                "{name}: {rate:.0} jobs/s, {:.2} of {floor:.0} bare requests/s; peak {peak:.1} MB",
                rate / floor
            );
        }
    }
    println!(
        "http, a tenth of the jobs: peak {:.1} MB",
        http_jobs(&bench, &api, "short", HTTP_JOBS / 10, "").await.1
    );
    println!("poll: {POLL_JOBS} jobs at once; peak {:.1} MB", poll_jobs(&bench).await);
}
