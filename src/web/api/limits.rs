//! Changes to limits, as requests write them.

use std::num::NonZeroU32;

use serde::Deserialize;
use utoipa::ToSchema;

use super::json::present;
use super::problem::{Problem, Reply};
use crate::format::time::Span;
use crate::{Breaker, Override, Rate};

/// Limits to override. `null` lifts one, and one that is left out stays as it is.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LimitChanges {
    /// The most jobs that run at once.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    limit: Option<Option<u32>>,
    /// How fast jobs start.
    #[serde(default, deserialize_with = "present")]
    #[schema(example = "100/s")]
    rate: Option<Option<String>>,
    /// How many may start together under that rate.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    burst: Option<NonZeroU32>,
    /// The most jobs with the same key that run at once.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    per_key: Option<Option<u32>>,
    /// The limit that the queue shares with others.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    shared_limit: Option<Option<u32>>,
    #[serde(default, deserialize_with = "present")]
    breaker: Option<Option<BreakerChange>>,
}

/// Holds the queue after so many failed attempts in a row.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BreakerChange {
    #[schema(value_type = i64, minimum = 1, maximum = 4_294_967_295_u32)]
    failures: u32,
    #[schema(value_type = String, example = "30s")]
    cooldown: Span,
}

impl LimitChanges {
    pub fn overrides(self) -> Reply<Vec<Override>> {
        let rate =
            self.rate.map(|rate| rate.as_deref().map(str::parse::<Rate>).transpose()).transpose();
        let rate = rate.map_err(|why| Problem::invalid("rate", why))?;
        if self.burst.is_some() && rate.flatten().is_none() {
            return Err(Problem::invalid("burst", "needs a rate"));
        }
        let changes = [
            self.limit.map(Override::Limit),
            rate.map(|rate| {
                Override::Rate(
                    rate.map(|rate| self.burst.map(u32::from).into_iter().fold(rate, Rate::burst)),
                )
            }),
            self.per_key.map(Override::PerKey),
            self.shared_limit.map(Override::SharedLimit),
            self.breaker.map(|breaker| {
                Override::Breaker(breaker.map(|new| Breaker::new(new.failures, new.cooldown.0)))
            }),
        ];
        let checked = |change: Override| {
            change.fault().map_or(Ok(change), |why| Err(Problem::invalid(change.name(), why)))
        };
        changes.into_iter().flatten().map(checked).collect()
    }
}

/// A key's own limits. `null` lifts one, and one that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyLimitChanges {
    /// The key's concurrency limit.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    per_key: Option<Option<u32>>,
    /// How fast its jobs start.
    #[serde(default, deserialize_with = "present")]
    #[schema(example = "10/s")]
    rate: Option<Option<String>>,
    /// How many may start together under that rate.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 4_294_967_295_u32)]
    burst: Option<NonZeroU32>,
}

impl KeyLimitChanges {
    pub fn overrides(self) -> Reply<Vec<Override>> {
        let Self { per_key, rate, burst } = self;
        LimitChanges { per_key, rate, burst, ..LimitChanges::default() }.overrides()
    }
}
