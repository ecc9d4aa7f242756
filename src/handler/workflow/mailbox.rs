//! How a Rust handler's requests reach its driver.

use std::task::Poll;

use tokio::sync::oneshot;

use crate::handler::attempt::Attempt;
use crate::handler::session::is_in_step;
use crate::job::workflow::request::{Answer, Ask, Event, Request};

pub(super) const IN_A_STEP: &str =
    "a step cannot sleep, call, wait, run another step or add a clean-up";

pub(super) fn task_name() -> Option<String> {
    tokio::task::try_id().map(|id| format!("task {id}"))
}

/// Tells the driver if the code drops an operation, as `select!` does.
pub(super) struct UnderWay<'a> {
    pub attempt: &'a Attempt,
    pub request: u64,
    pub is_step: bool,
    pub is_over: bool,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        let mut state = self.attempt.session().state();
        state.steps_running -= usize::from(self.is_step);
        if !self.is_over {
            state.unanswered.remove(&self.request);
            state.events.push(Event::Drop(self.request));
        }
    }
}

impl Attempt {
    pub(super) fn send(&self, mut ask: Result<Ask, String>) -> (u64, oneshot::Receiver<Answer>) {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.session().state();
        if is_in_step() {
            ask = Err(IN_A_STEP.to_owned());
            state.is_stuck_in_step = true;
        }
        let id = state.requests_made;
        state.has_branches |= state.unanswered.len() + state.steps_running > 0;
        (state.is_in_use, state.requests_made) = (true, id + 1);
        state.unanswered.insert(id, sender);
        state.events.push(Event::Request(Request {
            id,
            is_parallel: true,
            branch: task_name(),
            ask,
        }));
        drop(state);
        self.waker.wake();
        (id, receiver)
    }

    /// If the run cannot go on, this never returns, so no handler can mistake a wait for a failure.
    pub(super) async fn ask(&self, ask: Result<Ask, String>) -> (u64, Answer) {
        let waker = std::future::poll_fn(|task| Poll::Ready(task.waker().data().addr())).await;
        self.session().state().last_waker = waker;
        let (request, receiver) = self.send(ask);
        let mut under_way = UnderWay { attempt: self, request, is_step: false, is_over: false };
        // Tokio's budget could otherwise put off the answer, and so change the order of branches.
        let answer = tokio::task::coop::unconstrained(receiver).await;
        under_way.is_over = true;
        match answer {
            Ok(Answer::Suspended) | Err(_) => std::future::pending().await,
            Ok(answer) => (request, answer),
        }
    }
}
