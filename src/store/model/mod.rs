//! A model of what the scripts do with one queue, for the engine's simulation. It covers leases, the
//! waiting rooms, retries, a limit and the line of idle workers, and `conformance.rs` keeps it true.

mod conformance;
mod line;

use std::collections::BTreeMap;

use self::line::Line;
use super::fence::Fence;
use super::workers::exchange::{Fetch, Gate, Report, Request, Take, Token};
use super::workers::lease::{Beat, Release, Renewal};
use super::workers::settlement::Settlement;
use crate::job::name::EntryId;
use crate::job::next::CRASHES_TO_SUSPECT;

pub(crate) type Name = usize;
/// Jobs are numbered in the order in which they were added.
pub(crate) type JobNumber = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Holder {
    Unread,
    Worker(Name),
    Returned,
    Suspects,
}

struct Entry {
    holder: Holder,
    deliveries: u32,
    group: u32,
    given_at: u64,
    renewed_at: u64,
    tenure: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Taken {
    pub job: JobNumber,
    pub fence: Fence,
    pub group: u32,
    /// Its producer added this very entry.
    pub is_plain: bool,
    /// Unique to this delivery, which a fence is not. Redis has no such number.
    pub tenure: u64,
}

#[derive(Default)]
pub(crate) struct Model {
    pub now: u64,
    pub lease: u64,
    pub limit: Option<usize>,
    /// A flaw, for showing that the simulation would notice it.
    pub has_no_fence: bool,
    /// Another: a worker that loses a job keeps its token.
    pub keeps_tokens: bool,
    pub line: Line,
    /// For each job, how often it has ended.
    pub outcomes: Vec<u32>,
    stream: BTreeMap<EntryId, Entry>,
    /// The job of every entry that there has been, and whether it was that job's first.
    added: Vec<(JobNumber, bool)>,
    scheduled: Vec<(u64, JobNumber)>,
    epochs: BTreeMap<Name, u64>,
    /// The most suspects that each worker has been found with.
    most_suspects: BTreeMap<Name, u32>,
    /// For each worker: its last exchange, and the one since which nothing has been taken from it.
    tokens: BTreeMap<Name, (u64, u64)>,
    tenures: u64,
    allows_direct: bool,
    is_starved: bool,
}

fn is_suspect(deliveries: u32) -> bool {
    deliveries > CRASHES_TO_SUSPECT
}

impl Model {
    pub fn new(lease: u64, limit: Option<usize>) -> Self {
        Self { lease, limit, ..Self::default() }
    }

    pub fn add(&mut self) {
        self.outcomes.push(0);
        self.append(self.outcomes.len() - 1, true);
    }

    fn append(&mut self, job: JobNumber, is_plain: bool) {
        self.added.push((job, is_plain));
        let (holder, deliveries, group) = (Holder::Unread, 1, 1);
        let entry = Entry { holder, deliveries, group, given_at: 0, renewed_at: 0, tenure: 0 };
        self.stream.insert(EntryId { ms: self.added.len() as u64, seq: 0 }, entry);
    }

    fn job_of(&self, entry: EntryId) -> (JobNumber, bool) {
        self.added[entry.ms as usize - 1]
    }

    /// The jobs that are in the stream or scheduled, once for each such place.
    pub fn unfinished(&self) -> impl Iterator<Item = JobNumber> {
        let in_stream = self.stream.keys().map(|entry| self.job_of(*entry).0);
        in_stream.chain(self.scheduled.iter().map(|(_, job)| *job))
    }

    pub fn has_entry_after(&self, entry: EntryId) -> bool {
        self.stream.last_key_value().is_some_and(|last| *last.0 > entry)
    }

    /// Whether this delivery's lease still stands.
    pub fn stands(&self, taken: &Taken) -> bool {
        self.stream.get(&taken.fence.entry).is_some_and(|entry| entry.tenure == taken.tenure)
    }

    fn held_by(&self, holder: Holder) -> impl Iterator<Item = EntryId> {
        self.stream.iter().filter(move |(_, entry)| entry.holder == holder).map(|(id, _)| *id)
    }

    /// The worker of each entry that was delivered before a time.
    pub fn taken_before(&self, time: u64) -> impl Iterator<Item = (Name, EntryId)> {
        self.stream.iter().filter_map(move |(id, entry)| match entry.holder {
            Holder::Worker(name) if entry.given_at < time => Some((name, *id)),
            _ => None,
        })
    }

    fn pass_token(&mut self, worker: Name, Token { number, taken_in }: Token) -> bool {
        let unbroken = self.tokens.get(&worker).filter(|(last, _)| last + 1 == number);
        let since = unbroken.map_or(number, |(_, since)| *since);
        self.tokens.insert(worker, (number, since));
        taken_in > since
    }

    pub fn running(&self) -> usize {
        self.stream.values().filter(|entry| matches!(entry.holder, Holder::Worker(_))).count()
    }

    fn holds(&self, worker: Name, fence: Fence) -> bool {
        let is_theirs = |entry: &Entry| {
            entry.holder == Holder::Worker(worker) && entry.deliveries == fence.deliveries
        };
        self.stream.get(&fence.entry).is_some_and(is_theirs)
    }

    fn give(&mut self, id: EntryId, holder: Holder) -> Taken {
        let (job, is_plain) = self.job_of(id);
        let entry = self.stream.get_mut(&id).unwrap();
        self.tenures += 1;
        (entry.holder, entry.renewed_at, entry.tenure) = (holder, self.now, self.tenures);
        entry.given_at = self.now;
        let fence = Fence { entry: id, deliveries: entry.deliveries };
        Taken { job, fence, group: entry.group, is_plain, tenure: entry.tenure }
    }

    fn hand_back(&mut self, id: EntryId) {
        if let Some(entry) = self.stream.get(&id) {
            self.give(
                id,
                if is_suspect(entry.deliveries) { Holder::Suspects } else { Holder::Returned },
            );
            self.allows_direct = false;
            self.line.wake_watcher();
        }
    }

    fn wake_limited_workers(&mut self) {
        if std::mem::take(&mut self.is_starved) {
            self.line.wake_watcher();
        }
    }

    pub fn exchange(
        &mut self,
        worker: Name,
        request: &Request,
        settlements: &[Settlement],
    ) -> (Report, Vec<Taken>) {
        let (mut report, mut taken) = (Report { now: self.now, ..Report::default() }, Vec::new());
        if let Take::Direct(want) = request.take {
            self.take_from(Holder::Unread, worker, want, &mut taken);
        }
        if request.epoch < self.epochs.get(&worker).copied().unwrap_or(0) {
            return (report, taken);
        }
        // It trusts a token with more than the scripts do, which only makes the simulation stricter.
        let has_token = request.token.is_some_and(|token| self.pass_token(worker, token));
        report.is_open = self.limit.is_none();
        let (mut has_handed_back, already) = (false, taken.len());
        for settlement in settlements {
            let entry = settlement.fence.entry;
            let is_trusted = self.has_no_fence || has_token && settlement.outcome().is_some();
            if !is_trusted && !self.holds(worker, settlement.fence) {
                report.refused.push(entry);
            } else if settlement.is_hand_back() {
                self.hand_back(entry);
                has_handed_back = true;
            } else {
                let job = self.job_of(entry).0;
                match settlement.due() {
                    Some(due) => self.scheduled.push((due.time(self.now), job)),
                    None => self.outcomes[job] += 1,
                }
                self.stream.remove(&entry);
            }
        }
        match request.take {
            Take::Fetch(fetch) => {
                let asks_to_read = fetch.asks_to_read && !has_handed_back;
                self.fetch(worker, Fetch { asks_to_read, ..fetch }, &mut report, &mut taken);
                if report.drained_at.is_some() || report.gate.is_some() {
                    let drained_at = report.drained_at.filter(|_| report.gate.is_none());
                    report.is_watcher = Some(self.line.join(worker, !taken.is_empty(), drained_at));
                } else if request.is_in_line {
                    self.line.leave(worker);
                }
            }
            Take::LeaveLine => self.line.leave(worker),
            Take::Direct(_) => {
                report.may_keep = self.limit.is_none();
                report.may_read = self.allows_direct && report.may_keep;
            }
            Take::Nothing => {}
        }
        if settlements.len() > taken.len() - already {
            self.wake_limited_workers();
        }
        (report, taken)
    }

    /// Fills `taken` up to `want`. Gives how many it added.
    fn take_from(
        &mut self,
        room: Holder,
        worker: Name,
        want: usize,
        taken: &mut Vec<Taken>,
    ) -> usize {
        let found: Vec<EntryId> = self.held_by(room).take(want - taken.len()).collect();
        taken.extend(found.iter().map(|id| self.give(*id, Holder::Worker(worker))));
        found.len()
    }

    fn fetch(&mut self, worker: Name, fetch: Fetch, report: &mut Report, taken: &mut Vec<Taken>) {
        let slots = self.limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.running()));
        let mut returned = self.held_by(Holder::Returned).take(fetch.want + fetch.ahead);
        let reads_ahead = self.limit.is_none()
            && self.held_by(Holder::Suspects).next().is_none()
            && returned.all(|id| self.stream[&id].deliveries == 1);
        drop(returned);
        let want = if reads_ahead { fetch.want + fetch.ahead } else { fetch.want.min(slots) };
        let suspects: Vec<EntryId> = self.held_by(Holder::Suspects).take(want).collect();
        if let Some(theirs) = fetch.suspects {
            let mut least = theirs.group.unwrap_or(u32::MAX);
            for id in &suspects {
                least = least.min(self.stream[id].group);
                if theirs.running + taken.len() >= least as usize {
                    break;
                }
                taken.push(self.give(*id, Holder::Worker(worker)));
            }
        }
        let returned = self.take_from(Holder::Returned, worker, want, taken);
        let new = self.take_from(Holder::Unread, worker, want, taken);
        if taken.len() < want {
            report.drained_at = Some(EntryId { ms: self.added.len() as u64, seq: 0 });
        }
        if self.limit.is_none() {
            report.may_read = fetch.asks_to_read && suspects.is_empty() && returned == 0 && new > 0;
            self.allows_direct |= report.may_read;
        } else if taken.len() < fetch.want && taken.len() >= slots {
            (self.is_starved, report.gate) = (true, Some(Gate::UntilWoken));
        }
    }

    pub fn renew(&mut self, worker: Name, beat: &Beat) -> Renewal {
        let rest = if self.stream.is_empty() { beat.rest.as_millis() as u64 } else { 0 };
        self.line.keep_alive(worker, self.now + self.lease + rest);
        let mut lost = Vec::new();
        for fence in &beat.fences {
            match self.holds(worker, *fence) {
                true => self.stream.get_mut(&fence.entry).unwrap().renewed_at = self.now,
                false => lost.push(fence.entry),
            }
        }
        if !lost.is_empty() && !self.keeps_tokens {
            self.tokens.remove(&worker);
        }
        let has_waiting = beat.has_room && self.stream.len() > self.running();
        Renewal {
            lost,
            cancelled: Vec::new(),
            has_waiting,
            is_empty: self.stream.is_empty(),
            is_watcher: beat.is_in_line && self.line.check_watcher(worker, has_waiting, self.now),
        }
    }

    /// Gives how many were handed back.
    pub fn release(&mut self, worker: Name, how: Release, known: &[EntryId]) -> usize {
        if let Release::Resync(epoch) = how {
            let stored = self.epochs.entry(worker).or_default();
            if epoch < *stored {
                return 0;
            }
            *stored = epoch;
        }
        self.tokens.remove(&worker);
        let unknown: Vec<_> =
            self.held_by(Holder::Worker(worker)).filter(|id| !known.contains(id)).collect();
        unknown.iter().for_each(|id| self.hand_back(*id));
        self.line.leave(worker);
        let is_leaving = matches!(how, Release::Leave);
        self.line.keep_alive(worker, if is_leaving { 0 } else { self.now + self.lease });
        if is_leaving {
            self.epochs.remove(&worker);
            self.most_suspects.remove(&worker);
        }
        if is_leaving || !unknown.is_empty() {
            self.wake_limited_workers();
        }
        unknown.len()
    }

    /// Gives the last owner of each entry whose lease had run out.
    pub fn reclaim(&mut self) -> Vec<Name> {
        let expired = |(id, entry): (&EntryId, &Entry)| match entry.holder {
            Holder::Worker(owner) if self.now >= entry.renewed_at + self.lease => {
                Some((*id, owner))
            }
            _ => None,
        };
        let expired: Vec<_> = self.stream.iter().filter_map(expired).collect();
        for (id, owner) in &expired {
            if !self.keeps_tokens {
                self.tokens.remove(owner);
            }
            let will_be_suspect = |id: &EntryId| is_suspect(self.stream[id].deliveries + 1);
            let count = self.held_by(Holder::Worker(*owner)).filter(will_be_suspect).count() as u32;
            let together = will_be_suspect(id).then(|| {
                *self
                    .most_suspects
                    .entry(*owner)
                    .and_modify(|most| *most = count.max(*most))
                    .or_insert(count)
            });
            let entry = self.stream.get_mut(id).unwrap();
            let before = Some(entry.group).filter(|_| is_suspect(entry.deliveries));
            entry.deliveries += u32::from(before.is_none_or(|group| group == 1));
            entry.group =
                together.map_or(1, |together| together.min(before.unwrap_or(u32::MAX)).div_ceil(2));
            self.hand_back(*id);
            self.wake_limited_workers();
        }
        expired.into_iter().map(|(_, owner)| owner).collect()
    }

    pub fn promote(&mut self) -> usize {
        self.scheduled.sort_unstable();
        let due = self.scheduled.partition_point(|(at, _)| *at <= self.now);
        for (_, job) in self.scheduled.drain(..due).collect::<Vec<_>>() {
            self.append(job, false);
        }
        due
    }
}
