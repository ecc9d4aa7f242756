//! Reads ids and entries out of replies, without copying their bytes.

use redis::{FromRedisValue, ParsingError, RedisWrite, ToRedisArgs, Value};

use crate::job::entry::RawEntry;
use crate::job::name::EntryId;

impl FromRedisValue for EntryId {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let id = if let Value::BulkString(text) = &value { Self::parse(text) } else { None };
        id.ok_or_else(|| "expected a stream entry id".into())
    }
}

impl ToRedisArgs for EntryId {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        out.write_arg_fmt(self);
    }
}

/// `{id, fields}` as stream commands give it. A script may add the delivery count.
pub(super) struct Item {
    pub entry: RawEntry,
    pub deliveries: u32,
}

impl FromRedisValue for Item {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let Value::Array(parts) = value else { return Err("expected a stream entry".into()) };
        let mut parts = parts.into_iter();
        let id = EntryId::from_redis_value(parts.next().unwrap_or(Value::Nil))?;
        let entry = raw_entry(id, parts.next().unwrap_or(Value::Nil));
        let deliveries = parts.next().map_or(Ok(1), u32::from_redis_value)?;
        Ok(Self { entry, deliveries })
    }
}

pub(super) fn raw_entry(id: EntryId, fields: Value) -> RawEntry {
    let values = if let Value::Array(values) = fields { values } else { Vec::new() };
    let mut entry = RawEntry { id, fields: Vec::with_capacity(values.len() / 2), withheld: None };
    let mut values = values.into_iter();
    while let (Some(Value::BulkString(name)), Some(value)) = (values.next(), values.next()) {
        match value {
            Value::BulkString(value) => entry.fields.push((name, value)),
            Value::Int(size) => {
                entry.withheld = Some((name.clone(), size as usize));
                // Not empty and not valid, like the value that it stands for.
                entry.fields.push((name, vec![0]));
            }
            _ => {}
        }
    }
    entry
}
