//! What the relays report of their tables.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::Result;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(OUTBOXES, "allow-oom", "outboxes");

/// An outbox, as one of its relays has last seen it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutboxInfo {
    /// Its database, unless the relays are given another name.
    pub name: String,
    /// How many rows were waiting, up to a million.
    pub backlog: u64,
    /// For how long the oldest of those had waited.
    pub lag_ms: u64,
    /// Why rows could not be read or relayed.
    pub error: Option<String>,
    /// How long ago that was. A relay reports every 5 seconds.
    pub silent_ms: u64,
}

/// What a relay knows of itself.
#[cfg(feature = "outbox")]
#[derive(Clone, Default)]
pub(crate) struct RelayHealth {
    pub outbox: Option<OutboxInfo>,
    pub reaches_database: bool,
    pub reaches_redis: bool,
}

impl Store {
    #[cfg(feature = "outbox")]
    pub async fn report_outbox(&self, info: &OutboxInfo) -> Result<()> {
        let input = json!({ "name": info.name, "report": json!(info).to_string() });
        OUTBOXES.call(self.keys.global("outboxes"), &input).run(self).await
    }

    pub async fn outboxes(&self) -> Result<Vec<OutboxInfo>> {
        let (now, reports): (u64, Vec<String>) =
            OUTBOXES.call(self.keys.global("outboxes"), &json!({})).run(self).await?;
        let read = |report: &String| {
            let (time, json) = report.split_once(' ')?;
            let silent_ms = now.saturating_sub(time.parse().ok()?);
            Some(OutboxInfo { silent_ms, ..serde_json::from_str(json).ok()? })
        };
        let mut all = Vec::from_iter(reports.iter().filter_map(read));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub async fn forget_outbox(&self, name: &str) -> Result<bool> {
        let key = self.keys.global("outboxes");
        self.query(redis::cmd("HDEL").arg(&key).arg(name), &key).await
    }
}
