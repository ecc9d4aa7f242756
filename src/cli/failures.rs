//! `ackline failures`.

use std::time::Duration;

use super::listing::Matching;
use super::output::{counter, row, table};
use super::setup::Setup;
use crate::{FailureGroup, Result};

const EXAMPLES: &str = "Examples:
  ackline failures emails
  ackline failures emails --type welcome --since 1h";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The queue
    queue: String,
    #[command(flatten)]
    matching: Matching,
}

pub(super) async fn run(Args { queue, matching }: Args, setup: &Setup) -> Result<bool> {
    let (admin, bar) = (setup.admin().await?, counter("read"));
    let failures = admin
        .failures(&queue, &matching.filter(), Duration::MAX, move |read| bar.set_position(read))
        .await?;
    let describe = |it: &FailureGroup| {
        let types = Vec::from_iter(it.types.iter().map(String::as_str)).join(",");
        row([
            &it.id,
            &it.retrying,
            &it.dead,
            &it.first_seen_at,
            &it.last_seen_at,
            &types,
            &it.error,
        ])
    };
    let header = row([
        &"GROUP",
        &"RETRYING",
        &"DEAD",
        &"FIRST SEEN",
        &"LAST SEEN",
        &"TYPES",
        &"LATEST ERROR",
    ]);
    let text = || match &failures.items[..] {
        [] => format!("Queue {queue} has no failures to list."),
        groups => table([header].into_iter().chain(groups.iter().map(describe)), 140),
    };
    setup.output.show(&failures, text).map(|()| true)
}
