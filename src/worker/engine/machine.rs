//! The engine itself, which shares the worker's slots among its partitions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::events::{
    Action, Config, Delivery, End, Event, PartitionId, Plan, RunId, Status, Ticket,
};
use super::health::Health;
use super::leases::Arrival;
use super::pace::BATCH_JOBS;
use super::partition::{Partition, Room};
use super::selection::Selection;
use super::shutdown::Shutdown;
use super::slots::{Occupant, Slots};
use crate::job::next::CRASHES_TO_SUSPECT;
use crate::job::verdict::Stop;
use crate::store::exchange::Report;
use crate::store::lease::Renewal;
use crate::store::settlement::Settlement;

const LONGEST_BEAT_GAP: Duration = Duration::from_secs(2);
/// A fetch keeps the other partitions from the slots that it is to fill, but no longer than this.
const FETCH_PATIENCE: Duration = Duration::from_millis(500);
/// The fewest jobs for which a second exchange is sent.
const MIN_OVERLAP: usize = 4;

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
    selection: Selection,
    shutdown: Shutdown,
    health: Health,
    is_suspended: bool,
    timers: BTreeSet<(Instant, PartitionId, Timer)>,
    // These sets keep a step from visiting partitions that are idle.
    /// Those that have something to tell Redis, or an exchange on its way.
    active: BTreeSet<PartitionId>,
    /// Those that were woken while in the line of idle workers, and have not acted on it.
    called: BTreeSet<PartitionId>,
    /// Those that are at a limit which they share with others.
    at_shared_limit: BTreeSet<PartitionId>,
    unreachable: BTreeSet<PartitionId>,
    /// The one that last asked for jobs.
    source: PartitionId,
    /// Until then, no exchange is sent while a job is running.
    linger_until: Option<Instant>,
    chance: fastrand::Rng,
    actions: Vec<Action<J>>,
}

impl<J> Engine<J> {
    pub fn new(now: Instant, config: Config) -> Self {
        let all = 0..config.weights.len();
        Self {
            partitions: all.clone().map(Partition::new).collect(),
            slots: Slots::new(config.concurrency, config.payload_memory),
            selection: Selection::new(config.weights.clone()),
            shutdown: Shutdown::new(config.end_at),
            health: Health::default(),
            is_suspended: false,
            timers: all.clone().map(|id| (now, id, Timer::Beat)).collect(),
            active: BTreeSet::new(),
            called: BTreeSet::new(),
            at_shared_limit: BTreeSet::new(),
            unreachable: all.collect(),
            source: 0,
            linger_until: None,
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
        self.linger_until.take_if(|until| *until <= now || self.slots.busy() == 0);
        if self.linger_until.is_none() {
            self.exchange(now);
        }
        if self.config.stop_when_empty && self.is_idle() {
            self.shutdown.survey(&mut self.actions);
        }
        std::mem::take(&mut self.actions)
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let patience = self.fetch_deadline(self.source).filter(|at| *at > now);
        let timer = self.timers.first().map(|first| first.0);
        let parts = [
            self.slots.next_deadline(),
            self.shutdown.next_deadline(),
            self.health.next_deadline(),
        ];
        parts.into_iter().chain([timer, patience, self.linger_until]).flatten().min()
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
        self.config.concurrency.div_ceil(2).max(MIN_OVERLAP)
    }

    fn is_idle(&self) -> bool {
        let is_quiet = |partition: &Partition<J>| {
            !partition.has_unsent() && partition.exchanges().in_flight().is_empty()
        };
        self.slots.busy() == self.slots.stuck()
            && self.active.iter().all(|id| is_quiet(&self.partitions[*id]))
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
        self.selection.mark_ready(id);
        if self.partitions[id].is_in_line() {
            self.called.insert(id);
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
        self.selection.mark_ready(id);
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
            self.selection.mark_ready(id);
        }
        if landing.was_fetch {
            self.selection.record_starts(id, jobs.len());
            self.linger_until = self.partitions[id].linger().map(|linger| now + linger);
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
        let Delivery { fence, group, size, plan, .. } = match self.partitions[id].arrive(delivery) {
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
            self.selection.mark_ready(id);
        }
        self.active.insert(id);
    }

    fn on_ended(&mut self, now: Instant, run: RunId, end: End) {
        let Some((Occupant { partition: id, fence, group, .. }, stop)) = self.slots.end(run) else {
            return;
        };
        if group.is_some() || self.partitions[id].is_at_limit() {
            self.selection.mark_ready(id);
        }
        self.at_shared_limit.iter().for_each(|sibling| self.selection.mark_ready(*sibling));
        match end {
            End::WorkerFault => self.health.on_fault(now),
            _ => self.health.on_end(run),
        }
        match end {
            End::Decided(settlement) if stop != Some(Stop::Lost) => {
                self.partitions[id].settle(settlement);
                self.active.insert(id);
            }
            End::WorkerFault if stop != Some(Stop::Lost) => {
                self.set_aside(id, Settlement::hand_back(fence))
            }
            _ => {
                if let Some(delivery) = self.partitions[id].forget(fence.entry) {
                    self.on_delivery(now, id, delivery, false);
                }
            }
        }
    }

    /// When the other partitions stop waiting for this one's exchanges.
    fn fetch_deadline(&self, id: PartitionId) -> Option<Instant> {
        let first = self.partitions[id].exchanges().in_flight().first();
        first.filter(|_| self.partitions.len() > 1).map(|flight| flight.sent_at + FETCH_PATIENCE)
    }

    /// Sends the exchanges that there is a reason for. Each partition settles by itself, so that one
    /// which does not answer holds up no other.
    fn exchange(&mut self, now: Instant) {
        let free = self.free_slots();
        let fetch = self.choose_fetch(now, free);
        if free == 0 {
            self.active.extend(&self.called);
        }
        // Before the fetch, since they may free slots of a limit that it shares.
        let Self { partitions, called, actions, .. } = self;
        self.active.retain(|id| {
            let partition = &mut partitions[*id];
            let leaves_line = free == 0 && called.contains(id);
            let has_news =
                partition.has_unsent() || partition.exchanges().is_in_doubt() || leaves_line;
            if has_news
                && partition.exchanges().is_free()
                && fetch.is_none_or(|(source, _)| source != *id)
            {
                if leaves_line {
                    called.remove(id);
                }
                actions.push(partition.exchange(now, None, leaves_line));
            }
            has_news || !partition.exchanges().in_flight().is_empty()
        });
        if let Some((id, slots)) = fetch {
            let room =
                Room { slots, bytes: self.slots.free_bytes(), suspects: self.slots.suspects() };
            let action = self.partitions[id].exchange(now, Some(room), false);
            if matches!(&action, Action::Exchange { request, .. } if request.take.want() > 0) {
                self.called.remove(&id);
                // A wake-up that comes while the call is in flight marks it again.
                if !self.partitions[id].has_backlog() {
                    self.selection.mark_unready(id);
                }
            }
            self.source = id;
            self.active.insert(id);
            self.actions.push(action);
        }
    }

    /// The partition to take jobs from now, and for how many slots.
    fn choose_fetch(&self, now: Instant, free: usize) -> Option<(PartitionId, usize)> {
        let is_prompt = |id: PartitionId| self.fetch_deadline(id).is_none_or(|at| at > now);
        let asked = |id: PartitionId| -> usize {
            self.partitions[id]
                .exchanges()
                .in_flight()
                .iter()
                .map(|flight| flight.take.want())
                .sum()
        };
        let reserved = if is_prompt(self.source) { asked(self.source) } else { 0 };
        let free = free.checked_sub(reserved).filter(|free| *free > 0)?;
        let can_ask =
            |id: PartitionId| !self.partitions[id].exchanges().is_in_doubt() && is_prompt(id);
        let (id, share) = self.selection.choose(free, can_ask)?;
        let partition = &self.partitions[id];
        // While a backlog is drained, a second exchange lets Redis and this worker be busy at the same
        // time. Each is for half the slots, and has to be worth its fixed cost.
        let overlaps = partition.has_backlog()
            && partition.linger().is_none()
            && self.config.concurrency >= 2 * MIN_OVERLAP;
        let slots = if overlaps { share.min(self.batch_size()) } else { share };
        let may_send = match partition.exchanges().in_flight().len() {
            0 => reserved == 0,
            1 => {
                let worth = (self.config.concurrency / 3).clamp(MIN_OVERLAP, BATCH_JOBS);
                overlaps && id == self.source && slots >= worth
            }
            _ => false,
        };
        may_send.then_some((id, slots))
    }
}
