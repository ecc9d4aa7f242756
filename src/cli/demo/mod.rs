//! `ackline demo`: real jobs and real workers, one of which is killed.

mod lively;
mod server;

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;

use self::server::Server;
use super::output::{Output, note, row, table};
use super::signals::Signals;
use crate::job::name::Queue;
use crate::{Admin, Client, Counts, Error, Result, State};

const QUEUE: &str = "demo";
const SLOTS: u64 = 16;
/// Each job takes a moment, and gives its payload back.
const PROGRAM: [&str; 3] = ["/bin/sh", "-c", "sleep 0.1; cat"];
/// The demo gives up, and counts the rest as lost, when no job has finished for this long.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ackline demo\n  ackline demo --serve")]
pub(super) struct Args {
    /// Instead, keep a mixed workload running behind the dashboard, until Ctrl-C
    #[arg(long, conflicts_with = "jobs")]
    serve: bool,
    /// Where to serve it [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", requires = "serve")]
    listen: Option<crate::config::Address>,
    /// How many jobs to add
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(200..=100_000))]
    jobs: u64,
}

#[derive(Serialize)]
struct Totals {
    accepted: u64,
    finished: u64,
    recovered: u64,
    lost: u64,
}

pub(super) async fn run(args: Args, output: Output) -> Result<bool> {
    let mut signals = Signals::listen()?;
    let mut server = Server::start()?;
    if args.serve {
        return tokio::select! {
        Err(error) = lively::run(&mut server, args.listen) => Err(error),
        () = signals.next() => Ok(true),
        };
    }
    let totals = tokio::select! {
        totals = perform(&mut server, args.jobs) => totals?,
        () = signals.next() => return Err(Error::other("interrupted")),
    };
    let Totals { accepted, finished, recovered, lost } = &totals;
    let rows = [
        row([&"accepted", accepted]),
        row([&"finished", finished]),
        row([&"recovered", recovered]),
        row([&"lost", lost]),
    ];
    output.show(&totals, || table(rows, 20))?;
    Ok(*lost == 0)
}

async fn perform(server: &mut Server, jobs: u64) -> Result<Totals> {
    let client = server.connect().await?;
    let admin = Admin::from(&client);
    note(&format!(
        "Started a throwaway Redis. Adding {jobs} jobs, each with: XADD ackline:{{{QUEUE}}} * payload N"
    ));
    let ids = add_jobs(&client, jobs).await?;
    let (mut victim, _survivor) = (Worker::start(&server.url)?, Worker::start(&server.url)?);
    note(&format!("Started two workers, with {SLOTS} slots each."));

    let bar = ProgressBar::new(jobs);
    // More jobs running than one worker has slots means that both are in the middle of some.
    let halfway =
        follow(&admin, &bar, |counts| succeeded(counts) >= jobs / 3 && counts.running == 2 * SLOTS)
            .await?;
    victim.kill();
    bar.suspend(|| {
        note(&format!(
            "Killed one with SIGKILL after {} jobs. What it held comes back when its leases run out, in 8 s.",
            succeeded(&halfway)
        ));
    });
    let end = follow(&admin, &bar, |_| false).await?;
    bar.finish_and_clear();

    let mut finished = 0;
    for (number, id) in ids.iter().enumerate() {
        let outcome = admin.job(QUEUE, id).await?.and_then(|job| job.outcome);
        finished += u64::from(outcome.is_some_and(|outcome| {
            outcome.state == State::Succeeded && outcome.output().ok() == Some(number)
        }));
    }
    let (accepted, recovered) = (ids.len() as u64, end.total("reclaimed"));
    Ok(Totals { accepted, finished, recovered, lost: accepted - finished })
}

async fn add_jobs(client: &Client, jobs: u64) -> Result<Vec<String>> {
    let (queue, mut ids) = (Queue::new(QUEUE)?, Vec::new());
    for number in 0..jobs {
        ids.push(client.xadd(&queue, &[("payload", &number.to_string())]).await?);
    }
    Ok(ids)
}

fn succeeded(counts: &Counts) -> u64 {
    counts.total("succeeded")
}

/// Shows progress until `enough`, or until the queue is empty or has stalled.
async fn follow(
    admin: &Admin,
    bar: &ProgressBar,
    enough: impl Fn(&Counts) -> bool,
) -> Result<Counts> {
    let mut moved_at = Instant::now();
    loop {
        let counts = admin.counts(QUEUE).await?;
        if succeeded(&counts) > bar.position() {
            bar.set_position(succeeded(&counts));
            moved_at = Instant::now();
        }
        if enough(&counts) || counts.unfinished() == 0 || moved_at.elapsed() > PATIENCE {
            return Ok(counts);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

struct Worker(Child);

impl Worker {
    fn start(url: &str) -> Result<Self> {
        let failed = |error| Error::other(format!("cannot start a worker: {error}"));
        let mut command = Command::new(std::env::current_exe().map_err(failed)?);
        // The user's own settings must not point the demo at anything of theirs.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ACKLINE_"))
        {
            command.env_remove(name);
        }
        command.args([
            "worker",
            "--config",
            "/dev/null",
            "--log",
            "error",
            "--grace",
            "0",
            "--queue",
            QUEUE,
        ]);
        command
            .args(["--concurrency", &SLOTS.to_string(), "--"])
            .args(PROGRAM)
            .env("REDIS_URL", url);
        command.stdin(Stdio::null()).spawn().map(Self).map_err(failed)
    }

    fn kill(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            _ = self.0.wait();
        }
    }
}
