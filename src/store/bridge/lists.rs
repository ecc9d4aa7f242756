//! A list that old producers push to, and a hash that they poll.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::error::{Error, ErrorKind, Result};
use crate::format::time::millis;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::store::connection::Store;
use crate::store::connection::router::Topology;
use crate::store::connection::router::hash_tag;
use crate::store::scripts::call::script;

script!(MOVE, "allow-oom", "bridge_move");
script!(WRITE, "allow-oom", "bridge_write");

/// The end of the list that the old workers popped.
#[derive(Clone, Copy, Debug, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Left,
    Right,
}

/// A list's item, and the fields that its job gets beside the payload.
pub(crate) type Item = (Vec<u8>, Vec<(&'static str, String)>);

#[derive(Clone, Debug)]
pub(crate) struct ResultsHash {
    pub key: String,
    pub ttl: Duration,
}

impl ResultsHash {
    /// Tells this hash's outcomes from those of another bridge on the same queue.
    fn tag(&self) -> String {
        redis::Script::new(&self.key).get_hash()[..12].to_owned()
    }

    /// The `reply_to` that sends an outcome to this hash. `replies.lua` knows the form.
    pub fn reply_to(&self, field: &str) -> String {
        format!("ackline.bridge:{}:{field}", self.tag())
    }
}

impl Store {
    /// Fails unless `key` is absent or of this type, and one script may use it with the queue.
    pub async fn check_beside(&self, queue: &Queue, key: &str, wanted: &str) -> Result<()> {
        let (stream, slot) = (self.keys.stream(queue), |key| async move {
            self.query::<u16>(redis::cmd("CLUSTER").arg("KEYSLOT").arg(key), "").await.ok()
        });
        let is_apart = match self.topology().await? {
            _ if self.is_cluster() => slot(key.to_owned()).await != slot(stream.clone()).await,
            Topology::Sharded => hash_tag(key) != hash_tag(&stream),
            Topology::OneShard | Topology::Unknown => false,
        };
        if is_apart {
            return Err(Error::invalid(format!(
                "on Redis Cluster, the key {key:?} must be in the same slot as {stream}. Put {{{queue}}} in its name, \
                 or give the queue the name of its hash tag"
            )));
        }
        match self.query::<String>(redis::cmd("TYPE").arg(key), key).await? {
            kind if kind == wanted || kind == "none" => Ok(()),
            kind => Err(Error::new(
                ErrorKind::Incompatible,
                format!("the key {key} holds a {kind}, and the bridge needs a {wanted} there"),
            )),
        }
    }

    /// Waits a while for the list to have items, and gives the first `most` without removing them.
    pub async fn peek_list(&self, list: &str, side: Side, most: usize) -> Result<Vec<Vec<u8>>> {
        let (end, most) = (if let Side::Left = side { "LEFT" } else { "RIGHT" }, most as i64);
        let (from, to) = if let Side::Left = side { (0, most - 1) } else { (-most, -1) };
        let mut items: Vec<Vec<u8>> =
            self.query(redis::cmd("LRANGE").arg(list).arg(from).arg(to), list).await?;
        if items.is_empty() {
            // Moving an item onto the end that it came from changes nothing, and blocks until there is one.
            let first: Option<Vec<u8>> = self
                .query(redis::cmd("BLMOVE").arg(list).arg(list).arg(end).arg(end).arg(3), list)
                .await?;
            items.extend(first);
        }
        if let Side::Right = side {
            items.reverse();
        }
        Ok(items)
    }

    pub async fn move_items(
        &self,
        queue: &Queue,
        (list, side): (&str, Side),
        items: &[Item],
    ) -> Result<usize> {
        let mut call = MOVE.call(self.keys.stream(queue), &json!({ "list": list, "side": side }));
        for (bytes, fields) in items {
            call.arg(&bytes[..]).arg(fields.len() * 2).arg(fields);
        }
        call.run(self).await
    }

    /// Waits a while for outcomes that the hash is owed, and gives each with its entry and field.
    pub async fn owed_outcomes(
        &self,
        queue: &Queue,
        hash: &ResultsHash,
    ) -> Result<Vec<(EntryId, String, Outcome)>> {
        let items = self
            .read_after(
                &self.keys.of(queue, &format!("bridge:{}", hash.tag())),
                EntryId::default(),
                50,
                true,
            )
            .await?;
        let read = |item: crate::store::connection::read::Item| {
            let field =
                String::from_utf8_lossy(item.entry.get("id").unwrap_or_default()).into_owned();
            Ok((
                item.entry.id,
                field,
                Outcome::from_json(item.entry.get("result").unwrap_or_default())?,
            ))
        };
        items.into_iter().map(read).collect()
    }

    /// Gives whether there are more old fields to delete.
    pub async fn write_results(
        &self,
        queue: &Queue,
        hash: &ResultsHash,
        records: &[(EntryId, String, String)],
    ) -> Result<bool> {
        let input = json!({ "hash": hash.key, "tag": hash.tag(), "ttl": millis(hash.ttl) });
        WRITE.call(self.keys.stream(queue), &input).arg(records).run(self).await
    }
}
