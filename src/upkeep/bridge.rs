//! Moves a list's items into a queue, and their outcomes into a hash.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::sleep;

use super::backoff::RetryBackoff;
use crate::error::{Error, Result};
use crate::format::json;
use crate::job::name::{self, Queue};
use crate::job::outcome::Outcome;
use crate::store::bridge::lists::{Item, ResultsHash, Side};
use crate::store::{Redis, Store};

/// Bounds on one move.
const BATCH_ITEMS: usize = 200;
const BATCH_BYTES: usize = 8 << 20;

pub(crate) struct Bridge {
    pub queue: Queue,
    pub list: String,
    pub side: Side,
    pub type_field: Option<String>,
    pub id_field: String,
    pub dedup: bool,
    pub results: Option<ResultsHash>,
}

impl Bridge {
    /// `record` gives what to write for an item's id and outcome. Ends only on an error at the start.
    pub async fn run(
        &self,
        redis: &Redis,
        record: impl Fn(&str, &Outcome) -> String,
    ) -> Result<Infallible> {
        let store = Store::new(redis)?.dedicated();
        RetryBackoff::wait_for_redis(async || self.check(&store).await).await?;
        tracing::info!(list = self.list, queue = %self.queue, "bridge started");
        let (writer, mut batch) = (store.dedicated(), 1);
        let moving = repeat("move items", async || self.move_some(&store, &mut batch).await);
        match &self.results {
            None => Ok(moving.await),
            Some(hash) => Ok(tokio::join!(
                moving,
                repeat("write results", async || self.write_some(&writer, hash, &record).await)
            )
            .0),
        }
    }

    async fn check(&self, store: &Store) -> Result<()> {
        let stream = store.keys.stream(&self.queue);
        let hash = self.results.as_ref().map(|hash| &hash.key);
        if hash == Some(&self.list) {
            return Err(Error::invalid("the list and the results hash must be different keys"));
        }
        if let Some(key) = hash
            .into_iter()
            .chain([&self.list])
            .find(|key| key.is_empty() || key.starts_with(&stream))
        {
            return Err(Error::invalid(format!(
                "the key {key:?} cannot be bridged: it is empty, or one of the queue's own"
            )));
        }
        store.check_server().await?;
        store.check_beside(&self.queue, &self.list, "list").await?;
        if let Some(hash) = &self.results {
            store.check_beside(&self.queue, &hash.key, "hash").await?;
        }
        store.check_layout().await?;
        store.check_queue(&self.queue).await
    }

    /// `batch` follows the size of the items.
    async fn move_some(&self, store: &Store, batch: &mut usize) -> Result<()> {
        let items = store.peek_list(&self.list, self.side, *batch).await?;
        let Some(largest) = items.iter().map(Vec::len).max() else { return Ok(()) };
        *batch = (BATCH_BYTES / largest.max(1)).clamp(1, BATCH_ITEMS).min(*batch * 4);
        let items: Vec<Item> = items.into_iter().map(|bytes| self.item(bytes)).collect();
        let moved = store.move_items(&self.queue, (&self.list, self.side), &items).await?;
        let unanswered = items[..moved]
            .iter()
            .filter(|(_, fields)| !fields.iter().any(|field| field.0 == "reply_to"))
            .count();
        if self.results.is_some() && unanswered > 0 {
            tracing::warn!(
                "{unanswered} items are not JSON or have no usable {:?}, so the hash gets no result for them",
                self.id_field
            );
        }
        Ok(())
    }

    /// A type or an id that is not valid is passed on, and makes a dead job that says so.
    fn item(&self, bytes: Vec<u8>) -> Item {
        let parsed = serde_json::from_slice::<&RawValue>(&bytes).ok();
        let member = |path: &String| {
            json::scalar(json::member(parsed?, path)?).filter(|value| !value.is_empty())
        };
        let id = member(&self.id_field);
        let reply_to = self.results.as_ref().zip(id.as_ref()).map(|(hash, id)| hash.reply_to(id));
        let fields = [
            ("type", self.type_field.as_ref().and_then(member)),
            ("reply_to", reply_to.filter(|name| name::label(name.as_bytes()).is_ok())),
            ("id", id.filter(|_| self.dedup)),
        ];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        (bytes, fields)
    }

    async fn write_some(
        &self,
        store: &Store,
        hash: &ResultsHash,
        record: impl Fn(&str, &Outcome) -> String,
    ) -> Result<()> {
        let owed = store.owed_outcomes(&self.queue, hash).await?;
        let mut records: Vec<_> = owed
            .into_iter()
            .map(|(entry, id, outcome)| (entry, id.clone(), record(&id, &outcome)))
            .collect();
        while store.write_results(&self.queue, hash, &std::mem::take(&mut records)).await? {}
        Ok(())
    }
}

/// `step` does its own waiting for work.
async fn repeat(activity: &str, mut step: impl AsyncFnMut() -> Result<()>) -> Infallible {
    let mut backoff = RetryBackoff::new(activity);
    loop {
        let wait = backoff.after(step().await.map(|()| Duration::ZERO));
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }
}
