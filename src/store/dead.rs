//! Dead jobs: listing, replaying and purging.

use serde::Serialize;
use serde::de::{self, Deserialize, Deserializer};

use super::Store;
use super::read::Item;
use super::script::script;
use crate::error::{Error, Result};
use crate::job::entry::{Field, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::record::Record;

script!(REVIVE, "allow-oom", "revive", ["entry", "place", "results", "dead"]);

/// Dead jobs can be large, so they are read a few at a time.
const PAGE: usize = 20;

#[derive(Debug)]
pub(crate) struct DeadEntry {
    pub at: EntryId,
    pub origin: EntryId,
    pub outcome: Outcome,
    pub record: Record,
    /// The producer's fields.
    pub fields: Vec<Field>,
}

impl DeadEntry {
    pub(super) fn read(mut entry: RawEntry) -> Result<Self> {
        let header: Vec<Field> = entry.fields.drain(..entry.fields.len().min(4)).collect();
        let [_, (_, origin), (_, outcome), (_, record)] = &header[..] else {
            return Err(Error::other(format!(
                "dead entry {} was not written by Ackline",
                entry.id
            )));
        };
        let unpacked = match &entry.fields[..] {
            [(name, packed)] if name == b"_packed" => {
                rmp_serde::from_slice::<Vec<Bytes>>(packed).ok()
            }
            _ => None,
        };
        let pair = |[name, value]: &[Bytes; 2]| (name.0.clone(), value.0.clone());
        Ok(Self {
            at: entry.id,
            origin: EntryId::parse(origin).unwrap_or_default(),
            outcome: Outcome::from_json(outcome)?,
            record: serde_json::from_slice(record).unwrap_or_default(),
            fields: unpacked
                .map_or(entry.fields, |values| values.as_chunks().0.iter().map(pair).collect()),
        })
    }
}

/// Lua packs every string as MessagePack text, whether it is UTF-8 or not.
struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Bytes;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Bytes, E> {
                Ok(Bytes(text.into()))
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Bytes, E> {
                Ok(Bytes(bytes.into()))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Replay,
    Purge,
}

/// What a replay or a purge did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Affected {
    /// How many jobs were replayed or purged.
    pub count: u64,
    /// The ids that were left as they are, each with the reason.
    pub skipped: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Input<'a> {
    action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    from: String,
    to: &'a str,
}

impl Store {
    /// Up to `most` dead jobs from before `before`, newest first.
    pub async fn list_dead(
        &self,
        queue: &Queue,
        mut before: Option<EntryId>,
        most: usize,
    ) -> Result<Vec<DeadEntry>> {
        let mut found = Vec::new();
        while found.len() < most {
            let page = self.dead_page(queue, before, PAGE.min(most - found.len())).await?;
            let Some(last) = page.last() else { break };
            before = Some(last.entry.id);
            for item in page {
                found.push(DeadEntry::read(item.entry)?);
            }
        }
        Ok(found)
    }

    async fn dead_page(
        &self,
        queue: &Queue,
        before: Option<EntryId>,
        count: usize,
    ) -> Result<Vec<Item>> {
        let key = self.keys.of(queue, "dead");
        let start = before.map_or("+".to_owned(), |entry| format!("({entry}"));
        self.query(
            redis::cmd("XREVRANGE").arg(&key).arg(start).arg("-").arg("COUNT").arg(count),
            &key,
        )
        .await
    }

    /// Acts on the dead jobs with `id`, or else on all that are dead now. One that dies again in
    /// the meantime is left alone.
    pub async fn revive(
        &self,
        queue: &Queue,
        action: Action,
        id: Option<&str>,
    ) -> Result<Affected> {
        let mut affected = Affected::default();
        let Some(newest) = self.dead_page(queue, None, 1).await?.pop() else { return Ok(affected) };
        let to = newest.entry.id.to_string();
        let mut cursor = Some("-".to_owned());
        while let Some(from) = cursor {
            let call = REVIVE.call(self.keys.stream(queue), &Input { action, id, from, to: &to });
            let (count, skipped, next): (u64, Vec<(String, String)>, _) = call.run(self).await?;
            affected.count += count;
            affected.skipped.extend(skipped);
            cursor = next;
        }
        Ok(affected)
    }
}
