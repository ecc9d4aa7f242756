//! The workflows that `workflows.rs` and `loops.rs` measure.

use std::time::Duration;

use ackline::{Context, Failure, Handler, Handlers, NewJob};
use serde::de::IgnoredAny;

use crate::worker::{micros_now, report_latency};

/// `text` is the payload of each child of a fan-out.
pub fn all(text: String) -> Handlers {
    let timed = Handler::raw(async |context: Context| {
        report_latency(context.payload());
        Ok(micros_now().to_string().into())
    });
    Handlers::new()
        .handle("fan-out", Handler::with_state(serde_json::to_vec(&text).unwrap(), fan_out))
        .handle("chain", Handler::new(chain))
        .handle("timed", timed)
        .handle("sleeper", Handler::new(sleeper))
        .handle("calls", Handler::new(calls))
        .handle("naps", Handler::new(naps))
}

async fn fan_out(payload: Vec<u8>, count: usize, context: Context) -> Result<usize, Failure> {
    let children = (0..count).map(|_| NewJob::raw(&payload[..]));
    let outputs = context.workflow().call_all::<IgnoredAny>("all", context.queue(), children).await;
    Ok(outputs.iter().flatten().count())
}

/// Each step reports the time since the one before it returned, or since the XADD.
async fn chain(mut time: u64, context: Context) -> Result<(), Failure> {
    for _ in 0..2 {
        let step = NewJob::raw(time.to_string()).job_type("timed");
        time = context.workflow().call("step", context.queue(), step).await?;
    }
    Ok(())
}

async fn sleeper(_: String, context: Context) -> Result<(), Failure> {
    context.workflow().step("first", async { Ok(true) }).await?;
    context.workflow().sleep("month", Duration::from_hours(30 * 24)).await;
    Ok(())
}

async fn calls(turns: u32, context: Context) -> Result<(), Failure> {
    for turn in 0..turns {
        let child = NewJob::raw(format!("\"page {turn}\""));
        context.workflow().call::<IgnoredAny>("page", context.queue(), child).await?;
    }
    Ok(())
}

async fn naps(turns: u32, context: Context) -> Result<(), Failure> {
    for turn in 0..turns {
        context.workflow().step("poll", async { Ok(turn) }).await?;
        context.workflow().sleep("pause", Duration::from_millis(10)).await;
    }
    Ok(())
}
