//! `ackline dead`.

use super::Setup;
use super::output::{confirm, jobs, note, row, table};
use crate::{Affected, DeadPage, Result};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List dead jobs, newest first
    List {
        /// The queue
        queue: String,
        /// The most to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        limit: u16,
        /// Go on where an earlier list ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Run dead jobs again, with fresh attempts
    Retry(Selection),
    /// Delete dead jobs for good
    Purge {
        #[command(flatten)]
        selection: Selection,
        /// Do not ask before deleting all
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Selection {
    /// The queue
    queue: String,
    /// The jobs
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<String>,
    /// All the queue's dead jobs
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    let admin = setup.admin().await?;
    let (verb, affected) = match command {
        Command::List { queue, limit, cursor } => {
            let page = admin.dead_jobs(&queue, cursor.as_deref(), limit.into()).await?;
            setup.output.show(&page, || describe(&queue, &page))?;
            return Ok(true);
        }
        Command::Retry(Selection { queue, all: true, .. }) => {
            ("Retried", admin.retry_all_dead(&queue).await?)
        }
        Command::Retry(Selection { queue, ids, .. }) => {
            ("Retried", admin.retry_dead(&queue, &ids).await?)
        }
        Command::Purge { selection: Selection { queue, all: true, .. }, yes } => {
            let dead = admin.counts(&queue).await?.dead;
            if dead > 0
                && !confirm(
                    &format!("Delete {} from the dead of queue {queue} for good?", jobs(dead)),
                    yes,
                )?
            {
                return Ok(false);
            }
            ("Purged", admin.purge_all_dead(&queue).await?)
        }
        Command::Purge { selection: Selection { queue, ids, .. }, .. } => {
            ("Purged", admin.purge_dead(&queue, &ids).await?)
        }
    };
    let Affected { count, skipped } = &affected;
    setup.output.show(&affected, || format!("{verb} {}.", jobs(*count)))?;
    for (id, why) in skipped {
        note(&format!("skipped {id}: {why}"));
    }
    Ok(skipped.is_empty())
}

fn describe(queue: &str, page: &DeadPage) -> String {
    if page.jobs.is_empty() {
        return format!("Queue {queue} has no dead jobs to list.");
    }
    let rows = page.jobs.iter().filter_map(|job| {
        let outcome = job.outcome.as_ref()?;
        let (job_type, error) =
            (job.job_type.as_deref().unwrap_or("-"), outcome.error.as_deref().unwrap_or("-"));
        Some(row([&job.id, &job_type, &job.attempts, &outcome.finished_at, &error]))
    });
    let listed =
        table([row([&"ID", &"TYPE", &"ATTEMPTS", &"DIED", &"ERROR"])].into_iter().chain(rows), 256);
    match &page.next {
        Some(cursor) => format!("{listed}\n\nFor more, add --cursor {cursor}"),
        None => listed,
    }
}
