//! Finding and listing jobs.

use std::time::{Duration, Instant};

use super::{Admin, JobInfo, Page, check_limit};
use crate::client::check_id;
use crate::error::{Error, Result};
use crate::job::filter::Filter;
use crate::job::name::{self, Queue};
use crate::job::state::State;
use crate::store::jobs::inspect::{Extras, Found, Status};
use crate::store::jobs::list::JobSummary;

/// After this long, a search gives what it has.
pub(super) const SEARCH_TIME: Duration = Duration::from_millis(50);
/// The bytes of a job's fields that a preview reads.
const PREVIEW: usize = 1 << 20;
const STATUSES_AT_ONCE: usize = 200;

impl Admin {
    /// Finds a job. An id that came with a raw XADD is unknown until a worker reaches that entry.
    ///
    /// Here and in the other calls, the entry id that its producer got names an unfinished or dead job
    /// too, and tells apart jobs that have had the same id.
    pub async fn job(&self, queue: &str, id: &str) -> Result<Option<JobInfo>> {
        Ok(self.inspect(&Queue::new(queue)?, id, None).await?.map(JobInfo::new))
    }

    /// If this entry of a raw XADD was dropped as a duplicate, the id of the job that it repeated. A queue
    /// remembers its last 10,000 duplicates, for an hour.
    pub async fn original_of(&self, queue: &str, entry_id: &str) -> Result<Option<String>> {
        self.store.original_of(&Queue::new(queue)?, entry_id).await
    }

    /// The error for an id that names no job.
    pub(crate) async fn missing(&self, queue: &str, id: &str) -> Error {
        match self.original_of(queue, id).await {
            Ok(Some(original)) => Error::not_found(dropped_as_duplicate(id, &original)),
            _ => unknown_job(queue, id),
        }
    }

    /// [`Admin::job`] with only the start of each large field.
    pub(crate) async fn preview(&self, queue: &str, id: &str) -> Result<Option<JobInfo>> {
        Ok(self.inspect(&Queue::new(queue)?, id, Some(PREVIEW)).await?.map(JobInfo::new))
    }

    /// [`Admin::preview`] that also searches the entries that no worker has read, for a short time. It
    /// gives the id that finds the job.
    #[cfg(feature = "cli")]
    pub(crate) async fn locate(&self, queue: &str, id: &str) -> Result<Option<(String, JobInfo)>> {
        if let Some(job) = self.preview(queue, id).await? {
            return Ok(Some((id.to_owned(), job)));
        }
        // A worker may reach it during the search.
        let id = self.unread_entry(&Queue::new(queue)?, id).await?.unwrap_or(id.to_owned());
        Ok(self.preview(queue, &id).await?.map(|job| (id, job)))
    }

    /// The state and progress of some unfinished jobs, for a fraction of the cost of [`Admin::job`].
    /// It gives `None` for one that has ended or is unknown.
    pub async fn statuses(
        &self,
        queue: &str,
        ids: &[impl AsRef<str>],
    ) -> Result<Vec<Option<Status>>> {
        let (queue, mut all) = (Queue::new(queue)?, Vec::new());
        for some in ids.chunks(STATUSES_AT_ONCE) {
            let some: Vec<&str> = some.iter().map(AsRef::as_ref).collect();
            all.extend(self.store.statuses(&queue, &some).await?);
        }
        Ok(all)
    }

    async fn inspect(
        &self,
        queue: &Queue,
        id: &str,
        preview: Option<usize>,
    ) -> Result<Option<(Found, Extras)>> {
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
            Some(Found::Ended(outcome, _)) => past_endings && outcome.state != State::Succeeded,
            Some(Found::Dead(_)) => past_endings,
            other => other.is_none(),
        };
        if !is_free {
            return Ok(found);
        }
        match self.unread_entry(queue, id).await? {
            Some(entry) => {
                Ok(self.inspect(queue, &entry, Some(PREVIEW)).await?.map(|(found, _)| found))
            }
            None => Ok(found),
        }
    }

    async fn unread_entry(&self, queue: &Queue, id: &str) -> Result<Option<String>> {
        if name::job_id(id.as_bytes()).is_err() {
            return Ok(None);
        }
        let filter = Filter::new().having("id", id.to_owned());
        let unread =
            self.search(queue, (Some(State::Waiting), &filter), None, 1).await?.items.pop();
        Ok(unread.and_then(|job| job.entry_id))
    }

    /// Lists up to `limit` of the jobs in one state. `cursor` is the `next` of the page before.
    ///
    /// Waiting and running jobs come in the queue's order, scheduled and retrying ones by when they
    /// are due, held ones in no order, and ended ones newest first. Succeeded, cancelled and expired
    /// jobs are listed for as long as their results are kept.
    pub async fn jobs(
        &self,
        queue: &str,
        state: State,
        filter: &Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        self.list(queue, (Some(state), filter), cursor, limit).await
    }

    /// Lists the jobs that have ended in any way and still have their result, like [`Admin::jobs`].
    pub async fn finished_jobs(
        &self,
        queue: &str,
        filter: &Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        self.list(queue, (None, filter), cursor, limit).await
    }

    /// Without a state, it lists the finished jobs.
    pub(crate) async fn list(
        &self,
        queue: &str,
        (state, filter): (Option<State>, &Filter),
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        check_limit(limit)?;
        let conditions = filter.check()?;
        if state != Some(State::Dead) && (conditions.group.is_some() || conditions.up_to.is_some())
        {
            return Err(Error::invalid("only dead jobs are in groups"));
        }
        let queue = Queue::new(queue)?;
        self.store.check_queue(&queue).await?;
        self.search(&queue, (state, filter), cursor, limit).await
    }

    async fn search(
        &self,
        queue: &Queue,
        (state, filter): (Option<State>, &Filter),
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
}

pub(crate) fn dropped_as_duplicate(entry: &str, original: &str) -> String {
    format!("entry {entry} was dropped as a duplicate of job {original}")
}

pub(crate) fn unknown_job(queue: &str, id: &str) -> Error {
    Error::not_found(format!(
        "job {id} has not been seen on queue {queue}. An id that came with a raw XADD is unknown \
         until a worker reaches that entry, and a finished job is forgotten after result_ttl"
    ))
}
