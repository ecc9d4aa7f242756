//! `ackline queue`.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use super::clearing;
use super::output::{Items, note, row, table};
use super::setup::Setup;
use crate::format::time::{roughly, show};
use crate::{Error, Override, QueueInfo, Rate, Result};

pub(super) const NONE_KNOWN: &str = "No worker or `ackline serve` has seen a queue yet. `ackline doctor` looks for those that only producers know.";
pub(super) const EXAMPLES: &str = "Examples:
  ackline queue list
  ackline queue show emails --json
  ackline queue pause emails
  ackline queue pause emails --type digest
  ackline queue resume emails
  ackline queue set emails --limit 50 --rate 100/s
  ackline queue set emails --clear
  ackline queue clear emails
  ackline queue delete emails --yes";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List queues, with their counts and limits
    List,
    /// Show one queue's counts, limits and totals
    Show {
        /// The queue
        queue: String,
    },
    /// Stop starting jobs. Running jobs continue
    Pause {
        /// The queue
        queue: String,
        /// Only the jobs of this type
        #[arg(long = "type", value_name = "TYPE")]
        job_type: Option<String>,
    },
    /// Resume a queue that is paused, throttled or stopped by its circuit breaker
    Resume {
        /// The queue
        queue: String,
        /// Resume a paused type instead
        #[arg(long = "type", value_name = "TYPE")]
        job_type: Option<String>,
    },
    /// Override the configured limits, immediately and for all workers. "none" removes a limit
    Set {
        /// The queue
        queue: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Cancel all of a queue's unfinished jobs. Dead jobs and schedules stay
    Clear(clearing::Args),
    /// Delete a queue that has no workers, with its jobs, results, schedules and limits
    Delete(clearing::Args),
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(super) struct Changes {
    /// The concurrency limit, across all workers
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    limit: Option<OrNone<u32>>,
    /// The rate limit, such as 100/s or 5/m
    #[arg(long, value_name = "N/DURATION")]
    rate: Option<OrNone<Rate>>,
    /// How many may start together under that rate
    #[arg(long, value_name = "N", requires = "rate")]
    burst: Option<u32>,
    /// The concurrency limit for each key
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    per_key: Option<OrNone<u32>>,
    /// The limit that the queue shares with others
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    shared_limit: Option<OrNone<u32>>,
    /// Drop all overrides, and go back to the configured limits
    #[arg(long, conflicts_with_all = ["limit", "rate", "per_key", "shared_limit"])]
    clear: bool,
}

#[derive(Clone, Copy)]
pub(super) struct OrNone<T>(pub Option<T>);

impl<T: FromStr<Err: Display>> FromStr for OrNone<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text != "none")
            .then(|| text.parse())
            .transpose()
            .map(Self)
            .map_err(|error| format!("{error} (\"none\" removes the limit)"))
    }
}

pub(super) fn rate_override(
    rate: Option<OrNone<Rate>>,
    burst: Option<u32>,
) -> Result<Option<Override>> {
    if burst.is_some() && rate.is_some_and(|rate| rate.0.is_none()) {
        return Err(Error::invalid("a burst needs a rate"));
    }
    Ok(rate
        .map(|rate| Override::Rate(rate.0.map(|rate| burst.into_iter().fold(rate, Rate::burst)))))
}

impl Changes {
    fn overrides(&self) -> Result<Vec<Override>> {
        let changes = [
            self.limit.map(|limit| Override::Limit(limit.0)),
            rate_override(self.rate, self.burst)?,
            self.per_key.map(|limit| Override::PerKey(limit.0)),
            self.shared_limit.map(|limit| Override::SharedLimit(limit.0)),
        ];
        Ok(changes.into_iter().flatten().collect())
    }
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    let admin = setup.admin().await?;
    if let Command::Show { queue }
    | Command::Pause { queue, .. }
    | Command::Resume { queue, .. }
    | Command::Set { queue, .. } = &command
    {
        let QueueInfo { counts, workers, paused, limits, .. } = admin.queue(queue).await?;
        if counts == Default::default() && workers == 0 && !paused && limits == Default::default() {
            note(&format!(
                "note: queue {queue} has had no job and has no worker. Is its name right?"
            ));
        }
    }
    let queue = match command {
        Command::List => {
            let queues = admin.queues().await?;
            return setup.output.show(&Items { items: &queues }, || list(&queues)).map(|()| true);
        }
        Command::Show { queue } => {
            let info = admin.queue(&queue).await?;
            return setup.output.show(&info, || describe(&info)).map(|()| true);
        }
        Command::Clear(args) => return clearing::clear(args, &admin, setup.output).await,
        Command::Delete(args) => return clearing::delete(args, &admin, setup.output).await,
        Command::Pause { queue, job_type: Some(name) } => {
            admin.pause_type(&queue, &name).await.map(|()| queue)?
        }
        Command::Resume { queue, job_type: Some(name) } => {
            admin.resume_type(&queue, &name).await.map(|()| queue)?
        }
        Command::Pause { queue, .. } => admin.pause(&queue).await.map(|()| queue)?,
        Command::Resume { queue, .. } => admin.resume(&queue).await.map(|()| queue)?,
        Command::Set { queue, changes } if changes.clear => {
            admin.clear_overrides(&queue).await.map(|()| queue)?
        }
        Command::Set { queue, changes } => {
            admin.override_limits(&queue, &changes.overrides()?).await.map(|()| queue)?
        }
    };
    let info = admin.queue(&queue).await?;
    setup.output.show(&info, || list(std::slice::from_ref(&info)))?;
    Ok(true)
}

fn list(queues: &[QueueInfo]) -> String {
    if queues.is_empty() {
        return NONE_KNOWN.to_owned();
    }
    let header = row([
        &"QUEUE",
        &"WAITING",
        &"RUNNING",
        &"HELD",
        &"SCHEDULED",
        &"RETRYING",
        &"SUSPENDED",
        &"DEAD",
        &"OLDEST",
        &"WORKERS",
        &"STATUS",
        &"LIMITS",
    ]);
    let rows = queues.iter().map(|info @ QueueInfo { name, counts, .. }| {
        let limits = format!(
            "{}{}",
            info.limits,
            if info.overrides.is_empty() { "" } else { " (overridden)" }
        );
        row([
            name,
            &counts.waiting,
            &counts.running,
            &counts.held,
            &counts.scheduled,
            &counts.retrying,
            &counts.suspended,
            &counts.dead,
            &oldest(info),
            &info.workers,
            &status(info),
            &limits,
        ])
    });
    table([header].into_iter().chain(rows), 256)
}

fn describe(info: &QueueInfo) -> String {
    let mut sections = vec![list(std::slice::from_ref(info))];
    if !info.overrides.is_empty() {
        sections.push(format!("Declared limits: {}", info.declared));
    }
    if !info.counts.totals.is_empty() {
        sections.push(table(info.counts.totals.iter().map(|(name, total)| row([name, total])), 64));
    }
    sections.join("\n\n")
}

pub(super) fn status(info: &QueueInfo) -> String {
    let word = |flag| match flag {
        "throttled" => {
            format!("throttled for {}", show(Duration::from_secs(info.throttled_ms.div_ceil(1000))))
        }
        "types paused" => {
            format!("{flag}: {}", Vec::from_iter(info.paused_types.iter().cloned()).join(" "))
        }
        _ => String::from(flag),
    };
    let words: Vec<String> = info.flags().into_iter().map(word).collect();
    if words.is_empty() { "active".to_owned() } else { words.join(", ") }
}

pub(super) fn oldest(info: &QueueInfo) -> String {
    if info.counts.waiting > 0 { roughly(info.oldest_waiting_ms) } else { "-".to_owned() }
}
