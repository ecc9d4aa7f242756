//! The messages that a worker sends to its pool's programs. docs/pool.md describes them.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::protocol::Message;
use crate::format::time::millis;
use crate::handler::Context;
use crate::job::name::EntryId;
use crate::job::verdict::{Failure, Stop};

#[derive(Serialize)]
struct RunMessage<'a> {
    op: &'static str,
    run: u64,
    id: &'a str,
    entry_id: EntryId,
    #[serde(rename = "type")]
    job_type: Option<&'a str>,
    queue: &'a str,
    attempt: u32,
    max_attempts: u32,
    key: Option<&'a str>,
    idempotency_key: &'a str,
    meta: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
    checkpoint: Option<&'a RawValue>,
    timeout_ms: u64,
    batch: Option<&'a str>,
    finished_batch: Option<serde_json::Value>,
    traceparent: Option<&'a str>,
    tracestate: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cancelled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    crashes: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    snoozed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    redelivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<serde_json::Value>,
}

pub(super) fn run(
    run: u64,
    context: &Context,
    (payload, is_raw): (&[u8], bool),
    checkpoint: Option<&RawValue>,
) -> Vec<u8> {
    let json: Option<&RawValue> = serde_json::from_slice(payload).ok().filter(|_| !is_raw);
    let finished_batch = context.finished_batch().map(|(name, totals)| {
        let mut report = json!(totals);
        report["name"] = name.into();
        report
    });
    let job = &context.attempt.job;
    line(&RunMessage {
        op: "run",
        run,
        id: context.id(),
        entry_id: job.origin,
        job_type: context.job_type(),
        queue: context.queue(),
        attempt: context.attempt(),
        max_attempts: context.attempt.max_attempts,
        key: context.key(),
        idempotency_key: &context.idempotency_key(),
        meta: context.all_metadata().collect(),
        payload: json,
        payload_base64: json.is_none().then(|| BASE64_STANDARD.encode(payload)),
        checkpoint,
        timeout_ms: millis(context.time_left()),
        batch: context.batch(),
        finished_batch,
        traceparent: context.traceparent(),
        tracestate: context.tracestate(),
        cancelled: job.record.is_cancelled && !job.reports_cancel,
        crashes: Some(context.attempt.fence.crashes()).filter(|crashes| *crashes > 0),
        redelivered: !context.attempt.is_first_delivery,
        snoozed: job.record.was_snoozed(),
        ended: job.is_in_final_run().then(|| match &job.record.death {
            Some(death) => json!(death),
            None => json!({ "cause": "cancelled", "error": Failure::cancelled().message }),
        }),
    })
}

pub(super) fn settled(run: u64, state: &str) -> Vec<u8> {
    line(&json!({ "op": "settled", "run": run, "state": state }))
}

pub(super) fn cancel(run: u64, reason: Option<&Stop>) -> Vec<u8> {
    line(&json!({ "op": "cancel", "run": run, "reason": reason }))
}

pub(super) fn reply(to: &Message, error: Option<String>) -> Vec<u8> {
    line(&json!({ "op": "reply", "run": to.run, "request": to.request, "error": error }))
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, message)
        .expect("messages hold only strings, numbers and JSON");
    // In JSON, a line break can only be space between values.
    for byte in &mut line {
        *byte = if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte };
    }
    line.push(b'\n');
    line
}
