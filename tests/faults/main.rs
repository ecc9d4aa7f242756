//! The fault run: jobs of every kind, a seeded series of faults, and then an audit.
//! `scripts/fault-run` starts it, and docs/testing.md describes it.
//!
//! With `worker` or `pool` as its first argument, this program is one of the run's workers, or its pool.
//! With `outbox`, it is the fault run of the outbox.

mod audit;
#[path = "../it/support/cluster.rs"]
#[expect(dead_code, reason = "shared with the other tests")]
mod cluster;
mod conduct;
#[path = "../it/support/database.rs"]
mod database;
mod fleet;
mod jobs;
#[path = "../it/support/local.rs"]
#[expect(dead_code, reason = "shared with the other tests")]
mod local;
mod outbox;
mod outcomes;
mod pool;
mod producers;
#[path = "../it/support/proxy.rs"]
#[expect(dead_code, reason = "shared with the other tests")]
mod proxy;
mod runs;
mod servers;
#[path = "../it/support/wait.rs"]
#[expect(dead_code, reason = "shared with the other tests")]
mod wait;
mod workflows;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use wait::until;

/// The time between two faults, apart from those of Redis.
const FAULT_GAP: Duration = Duration::from_secs(1);

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 1_010_000)]
    jobs: u64,
    #[arg(long, default_value_t = 210)]
    faults: u32,
    #[arg(long, default_value = "single")]
    topology: servers::Topology,
}

#[tokio::main]
async fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("worker") => return ackline::cli::run(runs::handlers()).await,
        Some("pool") => {
            pool::serve().await;
            return ExitCode::SUCCESS;
        }
        Some("outbox") => {
            let is_sound = outbox::run(outbox::Args::parse_from(std::env::args().skip(1))).await;
            return if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
        _ => {}
    }
    let args = Args::parse();
    let mut fleet = fleet::Fleet::start(args.seed, args.topology).await;
    let per_fault = args.jobs.div_ceil(args.faults.into());
    let producers = producers::Producers::start(&fleet, args.jobs, per_fault).await;
    let mut outcomes = outcomes::Outcomes::default();
    for (index, kind) in (0..).zip(fleet.plan(args.faults)) {
        // Each fault meets a load, and neither the producers nor the workers are left behind.
        producers.allow((index + 2) * per_fault);
        let gap = tokio::time::sleep(FAULT_GAP);
        if index % 20 == 19 {
            outcomes.collect(&fleet.servers).await;
            audit::drain(&mut fleet, 20 * per_fault).await;
        }
        gap.await;
        until("the producers", async || {
            fleet.mend();
            producers.reached() >= index * per_fault
        })
        .await;
        fleet.prepare_for(kind).await;
        fleet.inflict(kind).await;
        if index % 100 == 99 {
            eprintln!("{} faults, {} outcomes", index + 1, outcomes.0.len());
        }
    }
    fleet.heal().await;
    let sent = producers.finish().await;
    let report = audit::audit(&mut fleet, &sent, outcomes).await;
    println!("seed {}, {:?}\n{report}", args.seed, args.topology);
    if report.is_sound() {
        return ExitCode::SUCCESS;
    }
    fleet.folder.disable_cleanup(true);
    println!("The workers' logs and records are in {}.", fleet.folder.path().display());
    ExitCode::FAILURE
}
