//! Fires the schedules that Redis holds for a queue, whoever declared them.

use std::time::Duration;

use super::runner::{Pause, Service};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::jobs::timers::Agenda;
use crate::store::queues::signs::Sign;
use crate::store::schedules::schedule::{Choice, Fired, Listed};

pub(super) struct Scheduler {
    pub store: Store,
    pub queue: Queue,
    pub tick: Duration,
}

impl Service for Scheduler {
    fn activity(&self) -> String {
        format!("fire schedules on queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let Self { store, queue, tick } = self;
        let due_in = store.first_due_in(queue, Agenda::Ticks).await?;
        if due_in != Some(Duration::ZERO) {
            return Ok(Pause::until(due_in, *tick, Sign::Schedules));
        }
        let Listed { now, schedules: due, .. } = store.schedules(queue, Choice::Due).await?;
        let mut has_fired = false;
        for stored in &due {
            let schedule = stored.plan.name.as_str();
            let fired = store.fire(stored, now).await?;
            has_fired |= fired != Fired::Stale;
            match fired {
                Fired::Added => tracing::info!(%queue, schedule, "a schedule added its job"),
                Fired::Skipped => {
                    tracing::warn!(%queue, schedule, "a schedule skipped a run, because its last job is unfinished")
                }
                Fired::Stale => {}
            }
        }
        // A schedule that this version cannot read stays due.
        Ok(if has_fired { Pause::NONE } else { Pause::Exactly(Duration::from_millis(50)) })
    }
}
