//! Schedules, as an operator sees and edits them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Admin, Page, check_limit, scan_cursor};
use crate::error::{Error, Result};
use crate::format::text::quoted;
use crate::job::name::Queue;
use crate::job::schedule::Schedule;
use crate::store::schedules::schedule::{Choice, Listed, Stored};

const RUNS_SHOWN: usize = 3;
/// In one call. Each may have a payload of 64 KiB.
const MAX_READ: usize = 100;

/// A schedule as Redis holds it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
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
    /// Whether it is paused. It then has no next ticks.
    pub paused: bool,
    /// Whether the configuration of a running process declares it.
    pub declared: bool,
    /// The fields of its jobs.
    #[serde(skip)]
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Admin {
    /// The schedules of all queues.
    pub async fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        let mut all = Vec::new();
        for queue in self.store.queues().await? {
            let (mut cursor, mut of_queue) = (None, BTreeMap::new());
            while cursor != Some(0) {
                let page = Choice::Page { cursor: cursor.unwrap_or(0), most: MAX_READ };
                let listed = self.store.schedules(&queue, page).await?;
                for stored in listed.schedules {
                    let key = (stored.tick, stored.plan.name.clone());
                    of_queue.insert(key, describe(stored, listed.now));
                }
                cursor = Some(listed.cursor);
            }
            all.extend(of_queue.into_values());
        }
        Ok(all)
    }

    /// Lists about `limit` of a queue's schedules, in no order. `cursor` is the `next` of the page before.
    pub async fn schedules_of(
        &self,
        queue: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<ScheduleInfo>> {
        check_limit(limit)?;
        let page =
            Choice::Page { cursor: scan_cursor(cursor, "schedules")?, most: limit.min(MAX_READ) };
        let Listed { now, schedules, cursor } =
            self.store.schedules(&Queue::new(queue)?, page).await?;
        let mut items: Vec<_> = schedules.into_iter().map(|stored| describe(stored, now)).collect();
        items.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(Page::of_scan(items, cursor))
    }

    /// Finds one schedule.
    pub async fn schedule(&self, queue: &str, name: &str) -> Result<Option<ScheduleInfo>> {
        let mut found = self.store.schedules(&Queue::new(queue)?, Choice::Named(name)).await?;
        Ok(found.schedules.pop().map(|stored| describe(stored, found.now)))
    }

    /// Stops a schedule's ticks until it is resumed, even if it is replaced or declared again.
    pub async fn pause_schedule(&self, queue: &str, name: &str) -> Result<()> {
        let exists = self.store.set_schedule_paused(&Queue::new(queue)?, name, true).await?;
        exists.then_some(()).ok_or_else(|| unknown_schedule(queue, name))
    }

    /// Lets a paused schedule tick again. It does not make up for the ticks that it missed.
    pub async fn resume_schedule(&self, queue: &str, name: &str) -> Result<()> {
        let exists = self.store.set_schedule_paused(&Queue::new(queue)?, name, false).await?;
        exists.then_some(()).ok_or_else(|| unknown_schedule(queue, name))
    }

    /// [`Admin::put_schedule`], unless a running process declares the name. The edit would then be undone
    /// at some later deploy. Gives whether the schedule is new.
    #[cfg(feature = "cli")]
    pub(crate) async fn edit_schedule(&self, schedule: Schedule) -> Result<bool> {
        let plan = schedule.into_plan()?;
        let old = self.schedule(plan.queue.as_str(), &plan.name).await?;
        if old.as_ref().is_some_and(|old| old.declared) {
            return Err(Error::conflict(format!(
                "the schedule {} comes from a running process's configuration; change it there",
                plan.name
            )));
        }
        self.store.put_schedule(&plan).await.map(|()| old.is_none())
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

pub(crate) fn unknown_schedule(queue: &str, name: &str) -> Error {
    Error::not_found(format!("queue {queue} has no schedule {}", quoted(name.as_bytes())))
}

fn describe(stored: Stored, now: u64) -> ScheduleInfo {
    let (paused, Stored { plan, tick, is_declared, .. }) = (stored.is_paused(), stored);
    let first = Some(tick).filter(|_| !paused);
    let ticks = std::iter::successors(first, |tick| plan.timing.next_after(now.max(*tick)));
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
        declared: is_declared,
        fields: plan.fields,
        paused,
    }
}
