//! Which jobs an operator means.

use std::collections::BTreeMap;

use serde::Serialize;

use super::name::{self, EntryId};
use crate::error::{Error, Result};

/// Narrows a list of jobs, or an action on dead jobs. An empty value is refused, since it would match every job.
///
/// ```
/// let filter = ackline::Filter::new().job_type("welcome").key("acme");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter(pub(crate) Conditions);

/// In the form that the scripts take.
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

    /// Only dead jobs in the [`DeadGroup`](crate::DeadGroup) with this id.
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
        let Conditions { having, group, up_to, .. } = &self.0;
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
