//! `ackline dead`.

use super::listing::{self, Matching};
use super::output::{Items, confirm, first_line, jobs, note, progress_bar, row, table};
use super::setup::Setup;
use crate::{Affected, DeadGroup, Result, Skipped, State};

pub(super) const EXAMPLES: &str = "Examples:
  ackline dead groups emails
  ackline dead list emails --type welcome
  ackline dead retry emails --all --group 3f2a9c01b7de
  ackline dead purge emails signup-42 signup-43";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List dead jobs, newest first
    List(listing::Args),
    /// Count dead jobs by their error
    Groups {
        /// The queue
        queue: String,
    },
    /// Run dead jobs again, with fresh attempts
    Retry(Selection),
    /// Delete dead jobs permanently
    Purge {
        #[command(flatten)]
        selection: Selection,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Selection {
    /// The queue
    queue: String,
    /// The jobs
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all", conflicts_with_all = listing::FILTERS)]
    ids: Vec<String>,
    /// All the queue's dead jobs, or all that match the filters
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    matching: Matching,
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    let (Selection { queue, ids, all, matching }, purge, yes) = match command {
        Command::List(args) => return listing::run(args, State::Dead.into(), setup).await,
        Command::Groups { queue } => {
            let groups = setup.admin().await?.dead_groups(&queue).await?;
            return setup
                .output
                .show(&Items { items: &groups }, || describe(&queue, &groups))
                .map(|()| true);
        }
        Command::Retry(selection) => (selection, false, true),
        Command::Purge { selection, yes } => (selection, true, yes),
    };
    let (admin, mut filter, mut count) =
        (setup.admin().await?, matching.filter(), ids.len() as u64);
    if all {
        let counted = admin.count_dead(&queue, &filter).await?;
        (filter, count) = (filter.up_to(counted.up_to), counted.count);
    }
    if count > 0
        && !confirm(
            &format!("Permanently delete {} from the dead set of queue {queue}?", jobs(count)),
            yes,
        )?
    {
        return Ok(false);
    }
    let bar = progress_bar(count);
    let progress = move |done| bar.set_position(done);
    let affected = match (purge, all) {
        (false, true) => admin.retry_all_dead(&queue, &filter, progress).await?,
        (true, true) => admin.purge_all_dead(&queue, &filter, progress).await?,
        (false, false) => admin.retry_dead(&queue, &ids).await?,
        (true, false) => admin.purge_dead(&queue, &ids).await?,
    };
    let Affected { count, skipped } = &affected;
    setup.output.show(&affected, || {
        format!("{} {}.", if purge { "Purged" } else { "Retried" }, jobs(*count))
    })?;
    for Skipped { id, reason } in skipped {
        note(&format!("skipped {id}: {reason}"));
    }
    Ok(skipped.is_empty())
}

fn describe(queue: &str, groups: &[DeadGroup]) -> String {
    if groups.is_empty() {
        return format!("Queue {queue} has no dead jobs.");
    }
    let rows = groups.iter().map(|group| {
        row([&group.id, &group.count, &group.last_died_at, &first_line(&group.error)])
    });
    table([row([&"GROUP", &"JOBS", &"LAST DIED", &"LATEST ERROR"])].into_iter().chain(rows), 140)
}
