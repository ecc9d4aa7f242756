//! A decision about one job, and the form in which `lua/modules/settle.lua` takes many of them.

use std::mem::discriminant;
use std::time::Duration;

use serde::Serialize;

use super::lease::Fence;
use crate::job::entry::{Entry, Field};
use crate::job::log::Excerpt;
use crate::job::name::{EntryId, Queue};
use crate::job::next::{Due, Next};
use crate::job::outcome::Draft;
use crate::job::record::Record;
use crate::job::state::State;
use crate::job::time::millis;

/// An output of this size or more is dropped before Redis runs out of memory.
const LARGE_OUTPUT: usize = 4096;
/// A larger payload is left out of the job that `on_dead` adds.
const MAX_REPORTED_PAYLOAD: usize = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Settlement {
    pub fence: Fence,
    step: Step,
    /// The bytes that Redis has to take in or copy for it.
    size: usize,
    details: Option<Box<Details>>,
}

#[derive(Clone, Debug)]
enum Step {
    Succeed { ttl: u64, outcome: Vec<u8> },
    Finish { ttl: u64, outcome: Vec<u8>, state: State },
    Park(Due),
    Seal,
    HandBack,
}

/// What most successes do without. Those that have it spare Redis from reading their entry.
#[derive(Clone, Debug, Default, PartialEq)]
struct Details {
    origin: Option<EntryId>,
    id: Option<String>,
    attempts: Option<u32>,
    key: Option<String>,
    reply_to: Option<String>,
    batch: Option<String>,
    after_batch: Option<String>,
    short_outcome: Option<String>,
    record: Option<String>,
    excuse: Option<(u64, String)>,
    follow_ups: Vec<(Queue, Vec<Field>)>,
    log: Option<(EntryId, Excerpt)>,
    /// Of a dead job, for `on_dead`.
    payload: Option<String>,
}

impl Settlement {
    pub fn hand_back(fence: Fence) -> Self {
        Self { fence, step: Step::HandBack, size: 0, details: None }
    }

    /// `job` is `None` for an entry that is not valid. `entry_size` is in bytes.
    pub fn new(
        fence: Fence,
        next: Next,
        result_ttl: Duration,
        job: Option<&Entry>,
        entry_size: usize,
    ) -> Self {
        let ttl = millis(result_ttl);
        let (step, details) = match (next, job) {
            (Next::HandBack, _) => return Self::hand_back(fence),
            (Next::Finish { outcome, record }, Some(job)) if outcome.state == State::Succeeded => {
                return Self::success(fence, (outcome, &record), ttl, job);
            }
            (Next::Finish { outcome, record }, _) => (
                Step::Finish { ttl, outcome: outcome.to_json(), state: outcome.state },
                Details {
                    payload: job
                        .filter(|_| outcome.state == State::Dead)
                        .filter(|job| job.payload.bytes.len() <= MAX_REPORTED_PAYLOAD)
                        .map(|job| job.payload.as_member()),
                    id: Some(outcome.id),
                    attempts: Some(outcome.attempts),
                    record: Some(record.to_json()),
                    ..Details::default()
                },
            ),
            (Next::Park { due, record }, _) => {
                (Step::Park(due), Details { record: Some(record.to_json()), ..Details::default() })
            }
            (Next::Seal, _) => (Step::Seal, Details::default()),
        };
        let texts = details.record.iter().chain(&details.payload);
        let size = entry_size + texts.map(String::len).sum::<usize>();
        Self { fence, step, size, details: Some(Box::new(details)) }
    }

    fn success(fence: Fence, (draft, record): (Draft, &Record), ttl: u64, job: &Entry) -> Self {
        let outcome = draft.to_json();
        let details = Details {
            origin: Some(job.origin).filter(|origin| *origin != fence.entry),
            id: job.has_own_id.then(|| job.id.clone()),
            attempts: Some(draft.attempts).filter(|attempts| *attempts != 1),
            key: job.key.clone(),
            reply_to: job.reply_to.clone(),
            batch: job.batch.clone(),
            after_batch: job.after_batch.clone(),
            record: record.has_setbacks().then(|| record.to_json()),
            short_outcome: (outcome.len() >= LARGE_OUTPUT).then(|| draft.without_output()),
            ..Details::default()
        };
        let size = outcome.len() + details.record.as_ref().map_or(0, String::len);
        let details = (details != Details::default()).then(|| Box::new(details));
        Self { fence, size, step: Step::Succeed { ttl, outcome }, details }
    }

    /// For a failure: the job waits with this record instead, if the breaker finds the upstream down.
    pub fn unless_excused(mut self, delay: Duration, record: &Record) -> Self {
        self.details.get_or_insert_default().excuse = Some((millis(delay), record.to_json()));
        self
    }

    /// For a success.
    pub fn with_follow_ups(mut self, jobs: Vec<(Queue, Vec<Field>)>) -> Self {
        if !jobs.is_empty() {
            let fields = jobs.iter().flat_map(|(_, fields)| fields);
            self.size += fields.map(|(name, value)| name.len() + value.len()).sum::<usize>();
            self.details.get_or_insert_default().follow_ups = jobs;
        }
        self
    }

    pub fn with_log(mut self, origin: EntryId, log: Option<Excerpt>) -> Self {
        if let Some(log) = log {
            self.size += log.size();
            self.details.get_or_insert_default().log = Some((origin, log));
        }
        self
    }

    /// For a success whose entry Redis has to copy, since its payload is kept.
    pub fn copying(self, bytes: usize) -> Self {
        Self { size: self.size + bytes, ..self }
    }

    pub fn is_hand_back(&self) -> bool {
        matches!(self.step, Step::HandBack)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// When the job is to run again, if it is parked.
    pub fn due(&self) -> Option<Due> {
        if let Step::Park(due) = self.step { Some(due) } else { None }
    }

    pub fn has_follow_ups(&self) -> bool {
        self.details.as_ref().is_some_and(|details| !details.follow_ups.is_empty())
    }

    pub fn has_large_output(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.short_outcome.is_some())
    }

    fn outcome(&self) -> Option<&[u8]> {
        match &self.step {
            Step::Succeed { outcome, .. } | Step::Finish { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        match (&self.step, &other.step) {
            (Step::Succeed { ttl, .. }, Step::Succeed { ttl: theirs, .. }) => ttl == theirs,
            // Each reads its entry, so there is nothing to gain.
            (Step::Finish { .. }, _) => false,
            (Step::Park(due), Step::Park(theirs)) => discriminant(due) == discriminant(theirs),
            (step, theirs) => discriminant(step) == discriminant(theirs),
        }
    }
}

/// A value for each job that has one. It is left out if none has.
type Column<T> = Vec<Option<T>>;

/// Like settlements, in the order of their entries.
#[derive(Default, Serialize)]
pub(super) struct Columns<'a> {
    verb: &'static str,
    entries: Vec<EntryId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcomes_at: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    times: Column<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deliveries: Column<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    origins: Column<EntryId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ids: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attempts: Column<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reply_tos: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    batches: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after_batches: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    short_outcomes: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    records: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    excuses: Column<&'a (u64, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    follow_ups: Column<Vec<(&'a Queue, usize, usize)>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    logs: Column<&'a (EntryId, Excerpt)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    payloads: Column<&'a str>,
}

/// The index that the first of these arguments has in the script.
const FIRST_ARG: usize = 2;

impl<'a> Columns<'a> {
    /// Also gives the arguments that they refer to. Only neighbours are joined, since the breaker
    /// counts failures in a row.
    pub fn of(settlements: &'a [Settlement]) -> (Vec<Self>, Vec<&'a [u8]>) {
        let mut args = Vec::with_capacity(settlements.len());
        let join = |like: &'a [Settlement]| {
            let mut like: Vec<&Settlement> = like.iter().collect();
            like.sort_unstable_by_key(|settlement| settlement.fence.entry);
            Self::new(&like, &mut args)
        };
        (settlements.chunk_by(Settlement::is_like).map(join).collect(), args)
    }

    fn new(like: &[&'a Settlement], args: &mut Vec<&'a [u8]>) -> Self {
        let mut columns = match like[0].step {
            Step::Succeed { ttl, .. } => Self::ending("succeed", State::Succeeded, ttl, args),
            Step::Finish { ttl, state, .. } => Self::ending("finish", state, ttl, args),
            Step::Park(due) => Self { verb: "park", cause: Some(cause(due).0), ..Self::default() },
            Step::Seal => Self { verb: "seal", ..Self::default() },
            Step::HandBack => Self { verb: "hand_back", ..Self::default() },
        };
        columns.entries = like.iter().map(|settlement| settlement.fence.entry).collect();
        args.extend(like.iter().filter_map(|settlement| settlement.outcome()));
        for (at, settlement) in like.iter().enumerate() {
            put(&mut columns.deliveries, at, Some(settlement.fence.deliveries).filter(|n| *n != 1));
            put(&mut columns.times, at, settlement.due().map(|due| cause(due).1));
            if let Some(details) = &settlement.details {
                columns.put_details(at, details, args);
            }
        }
        columns
    }

    fn ending(verb: &'static str, state: State, ttl: u64, args: &[&[u8]]) -> Self {
        let outcomes_at = Some(FIRST_ARG + args.len());
        Self { verb, state: Some(state), ttl: Some(ttl), outcomes_at, ..Self::default() }
    }

    fn put_details(&mut self, at: usize, details: &'a Details, args: &mut Vec<&'a [u8]>) {
        put(&mut self.origins, at, details.origin);
        put(&mut self.ids, at, details.id.as_deref());
        put(&mut self.attempts, at, details.attempts);
        put(&mut self.keys, at, details.key.as_deref());
        put(&mut self.reply_tos, at, details.reply_to.as_deref());
        put(&mut self.batches, at, details.batch.as_deref());
        put(&mut self.after_batches, at, details.after_batch.as_deref());
        put(&mut self.short_outcomes, at, details.short_outcome.as_deref());
        put(&mut self.records, at, details.record.as_deref());
        put(&mut self.excuses, at, details.excuse.as_ref());
        put(&mut self.logs, at, details.log.as_ref());
        put(&mut self.payloads, at, details.payload.as_deref());
        let locate = |(queue, fields): &'a (Queue, Vec<Field>)| {
            let first = FIRST_ARG + args.len();
            args.extend(fields.iter().flat_map(|(name, value)| [&name[..], &value[..]]));
            (queue, first, FIRST_ARG + args.len() - 1)
        };
        let follow_ups: Vec<_> = details.follow_ups.iter().map(locate).collect();
        put(&mut self.follow_ups, at, Some(follow_ups).filter(|list| !list.is_empty()));
    }
}

fn put<T>(column: &mut Column<T>, at: usize, value: Option<T>) {
    if value.is_some() {
        column.resize_with(at, || None);
        column.push(value);
    }
}

/// Why a job is parked, and its time or delay in milliseconds.
fn cause(due: Due) -> (&'static str, u64) {
    match due {
        Due::At(time) => ("delay", time),
        Due::Retry(delay) => ("retry", millis(delay)),
        Due::Snooze(delay) => ("snooze", millis(delay)),
        Due::Throttle(delay) => ("throttle", millis(delay)),
    }
}
