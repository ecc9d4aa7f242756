//! Ending in stages: take no more, let jobs finish, ask them to stop, force them, hand them back.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::control::Orders;
use super::engine::{Engine, Event};
use super::run::RunId;
use crate::error::{Error, Result};
use crate::job::time::show;
use crate::job::verdict::Stop;
use crate::store::lease::Release;

/// The end of the grace is kept for handing back. This is the least and the most of it.
const RESERVE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(1));
/// What the process needs to exit.
const EXIT_MARGIN: Duration = Duration::from_millis(100);
const SURVEY_GAP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Shutdown {
    begun: bool,
    max_time_at: Option<Instant>,
    ask_at: Option<Instant>,
    force_at: Option<Instant>,
    exit_at: Option<Instant>,
    hurried: bool,
    survey_at: Option<Instant>,
    surveying: bool,
    failure: Option<Error>,
}

impl Shutdown {
    pub fn new(max_time_at: Option<Instant>) -> Self {
        Self { max_time_at, ..Self::default() }
    }

    pub fn has_begun(&self) -> bool {
        self.begun
    }

    pub fn next_step(&self, now: Instant) -> Option<Instant> {
        let survey_at = self.survey_at.filter(|at| *at > now);
        [self.max_time_at, self.ask_at, self.force_at, self.exit_at, survey_at]
            .into_iter()
            .flatten()
            .min()
    }

    fn begin(&mut self, why: &str) {
        if !std::mem::replace(&mut self.begun, true) {
            tracing::info!("taking no more jobs: {why}");
        }
    }

    fn plan(&mut self, grace: Duration, kill_after: Duration) {
        let (now, reserve) = (Instant::now(), (grace / 5).clamp(RESERVE.0, RESERVE.1));
        let until_force = grace.saturating_sub(reserve);
        self.ask_at = Some(now + until_force.saturating_sub(kill_after.min(grace / 5)));
        self.force_at = Some(now + until_force);
        let exit_at = now + until_force + reserve - EXIT_MARGIN;
        self.exit_at = Some(self.exit_at.map_or(exit_at, |earlier| earlier.min(exit_at)));
    }
}

impl Engine {
    pub fn obey(&mut self, orders: Orders) {
        self.suspended = orders.suspended;
        let (shutdown, grace) = (&mut self.shutdown, self.settings.options.grace);
        if orders.drain && shutdown.exit_at.is_none() {
            shutdown.begin(&format!("told to stop within {}", show(grace)));
            shutdown.plan(grace, self.settings.rules.kill_after);
        }
        if orders.stop && !std::mem::replace(&mut shutdown.hurried, true) {
            shutdown.plan(Duration::ZERO, Duration::ZERO);
        }
    }

    /// Stops at once, and makes the worker's result this error.
    pub fn fail(&mut self, error: Error) {
        self.shutdown.failure.get_or_insert(error);
        self.control.stop();
    }

    pub fn advance_shutdown(&mut self, now: Instant) {
        let passed = |step: &mut Option<Instant>| step.take_if(|at| *at <= now).is_some();
        if passed(&mut self.shutdown.max_time_at) {
            self.shutdown.begin("max_time has passed");
        }
        if self.settings.options.max_jobs.is_some_and(|max| self.started >= max) {
            self.shutdown.begin("max_jobs have started");
        }
        let (ask, force) = (passed(&mut self.shutdown.ask_at), passed(&mut self.shutdown.force_at));
        if ask || force {
            for id in self.runs.keys().copied().collect::<Vec<RunId>>() {
                self.ask_to_stop(id, Stop::Shutdown);
                if force {
                    self.force(id);
                }
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.runs.len() == self.stuck
            && self.in_flight.is_empty()
            && self.lanes.iter().all(|lane| lane.unsettled.is_empty())
    }

    pub fn is_done(&self, now: Instant) -> bool {
        self.shutdown.begun && (self.is_idle() || self.shutdown.exit_at.is_some_and(|at| at <= now))
    }

    /// For `stop_when_empty`. Jobs that other workers hold count too, since those workers may be dead.
    pub fn survey(&mut self, now: Instant) {
        let Shutdown { begun, surveying, survey_at, .. } = self.shutdown;
        let wanted = self.settings.options.stop_when_empty && !begun && !surveying;
        if !wanted || survey_at.is_some_and(|at| at > now) || !self.is_idle() {
            return;
        }
        self.shutdown.surveying = true;
        let (link, sites) = (
            self.link.clone(),
            self.lanes.iter().map(|lane| lane.site.clone()).collect::<Vec<_>>(),
        );
        self.spawn(async move {
            for site in sites {
                if !link
                    .counts(&site.queue)
                    .await
                    .is_ok_and(|counts| counts.waiting + counts.running + counts.due == 0)
                {
                    return Event::Surveyed(false);
                }
            }
            Event::Surveyed(true)
        });
    }

    pub fn on_surveyed(&mut self, empty: bool) {
        (self.shutdown.surveying, self.shutdown.survey_at) =
            (false, Some(Instant::now() + SURVEY_GAP));
        if empty && self.is_idle() {
            self.shutdown.begin("no job is waiting, running or due");
        }
    }

    /// Hands back whatever Redis still lists under this worker, and removes it from the group.
    pub async fn leave(self) -> Result<()> {
        let limit = Instant::now() + RESERVE.1;
        let deadline = self.shutdown.exit_at.map_or(limit, |at| limit.min(at + EXIT_MARGIN / 2));
        let link = self.settings.store.dedicated();
        for lane in &self.lanes {
            let leaving = link.release(&lane.site.queue, &self.settings.owner, Release::Leave, &[]);
            let left = timeout_at(deadline, leaving).await.is_ok_and(|released| released.is_ok());
            // Whatever is left is carried by the queue's next worker, or by `serve`.
            _ = timeout_at(deadline, async {
                while let Ok(true) = link.carry_follow_ups(&lane.site.queue).await {}
            })
            .await;
            if !left && !lane.held.is_empty() {
                tracing::warn!(
                    queue = %lane.site.queue,
                    jobs = lane.held.len(),
                    "Redis did not answer in time; these jobs run again once their leases have run out"
                );
            }
        }
        self.shutdown.failure.map_or(Ok(()), Err)
    }
}
