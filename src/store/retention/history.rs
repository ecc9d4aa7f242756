//! A queue's recent past, from the samples that `history.lua` takes.

use crate::error::Result;
use crate::job::name::Queue;
use crate::store::connection::Store;

/// How far back a history goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Period {
    /// An hour, in steps of 30 seconds.
    Hour,
    /// A day, in steps of 10 minutes.
    Day,
}

impl Period {
    /// The milliseconds in a step, and the steps that are kept.
    pub(crate) fn steps(self) -> (u64, u64) {
        match self {
            Self::Hour => (30_000, 120),
            Self::Day => (600_000, 144),
        }
    }
}

/// Successes and failures count from the queue's start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub at: u64,
    pub succeeded: f64,
    pub failed: f64,
    pub backlog: f64,
}

impl Store {
    /// The samples of both rings, in no order. Some may be older than their ring's period.
    pub async fn samples(&self, queue: &Queue) -> Result<Vec<Sample>> {
        let key = self.keys.of(queue, "history");
        let bytes: Option<Vec<u8>> = self.query(redis::cmd("GET").arg(&key), &key).await?;
        let numbers: Vec<f64> = bytes
            .unwrap_or_default()
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(f64::from_be_bytes)
            .collect();
        let read = |&[at, succeeded, failed, backlog]: &[f64; 4]| Sample {
            at: at as u64,
            succeeded,
            failed,
            backlog,
        };
        Ok(numbers.as_chunks().0.iter().map(read).collect())
    }
}
