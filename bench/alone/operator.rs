//! How long each page and list command takes on a large queue, and the longest call that Redis sees.
//! docs/performance.md has the method and the figures.

#[expect(dead_code, reason = "shared with the other benchmarks")]
mod support;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ackline::{Context, Failure, Filter, Handler, Handlers, State, Worker};
use support::{Bench, Process, job, until};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ackline");
const REPEATS: usize = 5;

async fn fill(bench: &Bench) {
    bench.fill("q", 100_000, job().job_type("die")).await;
    bench.fill("q", 100_000, job().delay(Duration::from_hours(24))).await;
    bench.fill("q", 100_000, job()).await;
    let run = Handler::raw(async |context: Context| match context.job_type() {
        Some(_) => Err(Failure::permanent(format!(
            "HTTP {}: job {}",
            fastrand::u16(400..600),
            context.id()
        ))),
        None => Ok(Vec::new()),
    });
    let worker = Worker::new(&*bench.url, Handlers::new().catch_all(run));
    worker.queue("q").concurrency(200).stop_when_empty(true).run().await.unwrap();
    bench.fill("q", 500_000, job()).await;
    bench.fill("q", 1, job().id("middle")).await;
    bench.fill("q", 499_999, job()).await;
}

/// The longest that one command has taken since the last call, in milliseconds.
fn slowest_call(redis: &mut redis::Connection) -> f64 {
    let log: Vec<Vec<redis::Value>> =
        redis::cmd("SLOWLOG").arg("GET").arg(-1).query(redis).unwrap();
    redis::cmd("SLOWLOG").arg("RESET").exec(redis).unwrap();
    log.iter()
        .map(|entry| redis::from_redis_value_ref::<f64>(&entry[2]).unwrap() / 1000.0)
        .fold(0.0, f64::max)
}

#[tokio::main]
async fn main() {
    let bench = Bench::start().await;
    fill(&bench).await;
    let counts = bench.admin.counts("q").await.unwrap();
    assert_eq!((counts.waiting, counts.scheduled, counts.dead), (1_000_000, 100_000, 100_000));
    let mut redis = redis::Client::open(&*bench.url).unwrap().get_connection().unwrap();
    redis::cmd("CONFIG")
        .arg(&["SET", "slowlog-log-slower-than", "200", "slowlog-max-len", "10000"])
        .exec(&mut redis)
        .unwrap();
    let program = std::env::var("ACKLINE_BINARY").unwrap_or(PROGRAM.to_owned());
    let ackline = |words: &str| {
        let mut command = Command::new(&program);
        command
            .args(words.split(' '))
            .args(["--redis", &bench.url, "--log", "error"])
            .stdout(Stdio::null());
        command
    };
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _serve = Process(ackline(&format!("serve --listen {address}")).spawn().unwrap());
    #[allow(deprecated, reason = "the provider that the worker uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |path: &str| {
        http.get(format!("http://{address}{path}")).send().await?.error_for_status()?.bytes().await
    };
    until(async || get("/readyz").await.is_ok()).await;

    let group = bench.admin.dead_groups("q").await.unwrap().remove(0).id;
    let mut subjects: Vec<String> = [
        "/",
        "/?period=day",
        "/queue?queue=q",
        "/workers",
        "/schedules",
        "/redis",
        "/batches?queue=q",
        "/find?id=middle",
        "/stats?queue=q",
        "/job?queue=q&id=middle",
        "/dead?queue=q",
        "/dead?queue=q&type=none",
        &format!("/dead?queue=q&group={group}"),
        "/jobs?queue=q&state=waiting&key=none",
        "/jobs?queue=q&state=scheduled&key=none",
        "queue list",
        "dead list q",
        "dead groups q",
        "batch list q",
        "schedule list",
        "top",
        "job explain q middle",
        "stats q",
    ]
    .map(String::from)
    .into();
    for state in [
        State::Waiting,
        State::Running,
        State::Scheduled,
        State::Retrying,
        State::Held,
        State::Succeeded,
    ] {
        subjects.extend([
            format!("/jobs?queue=q&state={state}"),
            format!("job list q --state {state}"),
        ]);
    }
    println!("{:<44}{:>12}{:>20}", "", "longest, ms", "longest call, ms");
    for subject in subjects {
        slowest_call(&mut redis);
        let mut longest = Duration::ZERO;
        for _ in 0..REPEATS {
            let started = Instant::now();
            match subject.starts_with('/') {
                true => _ = get(&subject).await.unwrap(),
                false => assert!(ackline(&subject).status().unwrap().success()),
            }
            longest = longest.max(started.elapsed());
        }
        println!(
            "{subject:<44}{:>12.1}{:>20.1}",
            longest.as_secs_f64() * 1000.0,
            slowest_call(&mut redis)
        );
    }
    for command in [
        "doctor",
        "job list q --search nowhere",
        "failures q",
        "job cancel q --state scheduled --all --yes",
    ] {
        let started = Instant::now();
        ackline(command).status().unwrap();
        println!(
            "{command:<44}{:>12}{:>20.1}",
            started.elapsed().as_millis(),
            slowest_call(&mut redis)
        );
    }
    let started = Instant::now();
    assert_eq!(bench.admin.retry_all_dead("q", &Filter::new(), drop).await.unwrap().count, 100_000);
    println!(
        "{:<44}{:>12}{:>20.1}",
        "retrying all the dead",
        started.elapsed().as_millis(),
        slowest_call(&mut redis)
    );
    let commands: String = redis::cmd("INFO").arg("commandstats").query(&mut redis).unwrap();
    assert!(!commands.contains("cmdstat_keys:"));
}
