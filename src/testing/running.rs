//! Running one job to its end, on a clock that jumps over every wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Kit, WORKER, no_handler, parse};
use crate::handler::{Attempt, QueueContext, Route, Routes};
use crate::job::entry::{Entry, RawEntry};
use crate::job::journal::{Child, Journal, NewChildren, Slot, Suspension, Tally};
use crate::job::next::{Case, Due, Next};
use crate::job::output::Output;
use crate::job::signal;
use crate::job::verdict::Ending;
use crate::store::fence::Fence;
use crate::store::workers::lease::Note;
use crate::{Context, Error, Failure, Outcome, Result, State};

impl Kit {
    /// Also gives the suspension, which is empty unless the run has ended in one.
    pub(super) async fn call(
        &self,
        route: &Route,
        source: &Arc<QueueContext>,
        job: &Entry,
        now: u64,
    ) -> (Result<Output, Failure>, Suspension) {
        let (fence, clock) = (Fence { entry: job.origin, deliveries: 1 }, (now, Instant::now()));
        let attempt =
            Arc::new(Attempt::new(job.clone(), fence, source.clone(), &route.rules, clock));
        let result = route.handler.run(Context { attempt: attempt.clone() }).await;
        for (queue, fields) in attempt.take_follow_ups().iter().filter(|_| result.is_ok()) {
            self.add(queue, fields);
        }
        (result, attempt.take_suspension())
    }

    /// Makes the same decisions as a worker. Gives `None` for a workflow that waits for a signal, and
    /// for a job that disables its key.
    pub(super) async fn run_to_end(
        &self,
        routes: &Routes,
        source: &Arc<QueueContext>,
        mut job: Entry,
        mut now: u64,
    ) -> Result<Option<Outcome>> {
        let route = routes.route_of(&job).ok_or_else(|| no_handler(&job))?;
        loop {
            self.deliver_signals(source, &job)?;
            let case = Case {
                job: &job,
                rules: &route.rules,
                crashes: 0,
                worker: WORKER,
                now,
                ran_for: Duration::ZERO,
                chance: 0.0,
            };
            let (next, suspension) = match case.instead_of_start() {
                Some(next) => (next, Suspension::default()),
                None => {
                    let (result, suspension) = self.call(route, source, &job, now).await;
                    (case.after(Ending::Returned(result), None), suspension)
                }
            };
            match next {
                Next::Finish { outcome, .. } => {
                    return Outcome::from_json(&outcome.to_json()).map(Some);
                }
                Next::Park { due: Due::Disable, .. } => return Ok(None),
                Next::Park { due, record } => {
                    if let (Due::Retry(_), Some(mut notes)) = (due, source.memory()) {
                        notes.remove(&(Note::Checkpoint, job.origin));
                    }
                    (now, job.record) = (due.time(now), record);
                }
                Next::Suspend { record } => {
                    job.record = record;
                    self.journals.with(job.origin, |stored| stored.write(&suspension.writes));
                    let has_news = Box::pin(self.run_children(routes, &job, now)).await?
                        | self.deliver_signals(source, &job)?;
                    match suspension.wake_at {
                        _ if has_news => {}
                        Some(time) => now = now.max(time),
                        None => {
                            let queue = source.queue.clone();
                            self.lock().suspended.entry(queue).or_default().push((job, now));
                            return Ok(None);
                        }
                    }
                }
                Next::HandBack | Next::Seal => {
                    return Err(Error::other("the kit has no state for this job"));
                }
            }
        }
    }

    /// Gives whether there were any.
    async fn run_children(&self, routes: &Routes, parent: &Entry, now: u64) -> Result<bool> {
        let added = self.journals.with(parent.origin, |stored| std::mem::take(&mut stored.added));
        let has_children = !added.is_empty();
        let mut failed = 0;
        for NewChildren { first, group_size: size, jobs } in added {
            failed = if first.index == 0 { 0 } else { failed };
            for (index, (queue, fields)) in (first.index..).zip(jobs) {
                let job = parse(RawEntry { id: self.lock().next_id(), fields, withheld: None })?;
                let outcome =
                    self.run_to_end(routes, &self.source(queue.clone()), job, now).await?;
                let outcome = outcome.ok_or_else(|| {
                    Error::invalid(
                        "a child waits for a signal without a timeout, or disables its key; test it by itself",
                    )
                })?;
                failed += usize::from(outcome.state != State::Succeeded);
                let tally = Tally { size, added: size, ended: index + 1, dead: 0, failed };
                let json = serde_json::to_string(&outcome).expect("an outcome is JSON");
                let (queue, state) = (queue.to_string(), Some(outcome.state));
                let child = Child { queue, id: outcome.id, state, outcome: json };
                self.journals.with(parent.origin, |stored| {
                    stored.ended.insert(Slot { index, ..first }, child);
                    stored.journal.set_tally(first.group, tally);
                });
            }
        }
        Ok(has_children)
    }

    /// Moves a job's signals from its queue to its journal. Gives whether there were any.
    fn deliver_signals(&self, source: &QueueContext, job: &Entry) -> Result<bool> {
        let mut queues = self.lock();
        let Some(waiting) = queues.waiting.get_mut(&source.queue) else { return Ok(false) };
        let is_for_job = |entry: &RawEntry| entry.get(signal::JOB) == Some(job.id.as_bytes());
        let signals: Vec<RawEntry> = waiting.iter().filter(|it| is_for_job(it)).cloned().collect();
        waiting.retain(|entry| !is_for_job(entry));
        for entry in &signals {
            let entry = parse(entry.clone())?;
            let (name, _) = entry.signal().unwrap_or_default();
            let value = signal::value_of(&entry.payload).map_err(Error::invalid)?;
            self.journals.with(job.origin, |stored| {
                let fields = &mut stored.journal.fields;
                let mut names = (1..).map(|count| Journal::signal_field(name, count));
                let free = names.find(|field| !fields.contains_key(field));
                fields.extend(free.map(|field| (field, value.get().to_owned())));
            });
        }
        Ok(!signals.is_empty())
    }
}
