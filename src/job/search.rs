//! Looking for a text in what a job holds, as a person would read it.

use std::borrow::Cow;

use serde_json::Value;

use super::entry::{Field, reserved_index, reserved_value};
use super::payload::{Encoding, Payload};
use super::values::object_of;

/// A job's payload as text, or else its producer's own fields, which then stand for one.
pub(crate) fn payload_text(fields: &[Field]) -> Option<Cow<'_, str>> {
    let Some(bytes) = reserved_value(fields, "payload") else {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let own = Vec::from_iter(own_fields(fields).map(|(name, value)| (text(name), text(value))));
        return (!own.is_empty()).then(|| text(&object_of(&own)).into());
    };
    let is_packed = |name: &[u8]| !name.trim_ascii().eq_ignore_ascii_case(b"json");
    let unpacked =
        reserved_value(fields, "encoding").filter(|name| is_packed(name)).and_then(|_| {
            let payload = Payload { bytes: bytes.to_vec(), encoding: Some(Encoding::Msgpack) };
            String::from_utf8(payload.for_outside().ok()?.into_owned()).ok()
        });
    Some(unpacked.map_or_else(|| String::from_utf8_lossy(bytes), Cow::Owned))
}

fn own_fields(fields: &[Field]) -> impl Iterator<Item = &Field> {
    fields.iter().filter(|(name, _)| reserved_index(&String::from_utf8_lossy(name)).is_none())
}

/// Whether the payload or one of the producer's own fields has `wanted`, which is in lower case.
pub(crate) fn is_in_fields(wanted: &str, fields: &[Field]) -> bool {
    payload_text(fields).is_some_and(|text| is_in(wanted, &text))
        || own_fields(fields).any(|(_, value)| is_in(wanted, &String::from_utf8_lossy(value)))
}

/// JSON may spell a letter as `\u00e9`, and a slash as `\/`.
pub(crate) fn is_in(wanted: &str, text: &str) -> bool {
    text.to_lowercase().contains(wanted)
        || text.contains('\\')
            && serde_json::from_str(text).is_ok_and(|json| is_in_json(wanted, &json))
}

fn is_in_json(wanted: &str, json: &Value) -> bool {
    match json {
        Value::String(text) => text.to_lowercase().contains(wanted),
        Value::Array(items) => items.iter().any(|item| is_in_json(wanted, item)),
        Value::Object(members) => members
            .iter()
            .any(|(name, value)| name.to_lowercase().contains(wanted) || is_in_json(wanted, value)),
        _ => false,
    }
}
