//! The operations of a workflow, for Rust handlers, pools and graphs alike.
//!
//! Each gives `None` if the run cannot go on: it has to wait, or something has gone wrong. Either way
//! the session knows, and [`conclude`] ends the run accordingly.

use std::time::Duration;

use super::attempt::Attempt;
use super::session::Session;
use crate::error::Error;
use crate::job::entry::{Field, reserved_value};
use crate::job::journal::{Child, Group, MAX_DEPTH, PARENT, Parent, Tally};
use crate::job::name::Queue;
use crate::job::new::NewJob;
use crate::job::replay::{Replay, Signal, Step, Until};
use crate::job::verdict::{Failure, FailureKind};
use crate::store::Store;
use crate::store::workflows::journal::Detail;

/// Redis's trouble is not the job's, so it spends no attempt.
fn declined(error: Error) -> Failure {
    Failure::new(
        FailureKind::Declined,
        format!("the workflow's journal cannot be reached: {error}"),
    )
}

fn lost() -> Failure {
    declined(Error::other("this worker no longer holds the job"))
}

/// A run's journal, and the way to Redis.
pub(super) struct OpenJournal<'a> {
    attempt: &'a Attempt,
    pub replay: tokio::sync::MappedMutexGuard<'a, Replay>,
}

impl Attempt {
    pub(super) fn session(&self) -> &Session {
        self.session.get_or_init(Box::default)
    }

    /// Makes the run end with this failure. The first one counts.
    pub(super) fn halt(&self, failure: Failure) {
        self.session().verdict().fault.get_or_insert(failure);
    }

    /// Only one caller has it at a time.
    pub(super) async fn open_journal(&self) -> Result<OpenJournal<'_>, Failure> {
        let (source, origin) = (&self.source, self.job.origin);
        let mut guard = self.session().replay.lock().await;
        let replay = match guard.take() {
            Some(replay) => replay,
            None => {
                let read = || {
                    source.store.read_journal(&source.queue, (&source.worker, self.fence), origin)
                };
                let journal = match &source.journals_in_memory {
                    Some(memory) => memory.with(origin, |stored| stored.journal.clone()),
                    None => Store::patiently(read).await.map_err(declined)?.ok_or_else(lost)?,
                };
                Replay::new(journal).map_err(Failure::permanent)?
            }
        };
        let replay = tokio::sync::MutexGuard::map(guard, |slot| slot.insert(replay));
        Ok(OpenJournal { attempt: self, replay })
    }

    /// The journal, unless the run is to end for a fault.
    async fn proceed(&self) -> Option<OpenJournal<'_>> {
        let journal = self.open_journal().await;
        self.or_halt(journal).filter(|_| self.session().verdict().fault.is_none())
    }

    fn or_halt<T>(&self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.halt(failure)).ok()
    }

    pub(super) fn or_die<T>(&self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        self.or_halt(result.map_err(Failure::permanent))
    }

    pub(super) async fn begin_step(&self, name: &str) -> Option<Step> {
        self.or_die(self.proceed().await?.replay.step(name))
    }

    pub(super) async fn save_step(&self, field: &str, json: &str) -> Option<()> {
        // A step that has run is worth storing, even if the run is about to fail.
        let mut journal = self.or_halt(self.open_journal().await)?;
        self.or_die(journal.replay.save_step(field, json))?;
        self.or_halt(journal.flush().await)
    }

    pub(super) async fn sleep(&self, name: &str, duration: Duration) -> Option<()> {
        self.or_die(self.proceed().await?.replay.sleep(name, duration, self.now()))?.then_some(())
    }

    /// Gives the signal's payload, or nothing for a timeout.
    pub(super) async fn wait_for_signal(
        &self,
        name: &str,
        timeout: Option<Duration>,
    ) -> Option<Option<String>> {
        let mut journal = self.proceed().await?;
        match self.or_die(journal.replay.signal(name, timeout, self.now()))? {
            Signal::Came(payload) => Some(Some(payload)),
            // It is stored before anything is done about it, since the signal may still come.
            Signal::TimedOut => self.or_halt(journal.flush().await).map(|()| None),
            Signal::Awaited => None,
        }
    }

    /// Each job comes with its queue. Gives them once all have ended.
    pub(super) async fn call(&self, name: &str, jobs: Vec<(String, NewJob)>) -> Option<Vec<Child>> {
        let mut journal = self.proceed().await?;
        let name = self.or_die(journal.replay.unique("call", name))?;
        let group = self.or_halt(journal.add_children(&name, jobs).await)?;
        if !group.tally.has_ended() {
            journal.replay.wait_for(group, Until::Ended);
            return None;
        }
        if group.tally.dead > 0 {
            self.or_die(journal.replay.pin(group))?;
        }
        self.or_halt(journal.children(group).await)
    }
}

impl OpenJournal<'_> {
    async fn flush(&mut self) -> Result<(), Failure> {
        let (Attempt { source, job, fence, .. }, writes) =
            (self.attempt, &self.replay.pending.writes);
        if writes.bytes == 0 {
            return Ok(());
        }
        let owner = (&*source.worker, *fence);
        let write = || source.store.write_journal(&source.queue, owner, job.origin, writes);
        match &source.journals_in_memory {
            Some(memory) => memory.with(job.origin, |stored| stored.write(writes)),
            None if Store::patiently(write).await.map_err(declined)? => {}
            None => return Err(lost()),
        }
        self.replay.pending.writes = Default::default();
        Ok(())
    }

    /// Adds those of a group's children that no earlier run has added. A few go with the suspension. More go
    /// ahead of it, since one script does a bounded amount of work, and a full Redis has to be able to refuse them.
    pub async fn add_children(
        &mut self,
        name: &str,
        jobs: Vec<(String, NewJob)>,
    ) -> Result<Group, Failure> {
        let (attempt, size) = (self.attempt, jobs.len());
        let depth = attempt.job.parent().map_or(0, |parent| parent.depth).saturating_add(1);
        if depth > MAX_DEPTH && size > 0 {
            let error = format!("workflows are nested more than the limit of {MAX_DEPTH} deep");
            return Err(Failure::permanent(error));
        }
        // If only some are missing, Redis skips those that it has.
        let is_added = self.replay.journal.group(name).is_some_and(|it| it.tally.added == size);
        let check = |(index, job)| {
            check_child(attempt, job).map_err(|why| {
                let name = name.split('\t').next().unwrap_or_default();
                Failure::permanent(format!("job {} of {name:?} is refused: {why}", index + 1))
            })
        };
        let unadded = jobs.into_iter().enumerate().filter(|_| !is_added);
        let children: Vec<_> = unadded.map(check).collect::<Result<_, _>>()?;
        let group = self.replay.open_group(name, size).map_err(Failure::permanent)?;
        for (slot, (queue, mut fields)) in group.slots().zip(children) {
            if self.replay.pending.writes.is_full() {
                self.flush().await?;
            }
            let (own_queue, origin) = (attempt.source.queue.clone(), attempt.job.origin);
            let parent = Parent { queue: own_queue, origin, slot, depth };
            fields.push((PARENT.into(), parent.to_string().into()));
            self.replay.add_child(slot, size, (queue, fields));
        }
        if self.replay.pending.writes.is_bulky() {
            self.flush().await?;
        }
        self.replay.journal.set_tally(group.number, Tally { added: size, ..group.tally });
        Ok(group)
    }

    /// The children of a group that has ended, in their order.
    pub async fn children(&self, group: Group) -> Result<Vec<Child>, Failure> {
        let (Attempt { source, job, .. }, slots) = (self.attempt, Vec::from_iter(group.slots()));
        let read = || source.store.read_children(&source.queue, job.origin, &slots, Detail::Whole);
        let children: Vec<Child> = match &source.journals_in_memory {
            Some(memory) => memory.with(job.origin, |stored| {
                slots.iter().filter_map(|slot| stored.ended.get(slot).cloned()).collect()
            }),
            None => Store::patiently(read).await.map_err(declined)?,
        };
        match children.iter().any(|child| child.outcome.is_empty()) {
            true => Err(declined(Error::other("a child's outcome is missing"))),
            false => Ok(children),
        }
    }
}

fn check_child(
    attempt: &Attempt,
    (queue, job): (String, NewJob),
) -> Result<(Queue, Vec<Field>), String> {
    let child = attempt.offspring(&queue, job).map_err(|error| error.to_string())?;
    // As a duplicate, or a second callback, it would be dropped without a report.
    let has = |field: &&str| reserved_value(&child.1, field).is_some();
    match ["id", "after_batch", PARENT].into_iter().find(has) {
        Some(field) => Err(format!("a child cannot have the field {field}")),
        None => Ok(child),
    }
}

/// The failure with which a handler says that its run has to wait.
pub(super) fn suspended() -> Failure {
    Failure::new(FailureKind::Suspended, "the workflow is suspended")
}

/// How the run of a workflow ends, given what its handler returned.
pub(super) async fn conclude(
    session: &Session,
    returned: Result<Vec<u8>, Failure>,
) -> Result<Vec<u8>, Failure> {
    if let Some(fault) = session.verdict().fault.take() {
        return Err(fault);
    }
    if !returned.as_ref().is_err_and(|failure| failure.kind == FailureKind::Suspended) {
        return returned;
    }
    let pending = session.replay.lock().await.take().map(|replay| replay.pending);
    let pending = pending.filter(|it| it.wake_at.is_some() || !it.waits.is_empty());
    let nothing = || Failure::permanent("the handler suspended with nothing to wait for");
    session.verdict().suspension = Some(pending.ok_or_else(nothing)?);
    returned
}
