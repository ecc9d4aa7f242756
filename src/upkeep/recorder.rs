//! Counts a worker's runs by type and by key, and adds that to Redis every few seconds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::runner::{Pause, Service};
use crate::error::{ErrorKind, Result};
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::stats::tally::Tally;
use crate::store::stats::{OTHERS, StatsBy, Table};

const INTERVAL: Duration = Duration::from_secs(5);
/// Producers choose the names, so only this many are told apart between two reports.
const MAX_NAMES: usize = 1000;

#[derive(Default)]
struct Rows(HashMap<String, Tally>);

impl Rows {
    fn count(&mut self, name: &str, count: &impl Fn(&mut Tally)) {
        if let Some(tally) = self.0.get_mut(name) {
            return count(tally);
        }
        if self.0.len() >= MAX_NAMES {
            self.keep_busiest(MAX_NAMES / 4);
        }
        count(self.0.entry(name.to_owned()).or_default());
    }

    fn keep_busiest(&mut self, most: usize) {
        let mut others = self.0.remove(OTHERS).unwrap_or_default();
        let mut rows = Vec::from_iter(self.0.drain());
        rows.sort_unstable_by_key(|(_, tally)| std::cmp::Reverse(tally.busy_micros));
        rows.drain(most.min(rows.len())..).for_each(|(_, tally)| others.merge(&tally));
        self.0.extend(rows);
        self.0.extend((others != Tally::default()).then(|| (OTHERS.to_owned(), others)));
    }

    fn into_table(mut self, by: StatsBy) -> Table {
        self.keep_busiest(by.rows_kept() / 2);
        let rows = self.0.into_iter().map(|(name, tally)| (name, tally.to_stored())).collect();
        Table { by, most: by.rows_kept(), rows }
    }
}

/// What has been counted since the last report, by type and by key, for each of a worker's queues.
#[derive(Clone)]
pub(crate) struct Counter(Arc<Mutex<Vec<(Rows, Rows)>>>);

impl Counter {
    pub fn new(queues: usize) -> Self {
        Self(Arc::new(Mutex::new((0..queues).map(|_| Default::default()).collect())))
    }

    pub fn count(
        &self,
        queue: usize,
        (job_type, key): (Option<&str>, Option<&str>),
        count: impl Fn(&mut Tally),
    ) {
        let (types, keys) = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner)[queue];
        types.count(job_type.unwrap_or_default(), &count);
        key.into_iter().for_each(|key| keys.count(key, &count));
    }

    fn take(&self, queue: usize) -> (Rows, Rows) {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)[queue])
    }
}

#[derive(Clone)]
pub(crate) struct Recorder {
    pub store: Store,
    pub queues: Vec<Queue>,
    pub release: String,
    pub counter: Counter,
}

impl Service for Recorder {
    fn activity(&self) -> String {
        "store the figures of types and keys".to_owned()
    }

    async fn run_once(&mut self) -> Result<Pause> {
        self.report().await.map(|()| Pause::About(INTERVAL))
    }
}

impl Recorder {
    /// What a failed call has carried is dropped, since Redis may have it. A full Redis has no room for figures.
    pub async fn report(&self) -> Result<()> {
        let mut result = Ok(());
        for (index, queue) in self.queues.iter().enumerate() {
            let (types, keys) = self.counter.take(index);
            if types.0.is_empty() {
                continue;
            }
            let mut all = Rows::default();
            all.count(&self.release, &|sum| types.0.values().for_each(|tally| sum.merge(tally)));
            let tables = [(types, StatsBy::Type), (keys, StatsBy::Key), (all, StatsBy::Release)];
            let tables = tables
                .into_iter()
                .filter(|(rows, _)| !rows.0.is_empty())
                .map(|(rows, by)| rows.into_table(by));
            match self.store.record_stats(queue, &Vec::from_iter(tables)).await {
                Err(error) if error.kind() != ErrorKind::Full => result = Err(error),
                _ => {}
            }
        }
        result
    }
}
