//! The commands.

use clap::{Parser, Subcommand};

use super::{
    batch, bench, bridge, check, dead, demo, doctor, enqueue, failures, job, key, outbox, queue,
    schedule, serve, stats, top, worker,
};
use crate::config::global::Global;

const EXAMPLES: &str = "Examples:
  ackline demo --serve
  ackline worker --queue emails -- python3 welcome.py
  ackline enqueue emails '{\"to\":\"ada@example.com\"}' --wait";
const COMPLETION_EXAMPLES: &str = "Examples:
  source <(ackline completions bash)
  ackline completions fish > ~/.config/fish/completions/ackline.fish";

/// A reliable job system on Redis Streams.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
pub(super) struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// A subcommand's help shows those of its parent's examples that are about it.
    pub fn with_examples() -> clap::Command {
        let share = |parent: clap::Command| {
            let examples = parent.get_after_help().map(ToString::to_string).unwrap_or_default();
            parent.mut_subcommands(|child| {
                let own = examples
                    .lines()
                    .filter(|line| line.split_whitespace().nth(2) == Some(child.get_name()));
                let help = ["Examples:"].into_iter().chain(own).collect::<Vec<_>>().join("\n");
                child.after_help(help)
            })
        };
        <Self as clap::CommandFactory>::command().mut_subcommands(share)
    }
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run jobs
    Worker(Box<worker::Args>),
    /// Serve the dashboard and /scale, and run maintenance for every queue so that workers can scale to zero
    Serve(serve::Args),
    /// Move the items of a Redis list into a queue
    Bridge(Box<bridge::Args>),
    /// Create and relay the outbox, a table whose rows become jobs
    #[command(subcommand, after_help = outbox::EXAMPLES)]
    Outbox(outbox::Command),
    /// Add one job, or a job for each row of a file
    Enqueue(Box<enqueue::Args>),
    /// Search, inspect, cancel, retry or delete jobs
    #[command(subcommand, after_help = job::EXAMPLES)]
    Job(job::Command),
    /// List, pause or limit queues
    #[command(subcommand, after_help = queue::EXAMPLES)]
    Queue(queue::Command),
    /// List, pause or limit tenants (job keys), or store their webhook endpoints
    #[command(subcommand, after_help = key::EXAMPLES)]
    Key(key::Command),
    /// List, add, pause or remove recurring jobs
    #[command(subcommand, after_help = schedule::EXAMPLES)]
    Schedule(schedule::Command),
    /// List or inspect batches
    #[command(subcommand, after_help = batch::EXAMPLES)]
    Batch(batch::Command),
    /// List, group, retry or purge dead jobs
    #[command(subcommand, after_help = dead::EXAMPLES)]
    Dead(dead::Command),
    /// Group the retrying and dead jobs by their errors
    Failures(failures::Args),
    /// Show counts, failure rates, run times and waits for each type, key or release
    Stats(stats::Args),
    /// Check the settings without Redis, or print the config file's JSON Schema
    #[command(subcommand, after_help = check::EXAMPLES)]
    Config(check::Command),
    /// Watch queues and workers, live
    Top(top::Args),
    /// Check Redis and the queues, and suggest a fix for each problem. Exits with 1 on a problem
    Doctor(doctor::Args),
    /// Benchmark your Redis, using temporary keys that are deleted afterwards
    Bench(bench::Args),
    /// Migrate Ackline's data in Redis to the current format
    #[command(after_help = "Examples:\n  ackline migrate --redis redis://redis:6379")]
    Migrate,
    /// Kill a busy worker on a throwaway Redis, and count what was lost
    Demo(demo::Args),
    /// Run a workflow for a library's test kit
    #[command(hide = true)]
    Kit,
    /// Serve the HTTP API to the library that has started this process
    #[command(hide = true)]
    PrivateApi,
    /// Print a shell completion script
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command into a folder
    #[command(after_help = "Examples:\n  ackline man /usr/local/share/man/man1")]
    Man {
        /// The folder, which is created if it does not exist
        folder: std::path::PathBuf,
    },
}
