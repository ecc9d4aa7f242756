//! The task in which a handler runs.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::{AbortRegistration, Abortable};
use tokio::runtime::Handle;
use tracing::{Instrument, Span};

use super::engine::RunId;
use super::inbox::{InboxSender, Message};
use crate::handler::{Context, Route};
use crate::job::verdict::Ending;
use crate::redact::redact_text;

pub(super) struct Launch {
    pub context: Context,
    pub route: Arc<Route>,
    pub span: Span,
    pub abort: AbortRegistration,
    pub reporter: EndReporter,
}

/// Reports the end of a handler's task, also when the task is dropped.
pub(super) struct EndReporter {
    run: RunId,
    inbox_sender: InboxSender,
    ending: Option<Ending>,
}

impl EndReporter {
    pub fn new(run: RunId, inbox_sender: InboxSender) -> Self {
        Self { run, inbox_sender, ending: None }
    }
}

impl Drop for EndReporter {
    fn drop(&mut self) {
        _ = self
            .inbox_sender
            .send(Message::Ended(self.run, self.ending.take().unwrap_or(Ending::Forced)));
    }
}

/// Waking the handlers' runtime from another thread is slow, so it is done once for all the new runs.
pub(super) fn launch_all(runtime: &Handle, mut launches: Vec<Launch>) {
    // A pool's run mostly passes on two short lines, which costs less than a change of thread would.
    for launch in launches.extract_if(.., |launch| launch.route.handler.is_pool()) {
        let attempt = launch.context.attempt.clone();
        let is_heavy = move || attempt.is_heavy.load(Ordering::Relaxed);
        spawn_here_until(is_heavy, runtime.clone(), launch.run());
    }
    let Some(last) = launches.pop() else { return };
    runtime.spawn(async {
        if launches.is_empty() {
            return last.run().await;
        }
        launches.into_iter().chain([last]).for_each(|launch| _ = tokio::spawn(launch.run()));
    });
}

/// The task moves to `runtime` when it first waits while `has_to_move` is true.
fn spawn_here_until(
    has_to_move: impl Fn() -> bool + Send + 'static,
    runtime: Handle,
    task: impl Future<Output = ()> + Send + 'static,
) {
    let mut task = Some(Box::pin(task));
    tokio::spawn(std::future::poll_fn(move |waker| {
        if task.as_mut().is_none_or(|task| task.poll_unpin(waker).is_ready()) {
            return Poll::Ready(());
        }
        let Some(task) = task.take_if(|_| has_to_move()) else { return Poll::Pending };
        runtime.spawn(task);
        Poll::Ready(())
    }));
}

impl Launch {
    async fn run(self) {
        let Self { context, route, span, abort, mut reporter } = self;
        let call = AssertUnwindSafe(async { route.handler.run(context).await }).catch_unwind();
        // The handler is dropped here, so it has cleaned up when its end is reported.
        let returned = Abortable::new(call, abort).instrument(span).await;
        reporter.ending =
            returned.ok().map(|returned| returned.map_or_else(panicked, Ending::Returned));
    }
}

fn panicked(panic: Box<dyn Any + Send>) -> Ending {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    Ending::Panicked(redact_text(text.unwrap_or("(no message)")))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::thread;

    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn a_task_stays_on_this_thread_until_it_has_to_move() {
        let other = tokio::runtime::Runtime::new().unwrap();
        let (flag, (sender, seen)) =
            (Arc::new(AtomicBool::new(false)), tokio::sync::oneshot::channel());
        let has_to_move = flag.clone();
        spawn_here_until(
            move || has_to_move.load(Ordering::Relaxed),
            other.handle().clone(),
            async move {
                yield_now().await;
                let before = thread::current().id();
                flag.store(true, Ordering::Relaxed);
                yield_now().await;
                _ = sender.send((before, thread::current().id()));
            },
        );
        let (before, after) = seen.await.unwrap();
        other.shutdown_background();
        assert_eq!(before, thread::current().id());
        assert_ne!(after, before);
    }
}
