//! Answers a program's requests for durable steps.

use serde::Serialize;
use serde_json::value::RawValue;

use super::protocol::{Message, Op, line};
use crate::format::time::parse_delay;
use crate::handler::Context;
use crate::job::replay::Step;

#[derive(Serialize)]
struct Reply {
    op: &'static str,
    run: Option<u64>,
    request: Option<u64>,
    status: &'static str,
    value: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    error: (),
}

pub(super) async fn answer(context: &Context, message: Message) -> Vec<u8> {
    let (run, request) = (message.run, message.request);
    let (status, value, step) = match perform(context, message).await {
        Some(Step::Stored(json)) => match context.attempt.or_die(RawValue::from_string(json)) {
            Some(value) => ("ready", Some(value), None),
            None => ("suspended", None, None),
        },
        Some(Step::Unstored(field)) => ("run", None, Some(field)),
        None => ("suspended", None, None),
    };
    line(&Reply { op: "reply", run, request, status, value, step, error: () })
}

async fn perform(context: &Context, message: Message) -> Option<Step> {
    let (attempt, name) = (&*context.attempt, message.name.as_deref().unwrap_or_default());
    let duration = |what: &str, text: &str| {
        attempt.or_die(parse_delay(text).map_err(|why| format!("the {what} of {name:?} {why}")))
    };
    let null = || "null".to_owned();
    let json = match message.op {
        Op::SaveStep => {
            let json = message.value.as_deref().map_or("null", RawValue::get);
            attempt.save_step(&message.step.unwrap_or_default(), json).await.map(|()| null())?
        }
        Op::Sleep => {
            let delay = duration("delay", message.delay.as_deref().unwrap_or_default())?;
            attempt.sleep(name, delay).await.map(|()| null())?
        }
        Op::Call => {
            let jobs = message.jobs.into_iter().flatten().map(|job| job.into_job(context));
            let children = attempt.call(name, jobs.collect()).await?;
            let outcomes: Vec<&str> = children.iter().map(|child| &*child.outcome).collect();
            format!("[{}]", outcomes.join(","))
        }
        Op::WaitForSignal => {
            let timeout = match &message.timeout {
                Some(text) => Some(duration("timeout", text)?),
                None => None,
            };
            let payload = attempt.wait_for_signal(name, timeout).await?;
            payload.map_or_else(null, |json| format!(r#"{{"payload":{json}}}"#))
        }
        _ => return attempt.begin_step(name).await,
    };
    Some(Step::Stored(json))
}
