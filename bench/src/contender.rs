//! A system with its settings.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum System {
    Ackline,
    BullMq,
    ChasquiMq,
    Bare,
}

/// What a job has beside its payload, or its queue beside its jobs. Only for Ackline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extra {
    None,
    Ids,
    Limit,
    Keys,
    /// A line of the log for each job, as at the default level.
    Log,
    /// With `keep_payloads`.
    History,
    /// Ten different ones, in turn.
    Priorities,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handler {
    /// Returns a small result at once.
    Instant,
    /// Never returns.
    Waiting,
    /// Prints how long ago the time in its payload was, if that is a time.
    Timing,
    /// The workflows of `workflows.rs`, and their children.
    Workflows,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contender {
    pub label: String,
    pub system: System,
    pub jobs: usize,
    pub payload: usize,
    pub workers: usize,
    pub concurrency: usize,
    /// Those that its workers serve.
    pub queues: Vec<String>,
    pub results: bool,
    /// For work of which much is done before the first job is acknowledged.
    pub is_timed_from_start: bool,
    pub extra: Extra,
    pub handler: Handler,
    /// Its workers reach Redis over a link with 2 ms of delay.
    pub delayed: bool,
    pub single_thread: bool,
    /// For ChasquiMQ, the size of its batches. For bare commands, the batches in flight. For
    /// enqueueing, the jobs in one call.
    pub batch: usize,
    /// The `ackline-worker` to run, if two builds are compared. Jobs are then added with plain XADDs.
    pub program: Option<std::path::PathBuf>,
}

impl Contender {
    pub fn new(system: System, jobs: usize) -> Self {
        let label = match system {
            System::Ackline => "Ackline",
            System::BullMq => "BullMQ Rust",
            System::ChasquiMq => "ChasquiMQ",
            System::Bare => "bare commands",
        };
        Self {
            label: label.to_owned(),
            system,
            jobs,
            payload: 100,
            workers: 1,
            concurrency: 100,
            queues: vec!["q".to_owned()],
            results: true,
            is_timed_from_start: false,
            extra: Extra::None,
            handler: Handler::Instant,
            delayed: false,
            single_thread: false,
            batch: 1,
            program: None,
        }
    }

    pub fn named(self, label: &str) -> Self {
        Self { label: label.to_owned(), ..self }
    }

    /// The settings from which a trial picks the fastest.
    pub fn variants(&self, enqueueing: bool) -> Vec<Self> {
        let batches: &[usize] = match self.system {
            _ if enqueueing => &[1000, 10_000, 50_000],
            System::ChasquiMq if self.results => &[64, 256, 1024],
            System::ChasquiMq => &[256],
            System::Bare if self.concurrency > 1 => &[1, 2],
            _ => &[1],
        };
        let threads: &[bool] = if enqueueing { &[false] } else { &[false, true] };
        let each = |batch: &usize| {
            threads
                .iter()
                .map(|single| Self { batch: *batch, single_thread: *single, ..self.clone() })
                .collect::<Vec<_>>()
        };
        batches.iter().flat_map(each).collect()
    }

    /// A JSON string of the payload's size.
    pub fn text(&self) -> String {
        "x".repeat(self.payload - 2)
    }
}
