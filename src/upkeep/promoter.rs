//! Moves delayed and retrying jobs into the stream when they are due.

use std::time::Duration;

use super::runner::{Pause, Service};
use crate::error::Result;
use crate::job::name::Queue;
use crate::store::Store;
use crate::store::jobs::maintenance::Agenda;

pub(super) struct Promoter {
    pub store: Store,
    pub queue: Queue,
    pub tick: Duration,
}

impl Service for Promoter {
    fn activity(&self) -> String {
        format!("promote due jobs on queue {}", self.queue)
    }

    async fn run_once(&mut self) -> Result<Pause> {
        let mut due_in = self.store.first_due_in(&self.queue, Agenda::Jobs).await?;
        if due_in == Some(Duration::ZERO) {
            let count;
            (due_in, count) = self.store.promote(&self.queue).await?;
            tracing::debug!(queue = %self.queue, count, "scheduled jobs are due");
        }
        Ok(Pause::until(due_in, self.tick))
    }
}
