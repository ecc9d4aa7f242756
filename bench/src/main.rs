//! Runs Ackline beside other queues on one Redis. docs/performance.md has the method.
//!
//! With `BENCH_WORKER` set, this program is the worker of one of the other queues.

mod api;
mod chart;
mod contender;
mod delay;
mod footprint;
mod idle;
mod keys;
mod loops;
mod priorities;
#[path = "../alone/support/process.rs"]
mod process;
mod race;
mod rig;
mod shards;
mod systems;
mod worker;
mod workflows;
mod works;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// A redis-server of version 8.6 or later
    #[arg(long)]
    server: PathBuf,
    /// How often each contender runs each work
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// Print the commands that took Redis the longest in each contender's last run
    #[arg(long)]
    profile: bool,
    /// Draw the first four works into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Run each drain beside this `ackline-worker` of another build, in place of the other queues
    #[arg(long, value_name = "PATH")]
    beside: Option<PathBuf>,
    /// The works to run [default: all]
    #[arg(value_parser = works::NAMES)]
    works: Vec<String>,
}

fn main() {
    match std::env::var("BENCH_WORKER") {
        Ok(_) => worker::serve(systems::work),
        Err(_) => works::run(Args::parse()),
    }
}
