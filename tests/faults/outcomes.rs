//! What Redis holds. It is read with plain commands, and with nothing of Ackline's.

use std::collections::HashSet;

use serde_json::Value;

use crate::fleet::Fleet;
use crate::jobs::{DEBOUNCED, QUEUES};
use crate::local::Local;
use crate::servers::Servers;
use crate::workflows;

/// The numbers of the jobs that have an outcome.
#[derive(Default)]
pub struct Outcomes(pub HashSet<u64>);

impl Outcomes {
    /// Takes the outcomes out of Redis, which keeps its restarts short however long the run is. The
    /// replica catches up before a failover begins, so none of them can be undone later.
    pub async fn collect(&mut self, servers: &Servers) {
        for redis in &servers.primaries {
            let mut cursor = 0;
            loop {
                let (next, keys): (u64, Vec<String>) = redis
                    .call(("SCAN", cursor, "MATCH", "ackline:{*}:result:*", "COUNT", 5000))
                    .await;
                for queue in QUEUES {
                    self.take(redis, queue, &keys).await;
                }
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
    }

    async fn take(&mut self, redis: &Local, queue: &str, keys: &[String]) {
        let script = "local found = redis.call('MGET', unpack(KEYS))
            redis.call('DEL', unpack(KEYS))
            return found";
        let prefix = format!("ackline:{{{queue}}}:");
        let keys = Vec::from_iter(keys.iter().filter(|key| key.starts_with(&prefix)));
        if !keys.is_empty() {
            let found: Vec<Option<String>> = redis.call(("EVAL", script, keys.len(), keys)).await;
            self.0.extend(found.iter().flatten().filter_map(|outcome| number_of(outcome)));
        }
    }
}

/// A job that ended in any other way has no number, and so counts as lost.
fn number_of(outcome: &str) -> Option<u64> {
    let outcome: Value = serde_json::from_str(outcome).unwrap();
    outcome["output"].as_u64().or(outcome["error"].as_str().and_then(|error| error.parse().ok()))
}

/// How many jobs and rows have not ended.
pub async fn backlog(fleet: &Fleet) -> u64 {
    let (servers, mut left) = (&fleet.servers, fleet.database.rows().await.unsigned_abs());
    for queue in QUEUES.into_iter().chain([workflows::CHILDREN]) {
        let redis = &servers.primaries[servers.place_of(queue).await];
        let script =
            "return redis.call('XLEN', KEYS[1]) + redis.call('HLEN', KEYS[1] .. ':bodies')";
        left += redis.call::<u64>(("EVAL", script, 1, format!("ackline:{{{queue}}}"))).await;
    }
    left
}

/// How often an ending was recorded. A second one overwrites the result key, but shows here.
/// Debounced jobs are left out, since they share their result keys.
pub async fn endings(servers: &Servers) -> u64 {
    let mut total = 0;
    for queue in QUEUES.into_iter().filter(|queue| *queue != DEBOUNCED) {
        let redis = &servers.primaries[servers.place_of(queue).await];
        let counts: Vec<Option<u64>> =
            redis.call(("HMGET", format!("ackline:{{{queue}}}:stats"), "succeeded", "dead")).await;
        total += counts.into_iter().flatten().sum::<u64>();
    }
    total
}
