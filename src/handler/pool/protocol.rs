//! The messages that a pool's programs send to their worker. docs/pool.md describes them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::hello::Hello;
use crate::format::text::{quoted, shortened};
use crate::format::time::parse_delay;
use crate::handler::Context;
use crate::handler::context::trace_line;
use crate::handler::program::both_ends;
use crate::job::log::LogLevel;
use crate::job::new::NewJob;
use crate::job::outcome::ErrorParts;
use crate::job::output::{RESERVED_NAME, without_reserved_name};
use crate::job::verdict::{Failure, FailureKind};
use crate::redact::{redact, redact_text};

const MAX_LINE: u64 = 64 << 20;
/// What is longer is not worked on by the engine's thread.
pub(super) const SHORT_LINE: usize = 16 << 10;
const PROTOCOL: u32 = 1;
/// A longer message would crowd the trace, with its inner errors, out of a job's error.
const MAX_HEADLINE: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Op {
    Hello,
    /// It is sent in place of the first `hello`, by a program that forks its processes.
    Loaded,
    Done,
    Fail,
    Snooze,
    Progress,
    Checkpoint,
    Log,
    Step,
    SaveStep,
    FailStep,
    Sleep,
    Call,
    WaitForSignal,
    First,
    Patched,
    ContinueAsNew,
    CleanUp,
    Idle,
    Drop,
    OnCancel,
    Suspend,
}

impl Op {
    pub fn is_durable(self) -> bool {
        use Op::{Checkpoint, Done, Fail, Hello, Loaded, Log, Progress, Snooze, Suspend};
        !matches!(
            self,
            Hello | Loaded | Done | Fail | Snooze | Suspend | Progress | Checkpoint | Log
        )
    }

    pub fn is_request(self) -> bool {
        self == Self::Checkpoint
            || self.is_durable() && !matches!(self, Self::Idle | Self::Drop | Self::OnCancel)
    }
}

/// Any message from a program. It is flat, since Serde cannot keep raw JSON inside a tagged enum.
#[derive(Deserialize)]
pub(super) struct Message {
    pub op: Op,
    #[serde(skip)]
    pub is_long: bool,
    /// Its value is not what the program sent.
    #[serde(skip)]
    pub has_reserved_name: bool,
    pub run: Option<u64>,
    pub request: Option<u64>,
    pub value: Option<Box<RawValue>>,
    /// The process wants no further job.
    pub retire: Option<bool>,
    pub name: Option<String>,
    pub step: Option<String>,
    pub jobs: Option<Vec<JobToAdd>>,
    pub timeout: Option<String>,
    pub delay: Option<String>,
    pub job: Option<JobToAdd>,
    pub of: Option<Vec<Choice>>,
    pub max_attempts: Option<u32>,
    pub backoff: Option<String>,
    pub max_backoff: Option<String>,
    pub parallel: Option<bool>,
    pub branch: Option<String>,
    pub seen: Option<u64>,
    pub busy: Option<bool>,
    protocol: Option<u32>,
    slots: Option<usize>,
    settled: Option<bool>,
    types: Option<HashSet<String>>,
    raw: Option<HashSet<String>>,
    options: Option<HashMap<String, Box<RawValue>>>,
    output: Option<Box<RawValue>>,
    output_base64: Option<String>,
    output_error: Option<String>,
    follow_ups: Option<Vec<JobToAdd>>,
    pub error: Option<Thrown>,
    permanent: Option<bool>,
    again: Option<bool>,
    cancelled: Option<bool>,
    disable_key: Option<bool>,
    retry_in: Option<String>,
    pub reason: Option<String>,
    throttle: Option<bool>,
    front: Option<bool>,
    level: Option<String>,
    quiet: Option<bool>,
    message: Option<String>,
}

/// One of the things that a `first` waits for.
#[derive(Deserialize)]
pub(super) struct Choice {
    pub name: String,
    pub delay: Option<String>,
    pub job: Option<JobToAdd>,
}

#[derive(Deserialize)]
pub(crate) struct JobToAdd {
    queue: Option<String>,
    fields: BTreeMap<String, String>,
    payload_base64: Option<String>,
}

impl JobToAdd {
    /// With its queue.
    pub fn into_job(self, own_queue: &str) -> (String, NewJob) {
        let fields = self.fields.into_iter();
        let job = fields.fold(NewJob::default(), |job, (name, value)| job.with(&name, value));
        let job = match self.payload_base64.map(|text| BASE64_STANDARD.decode(text)) {
            Some(Ok(bytes)) => job.with("payload", bytes),
            Some(Err(error)) => job.refused(format!("payload_base64: {error}")),
            None => job,
        };
        (self.queue.unwrap_or_else(|| own_queue.to_owned()), job)
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Thrown {
    pub class: Option<String>,
    pub message: Option<String>,
    pub trace: Option<String>,
}

/// Gives `None` at the end of the socket, and an error for what breaks the protocol.
pub(super) async fn read(
    socket: &mut (impl AsyncBufRead + Unpin),
) -> Result<Option<Message>, String> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        // Lines that are in the buffer already would not make this task give way to others.
        tokio::task::coop::consume_budget().await;
        // A socket that fails has lost its process, like one that ends.
        let size =
            (&mut *socket).take(MAX_LINE + 1).read_until(b'\n', &mut line).await.unwrap_or(0);
        if !line.ends_with(b"\n") {
            return if size as u64 > MAX_LINE {
                Err("a line is over 64 MiB".to_owned())
            } else {
                Ok(None)
            };
        }
    }
    if line.len() <= SHORT_LINE {
        return parse(&line).map(Some);
    }
    let parsing = tokio::task::spawn_blocking(move || parse(&line));
    parsing.await.map_err(|error| error.to_string())?.map(Some)
}

pub(super) fn parse(line: &[u8]) -> Result<Message, String> {
    let unreadable =
        |error| redact_text(&format!("{error} of {}", quoted(&redact(line.to_vec(), false))));
    // That is one job's value, and no fault of the program.
    let salvage = |error| {
        let rest = without_reserved_name(line).and_then(|rest| serde_json::from_slice(&rest).ok());
        let rest: Message = rest.ok_or_else(|| unreadable(error))?;
        Ok::<_, String>(Message {
            has_reserved_name: true,
            output_error: Some(RESERVED_NAME.to_owned()),
            ..rest
        })
    };
    let mut message: Message = serde_json::from_slice(line).or_else(salvage)?;
    message.is_long = line.len() > SHORT_LINE;
    message.message = message.message.map(|text| both_ends(&redact_text(&text)));
    Ok(message)
}

impl Message {
    pub fn into_hello(self) -> Result<Hello, String> {
        match (self.op, self.protocol, self.slots.unwrap_or(1)) {
            (Op::Hello, Some(PROTOCOL), 0) => Err("its hello has no slots".to_owned()),
            (Op::Hello, Some(PROTOCOL), slots) => Hello::new(
                slots,
                self.types,
                self.raw.unwrap_or_default(),
                self.options.unwrap_or_default(),
            )
            .map(|hello| Hello { wants_receipts: self.settled == Some(true), ..hello }),
            (Op::Hello, ..) => Err(format!(
                "its hello does not have \"protocol\":{PROTOCOL}, which is all that this worker speaks"
            )),
            _ => Err("its first message is not hello".to_owned()),
        }
    }

    pub fn ends_run(&self) -> bool {
        matches!(self.op, Op::Done | Op::Fail | Op::Snooze | Op::Suspend)
    }

    /// Writes a `log` message to the worker's log, and to its job's if it has one.
    pub fn log(&self, context: Option<&Context>) {
        let line = self.message.as_deref().unwrap_or_default();
        let level = match self.level.as_deref() {
            Some("debug") => LogLevel::Debug,
            Some("warn" | "warning") => LogLevel::Warn,
            Some("error") => LogLevel::Error,
            _ => LogLevel::Info,
        };
        if self.quiet != Some(true) {
            trace_line(level, line);
        }
        context.inspect(|context| context.attempt.record(level, line));
    }

    /// What a message that ends a run means for the job.
    pub fn into_result(self, context: &Context) -> Result<Vec<u8>, Failure> {
        match self.op {
            Op::Done => self.into_output(context),
            Op::Suspend => Err(Failure::suspended()),
            _ => Err(self.into_failure()),
        }
    }

    /// For a `fail`, a `snooze` or a `fail_step`.
    pub fn into_failure(self) -> Failure {
        let timed = |name, text: &str, make: &dyn Fn(Duration) -> Failure| {
            parse_delay(text)
                .map_or_else(|why| Failure::permanent(format!("the program's {name} {why}")), make)
        };
        if self.op == Op::Snooze || self.op == Op::FailStep && self.delay.is_some() {
            let reason = self.reason.as_deref().unwrap_or("the handler asked for it");
            let is_put_back = self.op == Op::Snooze && self.front == Some(true);
            let snooze = |delay| match (is_put_back, self.throttle == Some(true)) {
                (true, true) => Failure::new(FailureKind::PutBack(delay), reason),
                (true, false) => Failure::new(FailureKind::PutBack(Duration::ZERO), reason),
                (false, true) => Failure::throttle(delay, reason),
                (false, false) => Failure::snooze(delay, reason),
            };
            return timed("delay", self.delay.as_deref().unwrap_or_default(), &snooze);
        }
        let parts = self.error.unwrap_or_default().into_parts();
        let error = text_of(&parts);
        let retry =
            if self.again == Some(true) { FailureKind::Again } else { FailureKind::RetryIn };
        let failure = match (self.permanent, self.retry_in) {
            _ if self.disable_key == Some(true) => Failure::disable_key(error),
            _ if self.cancelled == Some(true) => Failure::new(FailureKind::Cancelled, error),
            (Some(true), _) => Failure::permanent(error),
            (_, Some(delay)) => timed("retry_in", &delay, &|it| Failure::new(retry(it), &error)),
            _ => Failure::retry(error),
        };
        Failure { parts: Some(Box::new(parts)), ..failure }
    }

    fn into_output(self, context: &Context) -> Result<Vec<u8>, Failure> {
        for follow_up in self.follow_ups.unwrap_or_default() {
            let (queue, job) = follow_up.into_job(context.queue());
            context.follow_up(&queue, job).map_err(|error| {
                Failure::permanent(format!("a follow-up job is refused: {error}"))
            })?;
        }
        let attempt = &context.attempt;
        Ok(match (self.output_error, self.output_base64, self.output) {
            (Some(why), ..) => attempt.without_output(why),
            (None, Some(text), _) => {
                attempt.output_marks().is_binary = true;
                let unreadable = |error| attempt.without_output(format!("output_base64: {error}"));
                BASE64_STANDARD.decode(text).unwrap_or_else(unreadable)
            }
            (None, None, json) => json.as_deref().map_or("null", RawValue::get).into(),
        })
    }
}

impl Thrown {
    pub fn text(self) -> String {
        text_of(&self.into_parts())
    }

    fn into_parts(self) -> ErrorParts {
        let short = |part: Option<String>| {
            part.filter(|it| !it.is_empty()).map(|it| shortened(&redact_text(&it), MAX_HEADLINE))
        };
        let trace = self.trace.filter(|trace| !trace.trim().is_empty());
        ErrorParts {
            error_class: short(self.class),
            error_message: short(self.message),
            error_trace: trace.map(|trace| both_ends(redact_text(&trace).trim_end())),
        }
    }
}

/// The trace follows an empty line, so that dead jobs are grouped without it.
fn text_of(ErrorParts { error_class, error_message, error_trace }: &ErrorParts) -> String {
    let named = Vec::from_iter(error_class.iter().chain(error_message).map(String::as_str));
    let headline = match named.is_empty() {
        true => "the handler failed".to_owned(),
        false => shortened(&named.join(": "), MAX_HEADLINE),
    };
    match error_trace {
        Some(trace) => format!("{headline}\n\n{trace}"),
        None => headline,
    }
}
