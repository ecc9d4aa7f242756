//! The form in which `settle.lua` takes many settlements.

use serde::Serialize;

use super::settlement::{Details, Settlement, Start, Step};
use crate::format::time::millis;
use crate::job::entry::Field;
use crate::job::log::Excerpt;
use crate::job::name::{EntryId, Queue};
use crate::job::next::Due;
use crate::job::state::State;
use crate::job::verdict::Upstream;
use crate::store::scripts::call::FIRST_ARG;
use crate::store::workflows::packing::PackedSuspension;

/// A value for each job that has one. It is left out if none has.
type Column<T> = Vec<Option<T>>;

/// Like settlements, in the order of their entries.
#[derive(Default, Serialize)]
pub(crate) struct Columns<'a> {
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
    unstarted: Column<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    refunds: Column<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    retrying: Column<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deadlines: Column<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dedup_ttls: Column<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reply_tos: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    batches: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after_batches: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parents: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    suspensions: Column<PackedSuspension<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    max_waits: Column<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    handlers: Column<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    holds: Column<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    clears_checkpoints: Column<bool>,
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
            Step::Suspend => Self { verb: "suspend", ..Self::default() },
            Step::HandBack => Self { verb: "hand_back", ..Self::default() },
        };
        columns.entries = like.iter().map(|settlement| settlement.fence.entry).collect();
        args.extend(like.iter().filter_map(|settlement| settlement.outcome()));
        for (at, settlement) in like.iter().enumerate() {
            put(&mut columns.deliveries, at, Some(settlement.fence.deliveries).filter(|n| *n != 1));
            put(&mut columns.unstarted, at, (settlement.start != Start::Ran).then_some(true));
            put(&mut columns.refunds, at, (settlement.start == Start::Refunded).then_some(true));
            put(&mut columns.times, at, settlement.due().map(|due| cause(due).1));
            if let Some(Due::Replace { max_wait, .. }) = settlement.due() {
                put(&mut columns.max_waits, at, max_wait.map(millis));
            }
            if let Some(details) = &settlement.details {
                columns.put_details(at, details, args);
            }
        }
        columns
    }

    fn ending(verb: &'static str, state: State, ttl: Option<u64>, args: &[&[u8]]) -> Self {
        let outcomes_at = Some(FIRST_ARG + args.len());
        Self { verb, state: Some(state), ttl, outcomes_at, ..Self::default() }
    }

    fn put_details(&mut self, at: usize, details: &'a Details, args: &mut Vec<&'a [u8]>) {
        put(&mut self.origins, at, details.origin);
        put(&mut self.ids, at, details.id.as_deref());
        put(&mut self.attempts, at, details.attempts);
        put(&mut self.dedup_ttls, at, details.dedup_ttl);
        put(&mut self.retrying, at, details.is_retrying.then_some(true));
        put(&mut self.deadlines, at, details.deadline);
        put(&mut self.keys, at, details.key.as_deref());
        put(&mut self.reply_tos, at, details.reply_to.as_deref());
        put(&mut self.batches, at, details.batch.as_deref());
        put(&mut self.after_batches, at, details.after_batch.as_deref());
        put(&mut self.reasons, at, details.reason.as_deref());
        put(&mut self.handlers, at, details.handler.as_deref());
        put(&mut self.holds, at, details.hold);
        put(&mut self.clears_checkpoints, at, details.clears_checkpoint.then_some(true));
        put(&mut self.parents, at, details.parent.as_deref());
        let suspension = details.suspension.as_ref().map(|it| PackedSuspension::new(it, args));
        put(&mut self.suspensions, at, suspension);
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
        Due::Replace { at, .. } => ("replace", at),
        Due::Disable => ("disable", 0),
        Due::Pause => ("pause", 0),
        Due::Retry(delay) => ("retry", millis(delay)),
        Due::Defer(time) => ("defer", time),
        Due::Snooze(delay) => ("snooze", millis(delay)),
        Due::Throttle(delay, Upstream::Key) => ("throttle_key", millis(delay)),
        Due::Throttle(delay, _) => ("throttle", millis(delay)),
    }
}
