//! Acting on all the jobs that match a filter, a part at a time.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Admin;
use super::walk::lists_of;
use crate::error::{Error, Result};
use crate::job::filter::{Conditions, Filter};
use crate::job::name::Queue;
use crate::job::state::{State, States};
use crate::store::jobs::control::{Cancellation, Deletion};
use crate::store::jobs::dead::Skipped;
use crate::store::jobs::list::Listing;
use crate::store::jobs::summary::{JobSummary, Listed};

const PART: Duration = Duration::from_millis(500);
/// Longer than a step, and than the gap between two parts.
const HOLD_MS: u64 = 2000;
const EXAMPLES: usize = 20;
const CHANGED: &str = "its state has changed meanwhile";

/// What to do to many jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BulkAction {
    /// Runs retrying jobs now, and dead ones again. Scheduled jobs are included only if that state is named.
    Retry,
    /// Runs scheduled and retrying jobs now.
    RunNow,
    /// Cancels unfinished jobs.
    Cancel,
    /// Deletes jobs that are not running, and their outcomes.
    Delete,
}

impl BulkAction {
    /// Completes "were ...".
    pub(crate) fn participle(self) -> &'static str {
        match self {
            Self::Retry => "retried",
            Self::RunNow => "run now",
            Self::Cancel => "cancelled",
            Self::Delete => "deleted",
        }
    }

    /// The lists that it goes through. It fails if it is for none of these jobs.
    pub(crate) fn lists(
        self,
        states: States,
        conditions: &Conditions,
    ) -> Result<Vec<Option<State>>> {
        let mut lists = lists_of(states, conditions)?;
        lists.retain(|state| match (self, state) {
            (Self::Retry, Some(State::Scheduled)) => states != States::All,
            (Self::Retry, state) => matches!(state, Some(State::Retrying | State::Dead)),
            (Self::RunNow, state) => matches!(state, Some(State::Scheduled | State::Retrying)),
            (Self::Cancel, state) => state.is_some_and(|state| !state.is_final()),
            (Self::Delete, state) => *state != Some(State::Running),
        });
        match lists.is_empty() {
            true => Err(Error::invalid(format!("{states} jobs cannot be {}", self.participle()))),
            false => Ok(lists),
        }
    }

    fn ends_jobs(self) -> bool {
        matches!(self, Self::Cancel | Self::Delete)
    }
}

/// What a count has meant. It is the start of each cursor, since a time such as "2 hours ago" moves on.
#[derive(Clone, Copy)]
struct Mark {
    at: u64,
    since: Option<u64>,
    until: Option<u64>,
}

impl Mark {
    /// Also gives the cursor of the walk.
    fn read(cursor: &str) -> Option<(Self, Option<&str>)> {
        let [at, since, until, after] = Vec::from_iter(cursor.splitn(4, '.')).try_into().ok()?;
        let optional = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose().ok();
        let mark = Self { at: at.parse().ok()?, since: optional(since)?, until: optional(until)? };
        Some((mark, Some(after).filter(|it| !it.is_empty())))
    }

    fn cursor(self, after: &str) -> String {
        let [since, until] =
            [self.since, self.until].map(|ms| ms.map(|ms| ms.to_string()).unwrap_or_default());
        format!("{}.{since}.{until}.{after}", self.at)
    }

    /// A job that has changed since may have come to match only by that. And one that fails again would be met again,
    /// and use up its attempts. `is_lasting` says that the filter is about nothing that changes.
    fn covers(self, found: &Listed, is_lasting: bool) -> bool {
        match is_lasting && !found.job.state.is_final() {
            true => found.origin.is_none_or(|origin| origin.ms < self.at),
            false => found.changed_at < self.at,
        }
    }
}

/// One part of a count, or of an action on many jobs.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BulkProgress {
    /// How many jobs this part has counted, or acted on.
    pub count: u64,
    /// The jobs that matched, and were left as they are.
    pub skipped: Vec<Skipped>,
    /// For a count, the first 20 of its jobs.
    pub examples: Vec<JobSummary>,
    /// How many jobs it has looked at.
    pub searched: u64,
    /// How many of those were finished jobs whose payloads are not kept, and so could not be searched.
    pub without_payload: u64,
    /// The cursor of the first part. With it, an action leaves alone the jobs that were added or have ended since a count.
    pub start: String,
    /// The cursor of the next part, or nothing at the end.
    pub next: Option<String>,
}

impl BulkProgress {
    /// Adds the part that has followed.
    pub fn add(&mut self, part: Self) {
        self.count += part.count;
        self.searched += part.searched;
        self.without_payload += part.without_payload;
        self.skipped.extend(part.skipped);
        self.examples.extend(part.examples);
        self.examples.truncate(EXAMPLES);
        (self.start, self.next) = (part.start, part.next);
    }
}

impl Admin {
    /// Counts some of the jobs that [`Admin::act_on_matching`] would act on. Call it again with `next` until there is none.
    pub async fn count_matching(
        &self,
        queue: &str,
        action: BulkAction,
        (states, filter): (States, &Filter),
        cursor: Option<&str>,
    ) -> Result<BulkProgress> {
        self.sweep(queue, (action, false), (states, filter), cursor).await
    }

    /// Acts for about half a second on the jobs that match. Call it again with `next` until there is none.
    /// Jobs that are added after the first call are left alone, and so are those that end or fail again.
    ///
    /// ```no_run
    /// use ackline::{BulkAction, Filter, State};
    ///
    /// # async fn example(admin: ackline::Admin) -> ackline::Result<()> {
    /// let (digests, mut cursor) = (Filter::new().job_type("digest"), None);
    /// loop {
    ///     let jobs = (State::Retrying.into(), &digests);
    ///     cursor = admin.act_on_matching("emails", BulkAction::Cancel, jobs, cursor.as_deref()).await?.next;
    ///     if cursor.is_none() {
    ///         return Ok(());
    ///     }
    /// }
    /// # }
    /// ```
    pub async fn act_on_matching(
        &self,
        queue: &str,
        action: BulkAction,
        (states, filter): (States, &Filter),
        cursor: Option<&str>,
    ) -> Result<BulkProgress> {
        self.sweep(queue, (action, true), (states, filter), cursor).await
    }

    pub(crate) async fn sweep(
        &self,
        queue: &str,
        (action, is_real): (BulkAction, bool),
        (states, filter): (States, &Filter),
        cursor: Option<&str>,
    ) -> Result<BulkProgress> {
        let (given, queues) = (filter.check()?, self.queues_named(Some(queue)).await?);
        let (queue, lists) = (&queues[0], action.lists(states, given)?);
        let (mark, after) = match cursor {
            Some(cursor) => Mark::read(cursor)
                .ok_or_else(|| Error::invalid("that is not a cursor of an action"))?,
            None => (self.new_mark(queue, given).await?, None),
        };
        let conditions = Conditions { since: mark.since, until: mark.until, ..given.clone() };
        let is_lasting = action.ends_jobs()
            && states == States::All
            && given.group.is_none()
            && given.text.is_none()
            && mark.since.is_none();
        let holds = is_real && action.ends_jobs() && states == States::All;
        let paused = self.store.queue_info(queue).await?.paused_types;
        let is_paused = |job: &JobSummary| {
            !action.ends_jobs()
                && job.state != State::Dead
                && job.job_type.as_ref().is_some_and(|name| paused.contains(name))
        };

        let listing = Listing { conditions: &conditions, oldest_first: true, with_groups: false };
        let mut walk = self.walk((&queues, &lists), listing, after)?;
        let (started, mut done) =
            (Instant::now(), BulkProgress { start: mark.cursor(""), ..BulkProgress::default() });
        while let Some(mut portion) =
            walk.step(if is_real { 100 } else { u32::MAX as usize }).await?
        {
            done.searched += portion.looked_at;
            done.without_payload += portion.without_payload;
            portion.jobs.retain(|found| mark.covers(found, is_lasting));
            portion.jobs.retain(|found| states == States::All || found.queued_at < mark.at);
            if holds && walk.is_among_unfinished() {
                self.store.hold_dependents(queue, HOLD_MS).await?;
            }
            for found in portion.jobs {
                let obstacle = match is_paused(&found.job) {
                    true => Some("its type is paused".to_owned()),
                    false if is_real => self.act(queue, action, &found).await?,
                    false => None,
                };
                if let Some(reason) = obstacle {
                    done.skipped.push(Skipped { id: found.job.id, reason });
                    continue;
                }
                done.count += 1;
                if !is_real && done.examples.len() < EXAMPLES {
                    done.examples.push(found.job);
                }
            }
            if started.elapsed() > PART {
                break;
            }
        }
        if is_real {
            self.deliver_messages(queue).await;
        }
        Ok(BulkProgress { next: walk.cursor().map(|after| mark.cursor(&after)), ..done })
    }

    async fn new_mark(&self, queue: &Queue, conditions: &Conditions) -> Result<Mark> {
        let at = self.store.now(queue).await? + 1;
        // So that nothing which happens from now on has a time before the mark.
        tokio::time::sleep(Duration::from_millis(3)).await;
        Ok(Mark { at, since: conditions.since, until: conditions.until })
    }

    /// Gives why the job was left as it is, if it was.
    async fn act(
        &self,
        queue: &Queue,
        action: BulkAction,
        Listed { job, origin, .. }: &Listed,
    ) -> Result<Option<String>> {
        let (store, name) = (&self.store, job.entry_id.as_ref().unwrap_or(&job.id));
        let is_done = match (action, job.state, *origin) {
            (BulkAction::Retry, State::Dead, _) => {
                let mut replayed = store.replay_among_many(queue, name).await?;
                match replayed.skipped.pop() {
                    Some(Skipped { reason, .. }) => return Ok(Some(reason)),
                    None => replayed.count > 0,
                }
            }
            (BulkAction::Retry | BulkAction::RunNow, ..) => store.run_now(queue, name).await?,
            (BulkAction::Cancel, ..) => {
                matches!(
                    store.cancel(queue, name, false).await?,
                    Cancellation::Cancelled | Cancellation::Stopping
                )
            }
            (BulkAction::Delete, State::Dead, Some(origin)) => {
                store.delete_dead(queue, origin).await?
            }
            (BulkAction::Delete, state, entry_id) if state.is_final() => {
                store.delete_ended(queue, &job.id, Deletion { entry_id, free_id: false }).await?
            }
            (BulkAction::Delete, ..) => {
                store.cancel(queue, name, true).await? == Cancellation::Cancelled
            }
        };
        Ok((!is_done).then(|| CHANGED.to_owned()))
    }
}
