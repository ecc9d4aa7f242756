//! Turns a row into the fields of an XADD. Whether those are valid is for a worker to say, as for any XADD.

use std::time::Duration;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::table::Row;
use crate::format::json;
use crate::format::text::{quoted, without_value};
use crate::format::time::{millis, parse_delay};
use crate::job::entry::{Field, MAX_FIELDS};
use crate::store::outbox::RelayedJob;

/// `bad_queue` is the row's queue and what is wrong with it, if anything is.
pub(super) fn job_of(row: Row, bad_queue: Option<(&[u8], &str)>) -> RelayedJob {
    let named = |name: &str, value: Option<Vec<u8>>| Some((name.into(), value?));
    let others = match (bad_queue, &row.payload, &row.payload_bytes) {
        (Some((_, fault)), ..) => Err(fault.to_owned()),
        (_, Some(_), Some(_)) => Err("it has both payload and payload_bytes".to_owned()),
        _ => read_fields(row.fields.as_deref().unwrap_or_default(), row.age)
            .map_err(|why| format!("fields: {why}")),
    };
    let (payload, second_payload) = match row.payload {
        Some(text) => (Some(text), row.payload_bytes),
        None => (row.payload_bytes, None),
    };
    let mut fields = Vec::from_iter(
        [named("type", row.job_type), named("payload", payload)].into_iter().flatten(),
    );
    let fault = others.map(|others| fields.extend(others)).err();
    if fault.is_some() {
        // These names are reserved, so a retry does not run the job without what it was meant to have.
        let queue = bad_queue.map(|(name, _)| name.to_vec());
        let kept = [("_queue", queue), ("_fields", row.fields), ("_payload_bytes", second_payload)];
        fields.extend(kept.into_iter().filter_map(|(name, value)| named(name, value)));
    } else if fields.is_empty() {
        fields.push(("payload".into(), Vec::new()));
    }
    let fault = fault.map(|fault| format!("invalid row in the outbox: {fault}"));
    RelayedJob { receipt: row.id.receipt(), fields, fault }
}

fn read_fields(text: &[u8], age: Duration) -> Result<Vec<Field>, String> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    // PHP writes an empty map as a list.
    if matches!(text, b"" | b"null" | b"[]") {
        return Ok(Vec::new());
    }
    let mut reader = serde_json::Deserializer::from_slice(text);
    let members =
        reader.deserialize_map(Members).and_then(|members| reader.end().map(|()| members));
    let members = members.map_err(|error| without_value(&error.to_string()))?;
    let field = |(name, value): (String, &RawValue)| {
        let text = match value.get().starts_with('"') {
            true => serde_json::from_str(value.get()).ok(),
            false => json::scalar(value),
        };
        let text = text.ok_or_else(|| {
            format!("{} is not text, a number or a boolean", quoted(name.as_bytes()))
        })?;
        Ok((name.into(), text.into()))
    };
    let given = members.into_iter().filter(|(_, value)| value.get() != "null");
    Ok(aged(given.map(field).collect::<Result<_, String>>()?, age))
}

/// `delay` and `expires_in` count from when the row was written, and Redis counts from the XADD.
fn aged(mut fields: Vec<Field>, age: Duration) -> Vec<Field> {
    let mut is_overdue = false;
    for (name, value) in &mut fields {
        let is_expiry = name.eq_ignore_ascii_case(b"expires_in");
        if (is_expiry || name.eq_ignore_ascii_case(b"delay"))
            && let Ok(whole) = parse_delay(&String::from_utf8_lossy(value))
            && !whole.is_zero()
        {
            is_overdue |= is_expiry && whole <= age;
            *value =
                format!("{}ms", millis(whole.saturating_sub(age)).max(is_expiry.into())).into();
        }
    }
    if is_overdue {
        // An expiry cannot be in the past. A job that is due after its expiry ends as expired too, however quick a worker is.
        fields.retain(|(name, _)| !name.eq_ignore_ascii_case(b"delay"));
        fields.push(("delay".into(), "2ms".into()));
    }
    fields
}

/// A map would keep only one of two members with the same name.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let members: Vec<_> = std::iter::from_fn(|| map.next_entry().transpose())
            .take(MAX_FIELDS + 1)
            .collect::<Result<_, _>>()?;
        match members.len() > MAX_FIELDS {
            true => Err(serde::de::Error::custom(format!("there are more than {MAX_FIELDS}"))),
            false => Ok(members),
        }
    }
}
