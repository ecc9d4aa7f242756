//! `ackline top`.

mod screen;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use console::style;
use serde::Serialize;

use self::screen::Screen;
use super::output::{row, table};
use super::queue::{NONE_KNOWN, oldest, status};
use super::setup::Setup;
use super::signals::Signals;
use crate::config::Span;
use crate::format::text::{escape, thousands};
use crate::format::time::roughly;
use crate::{Admin, Period, QueueInfo, Result, WorkerInfo};

const EXAMPLES: &str = "Examples:
  ackline top           # q leaves; the arrows, j and k scroll
  ackline top --json    # one reading, as also without a terminal";
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// Rates are averages over this many readings.
const SMOOTHING: usize = 5;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The refresh interval
    #[arg(long, value_name = "DURATION", default_value = "1s")]
    interval: Span,
}

#[derive(Serialize)]
struct Reading {
    queues: Vec<QueueInfo>,
    workers: Vec<WorkerInfo>,
    #[serde(skip)]
    at: Instant,
}

/// For each queue, the successes and the failures in a second.
type Rates = BTreeMap<String, [f64; 2]>;

pub(super) async fn run(args: Args, setup: &Setup) -> Result<bool> {
    let (admin, mut signals) = (setup.admin().await?, Signals::listen()?);
    let Some(mut screen) = (!setup.output.json).then(Screen::open).flatten() else {
        let (reading, mut rates) = (read(&admin).await?, Rates::new());
        for queue in reading.queues.iter().filter(|_| !setup.output.json) {
            let latest = admin.history(Some(&queue.name), Period::Hour).await?.pop();
            rates.extend(latest.map(|point| {
                (queue.name.clone(), [point.succeeded_per_second, point.failed_per_second])
            }));
        }
        return setup.output.show_styled(&reading, || describe(&reading, &rates)).map(|()| true);
    };
    let (texts, mut latest) = tokio::sync::watch::channel(String::new());
    let reading = async {
        let mut recent = VecDeque::new();
        loop {
            texts.send_replace(match read(&admin).await {
                Ok(reading) => {
                    recent.truncate(SMOOTHING);
                    recent.push_front(reading);
                    describe(&recent[0], &rates(&recent[recent.len() - 1], &recent[0]))
                }
                Err(error) => {
                    format!("{}\nTrying again.", style(escape(&error.to_string(), false)).red())
                }
            });
            tokio::time::sleep(args.interval.0.max(SHORTEST_INTERVAL)).await;
        }
    };
    tokio::select! {
        () = screen.follow(&mut latest) => Ok(true),
        () = signals.next() => Ok(true),
        never = reading => never,
    }
}

async fn read(admin: &Admin) -> Result<Reading> {
    Ok(Reading {
        queues: admin.queues().await?,
        workers: admin.workers().await?,
        at: Instant::now(),
    })
}

fn rates(earlier: &Reading, later: &Reading) -> Rates {
    let totals =
        |QueueInfo { counts, .. }: &QueueInfo| [counts.total("succeeded"), counts.failures()];
    let seconds = (later.at - earlier.at).as_secs_f64();
    let rate = |queue: &QueueInfo| {
        let before =
            totals(earlier.queues.iter().find(|other| other.name == queue.name && seconds > 0.0)?);
        Some((
            queue.name.clone(),
            [0, 1].map(|index| totals(queue)[index].saturating_sub(before[index]) as f64 / seconds),
        ))
    };
    later.queues.iter().filter_map(rate).collect()
}

fn describe(Reading { queues, workers, .. }: &Reading, rates: &Rates) -> String {
    let queue_rows = queues.iter().map(|queue @ QueueInfo { name, counts, .. }| {
        let [done, failed] = [0, 1].map(|index| {
            rates.get(name).map_or("-".to_owned(), |rate| format!("{:.1}", rate[index]))
        });
        let [waiting, running, held, scheduled, retrying, suspended, dead] = [
            counts.waiting,
            counts.running,
            counts.held,
            counts.scheduled,
            counts.retrying,
            counts.suspended,
            counts.dead,
        ]
        .map(thousands);
        row([
            name,
            &waiting,
            &running,
            &held,
            &scheduled,
            &retrying,
            &suspended,
            &dead,
            &done,
            &failed,
            &oldest(queue),
            &status(queue),
        ])
    });
    let worker_rows = workers.iter().map(|worker| {
        let slots = format!(
            "{}/{}{}",
            worker.busy,
            worker.slots,
            if worker.taking_jobs { "" } else { ", taking none" }
        );
        let longest = worker.jobs.first().map(|job| {
            format!("{} {} {}", roughly(job.age_ms), job.job_type.as_deref().unwrap_or("-"), job.id)
        });
        row([
            &worker.name,
            &slots,
            &roughly(worker.uptime_ms),
            &worker.queues.join(","),
            &longest.as_deref().unwrap_or("-"),
        ])
    });
    let queue_header = row([
        &"QUEUE",
        &"WAITING",
        &"RUNNING",
        &"HELD",
        &"SCHEDULED",
        &"RETRYING",
        &"SUSPENDED",
        &"DEAD",
        &"DONE/S",
        &"FAILED/S",
        &"OLDEST",
        &"STATUS",
    ]);
    let worker_header = row([&"WORKER", &"BUSY", &"UP", &"QUEUES", &"LONGEST JOB"]);
    format!(
        "{}\n\n{}",
        section(queue_header, queue_rows, NONE_KNOWN),
        section(worker_header, worker_rows, "No worker is alive.")
    )
}

fn section(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>, if_empty: &str) -> String {
    let text = table([header].into_iter().chain(rows), 80);
    match text.split_once('\n') {
        Some((header, rows)) => format!("{}\n{rows}", style(header).bold().cyan()),
        None => if_empty.to_owned(),
    }
}
