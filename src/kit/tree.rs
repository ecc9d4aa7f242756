//! A job and its descendants, on a clock that jumps over every wait. The decisions are the worker's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::journals::{MemoryJournals, Stored};
use crate::format::time::millis;
use crate::handler::{Attempt, Context, QueueContext, Routes};
use crate::job::entry::{Entry, Field, LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::next::{Case, Due, Next};
use crate::job::outcome::Draft;
use crate::job::output::Output;
use crate::job::signal::value_of;
use crate::job::verdict::Ending;
use crate::job::workflow::children::Child;
use crate::job::workflow::export::Export;
use crate::job::workflow::journal::{Journal, ON_CANCEL};
use crate::job::workflow::sync::{Signal, Suspension};
use crate::store::Store;
use crate::store::fence::Fence;
use crate::store::workers::lease::Note;
use crate::{Error, Failure, Redis, Result, State};

const WORKER: &str = "test-kit";
/// A socket that cannot exist, so that nothing in a test reaches a real Redis by mistake.
const NO_REDIS: &str = "unix:///dev/null/test-kit";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Retrying,
    Snoozed,
    Held,
    Suspended,
    #[serde(untagged)]
    Ended(State),
}

/// Where a job stands after its last run.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Report {
    pub id: String,
    pub parent: Option<String>,
    pub state: Standing,
    pub attempts: u32,
    pub error: Option<String>,
    pub delay_ms: Option<u64>,
    pub outcome: Option<Draft>,
    /// The names of signals.
    pub waiting_for: Vec<String>,
    #[serde(skip)]
    pub follow_ups: Vec<(Queue, Vec<Field>)>,
}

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

    /// The worker crashes once, at this one of the points around its accesses to journals.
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

    pub fn cancel(&mut self) {
        self.is_paused = false;
        self.cancel_member(self.root);
    }

    fn cancel_member(&mut self, origin: EntryId) {
        let has_clean_up = self.journals.lock().of(origin).journal.fields.contains_key(ON_CANCEL);
        let (now, member) = (self.now, self.member(origin));
        let job = &mut member.job;
        if matches!(member.report.state, Standing::Ended(_)) || job.record.is_cancelled {
            return;
        } else if has_clean_up {
            job.record = job.record.anew(job.record.replayed_at);
            job.record.is_cancelled = true;
            self.schedule(origin, Some(now));
            return self.cancel_children(origin);
        }
        let outcome = Draft::new((job.id.clone(), origin), State::Cancelled, WORKER, now);
        let (job_type, key, attempts) =
            (job.job_type.clone(), job.key.clone(), job.record.attempts);
        self.finish(
            origin,
            Draft { job_type, key, attempts, ..outcome }.with_error(Failure::cancelled().message),
        );
        self.reports.push(self.members[&origin].report.clone());
    }

    fn cancel_children(&mut self, origin: EntryId) {
        let origin_of = |child: &Child| EntryId::parse(child.id.as_bytes());
        let children =
            Vec::from_iter(self.journals.lock().of(origin).children.values().filter_map(origin_of));
        children.into_iter().for_each(|child| self.cancel_member(child));
    }

    fn finish(&mut self, origin: EntryId, outcome: Draft) {
        let (state, json) =
            (outcome.state, String::from_utf8_lossy(&outcome.to_json()).into_owned());
        self.schedule(origin, None);
        let member = self.member(origin);
        let parent = member.job.parent().cloned();
        (member.suspension, member.report.waiting_for) = Default::default();
        (member.report.state, member.report.attempts) = (Standing::Ended(state), outcome.attempts);
        (member.report.error, member.report.outcome) = (outcome.error.clone(), Some(outcome));
        if state != State::Dead {
            self.cancel_children(origin);
        }
        if let Some(parent) = parent.filter(|parent| self.members.contains_key(&parent.origin)) {
            self.journals.lock().of(parent.origin).report(parent.slot, state, json, self.now);
            self.wake(parent.origin);
        }
    }

    /// Calls the handler of the job under test once.
    #[cfg(feature = "testing")]
    pub async fn call_once(&mut self) -> Result<(Result<Output, Failure>, Arc<Attempt>)> {
        self.call(self.root).await
    }

    async fn call(&mut self, origin: EntryId) -> Result<(Result<Output, Failure>, Arc<Attempt>)> {
        let Member { job, source, .. } = &self.members[&origin];
        let route = self.routes.route_of(job).ok_or_else(|| no_handler(job))?;
        let (fence, clock) = (Fence { entry: origin, deliveries: 1 }, (self.now, Instant::now()));
        self.journals.lock().clock = clock;
        let attempt =
            Arc::new(Attempt::new(job.clone(), fence, source.clone(), &route.rules, clock));
        let result = route.handler.run(Context { attempt: attempt.clone() }).await;
        self.now += millis(clock.1.elapsed());
        Ok((result, attempt))
    }

    /// Does the next thing that is due, and gives the jobs that it has changed. Gives `None` if nothing can happen.
    pub async fn advance(&mut self) -> Result<Option<Vec<Report>>> {
        if let Some(&(due, origin)) =
            self.agenda.first().filter(|_| !self.is_paused && self.reports.is_empty())
        {
            self.now = self.now.max(due);
            self.run(origin).await?;
        } else if self.reports.is_empty() {
            return Ok(None);
        }
        Ok(Some(std::mem::take(&mut self.reports)))
    }

    async fn run(&mut self, origin: EntryId) -> Result<()> {
        let (routes, job) = (self.routes.clone(), self.members[&origin].job.clone());
        let rules = &routes.route_of(&job).ok_or_else(|| no_handler(&job))?.rules;
        let (ran_for, chance) = (Duration::ZERO, 0.0);
        let case =
            |now| Case { job: &job, rules, crashes: 0, worker: WORKER, now, ran_for, chance };
        let (mut suspension, mut follow_ups) = Default::default();
        let next = match case(self.now).instead_of_start() {
            Some(next) => next,
            None => {
                let (result, attempt) = self.call(origin).await?;
                (suspension, follow_ups) = (attempt.take_suspension(), attempt.take_follow_ups());
                let ending = Ending::Returned(result);
                if let Some(mut notes) =
                    attempt.source.memory().filter(|_| ending.clears_checkpoint(None))
                {
                    notes.remove(&(Note::Checkpoint, origin));
                }
                let mut memory = self.journals.lock();
                let survives = !attempt.has_opened_journal() || memory.survives();
                memory.has_crashed = false;
                if survives { case(self.now).after(ending, None) } else { Next::HandBack }
            }
        };
        if matches!(next, Next::Suspend { .. }) {
            self.journals.lock().write(origin, &suspension.writes);
        }
        self.start_children()?;
        if self.settle(origin, next, suspension)? {
            let report = self.members[&origin].report.clone();
            follow_ups.retain(|_| report.state == Standing::Ended(State::Succeeded));
            self.reports.insert(0, Report { follow_ups, ..report });
        }
        Ok(())
    }

    fn start_children(&mut self) -> Result<()> {
        let added = std::mem::take(&mut self.journals.lock().added);
        for (queue, fields) in added {
            let entry = self.new_entry(fields);
            self.add(&queue, entry)?;
        }
        let called_off = std::mem::take(&mut self.journals.lock().called_off);
        for (parent, slot) in called_off {
            let id =
                self.journals.lock().of(parent).children.get(&slot).map(|child| child.id.clone());
            id.and_then(|id| EntryId::parse(id.as_bytes()))
                .inspect(|child| self.cancel_member(*child));
        }
        Ok(())
    }

    /// Gives whether there is anything to report.
    fn settle(&mut self, origin: EntryId, next: Next, mut suspension: Suspension) -> Result<bool> {
        let (now, is_root) = (self.now, origin == self.root);
        let member = self.member(origin);
        let report = &mut member.report;
        (report.state, report.error, report.delay_ms, report.outcome) =
            (Standing::Suspended, None, None, None);
        (report.id, report.waiting_for) = (member.job.id.clone(), Vec::new());
        member.suspension = Suspension::default();
        match next {
            Next::Finish { outcome, record } => {
                member.job.record = record;
                self.finish(origin, outcome);
            }
            Next::Park { due: due @ (Due::At(_) | Due::Replace { .. }), record } => {
                member.job.record = record;
                self.schedule(origin, Some(due.time(now)));
                return Ok(false);
            }
            Next::Park { due, record } => {
                report.state = match due {
                    Due::Disable => Standing::Held,
                    Due::Retry(_) => Standing::Retrying,
                    _ => Standing::Snoozed,
                };
                (report.attempts, report.error) = (record.attempts, record.last_error());
                (report.delay_ms, member.job.record) = (Some(due.time(now) - now), record);
                self.schedule(origin, (due != Due::Disable).then(|| due.time(now)));
                self.is_paused |= is_root;
            }
            Next::Suspend { record } => {
                let signals =
                    suspension.waits.iter().filter_map(|wait| wait.strip_prefix("signal:"));
                report.waiting_for = signals.map(str::to_owned).collect();
                let (new_fields, wake_at) =
                    (std::mem::take(&mut suspension.new_fields), suspension.wake_at);
                (member.job.record, member.suspension) = (record, suspension);
                if !new_fields.is_empty() {
                    self.start_afresh(origin, new_fields)?;
                }
                self.schedule(origin, wake_at);
                self.wake(origin);
            }
            Next::HandBack => self.schedule(origin, Some(now)),
            Next::Seal => return Err(Error::other("the kit has no state for this job")),
        }
        Ok(true)
    }

    fn start_afresh(&mut self, origin: EntryId, new_fields: Vec<Field>) -> Result<()> {
        self.member(origin).suspension = Suspension::default();
        self.cancel_children(origin);
        let mut memory = self.journals.lock();
        (memory.of(origin).journal, memory.of(origin).children) =
            (Journal::default(), BTreeMap::new());
        drop(memory);
        let Member { job, fields, source, .. } = self.member(origin);
        source.memory().as_mut().map(|notes| notes.remove(&(Note::Checkpoint, origin)));
        fields.retain(|(name, _)| new_fields.iter().all(|new| !new.0.eq_ignore_ascii_case(name)));
        fields.extend(new_fields.into_iter().filter(|(_, value)| !value.is_empty()));
        let new = parse(RawEntry { id: origin, fields: fields.clone(), withheld: None })?;
        (job.payload, job.metadata) = (new.payload, new.metadata);
        Ok(())
    }
}

fn no_handler(job: &Entry) -> Error {
    let job_type =
        job.job_type.as_ref().map_or("no type".to_owned(), |name| format!("the type {name:?}"));
    Error::invalid(format!("no handler takes job {}, which has {job_type}", job.id))
}
