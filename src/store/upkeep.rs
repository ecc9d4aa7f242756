//! The chores that any process may do for a queue.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::Store;
use super::exchange::Retention;
use super::script::script;
use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::job::time::millis;

script!(
    TEND,
    "allow-oom",
    "tend",
    ["tools", "role", "entry", "remove", "place", "pulse", "flow", "offer"]
);
script!(
    PRUNE,
    "allow-oom",
    "prune",
    [
        "tools", "role", "entry", "remove", "place", "results", "reply", "walk", "dead", "batch",
        "records"
    ]
);

/// What has ever happened on a queue, by name.
pub(crate) type Totals = BTreeMap<String, u64>;

#[derive(Debug)]
pub(crate) struct Tended {
    /// When the next scheduled job is due, or zero if there is more to do already.
    pub again_in: Option<Duration>,
    pub promoted: u64,
    /// Entries whose lease ran out, with the workers that held them.
    pub reclaimed: Vec<(EntryId, String)>,
    /// The other queues that share a limit with this one.
    pub siblings: Vec<Queue>,
}

impl Store {
    pub async fn tend(&self, queue: &Queue, lease: Duration) -> Result<Tended> {
        let call = TEND.call(self.keys.stream(queue), &json!({ "lease": millis(lease) }));
        let (again_in, promoted, reclaimed, sharing): (i64, _, _, Vec<String>) =
            call.run(self).await?;
        let siblings = sharing
            .iter()
            .filter_map(|name| Queue::new(name).ok())
            .filter(|other| other != queue)
            .collect();
        Ok(Tended {
            again_in: again_in.try_into().ok().map(Duration::from_millis),
            promoted,
            reclaimed,
            siblings,
        })
    }

    /// Gives whether there is more to prune, whether there are keys to rebalance, and the totals.
    pub async fn prune(
        &self,
        queue: &Queue,
        keep: Retention,
        for_worker: bool,
    ) -> Result<(bool, bool, Totals)> {
        PRUNE
            .call(self.keys.stream(queue), &json!({ "keep": keep, "for_worker": for_worker }))
            .run(self)
            .await
    }
}
