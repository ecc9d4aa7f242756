//! What a test is told of a job.

use serde::Serialize;

use crate::State;
use crate::job::Field;
use crate::job::name::Queue;
use crate::job::outcome::Draft;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Retrying,
    Snoozed,
    Held,
    Suspended,
    #[serde(untagged)]
    Ended(State),
}

/// Where a job stands after its last run.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Report {
    pub id: String,
    pub parent: Option<String>,
    pub state: Standing,
    pub attempts: u32,
    pub error: Option<String>,
    pub delay_ms: Option<u64>,
    pub outcome: Option<Draft>,
    /// The names of signals.
    pub waiting_for: Vec<String>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "testing"), expect(dead_code))]
    pub follow_ups: Vec<(Queue, Vec<Field>)>,
}
