//! Ackline's own command line around a typed handler, with leases, fencing and metrics on. It is
//! apart from the other queues' code, so that its memory is that of a user's worker.

#[expect(dead_code, reason = "a worker only reads its contender")]
mod contender;
mod worker;
mod workflow_handlers;

use ackline::{Context, Handler, Handlers};
use serde::Serialize;

use crate::contender::Contender;
use crate::worker::report_latency;

#[derive(Serialize)]
struct Done {
    ok: bool,
}

async fn work(contender: &Contender) {
    let instant = Handler::new(async |_: String, _| Ok(Done { ok: true }));
    let mut handlers = Handlers::new();
    let handler = match contender.handler {
        contender::Handler::Instant => instant,
        contender::Handler::Workflows => {
            handlers = workflow_handlers::all(contender.text());
            instant
        }
        contender::Handler::Waiting => Handler::raw(|_| std::future::pending()),
        contender::Handler::Timing => Handler::raw(async |context: Context| {
            if context.payload()[0].is_ascii_digit() {
                report_latency(context.payload());
            }
            Ok(Vec::new())
        }),
    };
    ackline::cli::run(handlers.catch_all(handler)).await;
}

fn main() {
    worker::serve(work);
}
