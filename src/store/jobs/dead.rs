//! Dead jobs: grouping, replaying and purging.

use serde::Serialize;
use serde::de::{self, Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::job::entry::{Field, RESERVED, RawEntry};
use crate::job::filter::Conditions;
use crate::job::name::{EntryId, Queue};
use crate::job::outcome::Outcome;
use crate::job::record::Record;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(REPLAY_DEAD, "allow-oom", "replay_dead");
script!(NEWEST_DEAD, "no-writes", "newest_dead");
script!(DEAD_GROUPS, "no-writes", "dead_groups");

#[derive(Debug)]
pub(crate) struct DeadEntry {
    pub origin: EntryId,
    pub outcome: Outcome,
    pub record: Record,
    /// The producer's fields.
    pub fields: Vec<Field>,
}

impl DeadEntry {
    pub(crate) fn read(mut entry: RawEntry) -> Result<Self> {
        let header: Vec<Field> = entry.fields.drain(..entry.fields.len().min(5)).collect();
        let [_, (_, origin), (_, outcome), (_, record), _] = &header[..] else {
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
    Count,
}

/// What a retry or a purge of dead jobs did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Affected {
    /// How many jobs were retried or purged.
    pub count: u64,
    /// The jobs that were left as they are.
    pub skipped: Vec<Skipped>,
}

type Reply = (u64, Vec<(String, String)>, Option<String>);

impl Affected {
    fn read((count, skipped, _): Reply) -> Self {
        Self {
            count,
            skipped: skipped.into_iter().map(|(id, reason)| Skipped { id, reason }).collect(),
        }
    }
}

/// A job that an action on many has left as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Skipped {
    /// The job's id.
    pub id: String,
    /// Why, in words.
    pub reason: String,
}

/// Dead jobs whose errors differ only in ids, addresses and numbers other than a status.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct DeadGroup {
    /// What [`Filter::group`](crate::Filter::group) takes.
    pub id: String,
    /// How many jobs it has.
    pub count: u64,
    /// The error of the one that died last.
    pub error: String,
    /// When that was, in RFC 3339.
    pub last_died_at: String,
}

#[derive(Serialize)]
struct Input<'a> {
    action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    #[serde(flatten)]
    conditions: &'a Conditions,
}

impl Store {
    pub async fn dead_groups(&self, queue: &Queue, most: usize) -> Result<Vec<DeadGroup>> {
        let call = DEAD_GROUPS.call(self.keys.stream(queue), &serde_json::json!({ "most": most }));
        let read = |(id, count, outcome): (String, u64, Vec<u8>)| {
            let Outcome { error, finished_at, .. } = Outcome::from_json(&outcome)?;
            Ok(DeadGroup { id, count, error: error.unwrap_or_default(), last_died_at: finished_at })
        };
        call.run::<Vec<_>>(self).await?.into_iter().map(read).collect()
    }

    /// The entry of the job that died last.
    pub async fn newest_dead(&self, queue: &Queue) -> Result<EntryId> {
        NEWEST_DEAD.call(self.keys.stream(queue), &()).run(self).await
    }

    /// Retries one dead job, by the rules for a retry of many.
    pub async fn replay_among_many(&self, queue: &Queue, id: &str) -> Result<Affected> {
        let input =
            serde_json::json!({ "action": Action::Replay, "id": id, "is_one_of_many": true });
        REPLAY_DEAD.call(self.keys.stream(queue), &input).run(self).await.map(Affected::read)
    }

    pub async fn replay_edited(&self, queue: &Queue, id: &str, payload: &[u8]) -> Result<Affected> {
        let input = serde_json::json!({ "action": Action::Replay, "id": id, "reserved": RESERVED });
        REPLAY_DEAD
            .call(self.keys.stream(queue), &input)
            .arg(payload)
            .run(self)
            .await
            .map(Affected::read)
    }

    /// Acts on the dead jobs with `id`, or else on those that meet the conditions, which must have
    /// `up_to`. `progress` is told how many have been dealt with.
    pub async fn replay_dead(
        &self,
        queue: &Queue,
        action: Action,
        (id, conditions): (Option<&str>, &Conditions),
        mut progress: impl FnMut(u64),
    ) -> Result<Affected> {
        let mut affected = Affected::default();
        let mut after = conditions.died_after.map(|entry| entry.to_string());
        loop {
            let call =
                REPLAY_DEAD.call(self.keys.stream(queue), &Input { action, id, after, conditions });
            let mut reply: Reply = call.run(self).await?;
            after = reply.2.take();
            let Affected { count, skipped } = Affected::read(reply);
            affected.count += count;
            affected.skipped.extend(skipped);
            progress(affected.count + affected.skipped.len() as u64);
            if after.is_none() {
                return Ok(affected);
            }
        }
    }
}
