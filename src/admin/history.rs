//! Throughput, failures and backlog over time.

use serde::Serialize;

use super::Admin;
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::retention::history::{Period, Sample};

/// One step of a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HistoryPoint {
    /// When the step began, in Unix milliseconds.
    pub at_ms: u64,
    /// Jobs that succeeded.
    pub succeeded_per_second: f64,
    /// Attempts that failed.
    pub failed_per_second: f64,
    /// Jobs that were waiting, held or running at its end.
    pub backlog: u64,
}

impl Admin {
    /// The recent past of one queue, or of all together, oldest first and up to now. It is recorded
    /// while a worker or `ackline serve` runs. Steps from before the first record are left out.
    pub async fn history(&self, queue: Option<&str>, period: Period) -> Result<Vec<HistoryPoint>> {
        let read = |queue: Queue| async move { self.history_of(&queue, period).await };
        let histories = match queue {
            Some(queue) => vec![read(Queue::new(queue)?).await?],
            None => self
                .each_queue(read)
                .await?
                .into_iter()
                .filter_map(|(_, points)| points.ok())
                .collect(),
        };
        let mut sums = std::collections::BTreeMap::<u64, HistoryPoint>::new();
        for point in histories.into_iter().flatten() {
            let sum = sums
                .entry(point.at_ms)
                .or_insert(HistoryPoint { at_ms: point.at_ms, ..HistoryPoint::default() });
            sum.succeeded_per_second += point.succeeded_per_second;
            sum.failed_per_second += point.failed_per_second;
            sum.backlog += point.backlog;
        }
        Ok(sums.into_values().collect())
    }

    async fn history_of(&self, queue: &Queue, period: Period) -> Result<Vec<HistoryPoint>> {
        let (mut samples, counts) =
            (self.store.samples(queue).await?, self.store.counts(queue).await?);
        let now = self.store.now(queue).await?;
        samples.retain(|sample| sample.at > 0 && sample.at < now);
        samples.sort_unstable_by_key(|sample| sample.at);
        samples.push(Sample {
            at: now,
            succeeded: counts.total("succeeded") as f64,
            failed: counts.failures() as f64,
            backlog: (counts.waiting + counts.held + counts.running) as f64,
        });
        Ok(points(&samples, now, period))
    }
}

/// Each step has the rates between the samples on either side of it.
fn points(samples: &[Sample], now: u64, period: Period) -> Vec<HistoryPoint> {
    let (step, steps) = period.steps();
    let point = |index: u64| {
        let at_ms = index * step;
        let after = samples.partition_point(|sample| sample.at < at_ms + step).checked_sub(1)?;
        let before = samples.partition_point(|sample| sample.at < at_ms).saturating_sub(1);
        // A step without a sample of its own lies in a gap, which ends at the next one.
        let (from, to) =
            (samples[before], *samples.get(if after == before { after + 1 } else { after })?);
        let rate = |from_count: f64, to_count: f64| {
            (to_count - from_count).max(0.0) * 1000.0 / (to.at - from.at).max(1000) as f64
        };
        Some(HistoryPoint {
            at_ms,
            succeeded_per_second: rate(from.succeeded, to.succeeded),
            failed_per_second: rate(from.failed, to.failed),
            backlog: samples[after].backlog as u64,
        })
    };
    ((now / step).saturating_sub(steps - 1)..=now / step).filter_map(point).collect()
}

#[test]
fn rates_span_gaps_and_a_counter_that_starts_again_gives_none() {
    let sample = |at, succeeded, backlog| Sample { at, succeeded, failed: 0.0, backlog };
    let samples = [
        sample(29_000, 0.0, 5.0),
        sample(59_000, 300.0, 6.0),
        sample(119_000, 420.0, 7.0),
        sample(125_000, 3.0, 8.0),
    ];
    let read: Vec<_> = points(&samples, 125_000, Period::Hour)
        .iter()
        .map(|point| (point.at_ms, point.succeeded_per_second, point.backlog))
        .collect();
    assert_eq!(
        read,
        [(0, 10.0, 5), (30_000, 10.0, 6), (60_000, 2.0, 6), (90_000, 2.0, 7), (120_000, 0.0, 8)]
    );
}
