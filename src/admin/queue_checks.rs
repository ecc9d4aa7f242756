//! What the doctor looks for in one queue.

use std::time::Duration;

use super::explain::OVERDUE_MS;
use super::{Finding, QueueInfo, Stats};
use crate::format::text::{jobs, thousands};
use crate::format::time::roughly;

/// An autoscaler may take this long to start a queue's first worker.
const WORKER_START_MS: u64 = 60_000;
/// How long trimming, or a step of the clock, is reported.
const REMEMBERED_MS: u64 = 86_400_000;
pub(super) const LATELY: Duration = Duration::from_mins(10);
/// The shipped alert has the same share.
const HIGH_FAILURE_RATE: f64 = 0.25;
const MIN_FAILURES: u64 = 10;

pub(super) fn no_workers(queue: &QueueInfo) -> Option<Finding> {
    let (name, work) = (&queue.name, queue.counts.waiting + queue.counts.running);
    if queue.paused && work > 0 {
        let message = format!("Queue {name} has {}, and is paused.", jobs(work));
        return Some(Finding::warning(
            "workers",
            message,
            format!("Run `ackline queue resume {name}`."),
        ));
    }
    let finding = Finding::warning(
        "workers",
        format!("Queue {name} has {}, and no live worker.", jobs(work)),
        format!("Start `ackline worker --queue {name}`, or look at its autoscaler."),
    );
    (work > 0 && queue.workers == 0)
        .then(|| finding.grave_if(queue.oldest_waiting_ms > WORKER_START_MS))
}

pub(super) fn overdue(queue: &QueueInfo) -> Option<Finding> {
    let message = format!(
        "Queue {} has a job or a schedule that has been due for {}, and nobody has added it to the queue.",
        queue.name,
        roughly(queue.overdue_ms)
    );
    (queue.overdue_ms > OVERDUE_MS).then(|| {
        Finding::problem(
            "promotion",
            message,
            "Run `ackline serve`, which does that while workers are scaled to zero.",
        )
    })
}

pub(super) fn trimming(queue: &QueueInfo, (lost, ago_ms): (u64, Option<u64>)) -> Option<Finding> {
    let ago = roughly(ago_ms.filter(|ago| *ago < REMEMBERED_MS)?);
    let message = format!(
        "Queue {} has lost {} to trimming from outside, last noticed {ago} ago.",
        queue.name,
        jobs(lost)
    );
    Some(Finding::problem(
        "trimming",
        message,
        "Take MAXLEN and MINID out of the producers' XADD, and never XTRIM or XDEL. Ackline removes finished jobs itself.",
    ))
}

pub(super) fn clock_step(queue: &QueueInfo, step: Option<(u64, u64)>) -> Option<Finding> {
    let (by_ms, ago_ms) = step.filter(|(_, ago_ms)| *ago_ms < REMEMBERED_MS)?;
    let message = format!(
        "Redis's clock stepped back by {}, as noticed on queue {} {} ago. Delayed jobs and schedules wait until it has caught up.",
        roughly(by_ms),
        queue.name,
        roughly(ago_ms)
    );
    Some(Finding::warning(
        "clock",
        message,
        "Keep the clocks of Redis's hosts in step, with NTP or chrony.",
    ))
}

pub(super) fn failure_rate(queue: &QueueInfo, stats: &Stats) -> Option<Finding> {
    let high = stats.items.iter().filter(|row| {
        row.figures.failure_rate >= HIGH_FAILURE_RATE && row.figures.failed >= MIN_FAILURES
    });
    let worst = high.max_by_key(|row| row.figures.failed)?;
    let message = format!(
        "On queue {}, {:.0}% of the attempts of {} have failed in the last 10 minutes, which is {}.",
        queue.name,
        100.0 * worst.figures.failure_rate,
        worst
            .name
            .as_ref()
            .map_or_else(|| "jobs without a type".to_owned(), |name| format!("the type {name:?}")),
        thousands(worst.figures.failed),
    );
    Some(Finding::warning(
        "failures",
        message,
        format!("See why with `ackline failures {}`.", queue.name),
    ))
}

pub(super) fn throttling(queue: &QueueInfo) -> Option<Finding> {
    let message = match (queue.breaker_open, queue.throttled_ms) {
        (true, _) => format!(
            "The breaker of queue {} is open, since its upstream keeps failing.",
            queue.name
        ),
        (false, 0) => return None,
        (false, ms) => format!(
            "Queue {} is throttled for another {}, as its upstream has asked.",
            queue.name,
            roughly(ms)
        ),
    };
    Some(Finding::warning(
        "throttling",
        message,
        "Look at the upstream. If this keeps happening, give the queue a rate that it can take.",
    ))
}

pub(super) fn paused_types(queue: &QueueInfo) -> Option<Finding> {
    let message = format!(
        "On queue {}, these types are paused: {:?}.",
        queue.name,
        Vec::from_iter(&queue.paused_types)
    );
    let fix = format!("Run `ackline queue resume {} --type TYPE`.", queue.name);
    (!queue.paused_types.is_empty()).then(|| Finding::warning("workers", message, fix))
}
