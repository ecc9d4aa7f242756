//! The jobs that a worker has taken beyond its free slots, so that one call to Redis serves many short jobs.
//!
//! It is bounded by time, not by a count. The worker takes as many as it has finished within the last *horizon*,
//! and hands them all back if one has not started within two.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::events::{Delivery, PartitionId};
use super::pace::BATCH_BYTES;

/// The horizon is two round trips, within these bounds.
pub(super) const HORIZON: (Duration, Duration) =
    (Duration::from_millis(3), Duration::from_millis(100));
const MAX_JOBS: usize = 1024;
/// The first and the longest pause after jobs had to be handed back.
const PAUSE: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(5));
/// The pause doubles unless reading ahead has gone well for this long.
const FORGIVEN_AFTER: Duration = Duration::from_millis(100);

struct Waiting<J> {
    partition: PartitionId,
    delivery: Delivery<J>,
    start_by: Instant,
}

pub(super) struct ReadAhead<J> {
    waiting: VecDeque<Waiting<J>>,
    bytes: usize,
    /// A moving average.
    round_trip: Option<Duration>,
    /// When short jobs have finished, up to `MAX_JOBS` of them.
    finishes: VecDeque<Instant>,
    /// The last pause, and its end.
    pause: Option<(Duration, Instant)>,
}

impl<J> ReadAhead<J> {
    pub fn new() -> Self {
        let (waiting, finishes) = Default::default();
        Self { waiting, bytes: 0, round_trip: None, finishes, pause: None }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn horizon(&self) -> Duration {
        (2 * self.round_trip.unwrap_or_default()).clamp(HORIZON.0, HORIZON.1)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.front().map(|first| first.start_by)
    }

    pub fn on_fetched(&mut self, round_trip: Duration) {
        let latest = round_trip.min(HORIZON.1);
        self.round_trip = Some(self.round_trip.map_or(latest, |usual| (7 * usual + latest) / 8));
    }

    /// Long jobs that happen to end together say nothing of how soon the next slots come free.
    pub fn on_finished(&mut self, now: Instant, ran_for: Duration) {
        if ran_for <= self.horizon() {
            if self.finishes.len() == MAX_JOBS {
                self.finishes.pop_front();
            }
            self.finishes.push_back(now);
        }
    }

    /// How many jobs may wait here.
    pub fn allowance(&self, now: Instant) -> usize {
        if self.pause.is_some_and(|(_, until)| now < until) {
            return 0;
        } else if self.bytes >= 2 * BATCH_BYTES {
            return self.len();
        }
        let horizon = self.horizon();
        self.finishes.len() - self.finishes.partition_point(|at| now - *at > horizon)
    }

    pub fn push(&mut self, now: Instant, partition: PartitionId, delivery: Delivery<J>) {
        self.bytes += delivery.size;
        let start_by = now + 2 * self.horizon();
        // The first has the earliest deadline, also when the horizon has shrunk.
        let start_by = self.waiting.back().map_or(start_by, |last| last.start_by.max(start_by));
        self.waiting.push_back(Waiting { partition, delivery, start_by });
    }

    pub fn pop(&mut self) -> Option<(PartitionId, Delivery<J>)> {
        let Waiting { partition, delivery, .. } = self.waiting.pop_front()?;
        self.bytes -= delivery.size;
        Some((partition, delivery))
    }

    pub fn has_any_of(&self, partition: PartitionId) -> bool {
        self.waiting.iter().any(|job| job.partition == partition)
    }

    /// Jobs have been taken in vain.
    pub fn back_off(&mut self, now: Instant) {
        let length = match self.pause {
            Some((_, until)) if now < until => return,
            Some((last, until)) if now < until + FORGIVEN_AFTER => (2 * last).min(PAUSE.1),
            _ => PAUSE.0,
        };
        self.pause = Some((length, now + length));
    }
}
