//! Says in one key that a worker is alive, for all the idle queues on which its heartbeats rest.

use super::runner::{Pause, Service};
use crate::error::Result;
use crate::store::Store;
use crate::store::workers::lease::Owner;

pub(crate) struct Presence {
    pub link: Store,
    pub owner: Owner,
}

impl Service for Presence {
    fn activity(&self) -> String {
        "say that this worker is alive".to_owned()
    }

    async fn run_once(&mut self) -> Result<Pause> {
        self.link.renew_presence(&self.owner).await?;
        Ok(Pause::About(self.owner.lease / 4))
    }
}
