//! Sends the log to stderr, and a worker's spans to a collector.

use std::io::IsTerminal;
use std::time::Duration;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

#[cfg(feature = "otel")]
use super::otel::Exporter;
use crate::config::global::{Global, LogFormat};
use crate::environment::variable;
use crate::{Error, Result};

/// How many lines wait for a reader that is slow.
const QUEUED_LINES: usize = 8192;
/// How long an exit waits for stderr to take the last lines.
const LAST_LINES_WAIT: Duration = Duration::from_millis(500);

/// What a command does, as far as its log is concerned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Command,
    /// It keeps running, and must not stop because nobody reads its log.
    Service,
    /// A service that runs jobs, which have spans.
    Worker,
}

/// It has to be kept until the command has ended.
pub(super) struct Logging {
    exporter: Option<Exporter>,
    queue: Option<WorkerGuard>,
}

impl Drop for Logging {
    fn drop(&mut self) {
        self.exporter = None;
        if let Some(queue) = self.queue.take() {
            without_hanging(|| drop(queue));
        }
    }
}

/// Does a last write to stderr, and gives up on it if nobody reads that.
pub(super) fn without_hanging(write: impl FnOnce() + Send + 'static) {
    let (done, wait) = std::sync::mpsc::channel();
    _ = std::thread::Builder::new().spawn(move || {
        write();
        done.send(())
    });
    _ = wait.recv_timeout(LAST_LINES_WAIT);
}

fn writer(purpose: Purpose) -> (BoxMakeWriter, Option<WorkerGuard>) {
    if purpose == Purpose::Command {
        return (BoxMakeWriter::new(std::io::stderr), None);
    }
    let (queue, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(std::io::stderr());
    _ = crate::web::DROPPED_LOG_LINES.set(queue.error_counter());
    (BoxMakeWriter::new(queue), Some(guard))
}

pub(super) fn start(global: &Global, purpose: Purpose) -> Result<Logging> {
    let (writer, queue) = writer(purpose);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .log_internal_errors(false)
        .with_target(false);
    let colour = std::io::stderr().is_terminal() && variable("NO_COLOR").is_none();
    let lines = match global.log_format {
        LogFormat::Text => lines.with_ansi(colour).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let exporter = (purpose == Purpose::Worker && wants_traces()).then(Exporter::start).transpose();
    let (registry, filter) = (tracing_subscriber::registry(), filter(&global.log)?);
    // A program that has set up its own logging keeps it. A filter for each layer is the slower kind.
    _ = match &exporter {
        Ok(Some(exporter)) => {
            registry.with(vec![lines.with_filter(filter).boxed(), exporter.layer()]).try_init()
        }
        _ => registry.with(lines).with(filter).try_init(),
    };
    // Tracing is no reason to run no jobs.
    let exporter = exporter
        .inspect_err(|why| tracing::warn!("traces are not exported: {why}"))
        .unwrap_or(None);
    Ok(Logging { exporter, queue })
}

fn filter(given: &str) -> Result<EnvFilter> {
    // Python's and syslog's name for the level.
    let given = if given.eq_ignore_ascii_case("warning") { "warn" } else { given };
    let refuse = |why: &dyn std::fmt::Display| Error::invalid(format!("--log {given:?}: {why}"));
    // A filter takes any unknown word for a module's name, and would then log nothing.
    let is_level = |word: &str| word.parse::<tracing::level_filters::LevelFilter>().is_ok();
    if !given.split(',').all(|part| part.contains('=') || is_level(part)) {
        return Err(refuse(&"the levels are error, warn, info, debug, trace and off"));
    }
    // The debug lines of the HTTP stack and the exporter hold URLs, and URLs can hold keys.
    let quiet = "reqwest=warn,hyper=warn,hyper_util=warn,h2=warn,opentelemetry=warn";
    EnvFilter::try_new(format!("{given},{quiet}")).map_err(|error| refuse(&error))
}

fn wants_traces() -> bool {
    let has_endpoint = || {
        variable("OTEL_EXPORTER_OTLP_ENDPOINT")
            .or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
            .is_some()
    };
    !variable("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled.eq_ignore_ascii_case("true"))
        && variable("OTEL_TRACES_EXPORTER")
            .map_or_else(has_endpoint, |names| names.split(',').any(|name| name.trim() == "otlp"))
}

#[cfg(not(feature = "otel"))]
pub(super) enum Exporter {}

#[cfg(not(feature = "otel"))]
impl Exporter {
    fn start() -> Result<Self, String> {
        Err("this program was built without the cargo feature otel".to_owned())
    }

    fn layer(&self) -> Box<dyn Layer<tracing_subscriber::Registry> + Send + Sync> {
        match *self {}
    }
}
