//! Names and ids, and the rules for each.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::text::quoted;

const MAX_NAME: usize = 128;
const MAX_LABEL: usize = 256;

/// The id that Redis gave a stream entry: when it was added, and its place in that millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EntryId {
    pub ms: u64,
    pub seq: u64,
}

impl EntryId {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (ms, seq) = str::from_utf8(text).ok()?.split_once('-')?;
        let number = |digits: &str| digits.parse().ok().filter(|_| !digits.starts_with('+'));
        Some(Self { ms: number(ms)?, seq: number(seq)? })
    }

    /// Several times faster than formatting, which counts since it is done twice for every job.
    pub fn with_text<T>(self, take: impl FnOnce(&str) -> T) -> T {
        let (mut text, mut length) = ([0; 41], 0);
        for part in [itoa::Buffer::new().format(self.ms), "-", itoa::Buffer::new().format(self.seq)]
        {
            text[length..length + part.len()].copy_from_slice(part.as_bytes());
            length += part.len();
        }
        take(str::from_utf8(&text[..length]).expect("digits are text"))
    }
}

impl Serialize for EntryId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_text(|text| serializer.serialize_str(text))
    }
}

impl<'de> Deserialize<'de> for EntryId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(deserializer)?;
        Self::parse(text.as_bytes()).ok_or_else(|| serde::de::Error::custom("not an entry id"))
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.write_str(text))
    }
}

/// A checked queue name, safe to put in a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema), schemars(inline, description = ""))]
#[serde(try_from = "String")]
pub(crate) struct Queue(String);

impl Queue {
    pub fn new(name: &str) -> Result<Self> {
        check_name("queue name", name)?;
        Ok(Self(name.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Queue {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::new(&name)
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Checks a name that becomes part of a key. `what` says what it names.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} is not a valid {what}: use 1 to {MAX_NAME} of A-Z a-z 0-9 _ . -",
        quoted(name.as_bytes())
    )))
}

/// Reads a short text that ends up in logs, headers and variables: an id, type or key.
///
/// `label.lua` must accept exactly the same values.
pub(crate) fn label(value: &[u8]) -> Result<&str, String> {
    if value.is_empty() || value.len() > MAX_LABEL {
        return Err(format!("is {} bytes long, and must be 1 to {MAX_LABEL}", value.len()));
    }
    match str::from_utf8(value) {
        Ok(text) if text.chars().any(char::is_control) => {
            Err(format!("{} holds a control character", quoted(value)))
        }
        Ok(text) => Ok(text),
        Err(_) => Err("is not valid UTF-8".to_owned()),
    }
}

/// Reads a job id that a producer chose.
pub(crate) fn job_id(value: &[u8]) -> Result<&str, String> {
    let id = label(value)?;
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match id.split_once('-') {
        Some((ms, seq)) if ms.len() == 13 && digits(ms) && digits(seq) => Err(format!(
            "{} is shaped like a stream entry id, and those name the jobs that have no id",
            quoted(value)
        )),
        _ => Ok(id),
    }
}
