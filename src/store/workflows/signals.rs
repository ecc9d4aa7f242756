//! Delivering signals.

use serde_json::json;

use crate::error::Result;
use crate::job::entry::Entry;
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(SIGNAL, "allow-oom", "signal");
#[cfg(feature = "cli")]
script!(SIGNAL_SENT, "allow-oom", "signal_sent");

/// What became of a signal.
pub(crate) enum Delivery {
    Delivered,
    Duplicate,
    JobHasEnded,
    JobIsUnknown,
    InboxIsFull,
}

impl Store {
    pub async fn deliver_signal(
        &self,
        queue: &Queue,
        signal: &Entry,
        json: &str,
    ) -> Result<Delivery> {
        let (name, id) = signal.signal().unwrap_or_default();
        let (from, added_at) = (signal.origin, signal.signalled_at().to_string());
        let input = json!({ "id": id, "name": name, "from": from, "own_id": signal.signal_id(), "added_at": added_at });
        let reply: String =
            SIGNAL.call(self.keys.stream(queue), &input).arg(json).run(self).await?;
        Ok(match reply.as_str() {
            "delivered" => Delivery::Delivered,
            "duplicate" => Delivery::Duplicate,
            "ended" => Delivery::JobHasEnded,
            "full" => Delivery::InboxIsFull,
            _ => Delivery::JobIsUnknown,
        })
    }

    /// The entry id of an earlier signal for the job with this id, that has this name and its own id.
    #[cfg(feature = "cli")]
    pub async fn signal_sent(
        &self,
        queue: &Queue,
        [id, name, own_id]: [&str; 3],
    ) -> Result<Option<String>> {
        let input = json!({ "id": id, "name": name, "own_id": own_id });
        SIGNAL_SENT.call(self.keys.stream(queue), &input).run(self).await
    }
}
