//! A worker's round trip: settle what has ended, and take more.

use std::time::Duration;

use serde::Serialize;

use super::Store;
use super::lease::Fence;
use super::read::{Item, Items};
use super::script::{Call, script};
use super::settlement::Settlement;
use crate::error::Result;
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::job::policy::Rules;
use crate::job::time::millis;

script!(
    EXCHANGE,
    "allow-oom",
    "exchange",
    [
        "role", "express", "tools", "remove", "results", "flow", "offer", "outcome", "entry",
        "place", "fence", "reply", "ids", "dead", "keys", "batch", "finish", "load", "breaker",
        "gate", "follow", "settle", "admit", "fetch"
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

impl Default for Retention {
    fn default() -> Self {
        Self {
            result_ttl: millis(Rules::default().result_ttl),
            dedup_ttl: millis(Duration::from_hours(1)),
            dead_ttl: millis(Duration::from_hours(30 * 24)),
            max_results: 1_000_000,
        }
    }
}

/// A limit, a pause or a hold kept the worker from taking all that it wanted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Gate {
    UntilWoken,
    For(Duration),
}

#[derive(Debug)]
pub(crate) struct Request {
    pub consumer: std::sync::Arc<str>,
    pub epoch: u64,
    pub want: usize,
    /// The most entries to read at a time.
    pub most: usize,
    /// Jobs that were charged to the rate, and then did not start.
    pub unstarted: u32,
    /// Nothing may start unless Redis holds declared limits.
    pub expects_limits: bool,
    /// The worker's queues, if it has several.
    pub serves: Vec<Queue>,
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
    /// Entries whose failure spent no attempt, because the breaker is open.
    pub spared: Vec<EntryId>,
    pub jobs: Vec<(Fence, RawEntry)>,
    /// Set if there is nothing more to take until an entry after this one arrives.
    pub drained_at: Option<EntryId>,
    pub gate: Option<Gate>,
    /// The cooldown of the queue's breaker, if it has one.
    pub breaker: Option<Duration>,
}

#[derive(Serialize)]
struct Input<'a> {
    most: usize,
    unstarted: u32,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    serves: &'a [Queue],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    memory_full: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cluster: bool,
    keep: Retention,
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
    fn exchange_call(&self, queue: &Queue, request: &Request, settlements: &[Settlement]) -> Call {
        let Request { most, unstarted, memory_full, keep, .. } = *request;
        let entries = || settlements.iter().map(|settlement| settlement.fence.entry);
        let settle = entries().min().zip(entries().max()).map(|(first, last)| Span {
            first: first.to_string(),
            last: last.to_string(),
            size: settlements.len(),
        });
        let (serves, cluster) = (&request.serves, self.is_cluster());
        let input = Input { most, unstarted, serves, memory_full, cluster, keep, settle };
        let bytes: usize = settlements.iter().map(|settlement| settlement.size() + 20).sum();
        let room = (settlements.len() * 2 + 10, bytes + 160);
        let mut call = EXCHANGE.call_with_room(self.keys.stream(queue), &input, room);

        // Only the long way shortens the life of results in a Redis that is full.
        let (ttl, plain) =
            Settlement::all_plain(settlements).filter(|_| !memory_full).unwrap_or_default();
        let after = plain.last().map(|(last, _)| EntryId { seq: last.seq + 1, ..*last });
        call.arg(&*request.consumer).arg(request.epoch).arg(request.want);
        call.arg(request.take_suspect).arg(request.expects_limits).arg(request.max_payload);
        call.arg(plain.len()).arg(ttl).arg(keep.max_results).arg(after.unwrap_or_default());
        plain.iter().for_each(|(entry, _)| _ = call.arg(entry));
        plain.iter().for_each(|(_, outcome)| _ = call.arg(outcome));
        if plain.is_empty() {
            settlements.iter().for_each(|settlement| settlement.write(&mut call));
        }
        call
    }

    pub async fn exchange(
        &self,
        queue: &Queue,
        request: &Request,
        settlements: &[Settlement],
    ) -> Result<Reply> {
        let call = self.exchange_call(queue, request, settlements);
        let (now, refused, spared, items, drained_at, gate, breaker): (
            _,
            _,
            _,
            Items,
            _,
            Option<i64>,
            Option<u64>,
        ) = call.run(self).await?;
        let fenced =
            |item: Item| (Fence { entry: item.entry.id, deliveries: item.deliveries }, item.entry);
        let gate = gate.map(|ms| {
            ms.try_into().map_or(Gate::UntilWoken, |ms| Gate::For(Duration::from_millis(ms)))
        });
        Ok(Reply {
            now,
            refused,
            spared,
            gate,
            breaker: breaker.map(Duration::from_millis),
            jobs: items.0.into_iter().map(fenced).collect(),
            drained_at,
        })
    }
}
