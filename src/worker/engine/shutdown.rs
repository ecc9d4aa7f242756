//! Ending in stages: take no more, let jobs finish, ask them to stop, force them, hand them back.

use std::time::{Duration, Instant};

use super::events::{Action, Config, Orders};
use super::slots::Slots;
use crate::format::time::show;

/// The end of the grace is kept for handing back. This is the least and the most of it.
const RESERVE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(1));
/// What the process needs to exit.
const EXIT_MARGIN: Duration = Duration::from_millis(100);
const SURVEY_GAP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Shutdown {
    has_begun: bool,
    is_hurried: bool,
    end_at: Option<Instant>,
    ask_at: Option<Instant>,
    force_at: Option<Instant>,
    exit_at: Option<Instant>,
    /// No survey is made before this.
    survey_at: Option<Instant>,
    is_surveying: bool,
}

impl Shutdown {
    pub fn new(end_at: Option<Instant>) -> Self {
        Self { end_at, ..Self::default() }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        self.exit_at.is_some_and(|at| at <= now)
    }

    /// Until when the worker may go on telling Redis that it leaves.
    pub fn leave_by(&self, now: Instant) -> Instant {
        let limit = now + RESERVE.1;
        self.exit_at.map_or(limit, |at| limit.min(at + EXIT_MARGIN / 2))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [self.end_at, self.ask_at, self.force_at, self.exit_at, self.survey_at]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn obey<J>(
        &mut self,
        now: Instant,
        orders: Orders,
        config: &Config,
        actions: &mut Vec<Action<J>>,
    ) {
        if orders.drain && self.exit_at.is_none() {
            self.begin(&format!("told to stop within {}", show(config.grace)), actions);
            self.plan(now, config.grace, config.kill_after);
        }
        if orders.stop && !std::mem::replace(&mut self.is_hurried, true) {
            self.plan(now, Duration::ZERO, Duration::ZERO);
        }
    }

    pub fn advance<J>(
        &mut self,
        now: Instant,
        config: &Config,
        slots: &mut Slots,
        actions: &mut Vec<Action<J>>,
    ) {
        let passed = |step: &mut Option<Instant>| step.take_if(|at| *at <= now).is_some();
        passed(&mut self.survey_at);
        if passed(&mut self.end_at) {
            self.begin("max_time has passed", actions);
        }
        if config.max_jobs.is_some_and(|max| slots.started() >= max) {
            self.begin("max_jobs have started", actions);
        }
        let (asks, forces) = (passed(&mut self.ask_at), passed(&mut self.force_at));
        if asks || forces {
            slots.stop_all(now, forces, actions);
        }
    }

    /// For `stop_when_empty`, while the worker is idle. Jobs that other workers hold count too, since
    /// those workers may be dead.
    pub fn survey<J>(&mut self, actions: &mut Vec<Action<J>>) {
        if !self.has_begun && !self.is_surveying && self.survey_at.is_none() {
            self.is_surveying = true;
            actions.push(Action::Survey);
        }
    }

    pub fn on_surveyed<J>(&mut self, now: Instant, is_over: bool, actions: &mut Vec<Action<J>>) {
        (self.is_surveying, self.survey_at) = (false, Some(now + SURVEY_GAP));
        if is_over {
            self.begin("no job is waiting, running or due", actions);
        }
    }

    fn begin<J>(&mut self, why: &str, actions: &mut Vec<Action<J>>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            actions.push(Action::Announce(why.to_owned()));
        }
    }

    fn plan(&mut self, now: Instant, grace: Duration, kill_after: Duration) {
        let reserve = (grace / 5).clamp(RESERVE.0, RESERVE.1);
        let until_force = grace.saturating_sub(reserve);
        self.ask_at = Some(now + until_force.saturating_sub(kill_after.min(grace / 5)));
        self.force_at = Some(now + until_force);
        let exit_at = now + until_force + reserve - EXIT_MARGIN;
        self.exit_at = Some(self.exit_at.map_or(exit_at, |earlier| earlier.min(exit_at)));
    }
}
