//! Values that flags, variables and the config file all spell the same way.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{self, Deserialize, Deserializer};

use crate::format::number::parse_whole;
pub(crate) use crate::format::time::Span;
use crate::format::time::text_or_number;
use crate::handler::http::shapes::TextOrNumber;

/// A number of bytes: `1048576`, `1MiB` or `500 kB`.
#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(with = "TextOrNumber")]
pub(crate) struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_unit = || text.trim().parse::<bytesize::ByteSize>().ok()?.0.try_into().ok();
        let bytes = parse_whole(text).ok().or_else(with_unit);
        bytes.map(Self).ok_or_else(|| format!("{text:?} is not a size such as 4096, 500kB or 8MiB"))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text_or_number(deserializer, "a size such as \"8MiB\"")?.parse().map_err(de::Error::custom)
    }
}

/// A list of durations. A flag or a variable has commas between them.
#[derive(Clone, Debug, serde::Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Delays(pub Vec<Span>);

impl FromStr for Delays {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

/// `NAME` or `NAME:WEIGHT`.
#[derive(Clone, Debug, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct QueueChoice(pub String, pub Option<u32>);

impl FromStr for QueueChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, weight) = text
            .trim()
            .split_once(':')
            .map_or((text.trim(), None), |(name, weight)| (name, Some(weight)));
        let weight = weight.map(str::parse::<std::num::NonZeroU32>).transpose();
        let weight = weight.map_err(|_| "a queue is NAME or NAME:WEIGHT, with a weight from 1 up. Give the name, not the Redis key")?;
        crate::job::name::Queue::new(name).map_err(|error| error.to_string())?;
        Ok(Self(name.to_owned(), weight.map(Into::into)))
    }
}

impl TryFrom<String> for QueueChoice {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// `HOST:PORT`, or `:PORT` for every address of the machine.
#[derive(Clone, Copy, Debug, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Address(pub std::net::SocketAddr);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let full = if text.starts_with(':') {
            format!("[::]{text}")
        } else {
            text.replace("localhost:", "127.0.0.1:")
        };
        full.parse()
            .map(Self)
            .map_err(|_| format!("{text:?} is not an address such as 127.0.0.1:8080 or :8080"))
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
