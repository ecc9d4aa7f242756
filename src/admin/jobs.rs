//! Finding and listing jobs.

use std::time::{Duration, Instant};

use super::{Admin, JobInfo, Page, check_limit};
use crate::client::check_id;
use crate::error::{Error, Result};
use crate::job::filter::Filter;
use crate::job::name::{EntryId, Queue};
use crate::job::state::State;
use crate::store::jobs::inspect::{Extras, Found, Status};
use crate::store::jobs::list::JobSummary;

/// After this long, a search gives what it has.
pub(super) const SEARCH_TIME: Duration = Duration::from_millis(50);
/// The bytes of a job's fields that a preview reads.
const PREVIEW: usize = 1 << 20;
const STATUSES_AT_ONCE: usize = 200;

impl Admin {
    /// Finds a job. Of several unfinished jobs with one id, it gives the one that runs first.
    ///
    /// Here and in the other calls, the entry id that its producer got names an unfinished or dead job
    /// too, and tells apart jobs that have had the same id.
    pub async fn job(&self, queue: &str, id: &str) -> Result<Option<JobInfo>> {
        Ok(self.inspect(&Queue::new(queue)?, (id, None), None).await?.map(JobInfo::new))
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
        self.preview_of(queue, (id, None)).await
    }

    /// The same, where an entry id may say which of the id's jobs is meant.
    pub(crate) async fn preview_of(
        &self,
        queue: &str,
        job: (&str, Option<EntryId>),
    ) -> Result<Option<JobInfo>> {
        Ok(self.inspect(&Queue::new(queue)?, job, Some(PREVIEW)).await?.map(JobInfo::new))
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
        job: (&str, Option<EntryId>),
        preview: Option<usize>,
    ) -> Result<Option<(Found, Extras)>> {
        check_id(job.0)?;
        let found =
            self.store.diagnose(queue, self.store.inspect(queue, job, preview).await).await?;
        if found.is_none() {
            self.store.check_queue(queue).await?;
        }
        Ok(found)
    }

    /// The names of the queues that know this id.
    pub async fn queues_with_job(&self, id: &str) -> Result<Vec<String>> {
        check_id(id)?;
        let looked = self
            .each_queue(
                |queue| async move { self.store.inspect(&queue, (id, None), Some(0)).await },
            )
            .await?;
        Ok(looked
            .into_iter()
            .filter(|(_, found)| matches!(found, Ok(Some(_))))
            .map(|(queue, _)| queue.to_string())
            .collect())
    }

    pub(super) async fn find(&self, queue: &Queue, id: &str) -> Result<Option<Found>> {
        Ok(self.inspect(queue, (id, None), Some(PREVIEW)).await?.map(|(found, _)| found))
    }

    /// Lists up to `limit` of the jobs in one state. `cursor` is the `next` of the page before.
    ///
    /// Waiting and running jobs come in the queue's order, scheduled and retrying ones by when they
    /// are due, held ones oldest first, and ended ones newest first. Succeeded, cancelled and expired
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
        "queue {queue} has no job {id}. A finished job is forgotten after result_ttl"
    ))
}
