//! Figures for each type, key and release, from what workers have counted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;

use super::Admin;
use crate::error::{Error, Result};
use crate::format::time::{millis, rfc3339};
use crate::job::name::Queue;
use crate::store::stats::tally::{Stored, Tally};
use crate::store::stats::{OTHERS, STEPS, StatsBy};

/// What a queue's jobs have done in some period. Times are in RFC 3339.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Stats {
    /// The start of the period's first step.
    pub since: String,
    /// The length of a step.
    pub step_ms: u64,
    /// A row for each name, with the most time used first.
    pub items: Vec<StatsRow>,
    /// The rest, if there were more names than are kept.
    pub others: Option<Figures>,
    /// Each step of the period: of the one name that was asked for, or else of all.
    pub steps: Vec<StatsPoint>,
    /// Where workers with a new release began to run jobs.
    pub releases: Vec<Release>,
}

/// The figures of one type, key or release.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StatsRow {
    /// Its name, or nothing for the jobs that have no type.
    pub name: Option<String>,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// The figures of one step.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StatsPoint {
    /// When it began, in Unix milliseconds.
    pub at_ms: u64,
    /// Its figures.
    #[serde(flatten)]
    pub figures: Figures,
}

/// A new version of the workers.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Release {
    /// Its name.
    pub name: String,
    /// When its first runs were reported, in Unix milliseconds.
    pub at_ms: u64,
}

/// Counts and times of runs. A run counts when it ends, and a percentile is within an eighth of the true value.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Figures {
    /// Runs, however they ended.
    pub runs: u64,
    /// Jobs that succeeded.
    pub succeeded: u64,
    /// Attempts that failed, including those after which the job was dead.
    pub failed: u64,
    /// Jobs that died.
    pub dead: u64,
    /// `failed` over the sum of that and `succeeded`.
    pub failure_rate: f64,
    /// The sum of the run times.
    pub busy_ms: f64,
    /// The median run time.
    pub run_p50_ms: Option<f64>,
    /// The run time that 95% were within.
    pub run_p95_ms: Option<f64>,
    /// The median time from when a job was due until it started.
    pub wait_p50_ms: Option<f64>,
    /// The wait that 95% were within.
    pub wait_p95_ms: Option<f64>,
}

impl Figures {
    /// The headings of [`Figures::cells`].
    #[cfg(feature = "cli")]
    pub(crate) const HEADINGS: [&str; 9] = [
        "Runs",
        "Succeeded",
        "Failed",
        "Failure rate",
        "Time used",
        "Run p50",
        "Run p95",
        "Wait p50",
        "Wait p95",
    ];

    #[cfg(feature = "cli")]
    pub(crate) fn cells(&self) -> [String; 9] {
        use crate::format::{text::thousands, time::measured};
        let time = |ms: Option<f64>| ms.map_or("-".to_owned(), measured);
        [
            thousands(self.runs),
            thousands(self.succeeded),
            thousands(self.failed),
            format!("{:.1}%", 100.0 * self.failure_rate),
            measured(self.busy_ms),
            time(self.run_p50_ms),
            time(self.run_p95_ms),
            time(self.wait_p50_ms),
            time(self.wait_p95_ms),
        ]
    }

    fn new(tally: &Tally) -> Self {
        let (succeeded, failed) = (tally.succeeded, tally.retried + tally.dead);
        Self {
            runs: tally.ran.count(),
            succeeded,
            failed,
            dead: tally.dead,
            failure_rate: failed as f64 / (succeeded + failed).max(1) as f64,
            busy_ms: tally.busy_micros as f64 / 1000.0,
            run_p50_ms: tally.ran.quantile(0.5),
            run_p95_ms: tally.ran.quantile(0.95),
            wait_p50_ms: tally.waited.quantile(0.5),
            wait_p95_ms: tally.waited.quantile(0.95),
        }
    }
}

type Step = Vec<(String, Stored)>;

impl Admin {
    /// A queue's figures over the last `period`, which is at most a week and is rounded up to whole steps. Workers
    /// report every 5 seconds. With `name`, [`Stats::steps`] are those of that type, key or release.
    pub async fn stats(
        &self,
        queue: &str,
        by: StatsBy,
        period: Duration,
        name: Option<&str>,
    ) -> Result<Stats> {
        let fitting = STEPS.into_iter().find(|(_, kept)| (1..=*kept).contains(&millis(period)));
        let (step_ms, _) = fitting
            .ok_or_else(|| Error::invalid("the period must be more than 0, and at most 7 days"))?;
        let queue = Queue::new(queue)?;
        self.store.check_queue(&queue).await?;
        let now = self.store.now(&queue).await?;
        let indexes = now.saturating_sub(millis(period)) / step_ms..=now / step_ms;
        let (mut sums, mut steps) = (BTreeMap::<String, Tally>::new(), Vec::new());
        for (index, rows) in
            indexes.clone().zip(self.read_steps(&queue, by, step_ms, indexes.clone()).await?)
        {
            let mut step = Tally::default();
            for (own, row) in rows {
                let tally = Tally::from_stored(&row);
                if name.is_none_or(|name| name == own) {
                    step.merge(&tally);
                }
                sums.entry(own).or_default().merge(&tally);
            }
            steps.push(StatsPoint { at_ms: index * step_ms, figures: Figures::new(&step) });
        }
        let others = sums.remove(OTHERS).as_ref().map(Figures::new);
        let row = |(name, tally): (String, Tally)| StatsRow {
            name: Some(name).filter(|it| !it.is_empty()),
            figures: Figures::new(&tally),
        };
        let mut items = Vec::from_iter(sums.into_iter().map(row));
        items.sort_by(|a, b| b.figures.busy_ms.total_cmp(&a.figures.busy_ms));
        let releases = new_releases(
            self.read_steps(&queue, StatsBy::Release, step_ms, indexes.clone()).await?,
        );
        Ok(Stats {
            since: rfc3339(indexes.start() * step_ms),
            step_ms,
            items,
            others,
            steps,
            releases,
        })
    }

    async fn read_steps(
        &self,
        queue: &Queue,
        by: StatsBy,
        step_ms: u64,
        indexes: RangeInclusive<u64>,
    ) -> Result<Vec<Step>> {
        try_join_all(indexes.map(|index| self.store.stats_of_step(queue, by, (step_ms, index))))
            .await
    }
}

/// A release is new if the last step that had any runs was without it, so a rollback is marked too.
fn new_releases(steps: Vec<Step>) -> Vec<Release> {
    let (mut marks, mut before) = (Vec::new(), BTreeSet::new());
    for rows in steps.into_iter().filter(|rows| !rows.is_empty()) {
        let named = rows.into_iter().filter(|(name, _)| name != OTHERS);
        let mut all =
            Vec::from_iter(named.map(|(name, row)| Release {
                name,
                at_ms: row.get("at").map_or(0, |at| *at as u64),
            }));
        all.sort_by_key(|release| release.at_ms);
        let is_first = before.is_empty();
        marks.extend(
            all.iter()
                .skip(is_first.into())
                .filter(|release| !before.contains(&release.name))
                .cloned(),
        );
        before = all.into_iter().map(|release| release.name).collect();
    }
    marks
}
