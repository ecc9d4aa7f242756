//! One `key` of a queue: its state, an operator's controls, and its record.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::format::time::rfc3339;
use crate::job::key_record::{KeyRecord, RecordSummary};
use crate::job::limits::Override;
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(CONTROL_KEY, "allow-oom", "control_key");
script!(KEYS, "no-writes", "keys");
script!(WRITE_RECORD, "", "write_record");

/// A key as it stands.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct KeyInfo {
    /// The key.
    pub key: String,
    /// How many of its jobs are running, or have been let through by its limit and are about to.
    pub active: u64,
    /// How many wait behind those. One that has been cancelled counts until its turn.
    pub held: u64,
    /// Whether an operator has paused it.
    pub paused: bool,
    /// Why it is disabled, if it is.
    pub disabled: Option<String>,
    /// Since when, in RFC 3339.
    pub disabled_at: Option<String>,
    /// For how many more milliseconds its upstream has asked it to wait.
    pub throttled_ms: u64,
    /// Whether its breaker is open.
    pub breaker_open: bool,
    /// For how many more milliseconds a hold, its breaker or its rate lets nothing start.
    pub closed_ms: u64,
    /// On an ordered queue, the entry id of a retrying or dead job that its others wait for.
    pub blocked_by: Option<String>,
    /// Whether that job is dead.
    pub blocked_by_dead: bool,
    /// Its own `per_key` and `rate`, in place of the queue's `per_key` and `per_key_rate`.
    pub overrides: Vec<Override>,
    /// What may be shown of its record. Lists leave it out.
    pub record: Option<RecordSummary>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KeyAction {
    Pause,
    /// Also ends whatever else holds the key.
    Resume,
    Override,
    Clear,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Controls {
    paused: bool,
    disabled: Option<Disabled>,
    overrides: Map<String, Value>,
}

#[derive(Deserialize)]
struct Disabled {
    at: String,
    reason: String,
}

type Row = (String, u64, u64, String, u64, bool, u64, Option<String>, bool, Option<String>);

/// The error quotes nothing, since a record holds secrets.
fn parse_record(json: &str) -> Result<KeyRecord> {
    serde_json::from_str(json).map_err(|_| Error::other("the key's stored record cannot be read"))
}

fn info(row: Row) -> Result<KeyInfo> {
    let (key, active, held, controls, throttled_ms, breaker_open, closed_ms, ..) = row;
    let Controls { paused, disabled, overrides } =
        serde_json::from_str(&controls).unwrap_or_default();
    Ok(KeyInfo {
        key,
        active,
        held,
        paused,
        disabled_at: disabled.as_ref().and_then(|it| it.at.parse().ok()).map(rfc3339),
        disabled: disabled.map(|it| it.reason),
        throttled_ms,
        breaker_open,
        closed_ms,
        blocked_by: row.7,
        blocked_by_dead: row.8,
        overrides: Override::from_stored(overrides),
        record: row.9.as_deref().map(parse_record).transpose()?.map(|record| record.summary()),
    })
}

impl Store {
    pub async fn key_info(&self, queue: &Queue, key: &str) -> Result<KeyInfo> {
        let (_, [row]): (String, [Row; 1]) =
            KEYS.call(self.keys.stream(queue), &json!({ "key": key })).run(self).await?;
        info(row)
    }

    /// Also gives the next cursor, if there is more.
    pub async fn list_keys(
        &self,
        queue: &Queue,
        cursor: u64,
        most: usize,
    ) -> Result<(Vec<KeyInfo>, Option<String>)> {
        let input = json!({ "cursor": cursor.to_string(), "most": most });
        let (next, rows): (String, Vec<Row>) =
            KEYS.call(self.keys.stream(queue), &input).run(self).await?;
        Ok((rows.into_iter().map(info).collect::<Result<_>>()?, Some(next).filter(|it| it != "0")))
    }

    pub async fn control_key(
        &self,
        queue: &Queue,
        key: &str,
        action: KeyAction,
        changes: &[Override],
    ) -> Result<()> {
        self.register(queue).await?;
        let input =
            json!({ "key": key, "action": action, "changes": Override::to_stored(changes) });
        CONTROL_KEY.call(self.keys.stream(queue), &input).run(self).await
    }

    async fn record_json(&self, queue: &Queue, key: &str) -> Result<Option<String>> {
        let records = self.keys.of(queue, "records");
        self.query(redis::cmd("HGET").arg(&records).arg(key), &records).await
    }

    #[cfg(feature = "cli")]
    pub async fn read_record(&self, queue: &Queue, key: &str) -> Result<Option<KeyRecord>> {
        self.record_json(queue, key).await?.as_deref().map(parse_record).transpose()
    }

    /// `change` makes the new record from the old one. It is called again if that has changed meanwhile.
    pub async fn change_record(
        &self,
        queue: &Queue,
        key: &str,
        mut change: impl FnMut(Option<KeyRecord>) -> Result<Option<KeyRecord>>,
    ) -> Result<()> {
        loop {
            let old = self.record_json(queue, key).await?;
            let new = change(old.as_deref().and_then(|json| parse_record(json).ok()))?;
            let mut call = WRITE_RECORD.call(self.keys.stream(queue), &json!({ "key": key }));
            let new = new.map(|record| json!(record).to_string()).unwrap_or_default();
            if call.arg(old.unwrap_or_default()).arg(new).run(self).await? {
                return Ok(());
            }
        }
    }
}
