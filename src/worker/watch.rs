//! Wakes an idle worker when there may be work.
//!
//! The blocking reads here consume nothing. A blocked XREADGROUP would obey no limit or pause, and
//! could take jobs for a worker that is leaving.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::engine::{Event, Events};
use crate::job::name::{EntryId, Queue};
use crate::store::Store;
use crate::upkeep::Trouble;

/// The longest that a worker stands aside, in milliseconds.
const MAX_PAUSE: u64 = 20;

pub(super) struct Watcher {
    orders: watch::Sender<(EntryId, Duration)>,
    /// A new entry caused the current fetch.
    pub woke: bool,
    /// How many of those in a row found nothing.
    misses: u32,
}

impl Watcher {
    pub fn spawn(store: &Store, queue: &Queue, lane: usize, events: &Events) -> Self {
        let orders = watch::Sender::default();
        tokio::spawn(watch_jobs(
            store.dedicated(),
            queue.clone(),
            orders.subscribe(),
            lane,
            events.clone(),
        ));
        tokio::spawn(watch_wake_ups(store.dedicated(), queue.clone(), lane, events.clone()));
        Self { orders, woke: false, misses: 0 }
    }

    /// Asks to be told of the first entry after `after`. `took` is how many the last fetch got.
    pub fn arm(&mut self, after: EntryId, took: usize) {
        // Every idle worker wakes for each new job. Those that keep finding it gone stand aside for
        // a moment, so that a large fleet does not cost Redis a call per worker and job.
        self.misses = if took > 0 {
            0
        } else {
            self.misses.saturating_add(std::mem::take(&mut self.woke).into())
        };
        self.woke = false;
        let longest = if self.misses < 3 { 0 } else { (1 << self.misses.min(8)).min(MAX_PAUSE) };
        self.orders
            .send_replace((after, Duration::from_millis(fastrand::u64(longest / 2..=longest))));
    }
}

async fn watch_jobs(
    store: Store,
    queue: Queue,
    mut orders: watch::Receiver<(EntryId, Duration)>,
    lane: usize,
    events: Events,
) {
    let mut trouble = Trouble::new("");
    while orders.changed().await.is_ok() {
        let pause = orders.borrow().1;
        if !pause.is_zero() {
            sleep(pause).await;
        }
        loop {
            let after = orders.borrow().0;
            match store.watch_jobs(&queue, after).await {
                Ok(found) => {
                    trouble.succeeded();
                    if found {
                        break;
                    }
                }
                Err(_) => sleep(trouble.delay()).await,
            }
        }
        // The fetch that follows gives a new order if it empties the stream.
        orders.mark_unchanged();
        _ = events.send(Event::NewEntry(lane));
    }
}

async fn watch_wake_ups(store: Store, queue: Queue, lane: usize, events: Events) {
    let (mut after, mut trouble) = (EntryId::default(), Trouble::new(""));
    while !events.is_closed() {
        match store.watch_wake_ups(&queue, after).await {
            Ok(rung) => {
                trouble.succeeded();
                if let Some(rung) = rung {
                    after = rung;
                    _ = events.send(Event::WakeUp(lane));
                }
            }
            Err(_) => sleep(trouble.delay()).await,
        }
    }
}
