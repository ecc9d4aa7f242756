//! The loop that owns a worker's state. It never waits on Redis or on a handler: those run as
//! tasks, and report back with events.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::control::{Control, Vitals};
use super::exchanged::Exchanged;
use super::fetch::Flight;
use super::heartbeat::{Beaten, Heartbeat};
use super::lane::Lane;
use super::launch::Launch;
use super::observe::{Observer, Subject};
use super::run::{Run, RunId};
use super::settings::Settings;
use super::shutdown::Shutdown;
use crate::error::Result;
use crate::job::verdict::Ending;
use crate::store::Store;

/// Events handled before the engine looks at its timers and tasks again.
const EVENT_BATCH: usize = 1024;

pub(super) type Events = mpsc::UnboundedSender<Event>;

pub(super) enum Event {
    NewEntry(usize),
    WakeUp(usize),
    Ended(RunId, Ending),
    Exchanged(Box<Exchanged>),
    Beaten(Beaten),
    /// Whether every queue was empty.
    Surveyed(bool),
}

pub(super) struct Engine {
    pub settings: Settings,
    pub control: Control,
    pub handlers_runtime: Handle,
    pub events: Events,
    /// The connection for exchanges.
    pub link: Store,
    /// Those that are on their way: two at most.
    pub in_flight: Vec<Flight>,
    /// One has been made ready, and is not on its way yet.
    pub has_sent: bool,
    /// Runs that have yet to be handed to the handlers' runtime.
    pub launches: Vec<Launch>,
    /// The lanes that the current round has yet to visit only to settle.
    pub round: Vec<usize>,
    pub lanes: Vec<Lane>,
    pub runs: FxHashMap<RunId, Run>,
    pub deadlines: BTreeSet<(Instant, RunId)>,
    /// How many runs have started. It numbers them too.
    pub started: u64,
    pub suspect: Option<RunId>,
    /// Runs that were settled while their handler still blocks a thread.
    pub stuck: usize,
    pub suspended: bool,
    pub heartbeat: Heartbeat,
    pub shutdown: Shutdown,
    /// Redis's time in its last reply, and when that arrived.
    pub clock: (u64, Instant),
}

impl Engine {
    pub async fn run(
        settings: Settings,
        control: Control,
        handlers_runtime: Handle,
        end_at: Option<Instant>,
        memory_full: bool,
    ) -> Result<()> {
        let (events, mut inbox) = mpsc::unbounded_channel();
        let mut orders = control.orders();
        let mut engine = Self {
            lanes: (0..settings.queues.len())
                .map(|index| Lane::open(index, &settings, &events, memory_full))
                .collect(),
            link: settings.store.dedicated(),
            heartbeat: Heartbeat::new(&settings),
            shutdown: Shutdown::new(end_at),
            in_flight: Vec::new(),
            has_sent: false,
            launches: Vec::new(),
            round: Vec::new(),
            runs: FxHashMap::default(),
            deadlines: BTreeSet::new(),
            started: 0,
            suspect: None,
            stuck: 0,
            suspended: false,
            clock: (0, Instant::now()),
            settings,
            control,
            handlers_runtime,
            events,
        };
        engine.obey(*orders.borrow_and_update());
        let (mut batch, mut alarm) = (Vec::new(), std::pin::pin!(sleep_until(Instant::now())));
        let most_events = engine.half_of_slots().min(EVENT_BATCH);
        while let Some(next) = engine.act() {
            if std::mem::take(&mut engine.has_sent) && !inbox.is_empty() {
                // So that Redis works on the exchange while the other events are handled.
                tokio::task::yield_now().await;
            }
            if next != alarm.deadline() {
                alarm.as_mut().reset(next);
            }
            tokio::select! {
                biased;
                Ok(()) = orders.changed() => engine.obey(*orders.borrow_and_update()),
                _ = inbox.recv_many(&mut batch, most_events) => batch.drain(..).for_each(|event| engine.handle(event)),
                () = &mut alarm => {}
            }
        }
        engine.leave().await
    }

    /// Does all that is due, and gives when to look again. `None` means that the work is over.
    fn act(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.launch();
        self.advance_shutdown(now);
        self.enforce_deadlines(now);
        self.beat(now);
        self.exchange(now);
        self.survey(now);
        *self.control.vitals() = Vitals {
            turned_at: Some(now.into_std()),
            reaches_redis: self.heartbeat.answered && self.lanes.iter().all(|lane| !lane.in_doubt),
            ending: self.shutdown.has_begun(),
            stuck: self.stuck,
            slots: (self.runs.len(), self.settings.options.concurrency),
        };
        if self.is_done(now) {
            return None;
        }
        let timers = [
            self.deadlines.first().map(|first| first.0),
            self.heartbeat.due,
            self.shutdown.next_step(now),
        ];
        let retries = self.lanes.iter().flat_map(|lane| [lane.retry_at, lane.reopens_at]);
        Some(
            timers
                .into_iter()
                .chain(retries)
                .flatten()
                .min()
                .unwrap_or(now + Duration::from_secs(1)),
        )
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::NewEntry(lane) => {
                self.lanes[lane].watcher.woke = true;
                self.wake(lane);
            }
            Event::WakeUp(lane) => self.wake(lane),
            Event::Ended(run, ending) => self.on_ended(run, ending),
            Event::Exchanged(exchanged) => self.on_exchanged(*exchanged),
            Event::Beaten(beaten) => self.on_beaten(beaten),
            Event::Surveyed(empty) => self.on_surveyed(empty),
        }
    }

    /// Runs a call to Redis beside the loop.
    pub fn spawn(&self, task: impl Future<Output = Event> + Send + 'static) {
        let events = self.events.clone();
        tokio::spawn(async move { _ = events.send(task.await) });
    }

    /// Tells the metrics about a job, if there are any.
    pub fn observe(
        &self,
        lane: usize,
        job_type: Option<&str>,
        tell: impl FnOnce(&dyn Observer, Subject),
    ) {
        if let Some(observer) = &self.settings.options.observer {
            let declared = job_type.is_some_and(|job_type| self.settings.routes.declares(job_type));
            tell(
                &**observer,
                Subject { queue: self.lanes[lane].site.queue.as_str(), job_type, declared },
            );
        }
    }

    /// The time on Redis's clock. The worker's own wall clock is never used.
    pub fn redis_now(&self) -> u64 {
        self.clock.0 + self.clock.1.elapsed().as_millis() as u64
    }
}
