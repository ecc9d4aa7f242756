//! The engine itself, which shares the worker's slots among its partitions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::dispatch::Dispatch;
use super::events::{
    Action, Config, Delivery, End, Event, PartitionId, Plan, RunId, Status, Ticket,
};
use super::health::Health;
use super::leases::Arrival;
use super::partition::{Partition, Room};
use super::shutdown::Shutdown;
use super::slots::{Occupant, Slots};
use crate::job::next::CRASHES_TO_SUSPECT;
use crate::job::verdict::Stop;
use crate::store::workers::exchange::Report;
use crate::store::workers::lease::Renewal;
use crate::store::workers::settlement::Settlement;

const LONGEST_BEAT_GAP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Beat,
    Retry,
    Reopen,
}

pub(crate) struct Engine<J> {
    config: Config,
    partitions: Vec<Partition<J>>,
    slots: Slots,
    dispatch: Dispatch,
    shutdown: Shutdown,
    health: Health,
    is_suspended: bool,
    timers: BTreeSet<(Instant, PartitionId, Timer)>,
    /// The partitions that are at a limit which they share with others.
    at_shared_limit: BTreeSet<PartitionId>,
    unreachable: BTreeSet<PartitionId>,
    chance: fastrand::Rng,
    actions: Vec<Action<J>>,
}

impl<J> Engine<J> {
    pub fn new(now: Instant, config: Config) -> Self {
        let all = 0..config.weights.len();
        Self {
            partitions: all.clone().map(Partition::new).collect(),
            slots: Slots::new(config.concurrency, config.payload_memory),
            dispatch: Dispatch::new(&config),
            shutdown: Shutdown::new(config.end_at),
            health: Health::default(),
            is_suspended: false,
            timers: all.clone().map(|id| (now, id, Timer::Beat)).collect(),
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
        self.shutdown.advance(now, &self.config, &mut self.slots, &mut self.actions);
        self.slots.enforce_deadlines(now, &mut self.actions);
        self.run_timers(now);
        let room = Room {
            slots: self.free_slots(),
            bytes: self.slots.free_bytes(),
            suspects: self.slots.suspects(),
        };
        self.dispatch.send(
            now,
            &mut self.partitions,
            (room, self.slots.busy() > 0),
            &mut self.actions,
        );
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
        self.slots.busy() == self.slots.stuck() && self.dispatch.is_quiet(&self.partitions)
    }

    /// How many more jobs may start.
    fn free_slots(&self) -> usize {
        if self.is_suspended || self.shutdown.has_begun() {
            return 0;
        }
        let left =
            self.config.max_jobs.map_or(u64::MAX, |max| max.saturating_sub(self.slots.started()));
        self.slots.free().min(self.health.allowance()).min(left.try_into().unwrap_or(usize::MAX))
    }

    fn handle(&mut self, now: Instant, event: Event<J>) {
        match event {
            Event::Ordered(orders) => {
                self.is_suspended = orders.suspended || orders.lacks_handlers;
                self.shutdown.obey(now, orders, &self.config, &mut self.actions);
            }
            Event::Woken(id) => self.wake(id),
            Event::Exchanged { ticket, settlements, reply } => {
                match reply {
                    Some(reply) => self.on_reply(now, ticket, &settlements, reply),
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

    fn wake(&mut self, id: PartitionId) {
        self.dispatch.mark_ready(id);
        if self.partitions[id].is_in_line() {
            self.dispatch.mark_called(id);
        }
    }

    fn note_reach(&mut self, id: PartitionId) {
        match self.partitions[id].reaches_redis() {
            true => self.unreachable.remove(&id),
            false => self.unreachable.insert(id),
        };
    }

    fn backoff(&mut self, failures: u32) -> Duration {
        let least = 25 << failures.saturating_sub(1).min(4);
        Duration::from_millis(self.chance.u64(least..2 * least))
    }

    fn run_timers(&mut self, now: Instant) {
        while let Some(&(_, id, timer)) = self.timers.first().filter(|first| first.0 <= now) {
            self.timers.pop_first();
            match timer {
                Timer::Beat => {
                    let has_room = self.free_slots() > 0;
                    self.actions.push(self.partitions[id].beat(now, has_room));
                }
                Timer::Retry => self.partitions[id].end_backoff(),
                Timer::Reopen => self.wake(id),
            }
        }
    }

    fn on_renewed(&mut self, now: Instant, id: PartitionId, renewal: Option<Renewal>) {
        let gap = (self.config.lease / 4).min(LONGEST_BEAT_GAP);
        let next = match renewal {
            None => {
                let Some((sent_at, failures)) = self.partitions[id].on_beat_failed() else {
                    return;
                };
                (sent_at + gap).min(now + self.backoff(failures))
            }
            Some(renewal) => {
                let Some((sent_at, stops, asks)) = self.partitions[id].on_renewed(&renewal) else {
                    return;
                };
                for (run, why) in stops {
                    self.slots.ask_to_stop(now, run, why, &mut self.actions);
                }
                if asks {
                    self.wake(id);
                }
                // The jitter spreads many partitions' heartbeats out, so that none waits behind the others.
                sent_at + gap.mul_f64(1.0 - self.chance.f64() / 8.0)
            }
        };
        self.timers.insert((next, id, Timer::Beat));
    }

    fn on_failure(
        &mut self,
        now: Instant,
        Ticket { partition: id, number }: Ticket,
        settlements: Vec<Settlement>,
    ) {
        self.partitions[id].on_failure(number, settlements);
        self.dispatch.mark_ready(id);
        let wait = self.backoff(self.partitions[id].exchanges().failures());
        self.timers.insert((now + wait, id, Timer::Retry));
    }

    fn on_reply(
        &mut self,
        now: Instant,
        ticket: Ticket,
        settlements: &[Settlement],
        (report, jobs): (Report, Vec<Delivery<J>>),
    ) {
        let (id, times) = (ticket.partition, (now, self.config.lease));
        let partition = &mut self.partitions[id];
        let Some(landing) = partition.on_reply(times, ticket.number, settlements, (&report, &jobs))
        else {
            return;
        };
        match partition.is_at_limit() && partition.is_shared() {
            true => self.at_shared_limit.insert(id),
            false => self.at_shared_limit.remove(&id),
        };
        if landing.is_ready == Some(true) {
            self.dispatch.mark_ready(id);
        }
        if landing.was_fetch {
            self.dispatch.on_fetched(
                id,
                jobs.len(),
                self.partitions[id].linger().map(|linger| now + linger),
            );
        }
        self.timers.extend(landing.reopens_in.map(|wait| (now + wait, id, Timer::Reopen)));
        self.actions
            .extend(landing.interest.map(|interest| Action::Watch { partition: id, interest }));
        for delivery in jobs {
            self.on_delivery(now, id, delivery, landing.is_stale);
        }
    }

    fn on_delivery(
        &mut self,
        now: Instant,
        id: PartitionId,
        delivery: Delivery<J>,
        is_stale: bool,
    ) {
        let Delivery { fence, group, size, plan, .. } =
            match self.partitions[id].arrive(delivery, is_stale) {
                Arrival::New(delivery) => delivery,
                Arrival::Displaces(run) => {
                    return self.slots.ask_to_stop(now, run, Stop::Lost, &mut self.actions);
                }
                Arrival::Known => return,
            };
        let group = Some(group).filter(|_| fence.crashes() >= CRASHES_TO_SUSPECT);
        let may_start = !is_stale
            && self.free_slots() > 0
            && group.is_none_or(|group| self.slots.admits_suspect(group));
        match plan {
            Plan::Run { job, timeout, kill_after } if may_start => {
                let occupant = Occupant { partition: id, fence, size, group, kill_after };
                let run = self.slots.occupy(occupant, now + timeout);
                self.partitions[id].start(fence, run);
                self.health.on_start(now, run);
                self.actions.push(Action::Start { run, job });
            }
            Plan::Run { .. } => self.set_aside(id, Settlement::hand_back(fence)),
            Plan::Settle(settlement) => self.set_aside(id, settlement),
        }
    }

    fn set_aside(&mut self, id: PartitionId, settlement: Settlement) {
        // After a suspect, there may be room for another.
        let is_suspect = settlement.fence.crashes() >= CRASHES_TO_SUSPECT;
        if self.partitions[id].set_aside(settlement) || is_suspect {
            self.dispatch.mark_ready(id);
        }
        self.dispatch.mark_active(id);
    }

    fn on_ended(&mut self, now: Instant, run: RunId, end: End) {
        let Some((Occupant { partition: id, fence, group, .. }, stop)) = self.slots.end(run) else {
            return;
        };
        if group.is_some() || self.partitions[id].is_at_limit() {
            self.dispatch.mark_ready(id);
        }
        self.at_shared_limit.iter().for_each(|sibling| self.dispatch.mark_ready(*sibling));
        match end {
            End::WorkerFault => self.health.on_fault(now),
            _ => self.health.on_end(run),
        }
        match end {
            End::Decided(settlement) if stop != Some(Stop::Lost) => {
                self.partitions[id].settle(settlement);
                self.dispatch.mark_active(id);
            }
            End::WorkerFault if stop != Some(Stop::Lost) => {
                self.set_aside(id, Settlement::hand_back(fence))
            }
            end => {
                if matches!(end, End::Decided(_)) {
                    self.actions.push(Action::Discard(id, fence.entry));
                }
                if let Some(delivery) = self.partitions[id].forget(fence.entry) {
                    self.on_delivery(now, id, delivery, false);
                }
            }
        }
    }
}
