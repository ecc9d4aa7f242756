//! The handlers, and their own record of every run. It is a file for each worker process, so that it
//! owes nothing to Redis.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ackline::{Context, Failure, Handler, Handlers};

/// Microseconds on this machine's clock.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

/// A worker and its pool append to the same one.
pub fn record_file() -> Arc<File> {
    let record = std::env::var("FAULT_RUN_RECORD").unwrap();
    Arc::new(File::options().create(true).append(true).open(record).unwrap())
}

pub fn handlers() -> Handlers {
    let handlers = Handlers::new().catch_all(Handler::with_state(record_file(), run));
    crate::workflows::handlers(handlers, &std::env::var("FAULT_RUN_RECORD").unwrap())
}

pub async fn work(mut file: &File, number: u64, attempt: u32, queue: &str) -> std::io::Result<()> {
    let mut note = |event| {
        file.write_all(format!("{event} {number} {attempt} {queue} {}\n", now()).as_bytes())
    };
    note("start")?;
    // Some are long enough that a fault always finds jobs in flight.
    let ms = match queue {
        crate::jobs::QUICK => 0,
        "plain" | "ranked" | crate::jobs::DEBOUNCED if number.is_multiple_of(25) => 300,
        _ => number % 10,
    };
    tokio::time::sleep(Duration::from_millis(ms)).await;
    note("end")
}

async fn run(file: Arc<File>, number: u64, context: Context) -> Result<u64, Failure> {
    work(&file, number, context.attempt(), context.queue()).await?;
    match context.job_type() {
        Some("flaky") if context.attempt() == 1 => Err(Failure::retry("the first attempt fails")),
        Some("doomed") => Err(Failure::permanent(number)),
        _ => Ok(number),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub number: u64,
    pub attempt: u32,
    pub process: usize,
    pub queue: &'static str,
    pub start: u64,
    /// `None` if it was killed or dropped.
    pub end: Option<u64>,
}

/// The runs of the processes 0 to `processes`, in the order of their starts.
pub fn read(folder: &Path, processes: usize) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for process in 0..processes {
        let mut open = HashMap::new();
        for line in
            std::fs::read_to_string(folder.join(process.to_string())).unwrap_or_default().lines()
        {
            let [event, number, attempt, queue, time] = line.split(' ').collect::<Vec<_>>()[..]
            else {
                panic!("{line}")
            };
            let (number, attempt, time) =
                (number.parse().unwrap(), attempt.parse().unwrap(), time.parse().unwrap());
            if event == "start" {
                open.insert((number, attempt), runs.len());
                runs.push(Run {
                    number,
                    attempt,
                    process,
                    queue: crate::jobs::QUEUES.into_iter().find(|name| *name == queue).unwrap(),
                    start: time,
                    end: None,
                });
            } else if let Some(index) = open.remove(&(number, attempt)) {
                runs[index].end = Some(time);
            }
        }
    }
    runs.sort_unstable_by_key(|run| run.start);
    runs
}
