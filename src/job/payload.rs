//! A job's bytes and their encoding.

use std::borrow::Cow;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::verdict::{Failure, FailureKind};
use crate::format::msgpack::{self, MAX_DEPTH};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Json,
    Msgpack,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Payload {
    pub bytes: Vec<u8>,
    pub encoding: Option<Encoding>,
}

/// Checks a payload that a person has typed. What starts like JSON has to be JSON.
#[cfg(feature = "cli")]
pub(crate) fn typed_payload(text: &str) -> crate::Result<String> {
    // Browsers send every line break as CRLF.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.trim().starts_with(['{', '['])
        && let Err(why) = serde_json::from_str::<serde::de::IgnoredAny>(&text)
    {
        return Err(crate::Error::invalid(format!(
            "the payload starts like JSON, but is not: {why}"
        )));
    }
    Ok(text)
}

impl Payload {
    /// As a member of the job that `on_dead` adds, unless it is over 256 KiB.
    pub fn for_on_dead(&self) -> Option<String> {
        (self.bytes.len() <= 256 << 10).then(|| self.as_member())
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        match self.encoding {
            Some(Encoding::Msgpack) => T::deserialize(&mut self.msgpack()).map_err(|error| {
                format!("payload: not the MessagePack that was expected: {error}")
            }),
            _ => serde_json::from_slice(&self.bytes)
                .map_err(|error| format!("payload: not the JSON that was expected: {error}")),
        }
    }

    /// Like [`Payload::decode`], for a job that is to run. What its type does not know yet may come from a
    /// newer producer, and is left to a newer worker.
    pub fn decode_for_handler<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        self.decode().map_err(|why| {
            let is_new = ["expected: unknown field `", "expected: unknown variant `"]
                .iter()
                .any(|serdes_words| why.contains(serdes_words));
            Failure::new(if is_new { FailureKind::Declined } else { FailureKind::Permanent }, why)
        })
    }

    /// The bytes for a handler outside Rust: MessagePack becomes JSON, and the rest is untouched.
    pub fn for_outside(&self) -> Result<Cow<'_, [u8]>, String> {
        if self.encoding != Some(Encoding::Msgpack) {
            return Ok(Cow::Borrowed(&self.bytes));
        }
        msgpack::to_json(&self.bytes)
            .map(Cow::Owned)
            .map_err(|why| format!("payload: not MessagePack that JSON can express: {why}"))
    }

    /// The member `payload` of a JSON object, or `payload_base64` if it is not JSON.
    pub fn as_member(&self) -> String {
        let bytes = self.for_outside().unwrap_or(Cow::Borrowed(&self.bytes));
        match serde_json::from_slice::<&RawValue>(&bytes) {
            Ok(json) => format!(r#""payload":{json}"#),
            Err(_) => format!(r#""payload_base64":"{}""#, BASE64_STANDARD.encode(&bytes)),
        }
    }

    fn msgpack(&self) -> rmp_serde::Deserializer<rmp_serde::decode::ReadRefReader<'_, [u8]>> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(&self.bytes[..]);
        reader.set_max_depth(MAX_DEPTH);
        reader
    }
}
