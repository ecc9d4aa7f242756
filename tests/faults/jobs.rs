//! The jobs of a run. A job's payload and output are its number, which also says what kind of job it is.

use std::time::Duration;

use ackline::NewJob;

pub const QUEUES: [&str; 7] = ["plain", "keyed", "limited", "ordered", "ranked", QUICK, DEBOUNCED];
/// Its workers have so few slots that they read ahead.
pub const QUICK: &str = "quick";
pub const DEBOUNCED: &str = "debounced";
pub const LIMIT: usize = 10;
pub const PER_KEY: usize = 2;
/// This many jobs of one kind are added at once.
pub const GROUP: u64 = 50;
/// Each of the two producers adds one group of each kind in turn.
const ROUND: u64 = 2 * 20 * GROUP;
/// How many rounds add a debounced job with the same id.
const VERSIONS: u64 = 5;

const FLAKY: u64 = 2;
const ORDERED: u64 = 11;
const RELAYED: u64 = 15;
const REPEATED: u64 = 16;

fn kind_of(number: u64) -> u64 {
    number % ROUND / (2 * GROUP)
}

pub fn queue_of(number: u64) -> &'static str {
    match kind_of(number) {
        6 | 7 => "keyed",
        9 => "limited",
        ORDERED => "ordered",
        14 | RELAYED => "ranked",
        REPEATED => DEBOUNCED,
        17.. => QUICK,
        _ => "plain",
    }
}

pub fn attempts_of(number: u64) -> u32 {
    let kind = kind_of(number);
    if kind == FLAKY || kind == ORDERED && number.is_multiple_of(49) { 2 } else { 1 }
}

pub fn delay_of(number: u64) -> Duration {
    Duration::from_millis(if kind_of(number) < 2 { number % 3000 } else { 0 })
}

pub fn priority_of(number: u64) -> i8 {
    (number % 10) as i8 - 5
}

pub fn tenant_of(number: u64) -> u64 {
    number % 7
}

/// For a job that has to run alone and in order: its ordered key, or its debounced id. Each has its
/// jobs from one producer, so their numbers are in the order in which they were added.
pub fn series_of(number: u64) -> Option<(&'static str, u64)> {
    let name = match kind_of(number) {
        ORDERED => number % 25 * 2 + number / GROUP % 2,
        REPEATED => number - number / ROUND % VERSIONS * ROUND,
        _ => return None,
    };
    Some((queue_of(number), name))
}

/// The job itself, and those that may take its place.
pub fn heirs_of(number: u64) -> impl Iterator<Item = u64> {
    let count = if kind_of(number) == REPEATED { VERSIONS - number / ROUND % VERSIONS } else { 1 };
    (0..count).map(move |later| number + later * ROUND)
}

pub fn is_callback(number: u64) -> bool {
    kind_of(number) == 8 && number % GROUP == GROUP - 1
}

/// Whether it is added as a row of the outbox.
pub fn is_relayed(number: u64) -> bool {
    kind_of(number) == RELAYED
}

pub fn job(number: u64) -> NewJob {
    let (job, batch) = (NewJob::raw(number.to_string()), format!("batch-{}", number / GROUP));
    let series = || format!("series-{}", series_of(number).unwrap().1);
    match kind_of(number) {
        0 | 1 => job.delay(delay_of(number)),
        FLAKY => job.job_type("flaky"),
        3 if number.is_multiple_of(10) => job.job_type("doomed"),
        4 | 5 => job.id(format!("job-{number}")),
        6 | 7 => job.key(format!("tenant-{}", tenant_of(number))),
        8 if is_callback(number) => job.after_batch(batch),
        8 => job.batch(batch),
        10 if number.is_multiple_of(5) => job.job_type("workflow"),
        ORDERED => {
            job.job_type(if attempts_of(number) > 1 { "flaky" } else { "steady" }).key(series())
        }
        12 | 13 => job.job_type(crate::pool::TYPE),
        14 => job.priority(priority_of(number)),
        // In a full run a round takes 400 ms, so some of these run, and some are superseded.
        REPEATED => job.id(series()).debounce(Duration::from_millis(100 + number % GROUP * 10)),
        _ => job,
    }
}
