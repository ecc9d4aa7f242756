//! On a cluster, a script cannot reach another queue. So follow-up jobs for one, and the messages of
//! workflows, wait in the sender's stream `outgoing`, and are delivered from there under a receipt.

use std::time::Duration;

use serde_json::json;

use crate::error::{ErrorKind, Result};
use crate::format::time::millis;
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::connection::read::Item;
use crate::store::scripts::call::script;

// New jobs wait while Redis is too full (`headroom.lua`). Reports and cancels help it to drain.
script!(RECEIVE_JOBS, "", "receive");
script!(RECEIVE, "allow-oom", "receive");
script!(RETIRE, "allow-oom", "retire");
script!(DELIVERED, "allow-oom", "delivered");

/// Few, since each may be as large as a job.
const PAGE: usize = 4;
/// A relay that dies after adding a job leaves this long for the next one to find the receipt.
const RECEIPT_TTL: Duration = Duration::from_hours(30 * 24);

pub(crate) struct Message {
    pub target: Queue,
    entry: RawEntry,
}

impl Message {
    pub fn id(&self) -> EntryId {
        self.entry.id
    }

    /// Whether it is a follow-up job. Any other message waits while its queue is broken.
    pub fn is_job(&self) -> bool {
        self.entry.get("kind") == Some(b"job")
    }

    fn adds_jobs(&self) -> bool {
        matches!(self.entry.get("kind"), Some(b"job" | b"notice" | b"children"))
    }
}

impl Store {
    /// Posts the cancels for a portion of the children that ended workflows have left. Gives whether there may be more.
    pub async fn retire_some(&self, queue: &Queue) -> Result<bool> {
        RETIRE.call(self.keys.stream(queue), &json!({})).run(self).await
    }

    /// The next few messages after an entry.
    pub async fn read_outgoing(&self, queue: &Queue, after: EntryId) -> Result<Vec<Message>> {
        self.read_outgoing_range(queue, &format!("({after}"), "+").await
    }

    pub(super) async fn deliver_entry(&self, queue: &Queue, entry: &str) -> Result<()> {
        match self.read_outgoing_range(queue, entry, entry).await?.pop() {
            Some(message) => self.deliver(queue, message).await,
            None => Ok(()),
        }
    }

    async fn read_outgoing_range(
        &self,
        queue: &Queue,
        from: &str,
        to: &str,
    ) -> Result<Vec<Message>> {
        let (key, mut range) = (self.keys.of(queue, "outgoing"), redis::cmd("XRANGE"));
        range.arg(&key).arg(from).arg(to).arg("COUNT").arg(PAGE);
        let read = |Item { entry, .. }| {
            let target = Queue::new(&String::from_utf8_lossy(entry.get("to").unwrap_or_default()))?;
            Ok(Message { target, entry })
        };
        self.query::<Vec<Item>>(&range, &key).await?.into_iter().map(read).collect()
    }

    pub async fn deliver(&self, queue: &Queue, message: Message) -> Result<()> {
        let token = format!("{queue}:{}", message.id());
        let mut input = json!({ "token": token, "token_ttl": millis(RECEIPT_TTL) });
        let mut target = &message.target;
        let mut receipt = self.receive(target, &message, &input).await;
        if receipt.as_ref().is_err_and(|error| message.is_job() && !error.is_transient())
            && let Err(error) = self.check_queue(target).await
            && error.kind() == ErrorKind::Incompatible
        {
            tracing::error!(%queue, "a follow-up job is dead, because {error}");
            (input["refused_by"], target) = (json!(target), queue);
            receipt = self.receive(target, &message, &input).await;
        }
        let (receipt, input) = (receipt?, json!({ "entry": message.id(), "to": target }));
        DELIVERED.call(self.keys.stream(queue), &input).arg(receipt).run::<()>(self).await?;
        if !message.adds_jobs() {
            return Ok(());
        }
        // It stays long enough for another relay that has read the same message.
        let receipt = self.keys.of(target, &format!("sent:{token}"));
        self.query(redis::cmd("PEXPIRE").arg(&receipt).arg(600_000), &receipt).await
    }

    /// Gives what the sender has to know.
    async fn receive(
        &self,
        queue: &Queue,
        message: &Message,
        input: &serde_json::Value,
    ) -> Result<Option<Vec<u8>>> {
        let mut script = if message.adds_jobs() { &RECEIVE_JOBS } else { &RECEIVE };
        let (mut input, mut may_pass_limit) = (input.clone(), message.adds_jobs());
        loop {
            let mut call = script.call(self.keys.stream(queue), &input);
            match call.arg(message.entry.get("message").unwrap_or_default()).run(self).await {
                Ok((false, answer)) => return Ok(answer),
                Ok((true, _)) => {}
                Err(error) if error.kind() == ErrorKind::Full && may_pass_limit => {
                    (script, input["is_over_limit"], may_pass_limit) =
                        (&RECEIVE, true.into(), false);
                }
                Err(error) => return Err(error),
            }
        }
    }
}
