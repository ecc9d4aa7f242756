//! What a worker knows of one of its queues.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;
use tracing::Span;

use super::engine::Events;
use super::run::RunId;
use super::settings::Settings;
use super::watch::Watcher;
use crate::handler::Site;
use crate::job::entry::RawEntry;
use crate::job::name::EntryId;
use crate::job::next::Next;
use crate::store::lease::Fence;
use crate::store::settlement::Settlement;
use crate::upkeep::{Chores, Trouble, Upkeep, UpkeepHandle};

/// The first fetch is small, because nothing is known yet of how large the jobs are.
const FIRST_FETCH: usize = 16;

pub(super) struct Lane {
    pub site: Arc<Site>,
    pub weight: Option<u32>,
    /// Starts so far, divided by the weight. The lane that is furthest behind goes next.
    pub served: f64,
    /// There may be jobs to take.
    pub ready: bool,
    /// The last fetch got all that it asked for, with no limit in its way.
    pub flowing: bool,
    /// A limit turned the last fetch away. It is worth another when a job ends, or at `reopens_at`.
    pub gated: bool,
    pub reopens_at: Option<Instant>,
    /// Fetches in a row that waited for the rate and found that another worker was first.
    pub beaten: u32,
    /// Jobs that were taken and did not start, and whose charge on the rate is not yet given back.
    pub unstarted: u32,
    pub expects_limits: bool,
    /// The cooldown of the queue's breaker, if it has one.
    pub breaker: Option<Duration>,
    /// The most jobs to take in one call.
    pub fetch_size: usize,
    /// Every entry that Redis should list under this worker.
    pub held: FxHashMap<EntryId, Held>,
    /// Decisions that Redis has not been sent yet.
    pub unsettled: VecDeque<Settlement>,
    /// A reply was lost, so Redis may list entries that `held` does not.
    pub in_doubt: bool,
    /// How often that has happened.
    pub epoch: u64,
    pub retry_at: Option<Instant>,
    pub trouble: Trouble,
    pub watcher: Watcher,
    pub upkeep: UpkeepHandle,
}

pub(super) struct Held {
    pub fence: Fence,
    /// `None` once the handler has ended and only the settling is left.
    pub run: Option<RunId>,
    /// Redis has said that the fence no longer holds.
    pub lost: bool,
    /// The same entry, delivered again. It starts when the run that lost it has ended.
    pub again: Option<RawEntry>,
    /// A failure that is logged only once Redis has said whether the breaker spares it.
    pub unreported: Option<Box<(Span, Next)>>,
}

impl Held {
    pub fn new(fence: Fence, run: Option<RunId>) -> Self {
        Self { fence, run, lost: false, again: None, unreported: None }
    }
}

impl Lane {
    pub fn open(index: usize, settings: &Settings, events: &Events, memory_full: bool) -> Self {
        let (queue, weight) = settings.queues[index].clone();
        let Settings { store, owner, keep, .. } = settings;
        Self {
            weight,
            served: 0.0,
            ready: true,
            gated: false,
            flowing: false,
            reopens_at: None,
            beaten: 0,
            unstarted: 0,
            breaker: None,
            expects_limits: settings.declarations.iter().any(|declared| {
                declared.queue == queue
                    && declared.limits.as_ref().is_some_and(|limits| *limits != Default::default())
            }),
            fetch_size: FIRST_FETCH,
            held: FxHashMap::default(),
            unsettled: VecDeque::new(),
            in_doubt: false,
            epoch: 0,
            retry_at: None,
            trouble: Trouble::new(format!("take and settle jobs on queue {queue}")),
            watcher: Watcher::spawn(store, &queue, index, events),
            upkeep: Upkeep::spawn(
                store.dedicated(),
                queue.clone(),
                Chores { lease: owner.lease, keep: *keep, for_worker: true, memory_full },
            ),
            site: Arc::new(Site {
                queue,
                worker: owner.name.clone(),
                store: store.clone(),
                max_payload: settings.options.max_payload,
                notes_in_memory: None,
            }),
        }
    }

    pub fn fences(&self) -> impl Iterator<Item = Fence> {
        self.held.values().filter(|held| !held.lost).map(|held| held.fence)
    }

    pub fn settle(&mut self, settlement: Settlement) {
        self.held.insert(settlement.fence.entry, Held::new(settlement.fence, None));
        self.unsettled.push_back(settlement);
    }

    /// For a job that was taken and does not start.
    pub fn set_aside(&mut self, settlement: Settlement) {
        self.unstarted += 1;
        self.ready |= self.gated;
        self.settle(settlement);
    }

    pub fn hand_back(&mut self, fence: Fence) {
        self.set_aside(Settlement::new(fence, Next::HandBack, Duration::ZERO, false));
    }

    pub fn has_news(&self) -> bool {
        self.in_doubt || !self.unsettled.is_empty()
    }
}
