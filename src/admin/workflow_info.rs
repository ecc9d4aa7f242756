//! What an operator sees of a workflow.

use serde::Serialize;

use crate::job::state::State;

/// How far a workflow has got.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorkflowInfo {
    /// Whether the config file describes it as a graph.
    pub is_graph: bool,
    /// All the steps of a graph. For other workflows, the last 200 that they have come to.
    pub steps: Vec<StepInfo>,
    /// How many steps before those are left out.
    pub earlier_steps: usize,
}

/// One step of a workflow.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepInfo {
    /// Its name. A name that a run uses again is followed by a count, as in `page #2`.
    pub name: String,
    /// What it does.
    pub kind: StepKind,
    /// Where it stands.
    pub state: StepState,
    /// In a graph, the steps that it depends on.
    pub after: Vec<String>,
    /// Whether the workflow waits for a retry if one of its jobs is dead.
    pub waits_for_retry: bool,
    /// When its sleep ends, its wait times out or it is tried again, in RFC 3339.
    pub due_at: Option<String>,
    /// When it began, in RFC 3339.
    pub started_at: Option<String>,
    /// How long it took, once it has ended.
    pub duration_ms: Option<u64>,
    /// How often it has run, if it has retried by itself.
    pub attempts: Option<u64>,
    /// Why its code has failed.
    pub error: Option<String>,
    /// For a wait for the first of several things, their names.
    pub choices: Vec<String>,
    /// The one of those that came.
    pub winner: Option<String>,
    /// How many jobs it has.
    pub size: usize,
    /// How many of them have ended.
    pub ended: usize,
    /// Its first five jobs, and up to twenty that are dead.
    pub children: Vec<ChildInfo>,
}

#[cfg(feature = "cli")]
impl StepInfo {
    pub(crate) fn only_child(&self) -> Option<&ChildInfo> {
        self.children.first().filter(|_| self.size == 1)
    }

    /// A step with one job is shown in that job's state, which says more.
    pub(crate) fn shown_state(&self) -> String {
        let live = self.only_child().and_then(|child| child.state);
        live.map_or(self.state.to_string(), |state| state.to_string())
    }

    /// How long it took, what has won, and why it has failed.
    pub(crate) fn remarks(&self) -> impl Iterator<Item = String> {
        let took = |ms| {
            format!("took {}", crate::format::time::show(std::time::Duration::from_millis(ms)))
        };
        let remarks = [
            self.winner.as_ref().map(|name| format!("won by {name}")),
            self.duration_ms.map(took),
            self.attempts.map(|count| format!("attempts: {count}")),
            self.error.clone(),
        ];
        remarks.into_iter().flatten()
    }

    /// The usual kinds go without saying.
    pub(crate) fn shown_kind(&self) -> Option<&'static str> {
        match self.kind {
            StepKind::Sleep => Some("sleep"),
            StepKind::Signal => Some("signal"),
            StepKind::First => Some("first"),
            StepKind::CleanUp => Some("clean-up"),
            StepKind::Step | StepKind::Call => None,
        }
    }
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// It runs code, and stores the result.
    Step,
    /// It sleeps.
    Sleep,
    /// It waits for a signal.
    Signal,
    /// It runs other jobs. So does each step of a graph.
    Call,
    /// It is a graph's clean-up step.
    CleanUp,
    /// It waits for the first of several signals, sleeps and children.
    First,
}

/// Where a step stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepState {
    /// The workflow has not come to it.
    Pending,
    /// Its condition did not hold.
    Skipped,
    /// Some of its jobs have not ended, and none is dead.
    Running,
    /// Its time or its signal has not come.
    Waiting,
    /// It is done.
    Succeeded,
    /// No signal came in time.
    TimedOut,
    /// One of its jobs is dead, and can be retried.
    Dead,
    /// Its code has failed, or one of its jobs was cancelled, has expired, or has been deleted.
    Failed,
    /// Its code has failed, and is to be tried again.
    Retrying,
    /// The workflow has finished without it.
    Cancelled,
}

/// One of a step's jobs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChildInfo {
    /// Its queue.
    pub queue: String,
    /// Its id, unless it is still on its way to that queue.
    pub id: Option<String>,
    /// Its state, if its queue knows it.
    pub state: Option<State>,
    /// Its own steps, if it is a workflow too.
    pub workflow: Option<WorkflowInfo>,
}

impl std::fmt::Display for StepState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Skipped => "skipped",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Succeeded => "succeeded",
            Self::TimedOut => "timed out",
            Self::Dead => "dead",
            Self::Failed => "failed",
            Self::Retrying => "retrying",
            Self::Cancelled => "cancelled",
        })
    }
}
