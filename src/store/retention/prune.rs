//! Deleting what has outlived its retention.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use crate::error::{ErrorKind, Result};
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

// Redis refuses the first at `maxmemory`, and the second then makes room.
script!(PRUNE, "", "prune");
script!(PRUNE_WHEN_FULL, "allow-oom", "prune");

/// What a process has been told to keep of a queue's finished jobs. Durations are in milliseconds.
/// `retention.lua` fills the gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Retention {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_ttl: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_ttl: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_ttl: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_results: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_payloads: bool,
    /// In bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_history: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_memory: Option<usize>,
}

/// What has ever happened on a queue, by name.
pub(crate) type Totals = BTreeMap<String, u64>;

pub(crate) struct Pruned {
    pub has_more: bool,
    pub has_keys: bool,
    pub totals: Totals,
}

impl Store {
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
