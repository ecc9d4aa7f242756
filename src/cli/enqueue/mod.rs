//! `ackline enqueue`.

mod file;
mod items;

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::config::Size;
use super::output::{jobs, note};
use super::{Setup, job};
use crate::job::entry::DEFAULT_MAX_PAYLOAD;
use crate::{Client, Durability, Error, NewJob, Result};

const EXAMPLES: &str = r#"Examples:
  ackline enqueue emails '{"to":"ada@example.com"}' --type welcome --wait
  ackline enqueue emails --type welcome --file signups.jsonl --id-field user"#;

/// The arguments that only make sense for a single job.
const ONE_JOB: [&str; 4] = ["payload", "id", "wait", "after_batch"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The queue
    queue: String,
    /// The payload, or - to read it from stdin
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    /// Picks the handler
    #[arg(long = "type", value_name = "TYPE")]
    job_type: Option<String>,
    /// The job's id. A duplicate is dropped
    #[arg(long)]
    id: Option<String>,
    /// The tenant or entity that the job belongs to
    #[arg(long)]
    key: Option<String>,
    /// Start no earlier than this long from now
    #[arg(long, value_name = "DURATION")]
    delay: Option<String>,
    /// Start no earlier than this: RFC 3339, or Unix seconds or milliseconds
    #[arg(long, value_name = "TIME")]
    run_at: Option<String>,
    /// Start no attempt later than this long from now
    #[arg(long, value_name = "DURATION")]
    expires_in: Option<String>,
    /// Override the handler's attempts
    #[arg(long, value_name = "N")]
    max_attempts: Option<String>,
    /// Override the handler's timeout
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Make the job a member of this batch
    #[arg(long, value_name = "NAME")]
    batch: Option<String>,
    /// Seal this batch, and run the job once all its members have ended
    #[arg(long, value_name = "NAME")]
    after_batch: Option<String>,
    /// Make the file's jobs a batch, and run a job of this type once all have ended
    #[arg(long, value_name = "TYPE", requires = "file", conflicts_with_all = ONE_JOB)]
    callback: Option<String>,
    /// Refuse a larger payload [default: the worker's setting]
    #[arg(long, value_name = "SIZE", env = "ACKLINE_MAX_PAYLOAD")]
    max_payload: Option<Size>,
    /// Refuse jobs that would give the queue more unfinished ones than this
    #[arg(long, value_name = "N", env = "ACKLINE_MAX_BACKLOG")]
    max_backlog: Option<u64>,
    /// Wait until this many replicas have the job. Exits with 1 if that is unknown
    #[arg(long, value_name = "N", env = "ACKLINE_WAIT_FOR_REPLICAS", default_value_t = 0)]
    wait_for_replicas: u32,
    /// Wait until the job is synced to the AOF. Exits with 1 if that is unknown
    #[arg(long, env = "ACKLINE_WAIT_FOR_AOF", value_parser = clap::builder::BoolishValueParser::new())]
    wait_for_aof: bool,
    /// Wait for the outcome. Exits with 1 unless the job succeeded
    #[arg(long)]
    wait: bool,
    /// Add a job for each item of this JSON Lines or JSON array file, or - for stdin
    #[arg(long, conflicts_with_all = ONE_JOB)]
    file: Option<PathBuf>,
    /// Take each job's id from this member of its item
    #[arg(long, value_name = "NAME", requires = "file", conflicts_with_all = ONE_JOB)]
    id_field: Option<String>,
    /// Take each job's type from this member of its item
    #[arg(long, value_name = "NAME", requires = "file", conflicts_with_all = ONE_JOB, conflicts_with = "job_type")]
    type_field: Option<String>,
    /// Take each job's key from this member of its item
    #[arg(long, value_name = "NAME", requires = "file", conflicts_with_all = ONE_JOB, conflicts_with = "key")]
    key_field: Option<String>,
}

impl Args {
    /// A job with the fields that the flags give.
    fn template(&self) -> NewJob {
        let fields = [
            ("type", &self.job_type),
            ("id", &self.id),
            ("key", &self.key),
            ("delay", &self.delay),
            ("run_at", &self.run_at),
            ("expires_in", &self.expires_in),
            ("max_attempts", &self.max_attempts),
            ("timeout", &self.timeout),
            ("batch", &self.batch),
            ("after_batch", &self.after_batch),
        ];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        given.fold(NewJob::default(), |job, (name, value)| job.with(name, value))
    }
}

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

/// Says so if some jobs' copies were not confirmed.
fn is_confirmed(unknown: u64) -> bool {
    if unknown > 0 {
        note(&format!(
            "durability unknown: the primary has {}, but did not confirm the copies that were asked for. \
             They are late, or it cannot tell: an AOF needs appendonly yes, and Redis 7.2 or later",
            jobs(unknown)
        ));
    }
    unknown == 0
}

fn read_stdin(limit: usize) -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    let read = std::io::stdin().take((limit as u64).saturating_add(1)).read_to_end(&mut payload);
    match read.map_err(|error| Error::other(format!("cannot read stdin: {error}")))? > limit {
        true => Err(Error::invalid(format!("stdin holds more than max_payload ({limit} bytes)"))),
        false => Ok(payload),
    }
}
