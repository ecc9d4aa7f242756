//! The check that ends a test: every accepted job is accounted for, and nothing is left behind.

use serde_json::Value;

use super::{Rig, STREAM, until};

/// Private keys that hold something only while a job is unfinished.
const TRANSIENT: [&str; 8] = [
    "bodies",
    "in:scheduled",
    "in:retrying",
    "in:held",
    "in:suspended",
    "requests",
    "lines",
    "order",
];

impl Rig {
    pub async fn drained(&self) {
        until("the queue to drain", async || {
            let counts = self.counts().await;
            counts.unfinished() == 0
        })
        .await;
    }

    /// Waits for the queue to drain, and checks that the jobs and the endings match in number.
    pub async fn audit_totals(&self) {
        self.drained().await;
        let totals = self.counts().await.totals;
        let total = |name: &str| totals.get(name).copied().unwrap_or(0);
        let ended: u64 = ["succeeded", "dead", "cancelled", "expired", "duplicates", "superseded"]
            .map(total)
            .iter()
            .sum();
        assert_eq!(
            ended,
            self.accepted.lock().unwrap().len() as u64 + total("replayed"),
            "{totals:?}"
        );
        assert_eq!(total("destroyed"), 0);
        let pending: Vec<redis::Value> =
            self.redis(&["XPENDING", STREAM, "workers", "-", "+", "10"]).await;
        assert_eq!(pending, []);
        let stored: u64 = self.redis(&["HLEN", &format!("{STREAM}:jobs")]).await;
        assert_eq!(stored, self.counts().await.dead, "only dead jobs have a stored state");
        for name in TRANSIENT {
            assert!(
                !self.redis::<bool>(&["EXISTS", &format!("{STREAM}:{name}")]).await,
                "{name} is left"
            );
        }
    }

    /// The same, and that each job has its own outcome. Gives those, in the order accepted.
    pub async fn audit(&self) -> Vec<Value> {
        self.audit_totals().await;
        let ids = self.accepted.lock().unwrap().clone();
        let keys: Vec<String> = ids.iter().map(|id| format!("{STREAM}:result:{id}")).collect();
        let results: Vec<Option<String>> = self.redis(("MGET", keys)).await;
        let read = |(id, result): (&String, Option<String>)| {
            let outcome: Value =
                serde_json::from_str(&result.unwrap_or_else(|| panic!("{id} has no result")))
                    .unwrap();
            assert_eq!(outcome["id"], **id);
            outcome
        };
        ids.iter().zip(results).map(read).collect()
    }

    /// The same, and that every job succeeded without spending a second attempt.
    pub async fn audit_first_attempts(&self) -> Vec<Value> {
        let outcomes = self.audit().await;
        for outcome in &outcomes {
            assert!(outcome["state"] == "succeeded" && outcome["attempts"] == 1, "{outcome}");
        }
        outcomes
    }
}
