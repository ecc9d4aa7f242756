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
        }
    }

    pub fn batch_size(&self) -> usize {
        self.concurrency.div_ceil(2).max(MIN_OVERLAP)
    }

    pub fn next_deadline<J>(&self, now: Instant, partitions: &[Partition<J>]) -> Option<Instant> {
        let patience = fetch_deadline(partitions, self.source).filter(|at| *at > now);
        patience.into_iter().chain(self.linger_until).min()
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
        (room, is_busy): (Room, bool),
        actions: &mut Vec<Action<J>>,
    ) {
        self.linger_until.take_if(|until| *until <= now || !is_busy);
        if self.linger_until.is_some() {
            return;
        }
        let (free, fetch) = (room.slots, self.choose_fetch(now, partitions, room.slots));
        if free == 0 {
            self.active.extend(&self.called);
        }
        // Before the fetch, since they may free slots of a limit that it shares.
        let called = &mut self.called;
        self.active.retain(|id| {
            let partition = &mut partitions[*id];
            let leaves_line = free == 0 && called.contains(id);
            let has_news =
                partition.has_unsent() || partition.exchanges().is_in_doubt() || leaves_line;
            if has_news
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
        if let Some((id, slots)) = fetch {
            let action = partitions[id].exchange(now, Some(Room { slots, ..room }), false);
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
    }

    /// The partition to take jobs from now, and for how many slots.
    fn choose_fetch<J>(
        &self,
        now: Instant,
        partitions: &[Partition<J>],
        free: usize,
    ) -> Option<(PartitionId, usize)> {
        let is_prompt = |id: PartitionId| fetch_deadline(partitions, id).is_none_or(|at| at > now);
        let asked = |id: PartitionId| -> usize {
            partitions[id].exchanges().in_flight().iter().map(|flight| flight.take.want()).sum()
        };
        let reserved = if is_prompt(self.source) { asked(self.source) } else { 0 };
        let free = free.checked_sub(reserved).filter(|free| *free > 0)?;
        let can_ask = |id: PartitionId| !partitions[id].exchanges().is_in_doubt() && is_prompt(id);
        let (id, share) = self.selection.choose(free, can_ask)?;
        let partition = &partitions[id];
        // While a backlog is drained, a second exchange lets Redis and this worker be busy at the same
        // time. Each is for half the slots, and has to be worth its fixed cost.
        let overlaps = partition.has_backlog()
            && partition.linger().is_none()
            && self.concurrency >= 2 * MIN_OVERLAP;
        let slots = if overlaps { share.min(self.batch_size()) } else { share };
        let may_send = match partition.exchanges().in_flight().len() {
            0 => reserved == 0,
            1 => {
                let worth = (self.concurrency / 3).clamp(MIN_OVERLAP, BATCH_JOBS);
                overlaps && id == self.source && slots >= worth
            }
            _ => false,
        };
        may_send.then_some((id, slots))
    }
}
