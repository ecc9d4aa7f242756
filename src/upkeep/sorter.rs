//! Sets aside the jobs that are for later or for a paused key, on a queue that has no worker.
//!
//! A producer's XADD with a delay puts the job in the stream, and an autoscaler would start a pod only
//! to move it. It stops at the first job that is for now, since that one needs a worker anyway.

use std::time::Duration;

use super::runner::{Pause, Service};
use crate::error::Result;
use crate::job::entry::{Entry, RawEntry};
use crate::job::name::EntryId;
use crate::job::next::{Case, Due, Next};
use crate::job::policy::Rules;
use crate::store::Store;
use crate::store::queues::signs::Sign;
use crate::store::workers::exchange::{Consumer, Delivered, Fetch, Request, Take};
use crate::store::workers::settlement::Settlement;
use crate::store::workers::watch::{Signal, Watched};

const BATCH: usize = 200;
const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Sorter {
    store: Store,
    consumer: Consumer,
    /// A connection to wait on, so that it sees a job before an autoscaler does. Without one it polls.
    watch_link: Option<Store>,
    tick: Duration,
    /// How many entries to look at. It is one until a job for later has been found.
    reach: usize,
}

impl Sorter {
    pub fn new(store: Store, consumer: Consumer, waits: bool, tick: Duration) -> Self {
        let watch_link = waits.then(|| store.dedicated_up_to(consumer.max_payload + BATCH_BYTES));
        Self { store, consumer, watch_link, tick, reach: 1 }
    }

    /// The job, and how a worker would set it aside, if that is what a worker would do.
    fn postpone(&self, entry: RawEntry, now: u64) -> Option<(Entry, Next)> {
        let job = entry.parse(self.consumer.max_payload).ok()?;
        let case = Case {
            job: &job,
            rules: &Rules::default(),
            crashes: 0,
            worker: &self.consumer.name,
            now,
            ran_for: Duration::ZERO,
            chance: 0.0,
        };
        let is_for_later = |next: &Next| matches!(next, Next::Park { due: Due::At(_), .. });
        let next = case.instead_of_start().filter(is_for_later)?;
        job.unknown_field.is_none().then_some((job, next))
    }

    /// Gives whether it has set any aside.
    async fn take(&self, want: usize) -> Result<bool> {
        let fetch = Fetch {
            want,
            ahead: 0,
            max_bytes: BATCH_BYTES,
            step: 1,
            suspects: None,
            asks_to_read: false,
        };
        let request = Request { take: Take::Fetch(fetch), ..Request::default() };
        let (report, taken) = self.store.exchange(&self.consumer, &request, &[]).await?;
        // Another process may have taken the ones that were seen, so each is judged again.
        let settle = |Delivered { fence, entry, .. }| {
            let size = entry.fields.iter().map(|(_, value)| value.len()).sum();
            match self.postpone(entry, report.now) {
                Some((job, next)) => {
                    Settlement::new(fence, next, Some(Duration::ZERO), Some(&job), size)
                }
                None => Settlement::hand_back(fence),
            }
        };
        let settlements: Vec<_> = taken.into_iter().map(settle).map(Settlement::refunded).collect();
        if let Some(duplicates) = &report.duplicates {
            duplicates.log(&self.consumer.queue);
        }
        let request = Request { take: Take::LeaveLine, ..Request::default() };
        self.store.exchange(&self.consumer, &request, &settlements).await?;
        // The script itself sets aside the jobs that their keys hold.
        let has_held_all = settlements.is_empty() && report.gate.is_none();
        Ok(has_held_all || settlements.iter().any(|settlement| !settlement.is_hand_back()))
    }
}

impl Service for Sorter {
    fn activity(&self) -> String {
        format!("set aside delayed jobs on queue {}", self.consumer.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let queue = &self.consumer.queue;
        if self.store.is_stream_empty(queue).await? {
            let Some(link) = &self.watch_link else {
                return Ok(Pause::Idle(self.tick, Some(Sign::Entries)));
            };
            let stream = Watched { queue, signal: Signal::Job, after: EntryId::default() };
            // A failure may be an entry that is too large to be sent. The next look tells.
            while link.watch("", &[stream], true).await.is_ok_and(|noticed| noticed.is_empty()) {}
        }
        let (now, entries) = self.store.unread(queue, self.reach).await?;
        let cannot_run =
            |(entry, is_held)| (is_held || self.postpone(entry, now).is_some()).then_some(());
        let count = entries.into_iter().map_while(cannot_run).count();
        let has_moved_any = count > 0 && self.take(count).await?;
        self.reach = if has_moved_any { BATCH } else { 1 };
        Ok(if has_moved_any { Pause::NONE } else { Pause::About(self.tick) })
    }
}
