//! Finding and listing jobs.

use std::time::{Duration, Instant};

use super::walk::lists_of;
use super::{Admin, JobInfo, Page, check_limit};
use crate::client::check_id;
use crate::error::{Error, Result};
use crate::job::filter::Filter;
use crate::job::name::{EntryId, Queue};
use crate::job::state::{State, States};
use crate::store::jobs::inspect::{Extras, Found, Status};
use crate::store::jobs::list::Listing;
use crate::store::jobs::summary::JobSummary;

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
        self.search(Some(queue), state.into(), filter, cursor, limit).await
    }

    /// Lists the jobs that have ended in any way and still have their result, like [`Admin::jobs`].
    pub async fn finished_jobs(
        &self,
        queue: &str,
        filter: &Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        self.search(Some(queue), States::Finished, filter, cursor, limit).await
    }

    /// Lists jobs of one queue or of all, in any states, like [`Admin::jobs`]. It goes through one queue after
    /// another, and through each queue's states in the order in which jobs pass through them.
    ///
    /// ```no_run
    /// # async fn example(admin: ackline::Admin) -> ackline::Result<()> {
    /// let (filter, mut cursor) = (ackline::Filter::new().tag("order:77"), None);
    /// loop {
    ///     let page = admin.search(None, ackline::States::All, &filter, cursor.as_deref(), 50).await?;
    ///     page.items.iter().for_each(|job| println!("{} is {}", job.id, job.state));
    ///     cursor = page.next;
    ///     if cursor.is_none() {
    ///         return Ok(());
    ///     }
    /// }
    /// # }
    /// ```
    pub async fn search(
        &self,
        queue: Option<&str>,
        states: States,
        filter: &Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        let queues = self.queues_named(queue).await?;
        self.search_for(SEARCH_TIME, (&queues, states, filter), cursor, limit).await
    }

    /// After `time`, it gives what it has.
    pub(crate) async fn search_for(
        &self,
        time: Duration,
        (queues, states, filter): (&[Queue], States, &Filter),
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<JobSummary>> {
        check_limit(limit)?;
        let listing =
            Listing { conditions: filter.check()?, oldest_first: false, with_groups: false };
        let mut walk =
            self.walk((queues, &lists_of(states, listing.conditions)?), listing, cursor)?;
        let (started, mut found, mut page) =
            (Instant::now(), Vec::new(), Page::new(Vec::new(), None));
        // One more than the limit shows whether there is a next page.
        while let Some(portion) = walk.step(limit + 1 - found.len()).await? {
            // A list of one queue without a filter is never cut short.
            let is_quick = queues.len() == 1 && portion.jobs.len() as u64 == portion.looked_at;
            found.extend(portion.jobs);
            page.searched += portion.looked_at;
            page.without_payload += portion.without_payload;
            page.next = walk.cursor();
            if found.len() > limit {
                found.truncate(limit);
                page.next = Some(found[limit - 1].cursor.clone());
                break;
            } else if !is_quick && started.elapsed() > time {
                break;
            }
        }
        Ok(Page { items: found.into_iter().map(|found| found.job).collect(), ..page })
    }
}

/// What a search says of the payloads that it could not look at.
#[cfg(feature = "cli")]
pub(crate) fn payloads_not_kept(count: u64) -> Option<String> {
    let jobs = crate::format::text::jobs(count);
    (count > 0).then(|| format!("For {jobs} that had finished, no payload is kept, so only ids, tags and errors were searched. Give jobs tags, or workers keep_payloads."))
}

pub(crate) fn dropped_as_duplicate(entry: &str, original: &str) -> String {
    format!("entry {entry} was dropped as a duplicate of job {original}")
}

pub(crate) fn unknown_job(queue: &str, id: &str) -> Error {
    Error::not_found(format!(
        "queue {queue} has no job {id}. A finished job is forgotten after result_ttl"
    ))
}
