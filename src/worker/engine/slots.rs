//! The runs that take up a worker's slots and memory, and the stages by which each is stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::events::{Action, PartitionId, RunId};
use crate::job::verdict::Stop;
use crate::store::fence::Fence;
use crate::store::workers::exchange::Suspects;

/// A task that is still there this long after being aborted is blocking its thread.
const ABORT_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub(super) struct Occupant {
    pub partition: PartitionId,
    pub fence: Fence,
    pub size: usize,
    /// For a suspect, its group.
    pub group: Option<u32>,
    pub kill_after: Duration,
    pub started_at: Instant,
}

struct TimedRun {
    occupant: Occupant,
    stage: Stage,
    stop: Option<Stop>,
    /// When it moves to the next stage.
    deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    Asked,
    Forced,
    /// It is settled without its handler, which keeps its slot until it ends.
    GivenUp,
}

pub(super) struct Slots {
    capacity: usize,
    max_bytes: usize,
    bytes: usize,
    runs: FxHashMap<RunId, TimedRun>,
    deadlines: BTreeSet<(Instant, RunId)>,
    suspects: BTreeMap<RunId, u32>,
    reclaimed: usize,
    started: u64,
    stuck: usize,
}

impl Slots {
    pub fn new(capacity: usize, max_bytes: usize) -> Self {
        Self {
            capacity,
            max_bytes,
            bytes: 0,
            runs: FxHashMap::default(),
            deadlines: BTreeSet::new(),
            suspects: BTreeMap::new(),
            reclaimed: 0,
            started: 0,
            stuck: 0,
        }
    }

    pub fn busy(&self) -> usize {
        self.runs.len()
    }

    pub fn stuck(&self) -> usize {
        self.stuck
    }

    pub fn started(&self) -> u64 {
        self.started
    }

    pub fn runs_reclaimed_job(&self) -> bool {
        self.reclaimed > 0
    }

    /// None is free while the memory for payloads is used up.
    pub fn free(&self) -> usize {
        if self.free_bytes() == 0 { 0 } else { self.capacity - self.runs.len() }
    }

    pub fn free_bytes(&self) -> usize {
        self.max_bytes.saturating_sub(self.bytes)
    }

    pub fn suspects(&self) -> Suspects {
        Suspects { running: self.suspects.len(), group: self.suspects.values().copied().min() }
    }

    /// Whether a suspect of this group may run beside those that are running.
    pub fn admits_suspect(&self, group: u32) -> bool {
        let Suspects { running, group: least } = self.suspects();
        running < least.map_or(group, |least| least.min(group)) as usize
    }

    pub fn occupy(&mut self, occupant: Occupant, deadline: Instant) -> RunId {
        self.started += 1;
        let id = self.started;
        self.bytes += occupant.size;
        self.reclaimed += usize::from(occupant.fence.crashes() > 0);
        self.suspects.extend(occupant.group.map(|group| (id, group)));
        self.deadlines.insert((deadline, id));
        self.runs.insert(id, TimedRun { occupant, stage: Stage::Running, stop: None, deadline });
        id
    }

    /// Gives the run, and why it was asked to stop. It frees the slot, unless the run was given up on.
    pub fn end(&mut self, id: RunId) -> Option<(Occupant, Option<Stop>)> {
        let run = self.runs.get(&id)?;
        let ended = (run.occupant, run.stop);
        match run.stage {
            Stage::GivenUp => self.stuck += 1,
            _ => self.vacate(id),
        }
        Some(ended)
    }

    pub fn unblock(&mut self, id: RunId) {
        self.stuck -= 1;
        self.vacate(id);
    }

    fn vacate(&mut self, id: RunId) {
        if let Some(run) = self.runs.remove(&id) {
            self.deadlines.remove(&(run.deadline, id));
            self.suspects.remove(&id);
            self.bytes -= run.occupant.size;
            self.reclaimed -= usize::from(run.occupant.fence.crashes() > 0);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|first| first.0)
    }

    pub fn enforce_deadlines<J>(&mut self, now: Instant, actions: &mut Vec<Action<J>>) {
        while let Some(&(_, id)) = self.deadlines.first().filter(|first| first.0 <= now) {
            self.deadlines.pop_first();
            let Some(run) = self.runs.get_mut(&id) else { continue };
            match run.stage {
                Stage::Running => self.ask_to_stop(now, id, Stop::Timeout, actions),
                Stage::Asked => self.force(now, id, actions),
                Stage::Forced | Stage::GivenUp => {
                    run.stage = Stage::GivenUp;
                    actions.push(Action::GiveUp(id));
                }
            }
        }
    }

    pub fn ask_to_stop<J>(
        &mut self,
        now: Instant,
        id: RunId,
        why: Stop,
        actions: &mut Vec<Action<J>>,
    ) {
        if let Some(run) = self.runs.get_mut(&id).filter(|run| run.stop < Some(why)) {
            run.stop = Some(why);
            actions.push(Action::AskToStop { run: id, why });
            let deadline = now + run.occupant.kill_after;
            self.move_to(id, Stage::Asked, deadline);
        }
    }

    /// For a shutdown.
    pub fn stop_all<J>(&mut self, now: Instant, by_force: bool, actions: &mut Vec<Action<J>>) {
        for id in BTreeSet::from_iter(self.runs.keys().copied()) {
            self.ask_to_stop(now, id, Stop::Shutdown, actions);
            if by_force {
                self.force(now, id, actions);
            }
        }
    }

    fn force<J>(&mut self, now: Instant, id: RunId, actions: &mut Vec<Action<J>>) {
        if self.move_to(id, Stage::Forced, now + ABORT_WAIT) {
            actions.push(Action::Abort(id));
        }
    }

    fn move_to(&mut self, id: RunId, stage: Stage, deadline: Instant) -> bool {
        let Some(run) = self.runs.get_mut(&id).filter(|run| run.stage < stage) else {
            return false;
        };
        self.deadlines.remove(&(run.deadline, id));
        (run.stage, run.deadline) = (stage, deadline);
        self.deadlines.insert((deadline, id))
    }
}
