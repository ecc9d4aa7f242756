//! A job and its descendants, on a clock that jumps over every wait. The decisions are the worker's own.

mod ending;
mod running;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::journals::{MemoryJournals, Stored};
use super::report::{Report, Standing};
use crate::handler::{QueueContext, Routes};
use crate::job::entry::{Entry, Field, LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::signal::value_of;
use crate::job::workflow::export::Export;
use crate::job::workflow::sync::{Signal, Suspension};
use crate::store::Store;
use crate::{Error, Redis, Result, State};

const WORKER: &str = "test-kit";
/// A socket that cannot exist, so that nothing in a test reaches a real Redis by mistake.
const NO_REDIS: &str = "unix:///dev/null/test-kit";

struct Member {
    job: Entry,
    fields: Vec<Field>,
    source: Arc<QueueContext>,
    due: Option<u64>,
    suspension: Suspension,
    report: Report,
}

pub(crate) struct Tree {
    pub routes: Arc<Routes>,
    store: Store,
    journals: Arc<MemoryJournals>,
    members: BTreeMap<EntryId, Member>,
    agenda: BTreeSet<(u64, EntryId)>,
    /// Reports that have yet to be given.
    reports: Vec<Report>,
    pub root: EntryId,
    /// The root has failed or snoozed, and nothing runs until it is resumed.
    is_paused: bool,
    now: u64,
    /// How many entry ids it has given out.
    entries: u64,
}

fn parse(entry: RawEntry) -> Result<Entry> {
    entry.parse(LARGEST_VALUE).map_err(|invalid| Error::invalid(invalid.reason))
}

impl Tree {
    pub fn no_redis() -> Store {
        Store::new(&Redis::new(NO_REDIS)).expect("the URL is fixed")
    }

    pub fn new(routes: Arc<Routes>, store: Store, queue: &Queue, entry: RawEntry) -> Result<Self> {
        let (root, now) = (entry.origin(), entry.id.ms);
        let (members, agenda, reports) = Default::default();
        let journals = Arc::new(MemoryJournals::new(now));
        let mut tree = Self {
            routes,
            store,
            journals,
            members,
            agenda,
            reports,
            root,
            is_paused: false,
            now,
            entries: 0,
        };
        tree.add(queue, entry)?;
        Ok(tree)
    }

    /// Runs a handler against an exported journal. The error says where it leaves that path.
    pub async fn check(routes: Arc<Routes>, export: Export) -> Result<Result<(), String>> {
        let (queue, entry, journal, children) = export.into_parts()?;
        let mut tree = Self::new(routes, Self::no_redis(), &queue, entry)?;
        tree.now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let source = tree.source(&queue, true);
        let has_path = journal.records().next().is_some();
        *tree.journals.lock().of(tree.root) = Stored { journal, children, ..Stored::default() };
        tree.member(tree.root).source = source;
        let (result, attempt) = tree.call(tree.root).await?;
        Ok(match result {
            Err(failure) => Err(failure.message),
            Ok(_) if has_path && !attempt.has_opened_journal() => {
                Err("the handler has not used its workflow".to_owned())
            }
            Ok(_) => Ok(()),
        })
    }

    /// The worker crashes once, at this one of the points around opening a journal and writing to it.
    pub fn crash_at(&mut self, point: Option<u32>) {
        self.journals.lock().crash_in = point;
    }

    #[cfg(feature = "testing")]
    pub fn is_past_crash(&self) -> bool {
        self.journals.lock().crash_in.unwrap_or(0) == 0
    }

    /// The job under test.
    pub fn job(&mut self) -> &mut Entry {
        &mut self.member(self.root).job
    }

    pub fn report(&self) -> &Report {
        &self.members[&self.root].report
    }

    fn member(&mut self, origin: EntryId) -> &mut Member {
        self.members.get_mut(&origin).expect("only members have origins here")
    }

    fn source(&self, queue: &Queue, only_checks: bool) -> Arc<QueueContext> {
        Arc::new(QueueContext {
            queue: queue.clone(),
            worker: WORKER.into(),
            store: self.store.clone(),
            max_payload: LARGEST_VALUE,
            stop_notice: Default::default(),
            notes_in_memory: Some(Mutex::default()),
            journals: self.journals.clone(),
            only_checks,
        })
    }

    /// The ids of different trees differ too, since idempotency keys are made of them.
    fn new_entry(&mut self, fields: Vec<Field>) -> RawEntry {
        self.entries += 1;
        RawEntry {
            id: EntryId { ms: self.now, seq: (self.root.seq + 1) * 1_000_000 + self.entries },
            fields,
            withheld: None,
        }
    }

    fn add(&mut self, queue: &Queue, entry: RawEntry) -> Result<()> {
        let (mut fields, job) = (entry.clone(), parse(entry)?);
        fields.take_record();
        let parent = job.parent().and_then(|it| Some((it.slot, self.members.get(&it.origin)?)));
        if let Some((slot, parent)) = parent {
            let mut memory = self.journals.lock();
            memory
                .of(parent.job.origin)
                .children
                .entry(slot)
                .and_modify(|it| it.id.clone_from(&job.id));
        }
        let report = Report {
            id: job.id.clone(),
            parent: parent.map(|(_, parent)| parent.job.id.clone()),
            state: Standing::Suspended,
            attempts: 0,
            error: None,
            delay_ms: None,
            outcome: None,
            waiting_for: Vec::new(),
            follow_ups: Vec::new(),
        };
        let (origin, source, suspension) =
            (job.origin, self.source(queue, false), Suspension::default());
        self.members.insert(
            origin,
            Member { job, fields: fields.fields, source, due: None, suspension, report },
        );
        self.schedule(origin, Some(self.now));
        Ok(())
    }

    fn schedule(&mut self, origin: EntryId, due: Option<u64>) {
        if let Some(earlier) = std::mem::replace(&mut self.member(origin).due, due) {
            self.agenda.remove(&(earlier, origin));
        }
        self.agenda.extend(due.map(|time| (time, origin)));
    }

    /// Brings a suspended job's time forward if what it waits for has come.
    fn wake(&mut self, origin: EntryId) {
        let (member, mut memory) = (&self.members[&origin], self.journals.lock());
        let stored = &*memory.of(origin);
        let came_at = |wait: &String| match wait.split_once(':')? {
            ("signal", name) => Some(stored.next_signal(name)?.added_at),
            (_, group) => stored.has_ended(group.parse().ok()?).then_some(self.now),
        };
        let due = member.suspension.waits.iter().filter_map(came_at).chain(member.due).min();
        drop(memory);
        self.schedule(origin, due);
    }

    /// For the job under test, or for the descendant whose id the signal names.
    pub fn signal(&mut self, fields: Vec<Field>) -> Result<()> {
        let entry = parse(self.new_entry(fields))?;
        let (name, id) = entry.signal().ok_or_else(|| Error::invalid("the job is not a signal"))?;
        let origin = EntryId::parse(id.as_bytes())
            .filter(|it| self.members.contains_key(it))
            .unwrap_or(self.root);
        let payload = value_of(&entry.payload).map_err(Error::invalid)?.get().to_owned();
        let (name, added_at) = (name.to_owned(), entry.signalled_at());
        let key = format!("{name}\t{added_at:020} {:020}", entry.origin.seq);
        let mut memory = self.journals.lock();
        let stored = memory.of(origin);
        if entry.signal_id().is_none_or(|id| stored.marks.insert((name.clone(), id.to_owned()))) {
            stored.inbox.insert(key.clone(), Signal { name, key, added_at, payload });
        }
        drop(memory);
        self.wake(origin);
        Ok(())
    }

    /// Lets the job under test go on after a failure, or retries it if it is dead.
    pub fn resume(&mut self) {
        let (root, now) = (self.root, self.now);
        self.is_paused = false;
        match self.report().state {
            Standing::Ended(State::Dead) => {
                self.job().record = self.job().record.anew(Some(now));
                self.schedule(root, Some(now));
            }
            Standing::Held => self.schedule(root, Some(now)),
            _ => {}
        }
    }
}
