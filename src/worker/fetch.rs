//! The engine's side of an exchange: which queue to ask, for how many, and what the reply means.

use std::time::Duration;

use tokio::time::Instant;

use super::engine::{Engine, Event};
use super::lane::Lane;
use super::report;
use crate::error::Result;
use crate::store::exchange::{Gate, Reply, Request};
use crate::store::lease::Release;
use crate::store::settlement::Settlement;

/// Bounds on one exchange, in each direction.
const BATCH_JOBS: usize = 500;
const BATCH_BYTES: usize = 16 << 20;
/// The fewest jobs for which a second exchange is sent.
const MIN_OVERLAP: usize = 4;
/// The longest that a worker stands aside for others on a queue with a rate, in milliseconds.
const MAX_STAND_ASIDE: u32 = 50;

/// What an exchange has asked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Flight {
    lane: usize,
    want: usize,
    take_suspect: bool,
}

pub(super) struct Exchanged {
    flight: Flight,
    sent: Vec<Settlement>,
    /// They may have been applied already, by a call whose reply was lost.
    resent: bool,

    asked_at: Instant,
    reply: Result<Reply>,
}

impl Engine {
    pub fn wake(&mut self, lane: usize) {
        self.lanes[lane].ready = true;
    }

    pub fn wake_all(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.ready = true);
    }

    /// Sends the next exchange, if there is a reason to.
    pub fn exchange(&mut self, now: Instant) {
        for lane in &mut self.lanes {
            lane.retry_at.take_if(|at| *at <= now);
            lane.ready |= lane.reopens_at.take_if(|at| *at <= now).is_some();
        }
        let source = self.choose_source();
        if !self.in_flight.is_empty() {
            if let Some((index, want)) = source.filter(|source| self.may_overlap(*source)) {
                self.send(index, want);
            }
            return;
        }
        // A round settles the other lanes and then fetches, so that neither starves the other.
        let waits = |index: usize, lane: &Lane| {
            lane.has_news()
                && lane.retry_at.is_none()
                && source.is_none_or(|(chosen, _)| chosen != index)
        };
        let unvisited = |round: &[usize]| {
            (0..self.lanes.len())
                .find(|index| !round.contains(index) && waits(*index, &self.lanes[*index]))
        };
        let next = match (unvisited(&self.round), source) {
            (Some(index), _) => Some((index, 0)),
            (None, Some(source)) => Some(source),
            (None, None) => unvisited(&[]).map(|index| (index, 0)),
        };
        let Some((index, want)) = next else { return };
        if want > 0 || self.round.contains(&index) {
            self.round.clear();
        }
        if want == 0 {
            self.round.push(index);
        }
        self.send(index, want);
    }

    /// While a backlog of quick jobs is drained, a second exchange lets Redis and this worker be busy at
    /// the same time. It has to be worth its fixed cost, and never goes beside a resync, which would
    /// hand back what it takes.
    fn may_overlap(&self, (index, want): (usize, usize)) -> bool {
        let worth = (self.settings.options.concurrency / 3).clamp(MIN_OVERLAP, BATCH_JOBS);
        // The other lanes get their turn only when nothing is in flight.
        let is_quiet =
            |(other, lane): (usize, &Lane)| !lane.in_doubt && (other == index || !lane.has_news());
        matches!(self.in_flight[..], [Flight { lane, .. }] if lane == index)
            && want >= worth
            && self.lanes[index].flowing
            && self.lanes.iter().enumerate().all(is_quiet)
    }

    pub fn half_of_slots(&self) -> usize {
        self.settings.options.concurrency.div_ceil(2).max(MIN_OVERLAP)
    }

    /// The lane to take jobs from, and how many.
    fn choose_source(&self) -> Option<(usize, usize)> {
        let options = &self.settings.options;
        let allowed = options.max_jobs.map_or(u64::MAX, |max| max.saturating_sub(self.started));
        let free = options
            .concurrency
            .saturating_sub(self.runs.len())
            .min(allowed.try_into().unwrap_or(usize::MAX))
            .saturating_sub(self.in_flight.iter().map(|flight| flight.want).sum());
        if free == 0 || self.suspended || self.shutdown.has_begun() {
            return None;
        }
        let ready = || {
            self.lanes.iter().enumerate().filter(|(_, lane)| lane.ready && lane.retry_at.is_none())
        };
        let (index, lane) = ready().min_by(|(_, a), (_, b)| a.served.total_cmp(&b.served))?;
        let share = lane.weight.map_or(free, |weight| {
            let total: u64 = ready().filter_map(|(_, lane)| lane.weight).map(u64::from).sum();
            (free as u64 * u64::from(weight)).div_ceil(total) as usize
        });
        let half = self.half_of_slots();
        Some((
            index,
            share.min(lane.fetch_size).min(
                if lane.flowing && options.concurrency >= 2 * MIN_OVERLAP { half } else { share },
            ),
        ))
    }

    fn send(&mut self, index: usize, want: usize) {
        let lane = &mut self.lanes[index];
        let mut bytes = 0;
        let mut count = 0;
        for settlement in lane.unsettled.iter().take(BATCH_JOBS) {
            (count, bytes) = (count + 1, bytes + settlement.size());
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        let sent: Vec<Settlement> = lane.unsettled.drain(..count).collect();
        // Jobs that have ended but stay unsettled still take up their slots in Redis.
        let want = want.saturating_sub(lane.unsettled.len());
        // A wake-up that comes while the call is in flight sets this again.
        lane.ready &= want == 0 || lane.flowing;
        let request = Request {
            consumer: self.settings.owner.name.clone(),
            epoch: lane.epoch,
            want,
            most: lane.fetch_size,
            unstarted: std::mem::take(&mut lane.unstarted),
            expects_limits: lane.expects_limits,
            serves: if self.settings.queues.len() > 1 {
                self.settings.queues.iter().map(|(queue, _)| queue.clone()).collect()
            } else {
                Vec::new()
            },
            take_suspect: want > 0
                && self.suspect.is_none()
                && !self.in_flight.iter().any(|flight| flight.take_suspect),
            max_payload: self.settings.options.max_payload,
            memory_full: lane.upkeep.is_memory_full(),
            keep: self.settings.keep,
        };
        let known =
            lane.in_doubt.then(|| lane.fences().map(|fence| fence.entry).collect::<Vec<_>>());
        let (link, site, owner) =
            (self.link.clone(), lane.site.clone(), self.settings.owner.clone());
        let flight = Flight { lane: index, want, take_suspect: request.take_suspect };
        self.in_flight.push(flight);
        self.has_sent = true;
        self.spawn(async move {
            let asked_at = Instant::now();
            let call = async {
                if let Some(known) = &known {
                    link.release(&site.queue, &owner, Release::Resync(request.epoch), known)
                        .await?;
                }
                link.exchange(&site.queue, &request, &sent).await
            };
            let reply = link.diagnose(&site.queue, call.await).await;
            Event::Exchanged(Box::new(Exchanged {
                flight,
                sent,
                resent: known.is_some(),
                asked_at,
                reply,
            }))
        });
    }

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
