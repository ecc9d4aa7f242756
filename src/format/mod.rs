//! Reading and writing text, numbers, times, JSON and MessagePack. Nothing here knows of jobs.

pub(crate) mod encode;
#[cfg(feature = "cli")]
pub(crate) mod json;
pub(crate) mod msgpack;
pub(crate) mod number;
pub(crate) mod text;
pub(crate) mod time;
