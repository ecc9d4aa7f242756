//! Waiting for outcomes. None of these reads consumes anything, so each can be dropped at any time.

use serde_json::json;

use crate::error::{Error, Result};
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::store::connection::Store;
use crate::store::connection::read::{Item, Streams};
use crate::store::scripts::call::script;
use crate::store::workers::watch::BLOCK;

script!(WAIT, "allow-oom", "wait");

#[derive(Debug)]
pub(crate) enum Waited {
    Ended(Box<Outcome>),
    /// With what to pass to the next call.
    Registered(String),
}

impl Store {
    /// Gives a job's outcome, or has it sent to the reply stream `waiter`.
    pub async fn await_outcome(
        &self,
        queue: &Queue,
        id: &str,
        waiter: &str,
        unread_to: &str,
    ) -> Result<Waited> {
        let call = WAIT.call(
            self.keys.stream(queue),
            &json!({ "id": id, "waiter": waiter, "unread_to": unread_to }),
        );
        let reply: Vec<String> = call.run(self).await?;
        match &reply.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["ended", outcome] => {
                Ok(Waited::Ended(Box::new(Outcome::from_json(outcome.as_bytes())?)))
            }
            ["waiting", unread_to] => Ok(Waited::Registered((*unread_to).to_owned())),
            ["named", own] => {
                Err(Error::invalid(format!("that job has an id of its own: wait for {own:?}")))
            }
            _ => Err(Error::other(format!(
                "queue {queue} has no job {id}. If it had one, its result has expired or was not stored"
            ))),
        }
    }

    /// Gives the replies after `after`, which it advances. If it `blocks`, it waits a while for one.
    /// Those before it are deleted.
    pub async fn read_replies(
        &self,
        queue: &Queue,
        name: &str,
        after: &mut EntryId,
        blocks: bool,
    ) -> Result<Vec<Outcome>> {
        let key = self.keys.of(queue, &format!("reply:{name}"));
        let items = self.read_after(&key, *after, 500, blocks).await?;
        if let Some(last) = items.last() {
            *after = last.entry.id;
            let next = EntryId { seq: after.seq + 1, ..*after };
            // The stream expires anyway, so a failure to trim it must not cost the replies.
            _ = self.query::<u64>(redis::cmd("XTRIM").arg(&key).arg("MINID").arg(next), &key).await;
        }
        Ok(items
            .iter()
            .filter_map(|item| Outcome::from_json(item.entry.get("result")?).ok())
            .collect())
    }

    pub(crate) async fn read_after(
        &self,
        key: &str,
        after: EntryId,
        count: usize,
        blocks: bool,
    ) -> Result<Vec<Item>> {
        let mut command = redis::cmd("XREAD");
        command.arg("COUNT").arg(count).arg(blocks.then_some(("BLOCK", BLOCK.as_millis() as u64)));
        let streams: Streams = self.query(command.arg("STREAMS").arg(key).arg(after), key).await?;
        Ok(streams.into_items())
    }
}
