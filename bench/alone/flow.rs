//! Measures flow control from outside, at an API that worker processes call:
//! `cargo bench --bench flow`.
//!
//! With `ACKLINE_BASELINE` set to another build of the binary, it also compares a queue without
//! limits under the two.

#[expect(dead_code, reason = "this benchmark does not measure memory")]
mod support;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ackline::NewJob;
use axum::Router;
use axum::routing::post;
use support::{Bench, job, serve, until};

const ACKLINE: &str = env!("CARGO_BIN_EXE_ackline");
const ROUNDS: usize = 7;

/// When each request came, and when it was answered.
type Log = Arc<Mutex<Vec<(Instant, Instant)>>>;

/// Gives the start of a config file that calls an API which takes this long.
async fn api(takes: Duration) -> (String, Log) {
    let log = Log::default();
    let shared = log.clone();
    let handler = async move |_: String| {
        let came = Instant::now();
        if !takes.is_zero() {
            tokio::time::sleep(takes).await;
        }
        shared.lock().unwrap().push((came, Instant::now()));
    };
    (
        format!(
            "handlers.'*'.http.url = '{}'\n",
            serve(Router::new().route("/", post(handler))).await
        ),
        log,
    )
}

async fn run_fleet(
    bench: &Bench,
    queue: &str,
    jobs: u64,
    takes: Duration,
    limits: &str,
) -> (Vec<Instant>, Vec<Instant>) {
    let (config, log) = api(takes).await;
    bench.fill(queue, jobs, job()).await;
    let _workers = [(); 4]
        .map(|()| bench.worker(ACKLINE, queue, 30, &format!("{config}queues.{queue}.{limits}")));
    bench.succeeded(queue, jobs).await;
    let (mut starts, mut ends): (Vec<_>, Vec<_>) = log.lock().unwrap().iter().copied().unzip();
    starts.sort_unstable();
    ends.sort_unstable();
    (starts, ends)
}

async fn limit(bench: &Bench) {
    let (starts, ends) =
        run_fleet(bench, "limited", 2500, Duration::from_millis(100), "limit = 50").await;
    let open_at =
        |(index, start): (usize, &Instant)| index + 1 - ends.partition_point(|end| end <= start);
    let peak = starts.iter().enumerate().map(open_at).max().unwrap();
    let mut gaps: Vec<Duration> =
        starts[50..].iter().zip(&ends).map(|(start, end)| *start - *end).collect();
    gaps.sort_unstable();
    let percentile = |part: usize| gaps[gaps.len() * part / 100];
    println!(
        "limit 50: at most {peak} at once; a slot is used again after {:.1?} (median), {:.1?} (99%)",
        percentile(50),
        percentile(99)
    );
}

async fn rate(bench: &Bench) {
    let (starts, _) = run_fleet(bench, "rated", 1000, Duration::ZERO, "rate = '100/s'").await;
    let in_a_second = |(index, start): (usize, &Instant)| {
        starts.partition_point(|other| *other < *start + Duration::from_secs(1)) - index
    };
    let mean = (starts.len() - 1) as f64 / (starts[starts.len() - 1] - starts[0]).as_secs_f64();
    println!(
        "rate 100/s: {mean:.1}/s, at most {} in any second",
        starts.iter().enumerate().map(in_a_second).max().unwrap()
    );
}

async fn fairness(bench: &Bench) {
    let (config, log) = api(Duration::ZERO).await;
    bench.fill("keyed", 100_000, job().key("big").job_type("slow")).await;
    bench.fill("keyed", 1, NewJob::raw("1").key("small")).await;
    let started = Instant::now();
    let _worker = bench.worker(
        ACKLINE,
        "keyed",
        2,
        &format!("{config}handlers.slow.exec = ['sleep', '100']\nqueues.keyed.per_key = 1"),
    );
    until(async || !log.lock().unwrap().is_empty()).await;
    println!(
        "per_key: the job behind 100,000 of another key starts after {:.2?}",
        log.lock().unwrap()[0].0 - started
    );
}

/// Prints the median of the ratios of `rival`'s speed to that of a queue without limits.
async fn compare(bench: &Bench, name: &str, rival: &str, limits: &str) {
    const JOBS: u64 = 30_000;
    let (config, mut ratios) = (api(Duration::ZERO).await.0, Vec::new());
    for round in 0..ROUNDS {
        let mut seconds = [0.0; 2];
        // The order alternates, so that a machine that drifts favours neither.
        for side in [round % 2, 1 - round % 2] {
            let queue = format!("{name}{round}-{side}");
            let (program, limits) = [(ACKLINE, ""), (rival, limits)][side];
            bench.fill(&queue, JOBS, job()).await;
            let started = Instant::now();
            let _worker =
                bench.worker(program, &queue, 100, &format!("{config}[queues.{queue}]\n{limits}"));
            bench.succeeded(&queue, JOBS).await;
            seconds[side] = started.elapsed().as_secs_f64();
        }
        ratios.push(seconds[0] / seconds[1]);
    }
    ratios.sort_by(f64::total_cmp);
    println!(
        "{name}: {:.2} of the speed without limits ({:.2} to {:.2})",
        ratios[ROUNDS / 2],
        ratios[0],
        ratios[ROUNDS - 1]
    );
}

#[tokio::main]
async fn main() {
    let bench = Bench::start().await;
    limit(&bench).await;
    rate(&bench).await;
    fairness(&bench).await;
    compare(&bench, "unreached-limits", ACKLINE, "limit = 1000\nrate = '1000000/s'").await;
    if let Ok(baseline) = std::env::var("ACKLINE_BASELINE") {
        compare(&bench, "baseline", &baseline, "").await;
    }
}
