//! Journals in memory. They answer as the scripts in store/workflows do.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures_util::future::BoxFuture;

use crate::error::Result;
use crate::format::time::millis;
use crate::job::name::EntryId;
use crate::job::parent::Slot;
use crate::job::state::State;
use crate::job::workflow::children::{Child, NewChild, Tally};
use crate::job::workflow::journal::Journal;
use crate::job::workflow::sync::{News, Signal, Watch, Writes};
use crate::store::workflows::journal::{Journals, Owner};

#[derive(Default)]
pub(super) struct Stored {
    pub journal: Journal,
    pub children: BTreeMap<Slot, Child>,
    pub inbox: BTreeMap<String, Signal>,
    /// The names and ids of the signals that it has had.
    pub marks: HashSet<(String, String)>,
}

pub(super) struct Memory {
    pub workflows: HashMap<EntryId, Stored>,
    /// What runs have asked for, and the tree has yet to do.
    pub added: Vec<NewChild>,
    pub called_off: Vec<(EntryId, Slot)>,
    /// The time at which the run began, on the kit's clock and on the real one.
    pub clock: (u64, Instant),
    /// How many more points there are until the crash.
    pub crash_in: Option<u32>,
    pub has_crashed: bool,
}

pub(super) struct MemoryJournals(Mutex<Memory>);

impl Stored {
    pub fn next_signal(&self, name: &str) -> Option<&Signal> {
        self.inbox.range(format!("{name}\t")..format!("{name}\n")).next().map(|(_, signal)| signal)
    }

    fn tally(&self, group: u32) -> Option<Tally> {
        Tally::parse(self.journal.fields.get(&format!("tally:{group}"))?)
    }

    pub fn has_ended(&self, group: u32) -> bool {
        self.tally(group).is_some_and(Tally::has_ended)
    }

    /// Takes in a child's outcome.
    pub fn report(&mut self, slot: Slot, state: State, outcome: String, now: u64) {
        let (Some(mut tally), Some(child)) = (self.tally(slot.group), self.children.get_mut(&slot))
        else {
            return;
        };
        self.journal.bytes += outcome.len();
        (child.state, child.outcome) = (Some(state), outcome);
        (tally.ended, tally.ended_at) = (tally.ended + 1, now);
        tally.dead += usize::from(state == State::Dead);
        tally.failed += usize::from(state != State::Succeeded);
        self.journal.set_tally(slot.group, tally);
    }
}

impl Memory {
    pub fn of(&mut self, origin: EntryId) -> &mut Stored {
        self.workflows.entry(origin).or_default()
    }

    pub fn now(&self) -> u64 {
        self.clock.0 + millis(self.clock.1.elapsed())
    }

    /// Passes a point at which a worker can crash, and gives whether the run still has its job.
    pub fn survives(&mut self) -> bool {
        self.crash_in = self.crash_in.and_then(|points| points.checked_sub(1));
        self.has_crashed |= self.crash_in == Some(0);
        !self.has_crashed
    }

    pub fn write(&mut self, origin: EntryId, writes: &Writes) {
        let stored = self.workflows.entry(origin).or_default();
        stored.journal.bytes +=
            writes.fields.iter().map(|(field, value)| field.len() + value.len()).sum::<usize>();
        stored.journal.fields.extend(writes.fields.iter().cloned());
        writes.taken.iter().for_each(|key| _ = stored.inbox.remove(key));
        for part in &writes.children {
            let mut tally = Tally {
                size: part.group_size,
                ..stored.tally(part.first.group).unwrap_or_default()
            };
            for (index, job) in (part.first.index..).zip(&part.jobs) {
                stored.children.entry(Slot { index, ..part.first }).or_insert_with(|| {
                    tally.added += 1;
                    self.added.push(job.clone());
                    Child { queue: job.0.to_string(), ..Child::default() }
                });
            }
            stored.journal.set_tally(part.first.group, tally);
        }
        self.called_off.extend(writes.called_off.iter().map(|slot| (origin, *slot)));
    }

    /// Does something between two points, and gives `None` if the worker has crashed at either.
    fn between_points(&mut self, act: impl FnOnce(&mut Self)) -> Option<()> {
        self.survives().then(|| act(self))?;
        self.survives().then_some(())
    }

    fn sync(&mut self, origin: EntryId, writes: &Writes, watch: &Watch) -> Option<News> {
        // A slow run asks for news more often. If that had points, a number would not name one place.
        if !writes.is_empty() {
            self.between_points(|memory| memory.write(origin, writes))?;
        }
        let (now, stored) = (self.now(), self.of(origin));
        let tallies =
            watch.groups.iter().filter_map(|it| Some((*it, stored.tally(*it)?.to_string())));
        let signals = watch.signals.iter().filter_map(|name| stored.next_signal(name));
        let signals = signals.filter(|signal| signal.added_at <= now).cloned().collect();
        // It is restricted so that no run lingers, and every wait unwinds the handler.
        let news = News {
            now,
            is_restricted: true,
            tallies: tallies.collect(),
            signals,
            ..News::default()
        };
        (!self.has_crashed).then_some(news)
    }
}

impl MemoryJournals {
    pub fn new(now: u64) -> Self {
        Self(Mutex::new(Memory {
            workflows: HashMap::new(),
            added: Vec::new(),
            called_off: Vec::new(),
            clock: (now, Instant::now()),
            crash_in: None,
            has_crashed: false,
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn ready<'a, T: Send + 'a>(value: T) -> BoxFuture<'a, Result<T>> {
    Box::pin(std::future::ready(Ok(value)))
}

impl Journals for MemoryJournals {
    fn open<'a>(&'a self, owner: Owner<'a>) -> BoxFuture<'a, Result<Option<(Journal, News)>>> {
        let mut memory = self.lock();
        let news = (memory.between_points(|_| ()))
            .and_then(|()| memory.sync(owner.origin, &Writes::default(), &Watch::default()));
        ready(news.map(|news| (memory.of(owner.origin).journal.clone(), news)))
    }

    fn sync<'a>(
        &'a self,
        owner: Owner<'a>,
        writes: &'a Writes,
        watch: &'a Watch,
    ) -> BoxFuture<'a, Result<Option<News>>> {
        ready(self.lock().sync(owner.origin, writes, watch))
    }

    fn children<'a>(
        &'a self,
        owner: Owner<'a>,
        slots: &'a [Slot],
    ) -> BoxFuture<'a, Result<Vec<Child>>> {
        let mut memory = self.lock();
        let children = &memory.of(owner.origin).children;
        ready(slots.iter().map(|slot| children.get(slot).cloned().unwrap_or_default()).collect())
    }
}
