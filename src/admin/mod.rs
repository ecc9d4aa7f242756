//! The operator's API. The command line and the dashboard are built on it.

mod batches;
mod bulk;
mod clearing;
mod dead;
mod doctor;
mod explain;
mod explain_key;
mod explain_workflow;
mod failures;
mod finding;
mod history;
mod job_actions;
mod job_info;
mod jobs;
mod keys;
mod outboxes;
mod outgoing;
mod queue_checks;
mod queues;
mod reason;
mod schedules;
mod server_checks;
mod stats;
mod walk;
mod workers;
mod workflow_info;
mod workflow_steps;
mod workflows;

use serde::Serialize;

pub use crate::store::limits::flow::QueueInfo;
pub use bulk::{BulkAction, BulkProgress};
pub use clearing::Running;
pub use dead::DeadCount;
pub use explain::Explanation;
pub use failures::{FailureGroup, Failures};
pub use finding::{Finding, Severity};
pub use history::HistoryPoint;
pub use job_info::JobInfo;
#[cfg(feature = "cli")]
pub(crate) use jobs::{dropped_as_duplicate, payloads_not_kept, unknown_job};
pub use reason::Reason;
pub use schedules::ScheduleInfo;
#[cfg(feature = "cli")]
pub(crate) use schedules::unknown_schedule;
pub use stats::{Figures, Release, Stats, StatsPoint, StatsRow};
pub use workflow_info::{ChildInfo, StepInfo, StepKind, StepState, WorkflowInfo};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::store::migrations::Migration;
use crate::store::{Redis, Store};

const MAX_PAGE: usize = 10_000;

/// Inspects and manages jobs and queues. Clones share their connections.
///
/// ```no_run
/// use ackline::{Admin, Filter, State};
///
/// # async fn example() -> ackline::Result<()> {
/// let admin = Admin::connect("redis://127.0.0.1:6379").await?;
/// for job in admin.jobs("emails", State::Retrying, &Filter::new(), None, 20).await?.items {
///     println!("{}: {}", job.id, admin.explain("emails", &job.id).await?.text);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Admin {
    store: Store,
}

/// A part of a list.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// What was found. A search stops after a short time, so there may be nothing and still a `next`.
    pub items: Vec<T>,
    /// How many were looked at to find them.
    pub searched: u64,
    /// How many of those were finished jobs whose payloads are not kept, and so could not be searched.
    pub without_payload: u64,
    /// The cursor for the next page. `None` at the end of the list.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `cursor` is that of one of Redis's SCAN commands.
    fn of_scan(items: Vec<T>, cursor: u64) -> Self {
        Self::new(items, (cursor != 0).then(|| cursor.to_string()))
    }

    fn new(items: Vec<T>, next: Option<String>) -> Self {
        Self { searched: items.len() as u64, without_payload: 0, items, next }
    }
}

impl From<&Client> for Admin {
    fn from(client: &Client) -> Self {
        Self { store: client.store.clone() }
    }
}

impl std::fmt::Debug for Admin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Admin").field("redis", &self.store.address()).finish()
    }
}

impl Admin {
    /// Connects, and fails at once if Redis cannot be used.
    pub async fn connect(redis: impl Into<Redis>) -> Result<Self> {
        Ok(Self::from(&Client::connect(redis).await?))
    }

    /// Checks only the settings, and connects at the first call. It suits a program that has to start
    /// while Redis is down, and [`Admin::doctor`].
    pub fn connect_lazily(redis: impl Into<Redis>) -> Result<Self> {
        Ok(Self { store: Store::new(&redis.into())? })
    }

    /// The time on Redis's clock, which all of a job's times are by.
    pub async fn now(&self) -> Result<std::time::SystemTime> {
        let ms = self.store.now(&crate::job::name::Queue::new("_")?).await?;
        Ok(std::time::UNIX_EPOCH + std::time::Duration::from_millis(ms))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn client(&self) -> Client {
        Client::on(self.store.clone())
    }

    /// Deletes every key under the prefix, which must have only one queue.
    #[cfg(feature = "cli")]
    pub(crate) async fn erase(&self) -> Result<()> {
        self.store.erase().await
    }

    /// Brings the layout of the data in Redis up to date. Workers do this when they start.
    pub async fn migrate(&self) -> Result<Migration> {
        self.store.migrate().await
    }
}

fn check_limit(limit: usize) -> Result<()> {
    match limit {
        1..=MAX_PAGE => Ok(()),
        _ => Err(Error::invalid(format!("the limit must be from 1 to {MAX_PAGE}"))),
    }
}

fn scan_cursor(cursor: Option<&str>, of: &str) -> Result<u64> {
    cursor
        .map_or(Ok(0), str::parse)
        .map_err(|_| Error::invalid(format!("that is not a cursor of {of}")))
}
