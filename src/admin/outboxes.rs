//! The outboxes that relays have reported on.

use super::{Admin, Finding};
use crate::error::{Error, Result};
use crate::format::text::{quoted, thousands};
use crate::format::time::roughly;
use crate::store::outbox::OutboxInfo;

/// A relay can be restarted, or work off a burst, in this time.
const PATIENCE_MS: u64 = 60_000;

impl Admin {
    /// Lists the outboxes, also those whose relays have stopped.
    pub async fn outboxes(&self) -> Result<Vec<OutboxInfo>> {
        self.store.outboxes().await
    }

    /// Takes an outbox that is no longer used off that list. Its table is not touched.
    pub async fn forget_outbox(&self, name: &str) -> Result<()> {
        match self.store.forget_outbox(name).await? {
            true => Ok(()),
            false => {
                Err(Error::not_found(format!("there is no outbox {}", quoted(name.as_bytes()))))
            }
        }
    }

    pub(super) async fn examine_outboxes(&self) -> Vec<Finding> {
        match self.outboxes().await {
            Ok(outboxes) => outboxes.iter().map(OutboxInfo::finding).collect(),
            Err(error) => vec![Finding::failure("outbox", &error, "Fix that, and check again.")],
        }
    }
}

impl OutboxInfo {
    pub(crate) fn finding(&self) -> Finding {
        let (name, rows, lag) = (&self.name, thousands(self.backlog), roughly(self.lag_ms));
        if self.silent_ms > PATIENCE_MS {
            return Finding::problem(
                "outbox",
                format!("The outbox {name} has had no relay for {}.", roughly(self.silent_ms)),
                "Start `ackline outbox run`. If the outbox is no longer used, run `ackline outbox forget` with its name.",
            );
        }
        match &self.error {
            Some(error) => Finding::problem(
                "outbox",
                format!("The outbox {name} cannot be relayed: {error}."),
                "Fix that. The rows wait in the table meanwhile.",
            ),
            None if self.lag_ms > PATIENCE_MS => Finding::warning(
                "outbox",
                format!("The outbox {name} is {lag} behind, with a backlog of {rows}."),
                "If that does not shrink, look at the load of the database and of Redis.",
            ),
            None => Finding::ok(
                "outbox",
                format!("The outbox {name} is being relayed, with a backlog of {rows}."),
            ),
        }
    }
}
