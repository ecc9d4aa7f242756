//! What jobs of each type, key and release have done, in steps of time.

pub(crate) mod tally;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::tally::Stored;
use crate::error::{Error, Result};
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(RECORD, "", "record");

/// The name of the row for all that have none of their own. No label has a control character.
pub(crate) const OTHERS: &str = "\n";

const MINUTE: u64 = 60_000;
const HOUR: u64 = 60 * MINUTE;

/// The milliseconds in a step, and for how many its figures are kept.
pub(crate) const STEPS: [(u64, u64); 3] =
    [(2 * MINUTE, HOUR), (HOUR, 24 * HOUR), (6 * HOUR, 7 * 24 * HOUR)];

/// What figures are broken down by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StatsBy {
    /// The jobs' `type`.
    #[default]
    Type,
    /// Their `key`. Jobs without one are left out.
    Key,
    /// The [release](crate::Worker::release) of the workers that ran them.
    Release,
}

impl StatsBy {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Key => "key",
            Self::Release => "release",
        }
    }

    /// How many rows one step keeps.
    pub(crate) fn rows_kept(self) -> usize {
        match self {
            Self::Type => 250,
            Self::Key => 50,
            Self::Release => 20,
        }
    }
}

impl std::str::FromStr for StatsBy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known =
            [Self::Type, Self::Key, Self::Release].into_iter().find(|by| by.as_str() == name);
        known.ok_or_else(|| Error::invalid("figures are by type, key or release"))
    }
}

/// Rows to add to the current steps.
#[derive(Serialize)]
pub(crate) struct Table {
    pub by: StatsBy,
    pub most: usize,
    pub rows: Vec<(String, Stored)>,
}

#[derive(Serialize)]
struct Input<'a> {
    steps: [(u64, u64); 3],
    others: &'a str,
    tables: &'a [Table],
}

impl Store {
    pub async fn record_stats(&self, queue: &Queue, tables: &[Table]) -> Result<()> {
        RECORD
            .call(self.keys.stream(queue), &Input { steps: STEPS, others: OTHERS, tables })
            .run(self)
            .await
    }

    /// The rows of the step that is the `index`th of its length since 1970.
    pub async fn stats_of_step(
        &self,
        queue: &Queue,
        by: StatsBy,
        (step, index): (u64, u64),
    ) -> Result<Vec<(String, Stored)>> {
        let key = self.keys.of(queue, &format!("stats:{}:{step}:{index}", by.as_str()));
        let rows: BTreeMap<String, Vec<u8>> =
            self.query(redis::cmd("HGETALL").arg(&key), &key).await?;
        let read = |(name, packed): (String, Vec<u8>)| Ok((name, rmp_serde::from_slice(&packed)?));
        let rows = rows.into_iter().map(read).collect::<Result<_, rmp_serde::decode::Error>>();
        rows.map_err(|error| Error::other(format!("{key} cannot be read: {error}")))
    }
}
