//! Counts and times of runs, in a form that adds up.

use std::collections::BTreeMap;
use std::time::Duration;

/// A row in Redis. A name of `r` or `w` and a number is a bucket of the run times or of the waits.
pub(crate) type Stored = BTreeMap<String, f64>;

/// Four buckets for each doubling of the microseconds, so that the middle of one is within an eighth of its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Histogram(Vec<(u8, u64)>);

impl Histogram {
    pub fn record(&mut self, time: Duration) {
        let micros = time.as_micros().min(1 << 50) as u64;
        let bucket = micros
            .checked_ilog2()
            .map_or(0, |power| 1 + 4 * power + ((micros << 2 >> power) & 3) as u32);
        self.add(bucket as u8, 1);
    }

    fn add(&mut self, bucket: u8, count: u64) {
        match self.0.iter_mut().find(|known| known.0 == bucket) {
            Some(known) => known.1 += count,
            None => self.0.push((bucket, count)),
        }
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|bucket| bucket.1).sum()
    }

    /// The milliseconds that this share of the values are at or under.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (mut buckets, mut left) = (self.0.clone(), (self.count() as f64 * share).ceil());
        buckets.sort_unstable();
        let (bucket, _) = buckets.into_iter().find(|(_, count)| {
            left -= *count as f64;
            left <= 0.0
        })?;
        let middle = |rank: u8| 2_f64.powi((rank / 4).into()) * (1.125 + f64::from(rank % 4) / 4.0);
        Some(bucket.checked_sub(1).map_or(0.0, middle).round() / 1000.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub succeeded: u64,
    /// Attempts that were followed by a retry.
    pub retried: u64,
    pub dead: u64,
    pub busy_micros: u64,
    pub ran: Histogram,
    pub waited: Histogram,
}

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        self.succeeded += other.succeeded;
        self.retried += other.retried;
        self.dead += other.dead;
        self.busy_micros += other.busy_micros;
        other.ran.0.iter().for_each(|(bucket, count)| self.ran.add(*bucket, *count));
        other.waited.0.iter().for_each(|(bucket, count)| self.waited.add(*bucket, *count));
    }

    pub fn to_stored(&self) -> Stored {
        let sums = [
            ("ok", self.succeeded),
            ("retried", self.retried),
            ("dead", self.dead),
            ("busy", self.busy_micros),
        ];
        let buckets =
            [('r', &self.ran), ('w', &self.waited)].into_iter().flat_map(|(letter, histogram)| {
                histogram.0.iter().map(move |(bucket, count)| (format!("{letter}{bucket}"), *count))
            });
        let all = sums.map(|(name, sum)| (name.to_owned(), sum)).into_iter().chain(buckets);
        all.map(|(name, number)| (name, number as f64)).collect()
    }

    pub fn from_stored(row: &Stored) -> Self {
        let sum = |name| row.get(name).map_or(0, |number| *number as u64);
        let histogram = |letter| {
            let bucket = |(name, count): (&String, &f64)| {
                Some((name.strip_prefix(letter)?.parse().ok()?, *count as u64))
            };
            Histogram(row.iter().filter_map(bucket).collect())
        };
        Self {
            succeeded: sum("ok"),
            retried: sum("retried"),
            dead: sum("dead"),
            busy_micros: sum("busy"),
            ran: histogram('r'),
            waited: histogram('w'),
        }
    }
}

#[test]
fn quantiles_are_within_an_eighth_and_outlast_storing() {
    for unit in [Duration::from_micros(7), Duration::from_millis(3), Duration::from_secs(500)] {
        let mut tally = Tally::default();
        (1..=100).for_each(|times| tally.ran.record(unit * times));
        let ran = Tally::from_stored(&tally.to_stored()).ran;
        for percent in [50, 95] {
            let ratio = ran.quantile(f64::from(percent) / 100.0).unwrap()
                / (unit * percent).as_secs_f64()
                / 1e3;
            assert!((0.875..=1.125).contains(&ratio), "{unit:?} {percent}: {ratio}");
        }
    }
    assert_eq!(Histogram::default().quantile(0.5), None);
}
