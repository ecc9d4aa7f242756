//! A task that an API has accepted, as the reply to its submit describes it.

use serde::{Deserialize, Serialize};

use super::reply::Reply;
use crate::format::json;
use crate::job::verdict::Failure;

const MAX_TICKET: usize = 4096;

pub(super) enum TicketPlace {
    /// A path into the JSON.
    Body(String),
    Headers(Vec<String>),
}

/// It is saved as a job's checkpoint.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Task {
    Ticket(String),
    /// With the submit's `Location`, where the result will be.
    Located {
        ticket: String,
        location: String,
    },
}

impl Task {
    pub fn ticket(&self) -> &str {
        let (Self::Ticket(ticket) | Self::Located { ticket, .. }) = self;
        ticket
    }

    pub fn location(&self) -> Option<&str> {
        if let Self::Located { location, .. } = self { Some(location) } else { None }
    }
}

impl TicketPlace {
    /// A failure is permanent. The API may have taken the task, and every retry would buy it again.
    pub fn read(&self, reply: &Reply, keeps_location: bool) -> Result<Task, Failure> {
        let ticket = match self {
            Self::Body(path) => {
                reply.json().and_then(|body| json::member(body, path)).and_then(json::scalar)
            }
            Self::Headers(names) => names
                .iter()
                .find_map(|name| Some(reply.headers.get(name)?.to_str().ok()?.trim().to_owned())),
        };
        let ticket = ticket.filter(|ticket| (1..=MAX_TICKET).contains(&ticket.len())).ok_or_else(|| {
            let place = match self {
                Self::Body(path) => format!("{path:?}"),
                Self::Headers(names) => format!("a {} header", names.join(" or ")),
            };
            Failure::permanent(format!(
                "the submit's reply has no ticket in {place}: {}. If such a reply is the result, give it a rule with then = \"finished\"",
                reply.describe()
            ))
        })?;
        let location =
            reply.location.as_ref().filter(|location| keeps_location && **location != ticket);
        Ok(match location.and_then(|location| reply.url.join(location).ok()) {
            Some(location) => Task::Located { ticket, location: location.into() },
            None => Task::Ticket(ticket),
        })
    }
}
