//! The engine itself, which shares the worker's slots among its partitions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::dispatch::{Dispatch, Load};
use super::events::{Action, Config, Event, Interest, PartitionId, Status};
use super::health::Health;
use super::partition::{Partition, Room};
use super::read_ahead::ReadAhead;
use super::shutdown::Shutdown;
use super::slots::Slots;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Beat,
    Retry,
    Reopen,
}

pub(crate) struct Engine<J> {
    pub(super) config: Config,
    pub(super) partitions: Vec<Partition<J>>,
    pub(super) slots: Slots,
    pub(super) ahead: ReadAhead<J>,
    pub(super) dispatch: Dispatch,
    shutdown: Shutdown,
    pub(super) health: Health,
    is_suspended: bool,
    /// Whether the heartbeats say that the worker takes jobs.
    was_available: bool,
    pub(super) timers: BTreeSet<(Instant, PartitionId, Timer)>,
    /// The partitions that are at a limit which they share with others.
    pub(super) at_shared_limit: BTreeSet<PartitionId>,
    unreachable: BTreeSet<PartitionId>,
    pub(super) chance: fastrand::Rng,
    pub(super) actions: Vec<Action<J>>,
}

/// A thousand partitions are not to call Redis all at once.
fn stagger(id: PartitionId) -> Duration {
    Duration::from_millis(id as u64 / 16 * 8)
}

impl<J> Engine<J> {
    pub fn new(now: Instant, config: Config) -> Self {
        let all = 0..config.weights.len();
        Self {
            partitions: all.clone().map(Partition::new).collect(),
            slots: Slots::new(config.concurrency, config.payload_memory),
            ahead: ReadAhead::new(),
            dispatch: Dispatch::new(&config),
            shutdown: Shutdown::new(config.end_at),
            health: Health::default(),
            is_suspended: false,
            was_available: true,
            timers: all.clone().map(|id| (now + stagger(id), id, Timer::Beat)).collect(),
            at_shared_limit: BTreeSet::new(),
            unreachable: all.collect(),
            chance: fastrand::Rng::with_seed(config.seed),
            actions: Vec::new(),
            config,
        }
    }

    /// Takes in what has happened, and gives what is to be done. It is due again at
    /// [`Engine::next_deadline`], with or without events.
    pub fn step(
        &mut self,
        now: Instant,
        events: impl IntoIterator<Item = Event<J>>,
    ) -> Vec<Action<J>> {
        events.into_iter().for_each(|event| self.handle(now, event));
        self.health.advance(now);
        self.start_read_ahead(now);
        self.shutdown.advance(now, &self.config, &mut self.slots, &mut self.actions);
        self.slots.enforce_deadlines(now, &mut self.actions);
        self.spread_news(now);
        self.run_timers(now);
        if !self.may_read_ahead() {
            self.return_read_ahead(now);
        }
        let capacity = self.capacity(now);
        self.dispatch.send(now, &mut self.partitions, capacity, &mut self.actions);
        if self.config.stop_when_empty && self.is_idle() {
            self.shutdown.survey(&mut self.actions);
        }
        std::mem::take(&mut self.actions)
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let sending = self.dispatch.next_deadline(now, &self.partitions);
        let timer = self.timers.first().map(|first| first.0);
        let parts = [
            self.slots.next_deadline(),
            self.shutdown.next_deadline(),
            self.health.next_deadline(),
            self.ahead.deadline(),
        ];
        parts.into_iter().chain([timer, sending]).flatten().min()
    }

    pub fn status(&self) -> Status {
        Status {
            reaches_redis: self.unreachable.is_empty(),
            is_ending: self.shutdown.has_begun(),
            is_suspended: self.is_suspended,
            is_impaired: self.health.is_impaired(),
            busy: self.slots.busy(),
            stuck: self.slots.stuck(),
        }
    }

    /// Once the work is over, until when the worker may go on telling Redis so.
    pub fn leave_by(&self, now: Instant) -> Option<Instant> {
        let is_over =
            self.shutdown.has_begun() && (self.is_idle() || self.shutdown.is_overdue(now));
        is_over.then(|| self.shutdown.leave_by(now))
    }

    pub fn leases(&self, partition: PartitionId) -> usize {
        self.partitions[partition].leases()
    }

    /// The most events worth handling in one step. After that, it pays to send an exchange.
    pub fn batch_size(&self) -> usize {
        self.dispatch.batch_size()
    }

    fn is_idle(&self) -> bool {
        self.slots.busy() == self.slots.stuck()
            && self.ahead.is_empty()
            && self.dispatch.is_quiet(&self.partitions)
    }

    pub(super) fn takes_jobs(&self) -> bool {
        !self.is_suspended && !self.shutdown.has_begun()
    }

    /// How many more jobs `max_jobs` allows.
    fn jobs_left(&self) -> usize {
        let left =
            self.config.max_jobs.map_or(u64::MAX, |max| max.saturating_sub(self.slots.started()));
        left.try_into().unwrap_or(usize::MAX)
    }

    /// How many more jobs may start.
    pub(super) fn free_slots(&self) -> usize {
        let free = self.slots.free().min(self.health.allowance()).min(self.jobs_left());
        if self.takes_jobs() { free } else { 0 }
    }

    fn capacity(&self, now: Instant) -> (Room, Load) {
        let slots = self.free_slots();
        let bytes = self.slots.free_bytes().saturating_sub(self.ahead.bytes());
        let allowance = match self.may_read_ahead() && bytes > 0 {
            true => self.ahead.allowance(now).min(self.jobs_left() - slots),
            false => 0,
        };
        let ahead = allowance.saturating_sub(self.ahead.len());
        let patience = (!self.ahead.is_empty()).then(|| self.ahead.horizon());
        let load = Load { is_busy: self.slots.busy() > 0, allowance, patience };
        (Room { slots, ahead, bytes, suspects: self.slots.suspects() }, load)
    }

    fn handle(&mut self, now: Instant, event: Event<J>) {
        match event {
            Event::Ordered(orders) => {
                self.is_suspended = orders.suspended || orders.lacks_handlers;
                self.shutdown.obey(now, orders, &self.config, &mut self.actions);
            }
            Event::Woken(id) => {
                self.resume_beats(now, id);
                self.wake(id);
            }
            Event::Promoted(id, after) => {
                if self.free_slots() > 0 && self.partitions[id].become_watcher() {
                    let interest = Interest::JobsAfter(after);
                    self.actions.push(Action::Watch { partition: id, interest });
                } else {
                    self.wake(id);
                }
            }
            Event::Exchanged { ticket, settlements, reply } => {
                match reply {
                    Some(reply) => self.on_reply(now, ticket, &settlements, *reply),
                    None => self.on_failure(now, ticket, settlements),
                }
                self.note_reach(ticket.partition);
            }
            Event::Renewed { ticket, renewal } => {
                if self.partitions[ticket.partition].awaits_beat(ticket.number) {
                    self.on_renewed(now, ticket.partition, renewal);
                    self.note_reach(ticket.partition);
                }
            }
            Event::Ended(run, end) => self.on_ended(now, run, end),
            Event::Unblocked(run) => self.slots.unblock(run),
            Event::Surveyed(is_empty) => {
                self.shutdown.on_surveyed(now, is_empty && self.is_idle(), &mut self.actions);
            }
        }
    }

    pub(super) fn wake(&mut self, id: PartitionId) {
        self.dispatch.mark_ready(id);
        if self.partitions[id].is_in_line() {
            self.dispatch.mark_called(id);
        }
    }

    pub(super) fn resume_beats(&mut self, now: Instant, id: PartitionId) {
        if let Some(until) = self.partitions[id].stop_resting() {
            self.timers.remove(&(until, id, Timer::Beat));
            self.timers.insert((now, id, Timer::Beat));
        }
    }

    /// Operators see on each queue whether the worker takes jobs, also where its heartbeats rest.
    fn spread_news(&mut self, now: Instant) {
        let is_available = self.takes_jobs() && !self.health.is_impaired();
        if std::mem::replace(&mut self.was_available, is_available) != is_available {
            for id in 0..self.partitions.len() {
                self.partitions[id].note_news();
                self.resume_beats(now + stagger(id), id);
            }
        }
    }

    fn note_reach(&mut self, id: PartitionId) {
        match self.partitions[id].reaches_redis() {
            true => self.unreachable.remove(&id),
            false => self.unreachable.insert(id),
        };
    }

    fn run_timers(&mut self, now: Instant) {
        while let Some(&(_, id, timer)) = self.timers.first().filter(|first| first.0 <= now) {
            self.timers.pop_first();
            match timer {
                Timer::Beat => {
                    let has_room = self.free_slots() > 0;
                    self.actions.push(self.partitions[id].beat(now, has_room, self.config.rest));
                }
                Timer::Retry => self.partitions[id].end_backoff(),
                Timer::Reopen => self.wake(id),
            }
        }
    }
}
