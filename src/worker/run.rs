//! One run of one job: starting it, stopping it, and deciding what follows.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::AbortHandle;
use tokio::time::Instant;

use tracing::Span;

use super::engine::Engine;
use super::lane::Held;
use super::launch::{Farewell, Launch};
use super::observe::verdict;
use super::report;
use crate::handler::{Attempt, Context, Route};
use crate::job::entry::Entry;
use crate::job::next::{CRASHES_TO_SUSPECT, Case};
use crate::job::policy::Rules;
use crate::job::verdict::{Ending, Stop};
use crate::store::lease::Fence;
use crate::store::settlement::Settlement;
use crate::store::workers::RunningJob;

/// A task that is still there this long after being aborted is blocking its thread.
const ABORT_WAIT: Duration = Duration::from_millis(200);

pub(super) type RunId = u64;

pub(super) struct Run {
    lane: usize,
    attempt: Arc<Attempt>,
    route: Arc<Route>,
    span: Span,
    task: AbortHandle,
    started: Instant,
    stage: Stage,
    stop: Option<Stop>,
    /// When it moves to the next stage.
    deadline: Instant,
}

impl Run {
    fn named_span(&self) -> Span {
        report::or_new(&self.span, &self.attempt.site.queue, &self.attempt.job)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    Asked,
    Forced,
    /// Settled without its handler, which keeps its slot until it ends.
    Stuck,
}

impl Engine {
    pub fn start(&mut self, lane: usize, fence: Fence, job: Entry, route: Arc<Route>, span: Span) {
        let waited = Duration::from_millis(self.redis_now().saturating_sub(fence.entry.ms));
        self.observe(lane, job.job_type.as_deref(), |metrics, job| metrics.started(job, waited));
        self.started += 1;
        let (id, started) = (self.started, Instant::now());
        let deadline = started + job.timeout.unwrap_or(route.rules.timeout);
        let attempt =
            Attempt::new(job, fence, self.lanes[lane].site.clone(), route.rules.max_output);
        let (task, abort) = AbortHandle::new_pair();
        tracing::debug!(parent: &span, "job started");
        self.launches.push(Launch {
            context: Context { attempt: attempt.clone() },
            route: route.clone(),
            span: span.clone(),
            abort,
            farewell: Farewell::new(id, self.events.clone()),
        });
        if fence.crashes() >= CRASHES_TO_SUSPECT {
            self.suspect = Some(id);
        }
        self.deadlines.insert((deadline, id));
        self.lanes[lane].held.insert(fence.entry, Held::new(fence, Some(id)));
        self.runs.insert(
            id,
            Run {
                lane,
                attempt,
                route,
                span,
                task,
                started,
                stage: Stage::Running,
                stop: None,
                deadline,
            },
        );
    }

    /// Waking the handlers' runtime from this thread is slow, so it is done once for all the new runs.
    pub fn launch(&mut self) {
        match self.launches.len() {
            0 => {}
            1 => self
                .launches
                .drain(..)
                .for_each(|launch| _ = self.handlers_runtime.spawn(launch.run())),
            _ => {
                let launches: Vec<Launch> = self.launches.drain(..).collect();
                self.handlers_runtime.spawn(async {
                    launches.into_iter().for_each(|launch| _ = tokio::spawn(launch.run()))
                });
            }
        }
    }

    pub fn on_ended(&mut self, id: RunId, ending: Ending) {
        let Some(run) = self.runs.remove(&id) else { return };
        self.deadlines.remove(&(run.deadline, id));
        if self.suspect.take_if(|suspect| *suspect == id).is_some() {
            self.wake_all();
        }
        // The slot that it frees may be one that several queues share.
        self.lanes
            .iter_mut()
            .for_each(|lane| lane.ready |= lane.gated && lane.reopens_at.is_none());
        if run.stage == Stage::Stuck {
            self.stuck -= 1;
            return;
        }
        // Nothing else drops a task but the end of the handlers' runtime.
        if run.stop.is_none() && matches!(ending, Ending::Forced) {
            self.control.stop();
        }
        self.conclude(&run, ending);
    }

    fn conclude(&mut self, run: &Run, ending: Ending) {
        let Attempt { job, fence, .. } = &*run.attempt;
        if run.stop == Some(Stop::Lost) {
            self.observe(run.lane, None, |metrics, job| metrics.lost(job.queue));
            tracing::warn!(parent: &run.named_span(), "stopped a job that this worker had lost, and discarded its outcome");
            if let Some(Held { fence, again: Some(entry), lost: false, .. }) =
                self.lanes[run.lane].held.remove(&fence.entry)
            {
                self.on_delivered(run.lane, fence, entry);
            }
            return;
        }
        let (rules, succeeded) = (&run.route.rules, matches!(ending, Ending::Returned(Ok(_))));
        let cooldown = self.lanes[run.lane].breaker.filter(|_| ending.may_be_outage(run.stop));
        let case = self.case(job, rules, *fence, run.started.elapsed());
        let next = case.after(ending, run.stop);
        let spared = cooldown.and_then(|cooldown| Some((cooldown, case.spared(&next, cooldown)?)));
        self.observe(run.lane, job.job_type.as_deref(), |metrics, job| {
            metrics.decided(job, verdict(&next), Some(run.started.elapsed()))
        });
        let lane = &mut self.lanes[run.lane];
        if let Some((cooldown, record)) = spared {
            lane.settle(
                Settlement::new(*fence, next.clone(), rules.result_ttl, job.plain)
                    .unless_spared(cooldown, &record),
            );
            lane.held
                .entry(fence.entry)
                .and_modify(|held| held.unreported = Some(Box::new((run.named_span(), next))));
            return;
        }
        report::decision(|| run.named_span(), &next);
        let follow_ups = if succeeded { run.attempt.take_follow_ups() } else { Vec::new() };
        lane.settle(
            Settlement::new(*fence, next, rules.result_ttl, job.plain).with_follow_ups(follow_ups),
        );
    }

    pub fn case<'a>(
        &'a self,
        job: &'a Entry,
        rules: &'a Rules,
        fence: Fence,
        ran_for: Duration,
    ) -> Case<'a> {
        let (worker, now) = (&self.settings.owner.name, self.redis_now());
        Case { job, rules, crashes: fence.crashes(), worker, now, ran_for, chance: fastrand::f64() }
    }

    pub fn longest_runs(&self, lane: usize, most: usize) -> Vec<RunningJob> {
        let mut ids: Vec<RunId> =
            self.lanes[lane].held.values().filter_map(|held| held.run).collect();
        ids.sort_unstable();
        let describe = |run: &Run| RunningJob {
            queue: run.attempt.site.queue.to_string(),
            id: run.attempt.job.id.clone(),
            job_type: run.attempt.job.job_type.clone(),
            age_ms: run.started.elapsed().as_millis() as u64,
        };
        ids.iter().filter_map(|id| self.runs.get(id)).take(most).map(describe).collect()
    }

    pub fn enforce_deadlines(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.deadlines.first().filter(|first| first.0 <= now) {
            self.deadlines.pop_first();
            match self.runs.get(&id).map(|run| run.stage) {
                Some(Stage::Running) => self.ask_to_stop(id, Stop::Timeout),
                Some(Stage::Asked) => self.force(id),
                Some(Stage::Forced) => self.give_up_on(id),
                Some(Stage::Stuck) | None => {}
            }
        }
    }

    pub fn ask_to_stop(&mut self, id: RunId, why: Stop) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.stop = run.stop.max(Some(why));
        run.attempt.stop.cancel();
        let wait = run.route.rules.kill_after;
        self.move_to(id, Stage::Asked, wait);
    }

    pub fn force(&mut self, id: RunId) {
        if let Some(run) = self.runs.get(&id) {
            run.task.abort();
            self.move_to(id, Stage::Forced, ABORT_WAIT);
        }
    }

    fn move_to(&mut self, id: RunId, stage: Stage, wait: Duration) {
        if let Some(run) = self.runs.get_mut(&id).filter(|run| run.stage < stage) {
            self.deadlines.remove(&(run.deadline, id));
            (run.stage, run.deadline) = (stage, Instant::now() + wait);
            self.deadlines.insert((run.deadline, id));
        }
    }

    fn give_up_on(&mut self, id: RunId) {
        let Some(mut run) = self.runs.remove(&id) else { return };
        tracing::error!(parent: &run.named_span(), "the handler cannot be stopped, because it or another one blocks its thread");
        self.conclude(&run, Ending::Forced);
        run.stage = Stage::Stuck;
        self.runs.insert(id, run);
        self.stuck += 1;
        self.control.vitals().stuck = self.stuck;
    }
}
