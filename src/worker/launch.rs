//! The task in which a handler runs.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{AbortRegistration, Abortable};
use tracing::{Instrument, Span};

use super::engine::{Event, Events};
use super::run::RunId;
use crate::handler::{Context, Route};
use crate::job::verdict::Ending;

pub(super) struct Launch {
    pub context: Context,
    pub route: Arc<Route>,
    pub span: Span,
    pub abort: AbortRegistration,
    pub farewell: Farewell,
}

/// Reports the end of a handler's task, also when the task is dropped.
pub(super) struct Farewell {
    run: RunId,
    events: Events,
    ending: Option<Ending>,
}

impl Farewell {
    pub fn new(run: RunId, events: Events) -> Self {
        Self { run, events, ending: None }
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        _ = self.events.send(Event::Ended(self.run, self.ending.take().unwrap_or(Ending::Forced)));
    }
}

impl Launch {
    pub async fn run(self) {
        let Self { context, route, span, abort, mut farewell } = self;
        let call = AssertUnwindSafe(async { route.handler.call(context).await }).catch_unwind();
        // The handler is dropped here, so it has cleaned up when its end is reported.
        let returned = Abortable::new(call, abort).instrument(span).await;
        farewell.ending =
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
