//! A queue's limits and holds: declaring, overriding and reading them.

use std::collections::BTreeSet;

use serde_json::json;

use crate::error::{Error, Result};
use crate::job::limits::{Limits, Override};
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::jobs::inspect::Counts;
use crate::store::scripts::call::script;

script!(DECLARE_LIMITS, "allow-oom", "declare_limits");
script!(CONTROL, "allow-oom", "control");
script!(PAUSE_TYPE, "allow-oom", "pause_type");
script!(FLOW, "no-writes", "flow");
script!(REBALANCE, "allow-oom", "rebalance");

/// What became of a declaration. `declaration.lua` has the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Declared {
    Installed,
    Current,
    Ignored,
    /// Redis has been sent only the hash of a configuration that it needs whole.
    Missing,
}

/// The process that declares.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct Presence {
    /// For how many milliseconds it counts as alive.
    pub ttl: u64,
    pub starting: bool,
}

impl Declared {
    pub(crate) fn from_word(word: &str) -> Self {
        match word {
            "installed" => Self::Installed,
            "ignored" => Self::Ignored,
            "missing" => Self::Missing,
            _ => Self::Current,
        }
    }
}

/// A queue as it stands.
#[derive(Clone, Debug, serde::Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct QueueInfo {
    /// A job has run within the last 35 seconds.
    #[serde(skip)]
    pub(crate) is_active: bool,
    /// Its name.
    pub name: String,
    /// Its jobs, by state.
    pub counts: Counts,
    /// The limits that apply: the declared ones, with the overrides on top.
    pub limits: Limits,
    /// The limits that its workers' configuration declares.
    pub declared: Limits,
    /// What operators have set.
    pub overrides: Vec<Override>,
    /// Whether it is paused.
    pub paused: bool,
    /// The types of its jobs that are paused.
    pub paused_types: BTreeSet<String>,
    /// For how many more milliseconds its upstream has asked it to wait.
    pub throttled_ms: u64,
    /// Whether its breaker is open.
    pub breaker_open: bool,
    /// For how many more milliseconds the open breaker lets nothing start.
    pub cooldown_ms: u64,
    /// How many milliseconds its first waiting job has waited.
    pub oldest_waiting_ms: u64,
    /// For how many milliseconds a scheduled job or a schedule has been due, and not been added to it.
    pub overdue_ms: u64,
    /// How many live workers serve it.
    pub workers: u64,
}

impl Store {
    pub async fn declare_limits(
        &self,
        queue: &Queue,
        limits: &Limits,
        presence: Presence,
    ) -> Result<Declared> {
        let mut call = DECLARE_LIMITS.call(self.keys.stream(queue), &presence);
        Ok(Declared::from_word(&call.arg(json!(limits).to_string()).run::<String>(self).await?))
    }

    pub async fn set_paused(&self, queue: &Queue, paused: bool) -> Result<()> {
        self.control(queue, if paused { "pause" } else { "resume" }, &[]).await
    }

    pub async fn set_type_paused(
        &self,
        queue: &Queue,
        job_type: &str,
        is_paused: bool,
    ) -> Result<()> {
        /// Every exchange of a worker reads them all.
        const MOST: usize = 100;
        self.register(queue).await?;
        let input = json!({ "type": job_type, "is_paused": is_paused, "most": MOST });
        match PAUSE_TYPE.call(self.keys.stream(queue), &input).run(self).await? {
            true => Ok(()),
            false => Err(Error::conflict(format!(
                "{MOST} types are paused already. Pause the queue instead"
            ))),
        }
    }

    pub async fn override_limits(&self, queue: &Queue, changes: &[Override]) -> Result<()> {
        self.control(queue, "override", changes).await
    }

    /// Only the kinds of `changes` matter.
    pub async fn clear_overrides(&self, queue: &Queue, changes: &[Override]) -> Result<()> {
        self.control(queue, "clear", changes).await
    }

    async fn control(&self, queue: &Queue, action: &str, changes: &[Override]) -> Result<()> {
        self.register(queue).await?;
        CONTROL
            .call(
                self.keys.stream(queue),
                &json!({ "action": action, "changes": Override::to_stored(changes) }),
            )
            .run(self)
            .await
    }

    pub async fn queue_info(&self, queue: &Queue) -> Result<QueueInfo> {
        let counts = self.diagnose(queue, self.counts(queue).await).await?;
        let flow: (String, String, _, _, _, _, _, _, _, _, _) =
            FLOW.call(self.keys.stream(queue), &json!({})).run(self).await?;
        let (declared, overrides, paused, throttled_ms, breaker_open, cooldown_ms, ..) = flow;
        let unreadable =
            |error| Error::other(format!("the limits of queue {queue} cannot be read: {error}"));
        let overrides =
            Override::from_stored(serde_json::from_str(&overrides).map_err(unreadable)?);
        let declared: Limits = serde_json::from_str(&declared).map_err(unreadable)?;
        Ok(QueueInfo {
            name: queue.to_string(),
            counts,
            limits: overrides.iter().copied().fold(declared.clone(), Limits::with),
            declared,
            overrides,
            paused,
            paused_types: flow.10,
            throttled_ms,
            breaker_open,
            cooldown_ms,
            oldest_waiting_ms: flow.6,
            overdue_ms: flow.7,
            workers: flow.8,
            is_active: flow.9,
        })
    }

    /// Visits some keys, and gives the cursor for the next ones.
    pub async fn rebalance(&self, queue: &Queue, cursor: Option<String>) -> Result<Option<String>> {
        REBALANCE
            .call(self.keys.stream(queue), &json!({ "cursor": cursor.as_deref().unwrap_or("0") }))
            .run(self)
            .await
    }

    /// Lets through every held job that the limit per key now has room for.
    pub async fn rebalance_all(&self, queue: &Queue) -> Result<()> {
        let mut cursor = self.rebalance(queue, None).await?;
        while cursor.is_some() {
            cursor = self.rebalance(queue, cursor).await?;
        }
        Ok(())
    }
}
