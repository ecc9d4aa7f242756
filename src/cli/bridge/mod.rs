//! `ackline bridge`.

mod record;

use std::time::Duration;

use self::record::RecordTemplate;
use super::setup::Setup;
use super::signals::Signals;
use crate::config::Span;
use crate::job::name::Queue;

use crate::upkeep::{Bridge, ResultsHash, Side};
use crate::{Error, Outcome, Result};

const EXAMPLES: &str = r#"Examples:
  ackline bridge --list jobs --queue default --type-field kind
  ackline bridge --list jobs --queue default --results-hash results \
      --success-template '{"status":"success","token":"{{ output }}","duration":"{{ duration }}"}' \
      --error-template '{"status":"error","error":"{{ error }}"}'"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The list that producers push to
    #[arg(long, value_name = "KEY")]
    list: String,
    /// The queue that its items become jobs on
    #[arg(long)]
    queue: String,
    /// The end to take from: left for RPUSH and BLPOP, right for LPUSH and BRPOP
    #[arg(long, value_name = "END", default_value = "left")]
    from: Side,
    /// Take each job's type from this field of the item's JSON
    #[arg(long, value_name = "NAME")]
    type_field: Option<String>,
    /// The JSON field that holds an item's id
    #[arg(long, value_name = "NAME", default_value = "id")]
    id_field: String,
    /// Use the item's id as the job's id, so that duplicates are dropped
    #[arg(long)]
    dedup: bool,
    /// Also write each outcome to this hash, under its item's id
    #[arg(long, value_name = "KEY")]
    results_hash: Option<String>,
    /// How long the fields that it writes are kept
    #[arg(long, value_name = "DURATION", default_value = "1h", requires = "results_hash")]
    results_hash_ttl: Span,
    /// The JSON to write for a success [default: the outcome]
    #[arg(long, value_name = "JSON", requires = "results_hash")]
    success_template: Option<RecordTemplate>,
    /// The JSON to write for a job that did not succeed [default: the outcome]
    #[arg(long, value_name = "JSON", requires = "results_hash")]
    error_template: Option<RecordTemplate>,
}

pub(super) async fn run(args: Args, setup: &Setup) -> Result<bool> {
    if args.results_hash_ttl.0 < Duration::from_secs(1) {
        return Err(Error::invalid("--results-hash-ttl must be 1s or more"));
    }
    let mut signals = Signals::listen()?;
    let (on_success, on_error) = (args.success_template, args.error_template);
    let record = move |item_id: &str, outcome: &Outcome| {
        record::of(item_id, outcome, (on_success.as_ref(), on_error.as_ref()))
    };
    let bridge = Bridge {
        queue: Queue::new(&args.queue)?,
        list: args.list,
        side: args.from,
        type_field: args.type_field,
        id_field: args.id_field,
        dedup: args.dedup,
        results: args.results_hash.map(|key| ResultsHash { key, ttl: args.results_hash_ttl.0 }),
    };
    // Each of its steps is one script, so it can stop anywhere.
    tokio::select! {
        Err(error) = bridge.run(&setup.redis, record) => Err(error),
        () = signals.next() => Ok(true),
    }
}
