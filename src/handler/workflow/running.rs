//! Runs a Rust handler that is a workflow, in turns with its driver.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;

use super::api::Workflow;
use super::driver::{Driver, sleep_until};
use super::mailbox::task_name;
use crate::handler::Context;
use crate::handler::attempt::Attempt;
use crate::job::verdict::Failure;
use crate::job::workflow::request::{Answer, Event};

type Returned = Result<Vec<u8>, Failure>;

/// A handler that keeps waking itself counts as idle after so many polls.
const MAX_POLLS: usize = 16;
/// A replay has no I/O, so it gives way to other tasks after so many turns.
const TURNS_PER_YIELD: u32 = 16;

/// The handler's own waker, which shows whether it has more to do.
#[derive(Default)]
struct Alarm {
    has_rung: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake();
    }
}

struct Turns<'a> {
    attempt: &'a Attempt,
    driver: Driver<'a>,
    answers: u64,
}

/// `returned` is what the handler has given, if it has ended already.
pub(in crate::handler) async fn run(
    context: &Context,
    call: BoxFuture<'static, Returned>,
    returned: Option<Returned>,
) -> Returned {
    /// Those futures hold the context, which holds them.
    struct ForgetCleanUps<'a>(&'a Attempt);
    impl Drop for ForgetCleanUps<'_> {
        fn drop(&mut self) {
            let clean_ups = std::mem::take(&mut self.0.session().state().clean_ups);
            drop(clean_ups);
        }
    }
    let attempt = &*context.attempt;
    let _guard = ForgetCleanUps(attempt);
    let mut turns = Turns { attempt, driver: Driver::open(attempt).await, answers: 0 };
    let mut returned = match returned {
        Some(returned) => returned,
        None => turns.take(call).await,
    };
    if let Some(failure) = returned.as_ref().err().filter(|_| attempt.job.record.is_cancelled) {
        let error = (*failure != Failure::suspended()).then(|| failure.to_string());
        returned = turns.take(Box::pin(Workflow::clean_up(context.workflow(), error))).await;
    }
    turns.pass_events(false);
    turns.driver.conclude(returned).await
}

impl Turns<'_> {
    /// `is_by_chance` says that a branch has come here at a time that a replay cannot repeat.
    fn pass_events(&mut self, is_by_chance: bool) {
        let events = std::mem::take(&mut self.attempt.session().state().events);
        for mut event in events {
            // A request from a task that the handler has spawned keeps that as its branch.
            if let Event::Request(request) = &mut event
                && request.branch == task_name()
            {
                request.branch = is_by_chance.then(|| request.id.to_string());
            }
            self.driver.receive(event);
        }
    }

    /// Whether the last request has come from one of several branches.
    fn is_in_branch(&self, alarm: &Arc<Alarm>) -> bool {
        // The alarm, its waker, the attempt's clone, and the request's. Any other branch that waits has one more.
        const OWN_CLONES: usize = 4;
        let state = self.attempt.session().state();
        let has_own_waker = state.last_waker != Arc::as_ptr(alarm).addr();
        has_own_waker || state.has_branches && Arc::strong_count(alarm) > OWN_CLONES
    }

    /// Runs the code until it returns, or has to be suspended.
    async fn take(&mut self, mut code: BoxFuture<'static, Returned>) -> Returned {
        let (alarm, session) = (Arc::new(Alarm::default()), self.attempt.session());
        let waker = Waker::from(alarm.clone());
        let (mut was_answered, mut is_suspended) = (true, false);
        self.attempt.waker.register(&waker);
        for turn in 1_u32.. {
            for _ in 0..MAX_POLLS {
                alarm.has_rung.store(false, Ordering::Release);
                if let Poll::Ready(returned) =
                    code.as_mut().poll(&mut task::Context::from_waker(&waker))
                {
                    return returned;
                }
                // Another task of the handler's wakes this one with that.
                self.attempt.waker.register(&waker);
                if !alarm.has_rung.load(Ordering::Acquire) {
                    break;
                }
            }
            self.pass_events(!was_answered && self.is_in_branch(&alarm));
            self.driver.receive(Event::Idle { seen: self.answers, is_busy: false });
            let before = self.answers;
            let wake_at = (self.driver)
                .advance(|request, answer| {
                    self.answers += 1;
                    is_suspended |= matches!(answer, Answer::Suspended);
                    let sender = session.state().unanswered.remove(&request);
                    _ = sender.map(|sender| sender.send(answer));
                })
                .await;
            was_answered = self.answers > before;
            let is_over = {
                let state = session.state();
                is_suspended
                    && !was_answered
                    && (state.steps_running == 0 || state.is_stuck_in_step)
            };
            if is_over {
                break;
            } else if was_answered && turn % TURNS_PER_YIELD != 0 {
                continue;
            }
            let mut timer = pin!(sleep_until(self.attempt, wake_at));
            tokio::task::yield_now().await;
            std::future::poll_fn(|task| {
                alarm.task.register(task.waker());
                match was_answered || alarm.has_rung.load(Ordering::Acquire) {
                    true => Poll::Ready(()),
                    false => timer.as_mut().poll(task),
                }
            })
            .await;
        }
        Err(Failure::suspended())
    }
}
