//! Runs a queue's timers: it queues the jobs that are due, and ends those that pass their `expires_in`.

use std::time::Duration;

use super::runner::{Nudge, Pause, Service};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::jobs::timers::{Agenda, Answer, Tick};
use crate::store::queues::signs::Sign;

pub(super) struct Timers {
    pub store: Store,
    pub queue: Queue,
    pub tick: Duration,
    /// For the next call.
    pub answers: Vec<Answer>,
    pub relay: Nudge,
}

impl Service for Timers {
    fn activity(&self) -> String {
        format!("promote and expire jobs on queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let due_in = self.store.first_due_in(&self.queue, Agenda::Timers).await?;
        if due_in != Some(Duration::ZERO) && self.answers.is_empty() {
            return Ok(Pause::until(due_in, self.tick, Sign::Timers));
        }
        let Tick { next_in, promoted, answers, has_messages } =
            self.store.run_timers(&self.queue, &self.answers).await?;
        self.answers = answers;
        if promoted > 0 {
            tracing::debug!(queue = %self.queue, count = promoted, "scheduled jobs are due");
        }
        if has_messages {
            self.relay.within(Duration::ZERO);
        }
        Ok(Pause::until(next_in, self.tick, Sign::Timers))
    }
}
