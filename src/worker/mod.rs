//! The worker: takes jobs, runs them, and records how they ended.
//!
//! The engine decides, and the driver does the I/O. Their thread runs none of the user's code, so handlers
//! that block every thread of their runtime stop neither heartbeats nor timeouts.

mod calls;
mod control;
mod driver;
mod engine;
mod inbox;
mod jobs;
mod launch;
mod observe;
mod report;
mod settings;
mod start;
mod watch;

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub use control::Control;
#[cfg(feature = "cli")]
pub(crate) use observe::{Observer, Subject};
use settings::Options;
#[cfg(feature = "cli")]
pub(crate) use settings::{DEFAULT_CONCURRENCY, DEFAULT_GRACE};

use crate::error::{Error, Result};
use crate::format::time::millis;
use crate::handler::Handlers;
use crate::job::limits::{Limits, SharedLimit};
use crate::job::on_dead::OnDead;
use crate::job::policy::Policy;
use crate::job::schedule::Schedule;
use crate::store::Redis;

/// All that a worker does, from its start to its end.
pub(crate) type Work = LocalBoxFuture<'static, Result<()>>;
type Wrap = Box<dyn FnOnce(Work) -> Work + Send>;

/// Runs handlers on the jobs of some queues.
///
/// ```no_run
/// # async fn example(handlers: ackline::Handlers) -> ackline::Result<()> {
/// let worker = ackline::Worker::new("redis://127.0.0.1:6379", handlers).queue("emails").concurrency(50);
/// worker.run_until(tokio::signal::ctrl_c()).await
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Worker {
    redis: Redis,
    handlers: Handlers,
    options: Options,
    control: Control,
}

impl Worker {
    /// A worker with the default settings, and no queue yet.
    pub fn new(redis: impl Into<Redis>, handlers: Handlers) -> Self {
        Self { redis: redis.into(), handlers, options: Options::default(), control: Control::new() }
    }

    /// Serves a queue. Each is served only while the ones added before it have nothing to start.
    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.options.queues.push((name.into(), None));
        self
    }

    /// Serves a queue with a share of the starts. Once one queue has a weight, the others have 1.
    pub fn weighted_queue(mut self, name: impl Into<String>, weight: u32) -> Self {
        self.options.queues.push((name.into(), Some(weight)));
        self
    }

    /// How many jobs run at once, over all queues. Default: 16.
    pub fn concurrency(mut self, slots: usize) -> Self {
        self.options.concurrency = slots;
        self
    }

    /// How long after this worker dies its jobs go to others. It is renewed while a job runs, so it
    /// does not limit a job's length. Default: 8 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.options.lease = lease;
        self
    }

    /// How often it looks for delayed jobs, schedules and lost leases that other processes have left.
    /// A longer time, up to a minute, sends fewer commands, and those jobs can start that much later.
    /// Default: 1 second.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval;
        self
    }

    /// The time from [`Control::drain`] to the end of [`Worker::run`]. Default: 25 seconds.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.options.grace = grace;
        self
    }

    /// The settings for handlers that have none of their own.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.options.policy = policy;
        self
    }

    /// Whether to start on a Redis that evicts any key when it is full, which deletes jobs. Default: false.
    pub fn allow_eviction(mut self, allow: bool) -> Self {
        self.options.allow_eviction = allow;
        self
    }

    /// How long after a job succeeds another with its id is dropped as a duplicate. Default: 1 hour.
    pub fn dedup_ttl(mut self, ttl: Duration) -> Self {
        self.options.keep.dedup_ttl = Some(millis(ttl));
        self
    }

    /// How long dead jobs are kept. Where workers are given different times, the shortest applies.
    /// Default: 30 days, or the longer time that another worker of the queue has been given.
    pub fn dead_ttl(mut self, ttl: Duration) -> Self {
        self.options.keep.dead_ttl = Some(millis(ttl));
        self
    }

    /// How many results each queue keeps. Default: 1,000,000.
    pub fn max_results(mut self, results: u64) -> Self {
        self.options.keep.max_results = Some(results);
        self
    }

    /// Names the version of your code, such as a commit. The [figures](crate::Admin::stats) are also kept by release, and
    /// the dashboard's charts have a mark where a new one began. Default: Ackline's own version.
    pub fn release(mut self, name: impl Into<String>) -> Self {
        self.options.release = name.into();
        self
    }

    /// Whether a finished job's payload and other fields are kept beside its outcome, so that it can be
    /// looked at and [run again](crate::Admin::rerun). Default: false.
    pub fn keep_payloads(mut self, keep: bool) -> Self {
        self.options.keep.keep_payloads = keep;
        self
    }

    /// How many bytes each queue keeps of its finished jobs' logs, failed attempts and payloads. The oldest go
    /// first. Default: 32 MiB.
    pub fn max_history(mut self, bytes: usize) -> Self {
        self.options.keep.max_history = Some(bytes);
        self
    }

    /// How many bytes each queue keeps of outputs of 1 KiB or more. The oldest are dropped from their results
    /// first. Default: 1 GiB.
    pub fn output_memory(mut self, bytes: usize) -> Self {
        self.options.keep.output_memory = Some(bytes);
        self
    }

    /// A job with a payload of more bytes than this is dead. Default: 8 MiB.
    pub fn max_payload(mut self, bytes: usize) -> Self {
        self.options.max_payload = bytes;
        self
    }

    /// Takes no more jobs while the running ones have this many bytes of payload together, even if
    /// slots are free. Default: 64 MiB.
    pub fn payload_memory(mut self, bytes: usize) -> Self {
        self.options.payload_memory = bytes;
        self
    }

    /// Takes no job after this long, and ends once the running ones have.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.options.max_time = Some(time);
        self
    }

    /// Starts this many runs, and ends once they have.
    pub fn max_jobs(mut self, jobs: u64) -> Self {
        self.options.max_jobs = Some(jobs);
        self
    }

    /// Ends once no job on its queues is waiting, running or due. Later ones stay in Redis.
    pub fn stop_when_empty(mut self, stop: bool) -> Self {
        self.options.stop_when_empty = stop;
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn fault(&self) -> Option<(&'static str, &'static str)> {
        self.options.fault()
    }

    /// Declares a queue's limits for the whole fleet. Without this, they are left as Redis has them.
    pub fn limits(mut self, queue: impl Into<String>, limits: Limits) -> Self {
        self.options.limits.push((queue.into(), limits));
        self
    }

    /// Declares one limit on the running jobs of several queues together.
    pub fn shared_limit(mut self, limit: SharedLimit) -> Self {
        self.options.shared_limits.push(limit);
        self
    }

    /// Declares, for the whole fleet, the job to add whenever one of a queue's jobs dies. It is
    /// declared together with that queue's [limits](Worker::limits), and so replaces them.
    pub fn on_dead(mut self, queue: impl Into<String>, job: OnDead) -> Self {
        self.options.on_dead.push((queue.into(), job));
        self
    }

    /// Declares all of this application's schedules. Those that it declared before and that are not
    /// among them are removed, so call this with none to remove the last.
    pub fn schedules(mut self, schedules: impl IntoIterator<Item = Schedule>) -> Self {
        self.options.schedules.get_or_insert_default().extend(schedules);
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn observed_by(mut self, observer: std::sync::Arc<dyn Observer>) -> Self {
        self.options.observer = Some(observer);
        self
    }

    /// A process that runs the maintenance for these settings, and runs no jobs.
    #[cfg(feature = "cli")]
    pub(crate) fn into_maintenance(self) -> Result<crate::upkeep::MaintenanceRunner> {
        self.options.into_maintenance(&self.redis)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn check(self) -> Result<()> {
        self.options.check(&self.redis, self.handlers).map(drop)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn payload_limit(&self) -> usize {
        self.options.max_payload
    }

    /// A handle for stopping the worker and checking its health.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Works until told to stop. Handlers run on the runtime that calls this.
    ///
    /// It waits for a Redis that is down, at the start and later. It fails on settings that cannot
    /// work. Dropping the future is the same as [`Control::stop`].
    pub async fn run(self) -> Result<()> {
        self.run_within(Box::new(|work| work)).await
    }

    /// Like [`Worker::run`], inside a future that `wrap` makes on the engine's thread. That is where pools run.
    pub(crate) async fn run_within(self, wrap: Wrap) -> Result<()> {
        let _stop_if_dropped = self.control.stop_on_drop();
        let ended = self.start(wrap)?;
        ended.await.unwrap_or_else(|_| Err(Error::other("the worker's own loop panicked")))
    }

    /// Like [`Worker::run`], and [drains](Control::drain) once `shutdown` completes, whatever its output.
    /// It installs no signal handler and no logger, so it fits into a program that has its own.
    pub async fn run_until(self, shutdown: impl Future) -> Result<()> {
        let control = self.control();
        let mut running = std::pin::pin!(self.run());
        tokio::select! {
            result = &mut running => return result,
            _ = shutdown => control.drain(),
        }
        running.await
    }

    /// It is not async, so that the engine is compiled here and not in the program that awaits it.
    fn start(self, wrap: Wrap) -> Result<oneshot::Receiver<Result<()>>> {
        let settings = self.options.check(&self.redis, self.handlers)?;
        let (handlers_runtime, control) = (Handle::current(), self.control);
        let (sender, ended) = oneshot::channel();
        let no_thread = |error| Error::other(format!("cannot start the worker's thread: {error}"));
        let logging = tracing::dispatcher::get_default(Clone::clone);
        let work = move || {
            let _logging = tracing::dispatcher::set_default(&logging);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            _ = sender.send(runtime.map_err(no_thread).and_then(|runtime| {
                let work = Box::pin(start::work(settings, control, handlers_runtime));
                let result = runtime.block_on(wrap(work));
                // A name lookup that hangs must not hold up the exit.
                runtime.shutdown_background();
                result
            }));
        };
        std::thread::Builder::new()
            .name("ackline-engine".to_owned())
            .spawn(work)
            .map_err(no_thread)?;
        Ok(ended)
    }
}
