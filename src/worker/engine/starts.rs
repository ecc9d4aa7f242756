//! The way of a job through the engine: it starts, waits for a slot or is handed back, and ends.

use std::time::Instant;

use super::events::{Action, Delivery, End, PartitionId, Plan, RunId};
use super::leases::Arrival;
use super::machine::Engine;
use super::partition::Terms;
use super::read_ahead::HORIZON;
use super::slots::Occupant;
use crate::job::next::CRASHES_TO_SUSPECT;
use crate::job::verdict::Stop;
use crate::store::fence::Fence;
use crate::store::workers::settlement::Settlement;

impl<J> Engine<J> {
    /// `terms` are for the rest of the reply too.
    pub(super) fn on_delivery(
        &mut self,
        now: Instant,
        id: PartitionId,
        delivery: Delivery<J>,
        terms: &mut Terms,
    ) {
        let delivery = match self.partitions[id].arrive(delivery, terms.is_stale) {
            Arrival::New(delivery) => delivery,
            Arrival::Displaces(run) => {
                return self.slots.ask_to_stop(now, run, Stop::Lost, &mut self.actions);
            }
            Arrival::Known => return,
        };
        let fence = delivery.fence;
        let expires_in = match delivery.plan {
            Plan::Run { expires_in, .. } => expires_in,
            Plan::Settle(settlement) => return self.set_aside(now, id, settlement),
        };
        let is_suspect = fence.crashes() >= CRASHES_TO_SUSPECT;
        if terms.is_stale || is_suspect && !self.slots.admits_suspect(delivery.group) {
            self.set_aside(now, id, Settlement::hand_back(fence));
        } else if terms.is_overtaken {
            self.hand_back(now, id, fence);
        } else if self.free_slots() > 0 {
            self.start(now, id, delivery, Some(terms.taken_in));
        } else if terms.may_wait
            && fence.crashes() == 0
            && self.may_read_ahead()
            && expires_in.is_none_or(|time| time > 2 * HORIZON.1)
        {
            self.partitions[id].keep_ahead(fence, terms.taken_in);
            self.ahead.push(now, id, delivery);
        } else {
            if terms.may_wait {
                self.ahead.back_off(now);
            }
            terms.is_overtaken = true;
            self.hand_back(now, id, fence);
        }
    }

    /// A crash must not be counted twice against a job that has never started.
    pub(super) fn may_read_ahead(&self) -> bool {
        self.takes_jobs() && !self.health.is_impaired() && !self.slots.runs_reclaimed_job()
    }

    /// Gives free slots to the jobs that have been read ahead, unless those have waited too long.
    pub(super) fn start_read_ahead(&mut self, now: Instant) {
        self.return_overdue(now);
        while self.free_slots() > 0
            && let Some((id, delivery)) = self.ahead.pop()
        {
            if self.partitions[id].is_ahead(delivery.fence) {
                self.start(now, id, delivery, None);
            }
        }
    }

    pub(super) fn return_overdue(&mut self, now: Instant) {
        if self.ahead.deadline().is_some_and(|at| at <= now) {
            self.return_read_ahead(now);
        }
    }

    pub(super) fn return_read_ahead(&mut self, now: Instant) {
        if !self.ahead.is_empty() {
            self.ahead.back_off(now);
        }
        while let Some((id, Delivery { fence, .. })) = self.ahead.pop() {
            if self.partitions[id].is_ahead(fence) {
                // Only a queue without limits is read ahead, so it has been charged nothing.
                self.set_aside(now, id, Settlement::unread(fence));
                self.start_over(id);
            }
        }
    }

    fn hand_back(&mut self, now: Instant, id: PartitionId, fence: Fence) {
        self.set_aside(now, id, Settlement::hand_back(fence));
        self.start_over(id);
    }

    fn start_over(&mut self, id: PartitionId) {
        self.partitions[id].start_over();
        self.dispatch.mark_ready(id);
    }

    fn start(
        &mut self,
        now: Instant,
        id: PartitionId,
        delivery: Delivery<J>,
        taken_in: Option<u64>,
    ) {
        let Delivery { fence, group, size, plan, .. } = delivery;
        let Plan::Run { job, timeout, kill_after, .. } = plan else { return };
        let group = Some(group).filter(|_| fence.crashes() >= CRASHES_TO_SUSPECT);
        let occupant = Occupant { partition: id, fence, size, group, kill_after, started_at: now };
        let run = self.slots.occupy(occupant, now + timeout);
        self.partitions[id].start(fence, taken_in, run);
        self.health.on_start(now, run);
        self.actions.push(Action::Start { run, job });
    }

    fn set_aside(&mut self, now: Instant, id: PartitionId, settlement: Settlement) {
        // After a suspect, there may be room for another.
        let is_suspect = settlement.fence.crashes() >= CRASHES_TO_SUSPECT;
        if self.partitions[id].set_aside(settlement) || is_suspect {
            self.dispatch.mark_ready(id);
        }
        self.dispatch.mark_active(id);
        self.dispatch.hurry(now);
    }

    fn settle(&mut self, now: Instant, id: PartitionId, settlement: Settlement) {
        let is_throttle = settlement.is_throttle();
        if settlement.is_awaited() || self.partitions[id].is_awaited() {
            self.dispatch.hurry(now);
        }
        self.partitions[id].settle(settlement);
        self.dispatch.mark_active(id);
        if is_throttle {
            self.return_read_ahead(now);
            self.start_over(id);
        }
    }

    pub(super) fn on_ended(&mut self, now: Instant, run: RunId, end: End) {
        let Some((occupant, stop)) = self.slots.end(run) else { return };
        let Occupant { partition: id, fence, group, started_at, .. } = occupant;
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
                self.ahead.on_finished(now, now - started_at);
                self.settle(now, id, settlement);
            }
            End::WorkerFault if stop != Some(Stop::Lost) => {
                self.set_aside(now, id, Settlement::hand_back(fence))
            }
            end => {
                if matches!(end, End::Decided(_)) {
                    self.actions.push(Action::Discard(id, fence.entry));
                }
                if let Some(delivery) = self.partitions[id].forget(fence.entry) {
                    self.on_delivery(now, id, delivery, &mut Terms::default());
                }
            }
        }
    }
}
