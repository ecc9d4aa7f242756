//! `ackline batch`.

use super::Setup;
use super::output::{row, table};
use crate::{Error, Result};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show how far a batch has got, among the jobs that workers have reached
    Show {
        /// The batch's queue
        queue: String,
        /// Its name
        name: String,
    },
}

pub(super) async fn run(Command::Show { queue, name }: Command, setup: &Setup) -> Result<bool> {
    let batch = setup.admin().await?.batch(&queue, &name).await?.ok_or_else(|| {
        Error::other(format!(
            "batch {name} has not been seen on queue {queue}. A batch is unknown until a worker \
             reaches its first job, and is forgotten dedup_ttl after it is complete"
        ))
    })?;
    let state = if batch.complete {
        "complete"
    } else if batch.sealed {
        "sealed"
    } else {
        "open"
    };
    let rows = [
        row([&"state", &state]),
        row([&"unfinished", &batch.unfinished]),
        row([&"succeeded", &batch.totals.succeeded]),
        row([&"dead", &batch.totals.dead]),
        row([&"cancelled", &batch.totals.cancelled]),
        row([&"expired", &batch.totals.expired]),
    ];
    setup.output.show(&batch, || table(rows, 20))?;
    Ok(true)
}
