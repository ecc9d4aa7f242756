//! Why a job is where it is.

use std::time::Instant;

use serde::Serialize;

use super::jobs::SEARCH_TIME;
use super::{Admin, JobInfo, QueueInfo, Reason};
use crate::error::Result;
use crate::format::text::{first_line, jobs, shortened, thousands};
use crate::format::time::roughly;
use crate::job::name::{EntryId, Queue};
use crate::job::record::SetbackKind;
use crate::job::state::State;
use crate::store::jobs::inspect::Found;
use crate::store::workers::info::WorkerInfo;

/// A job that has been due for this long has nobody to promote it.
pub(super) const OVERDUE_MS: u64 = 10_000;

/// One plain answer about a job.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// The job's state.
    pub state: State,
    /// The main reason that it is still in that state.
    pub reason: Reason,
    /// The same in a sentence or two. Their wording may change.
    pub text: String,
}

type Answer = (Reason, String);

impl Admin {
    /// Says why a job has not ended yet, or how it did. It fails if there is no such job.
    pub async fn explain(&self, queue: &str, id: &str) -> Result<Explanation> {
        let name = Queue::new(queue)?;
        let Some(found) = self.find(&name, id).await? else {
            return self.explain_duplicate(queue, id).await;
        };
        let (entry, due) = match &found {
            // Until a worker reads it, a delayed job is in the stream like any other.
            Found::Waiting { entry, .. } => {
                let delayed =
                    entry.clone().parse(usize::MAX).ok().filter(|job| !job.record.delayed);
                (entry.id, delayed.and_then(|job| job.start_at).unwrap_or(0))
            }
            Found::Scheduled { due, .. } | Found::Suspended { due, .. } => {
                (EntryId::default(), due.unwrap_or_default())
            }
            _ => Default::default(),
        };
        let (job, info, workers) =
            (JobInfo::from(found), self.queue(queue).await?, self.store.workers(&name).await?);
        let now = self.store.now(&name).await?;
        let paused_type = job.job_type.as_ref().filter(|name| info.paused_types.contains(*name));
        let (reason, text) = match job.state {
            State::Waiting | State::Scheduled | State::Retrying if let Some(name) = paused_type => {
                (Reason::TypePaused, format!("Its type {name:?} is paused."))
            }
            // Its type has just been resumed.
            State::Scheduled | State::Retrying if due == 0 => timed(&job, &workers, now, now),
            State::Waiting if due > now => timed(&job, &workers, due, now),
            State::Waiting => {
                let (reason, obstacle) = self.obstacle(&job, &info, &workers).await?;
                (
                    reason,
                    format!("{obstacle} {}", self.place(&name, entry, info.counts.waiting).await?)
                        .trim_start()
                        .to_owned(),
                )
            }
            State::Scheduled | State::Retrying => timed(&job, &workers, due, now),
            State::Held => self.held(&job, &info, &workers).await?,
            State::Suspended => match self.workflow(queue, id).await? {
                _ if due > 0 && now > due + OVERDUE_MS && workers.is_empty() => {
                    timed(&job, &workers, due, now)
                }
                Some(workflow) => super::explain_workflow::waits(&workflow),
                None => (Reason::Turn, "It has just ended.".to_owned()),
            },
            State::Running => (Reason::Running, running(&job, &workers)),
            _ => (Reason::Ended, ended(&job)),
        };
        Ok(Explanation { state: job.state, reason, text })
    }

    async fn explain_duplicate(&self, queue: &str, entry: &str) -> Result<Explanation> {
        if let Some(original) = self.original_of(queue, entry).await?
            && let Some(JobInfo { state, .. }) = self.preview(queue, &original).await?
        {
            let text =
                format!("It was dropped as a duplicate of job {original}, whose state is {state}.");
            return Ok(Explanation { state, reason: Reason::Duplicate, text });
        }
        Err(self.missing(queue, entry).await)
    }

    async fn obstacle(
        &self,
        job: &JobInfo,
        queue: &QueueInfo,
        workers: &[WorkerInfo],
    ) -> Result<Answer> {
        if let Some(answer) = standstill(queue, workers).or_else(|| no_handler(job, workers)) {
            return Ok(answer);
        }
        if let Some(limit) =
            queue.limits.limit.filter(|limit| queue.counts.running >= u64::from(*limit))
        {
            return Ok((Reason::Limit, format!("The limit of {limit} is reached.")));
        }
        if let Some(shared) = &queue.limits.shared {
            let mut running = 0;
            for member in &shared.queues {
                running += self.counts(member).await?.running;
            }
            if running >= shared.limit.into() {
                return Ok((
                    Reason::Limit,
                    format!(
                        "The limit of {} that it shares as {} is reached.",
                        shared.limit, shared.name
                    ),
                ));
            }
        }
        let slots: usize = workers.iter().map(|worker| worker.slots).sum();
        let is_busy = queue.counts.running >= slots as u64
            || workers.iter().all(|worker| worker.busy >= worker.slots);
        Ok(match queue.limits.rate {
            _ if is_busy => (
                Reason::Busy,
                format!("Every slot of its workers is busy ({} in all).", thousands(slots as u64)),
            ),
            Some(rate) => (Reason::Rate, format!("Jobs start at a rate of {rate}.")),
            None => (Reason::Turn, String::new()),
        })
    }

    /// A stream has no ranks, so this counts from both ends until one reaches the job.
    async fn place(&self, queue: &Queue, entry: EntryId, waiting: u64) -> Result<String> {
        self.store.sort(queue).await?;
        let (started, mut counted, mut cursors) = (Instant::now(), [0, 0], [None, None]);
        let ahead = 'counting: loop {
            for side in [0, 1] {
                let (more, next) =
                    self.store.count_around(queue, entry, side == 1, cursors[side].take()).await?;
                counted[side] += more;
                if next.is_none() {
                    break 'counting if side == 0 {
                        counted[0]
                    } else {
                        waiting.saturating_sub(counted[1] + 1)
                    };
                }
                cursors[side] = next;
            }
            if started.elapsed() > SEARCH_TIME {
                let most = waiting.saturating_sub(counted[1] + 1).max(counted[0]);
                return Ok(format!(
                    "Between {} and {} are ahead of it.",
                    thousands(counted[0]),
                    jobs(most)
                ));
            }
        };
        Ok(match ahead {
            0 => "It is next in line.".to_owned(),
            1 => "1 job is ahead of it.".to_owned(),
            _ => format!("{} are ahead of it.", jobs(ahead)),
        })
    }

    async fn held(
        &self,
        job: &JobInfo,
        queue: &QueueInfo,
        workers: &[WorkerInfo],
    ) -> Result<Answer> {
        let text = |name| job.field(name).map(String::from_utf8_lossy);
        let batch = match text("after_batch") {
            Some(name) => self
                .batch(&queue.name, &name)
                .await?
                .filter(|batch| batch.sealed && !batch.complete),
            None => None,
        };
        let (reason, text) = match batch {
            Some(batch) => (
                Reason::Batch,
                format!(
                    "It waits for the batch {:?}, which has {} unfinished.",
                    batch.name,
                    jobs(batch.unfinished)
                ),
            ),
            None => {
                let key = text("key").unwrap_or_default();
                let info = self.store.key_info(&Queue::new(&queue.name)?, &key).await?;
                super::explain_key::why_held(queue, &info)
            }
        };
        Ok(match standstill(queue, workers) {
            Some((reason, cause)) => (reason, format!("{cause} {text}")),
            None => (reason, text),
        })
    }
}

/// Why no job of the queue starts, if that is so.
fn standstill(queue: &QueueInfo, workers: &[WorkerInfo]) -> Option<Answer> {
    let name = &queue.name;
    Some(if queue.paused {
        (Reason::Paused, format!("The queue is paused, until `ackline queue resume {name}`."))
    } else if workers.is_empty() {
        (Reason::NoWorker, format!("No worker is alive on queue {name}."))
    } else if !workers.iter().any(|worker| worker.taking_jobs) {
        (
            Reason::NoWorker,
            "No worker is taking jobs: each is shutting down, or waits for its application."
                .to_owned(),
        )
    } else if queue.throttled_ms > 0 {
        (
            Reason::Throttled,
            format!(
                "The API asked for a pause, so the queue is throttled for another {}.",
                roughly(queue.throttled_ms)
            ),
        )
    } else if queue.breaker_open {
        (
            Reason::Breaker,
            "The circuit breaker is open, because jobs keep failing. One job at a time is tried."
                .to_owned(),
        )
    } else {
        return None;
    })
}

fn no_handler(job: &JobInfo, workers: &[WorkerInfo]) -> Option<Answer> {
    let job_type = job.job_type.as_deref();
    let text = job_type
        .map_or("It has no type, and no worker has a catch-all handler.".to_owned(), |name| {
            format!("No worker handles the type {:?}.", shortened(name, 256))
        });
    (!workers.is_empty() && !workers.iter().any(|worker| worker.handles(job_type)))
        .then_some((Reason::NoHandler, text))
}

fn timed(job: &JobInfo, workers: &[WorkerInfo], due: u64, now: u64) -> Answer {
    if now > due + OVERDUE_MS && workers.is_empty() {
        return (
            Reason::NotPromoted,
            format!(
                "It has been due for {}, but neither a worker nor `ackline serve` is there to move it into the queue.",
                roughly(now - due)
            ),
        );
    }
    let when = if due > now { format!("in {}", roughly(due - now)) } else { "now".to_owned() };
    let text = match job.history.last() {
        None => format!("It is scheduled, and due {when}."),
        Some(last) if last.kind == SetbackKind::Snoozed => {
            format!("It is snoozed, and due {when}, for this reason: {}", first_line(&last.error))
        }
        Some(last) => {
            format!("The retry is due {when}, after this error: {}", first_line(&last.error))
        }
    };
    match no_handler(job, workers) {
        Some((reason, cause)) => (reason, format!("{cause} It is due {when}.")),
        None => (Reason::NotDue, text),
    }
}

fn running(job: &JobInfo, workers: &[WorkerInfo]) -> String {
    let name = job.worker.as_deref().unwrap_or_default();
    let Some(worker) = workers.iter().find(|worker| worker.name == name) else {
        let heir = if workers.is_empty() { "once a worker is alive" } else { "in a moment" };
        return format!(
            "Its worker {name} has stopped renewing its lease, so it starts again {heir}."
        );
    };
    match worker.jobs.iter().find(|run| run.id == job.id) {
        Some(run) => format!("It has been running on {name} for {}.", roughly(run.age_ms)),
        None => format!("It is running on {name}."),
    }
}

fn ended(job: &JobInfo) -> String {
    let error = job.outcome.as_ref().and_then(|outcome| outcome.error.as_deref()).map(first_line);
    match (job.state, error) {
        (State::Succeeded, _) => format!("It succeeded, on attempt {}.", job.attempts),
        (State::Dead, error) if job.enqueued_at.is_none() => {
            format!("It died, and is no longer in the dead set. {}", error.unwrap_or_default())
                .trim_end()
                .to_owned()
        }
        (state, Some(error)) => format!("It is {state}: {error}"),
        (state, None) => format!("It is {state}."),
    }
}
