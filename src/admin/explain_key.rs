//! Why a job is held behind its key.

use super::Reason;
use crate::format::time::roughly;
use crate::job::limits::Override;
use crate::store::keys::control::KeyInfo;
use crate::store::limits::flow::QueueInfo;

pub(super) fn why_held(queue: &QueueInfo, info: &KeyInfo) -> (Reason, String) {
    let (name, key) = (&queue.name, &info.key);
    let limits = info.limits(&queue.limits);
    let limits = if limits.ordered { limits.with(Override::PerKey(Some(1))) } else { limits };
    let (reason, cause) = match (&info.disabled, &info.blocked_by, limits.rate) {
        (Some(why), ..) => (
            Reason::KeyDisabled,
            format!("is disabled until `ackline key resume`, for this reason: {why}"),
        ),
        _ if info.paused => {
            (Reason::KeyPaused, "is paused, until `ackline key resume`.".to_owned())
        }
        (_, Some(job), _) if info.blocked_by_dead => (
            Reason::KeyBlocked,
            format!(
                "is blocked by a dead job, until `ackline dead retry {name} {job}` or a purge."
            ),
        ),
        _ if info.throttled_ms > 0 => (
            Reason::Throttled,
            format!(
                "is throttled for another {}, because its API asked for a pause.",
                roughly(info.throttled_ms)
            ),
        ),
        _ if info.breaker_open => (
            Reason::Breaker,
            "has an open circuit breaker, because its jobs keep failing.".to_owned(),
        ),
        (_, Some(job), _) => {
            (Reason::Key, format!("is ordered, and its job {job} is waiting for a retry."))
        }
        (.., Some(rate)) if limits.per_key.is_none_or(|most| info.active < most.into()) => {
            (Reason::Rate, format!("starts jobs at a rate of {rate}."))
        }
        _ => {
            let most = limits.per_key.map(|most| format!(", of which {most} may run at once"));
            let most = most.unwrap_or_default();
            return (
                Reason::Key,
                format!("It waits behind other jobs with the key {key:?}{most}."),
            );
        }
    };
    (reason, format!("Its key {key:?} {cause}"))
}
