//! A workflow's job and journal as one document, which a test can replay.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::children::Child;
use super::journal::Journal;
use crate::job::entry::RawEntry;
use crate::job::name::Queue;
use crate::job::parent::Slot;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bytes {
    Text(String),
    Binary { base64: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Export {
    ackline_journal: u32,
    queue: Queue,
    entry_id: String,
    fields: Vec<(String, Bytes)>,
    journal: BTreeMap<String, String>,
    /// The outcomes of its children, by their slots.
    children: BTreeMap<String, String>,
}

impl Export {
    pub fn new(
        queue: Queue,
        entry: RawEntry,
        journal: Journal,
        children: Vec<(Slot, Child)>,
    ) -> Self {
        let field = |(name, value): (Vec<u8>, Vec<u8>)| {
            let binary = |error: std::string::FromUtf8Error| Bytes::Binary {
                base64: BASE64_STANDARD.encode(error.as_bytes()),
            };
            (
                String::from_utf8_lossy(&name).into_owned(),
                String::from_utf8(value).map_or_else(binary, Bytes::Text),
            )
        };
        Self {
            ackline_journal: FORMAT,
            queue,
            entry_id: entry.origin().to_string(),
            fields: entry.fields.into_iter().map(field).collect(),
            journal: journal.fields.into_iter().collect(),
            children: children
                .into_iter()
                .map(|(slot, child)| (slot.to_string(), child.to_string()))
                .collect(),
        }
    }
}

#[cfg(any(feature = "cli", feature = "testing"))]
impl Export {
    pub fn parse(json: &str) -> crate::Result<Self> {
        let refused = |why: &dyn std::fmt::Display| {
            crate::Error::invalid(format!("this is not what `ackline job export` writes: {why}"))
        };
        match serde_json::from_str::<Self>(json.trim_start_matches('\u{feff}')) {
            Ok(export) if export.ackline_journal == FORMAT => Ok(export),
            Ok(_) => Err(refused(&"it is from a later version")),
            Err(error) => Err(refused(&error)),
        }
    }

    pub fn into_parts(self) -> crate::Result<(Queue, RawEntry, Journal, BTreeMap<Slot, Child>)> {
        let damaged = || crate::Error::invalid("the exported journal is damaged");
        let field = |(name, value): (String, Bytes)| match value {
            Bytes::Text(text) => Some((name.into(), text.into())),
            Bytes::Binary { base64 } => Some((name.into(), BASE64_STANDARD.decode(base64).ok()?)),
        };
        let child =
            |(slot, value): (String, String)| Some((Slot::parse(&slot)?, Child::parse(&value)));
        let entry = RawEntry {
            id: crate::job::name::EntryId::parse(self.entry_id.as_bytes()).ok_or_else(damaged)?,
            fields: self
                .fields
                .into_iter()
                .map(field)
                .collect::<Option<_>>()
                .ok_or_else(damaged)?,
            withheld: None,
        };
        let children =
            self.children.into_iter().map(child).collect::<Option<_>>().ok_or_else(damaged)?;
        Ok((
            self.queue,
            entry,
            Journal { fields: self.journal.into_iter().collect(), bytes: 0 },
            children,
        ))
    }
}
