//! `ackline enqueue`.

mod args;
mod csv;
mod csv_layout;
mod durability;
mod file;
mod items;

use std::os::unix::ffi::OsStringExt;

pub(super) use self::args::Args;
use self::durability::is_confirmed;
use super::job;
use super::output::note;
use super::setup::Setup;
use super::stdin::read_stdin;
use crate::job::entry::DEFAULT_MAX_PAYLOAD;
use crate::{Client, Durability, Error, Result};

pub(super) async fn run(mut args: Args, setup: &Setup) -> Result<bool> {
    if args.wait && (args.wait_for_aof || args.wait_for_replicas > 0) {
        return Err(Error::invalid(
            "--wait does not report durability: enqueue without it, and then use job wait",
        ));
    }
    if args.callback.is_some() {
        args.batch.get_or_insert_with(crate::client::new_batch_name);
    }
    let limit = args
        .max_payload
        .or(setup.config.file.worker.max_payload)
        .map_or(DEFAULT_MAX_PAYLOAD, |size| size.0);
    let client = setup.client().await?.max_payload(limit);
    let client = args
        .max_backlog
        .into_iter()
        .fold(client, Client::max_backlog)
        .wait_for_replicas(args.wait_for_replicas)
        .wait_for_aof(args.wait_for_aof);
    let job = args.template();
    client.check(job.clone())?;
    if let Some(path) = &args.file {
        return file::run(path, &args, (&client, limit), setup.output).await;
    }
    let job = match args.payload {
        Some(dash) if dash == "-" => job.with("payload", read_stdin(limit)?),
        Some(payload) => job.with("payload", payload.into_vec()),
        None => job,
    };
    if args.wait {
        return job::show_outcome(&client.enqueue_and_wait(&args.queue, job).await?, setup.output);
    }
    let enqueued = client.enqueue(&args.queue, job).await?;
    if enqueued.duplicate {
        note(
            "dropped as a duplicate: a job with that id is unfinished, or succeeded within dedup_ttl",
        );
    }
    setup.output.show(&enqueued, || enqueued.id.clone())?;
    Ok(is_confirmed((enqueued.durability == Some(Durability::Unknown)).into()))
}
