//! The job that is added when another dies.

use serde::{Deserialize, Serialize};

use super::name::{Queue, label};
use crate::error::{Error, Result};

/// The field that marks such a job, and its follow-ups. `on_dead.lua` writes it.
pub(crate) const MARK: &str = "ackline.on_dead";

/// The job to add when one of a queue's jobs dies. Its payload is the dead job's outcome, with that
/// job's `queue`, `entry_id` and `payload`.
///
/// ```
/// let alert = ackline::OnDead::new("email_died").queue("alerts");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", schema(description = "The job that is added when another dies."))]
#[non_exhaustive]
#[must_use]
pub struct OnDead {
    /// Its type.
    #[serde(rename = "type")]
    pub job_type: String,
    /// Its queue, unless that is the dead job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
}

impl OnDead {
    /// A job of this type, in the dead job's own queue.
    pub fn new(job_type: impl Into<String>) -> Self {
        Self { job_type: job_type.into(), queue: None }
    }

    /// Adds it to this queue instead.
    pub fn queue(self, name: impl Into<String>) -> Self {
        Self { queue: Some(name.into()), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        label(self.job_type.as_bytes()).map_err(|why| Error::invalid(format!("the type {why}")))?;
        self.queue.iter().try_for_each(|queue| Queue::new(queue).map(drop))
    }
}
