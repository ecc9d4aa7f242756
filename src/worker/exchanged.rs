//! What the reply to an exchange means.

use std::time::Duration;

use tokio::time::Instant;

use super::engine::Engine;
use super::fetch::{BATCH_BYTES, BATCH_JOBS, Flight};
use super::lane::Lane;
use super::report;
use crate::error::Result;
use crate::store::exchange::{Gate, Reply};
use crate::store::settlement::Settlement;

/// The longest that a worker stands aside for others on a queue with a rate, in milliseconds.
const MAX_STAND_ASIDE: u32 = 50;

pub(super) struct Exchanged {
    pub flight: Flight,
    pub sent: Vec<Settlement>,
    /// They may have been applied already, by a call whose reply was lost.
    pub resent: bool,

    pub asked_at: Instant,
    pub reply: Result<Reply>,
}

impl Engine {
    pub fn on_exchanged(&mut self, Exchanged { flight, sent, resent, asked_at, reply }: Exchanged) {
        if let Some(place) = self.in_flight.iter().position(|other| *other == flight) {
            self.in_flight.swap_remove(place);
        }
        let Flight { lane: index, want, .. } = flight;
        let lane = &mut self.lanes[index];
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => {
                sent.into_iter().rev().for_each(|settlement| lane.unsettled.push_front(settlement));
                (lane.in_doubt, lane.ready, lane.flowing) = (true, true, false);
                lane.epoch += 1;
                // The reply may have been too large to arrive in time.
                lane.fetch_size = (lane.fetch_size / 2).max(1);
                lane.retry_at = Some(Instant::now() + lane.trouble.failed(&error));
                return;
            }
        };
        lane.trouble.succeeded();
        lane.in_doubt &= !resent;
        self.clock = (reply.now, Instant::now());
        lane.breaker = reply.breaker;
        lane.confirm(&sent, &reply);
        for entry in reply.refused.iter().filter(|_| !resent) {
            self.observe(index, None, |metrics, job| metrics.lost(job.queue));
            tracing::warn!(queue = %self.lanes[index].site.queue, %entry, "discarded an outcome, because this worker had lost the job");
        }
        if want > 0 {
            self.lanes[index].flowing =
                reply.jobs.len() == want && reply.gate.is_none() && reply.drained_at.is_none();
            self.account_for_fetch(index, &reply);
        }
        // After a freeze or a cut link, the jobs in this reply may be running elsewhere by now.
        let is_stale = asked_at.elapsed() >= self.settings.owner.lease;
        for (fence, entry) in reply.jobs {
            let lane = &mut self.lanes[index];
            if is_stale && !lane.held.contains_key(&fence.entry) {
                lane.fetch_size = (lane.fetch_size / 2).max(1);
                lane.hand_back(fence);
            } else {
                self.on_delivered(index, fence, entry);
            }
        }
    }

    fn account_for_fetch(&mut self, index: usize, reply: &Reply) {
        let lane = &mut self.lanes[index];
        lane.expect_more(reply);
        if let Some(largest) = reply.jobs.iter().map(|(_, entry)| entry.size()).max() {
            lane.fetch_size =
                (BATCH_BYTES / largest.max(1)).clamp(1, BATCH_JOBS).min(lane.fetch_size * 4);
        }
        let Some(weight) = lane.weight else { return };
        let floor = lane.served;
        lane.served += reply.jobs.len() as f64 / f64::from(weight);
        // A lane with nothing to do saves up no credit for later.
        self.lanes.iter_mut().for_each(|lane| lane.served = lane.served.max(floor));
    }
}

impl Lane {
    /// Arranges to learn when a fetch is next worth it.
    fn expect_more(&mut self, reply: &Reply) {
        (self.gated, self.reopens_at) = (reply.gate.is_some(), None);
        if let Some(after) = reply.drained_at {
            self.watcher.arm(after, reply.jobs.len());
        }
        self.beaten = if reply.jobs.is_empty() && matches!(reply.gate, Some(Gate::For(_))) {
            self.beaten.saturating_add(1)
        } else {
            0
        };
        match reply.gate {
            // One worker is enough to use each start that a rate allows, so those that keep coming
            // second ask less and less promptly.
            Some(Gate::For(wait)) => {
                let aside = fastrand::u32(
                    ..=self.beaten.saturating_sub(1).saturating_mul(10).min(MAX_STAND_ASIDE),
                );
                self.reopens_at = Some(Instant::now() + wait + Duration::from_millis(aside.into()));
            }
            Some(Gate::UntilWoken) => {}
            None => self.ready |= reply.drained_at.is_none(),
        }
    }

    fn confirm(&mut self, sent: &[Settlement], reply: &Reply) {
        for Settlement { fence, .. } in sent {
            let settled = self
                .held
                .get(&fence.entry)
                .is_some_and(|held| held.fence == *fence && held.run.is_none());
            if let Some((span, next)) =
                settled.then(|| self.held.remove(&fence.entry)?.unreported).flatten().as_deref()
            {
                report::failure(span, next, reply.spared.contains(&fence.entry));
            }
        }
        let spared = self.breaker.filter(|_| !reply.spared.is_empty());
        let waits = sent
            .iter()
            .filter_map(|settlement| settlement.due)
            .map(|due| due.time(reply.now).saturating_sub(reply.now));
        let to_carry = (self.site.store.is_cluster()
            && sent.iter().any(Settlement::has_follow_ups))
        .then_some(Duration::ZERO);
        if let Some(wait) = waits.map(Duration::from_millis).chain(spared).chain(to_carry).min() {
            self.upkeep.expect_due(wait);
        }
    }
}
