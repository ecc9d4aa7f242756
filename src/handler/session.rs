//! What a run that acts as a workflow shares between its code and its driver.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::job::verdict::Failure;
use crate::job::workflow::request::{Answer, Event};
use crate::job::workflow::sync::Suspension;

tokio::task_local! {
    /// Set while the function of a durable step is being polled.
    pub(super) static IN_STEP: ();
}

pub(super) fn is_in_step() -> bool {
    IN_STEP.try_with(|()| ()).is_ok()
}

#[derive(Default)]
pub(crate) struct Session(Mutex<SessionState>);

#[derive(Default)]
pub(crate) struct SessionState {
    pub suspension: Option<Suspension>,
    /// A Rust handler has used its workflow. The rest is only for such a handler.
    pub is_in_use: bool,
    /// What the driver has yet to see.
    pub events: Vec<Event>,
    pub requests_made: u64,
    pub unanswered: HashMap<u64, oneshot::Sender<Answer>>,
    pub steps_running: usize,
    /// It has had more than one operation under way.
    pub has_branches: bool,
    /// The address of the waker that the last request was made with. `FuturesUnordered` gives each branch its own.
    pub last_waker: usize,
    /// An operation inside a step will never return, so that step will stay under way.
    pub is_stuck_in_step: bool,
    pub clean_ups: Vec<BoxFuture<'static, Result<(), Failure>>>,
}

impl Session {
    pub fn state(&self) -> MutexGuard<'_, SessionState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
