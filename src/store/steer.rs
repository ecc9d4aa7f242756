//! An operator's hand on one job: cancelling it, or running it now.

use serde::Serialize;
use serde_json::json;

use super::Store;
use super::exchange::Retention;
use super::script::script;
use crate::error::{Error, Result};
use crate::job::name::Queue;
use crate::job::outcome::Outcome;
use crate::job::state::State;

script!(
    CANCEL,
    "allow-oom",
    "cancel",
    [
        "entry", "place", "results", "reply", "outcome", "ids", "dead", "flow", "keys", "batch",
        "finish"
    ]
);
script!(HASTEN, "allow-oom", "hasten", ["entry", "place"]);

/// What a cancel found, and did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "result", content = "state")]
#[non_exhaustive]
pub enum Cancellation {
    /// The job had not started, and is cancelled.
    Cancelled,
    /// The job is running. Its worker stops it within a heartbeat, unless it succeeds first.
    Stopping,
    /// The id is unknown. If an entry that no worker has reached has it, that job will not run.
    Marked,
    /// The job had already ended, in this state.
    Ended(State),
    /// There is no such job.
    Unknown,
}

impl Store {
    pub async fn cancel(&self, queue: &Queue, id: &str) -> Result<Cancellation> {
        let call = CANCEL
            .call(self.keys.stream(queue), &json!({ "id": id, "keep": Retention::default() }));
        let reply: Vec<String> = call.run(self).await?;
        Ok(match &reply.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["cancelled"] => Cancellation::Cancelled,
            ["stopping"] => Cancellation::Stopping,
            ["marked"] => Cancellation::Marked,
            ["ended", outcome] => {
                Cancellation::Ended(Outcome::from_json(outcome.as_bytes())?.state)
            }
            ["named", own] => {
                return Err(Error::invalid(format!(
                    "that job has an id of its own: cancel {own:?}"
                )));
            }
            _ => Cancellation::Unknown,
        })
    }

    /// Gives whether the job was scheduled or retrying.
    pub async fn hasten(&self, queue: &Queue, id: &str) -> Result<bool> {
        HASTEN.call(self.keys.stream(queue), &json!({ "id": id })).run(self).await
    }
}
