//! Sending an exchange: which queue to ask, and for how many.

use tokio::time::Instant;

use super::engine::{Engine, Event};
use super::exchanged::Exchanged;
use super::lane::Lane;
use crate::store::exchange::Request;
use crate::store::lease::Release;
use crate::store::settlement::Settlement;

/// Bounds on one exchange, in each direction. At 16 MiB, Redis takes twice as long for each byte.
pub(super) const BATCH_JOBS: usize = 500;
pub(super) const BATCH_BYTES: usize = 4 << 20;
/// The fewest jobs for which a second exchange is sent.
const MIN_OVERLAP: usize = 4;

/// What an exchange has asked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Flight {
    pub lane: usize,
    pub want: usize,
    take_suspect: bool,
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
}
