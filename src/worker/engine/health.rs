//! A worker that cannot start handlers takes no jobs for a while, and then tries one.

use std::time::{Duration, Instant};

use super::events::RunId;

/// The first and the longest pause.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A trial that has lasted this long did start.
const TRIAL: Duration = Duration::from_secs(1);
/// With no job to try, the worker is taken to be well again after this long.
const FORGIVEN_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Health {
    impairment: Option<Impairment>,
}

struct Impairment {
    pause: Duration,
    stage: Stage,
    /// When the stage ends.
    until: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Paused,
    WantsTrial,
    Trying(RunId),
}

impl Health {
    pub fn is_impaired(&self) -> bool {
        self.impairment.is_some()
    }

    fn stage(&self) -> Option<Stage> {
        self.impairment.as_ref().map(|impairment| impairment.stage)
    }

    /// How many jobs may start.
    pub fn allowance(&self) -> usize {
        self.stage().map_or(usize::MAX, |stage| (stage == Stage::WantsTrial).into())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.impairment.as_ref().map(|impairment| impairment.until)
    }

    pub fn advance(&mut self, now: Instant) {
        let ended = self.impairment.take_if(|impairment| impairment.until <= now);
        if let Some(paused) = ended.filter(|ended| ended.stage == Stage::Paused) {
            let until = now + FORGIVEN_AFTER;
            self.impairment = Some(Impairment { stage: Stage::WantsTrial, until, ..paused });
        }
    }

    pub fn on_start(&mut self, now: Instant, run: RunId) {
        if let Some(impairment) = &mut self.impairment {
            (impairment.stage, impairment.until) = (Stage::Trying(run), now + TRIAL);
        }
    }

    pub fn on_end(&mut self, run: RunId) {
        self.impairment.take_if(|impairment| impairment.stage == Stage::Trying(run));
    }

    pub fn on_fault(&mut self, now: Instant) {
        if self.stage() != Some(Stage::Paused) {
            let pause =
                self.impairment.as_ref().map_or(PAUSE.0, |last| (last.pause * 2).min(PAUSE.1));
            self.impairment = Some(Impairment { pause, stage: Stage::Paused, until: now + pause });
        }
    }
}
