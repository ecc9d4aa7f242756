//! Reads ids and entries out of replies, without copying their bytes.

use redis::{FromRedisValue, ParsingError, RedisWrite, ToRedisArgs, Value};

use rmp::decode::{read_array_len, read_int, read_str_len};

use crate::job::entry::RawEntry;
use crate::job::name::EntryId;
use std::time::Duration;

/// Well under the timeout of a call, so that silence can be told from a dead connection.
pub(crate) const BLOCK: Duration = Duration::from_secs(3);

impl FromRedisValue for EntryId {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let id = if let Value::BulkString(text) = &value { Self::parse(text) } else { None };
        id.ok_or_else(|| "expected a stream entry id".into())
    }
}

impl ToRedisArgs for EntryId {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        self.with_text(|text| out.write_arg(text.as_bytes()));
    }
}

/// `{id, fields}` as stream commands give it. A script may add the delivery count, and a suspect's group.
pub(crate) struct Item {
    pub entry: RawEntry,
    pub deliveries: Option<u32>,
    pub group: u32,
}

impl FromRedisValue for Item {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let Value::Array(parts) = value else { return Err("expected a stream entry".into()) };
        let mut parts = parts.into_iter();
        let id = EntryId::from_redis_value(parts.next().unwrap_or(Value::Nil))?;
        let entry = raw_entry(id, parts.next().unwrap_or(Value::Nil));
        let deliveries = parts.next().map(u32::from_redis_value).transpose()?;
        Ok(Self { entry, deliveries, group: parts.next().map_or(Ok(1), u32::from_redis_value)? })
    }
}

/// The reply to XREAD or XREADGROUP: each key with its entries.
pub(crate) struct Streams(pub Vec<(String, Vec<Item>)>);

impl FromRedisValue for Streams {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        Ok(Self(Option::from_redis_value(value)?.unwrap_or_default()))
    }
}

impl Streams {
    /// For a read of one key.
    pub fn into_items(mut self) -> Vec<Item> {
        self.0.pop().map(|(_, items)| items).unwrap_or_default()
    }
}

/// Items, which a script may have packed into one MessagePack value.
pub(crate) struct Items(pub Vec<Item>);

impl FromRedisValue for Items {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        match value {
            Value::BulkString(packed) => {
                unpack(&packed).ok_or_else(|| "expected packed stream entries".into())
            }
            other => Vec::from_redis_value(other),
        }
        .map(Self)
    }
}

fn unpack(mut rest: &[u8]) -> Option<Vec<Item>> {
    let count = read_array_len(&mut rest).ok()?;
    let mut items = Vec::with_capacity(rest.len().min(count as usize));
    for _ in 0..count {
        let parts = read_array_len(&mut rest).ok()?;
        let id = EntryId::parse(string(&mut rest)?)?;
        let fields = read_array_len(&mut rest).ok()? as usize / 2;
        let mut entry =
            RawEntry { id, fields: Vec::with_capacity(rest.len().min(fields)), withheld: None };
        for _ in 0..fields {
            let name = string(&mut rest)?.to_vec();
            match string(&mut rest) {
                Some(value) => entry.fields.push((name, value.to_vec())),
                None => entry.withhold(name, read_int(&mut rest).ok()?),
            }
        }
        items.push(Item {
            entry,
            deliveries: if parts > 2 { Some(read_int(&mut rest).ok()?) } else { None },
            group: if parts > 3 { read_int(&mut rest).ok()? } else { 1 },
        });
    }
    Some(items)
}

/// Takes nothing if the next value is not a string.
fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut after_header = *rest;
    let length = read_str_len(&mut after_header).ok()?;
    let (string, after) = after_header.split_at_checked(length as usize)?;
    *rest = after;
    Some(string)
}

pub(crate) fn raw_entry(id: EntryId, fields: Value) -> RawEntry {
    let values = if let Value::Array(values) = fields { values } else { Vec::new() };
    let mut entry = RawEntry { id, fields: Vec::with_capacity(values.len() / 2), withheld: None };
    let mut values = values.into_iter();
    while let (Some(Value::BulkString(name)), Some(value)) = (values.next(), values.next()) {
        match value {
            Value::BulkString(value) => entry.fields.push((name, value)),
            Value::Int(size) => entry.withhold(name, size as usize),
            _ => {}
        }
    }
    entry
}
