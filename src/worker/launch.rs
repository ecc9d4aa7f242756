//! The task in which a handler runs.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{AbortRegistration, Abortable};
use tokio::runtime::Handle;
use tracing::{Instrument, Span};

use super::engine::RunId;
use super::inbox::{Message, Outbox};
use crate::handler::{Context, Route};
use crate::job::verdict::Ending;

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
    outbox: Outbox,
    ending: Option<Ending>,
}

impl EndReporter {
    pub fn new(run: RunId, outbox: Outbox) -> Self {
        Self { run, outbox, ending: None }
    }
}

impl Drop for EndReporter {
    fn drop(&mut self) {
        _ = self
            .outbox
            .send(Message::Ended(self.run, self.ending.take().unwrap_or(Ending::Forced)));
    }
}

/// Waking the handlers' runtime from another thread is slow, so it is done once for all the new runs.
pub(super) fn launch_all(runtime: &Handle, mut launches: Vec<Launch>) {
    let Some(last) = launches.pop() else { return };
    runtime.spawn(async {
        if launches.is_empty() {
            return last.run().await;
        }
        launches.into_iter().chain([last]).for_each(|launch| _ = tokio::spawn(launch.run()));
    });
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
    Ending::Panicked(text.unwrap_or("(no message)").to_owned())
}
