//! Waiting for outcomes. None of these reads consumes anything, so each can be dropped at any time.

use serde_json::json;

use super::inspect::Status;
use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::store::connection::Store;
use crate::store::connection::read::BLOCK;
use crate::store::connection::read::{Item, Streams};
use crate::store::scripts::call::script;

script!(WAIT, "allow-oom", "wait");

/// How a job stands.
#[derive(Debug)]
pub(crate) enum Standing {
    Ended(Box<Outcome>),
    /// With its origin, which is the ticket of a wait.
    Unfinished(EntryId, #[cfg_attr(not(feature = "cli"), expect(dead_code))] Status),
    /// No job has had the id, which is the ticket of a wait.
    Unknown,
    /// Nothing is left of it, or a later job has had its id.
    Gone,
}

impl Store {
    /// `entry` says which of the id's jobs is meant, and by default that is the newest. An outcome that is still
    /// to come is sent to the reply stream `waiter`.
    pub async fn standing(
        &self,
        queue: &Queue,
        (id, entry): (&str, Option<EntryId>),
        waiter: Option<&str>,
    ) -> Result<Standing> {
        let input = json!({ "id": id, "entry": entry, "waiter": waiter });
        let reply: Vec<Option<String>> = self
            .diagnose(queue, WAIT.call(self.keys.stream(queue), &input).run(self).await)
            .await?;
        Ok(match &reply.iter().map(Option::as_deref).collect::<Vec<_>>()[..] {
            [Some("ended"), Some(outcome)] => match Outcome::from_json(outcome.as_bytes())? {
                outcome if entry.is_some_and(|entry| !outcome.stands_for(entry)) => Standing::Gone,
                outcome => Standing::Ended(Box::new(outcome)),
            },
            [Some(state), Some(origin), progress]
                if let (Ok(state), Some(origin)) =
                    (state.parse(), EntryId::parse(origin.as_bytes())) =>
            {
                Standing::Unfinished(
                    origin,
                    Status { state, progress_json: progress.map(str::to_owned) },
                )
            }
            [Some("unknown")] => Standing::Unknown,
            _ => Standing::Gone,
        })
    }

    /// Gives the tickets and outcomes after `after`, which it advances. If it `blocks`, it waits a while for one.
    /// Those before it are deleted.
    pub async fn read_replies(
        &self,
        queue: &Queue,
        name: &str,
        after: &mut EntryId,
        blocks: bool,
    ) -> Result<Vec<(String, Outcome)>> {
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
            .filter_map(|Item { entry, .. }| {
                let ticket = String::from_utf8_lossy(entry.get("ticket")?).into_owned();
                Some((ticket, Outcome::from_json(entry.get("result")?).ok()?))
            })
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
