//! A worker's round trip: settle what has ended, and take more.

use std::time::Duration;

use serde::Serialize;

use super::Store;
use super::lease::Fence;
use super::read::Item;
use super::script::{Call, script};
use crate::error::Result;
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::job::next::{Due, Next};
use crate::job::state::State;
use crate::job::time::millis;

script!(
    EXCHANGE,
    "allow-oom",
    "exchange",
    [
        "entry", "place", "fence", "results", "reply", "outcome", "ids", "dead", "finish",
        "settle", "admit", "fetch"
    ]
);

/// How long, and how much, a queue keeps of finished jobs. Durations are in milliseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Retention {
    pub result_ttl: u64,
    pub dedup_ttl: u64,
    pub dead_ttl: u64,
    pub max_results: u64,
}

/// A decision about one job, in the form that the script takes.
#[derive(Debug)]
pub(crate) struct Settlement {
    pub fence: Fence,
    pub due: Option<Due>,
    verb: &'static str,
    number: Option<u64>,
    texts: Vec<Vec<u8>>,
}

impl Settlement {
    /// `plain` is [`Entry::plain`](crate::job::entry::Entry::plain).
    pub fn new(fence: Fence, next: Next, result_ttl: Duration, plain: bool) -> Self {
        let due = if let Next::Park { due, .. } = next { Some(due) } else { None };
        let (verb, number, texts) = match next {
            Next::Finish { outcome, .. } if plain && outcome.state == State::Succeeded => {
                ("done", Some(millis(result_ttl)), vec![outcome.open_json()])
            }
            Next::Finish { outcome, record } => {
                let state = outcome.state.as_str().into();
                let texts = vec![outcome.open_json(), state, outcome.id.into(), record.to_json()];
                ("finish", Some(millis(result_ttl)), texts)
            }
            Next::Park { due, record } => {
                let (verb, time) = match due {
                    Due::At(time) => ("delay", time),
                    Due::Retry(delay) => ("retry", millis(delay)),
                    Due::Snooze(delay) => ("snooze", millis(delay)),
                };
                (verb, Some(time), vec![record.to_json()])
            }
            Next::HandBack => ("back", None, Vec::new()),
        };
        Self { fence, due, verb, number, texts }
    }

    pub fn size(&self) -> usize {
        self.texts.iter().map(Vec::len).sum()
    }

    fn write(&self, call: &mut Call) {
        call.arg(self.verb).arg(self.fence.entry).arg(self.fence.deliveries).arg(self.number);
        for text in &self.texts {
            call.arg(&text[..]);
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Request {
    pub consumer: std::sync::Arc<str>,
    pub epoch: u64,
    pub want: usize,
    pub take_suspect: bool,
    pub max_payload: usize,
    pub memory_full: bool,
    pub keep: Retention,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub now: u64,
    /// Entries whose settlement was discarded, because the worker no longer held them.
    pub refused: Vec<EntryId>,
    pub jobs: Vec<(Fence, RawEntry)>,
    /// Set if there is nothing more to take until an entry after this one arrives.
    pub drained_at: Option<EntryId>,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    request: &'a Request,
    #[serde(skip_serializing_if = "Option::is_none")]
    settle: Option<Span>,
}

#[derive(Serialize)]
struct Span {
    first: String,
    last: String,
    size: usize,
}

impl Store {
    pub async fn exchange(
        &self,
        queue: &Queue,
        request: &Request,
        settlements: &[Settlement],
    ) -> Result<Reply> {
        let entries = || settlements.iter().map(|settlement| settlement.fence.entry);
        let settle = entries().min().zip(entries().max()).map(|(first, last)| Span {
            first: first.to_string(),
            last: last.to_string(),
            size: settlements.len(),
        });
        let mut call = EXCHANGE.call(self.keys.stream(queue), &Input { request, settle });
        for settlement in settlements {
            settlement.write(&mut call);
        }
        let (now, refused, items, drained_at): (_, _, Vec<Item>, _) = call.run(self).await?;
        let fenced =
            |item: Item| (Fence { entry: item.entry.id, deliveries: item.deliveries }, item.entry);
        Ok(Reply { now, refused, jobs: items.into_iter().map(fenced).collect(), drained_at })
    }
}
