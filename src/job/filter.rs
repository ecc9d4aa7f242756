//! Which jobs an operator means.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Serialize;

use super::name::{self, EntryId};
use super::search::folded;
use super::tags::check_tag;
use crate::error::{Error, Result};
use crate::format::time::millis;

const MAX_TEXT: usize = 1024;

/// Narrows a list of jobs, or an action on many. An empty value is refused, since it would match every job.
///
/// ```
/// let filter = ackline::Filter::new().job_type("welcome").key("acme");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter(pub(crate) Conditions);

/// The scripts act on those that are serialized. The others are checked in `search.rs`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Conditions {
    pub having: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to: Option<String>,
    /// Only jobs that have died after this entry of the dead ones.
    #[serde(skip)]
    pub died_after: Option<EntryId>,
    #[serde(skip)]
    pub tags: Vec<String>,
    /// In lower case.
    #[serde(skip)]
    pub text: Option<String>,
    #[serde(skip)]
    pub since: Option<u64>,
    #[serde(skip)]
    pub until: Option<u64>,
    /// Payloads are neither searched nor shown.
    #[serde(skip)]
    pub hides_payloads: bool,
}

impl Conditions {
    /// Whether a script cannot tell by itself which dead jobs match.
    pub fn needs_contents(&self) -> bool {
        !self.tags.is_empty() || self.text.is_some() || self.since.or(self.until).is_some()
    }

    pub fn is_narrow(&self) -> bool {
        self.needs_contents() || !self.having.is_empty() || self.group.is_some()
    }
}

fn unix_ms(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

impl Filter {
    /// Matches every job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only jobs with this `type`.
    pub fn job_type(self, name: impl Into<String>) -> Self {
        self.having("type", name.into())
    }

    /// Only jobs with this `key`.
    pub fn key(self, key: impl Into<String>) -> Self {
        self.having("key", key.into())
    }

    /// Only jobs with this tag, and with any that were given before.
    pub fn tag(mut self, tag: impl AsRef<str>) -> Self {
        self.0.tags.push(tag.as_ref().trim_ascii().to_owned());
        self
    }

    /// Only jobs that have this text, in any letter case, in their payload, id, tags, other fields or errors.
    pub fn search(mut self, text: impl AsRef<str>) -> Self {
        self.0.text = Some(folded(text.as_ref().trim()));
        self
    }

    /// Only jobs that were added, have failed or have ended at or after this time.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.0.since = Some(unix_ms(time));
        self
    }

    /// Only jobs that were added at or before this time.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.0.until = Some(unix_ms(time));
        self
    }

    /// Only dead and retrying jobs in the [group of errors](crate::FailureGroup) with this id.
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.0.group = Some(id.into());
        self
    }

    /// Only jobs that were dead at the time of a [`DeadCount`](crate::DeadCount).
    pub fn up_to(mut self, mark: impl Into<String>) -> Self {
        self.0.up_to = Some(mark.into());
        self
    }

    pub(crate) fn having(mut self, name: &'static str, value: String) -> Self {
        self.0.having.insert(name, value);
        self
    }

    pub(crate) fn check(&self) -> Result<&Conditions> {
        let Conditions { having, group, up_to, tags, text, since, until, .. } = &self.0;
        for tag in tags {
            check_tag(tag).map_err(|why| Error::invalid(format!("the tag {why}")))?;
        }
        if text.as_ref().is_some_and(|text| !(1..=MAX_TEXT).contains(&text.len())) {
            return Err(Error::invalid(format!(
                "the text to search for must be 1 to {MAX_TEXT} bytes long"
            )));
        }
        if since.zip(*until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("since is later than until"));
        }
        for (field, value) in having {
            name::label(value.as_bytes())
                .map_err(|why| Error::invalid(format!("the {field} {why}")))?;
        }
        if group
            .as_ref()
            .is_some_and(|id| id.len() != 12 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            return Err(Error::invalid(
                "a group's id is 12 hex digits, as the list of groups gives it",
            ));
        }
        if up_to.as_ref().is_some_and(|mark| EntryId::parse(mark.as_bytes()).is_none()) {
            return Err(Error::invalid("up_to must come from a count of dead jobs"));
        }
        Ok(&self.0)
    }
}
