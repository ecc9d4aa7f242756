//! Ends the jobs that pass their `expires_in` while they wait, and runs the queue's other timers.

use std::time::Duration;

use super::runner::{Nudge, Pause, Service};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::jobs::maintenance::{Agenda, Expiry};

pub(super) struct Expirer {
    pub store: Store,
    pub queue: Queue,
    pub tick: Duration,
    /// For the next call.
    pub expiries: Vec<Expiry>,
    pub relay: Nudge,
}

impl Service for Expirer {
    fn activity(&self) -> String {
        format!("expire jobs on queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let mut due_in = self.store.first_due_in(&self.queue, Agenda::Timers).await?;
        if due_in == Some(Duration::ZERO) || !self.expiries.is_empty() {
            let has_parcels;
            (due_in, self.expiries, has_parcels) =
                self.store.run_timers(&self.queue, &self.expiries).await?;
            if has_parcels {
                self.relay.within(Duration::ZERO);
            }
        }
        Ok(Pause::until(due_in, self.tick))
    }
}
