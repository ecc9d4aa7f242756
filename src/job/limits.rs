//! Fleet-wide limits on a queue. They serialize to the JSON that the scripts read.

use std::fmt;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::name::{Queue, check_name};
use super::on_dead::OnDead;
use super::rate::NOT_ZERO;
use super::rate::Rate;
use crate::error::{Error, Result};
use crate::format::time::{millis, show};

const MAX_SHARING: usize = 32;
pub(crate) const ORDERED_IS_SERIAL: &str = "must be 1, since the queue is ordered";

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
    /// How fast the jobs of each `key` start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_key_rate: Option<Rate>,
    /// Whether a key's jobs run one at a time, and one that is retrying or snoozed keeps its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ordered: bool,
    /// Whether a dead job keeps its place too, until it is retried or purged.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub block_on_dead: bool,
    /// Whether waiting jobs are sorted by priority from the first one on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub priorities: bool,
    /// What back-pressure and the breaker pause.
    #[serde(skip_serializing_if = "Hold::is_default")]
    pub hold: Hold,
    /// A key whose jobs have only failed for so many milliseconds is disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_after_ms: Option<u64>,
    /// The job that is added when a key is disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disabled: Option<OnDead>,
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

/// What is paused when an upstream is busy or down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema, schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Hold {
    /// Back-pressure from an http or poll handler pauses the jobs that call the same upstream: those of the key for
    /// a customer's URL, and otherwise those of the handler. Anything else pauses the whole queue.
    #[default]
    Upstream,
    /// The whole queue.
    Queue,
    /// Only the job's `key`.
    Key,
}

impl Hold {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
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
            self.per_key_rate.map(|rate| format!("rate {rate} per key")),
            self.ordered.then(|| "ordered".to_owned()),
            self.block_on_dead.then(|| "a dead job blocks its key".to_owned()),
            self.priorities.then(|| "priorities".to_owned()),
            self.breaker.map(|breaker| format!("breaker at {breaker}")),
            (self.hold == Hold::Key).then(|| "holds per key".to_owned()),
            self.disable_after_ms
                .map(|ms| format!("keys disabled after {}", show(Duration::from_millis(ms)))),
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

    /// Lets the jobs of each `key` start no faster than this.
    pub fn per_key_rate(self, rate: Rate) -> Self {
        Self { per_key_rate: Some(rate), ..self }
    }

    /// Runs each key's jobs one at a time, in their order, through retries, snoozes and crashes.
    pub fn ordered(self, ordered: bool) -> Self {
        Self { ordered, ..self }
    }

    /// On an ordered queue, makes a dead job block its key until it is retried or purged.
    pub fn block_on_dead(self, block_on_dead: bool) -> Self {
        Self { block_on_dead, ..self }
    }

    /// Sorts waiting jobs by [priority](crate::NewJob::priority) from the first one on. Otherwise the queue starts
    /// to sort when it first sees a priority.
    pub fn priorities(self, priorities: bool) -> Self {
        Self { priorities, ..self }
    }

    /// Chooses what back-pressure and the breaker pause.
    pub fn hold(self, hold: Hold) -> Self {
        Self { hold, ..self }
    }

    /// Disables a key whose jobs have failed for this long, with no success between.
    pub fn disable_after(self, time: Duration) -> Self {
        Self { disable_after_ms: Some(millis(time)), ..self }
    }

    /// Adds this job when a key is disabled. Its payload has the `queue`, the `key` and the `reason`.
    pub fn on_disabled(self, job: OnDead) -> Self {
        Self { on_disabled: Some(job), ..self }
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
        let shared = changes.into_iter().map(|change| (change.name(), change.fault()));
        let is_parallel = self.per_key.is_some_and(|most| most > 1);
        let own = [
            ("per_key_rate", self.per_key_rate.and_then(Rate::fault)),
            ("per_key", (self.ordered && is_parallel).then_some(ORDERED_IS_SERIAL)),
            (
                "block_on_dead",
                (self.block_on_dead && !self.ordered).then_some("needs ordered = true"),
            ),
            ("disable_after", (self.disable_after_ms == Some(0)).then_some("must be more than 0")),
        ];
        let fault = shared.chain(own).find_map(|(name, why)| Some((name, why?.to_owned())));
        fault.or_else(|| {
            Some(("on_disabled", self.on_disabled.as_ref()?.check().err()?.to_string()))
        })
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

    /// As a JSON object, by their names.
    pub(crate) fn to_stored(changes: &[Self]) -> String {
        let member = |change: &Self| (change.name(), json!(change)[change.name()].take());
        Value::from_iter(changes.iter().map(member)).to_string()
    }

    /// One that a later version added is not shown, and still applies.
    pub(crate) fn from_stored(stored: Map<String, Value>) -> Vec<Self> {
        let read =
            |(name, value): (String, Value)| serde_json::from_value(json!({ name: value })).ok();
        stored.into_iter().filter_map(read).collect()
    }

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
