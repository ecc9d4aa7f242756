//! What a page says after an action.

use super::params::Params;
use crate::format::text::jobs;

/// What the page after an action says. It is put together here, so that a link cannot make it say
/// anything else.
pub(super) fn news(params: &Params) -> Option<String> {
    let number = |name| params.number(name);
    let said = match params.get("done") {
        "paused" => "The queue is paused. Running jobs continue.",
        "resumed" => "The queue is resumed.",
        "key_paused" => "The key is paused. Its running jobs continue.",
        "key_resumed" => "The key is resumed.",
        "limited" => "The limits now apply to every worker.",
        "hastened" => "The job is back in the queue.",
        "step_retried" => "The step is back in its queue.",
        "cancelled" => "The job is cancelled.",
        "stopping" => {
            "The job is stopping. A running one stops within a heartbeat, and a workflow may clean up first."
        }
        "deleted" => "The job is deleted.",
        "copied" => "This is a copy of the job, with an id of its own.",
        "saved" => "The schedule is saved.",
        "stopped" => "The schedule is paused.",
        "restarted" => "The schedule is resumed.",
        "removed" => "The schedule is deleted.",
        "dropped" => "The queue is deleted.",
        "cleared" | "bulk_cancel" => &format!("Cancelled {}.", jobs(number("count"))),
        "spared" => &format!("Cancelled {}. Running jobs continue.", jobs(number("count"))),
        "type_paused" => "The type is paused. Its running jobs continue.",
        "type_resumed" => "The type is resumed.",
        "added" => "The job is added.",
        "bulk_run_now" => &format!("Ran {} now.", jobs(number("count"))),
        "bulk_delete" => &format!("Deleted {}.", jobs(number("count"))),
        "retried" | "bulk_retry" => &format!("Retried {}.", jobs(number("count"))),
        "purged" => &format!("Purged {}.", jobs(number("count"))),
        _ => return None,
    };
    Some(match number("skipped") {
        0 => said.to_owned(),
        skipped => format!("{said} Skipped {}; the log says why.", jobs(skipped)),
    })
}
