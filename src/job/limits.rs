//! Fleet-wide limits on a queue. They serialize to the JSON that the scripts read.

use std::fmt;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::name::{Queue, check_name};
use super::on_dead::OnDead;
use super::rate::Rate;
use super::time::{millis, show};
use crate::error::{Error, Result};

const MAX_SHARING: usize = 32;
pub(super) const NOT_ZERO: &str = "must be 1 or more; to start nothing, pause the queue";

/// What a queue's workers may do, all of them together.
///
/// ```
/// let limits = ackline::Limits::new().limit(50).rate("100/s".parse()?).per_key(5);
/// # Ok::<(), ackline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct Limits {
    /// The most jobs that run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// How fast jobs start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// The most jobs with the same `key` that run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_key: Option<u32>,
    /// Holds the queue while its upstream is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaker: Option<Breaker>,
    /// The limit that it shares with other queues. [`Worker::shared_limit`](crate::Worker::shared_limit)
    /// declares it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<SharedLimit>,
    /// The job that is added when one of the queue's jobs dies. [`Worker::on_dead`](crate::Worker::on_dead)
    /// declares it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_dead: Option<OnDead>,
}

/// After so many failed attempts in a row, the queue is held for a cooldown and then tries one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Breaker {
    failures: u32,
    cooldown_ms: u64,
}

/// One limit on the running jobs of several queues together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SharedLimit {
    /// Its name.
    pub name: String,
    /// The most jobs that run at once.
    pub limit: u32,
    /// The queues.
    pub queues: Vec<String>,
}

/// A change to one of a queue's limits at run time. `None` lifts that limit.
///
/// ```no_run
/// # async fn example(admin: ackline::Admin) -> ackline::Result<()> {
/// use ackline::Override;
///
/// admin.override_limits("emails", &[Override::Limit(Some(20)), Override::Rate(None)]).await
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Override {
    /// Replaces [`Limits::limit`].
    Limit(Option<u32>),
    /// Replaces [`Limits::rate`].
    Rate(Option<Rate>),
    /// Replaces [`Limits::per_key`].
    PerKey(Option<u32>),
    /// Replaces [`Limits::breaker`].
    Breaker(Option<Breaker>),
    /// Replaces the number of [`Limits::shared`], for all the queues that share it.
    SharedLimit(Option<u32>),
}

/// Such as "limit 50; rate 100/s", or "none".
impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.limit.map(|limit| format!("limit {limit}")),
            self.shared
                .as_ref()
                .map(|shared| format!("{} shared as {}", shared.limit, shared.name)),
            self.rate.map(|rate| format!("rate {rate}")),
            self.per_key.map(|limit| format!("{limit} per key")),
            self.breaker.map(|breaker| format!("breaker at {breaker}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        f.pad(&if parts.is_empty() { "none".to_owned() } else { parts.join("; ") })
    }
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets at most this many jobs run at once.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Lets jobs start no faster than this.
    pub fn rate(self, rate: Rate) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// Lets at most this many jobs with the same `key` run at once.
    pub fn per_key(self, limit: u32) -> Self {
        Self { per_key: Some(limit), ..self }
    }

    /// Holds the queue while its upstream is down.
    pub fn breaker(self, breaker: Breaker) -> Self {
        Self { breaker: Some(breaker), ..self }
    }

    pub(crate) fn most_running(&self) -> Option<u32> {
        self.limit.into_iter().chain(self.shared.as_ref().map(|shared| shared.limit)).min()
    }

    pub(crate) fn with(mut self, change: Override) -> Self {
        match change {
            Override::Limit(limit) => self.limit = limit,
            Override::Rate(rate) => self.rate = rate,
            Override::PerKey(limit) => self.per_key = limit,
            Override::Breaker(breaker) => self.breaker = breaker,
            Override::SharedLimit(limit) => {
                self.shared =
                    self.shared.zip(limit).map(|(shared, limit)| SharedLimit { limit, ..shared });
            }
        }
        self
    }

    /// The first setting that makes no sense, and why.
    pub(crate) fn fault(&self) -> Option<(&'static str, String)> {
        let changes = [
            Override::Limit(self.limit),
            Override::Rate(self.rate),
            Override::PerKey(self.per_key),
            Override::Breaker(self.breaker),
        ];
        changes.into_iter().find_map(|change| Some((change.name(), change.fault()?.to_owned())))
    }
}

impl Override {
    pub(crate) const ALL: [Self; 5] = [
        Self::Limit(None),
        Self::Rate(None),
        Self::PerKey(None),
        Self::Breaker(None),
        Self::SharedLimit(None),
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Limit(_) => "limit",
            Self::Rate(_) => "rate",
            Self::PerKey(_) => "per_key",
            Self::Breaker(_) => "breaker",
            Self::SharedLimit(_) => "shared_limit",
        }
    }

    pub(crate) fn fault(self) -> Option<&'static str> {
        match self {
            Self::Limit(Some(0)) | Self::PerKey(Some(0)) | Self::SharedLimit(Some(0)) => {
                Some(NOT_ZERO)
            }
            Self::Rate(rate) => rate?.fault(),
            Self::Breaker(Some(Breaker { failures: 0, .. })) => Some("failures must be 1 or more"),
            Self::Breaker(Some(Breaker { cooldown_ms: 0, .. })) => {
                Some("the cooldown must be more than 0")
            }
            _ => None,
        }
    }
}

impl Breaker {
    /// Opens after this many failed attempts in a row, and tries one job after each `cooldown`.
    pub fn new(failures: u32, cooldown: Duration) -> Self {
        Self { failures, cooldown_ms: millis(cooldown) }
    }

    /// The failed attempts in a row that open it.
    pub fn failures(self) -> u32 {
        self.failures
    }

    /// The wait before each job that it tries.
    pub fn cooldown(self) -> Duration {
        Duration::from_millis(self.cooldown_ms)
    }
}

impl fmt::Display for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} failures, cooldown {}",
            self.failures,
            show(Duration::from_millis(self.cooldown_ms))
        )
    }
}

impl SharedLimit {
    /// Lets at most `limit` jobs run at once on all of `queues` together.
    pub fn new(
        name: impl Into<String>,
        limit: u32,
        queues: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let mut queues: Vec<String> = queues.into_iter().map(Into::into).collect();
        queues.sort_unstable();
        queues.dedup();
        Self { name: name.into(), limit, queues }
    }

    pub(crate) fn check(&self) -> Result<Vec<Queue>> {
        check_name("name for a limit", &self.name)?;
        if let Some(why) = Override::SharedLimit(Some(self.limit)).fault() {
            return Err(Error::invalid(format!("the limit {why}")));
        }
        if !(1..=MAX_SHARING).contains(&self.queues.len()) {
            return Err(Error::invalid(format!("a limit is shared by 1 to {MAX_SHARING} queues")));
        }
        self.queues.iter().map(|queue| Queue::new(queue)).collect()
    }
}
