//! Finding and listing jobs, and acting on one job.

use std::time::{Duration, Instant};

use super::{Admin, JobInfo, Page, check_limit};
use crate::client::check_id;
use crate::error::{Error, Result};
use crate::job::filter::Filter;
use crate::job::name::{self, Queue};
use crate::job::state::State;
use crate::store::dead::Skipped;
use crate::store::inspect::{Cut, Found};
use crate::store::job_control::Cancellation;
use crate::store::list::JobSummary;

/// After this long, a search gives what it has.
pub(super) const SEARCH_TIME: Duration = Duration::from_millis(50);
/// The bytes of a job's fields that a preview reads.
const PREVIEW: usize = 1 << 20;

impl Admin {
    /// Finds a job. An id that came with a raw XADD is unknown until a worker reaches that entry.
    ///
    /// Here and in the other calls, the entry id that its producer got names an unfinished or dead job
    /// too, and tells apart jobs that have had the same id.
    pub async fn job(&self, queue: &str, id: &str) -> Result<Option<JobInfo>> {
        Ok(self.inspect(&Queue::new(queue)?, id, None).await?.map(|(found, _)| found.into()))
    }

    /// [`Admin::job`] with only the start of each large field.
    pub(crate) async fn preview(&self, queue: &str, id: &str) -> Result<Option<JobInfo>> {
        let found = self.inspect(&Queue::new(queue)?, id, Some(PREVIEW)).await?;
        Ok(found.map(|(found, cuts)| JobInfo::from(found).with_cuts(cuts)))
    }

    async fn inspect(
        &self,
        queue: &Queue,
        id: &str,
        preview: Option<usize>,
    ) -> Result<Option<(Found, Vec<Cut>)>> {
        check_id(id)?;
        let found =
            self.store.diagnose(queue, self.store.inspect(queue, id, preview).await).await?;
        if found.is_none() {
            self.store.check_queue(queue).await?;
        }
        Ok(found)
    }

    /// The names of the queues that know this id. It does not search entries that no worker has read.
    pub async fn queues_with_job(&self, id: &str) -> Result<Vec<String>> {
        check_id(id)?;
        let looked = self
            .each_queue(|queue| async move { self.store.inspect(&queue, id, Some(0)).await })
            .await?;
        Ok(looked
            .into_iter()
            .filter(|(_, found)| matches!(found, Ok(Some(_))))
            .map(|(queue, _)| queue.to_string())
            .collect())
    }

    /// Also searches the entries that no worker has read, for a short time. With `past_endings`, it
    /// also does so if the id's last job has ended in a way that frees the id.
    pub(super) async fn find(
        &self,
        queue: &Queue,
        id: &str,
        past_endings: bool,
    ) -> Result<Option<Found>> {
        let found = self.inspect(queue, id, Some(PREVIEW)).await?.map(|(found, _)| found);
        let is_free = match &found {
            Some(Found::Ended(outcome)) => past_endings && outcome.state != State::Succeeded,
            Some(Found::Dead(_)) => past_endings,
            other => other.is_none(),
        };
        if !is_free || name::job_id(id.as_bytes()).is_err() {
            return Ok(found);
        }
        let filter = Filter::new().having("id", id.to_owned());
        let unread = self.search(queue, (State::Waiting, &filter), None, 1).await?.items.pop();
        match unread.and_then(|job| job.entry_id) {
            Some(entry) => {
                Ok(self.inspect(queue, &entry, Some(PREVIEW)).await?.map(|(found, _)| found))
            }
            None => Ok(found),
        }
    }

    /// Lists up to `limit` of the jobs in one state. `cursor` is the `next` of the page before.
    ///
    /// Waiting and running jobs come in the queue's order, scheduled and retrying ones by when they
    /// are due, held ones in no order, and ended ones newest first. Succeeded, cancelled and expired
    /// jobs keep neither type nor key, and cannot be filtered.
    pub async fn jobs(
        &self,
        queue: &str,
        state: State,
        filter: &Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        check_limit(limit)?;
        let conditions = filter.check()?;
        if state != State::Dead && (conditions.group.is_some() || conditions.up_to.is_some()) {
            return Err(Error::invalid("only dead jobs are in groups"));
        }
        if state != State::Dead && state.is_final() && !conditions.having.is_empty() {
            return Err(Error::invalid(format!(
                "only the outcome is kept of {state} jobs, so they cannot be filtered by type or key"
            )));
        }
        let queue = Queue::new(queue)?;
        self.store.check_queue(&queue).await?;
        self.search(&queue, (state, filter), cursor, limit).await
    }

    async fn search(
        &self,
        queue: &Queue,
        (state, filter): (State, &Filter),
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        let (started, mut found) = (Instant::now(), Vec::new());
        let (mut next, mut searched) = (cursor.map(str::to_owned), 0);
        loop {
            // One more than the limit shows whether there is a next page.
            let portion = self
                .store
                .list(queue, (state, &filter.0), next.as_deref(), limit + 1 - found.len())
                .await?;

            let all_matched = portion.jobs.len() as u64 == portion.looked_at;
            found.extend(portion.jobs);
            (next, searched) = (portion.next, searched + portion.looked_at);
            if found.len() > limit {
                found.truncate(limit);
                next = Some(found[limit - 1].0.clone());
            } else if next.is_some() && (all_matched || started.elapsed() < SEARCH_TIME) {
                continue;
            }
            return Ok(Page {
                items: found.into_iter().map(|(_, job)| job).collect(),
                searched,
                next,
            });
        }
    }

    /// Cancels a job in any unfinished state.
    pub async fn cancel(&self, queue: &str, id: &str) -> Result<Cancellation> {
        check_id(id)?;
        let queue = Queue::new(queue)?;
        self.store.diagnose(&queue, self.store.cancel(&queue, id, false).await).await
    }

    /// Runs a scheduled, retrying or dead job now. It fails for a job in any other state.
    pub async fn retry(&self, queue: &str, id: &str) -> Result<()> {
        check_id(id)?;
        if self.store.run_now(&Queue::new(queue)?, id).await? {
            return Ok(());
        }
        match self.preview(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?.state {
            State::Dead => match self.retry_dead(queue, &[id]).await?.skipped.pop() {
                Some(Skipped { reason, .. }) => {
                    Err(Error::conflict(format!("job {id} stays dead: {reason}")))
                }
                None => Ok(()),
            },
            state => Err(Error::conflict(format!(
                "the state of job {id} is {state}, and only a scheduled, retrying or dead job can be run now"
            ))),
        }
    }

    /// Deletes a job and its outcome for good. An unfinished one is cancelled first, so that whoever
    /// waits for it hears. It fails for a running job. A job's id still makes duplicates afterwards.
    pub async fn delete(&self, queue: &str, id: &str) -> Result<()> {
        let name = Queue::new(queue)?;
        let origin =
            match self.find(&name, id, false).await?.ok_or_else(|| unknown_job(queue, id))? {
                Found::Ended(_) => return self.store.delete_ended(&name, id, false).await,
                Found::Dead(dead) => {
                    return self.store.delete_ended(&name, &dead.origin.to_string(), true).await;
                }
                Found::Held(entry)
                | Found::Scheduled { entry, .. }
                | Found::Waiting { entry, .. }
                | Found::Running { entry, .. } => entry.origin(),
            };
        match self.store.cancel(&name, &origin.to_string(), true).await? {
            Cancellation::Cancelled => Ok(()),
            Cancellation::Stopping => Err(Error::conflict(format!(
                "job {id} is running. Cancel it, and delete it once it has stopped"
            ))),
            _ => Err(Error::conflict(format!("job {id} has just ended. Look at it again"))),
        }
    }
}

pub(crate) fn unknown_job(queue: &str, id: &str) -> Error {
    Error::not_found(format!(
        "job {id} has not been seen on queue {queue}. An id that came with a raw XADD is unknown \
         until a worker reaches that entry, and a finished job is forgotten after result_ttl"
    ))
}
