//! An operator's hand on one job: cancelling it, running it now, or deleting it.

use serde::Serialize;
use serde_json::json;

use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::state::State;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(CANCEL, "allow-oom", "cancel");
script!(DELETE, "allow-oom", "delete");
script!(SET_PRIORITY, "allow-oom", "set_priority");
script!(RUN_NOW, "allow-oom", "run_now");

/// What a cancel found, and did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "result", content = "state")]
#[non_exhaustive]
pub enum Cancellation {
    /// The job had not started, and is cancelled.
    Cancelled,
    /// The job is running. Its worker stops it within a heartbeat, unless it succeeds first. Or it is a workflow
    /// that cleans up first.
    Stopping,
    /// It is never given, since a cancel finds every job.
    Marked,
    /// The job had already ended, in this state.
    Ended(State),
    /// There is no such job.
    Unknown,
}

/// The conditions of a delete.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub(crate) struct Deletion {
    /// Answer 404 unless the job with this id has this entry id.
    #[cfg_attr(feature = "cli", param(value_type = Option<String>, pattern = "^[0-9]+-[0-9]+$"))]
    pub entry_id: Option<EntryId>,
    /// If the job has succeeded, let later jobs have its id.
    #[cfg_attr(feature = "cli", param(required = false))]
    pub free_id: bool,
}

impl Store {
    /// With `forget`, no outcome is left and a running job is left alone.
    pub async fn cancel(&self, queue: &Queue, id: &str, forget: bool) -> Result<Cancellation> {
        let call = CANCEL.call(self.keys.stream(queue), &json!({ "id": id, "forget": forget }));
        let reply: Vec<String> = call.run(self).await?;
        Ok(match &reply.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["cancelled"] => Cancellation::Cancelled,
            ["stopping"] => Cancellation::Stopping,
            ["ended", outcome] => {
                Cancellation::Ended(Outcome::from_json(outcome.as_bytes())?.state)
            }

            _ => Cancellation::Unknown,
        })
    }

    pub async fn delete_dead(&self, queue: &Queue, origin: EntryId) -> Result<bool> {
        DELETE.call(self.keys.stream(queue), &json!({ "id": origin, "dead": true })).run(self).await
    }

    /// Gives false if the outcome is not that of the entry in `how`.
    pub async fn delete_ended(&self, queue: &Queue, id: &str, how: Deletion) -> Result<bool> {
        let entry = how.entry_id.map_or(json!(false), |entry| json!(entry));
        let input = json!({ "id": id, "entry": entry, "frees_id": how.free_id });
        DELETE.call(self.keys.stream(queue), &input).run(self).await
    }

    /// Gives whether the job was unfinished.
    pub async fn set_priority(&self, queue: &Queue, id: &str, priority: i8) -> Result<bool> {
        let input = json!({ "id": id, "priority": priority });
        SET_PRIORITY.call(self.keys.stream(queue), &input).run(self).await
    }

    /// Gives whether the job was scheduled or retrying.
    pub async fn run_now(&self, queue: &Queue, id: &str) -> Result<bool> {
        RUN_NOW.call(self.keys.stream(queue), &json!({ "id": id })).run(self).await
    }
}
