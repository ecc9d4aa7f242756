//! One run of a workflow's code. It starts from the top, and the journal answers for what earlier runs have done.
//!
//! This is a state machine with no I/O and no clock. The code gets one answer at a time, and only when it has done all
//! it can with the last. Answers are stored in that order, so a replay interleaves branches as the first run did.
//! Nothing new begins until the run has asked for everything that is stored.

mod cancelling;
mod deciding;
mod ending;
mod going_on;
mod requests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

pub(crate) use self::ending::Conclusion;
use super::children::Child;
use super::fingerprint::Matcher;
use super::lingering::Lingering;
use super::path::Path;
use super::request::Answer;
use super::steps::{Step, Steps};
use super::sync::{News, Suspension, Watch, Writes};
use super::waits::{Asked, Wait, Waits};
use super::writer::{Writer, over_the_size};
use crate::job::Field;
use crate::job::entry::Entry;
use crate::job::parent::Slot;
use crate::job::verdict::{Failure, FailureKind};

/// What the caller has to do next.
#[derive(Debug)]
pub(crate) enum Action {
    Answer(u64, Answer),
    /// Store what is pending, and bring news.
    Sync,
    ReadChildren(Vec<Slot>),
    /// Wait for the code, but no longer than until this time.
    Wait(Option<u64>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Live,
    /// The job has been cancelled. Its code comes back to where it was, to learn what it has to clean up.
    Cancelled,
    CleaningUp,
    /// A test checks the code against a journal.
    Check,
}

/// It is `None` once something has changed, and there may be more to decide.
type Decision = super::Result<Option<Action>>;

/// An answer whose place in the order is fixed.
enum Queued {
    Answer(u64, Answer),
    /// With the index of its choice, and a signal's payload.
    Ended(Wait, usize, String),
}

/// A request that the journal has nothing for.
enum New {
    Step(Step),
    Wait(Asked),
    /// It continues as new, with these fields.
    Generation(u64, Vec<Field>),
    CleanUp(u64, Option<String>),
}

pub(crate) struct Replay {
    pub writer: Writer,
    mode: Mode,
    path: Path,
    matcher: Matcher,
    lingering: Lingering,
    /// As [`Tries`](super::journal::Tries) has it.
    retried_at: u64,

    /// Answers that need no order.
    outgoing: VecDeque<(u64, Answer)>,
    patches: VecDeque<(u64, String)>,
    queued: BTreeMap<u32, Queued>,
    new: VecDeque<New>,
    steps: Steps,
    waits: Waits,
    /// Children that have been read, and not yet passed on.
    children: HashMap<Slot, Child>,
    has_read_children: bool,
    /// Failures, which are stored only if the workflow goes on from them.
    failures: Writes,
    /// One of those has used up its step's own attempts.
    has_final_failure: bool,

    answers_given: u64,
    is_idle: bool,
    /// Some of it waits for something outside the workflow.
    is_busy: bool,
    has_clean_up: bool,
    /// The requests that the code cannot go on without.
    blocking: HashSet<u64>,
    has_branches: bool,
    /// When the code last asked for something or got an answer.
    active_at: u64,
    /// It has waited in vain for the code to follow the stored order.
    is_out_of_order: bool,

    news: News,
    /// When that came, on the run's clock.
    synced_at: u64,
    has_to_sync: bool,
    /// No step may start, for this reason.
    stop: Option<Failure>,
    /// The run ends with this, whatever the code says.
    fault: Option<Failure>,
    suspension: Suspension,
}

impl Queued {
    fn request(&self) -> u64 {
        match self {
            Self::Answer(request, _) | Self::Ended(Wait { request, .. }, ..) => *request,
        }
    }
}

impl New {
    fn request(&self) -> u64 {
        match self {
            Self::Step(Step { request, .. })
            | Self::Wait(Asked { request, .. })
            | Self::Generation(request, _)
            | Self::CleanUp(request, _) => *request,
        }
    }
}

impl Replay {
    /// A long workflow may keep its slot over short waits until `lingers_until`.
    pub fn new(writer: Writer, job: &Entry, mode: Mode, lingers_until: u64) -> Self {
        Self {
            mode,
            path: Path::new(&writer.journal),
            matcher: Matcher::default(),
            lingering: Lingering::new(&writer, lingers_until),
            retried_at: job.record.replayed_at.unwrap_or(0),
            outgoing: VecDeque::new(),
            patches: VecDeque::new(),
            queued: BTreeMap::new(),
            new: VecDeque::new(),
            steps: Steps::default(),
            waits: Waits::default(),
            children: HashMap::new(),
            has_read_children: false,
            failures: Writes::default(),
            has_final_failure: false,
            answers_given: 0,
            is_idle: false,
            is_busy: false,
            has_clean_up: false,
            blocking: HashSet::new(),
            has_branches: false,
            active_at: 0,
            is_out_of_order: false,
            news: News::default(),
            synced_at: 0,
            has_to_sync: false,
            stop: None,
            fault: None,
            suspension: Suspension::default(),
            writer,
        }
    }

    pub fn next(&mut self, now: u64) -> Action {
        loop {
            if std::mem::take(&mut self.has_to_sync) {
                return Action::Sync;
            } else if self.fault.is_some() {
                self.suspend_all();
            }
            if let Some((request, answer)) = self.outgoing.pop_front() {
                self.blocking.remove(&request);
                (self.answers_given, self.is_idle, self.active_at) =
                    (self.answers_given + 1, false, now);
                return Action::Answer(request, answer);
            } else if self.fault.is_some() || !self.is_idle && self.blocking.is_empty() {
                return Action::Wait(None);
            }
            match self.decide(now) {
                Ok(Some(action)) => return action,
                Ok(None) => {}
                Err(why) => self.halt(Failure::permanent(why)),
            }
        }
    }

    /// Makes the run end with this failure. The first one counts.
    pub fn halt(&mut self, failure: Failure) {
        self.fault.get_or_insert(failure);
    }

    /// The run has been told to stop, so no further step starts.
    pub fn stop(&mut self) {
        self.stop.get_or_insert_with(|| {
            Failure::new(FailureKind::Interrupted, "no further step was started")
        });
    }

    pub fn stop_lingering(&mut self) {
        self.lingering.until = 0;
    }

    pub fn watch(&self) -> Watch {
        self.waits.watch()
    }

    pub fn learn(&mut self, watch: Watch, mut news: News, now: u64) {
        let changed = self.waits.learn(watch, &mut news);
        self.children.retain(|slot, _| !changed.contains(&slot.group));
        if news.is_cancelled {
            self.stop = Some(Failure::cancelled());
        }
        if news.has_overflow {
            self.halt(Failure::permanent(over_the_size()));
        }
        (self.news, self.synced_at) = (news, now);
    }

    pub fn learn_children(&mut self, slots: Vec<Slot>, children: Vec<Child>) {
        self.children.extend(slots.into_iter().zip(children));
    }

    /// The workflow goes on, so the failures that it has seen are final.
    fn keep_failures(&mut self) -> super::Result<()> {
        let mut failures = std::mem::take(&mut self.failures);
        for (field, value) in std::mem::take(&mut failures.fields) {
            self.writer.set(field, value)?;
        }
        self.writer.pending.append(failures);
        self.has_final_failure = false;
        Ok(())
    }

    fn suspend_all(&mut self) {
        let requests = (std::mem::take(&mut self.queued).into_values().map(|it| it.request()))
            .chain(self.patches.drain(..).map(|(request, _)| request))
            .chain(self.new.drain(..).map(|new| new.request()))
            .chain(self.steps.abandon())
            .chain(self.waits.open.drain(..).map(|wait| wait.request));
        self.outgoing.extend(requests.map(|request| (request, Answer::Suspended)));
    }
}
