//! Running the job that is next due, and acting on how its run has ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Member, Tree, WORKER, parse};
use crate::format::time::millis;
use crate::handler::{Attempt, Context};
use crate::job::entry::{Entry, Field, RawEntry};
use crate::job::name::EntryId;
use crate::job::next::{Case, Due, Next};
use crate::job::output::Output;
use crate::job::verdict::Ending;
use crate::job::workflow::journal::Journal;
use crate::job::workflow::sync::Suspension;
use crate::kit::report::{Report, Standing};
use crate::store::fence::Fence;
use crate::store::workers::lease::Note;
use crate::{Error, Failure, Result, State};

impl Tree {
    pub async fn call(
        &mut self,
        origin: EntryId,
    ) -> Result<(Result<Output, Failure>, Arc<Attempt>)> {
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
            Next::HandBack | Next::Hold(_) => self.schedule(origin, Some(now)),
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
