//! Schedules, as an operator sees and edits them.

use serde::Serialize;

use super::Admin;
use crate::error::Result;
use crate::job::name::Queue;
use crate::job::schedule::Schedule;
use crate::store::schedule::Stored;

const RUNS_SHOWN: usize = 3;

/// A schedule as Redis holds it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// Its name, which is unique in its queue.
    pub name: String,
    /// The queue that its jobs go to.
    pub queue: String,
    /// Its pattern, unless it has an interval.
    pub cron: Option<String>,
    /// The pattern's time zone, if that is not UTC.
    pub timezone: Option<String>,
    /// Its interval in milliseconds, unless it has a pattern.
    pub every_ms: Option<u64>,
    /// The same in words, which may change.
    pub timing: String,
    /// The type of its jobs.
    #[serde(rename = "type")]
    pub job_type: Option<String>,
    /// Whether it skips a tick while an earlier job is unfinished.
    pub no_overlap: bool,
    /// Its next three ticks, in RFC 3339. The first is in the past if no process has fired it.
    pub next_runs: Vec<String>,
}

impl Admin {
    /// The schedules of all queues.
    pub async fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        let mut all = Vec::new();
        for queue in self.store.queues().await? {
            let (now, stored) = self.store.schedules(&queue, false).await?;
            all.extend(stored.into_iter().map(|stored| describe(stored, now)));
        }
        Ok(all)
    }

    /// Adds a schedule, or replaces the one with its name. The workers of its queue fire it, and
    /// their configuration leaves it alone unless that declares, or has declared, the same name.
    pub async fn put_schedule(&self, schedule: Schedule) -> Result<()> {
        self.store.put_schedule(&schedule.into_plan()?).await
    }

    /// Gives whether there was such a schedule. It fails while a running process declares it.
    pub async fn remove_schedule(&self, queue: &str, name: &str) -> Result<bool> {
        self.store.remove_schedule(&Queue::new(queue)?, name).await
    }
}

fn describe(Stored { plan, tick, .. }: Stored, now: u64) -> ScheduleInfo {
    let ticks = std::iter::successors(Some(tick), |tick| plan.timing.next_after(now.max(*tick)));
    ScheduleInfo {
        next_runs: ticks.take(RUNS_SHOWN).map(|tick| plan.timing.show_tick(tick)).collect(),
        job_type: plan
            .fields
            .iter()
            .find(|field| field.0 == b"type")
            .map(|field| String::from_utf8_lossy(&field.1).into_owned()),
        timing: plan.timing.to_string(),
        every_ms: plan.timing.cron.is_none().then_some(plan.timing.every_ms),
        cron: plan.timing.cron,
        timezone: plan.timing.timezone,
        queue: plan.queue.to_string(),
        no_overlap: plan.no_overlap,
        name: plan.name,
    }
}
