//! Whether one script can reach every queue.
//!
//! A proxy can make several shards look like one server. A script that writes to another queue's key
//! then writes on its own shard, with no error, and nobody ever reads that key. So one shard is
//! believed only on evidence.

use std::collections::BTreeSet;

use super::failure::unreachable;
use super::router::Topology;
use super::server::Info;
use super::store::Store;
use crate::error::Result;

/// Their slots are spread over the whole range.
const TAGS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
const RUN_ID: &str = "return string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')";

impl Store {
    /// The first call finds it out, for all clones of the store.
    pub async fn topology(&self) -> Result<Topology> {
        if let Some(known) = self.known_topology() {
            return Ok(known);
        }
        let probe = Box::pin(self.router.topology.get_or_try_init(|| self.probe_topology()));
        // Callers take turns, so without this each would wait for the timeouts of all before it.
        match tokio::time::timeout(self.timeout, probe).await {
            Ok(topology) => topology.copied(),
            Err(_) => {
                Err(self.explain(&unreachable(format!("no reply within {:?}", self.timeout)), ""))
            }
        }
    }

    /// Known once the server has been checked.
    pub fn is_sharded(&self) -> bool {
        self.known_topology() == Some(Topology::Sharded)
    }

    /// Whether what is for another queue has to go by way of a relay.
    pub fn may_be_sharded(&self) -> bool {
        self.known_topology() != Some(Topology::OneShard)
    }

    fn known_topology(&self) -> Option<Topology> {
        if self.is_cluster() {
            Some(Topology::Sharded)
        } else {
            self.router.topology.get().copied()
        }
    }

    async fn probe_topology(&self) -> Result<Topology> {
        let keys = TAGS.map(|tag| self.keys.global(&format!("{{{tag}}}:absent")));
        let across =
            self.send(redis::cmd("EVAL").arg("return 1").arg(2).arg(&keys[..2]), &[], "").await;
        if across.as_ref().is_err_and(|refusal| refusal.code() == Some("CROSSSLOT")) {
            return Ok(Topology::Sharded);
        }
        let is_allowed = unless_refused(self.decode::<u8>(across, ""))?.is_some();
        let Some(info) = unless_refused(self.info("").await)?.filter(|_| is_allowed) else {
            return Ok(Topology::Unknown);
        };
        let mut shards = BTreeSet::new();
        for key in &keys {
            match unless_refused(
                self.query(redis::cmd("EVAL").arg(RUN_ID).arg(1).arg(key), key).await,
            )? {
                Some(Some::<String>(run_id)) => shards.insert(run_id),
                _ => return Ok(Topology::Unknown),
            };
        }
        Ok(match shards.len() {
            1 if is_plain(&info) && shards.first().map(String::as_str) == info.get("run_id") => {
                Topology::OneShard
            }
            1 => Topology::Unknown,
            _ => Topology::Sharded,
        })
    }
}

fn unless_refused<T>(reply: Result<T>) -> Result<Option<T>> {
    match reply {
        Err(error) if error.is_transient() => Err(error),
        other => Ok(other.ok()),
    }
}

/// Whether this is what a server says of itself when nothing stands in front of it. Services blank these fields.
fn is_plain(info: &Info) -> bool {
    info.get("cluster_enabled") == Some("0")
        && info.get("executable").is_some_and(|path| path.starts_with('/'))
        && info.get("redis_build_id").is_some_and(|id| id.bytes().any(|digit| digit != b'0'))
        && info.get("rlec_version").is_none()
}
