//! The states of a job.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a job stands. The same words appear in Redis, the CLI and the logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// Its `delay` or `run_at` has not come yet.
    Scheduled,
    /// It starts when a worker has a free slot.
    Waiting,
    /// It waits behind other jobs with the same `key`, or for its batch.
    Held,
    /// A worker holds its lease.
    Running,
    /// It failed or snoozed, and waits for its next attempt.
    Retrying,
    /// Its handler finished it.
    Succeeded,
    /// It cannot succeed, and is kept among the dead jobs.
    Dead,
    /// An operator stopped it.
    Cancelled,
    /// Its `expires_in` passed before it could start.
    Expired,
    /// It is a workflow that waits for its children, a signal or a timer.
    Suspended,
}

/// The states whose jobs a list or an action is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum States {
    /// Every state.
    All,
    /// The jobs that have ended in any way, and still have their outcome.
    Finished,
    /// One state.
    Only(State),
}

impl From<State> for States {
    fn from(state: State) -> Self {
        Self::Only(state)
    }
}

impl fmt::Display for States {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::All => "all",
            Self::Finished => "finished",
            Self::Only(state) => state.as_str(),
        })
    }
}

impl std::str::FromStr for States {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        match name {
            "all" => Ok(Self::All),
            "finished" => Ok(Self::Finished),
            _ => name.parse().map(Self::Only).map_err(|error| {
                crate::Error::invalid(format!(
                    "{error}, and finished stands for all that have ended"
                ))
            }),
        }
    }
}

impl State {
    pub(crate) const ALL: [Self; 10] = [
        Self::Waiting,
        Self::Running,
        Self::Scheduled,
        Self::Retrying,
        Self::Held,
        Self::Suspended,
        Self::Dead,
        Self::Succeeded,
        Self::Cancelled,
        Self::Expired,
    ];

    /// Whether the job has ended.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Dead | Self::Cancelled | Self::Expired)
    }

    /// The state's name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Waiting => "waiting",
            Self::Held => "held",
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Retrying => "retrying",
            Self::Succeeded => "succeeded",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for State {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == name).ok_or_else(|| {
            crate::Error::invalid(format!(
                "the states are {}",
                Self::ALL.map(Self::as_str).join(", ")
            ))
        })
    }
}
