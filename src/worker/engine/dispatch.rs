//! Which exchanges to send, and when.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::events::{Action, Config, PartitionId};
use super::pace::BATCH_JOBS;
use super::partition::{Partition, Room};
use super::selection::Selection;

/// A fetch keeps the other partitions from the slots that it is to fill, but no longer than this.
const FETCH_PATIENCE: Duration = Duration::from_millis(500);
/// The fewest jobs for which a second exchange is sent.
const MIN_OVERLAP: usize = 4;

/// What the worker is doing.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub is_busy: bool,
    /// How many jobs may be read ahead, with those that have been.
    pub allowance: usize,
    /// While there are such jobs, settlements may wait this long for the next fetch.
    pub patience: Option<Duration>,
}

/// Its sets keep a step from visiting partitions that are idle.
pub(super) struct Dispatch {
    concurrency: usize,
    selection: Selection,
    /// Those that have something to tell Redis, or an exchange on its way.
    active: BTreeSet<PartitionId>,
    /// Those that were woken while in the line of idle workers, and have not acted on it.
    called: BTreeSet<PartitionId>,
    /// The one that last asked for jobs.
    source: PartitionId,
    /// Until then, no exchange is sent while a job is running.
    linger_until: Option<Instant>,
    /// Until then, settlements wait for a fetch to carry them.
    settle_by: Option<Instant>,
}

/// When the other partitions stop waiting for this one's exchanges.
fn fetch_deadline<J>(partitions: &[Partition<J>], id: PartitionId) -> Option<Instant> {
    let first = partitions[id].exchanges().in_flight().first();
    first.filter(|_| partitions.len() > 1).map(|flight| flight.sent_at + FETCH_PATIENCE)
}

impl Dispatch {
    pub fn new(config: &Config) -> Self {
        Self {
            concurrency: config.concurrency,
            selection: Selection::new(config.weights.clone()),
            active: BTreeSet::new(),
            called: BTreeSet::new(),
            source: 0,
            linger_until: None,
            settle_by: None,
        }
    }

    pub fn batch_size(&self) -> usize {
        self.concurrency.div_ceil(2).max(MIN_OVERLAP)
    }

    pub fn next_deadline<J>(&self, now: Instant, partitions: &[Partition<J>]) -> Option<Instant> {
        let patience = fetch_deadline(partitions, self.source).filter(|at| *at > now);
        let settling = self.settle_by.filter(|at| *at > now);
        [patience, self.linger_until, settling].into_iter().flatten().min()
    }

    /// Whether nothing is to be sent, and nothing is on its way.
    pub fn is_quiet<J>(&self, partitions: &[Partition<J>]) -> bool {
        let mut active = self.active.iter().map(|id| &partitions[*id]);
        active.all(|partition| {
            !partition.has_unsent() && partition.exchanges().in_flight().is_empty()
        })
    }

    /// The partition may have jobs to take.
    pub fn mark_ready(&mut self, id: PartitionId) {
        self.selection.mark_ready(id);
    }

    /// The partition has a settlement to send.
    pub fn mark_active(&mut self, id: PartitionId) {
        self.active.insert(id);
    }

    /// The settlements are not to wait.
    pub fn hurry(&mut self, now: Instant) {
        self.settle_by = Some(now);
    }

    /// The worker has to take the partition's jobs, or else leave its line of idle workers.
    pub fn mark_called(&mut self, id: PartitionId) {
        self.called.insert(id);
    }

    pub fn on_fetched(&mut self, id: PartitionId, jobs: usize, linger_until: Option<Instant>) {
        self.selection.record_starts(id, jobs);
        self.linger_until = linger_until;
    }

    /// Sends the exchanges that there is a reason for. Each partition settles by itself, so that one
    /// which does not answer holds up no other.
    pub fn send<J>(
        &mut self,
        now: Instant,
        partitions: &mut [Partition<J>],
        (room, load): (Room, Load),
        actions: &mut Vec<Action<J>>,
    ) {
        self.linger_until.take_if(|until| *until <= now || !load.is_busy);
        if self.linger_until.is_some() {
            return;
        }
        let may_wait =
            load.patience.is_some_and(|wait| *self.settle_by.get_or_insert(now + wait) > now);
        let fetch = self.choose_fetch(now, partitions, (room, load), may_wait);
        let free = room.slots;
        if free == 0 {
            self.active.extend(&self.called);
        }
        // Before the fetch, since they may free slots of a limit that it shares.
        let called = &mut self.called;
        self.active.retain(|id| {
            let partition = &mut partitions[*id];
            let leaves_line = free == 0 && called.contains(id);
            let is_pressing = partition.exchanges().is_in_doubt() || leaves_line;
            let has_news = partition.has_unsent() || is_pressing;
            if has_news
                && (is_pressing || !may_wait)
                && partition.exchanges().is_free()
                && fetch.is_none_or(|(source, _)| source != *id)
            {
                if leaves_line {
                    called.remove(id);
                }
                actions.push(partition.exchange(now, None, leaves_line));
            }
            has_news || !partition.exchanges().in_flight().is_empty()
        });
        if let Some((id, room)) = fetch {
            let action = partitions[id].exchange(now, Some(room), false);
            if matches!(&action, Action::Exchange { request, .. } if request.take.want() > 0) {
                self.called.remove(&id);
                // A wake-up that comes while the call is in flight marks it again.
                if !partitions[id].has_backlog() {
                    self.selection.mark_unready(id);
                }
            }
            self.source = id;
            self.active.insert(id);
            actions.push(action);
        }
        if !self.active.iter().any(|id| partitions[*id].has_unsent()) {
            self.settle_by = None;
        }
    }

    /// The partition to take jobs from now, and how many.
    fn choose_fetch<J>(
        &self,
        now: Instant,
        partitions: &[Partition<J>],
        (room, load): (Room, Load),
        may_wait: bool,
    ) -> Option<(PartitionId, Room)> {
        let is_prompt = |id: PartitionId| fetch_deadline(partitions, id).is_none_or(|at| at > now);
        let asked = |id: PartitionId| -> usize {
            partitions[id].exchanges().in_flight().iter().map(|flight| flight.take.want()).sum()
        };
        let reserved = if is_prompt(self.source) { asked(self.source) } else { 0 };
        let free = room.slots.saturating_sub(reserved);
        let all = (room.slots + room.ahead).checked_sub(reserved).filter(|all| *all > 0)?;
        let can_ask = |id: PartitionId| !partitions[id].exchanges().is_in_doubt() && is_prompt(id);
        let (id, share) = self.selection.choose(free, can_ask)?;
        let partition = &partitions[id];
        let flights = partition.exchanges().in_flight();
        // While a backlog is drained, a second exchange lets Redis and this worker be busy at the same
        // time. Each is for half of what the worker can take, and has to be worth its fixed cost.
        let worth = (self.concurrency / 3).clamp(MIN_OVERLAP, BATCH_JOBS);
        let reads_ahead = load.allowance > 0 && partition.allows_read_ahead();
        let (wanted, capacity, least) = match reads_ahead {
            // Short jobs give their slots back at once, so the other partitions lose nothing by a whole batch.
            true => (
                if load.allowance >= free { all } else { share + all - free },
                self.concurrency + load.allowance,
                (load.allowance / 2).min(partition.largest_fetch()),
            ),
            false => (share, self.concurrency, 0),
        };
        let overlaps =
            partition.has_backlog() && partition.linger().is_none() && capacity >= 2 * MIN_OVERLAP;
        let size = if overlaps { wanted.min(capacity.div_ceil(2)) } else { wanted };
        let may_send = match flights {
            [] => reserved == 0 && size > 0 && (size >= least || !may_wait),
            [first] => {
                overlaps && id == self.source && !first.is_overtaken && size >= least.max(worth)
            }
            _ => false,
        };
        let slots = size.min(free);
        may_send.then_some((id, Room { slots, ahead: size - slots, ..room }))
    }
}
