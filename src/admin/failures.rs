//! Retrying and dead jobs, grouped by their errors.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Admin;
use crate::error::Result;
use crate::format::text::{first_line, shortened};
use crate::job::filter::Filter;
use crate::job::state::State;
use crate::store::jobs::list::Listing;
use crate::store::jobs::summary::Listed;

const MAX_GROUPS: usize = 100;
const MAX_TYPES: usize = 20;
const MAX_ERROR: usize = 300;

/// A queue's failures.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Failures {
    /// The 100 largest groups.
    pub items: Vec<FailureGroup>,
    /// How many jobs were looked at.
    pub searched: u64,
    /// False if time ran out, and only the retrying jobs that are due first and the newest dead ones are counted.
    pub complete: bool,
}

/// Jobs whose last errors differ only in ids, addresses and numbers other than a status. Times are in RFC 3339.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FailureGroup {
    /// What a filter's `group` takes.
    pub id: String,
    /// The first line of its latest error.
    pub error: String,
    /// How many of its jobs wait for their next attempt.
    pub retrying: u64,
    /// How many are dead.
    pub dead: u64,
    /// Up to 20 of their types.
    pub types: BTreeSet<String>,
    /// When one of them first had this error.
    pub first_seen_at: String,
    /// When one last had it.
    pub last_seen_at: String,
}

impl FailureGroup {
    fn add(&mut self, Listed { job, first_failed_at, .. }: Listed) {
        *if job.state == State::Dead { &mut self.dead } else { &mut self.retrying } += 1;
        if self.types.len() < MAX_TYPES {
            self.types.extend(job.job_type);
        }
        let last = job.failed_at.unwrap_or_default();
        let first = first_failed_at.unwrap_or_else(|| last.clone());
        if self.first_seen_at.is_empty() || first < self.first_seen_at {
            self.first_seen_at = first;
        }
        if last >= self.last_seen_at {
            self.error = shortened(first_line(job.error.as_deref().unwrap_or_default()), MAX_ERROR);
            self.last_seen_at = last;
        }
    }
}

impl Admin {
    /// Groups the retrying and dead jobs that match by their errors. It reads them all, unless that takes longer
    /// than `time`. `progress` is told from time to time how many it has read.
    pub async fn failures(
        &self,
        queue: &str,
        filter: &Filter,
        time: Duration,
        mut progress: impl FnMut(u64),
    ) -> Result<Failures> {
        let listing =
            Listing { conditions: filter.check()?, oldest_first: false, with_groups: true };
        let queues = self.queues_named(Some(queue)).await?;
        let (started, mut groups) = (Instant::now(), HashMap::<String, FailureGroup>::new());
        let mut all = Failures { items: Vec::new(), searched: 0, complete: true };
        for (state, time) in [(State::Retrying, time / 2), (State::Dead, time)] {
            let mut walk = self.walk((&queues, &[Some(state)]), listing, None)?;
            while let Some(portion) = walk.step(u32::MAX as usize).await? {
                for mut found in portion.jobs {
                    if let Some(id) = found.group.take() {
                        groups.entry(id).or_default().add(found);
                    }
                }
                all.searched += portion.looked_at;
                progress(all.searched);
                if started.elapsed() > time && walk.cursor().is_some() {
                    all.complete = false;
                    break;
                }
            }
        }
        all.items.extend(groups.into_iter().map(|(id, group)| FailureGroup { id, ..group }));
        all.items.sort_by(|a, b| (b.retrying + b.dead, &a.id).cmp(&(a.retrying + a.dead, &b.id)));
        all.items.truncate(MAX_GROUPS);
        Ok(all)
    }
}
