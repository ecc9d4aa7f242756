//! Tests for programs built on Ackline, without Redis. Needs the feature `testing`.
//!
//! ```
//! use ackline::testing::Kit;
//! use ackline::{Context, Failure, Handlers, Job, State};
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Double(u32);
//!
//! impl Job for Double {
//!     const TYPE: &str = "double";
//! }
//!
//! async fn double(job: Double, _: Context) -> Result<u32, Failure> {
//!     Ok(job.0 * 2)
//! }
//!
//! # #[tokio::main] async fn main() -> ackline::Result<()> {
//! let (kit, handlers) = (Kit::new(), Handlers::new().on(double));
//! assert_eq!(kit.run(&handlers, &Double(4)).await?.result, Ok(b"8".to_vec()));
//!
//! kit.client().enqueue("maths", &Double(21)).await?;
//! assert_eq!(kit.enqueued::<Double>("maths")?, [Double(21)]);
//!
//! let outcomes = kit.drain(&handlers, "maths").await?;
//! assert_eq!((outcomes[0].state, outcomes[0].output()?), (State::Succeeded, 42));
//! # Ok(()) }
//! ```

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use crate::handler::Routes;
use crate::job::entry::{Entry, Field, LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::policy::Rules;
use crate::job::record::{BatchTotals, Record};
use crate::job::signal;
use crate::job::workflow::export::Export;
use crate::kit::Tree;
use crate::kit::report::Standing;
use crate::store::Store;
use crate::store::workers::lease::Note;
use crate::{Client, Enqueued, Error, Failure, Handlers, Job, NewJob, Outcome, Result, State};

/// Queues in memory. Clones share them.
#[derive(Clone)]
pub struct Kit {
    queues: Arc<Mutex<Queues>>,
    store: Store,
}

#[derive(Default)]
struct Queues {
    added: u64,
    waiting: HashMap<Queue, VecDeque<RawEntry>>,
    taken_ids: HashSet<(Queue, String)>,
    /// Workflows that wait for a signal without a timeout.
    suspended: HashMap<Queue, Vec<Tree>>,
    crash_at: Option<u32>,
    has_crashed: bool,
}

/// What one call of a handler did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Run {
    /// What it returned. A typed handler's output is JSON.
    pub result: Result<Vec<u8>, Failure>,
    /// Why a worker would not store what it returned, although the job would succeed.
    pub output_error: Option<String>,
    /// The JSON that it last reported as progress.
    pub progress: Option<String>,
    /// The JSON that it last saved as a checkpoint.
    pub checkpoint: Option<String>,
}

impl Default for Kit {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Kit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kit").finish_non_exhaustive()
    }
}

impl Kit {
    /// Empty queues.
    pub fn new() -> Self {
        Self { queues: Arc::default(), store: Tree::no_redis() }
    }

    /// Makes the worker crash once under each workflow that [`Kit::drain`] starts from now on. The points are before and after
    /// a run opens its journal or writes to it, counting from 1. A workflow that is safe gives the same result for all of them.
    #[must_use]
    pub fn crash_at(self, point: u32) -> Self {
        self.lock().crash_at = Some(point);
        self
    }

    /// Whether a workflow has come to the point of [`Kit::crash_at`]. If not, there is no later one to try.
    pub fn has_crashed(&self) -> bool {
        self.lock().has_crashed
    }

    /// A client that enqueues into this kit. It checks jobs and drops duplicates, but cannot wait.
    pub fn client(&self) -> Client {
        let kit = self.clone();
        Client::standing_in(
            self.store.clone(),
            Arc::new(move |queue, fields| kit.add(queue, fields)),
        )
    }

    /// The jobs that wait in a queue, in order.
    pub fn jobs(&self, queue: &str) -> Result<Vec<NewJob>> {
        Ok(self
            .waiting(queue)?
            .into_iter()
            .map(|entry| NewJob::from_fields(entry.fields))
            .collect())
    }

    /// The payloads of the jobs of one type that wait in a queue, in order.
    pub fn enqueued<J: Job + DeserializeOwned>(&self, queue: &str) -> Result<Vec<J>> {
        let of_type = self
            .waiting(queue)?
            .into_iter()
            .filter(|entry| entry.get("type") == Some(J::TYPE.as_bytes()));
        of_type.map(|entry| parse(entry)?.payload.decode().map_err(Error::invalid)).collect()
    }

    /// Calls the handler for a job once. A panic fails the test, and no timeout applies.
    pub async fn run(&self, handlers: &Handlers, job: impl Into<NewJob>) -> Result<Run> {
        let fields = job.into().into_fields(LARGEST_VALUE)?;
        let entry = RawEntry { id: self.lock().next_id(), fields, withheld: None };
        let mut tree =
            Tree::new(routes(handlers)?, self.store.clone(), &Queue::new("test")?, entry)?;
        let (result, attempt) = tree.call(tree.root).await?;
        for (queue, fields) in attempt.take_follow_ups().iter().filter(|_| result.is_ok()) {
            self.add(queue, fields);
        }
        let note = |note| {
            Some(
                String::from_utf8_lossy(attempt.source.memory()?.get(&(note, tree.root))?)
                    .into_owned(),
            )
        };
        let output_error = result.as_ref().ok().and_then(|it| it.form(attempt.max_output).err());
        let result = result.map(|output| output.bytes);
        Ok(Run {
            result,
            output_error,
            progress: note(Note::Progress),
            checkpoint: note(Note::Checkpoint),
        })
    }

    /// Runs a queue's jobs one at a time until none is left, those that they enqueue included, and
    /// gives their outcomes. Delays, retries and snoozes take no real time, and no limits apply.
    ///
    /// A workflow's sleeps and timeouts take no time either, and `handlers` run its children on any
    /// queue. It gets the signals that have been enqueued for it. If it waits for another without a
    /// timeout, it has no outcome yet, and a later call goes on with it. A job that disables its key has none either.
    pub async fn drain(&self, handlers: &Handlers, queue: &str) -> Result<Vec<Outcome>> {
        let (routes, queue) = (routes(handlers)?, Queue::new(queue)?);
        let (mut outcomes, mut batches) = (Vec::new(), HashMap::new());
        let suspended = self.lock().suspended.remove(&queue).unwrap_or_default();
        for mut tree in suspended {
            tree.routes = routes.clone();
            outcomes.extend(self.run_to_end(&queue, tree).await?);
        }
        while let Some(mut entry) = self.take(&queue) {
            let job = parse(entry.clone())?;
            if let Some(batch) = &job.after_batch {
                let is_member = |other: &RawEntry| other.get("batch") == Some(batch.as_bytes());
                if let Some(waiting) = self
                    .lock()
                    .waiting
                    .get_mut(&queue)
                    .filter(|waiting| waiting.iter().any(is_member))
                {
                    waiting.push_back(entry);
                    continue;
                }
                let totals = batches.remove(batch).unwrap_or_default();
                entry = entry.with_record(&Record::after_batch(totals));
            }
            let mut tree = Tree::new(routes.clone(), self.store.clone(), &queue, entry)?;
            tree.crash_at(self.lock().crash_at);
            let Some(outcome) = self.run_to_end(&queue, tree).await? else {
                continue;
            };
            if outcome.state != State::Succeeded {
                self.lock().taken_ids.remove(&(queue.clone(), outcome.id.clone()));
            }
            if let Some(batch) = job.batch {
                let totals: &mut BatchTotals = batches.entry(batch).or_default();
                match outcome.state {
                    State::Succeeded => totals.succeeded += 1,
                    State::Expired => totals.expired += 1,
                    _ => totals.dead += 1,
                }
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// Cancels a workflow that [`Kit::drain`] has left suspended. The next call of that runs its clean-up, and gives its outcome.
    pub fn cancel(&self, queue: &str, id: &str) -> Result<()> {
        let mut queues = self.lock();
        let mut trees = queues.suspended.get_mut(&Queue::new(queue)?).into_iter().flatten();
        let tree = trees.find(|tree| tree.report().id == id);
        tree.ok_or_else(|| Error::not_found(format!("job {id} is not suspended"))).map(Tree::cancel)
    }

    /// Replays what `ackline job export` has written. It is an error unless the handler takes the same path. No step runs.
    pub async fn replay(&self, handlers: &Handlers, export: &str) -> Result<()> {
        Tree::check(routes(handlers)?, Export::parse(export)?).await?.map_err(Error::other)
    }

    /// Gives `None` for a workflow that waits for a signal, and for a job that disables its key.
    async fn run_to_end(&self, queue: &Queue, mut tree: Tree) -> Result<Option<Outcome>> {
        loop {
            for signal in self.take_signals(queue, &tree.report().id) {
                tree.signal(signal.fields)?;
            }
            match (tree.advance().await?, &tree.report().outcome, tree.report().state) {
                (Some(reports), ..) => {
                    let follow_ups = reports.iter().flat_map(|report| &report.follow_ups);
                    follow_ups.for_each(|(queue, fields)| _ = self.add(queue, fields));
                    let mut queues = self.lock();
                    queues.has_crashed |= queues.crash_at > Some(0) && tree.is_past_crash();
                }
                (_, Some(outcome), _) => return Outcome::from_json(&outcome.to_json()).map(Some),
                (.., Standing::Retrying | Standing::Snoozed) => tree.resume(),
                (.., Standing::Held) => return Ok(None),
                _ => {
                    self.lock().suspended.entry(queue.clone()).or_default().push(tree);
                    return Ok(None);
                }
            }
        }
    }

    fn take_signals(&self, queue: &Queue, id: &str) -> VecDeque<RawEntry> {
        let mut queues = self.lock();
        let (waiting, signals);
        waiting = queues.waiting.entry(queue.clone()).or_default();
        (signals, *waiting) =
            waiting.drain(..).partition(|it| it.get(signal::JOB) == Some(id.as_bytes()));
        signals
    }

    fn add(&self, queue: &Queue, fields: &[Field]) -> Enqueued {
        let mut queues = self.lock();
        let entry = RawEntry { id: queues.next_id(), fields: fields.to_vec(), withheld: None };
        let (id, entry_id) = (entry.job_id(), entry.id.to_string());
        let replaces = parse(entry.clone()).is_ok_and(|job| job.replacement.is_some());
        let duplicate = !queues.taken_ids.insert((queue.clone(), id.clone())) && !replaces;
        if let Some(waiting) = queues.waiting.get_mut(queue).filter(|_| replaces) {
            waiting
                .retain(|earlier| earlier.job_id() != id || earlier.get("after_batch").is_some());
        }
        if !duplicate {
            queues.waiting.entry(queue.clone()).or_default().push_back(entry);
        }
        Enqueued { id, entry_id, duplicate, durability: None }
    }

    fn take(&self, queue: &Queue) -> Option<RawEntry> {
        let mut queues = self.lock();
        let waiting = queues.waiting.get_mut(queue)?;
        // Signals stay until their workflow takes them.
        waiting.remove(waiting.iter().position(|entry| entry.get(signal::NAME).is_none())?)
    }

    fn waiting(&self, queue: &str) -> Result<VecDeque<RawEntry>> {
        Ok(self.lock().waiting.get(&Queue::new(queue)?).cloned().unwrap_or_default())
    }

    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queues {
    fn next_id(&mut self) -> EntryId {
        self.added += 1;
        EntryId { ms: jiff::Timestamp::now().as_millisecond().unsigned_abs(), seq: self.added }
    }
}

fn parse(entry: RawEntry) -> Result<Entry> {
    entry.parse(LARGEST_VALUE).map_err(|invalid| Error::invalid(invalid.reason))
}

fn routes(handlers: &Handlers) -> Result<Arc<Routes>> {
    handlers.clone().into_routes(&Rules::default()).map(Arc::new)
}
