//! A program's durable steps: its messages as requests to the driver, and the driver's answers as replies.

use std::time::Instant;

use serde_json::json;
use serde_json::value::RawValue;

use super::outgoing::line;
use super::protocol::{Choice, Message, Op, Thrown};
use crate::format::time::parse_delay;
use crate::handler::attempt::Attempt;
use crate::handler::workflow::driver::{Driver, sleep_until};
use crate::job::policy::Policy;
use crate::job::verdict::Failure;
use crate::job::workflow::children::Child;
use crate::job::workflow::request::{
    Answer, Arrival, Ask, Cause, Event, Request, StepFailure, WaitKind,
};

pub(super) struct Steps<'a> {
    attempt: &'a Attempt,
    driver: Driver<'a>,
    /// What the program calls this run.
    run: u64,
    wake_at: Option<Instant>,
}

impl<'a> Steps<'a> {
    pub async fn open(attempt: &'a Attempt) -> Box<Self> {
        Box::new(Self { attempt, driver: Driver::open(attempt).await, run: 0, wake_at: None })
    }

    pub fn receive(&mut self, mut message: Message) {
        self.run = message.run.unwrap_or_default();
        let id = message.request.unwrap_or_default();
        self.driver.receive(match message.op {
            Op::Idle => Event::Idle {
                seen: message.seen.unwrap_or_default(),
                is_busy: message.busy == Some(true),
            },
            Op::Drop => Event::Drop(id),
            Op::OnCancel => Event::OnCancel,
            _ => {
                let (is_parallel, branch) = (message.parallel == Some(true), message.branch.take());
                Event::Request(Request { id, is_parallel, branch, ask: ask(self.attempt, message) })
            }
        });
    }

    /// Sends the replies that are due.
    pub async fn advance(&mut self, send: impl Fn(Vec<u8>)) {
        let run = self.run;
        self.wake_at =
            self.driver.advance(|request, answer| send(reply(run, request, answer))).await;
    }

    /// Completes when `advance` has to be called without a message.
    pub async fn timer(steps: Option<&Self>) {
        match steps {
            Some(steps) => Box::pin(sleep_until(steps.attempt, steps.wake_at)).await,
            None => std::future::pending().await,
        }
    }

    /// `steps` is `None` for a run that has asked for nothing.
    pub async fn conclude(
        steps: Option<Box<Self>>,
        returned: Result<Vec<u8>, Failure>,
    ) -> Result<Vec<u8>, Failure> {
        match steps {
            Some(steps) => Box::pin(steps.driver.conclude(returned)).await,
            None if returned == Err(Failure::suspended()) => {
                Err(Failure::permanent("the handler suspended with nothing to wait for"))
            }
            None => returned,
        }
    }
}

fn ask(attempt: &Attempt, mut message: Message) -> Result<Ask, String> {
    if message.op == Op::FailStep {
        let (step, value) = (message.step.take().unwrap_or_default(), message.value.take());
        let json = value.as_deref().map_or("null", RawValue::get).to_owned();
        let thrown = serde_json::from_str::<Thrown>(&json).unwrap_or_default();
        message.reason = message.reason.or(thrown.message.clone()).filter(|it| !it.is_empty());
        message.error = Some(Thrown { trace: None, ..thrown });
        return Ok(Ask::Fail { step, failure: StepFailure::new(json, message.into_failure()) });
    }
    let (name, queue) = (message.name.unwrap_or_default(), attempt.source.queue.as_str());
    let duration = |what: &str, text: Option<String>| {
        let parse = |text: String| {
            parse_delay(&text).map_err(|why| format!("the {what} of {name:?} {why}"))
        };
        text.map(parse).transpose()
    };
    let (step, json) =
        (message.step.unwrap_or_default(), message.value.as_deref().map_or("null", RawValue::get));
    Ok(match message.op {
        Op::SaveStep => Ask::Save { step, json: json.to_owned() },
        Op::Sleep => Ask::sleep(
            &name,
            duration("delay", message.delay.or(Some(String::new())))?.unwrap_or_default(),
        ),
        Op::WaitForSignal => Ask::signal(&name, duration("timeout", message.timeout)?),
        Op::Call => {
            let jobs = message.jobs.into_iter().flatten().map(|job| job.into_job(queue));
            Ask::call(&name, attempt.check_children(&name, jobs)?)
        }
        Op::First => {
            let read = |Choice { name: own, delay, job }| {
                let cause = match (duration("delay", delay)?, job) {
                    (Some(delay), _) => Cause::Timer(delay),
                    (_, Some(job)) => {
                        Cause::Jobs(attempt.check_children(&own, [job.into_job(queue)])?)
                    }
                    _ => Cause::Signal,
                };
                Ok((own, cause))
            };
            let choices =
                message.of.into_iter().flatten().map(read).collect::<Result<_, String>>()?;
            Ask::Wait { kind: WaitKind::First, name, choices }
        }
        Op::Patched => Ask::Patched(name),
        Op::ContinueAsNew => {
            let job = message.job.ok_or("continue_as_new has no job")?;
            Ask::ContinueAsNew(attempt.check_new_fields(job.into_job(queue).1)?)
        }
        Op::CleanUp => Ask::CleanUp(message.error.map(Thrown::text)),
        _ => {
            let policy = Policy {
                max_attempts: message.max_attempts,
                backoff: duration("backoff", message.backoff)?,
                max_backoff: duration("max_backoff", message.max_backoff)?,
                ..Policy::new()
            };
            if policy.max_attempts.is_none() && policy != Policy::new() {
                return Err(format!("the step {name:?} has a backoff, but no max_attempts"));
            }
            Ask::step(&name, policy.max_attempts.map(|_| policy))?
        }
    })
}

fn value_of(kind: WaitKind, name: &str, arrival: Arrival) -> String {
    let outcomes = |children: Vec<Child>| {
        Vec::from_iter(children.iter().map(Child::outcome_to_pass_on)).join(",")
    };
    let name = json!(name);
    match (kind, arrival) {
        (WaitKind::First, Arrival::Timer) => format!(r#"{{"name":{name}}}"#),
        (WaitKind::First, Arrival::Signal(json)) => {
            format!(r#"{{"name":{name},"payload":{json}}}"#)
        }
        (WaitKind::First, Arrival::Children(one)) => {
            format!(r#"{{"name":{name},"outcome":{}}}"#, outcomes(one))
        }
        (_, Arrival::Timer) => "null".to_owned(),
        (_, Arrival::Signal(json)) => format!(r#"{{"payload":{json}}}"#),
        (_, Arrival::Children(all)) => format!("[{}]", outcomes(all)),
    }
}

fn reply(run: u64, request: u64, answer: Answer) -> Vec<u8> {
    #[derive(serde::Serialize)]
    struct Reply {
        op: &'static str,
        run: u64,
        request: u64,
        status: &'static str,
        value: Option<Box<RawValue>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        step: Option<String>,
        error: Option<String>,
    }
    let (status, json, step) = match answer {
        Answer::Run(step) => ("run", None, Some(step)),
        Answer::Done => ("ready", None, None),
        Answer::Stored(json) => ("ready", Some(json), None),
        Answer::Failed(json) => ("failed", json, None),
        Answer::Ended(kind, name, arrival) => ("ready", Some(value_of(kind, &name, arrival)), None),
        Answer::Patched(is_taken) => ("ready", Some(is_taken.to_string()), None),
        Answer::Suspended => ("suspended", None, None),
    };
    let value = json.map(RawValue::from_string).transpose();
    let error = value.as_ref().err().map(|error| format!("the journal is damaged: {error}"));
    line(&Reply { op: "reply", run, request, status, value: value.unwrap_or(None), step, error })
}
