//! One job's run in a pool.

use serde_json::value::RawValue;

use super::protocol::{self, Message, Op};
use super::roster::Seat;
use super::supervisor::Pool;
use crate::handler::Context;
use crate::job::verdict::{Failure, FailureKind};

/// If the worker forces the run to stop by dropping this, the process is killed.
struct Run<'a> {
    pool: &'a Pool,
    seat: Seat,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.pool.roster().abandon(&self.seat);
    }
}

pub(super) async fn run(pool: &Pool, context: &Context) -> Result<Vec<u8>, Failure> {
    let payload = context.attempt.job.payload.for_outside().map_err(Failure::permanent)?;
    let checkpoint: Option<Box<RawValue>> = match context.attempt.is_first_delivery {
        true => None,
        false => context
            .checkpoint()
            .await
            .map_err(|error| Failure::new(FailureKind::Declined, error))?,
    };
    let seat = context.attempt.stop.run_until_cancelled(find_seat(pool, context)).await;
    let mut run = Run {
        pool,
        seat: seat.unwrap_or_else(|| Err(Failure::retry("no process of the pool was ready")))?,
    };
    run.send(protocol::run(run.seat.run, context, &payload, checkpoint.as_deref()));
    drop(payload);
    run.follow(context).await?.into_result(context)
}

async fn find_seat(pool: &Pool, context: &Context) -> Result<Seat, Failure> {
    let job = context.idempotency_key();
    loop {
        let vacancy = pool.vacancy.notified();
        let seat = pool.roster().seat(&job, context.job_type())?;
        match seat {
            Some(seat) => return Ok(seat),
            None => vacancy.await,
        }
    }
}

impl Run<'_> {
    fn send(&self, line: Vec<u8>) {
        self.pool.roster().send(self.seat.process, line);
    }

    /// Acts on the program's messages, and gives the one that ends the run.
    async fn follow(&mut self, context: &Context) -> Result<Message, Failure> {
        let (mut has_cancelled, mut progress) = (false, None);
        loop {
            // Only the last of several reports is worth a call to Redis.
            if self.seat.news.is_empty()
                && let Some(value) = progress.take()
                && let Err(error) = context.report_progress(&value).await
            {
                tracing::warn!("the job's progress is not stored: {error}");
            }
            let message = tokio::select! {
                news = self.seat.news.recv() => news.unwrap_or_else(|| Err(Failure::new(FailureKind::Interrupted, "the pool has closed")))?,
                () = context.cancelled(), if !has_cancelled => {
                    has_cancelled = true;
                    self.send(protocol::cancel(self.seat.run, context.attempt.why_stopped.get()));
                    continue;
                }
            };
            match message.op {
                Op::Progress => progress = Some(message.value),
                Op::Log => message.log(Some(context)),
                Op::Checkpoint => {
                    let saved = match &message.value {
                        Some(value) => context.save_checkpoint(value).await,
                        None => context.clear_checkpoint().await,
                    };
                    self.send(protocol::reply(
                        &message,
                        saved.err().map(|error| error.to_string()),
                    ));
                }
                _ => return Ok(message),
            }
        }
    }
}
