//! One job's run in a pool.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use tokio::time::timeout_at;

use super::outgoing;
use super::protocol::{self, Message, Op};
use super::roster::Seat;
use super::steps::Steps;
use super::supervisor::Pool;
use crate::handler::{Context, once};
use crate::job::output::RESERVED_NAME;
use crate::job::verdict::{Failure, FailureKind, Stop};

/// The shortest and the longest wait for a process.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));

/// If the worker forces the run to stop by dropping this, the process is killed.
struct PoolRun<'a> {
    pool: &'a Pool,
    context: &'a Context,
    seat: Seat,
    /// The program has been given the job.
    is_sent: bool,
}

impl Drop for PoolRun<'_> {
    fn drop(&mut self) {
        if !self.is_sent {
            return self.pool.give_up_seat(&self.seat);
        }
        let has_timed_out = self.context.attempt.why_stopped.get() == Some(&Stop::Timeout);
        self.pool.roster().abandon(&self.seat, has_timed_out);
    }
}

/// Every job pays for the size of this future, so what few jobs need is boxed.
pub(super) async fn run(pool: &Pool, context: &Context) -> Result<Vec<u8>, Failure> {
    if !context.attempt.is_first_delivery || context.payload().len() > protocol::SHORT_LINE {
        leave_engine_thread(context).await;
    }
    let payload = context.attempt.job.payload.for_outside().map_err(Failure::permanent)?;
    let checkpoint: Option<Box<RawValue>> = match context.attempt.is_first_delivery {
        true => None,
        false => Box::pin(context.checkpoint())
            .await
            .map_err(|error| Failure::new(FailureKind::Declined, error))?,
    };
    let mut run = PoolRun { pool, context, seat: find_seat(pool, context).await?, is_sent: false };
    if context.attempt.is_at_most_once {
        leave_engine_thread(context).await;
        Box::pin(once::note_start(&context.attempt)).await?;
    }
    run.is_sent = true;
    *context.attempt.receipt() = pool.roster().receipt(&run.seat).map(Arc::new);
    run.send(outgoing::run(
        run.seat.run,
        context,
        (&payload, run.seat.is_raw),
        checkpoint.as_deref(),
    ));
    drop(payload);
    let mut steps = None;
    match run.follow(&mut steps).await {
        Ok(message) => Steps::conclude(steps, message.into_result(context)).await,
        Err(crash) if context.is_cancelled() => Err(crash),
        Err(crash) => Err(Box::pin(context.attempt.source.stop_notice.excuse(crash, true)).await),
    }
}

/// A run starts on the engine's thread (`worker/launch.rs`), which must stay free for heartbeats.
async fn leave_engine_thread(context: &Context) {
    if !context.attempt.is_heavy.swap(true, Ordering::Relaxed) {
        tokio::task::yield_now().await;
    }
}

/// A job that finds no process within a tenth of its timeout goes back to the queue, and so starts afresh.
async fn find_seat(pool: &Pool, context: &Context) -> Result<Seat, Failure> {
    let (attempt, mut give_up_at) = (&context.attempt, None);
    loop {
        let vacancy = pool.vacancy.notified();
        if let Some(seat) = take_seat(pool, context)? {
            return Ok(seat);
        }
        // All who wait are woken for each place.
        leave_engine_thread(context).await;
        let patience = (context.time_left() / 10).clamp(PATIENCE.0, PATIENCE.1);
        let waiting = timeout_at(
            *give_up_at.get_or_insert_with(|| (Instant::now() + patience).into()),
            vacancy,
        );
        if attempt.stop.run_until_cancelled(waiting).await.is_none_or(|waited| waited.is_err()) {
            attempt.is_blameless.store(true, Ordering::Relaxed);
            return Err(Failure::new(FailureKind::Interrupted, "no process of the pool was ready"));
        }
    }
}

/// A job that was taken before the program had declared its options starts afresh, with those options.
fn take_seat(pool: &Pool, context: &Context) -> Result<Option<Seat>, Failure> {
    let mut roster = pool.roster();
    let is_outdated = |known| !Arc::ptr_eq(known, &pool.declared.current());
    if context.attempt.declared.as_ref().is_some_and(is_outdated) {
        context.attempt.is_blameless.store(true, Ordering::Relaxed);
        return Err(Failure::new(FailureKind::Interrupted, "the program has declared new options"));
    }
    roster.seat(context)
}

impl<'a> PoolRun<'a> {
    fn send(&self, line: Vec<u8>) {
        self.pool.roster().send(self.seat.process, line);
    }

    /// Acts on the program's messages, and gives the one that ends the run.
    async fn follow(&mut self, steps: &mut Option<Box<Steps<'a>>>) -> Result<Message, Failure> {
        let (context, mut has_cancelled, mut progress) = (self.context, false, None);
        loop {
            // Only the last of several reports is worth a call to Redis.
            if self.seat.news.is_empty()
                && let Some(value) = progress.take()
                && let Err(error) = Box::pin(context.report_progress(&value)).await
            {
                tracing::warn!("the job's progress is not stored: {error}");
            }
            if let Some(steps) = steps.as_mut().filter(|_| self.seat.news.is_empty()) {
                Box::pin(steps.advance(|line| self.send(line))).await;
            }
            let message = tokio::select! {
                () = Steps::timer(steps.as_deref()), if steps.is_some() => continue,
                news = self.seat.news.recv() => (*news.ok_or_else(|| Failure::new(FailureKind::Interrupted, "the pool has closed"))?)?,
                () = context.cancelled(), if !has_cancelled => {
                    has_cancelled = true;
                    self.send(outgoing::cancel(self.seat.run, context.attempt.why_stopped.get()));
                    continue;
                }
            };
            if message.is_long || !message.ends_run() {
                leave_engine_thread(context).await;
            }
            match message.op {
                Op::Progress if message.has_reserved_name => {
                    tracing::warn!("the job's progress is not stored: {RESERVED_NAME}")
                }
                _ if message.has_reserved_name && !message.ends_run() => {
                    return Err(Failure::permanent(format!(
                        "a value cannot be stored: {RESERVED_NAME}"
                    )));
                }
                Op::Progress => progress = Some(message.value),
                Op::Log => message.log(Some(context)),
                Op::Checkpoint => {
                    let saved = match &message.value {
                        Some(value) => Box::pin(context.save_checkpoint(value)).await,
                        None => Box::pin(context.clear_checkpoint()).await,
                    };
                    self.send(outgoing::reply(
                        &message,
                        saved.err().map(|error| error.to_string()),
                    ));
                }
                op if op.is_durable() => match steps {
                    Some(steps) => steps.receive(message),
                    None => {
                        steps.insert(Box::pin(Steps::open(&context.attempt)).await).receive(message)
                    }
                },
                _ => return Ok(message),
            }
        }
    }
}
