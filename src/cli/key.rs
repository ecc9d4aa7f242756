//! `ackline key`.

use std::time::SystemTime;

use super::key_record;
use super::listing::Paging;
use super::output::{confirm, jobs, note, row, table, with_cursor};
use super::queue::{OrNone, rate_override};
use super::setup::Setup;
use crate::format::time::parse_past;
use crate::{KeyInfo, Override, Rate, Result, Running};

const WIDTH: usize = 1024;

pub(super) const EXAMPLES: &str = "Examples:
  ackline key list webhooks
  ackline key show webhooks acme
  ackline key pause webhooks acme
  ackline key resume webhooks acme
  ackline key set webhooks acme --per-key 5 --rate 50/s
  ackline key clear webhooks acme --before 3d
  ackline key replay webhooks acme --since 2026-12-24T08:00:00Z
  ackline key record webhooks acme --url https://acme.example/hooks --secret-file secret.txt";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the busiest keys, and those that are paused, disabled or overridden
    List {
        /// The queue
        queue: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show one key's state, limits and record, without its secrets
    Show(Target),
    /// Stop starting a key's jobs. Running jobs continue
    Pause(Target),
    /// Resume a key that is paused, disabled, throttled or blocked
    Resume(Target),
    /// Override the limits of one key. "none" removes a limit
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        changes: Changes,
    },
    /// Cancel a key's unfinished jobs
    Clear {
        #[command(flatten)]
        target: Target,
        /// Only those that were added before this time, or this long ago
        #[arg(long, value_name = "TIME", value_parser = parse_past)]
        before: Option<SystemTime>,
        /// Cancel the running jobs too
        #[arg(long)]
        cancel_running: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Retry a key's dead jobs, and resume it
    Replay {
        #[command(flatten)]
        target: Target,
        /// Those that have died since this time, or since this long ago
        #[arg(long, value_name = "TIME", value_parser = parse_past)]
        since: SystemTime,
    },
    /// Store or change a key's URL, signing secrets and headers, for http handlers
    Record {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        changes: key_record::Changes,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The queue
    queue: String,
    /// The value of its jobs' field `key`
    key: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(super) struct Changes {
    /// The key's concurrency limit
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    per_key: Option<OrNone<u32>>,
    /// The key's rate limit, such as 10/s
    #[arg(long, value_name = "N/DURATION")]
    rate: Option<OrNone<Rate>>,
    /// How many may start together under that rate
    #[arg(long, value_name = "N", requires = "rate")]
    burst: Option<u32>,
    /// Drop its overrides, and go back to the queue's limits
    #[arg(long, conflicts_with_all = ["per_key", "rate"])]
    clear: bool,
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    let (admin, output) = (setup.admin().await?, setup.output);
    let Target { queue, key } = match command {
        Command::List { queue, paging } => {
            let page = admin.keys(&queue, paging.cursor.as_deref(), paging.limit.into()).await?;
            let text = || with_cursor(list(&queue, &page.items), page.next.as_deref());
            return output.show(&page, text).map(|()| true);
        }
        Command::Clear { target: Target { queue, key }, before, cancel_running, yes } => {
            if !confirm(&format!("Cancel the jobs of key {key} on queue {queue}?"), yes)? {
                return Ok(false);
            }
            let running = if cancel_running { Running::Cancel } else { Running::Leave };
            let cleared = admin.clear_key(&queue, &key, before, running).await?;
            let text = || {
                format!(
                    "Cancelled {}, and found {} running.",
                    jobs(cleared.cancelled),
                    cleared.running
                )
            };
            return output.show(&cleared, text).map(|()| true);
        }
        Command::Replay { target: Target { queue, key }, since } => {
            let replayed = admin.replay_key(&queue, &key, since).await?;
            replayed
                .skipped
                .iter()
                .for_each(|it| note(&format!("skipped {}: {}", it.id, it.reason)));
            let text = || format!("Retried {}, and resumed the key.", jobs(replayed.count));
            return output.show(&replayed, text).map(|()| replayed.skipped.is_empty());
        }
        Command::Show(target) => target,
        Command::Pause(it) => admin.pause_key(&it.queue, &it.key).await.map(|()| it)?,
        Command::Resume(it) => admin.resume_key(&it.queue, &it.key).await.map(|()| it)?,
        Command::Set { target: it, changes } if changes.clear => {
            admin.clear_key_overrides(&it.queue, &it.key).await.map(|()| it)?
        }
        Command::Set { target: it, changes } => {
            let per_key = changes.per_key.map(|limit| Override::PerKey(limit.0));
            let all = Vec::from_iter(
                per_key.into_iter().chain(rate_override(changes.rate, changes.burst)?),
            );
            admin.override_key(&it.queue, &it.key, &all).await.map(|()| it)?
        }
        Command::Record { target: it, changes } => {
            changes.apply(&admin, &it.queue, &it.key).await.map(|()| it)?
        }
    };
    let info = admin.key(&queue, &key).await?;
    output.show(&info, || describe(&info)).map(|()| true)
}

fn status(info: &KeyInfo) -> String {
    Some(info.flags().join(", ")).filter(|flags| !flags.is_empty()).unwrap_or("active".to_owned())
}

fn list(queue: &str, keys: &[KeyInfo]) -> String {
    if keys.is_empty() {
        return format!("No key of queue {queue} is busy, paused or overridden.");
    }
    let rows =
        keys.iter().map(|it| row([&it.key, &it.active, &it.held, &status(it), &it.own_limits()]));
    table(
        [row([&"KEY", &"ACTIVE", &"HELD", &"STATUS", &"OVERRIDES"])].into_iter().chain(rows),
        WIDTH,
    )
}

fn describe(info: &KeyInfo) -> String {
    let record = info.record.as_ref();
    let values = |values: Vec<String>| Some(values.join(", ")).filter(|text| !text.is_empty());
    let facts = [
        ("key", Some(info.key.clone())),
        ("status", Some(status(info))),
        (
            "disabled",
            info.disabled_at
                .as_ref()
                .zip(info.disabled.as_ref())
                .map(|(at, why)| format!("{at}: {why}")),
        ),
        ("active", Some(info.active.to_string())),
        ("held", Some(info.held.to_string())),
        ("waits for", info.blocked_by.clone()),
        ("overrides", values(vec![info.own_limits()])),
        ("url", record.and_then(|it| it.origin.clone()).map(|origin| origin + "/…")),
        ("secrets", record.map(|it| it.secrets.to_string())),
        ("headers", record.and_then(|it| values(it.headers.clone()))),
        (
            "values",
            record.and_then(|it| {
                values(it.values.iter().map(|(name, value)| format!("{name}={value}")).collect())
            }),
        ),
    ];
    table(facts.iter().filter_map(|(name, value)| Some(row([name, value.as_ref()?]))), WIDTH)
}
