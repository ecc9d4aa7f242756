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

mod running;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use crate::handler::QueueContext;
use crate::handler::session::MemoryJournals;
use crate::job::entry::{Entry, Field, LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::policy::Rules;
use crate::job::record::{BatchTotals, Record};
use crate::job::signal;
use crate::store::Store;
use crate::store::workers::lease::Note;
use crate::{
    Client, Enqueued, Error, Failure, Handlers, Job, NewJob, Outcome, Redis, Result, State,
};

const WORKER: &str = "test-kit";
/// A socket that cannot exist, so that nothing in a test reaches a real Redis by mistake.
const NO_REDIS: &str = "unix:///dev/null/test-kit";

/// Queues in memory. Clones share them.
#[derive(Clone)]
pub struct Kit {
    queues: Arc<Mutex<Queues>>,
    store: Store,
    journals: MemoryJournals,
}

#[derive(Default)]
struct Queues {
    added: u64,
    waiting: HashMap<Queue, VecDeque<RawEntry>>,
    taken_ids: HashSet<(Queue, String)>,
    /// Workflows that wait for a signal without a timeout, and the time on their clock.
    suspended: HashMap<Queue, Vec<(Entry, u64)>>,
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
        Self {
            queues: Arc::default(),
            journals: MemoryJournals::default(),
            store: Store::new(&Redis::new(NO_REDIS)).expect("the URL is fixed"),
        }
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
        let job = parse(RawEntry { id: self.lock().next_id(), fields, withheld: None })?;
        let routes = handlers.clone().into_routes(&Rules::default())?;
        let route = routes.route_of(&job).ok_or_else(|| no_handler(&job))?;
        let source = self.source(Queue::new("test")?);
        let result = self.call(route, &source, &job, job.origin.ms).await.0;
        let note = |note| {
            Some(String::from_utf8_lossy(source.memory()?.get(&(note, job.origin))?).into_owned())
        };
        let output_error =
            result.as_ref().ok().and_then(|output| output.form(route.rules.max_output).err());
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
        let (routes, source) =
            (handlers.clone().into_routes(&Rules::default())?, self.source(Queue::new(queue)?));
        let (mut outcomes, mut batches) = (Vec::new(), HashMap::new());
        let suspended = self.lock().suspended.remove(&source.queue).unwrap_or_default();
        for (job, now) in suspended {
            outcomes.extend(self.run_to_end(&routes, &source, job, now).await?);
        }
        while let Some(entry) = self.take(&source.queue) {
            let mut job = parse(entry.clone())?;
            if let Some(batch) = &job.after_batch {
                let is_member = |other: &RawEntry| other.get("batch") == Some(batch.as_bytes());
                if let Some(waiting) = self
                    .lock()
                    .waiting
                    .get_mut(&source.queue)
                    .filter(|waiting| waiting.iter().any(is_member))
                {
                    waiting.push_back(entry);
                    continue;
                }
                job =
                    parse(entry.with_record(&Record::after_batch(
                        batches.remove(batch).unwrap_or_default(),
                    )))?;
            }
            let batch = job.batch.clone();
            let now = job.origin.ms;
            let Some(outcome) = self.run_to_end(&routes, &source, job, now).await? else {
                continue;
            };
            if outcome.state != State::Succeeded {
                self.lock().taken_ids.remove(&(source.queue.clone(), outcome.id.clone()));
            }
            if let Some(batch) = batch {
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

    fn source(&self, queue: Queue) -> Arc<QueueContext> {
        Arc::new(QueueContext {
            queue,
            worker: WORKER.into(),
            store: self.store.clone(),
            max_payload: LARGEST_VALUE,
            stop_notice: Default::default(),
            notes_in_memory: Some(Mutex::default()),
            journals_in_memory: Some(self.journals.clone()),
        })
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

fn no_handler(job: &Entry) -> Error {
    Error::invalid(format!("no handler takes job {}, of type {:?}", job.id, job.job_type))
}
