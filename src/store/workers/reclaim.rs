//! Taking back the jobs whose leases have run out.

use std::time::Duration;

use serde_json::json;

use crate::error::Result;
use crate::format::time::millis;
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::ids::Duplicates;
use crate::store::scripts::call::script;

script!(RECLAIM, "allow-oom", "reclaim");

#[derive(Debug)]
pub(crate) struct Reclaimed {
    pub urgency: Urgency,
    /// Entries whose lease ran out, with the workers that held them.
    pub jobs: Vec<(EntryId, String)>,
    /// The other queues that share a limit with this one.
    pub siblings: Vec<Queue>,
    pub duplicates: Option<Duplicates>,
}

/// How soon there may be more to reclaim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// The stream is empty.
    Idle,
    /// Not within half a lease.
    Calm,
    Soon,
    Now,
}

impl Store {
    pub async fn reclaim(&self, queue: &Queue, lease: Duration) -> Result<Reclaimed> {
        let call = RECLAIM.call(self.keys.stream(queue), &json!({ "lease": millis(lease) }));
        let (verdict, jobs, sharing, duplicates): (String, _, Vec<String>, Option<_>) =
            call.run(self).await?;
        let urgency = match verdict.as_str() {
            "more" => Urgency::Now,
            "soon" => Urgency::Soon,
            "idle" => Urgency::Idle,
            _ => Urgency::Calm,
        };
        let siblings = sharing.iter().filter_map(|name| Queue::new(name).ok());
        Ok(Reclaimed {
            urgency,
            jobs,
            siblings: siblings.filter(|other| other != queue).collect(),
            duplicates: duplicates.map(|(count, last)| Duplicates(count, last)),
        })
    }
}
