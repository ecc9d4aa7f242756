//! What any process may do for a queue: promoting, reclaiming, expiring and pruning.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use crate::error::{ErrorKind, Result};
use crate::format::time::{millis, parse_duration};
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::scripts::call::script;
use crate::store::workers::exchange::Retention;

script!(PROMOTE, "allow-oom", "promote");
script!(RECLAIM, "allow-oom", "reclaim");
script!(TIMERS, "allow-oom", "timers");
// Redis refuses the first at `maxmemory`, and the second then makes room.
script!(PRUNE, "", "prune");
script!(PRUNE_WHEN_FULL, "allow-oom", "prune");

/// What has ever happened on a queue, by name.
pub(crate) type Totals = BTreeMap<String, u64>;

/// A queue's sorted sets of things that are due at a time.
#[derive(Clone, Copy)]
pub(crate) enum Agenda {
    Jobs,
    Ticks,
    Timers,
}

#[derive(Debug)]
pub(crate) struct Reclaimed {
    pub urgency: Urgency,
    /// Entries whose lease ran out, with the workers that held them.
    pub jobs: Vec<(EntryId, String)>,
    /// The other queues that share a limit with this one.
    pub siblings: Vec<Queue>,
}

/// How soon there may be more to reclaim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Not within half a lease.
    Calm,
    Soon,
    Now,
}

/// A job's origin, the time from which its `expires_in` counts, and when that ends.
pub(crate) type Expiry = (String, String, u64);

pub(crate) struct Pruned {
    pub has_more: bool,
    pub has_keys: bool,
    pub totals: Totals,
}

fn wait_of(ms: i64) -> Option<Duration> {
    ms.try_into().ok().map(Duration::from_millis)
}

impl Store {
    /// How long until the first thing is due, if there is one. It takes no script, since most agendas
    /// are empty most of the time.
    pub async fn first_due_in(&self, queue: &Queue, agenda: Agenda) -> Result<Option<Duration>> {
        let name = match agenda {
            Agenda::Jobs => "scheduled",
            Agenda::Ticks => "schedules:next",
            Agenda::Timers => "timers",
        };
        let key = self.keys.of(queue, name);
        let first: Vec<(Vec<u8>, f64)> =
            self.query(redis::cmd("ZRANGE").arg(&key).arg(&["0", "0", "WITHSCORES"]), &key).await?;
        let Some((_, due)) = first.first() else { return Ok(None) };
        Ok(Some(Duration::from_millis((*due as u64).saturating_sub(self.now(queue).await?))))
    }

    /// Gives how long until the next job is due, and how many were promoted.
    pub async fn promote(&self, queue: &Queue) -> Result<(Option<Duration>, u64)> {
        let (wait, promoted) = PROMOTE.call(self.keys.stream(queue), &json!({})).run(self).await?;
        Ok((wait_of(wait), promoted))
    }

    pub async fn reclaim(&self, queue: &Queue, lease: Duration) -> Result<Reclaimed> {
        let call = RECLAIM.call(self.keys.stream(queue), &json!({ "lease": millis(lease) }));
        let (verdict, jobs, sharing): (String, _, Vec<String>) = call.run(self).await?;
        let urgency = match verdict.as_str() {
            "more" => Urgency::Now,
            "soon" => Urgency::Soon,
            _ => Urgency::Calm,
        };
        let siblings = sharing.iter().filter_map(|name| Queue::new(name).ok());
        Ok(Reclaimed { urgency, jobs, siblings: siblings.filter(|other| other != queue).collect() })
    }

    /// Takes the expiries that the last call gave. Gives how long until the next timer, new ones, and
    /// whether the outbox has to be relayed.
    pub async fn run_timers(
        &self,
        queue: &Queue,
        answers: &[Expiry],
    ) -> Result<(Option<Duration>, Vec<Expiry>, bool)> {
        let call = TIMERS.call(self.keys.stream(queue), &json!({ "answers": answers }));
        let (wait, questions, has_parcels): (i64, Vec<_>, bool) = call.run(self).await?;
        let answer = |(origin, began, text): (String, String, Vec<u8>)| {
            // A job whose `expires_in` is not valid dies when a worker gets it.
            let life =
                parse_duration(&String::from_utf8_lossy(&text)).ok().filter(|life| !life.is_zero());
            let expires_at = life
                .zip(began.parse::<u64>().ok())
                .map(|(life, began)| began.saturating_add(millis(life)));
            (
                origin,
                began,
                expires_at.unwrap_or(u64::MAX).min(crate::store::schedules::schedule::NEVER),
            )
        };
        Ok((wait_of(wait), questions.into_iter().map(answer).collect(), has_parcels))
    }

    /// Gives `None` for a queue that has been deleted.
    pub async fn prune(
        &self,
        queue: &Queue,
        keep: Retention,
        for_worker: bool,
    ) -> Result<Option<Pruned>> {
        let input = |full| json!({ "keep": keep, "for_worker": for_worker, "memory_full": full });
        let reply: Option<_> =
            match PRUNE.call(self.keys.stream(queue), &input(false)).run(self).await {
                Err(error) if error.kind() == ErrorKind::Full => {
                    PRUNE_WHEN_FULL.call(self.keys.stream(queue), &input(true)).run(self).await?
                }
                reply => reply?,
            };
        Ok(reply.map(|(has_more, has_keys, totals)| Pruned { has_more, has_keys, totals }))
    }
}
