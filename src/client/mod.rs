//! Enqueueing jobs, and waiting for their outcomes.

mod outbox;
mod pool;
mod replies;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::Serialize;
use tokio::sync::Semaphore;

pub use self::outbox::OutboxRow;
use self::replies::Replies;
use crate::error::{Error, Result};
use crate::job::JobWithOutput;
use crate::job::entry::{DEFAULT_MAX_PAYLOAD, Field};
use crate::job::name::{self, EntryId, Queue};
use crate::job::new::NewJob;
use crate::job::outcome::Outcome;
use crate::store::jobs::enqueue::{Added, Enqueued, Terms};
use crate::store::{Redis, Store};

/// Bounds on one call to Redis.
const BATCH_JOBS: usize = 500;
const BATCH_BYTES: usize = 4 << 20;
/// Each takes a connection. Waits on further queues poll.
const BLOCKING_READS: usize = 8;

/// Enqueues jobs and waits for them. Clones share their connections.
///
/// ```no_run
/// # async fn example() -> ackline::Result<()> {
/// let client = ackline::Client::connect("redis://127.0.0.1:6379").await?;
/// let job = ackline::NewJob::raw(r#"{"to":"ada@example.com"}"#).job_type("welcome");
/// let outcome = client.enqueue_and_wait("emails", job).await?;
/// println!("{}: {}", outcome.state, outcome.output_json());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(crate) store: Store,
    max_payload: usize,
    terms: Terms,
    replies: Arc<Mutex<HashMap<Queue, Weak<Replies>>>>,
    blocking_reads: Arc<Semaphore>,
    /// Takes the jobs in place of Redis, under the test kit.
    stand_in: Option<Arc<StandIn>>,
}

type StandIn = dyn Fn(&Queue, &[Field]) -> Enqueued + Send + Sync;

impl Client {
    /// Connects, and fails at once if Redis cannot be used. Later calls ride out an outage of up to
    /// 15 seconds.
    pub async fn connect(redis: impl Into<Redis>) -> Result<Self> {
        let store = Store::new(&redis.into())?;
        store.check_server().await?;
        store.check_layout().await?;
        Ok(Self::on(store))
    }

    pub(crate) fn on(store: Store) -> Self {
        Self {
            store,
            max_payload: DEFAULT_MAX_PAYLOAD,
            terms: Terms::default(),
            replies: Arc::default(),
            blocking_reads: Arc::new(Semaphore::new(BLOCKING_READS)),
            stand_in: None,
        }
    }

    /// For a server with many callers, which starts while Redis is down. All of its
    /// calls that do not block share one connection to each node.
    #[cfg(feature = "cli")]
    pub(crate) fn for_server(redis: &Redis) -> Result<Self> {
        Ok(Self::on(Store::new(redis)?.unchecked()))
    }

    #[cfg(feature = "testing")]
    pub(crate) fn standing_in(store: Store, stand_in: Arc<StandIn>) -> Self {
        Self { stand_in: Some(stand_in), ..Self::on(store) }
    }

    /// Refuses payloads of more than this many bytes. Set it as on the workers. Default: 8 MiB.
    #[must_use]
    pub fn max_payload(self, bytes: usize) -> Self {
        Self { max_payload: bytes, ..self }
    }

    /// Refuses jobs that would give a queue more unfinished ones than this, in any state.
    #[must_use]
    pub fn max_backlog(mut self, jobs: u64) -> Self {
        self.terms.max_backlog = Some(jobs);
        self
    }

    /// Makes each enqueue wait up to 2 seconds until this many replicas have the job.
    /// [`Enqueued::durability`] says whether they do.
    #[must_use]
    pub fn wait_for_replicas(mut self, replicas: u32) -> Self {
        self.terms.replicas = replicas;
        self
    }

    /// Makes each enqueue wait up to 2 seconds until the primary has synced the job to its AOF.
    /// [`Enqueued::durability`] says whether it has. Redis can tell from version 7.2.
    #[must_use]
    pub fn wait_for_aof(mut self, wait: bool) -> Self {
        self.terms.aof = wait;
        self
    }

    /// For callers that count and list the jobs that they have just added.
    #[cfg(feature = "cli")]
    pub(crate) fn scheduling_at_once(mut self) -> Self {
        self.terms.schedules = true;
        self
    }

    /// Adds a job. A lost reply is retried without adding the job twice.
    pub async fn enqueue(&self, queue: &str, job: impl Into<NewJob>) -> Result<Enqueued> {
        self.add_one(&Queue::new(queue)?, job.into(), None).await
    }

    /// Adds jobs in order, hundreds to a round trip. If one is invalid, none is added. If Redis
    /// fails midway, or a job's id belongs to a job with another type or key, the error says how many were.
    pub async fn enqueue_all(
        &self,
        queue: &str,
        jobs: impl IntoIterator<Item = impl Into<NewJob>>,
    ) -> Result<Vec<Enqueued>> {
        let queue = Queue::new(queue)?;
        let check = |(index, job): (usize, NewJob)| {
            self.check(job)
                .map_err(|error| Error::invalid(format!("job at index {index}: {error}")))
        };
        let jobs: Vec<_> =
            jobs.into_iter().map(Into::into).enumerate().map(check).collect::<Result<_>>()?;
        self.add_all(&queue, &jobs).await
    }

    /// For jobs that have been checked.
    pub(crate) async fn add_all(
        &self,
        queue: &Queue,
        jobs: &[Vec<Field>],
    ) -> Result<Vec<Enqueued>> {
        let mut enqueued = Vec::with_capacity(jobs.len());
        while enqueued.len() < jobs.len() {
            let batch = first_batch(&jobs[enqueued.len()..]);
            let failure = match self.add(queue, batch, None).await {
                Ok(added) => {
                    enqueued.extend(added.jobs);
                    added.conflict
                }
                Err(error) => Some(error),
            };
            if let Some(error) = failure {
                let progress =
                    format!("the first {} of {} jobs were enqueued", enqueued.len(), jobs.len());
                return Err(Error::new(error.kind(), format!("{error} ({progress})")));
            }
        }
        Ok(enqueued)
    }

    /// Adds jobs as a new batch, and then the callback that runs once all of them have ended. The
    /// batch's name is the callback's id, unless that has its own. Gives the callback's id.
    ///
    /// If Redis fails midway, the jobs that were added still run, and there is no callback.
    ///
    /// ```no_run
    /// # async fn example(client: ackline::Client) -> ackline::Result<()> {
    /// use ackline::NewJob;
    ///
    /// let photos = (1..=3).map(|photo| NewJob::raw(photo.to_string()).job_type("resize"));
    /// let done = client.enqueue_batch("images", photos, NewJob::default().job_type("album_done")).await?;
    /// client.wait("images", &done.id).await?;
    /// # Ok(()) }
    /// ```
    pub async fn enqueue_batch(
        &self,
        queue: &str,
        jobs: impl IntoIterator<Item = impl Into<NewJob>>,
        callback: impl Into<NewJob>,
    ) -> Result<Enqueued> {
        let (name, callback) = (new_batch_name(), callback.into());
        let callback = if callback.field("id").is_some() { callback } else { callback.id(&name) };
        let mut all: Vec<NewJob> = jobs.into_iter().map(|job| job.into().batch(&name)).collect();
        all.push(callback.after_batch(&name));
        let mut enqueued = self.enqueue_all(queue, all).await?;
        Ok(enqueued.swap_remove(enqueued.len() - 1))
    }

    /// Adds a job and waits for its outcome, which arrives even if `result_ttl` is 0. A duplicate
    /// gets the outcome of its original. It does not report durability.
    pub async fn enqueue_and_wait(&self, queue: &str, job: impl Into<NewJob>) -> Result<Outcome> {
        let queue = Queue::new(queue)?;
        let replies = self.replies(&queue)?;
        let pause = replies.pause().await;
        let enqueued = self.add_one(&queue, job.into(), Some(&replies.name)).await?;
        let expected = replies.expect(enqueued.entry_id.clone());
        drop(pause);
        replies.wait(name_of(&enqueued), Some(expected)).await
    }

    /// Adds a job, waits for it, and returns its output as the type that the job declares. If the job does
    /// not succeed, the error's kind is [`JobFailed`](crate::ErrorKind::JobFailed).
    ///
    /// For a job with options, use [`Client::enqueue_and_wait`] and [`Outcome::result`].
    ///
    /// ```no_run
    /// use ackline::{Job, JobWithOutput};
    ///
    /// #[derive(serde::Serialize)]
    /// struct Sum(Vec<u64>);
    ///
    /// impl Job for Sum {
    ///     const TYPE: &str = "sum";
    /// }
    ///
    /// impl JobWithOutput for Sum {
    ///     type Output = u64;
    /// }
    ///
    /// # async fn example(client: ackline::Client) -> ackline::Result<()> {
    /// assert_eq!(client.call("maths", &Sum(vec![1, 2])).await?, 3);
    /// # Ok(()) }
    /// ```
    pub async fn call<J: JobWithOutput + Serialize>(
        &self,
        queue: &str,
        job: &J,
    ) -> Result<J::Output> {
        self.enqueue_and_wait(queue, job).await?.result()
    }

    /// Waits for a job's outcome, through any outage and without a time limit. All of a client's
    /// waits on one queue share one blocking read. Beyond 8 such queues, it polls at least ten times a second.
    ///
    /// It means the newest job with this id, or the first to come if there has been none.
    pub async fn wait(&self, queue: &str, id: &str) -> Result<Outcome> {
        self.wait_on(&Queue::new(queue)?, (id, None)).await
    }

    /// Like [`Client::wait`], for exactly the job that was enqueued, or the one that has replaced it. It fails
    /// if a later job with the same id has overwritten the outcome.
    pub async fn wait_for(&self, queue: &str, job: &Enqueued) -> Result<Outcome> {
        self.wait_on(&Queue::new(queue)?, name_of(job)).await
    }

    pub(crate) async fn wait_on(
        &self,
        queue: &Queue,
        job: (&str, Option<EntryId>),
    ) -> Result<Outcome> {
        check_id(job.0)?;
        self.replies(queue)?.wait(job, None).await
    }

    pub(crate) fn check(&self, job: NewJob) -> Result<Vec<Field>> {
        #[cfg(feature = "otel")]
        let job = job.or_trace(crate::trace::context_of(&tracing::Span::current()));
        job.into_fields(self.max_payload)
    }

    pub(crate) async fn add(
        &self,
        queue: &Queue,
        jobs: &[Vec<Field>],
        waiter: Option<&str>,
    ) -> Result<Added> {
        if let Some(stand_in) = &self.stand_in {
            let jobs = jobs.iter().map(|fields| stand_in(queue, fields)).collect();
            return Ok(Added { jobs, conflict: None });
        }
        let terms = Terms { waiter: waiter.map(str::to_owned), ..self.terms.clone() };
        let added =
            self.store.diagnose(queue, self.store.enqueue(queue, jobs, &terms).await).await?;
        match added.jobs.len() == jobs.len() || added.conflict.is_some() {
            true => Ok(added),
            false => Err(Error::other("Redis did not account for every job that it was sent")),
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) async fn xadd(&self, queue: &Queue, fields: &[(&str, &str)]) -> Result<String> {
        self.store.xadd(queue, fields).await
    }

    async fn add_one(&self, queue: &Queue, job: NewJob, waiter: Option<&str>) -> Result<Enqueued> {
        self.add(queue, &[self.check(job)?], waiter).await?.only()
    }

    fn replies(&self, queue: &Queue) -> Result<Arc<Replies>> {
        if self.stand_in.is_some() {
            return Err(Error::invalid("the test kit's client cannot wait: use Kit::drain"));
        }
        let mut all = self.replies.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(all.get(queue).and_then(Weak::upgrade).unwrap_or_else(|| {
            let replies = Replies::listen(&self.store, queue, self.blocking_reads.clone());
            all.retain(|_, replies| replies.strong_count() > 0);
            all.insert(queue.clone(), Arc::downgrade(&replies));
            replies
        }))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("redis", &self.store.address()).finish_non_exhaustive()
    }
}

fn name_of(job: &Enqueued) -> (&str, Option<EntryId>) {
    (&job.id, EntryId::parse(job.entry_id.as_bytes()))
}

pub(crate) fn new_batch_name() -> String {
    format!("batch-{:032x}", fastrand::u128(..))
}

pub(crate) fn check_id(id: &str) -> Result<()> {
    name::label(id.as_bytes()).map(drop).map_err(|why| Error::invalid(format!("the job id {why}")))
}

/// As many jobs from the start as one call should carry, and at least one.
pub(crate) fn first_batch(jobs: &[Vec<Field>]) -> &[Vec<Field>] {
    let mut bytes = 0;
    let fits = |fields: &&Vec<Field>| {
        let before = bytes;
        bytes += fields.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        before < BATCH_BYTES
    };
    &jobs[..jobs.iter().take(BATCH_JOBS).take_while(fits).count()]
}
