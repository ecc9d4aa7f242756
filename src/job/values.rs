//! Reads the values of an entry's fields.

use std::collections::HashSet;
use std::time::Duration;

use super::payload::Encoding;
use crate::format::number::parse_whole;
use crate::format::text::quoted;
use crate::format::time::{parse_duration, parse_timeout};

pub(super) fn read_metadata(
    fields: Vec<(String, Vec<u8>)>,
) -> Result<Vec<(String, String)>, String> {
    let fault = |name: &str, why: &str| format!("{}: {why}", quoted(name.as_bytes()));
    let mut seen = HashSet::new();
    for (name, _) in &fields {
        if name.starts_with('_') {
            return Err(fault(name, "names that start with _ are Ackline's own"));
        }
        if !seen.insert(name) {
            return Err(fault(name, "appears more than once"));
        }
    }
    let as_text = |(name, value): (String, _)| match String::from_utf8(value) {
        Ok(value) => Ok((name, value)),
        Err(_) => Err(fault(&name, "is not valid UTF-8; only payload may hold other bytes")),
    };
    fields.into_iter().map(as_text).collect()
}

pub(crate) fn object_of(fields: &[(String, String)]) -> Vec<u8> {
    let mut json = Vec::new();
    let members = fields.iter().map(|(name, value)| (name, value));
    serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut json), members)
        .expect("strings always serialize");
    json
}

pub(super) fn read_encoding(value: &[u8]) -> Result<Encoding, String> {
    match &value.trim_ascii().to_ascii_lowercase()[..] {
        b"json" => Ok(Encoding::Json),
        b"msgpack" | b"messagepack" => Ok(Encoding::Msgpack),
        _ => Err(format!("{} is neither json nor msgpack", quoted(value))),
    }
}

pub(super) fn read_positive_duration(text: &str) -> Result<Duration, String> {
    positive(parse_duration(text)?)
}

pub(super) fn read_timeout(text: &str) -> Result<Duration, String> {
    positive(parse_timeout(text)?)
}

fn positive(duration: Duration) -> Result<Duration, String> {
    if duration.is_zero() {
        return Err("must be more than 0; leave the field out for the default".to_owned());
    }
    Ok(duration)
}

pub(super) fn read_flag(value: &[u8]) -> Result<bool, String> {
    match &value.to_ascii_lowercase()[..] {
        b"true" | b"1" => Ok(true),
        b"false" | b"0" => Ok(false),
        _ => Err(format!("{} is neither true nor false", quoted(value))),
    }
}

pub(super) fn read_count(text: &str) -> Result<u32, String> {
    let count = parse_whole(text).ok().filter(|count| *count > 0);
    count.ok_or_else(|| format!("{} is not a whole number from 1 up", quoted(text.as_bytes())))
}
