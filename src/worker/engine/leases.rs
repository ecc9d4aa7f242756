//! The entries that Redis should list under this worker on one partition, and the settlements that it
//! has yet to confirm.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::events::{Delivery, RunId};
use crate::job::name::EntryId;
use crate::job::verdict::Stop;
use crate::store::fence::Fence;
use crate::store::workers::lease::Renewal;
use crate::store::workers::settlement::Settlement;

/// Counts what has happened to a partition's leases. A fence is not enough to tell two of them apart,
/// since an entry that was handed back can return with the same one.
pub(super) type Serial = u64;

/// Runs that have to stop, and why.
pub(super) type Stops = Vec<(RunId, Stop)>;

struct Lease<J> {
    fence: Fence,
    /// When it was last delivered, or decided about.
    serial: Serial,
    /// The number of the exchange that brought it, or 0.
    taken_in: u64,
    state: State<J>,
}

enum State<J> {
    /// It has been read ahead, and waits for a slot.
    Ahead,
    Running(RunId),
    /// Redis has said that the fence no longer holds, and the run is being stopped.
    Lost(RunId),
    /// The entry was delivered again meanwhile. It starts when the run that lost it has ended.
    Redelivered(RunId, Box<Delivery<J>>),
    Settling,
    HandingBack,
}

/// What to do about a delivery.
pub(super) enum Arrival<J> {
    New(Delivery<J>),
    /// This run of the same entry has to stop first.
    Displaces(RunId),
    /// The worker is dealing with just this already.
    Known,
}

pub(super) struct Leases<J> {
    leases: FxHashMap<EntryId, Lease<J>>,
    unsent: VecDeque<(Serial, Settlement)>,
    serial: Serial,
}

impl<J> Leases<J> {
    pub fn new() -> Self {
        Self { leases: FxHashMap::default(), unsent: VecDeque::new(), serial: 0 }
    }

    /// The fences to renew, and what to pass to [`Leases::judge`] with the answer.
    pub fn fences(&self) -> (Vec<Fence>, Serial) {
        let is_live = |lease: &&Lease<J>| !matches!(lease.state, State::Lost(_));
        (self.leases.values().filter(is_live).map(|lease| lease.fence).collect(), self.serial)
    }

    pub fn len(&self) -> usize {
        self.leases.len()
    }

    pub fn runs_any(&self) -> bool {
        self.leases.values().any(|lease| matches!(lease.state, State::Running(_)))
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }

    /// Without `taken_in`, a lease with this fence keeps its own.
    fn put(&mut self, fence: Fence, taken_in: Option<u64>, state: State<J>) -> Serial {
        self.serial += 1;
        let (serial, place) = (self.serial, self.leases.entry(fence.entry));
        let known = match &place {
            Entry::Occupied(lease) if lease.get().fence == fence => lease.get().taken_in,
            _ => 0,
        };
        place.insert_entry(Lease { fence, serial, taken_in: taken_in.unwrap_or(known), state });
        serial
    }

    /// A delivery that `is_stale` may be older than the one that the worker has.
    pub fn arrive(&mut self, delivery: Delivery<J>, is_stale: bool) -> Arrival<J> {
        let fence = delivery.fence;
        let Some(lease) = self.leases.get(&fence.entry) else { return Arrival::New(delivery) };
        match lease.state {
            _ if is_stale && fence.deliveries < lease.fence.deliveries => Arrival::Known,
            // A group that was made anew, or a suspect's crash, leaves the fence as it was.
            State::Running(run) if lease.fence == fence => {
                self.put(fence, None, State::Running(run));
                Arrival::Known
            }
            State::Ahead | State::Settling if lease.fence == fence => Arrival::Known,
            State::Ahead => {
                self.leases.remove(&fence.entry);
                Arrival::New(delivery)
            }
            State::Running(run) | State::Lost(run) | State::Redelivered(run, _) => {
                self.put(fence, Some(0), State::Redelivered(run, Box::new(delivery)));
                Arrival::Displaces(run)
            }
            // A hand-back that was sent again would fit the new fence too.
            State::Settling | State::HandingBack => {
                self.unsent.retain(|(_, settlement)| settlement.fence.entry != fence.entry);
                Arrival::New(delivery)
            }
        }
    }

    pub fn keep_ahead(&mut self, fence: Fence, taken_in: u64) {
        self.put(fence, Some(taken_in), State::Ahead);
    }

    /// False for one that was read ahead, but has been delivered again since.
    pub fn is_ahead(&self, fence: Fence) -> bool {
        let lease = self.leases.get(&fence.entry);
        lease.is_some_and(|lease| matches!(lease.state, State::Ahead) && lease.fence == fence)
    }

    pub fn has_any_ahead(&self, entries: &[EntryId]) -> bool {
        let mut known = entries.iter().filter_map(|entry| self.leases.get(entry));
        known.any(|lease| matches!(lease.state, State::Ahead))
    }

    pub fn start(&mut self, fence: Fence, taken_in: Option<u64>, run: RunId) {
        self.put(fence, taken_in, State::Running(run));
    }

    pub fn settle(&mut self, settlement: Settlement) {
        let state = if settlement.is_hand_back() { State::HandingBack } else { State::Settling };
        let serial = self.put(settlement.fence, None, state);
        self.unsent.push_back((serial, settlement));
    }

    /// For a run that had lost its job. Gives the entry's next delivery, if that has come.
    pub fn forget(&mut self, entry: EntryId) -> Option<Delivery<J>> {
        match self.leases.remove(&entry)?.state {
            State::Redelivered(_, delivery) => Some(*delivery),
            _ => None,
        }
    }

    /// Gives the runs that have to stop. What Redis said of a lease is ignored if that lease is newer
    /// than the question.
    pub fn judge(&mut self, renewal: &Renewal, asked_at: Serial) -> Stops {
        let lost = renewal.lost.iter().map(|entry| (entry, Stop::Lost));
        let cancelled = renewal.cancelled.iter().map(|entry| (entry, Stop::Cancelled));
        let judge = |(entry, why)| {
            let lease = self.leases.get_mut(entry).filter(|lease| lease.serial <= asked_at)?;
            let (State::Running(run) | State::Redelivered(run, _)) = lease.state else {
                return None;
            };
            if why == Stop::Lost {
                lease.state = State::Lost(run);
            }
            Some((run, why))
        };
        lost.chain(cancelled).filter_map(judge).collect()
    }

    /// The next settlements to send: at least one, if there are any.
    pub fn take_unsent(&mut self, most: usize, max_bytes: usize) -> (Vec<Serial>, Vec<Settlement>) {
        let mut bytes = 0;
        let fits = |(_, settlement): &&(Serial, Settlement)| {
            let before = bytes;
            bytes += settlement.size();
            before < max_bytes
        };
        let count = self.unsent.iter().take(most).take_while(fits).count();
        self.unsent.drain(..count).unzip()
    }

    /// The first exchange that brought any of these.
    pub fn first_taken_in(&self, settlements: &[Settlement]) -> u64 {
        let taken_in =
            |it: &Settlement| self.leases.get(&it.fence.entry).map_or(0, |it| it.taken_in);
        settlements.iter().map(taken_in).min().unwrap_or(0)
    }

    fn is_current(&self, serial: Serial, settlement: &Settlement) -> bool {
        self.leases.get(&settlement.fence.entry).is_some_and(|lease| lease.serial == serial)
    }

    /// Redis has applied or refused these.
    pub fn confirm(&mut self, serials: &[Serial], settlements: &[Settlement]) {
        for (serial, settlement) in serials.iter().zip(settlements) {
            if self.is_current(*serial, settlement) {
                self.leases.remove(&settlement.fence.entry);
            }
        }
    }

    pub fn send_again(&mut self, serials: Vec<Serial>, settlements: Vec<Settlement>) {
        for (serial, settlement) in serials.into_iter().zip(settlements).rev() {
            if self.is_current(serial, &settlement) {
                self.unsent.push_front((serial, settlement));
            }
        }
    }
}
