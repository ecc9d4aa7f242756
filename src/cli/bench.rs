//! `ackline bench`: a real client and a real worker on the user's Redis, under a prefix of their own.

use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::mpsc;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::output::{note, row, table};
use super::setup::Setup;
use super::signals::Signals;
use crate::config::Size;
use crate::format::text::{jobs, thousands};
use crate::{Admin, Client, Context, Error, Handler, Handlers, NewJob, Redis, Result, Worker};

const QUEUE: &str = "bench";
const LATENCY_SAMPLES: usize = 200;
/// Beside its payload, a job and its result take no more of Redis's memory than this.
const JOB_OVERHEAD: u64 = 500;
const MAX_BYTES: u64 = 1 << 30;
/// It gives up when no job has ended for this long.
const PATIENCE: Duration = Duration::from_secs(30);
const EXAMPLES: &str = "Examples:
  ackline bench
  ackline bench --jobs 20000 --concurrency 10 --payload 10kB --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// How many jobs to add, and then run
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=2_000_000))]
    jobs: u64,
    /// How many run at once
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    concurrency: u32,
    /// The size of each payload
    #[arg(long, value_name = "SIZE", default_value = "100")]
    payload: Size,
}

#[derive(Serialize)]
struct Figures {
    jobs: u64,
    enqueued_per_second: u64,
    run_per_second: u64,
    /// From an enqueue to the handler's start, on an idle worker.
    latency_median_ms: f64,
    latency_p99_ms: f64,
}

pub(super) async fn run(args: Args, setup: &Setup) -> Result<bool> {
    let mut signals = Signals::listen()?;
    // Under the user's prefix, so that an ACL for that one covers it.
    let prefix = format!("{}:bench-{:016x}", setup.redis.key_prefix(), fastrand::u64(..));
    let redis = setup.redis.clone().prefix(&prefix);
    let admin = Admin::connect(redis.clone()).await?;
    check_room(&args, &admin).await?;
    // Nothing is written unless it can be removed again.
    admin.erase().await?;
    note(&format!(
        "Running {} under the prefix {prefix}. Redis is busy meanwhile.",
        jobs(args.jobs)
    ));

    let (starts, started) = mpsc::unbounded_channel();
    let handler = Handler::raw(move |context: Context| {
        if context.job_type().is_some() {
            _ = starts.send(Instant::now());
        }
        async { Ok(b"true".to_vec()) }
    });
    let worker = Worker::new(redis.clone(), Handlers::new().catch_all(handler))
        .queue(QUEUE)
        .concurrency(args.concurrency as usize);
    let control = worker.control();
    control.suspend();
    let measuring = async {
        let figures = tokio::select! {
            figures = measure(&args, redis, &control, started) => figures,
            () = signals.next() => Err(Error::other("interrupted")),
        };
        control.stop();
        figures
    };
    let outcome = tokio::try_join!(worker.run().with_subscriber(NoSubscriber::new()), async {
        Ok(measuring.await)
    });
    admin
        .erase()
        .await
        .map_err(|error| Error::other(format!("{error}. The keys under {prefix} are left")))?;
    let figures = outcome?.1?;
    setup.output.show(&figures, || describe(&figures))?;
    Ok(true)
}

async fn check_room(args: &Args, admin: &Admin) -> Result<()> {
    let needed = args.jobs.saturating_mul(JOB_OVERHEAD.saturating_add(args.payload.0 as u64));
    let spare = admin
        .server_info()
        .await
        .ok()
        .and_then(|server| Some(server.max_memory?.saturating_sub(server.used_memory) / 2));
    match spare
        .filter(|spare| *spare < MAX_BYTES)
        .map_or((MAX_BYTES, "1 GiB"), |spare| (spare, "half of the memory that Redis has left"))
    {
        (room, what) if needed > room => Err(Error::invalid(format!(
            "that would take about {}, which is more than {what}. Lower --jobs",
            bytesize::ByteSize(needed)
        ))),
        _ => Ok(()),
    }
}

async fn measure(
    args: &Args,
    redis: Redis,
    worker: &crate::Control,
    mut started: mpsc::UnboundedReceiver<Instant>,
) -> Result<Figures> {
    let (client, job) = (Client::connect(redis).await?, NewJob::raw(vec![b'x'; args.payload.0]));
    let per_second = |since: Instant| (args.jobs as f64 / since.elapsed().as_secs_f64()) as u64;
    let since = Instant::now();
    client.enqueue_all(QUEUE, (0..args.jobs).map(|_| job.clone())).await?;
    let (enqueued_per_second, since) = (per_second(since), Instant::now());
    worker.resume();
    wait_for_successes(&Admin::from(&client), args.jobs).await?;
    let (run_per_second, mut latencies) = (per_second(since), Vec::new());
    for _ in 0..LATENCY_SAMPLES {
        tokio::time::sleep(Duration::from_millis(3)).await;
        let since = Instant::now();
        client.enqueue(QUEUE, job.clone().job_type("timed")).await?;
        let start = tokio::time::timeout(PATIENCE, started.recv())
            .await
            .ok()
            .flatten()
            .ok_or_else(stalled)?;
        latencies.push((start - since).as_micros() as f64 / 1000.0);
    }
    latencies.sort_by(f64::total_cmp);
    let at = |percent: usize| latencies[LATENCY_SAMPLES * percent / 100 - 1];
    Ok(Figures {
        jobs: args.jobs,
        enqueued_per_second,
        run_per_second,
        latency_median_ms: at(50),
        latency_p99_ms: at(99),
    })
}

async fn wait_for_successes(admin: &Admin, jobs: u64) -> Result<()> {
    let (mut done, mut moved_at) = (0, Instant::now());
    while done < jobs {
        tokio::time::sleep(Duration::from_millis(5)).await;
        match admin.counts(QUEUE).await?.total("succeeded") {
            more if more > done => (done, moved_at) = (more, Instant::now()),
            _ if moved_at.elapsed() > PATIENCE => return Err(stalled()),
            _ => {}
        }
    }
    Ok(())
}

fn stalled() -> Error {
    Error::other("no job has run for 30 s. `ackline doctor` may know why")
}

fn describe(figures: &Figures) -> String {
    let rows = [
        row([&"enqueued", &format!("{} jobs/s", thousands(figures.enqueued_per_second))]),
        row([
            &"run, with results stored",
            &format!("{} jobs/s", thousands(figures.run_per_second)),
        ]),
        row([
            &"from enqueue to start",
            &format!(
                "{:.2} ms (median), {:.2} ms (99%)",
                figures.latency_median_ms, figures.latency_p99_ms
            ),
        ]),
    ];
    table(rows, 80)
}
