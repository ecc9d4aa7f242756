//! A pool's processes, and which run is in which. It does no I/O.
//!
//! When a process dies with several jobs, or does not stop one that has timed out, any of them may be the
//! culprit. They become suspects, and run again in a process of their own, the quarantine. Each crash
//! halves how many may run together there.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::hello::Hello;
use super::outgoing;
use super::printed::Printed;
use super::protocol::{Message, Op};
use crate::handler::Context;
use crate::job::receipt::Receipt;
use crate::job::verdict::{Failure, FailureKind};

/// Suspects that go on to other workers are never heard of again, so all are forgotten at this many.
const MAX_SUSPECTS: usize = 100_000;

/// A message about a run, or why there will be none. Each run's channel allocates room for 32 at once.
pub(super) type News = Box<Result<Message, Failure>>;

/// How a process ended.
pub(super) enum Exit {
    Crashed(String),
    BrokeProtocol(String),
    /// The worker killed it, for a job that would not stop.
    Killed,
}

/// Signals between the roster and a process's task.
#[derive(Clone, Default)]
pub(super) struct Orders {
    /// It gets no more jobs, and needs a successor.
    pub retire: CancellationToken,
    pub kill: CancellationToken,
    /// Its socket has closed.
    pub is_lost: CancellationToken,
}

struct Process {
    hello: Hello,
    is_quarantine: bool,
    /// Its runs have been made suspects. Thousands of them may time out at once.
    is_suspected: bool,
    /// Dropping it closes the socket.
    lines: Option<UnboundedSender<Vec<u8>>>,
    orders: Orders,
    printed: Printed,
    runs: HashMap<u64, Assignment>,
    started: u64,
}

struct Assignment {
    job: Context,
    /// For a suspect, how many may run together with it.
    group: Option<usize>,
    news: UnboundedSender<News>,
}

/// A run's place in a process.
pub(super) struct Seat {
    pub process: u64,
    pub run: u64,
    pub news: UnboundedReceiver<News>,
    /// The program takes this job's payload as bytes.
    pub is_raw: bool,
}

#[derive(Default)]
pub(super) struct Roster {
    processes: BTreeMap<u64, Process>,
    /// By idempotency key, with their groups.
    suspects: HashMap<String, usize>,
    max_jobs: Option<u64>,
    last_number: u64,
    pub has_started: bool,
    /// Why the last start failed, or how the protocol was broken. The next hello clears it.
    pub fault: Option<String>,
}

impl Process {
    fn takes_jobs(&self) -> bool {
        !self.orders.retire.is_cancelled() && !self.orders.is_lost.is_cancelled()
    }

    fn has_room(&self, group: Option<usize>) -> bool {
        let most = || {
            self.runs.values().filter_map(|run| run.group).chain(group).min().unwrap_or(usize::MAX)
        };
        let has_slot = self.takes_jobs() && self.runs.len() < self.hello.slots;
        has_slot
            && self.is_quarantine == group.is_some()
            && (group.is_none() || self.runs.len() < most())
    }

    fn close_if_done(&mut self) {
        if !self.takes_jobs() && self.runs.is_empty() {
            self.lines = None;
        }
    }
}

impl Roster {
    pub fn new(max_jobs: Option<u64>) -> Self {
        Self { max_jobs, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn takes_jobs(&self) -> bool {
        self.processes.values().any(|process| process.takes_jobs() && !process.is_quarantine)
    }

    pub fn has_worked(&self, process: u64) -> bool {
        self.processes.get(&process).is_some_and(|process| process.started > 0)
    }

    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Gives the process's number, and the lines to send to it.
    pub fn add(
        &mut self,
        (hello, printed): (Hello, Printed),
        is_quarantine: bool,
        orders: Orders,
    ) -> (u64, UnboundedReceiver<Vec<u8>>) {
        let (lines, to_send) = unbounded_channel();
        let process = Process {
            hello,
            is_quarantine,
            is_suspected: false,
            lines: Some(lines),
            orders,
            printed,
            runs: HashMap::new(),
            started: 0,
        };
        (self.last_number, self.has_started, self.fault) = (self.last_number + 1, true, None);
        self.processes.insert(self.last_number, process);
        (self.last_number, to_send)
    }

    /// Finds a place for a job. `None` means that one will come free.
    pub fn seat(&mut self, job: &Context) -> Result<Option<Seat>, Failure> {
        let group = self
            .has_suspects()
            .then(|| self.suspects.get(&job.idempotency_key()).copied())
            .flatten();
        let has_quarantine =
            self.processes.values().any(|process| process.is_quarantine && process.takes_jobs());
        let free = self.processes.iter_mut().filter(|(_, process)| process.has_room(group));
        let Some((number, process)) = free.min_by_key(|(_, process)| process.runs.len()) else {
            return match &self.fault {
                Some(fault) => Err(Failure::cannot_start(None, fault)),
                // Waiting here would use up its timeout.
                None if group.is_some() && has_quarantine => Err(Failure::new(
                    FailureKind::Declined,
                    "its process crashed, and it waits for its turn to run apart from the others",
                )),
                None => Ok(None),
            };
        };
        if let Some((name, types)) = job.job_type().zip(process.hello.types.as_ref())
            && !types.contains(name)
        {
            return Err(Failure::new(
                FailureKind::Declined,
                format!("no handler for the type {name:?}"),
            ));
        }
        // What earlier jobs printed must not pass for the cause of this one's crash.
        if process.runs.is_empty() {
            process.printed.forget();
        }
        let (sender, news) = unbounded_channel();
        self.last_number += 1;
        process.runs.insert(self.last_number, Assignment { job: job.clone(), group, news: sender });
        process.started += 1;
        if self.max_jobs.is_some_and(|max| process.started >= max) {
            process.orders.retire.cancel();
        }
        let is_raw = process.hello.takes_raw(job.job_type());
        Ok(Some(Seat { process: *number, run: self.last_number, news, is_raw }))
    }

    pub fn send(&self, process: u64, line: Vec<u8>) {
        if let Some(lines) = self.processes.get(&process).and_then(|process| process.lines.as_ref())
        {
            _ = lines.send(line);
        }
    }

    /// For a program that has asked for it. The process's socket stays open until it has been told.
    pub fn receipt(&self, seat: &Seat) -> Option<Receipt> {
        let process = self.processes.get(&seat.process).filter(|it| it.hello.wants_receipts)?;
        let (lines, run) = (process.lines.clone()?, seat.run);
        Some(Receipt::new(move |state| _ = lines.send(outgoing::settled(run, state))))
    }

    /// Passes a message on to its run. It fails if the message breaks the protocol.
    pub fn receive(&mut self, number: u64, message: Message) -> Result<(), String> {
        let Some(process) = self.processes.get_mut(&number) else { return Ok(()) };
        match (message.op, message.run.filter(|run| process.runs.contains_key(run))) {
            (Op::Hello | Op::Loaded, _) => return Err("it said hello twice".to_owned()),
            (_, Some(run)) if message.ends_run() => {
                if message.retire == Some(true) {
                    process.orders.retire.cancel();
                }
                if let Some(run) = process.runs.remove(&run) {
                    if run.group.is_some() {
                        self.suspects.remove(&run.job.idempotency_key());
                    }
                    _ = run.news.send(Box::new(Ok(message)));
                }
                process.close_if_done();
            }
            (_, Some(run)) => _ = process.runs[&run].news.send(Box::new(Ok(message))),
            (Op::Log, None) => message.log(None),
            (Op::Progress | Op::Idle | Op::Drop | Op::OnCancel, None) => {}
            (op, None) if op.is_request() => {
                self.send(number, outgoing::reply(&message, Some("the run has ended".to_owned())))
            }
            (_, None) => {
                return Err(format!(
                    "it ended a run that it does not have: {}",
                    serde_json::json!(message.run)
                ));
            }
        }
        Ok(())
    }

    /// For a run that the program has not been told of.
    pub fn give_up(&mut self, seat: &Seat) {
        if let Some(process) = self.processes.get_mut(&seat.process) {
            process.runs.remove(&seat.run);
            process.close_if_done();
        }
    }

    /// Nobody waits for this run any more. If the program is still at it, its process has to die.
    pub fn abandon(&mut self, seat: &Seat, has_timed_out: bool) {
        let Some(process) = self
            .processes
            .get_mut(&seat.process)
            .filter(|process| process.runs.contains_key(&seat.run))
        else {
            return;
        };
        process.orders.retire.cancel();
        process.orders.kill.cancel();
        if !has_timed_out
            || process.runs.len() == 1
            || std::mem::replace(&mut process.is_suspected, true)
        {
            return;
        }
        let job = &process.runs[&seat.run].job;
        tracing::warn!(
            queue = job.queue(),
            id = job.id(),
            "type" = job.job_type(),
            other_jobs = process.runs.len() - 1,
            "a job did not stop after its timeout, so the process that it shares with other jobs is killed"
        );
        // Another job may be blocking the whole process.
        for Assignment { job, .. } in process.runs.values() {
            job.attempt.is_blameless.store(true, Ordering::Relaxed);
            self.suspects.insert(job.idempotency_key(), process.runs.len() / 2);
        }
    }

    /// Lets one process, or all, finish their jobs and exit.
    pub fn retire(&mut self, only: Option<u64>) {
        for (_, process) in
            self.processes.iter_mut().filter(|(number, _)| only.is_none_or(|only| only == **number))
        {
            process.orders.retire.cancel();
            process.close_if_done();
        }
    }

    /// Tells a process's runs of its end. Gives whether it had ever been given a job, and how many it still had.
    pub fn remove(&mut self, number: u64, exit: &Exit) -> (bool, usize) {
        let Some(process) = self.processes.remove(&number) else { return (false, 0) };
        let together = process.runs.len();
        if self.suspects.len() > MAX_SUSPECTS {
            self.suspects.clear();
        }
        for Assignment { job, news, .. } in process.runs.into_values() {
            job.attempt.is_blameless.fetch_or(together > 1, Ordering::Relaxed);
            let interrupted = Failure::new(FailureKind::Interrupted, "its process has ended");
            _ = news.send(Box::new(Err(match exit {
                Exit::Crashed(how) if together == 1 => Failure::new(FailureKind::Crashed, how),
                Exit::Crashed(_) => {
                    self.suspects.insert(job.idempotency_key(), together / 2);
                    interrupted
                }
                Exit::BrokeProtocol(how) => Failure::cannot_start(None, how),
                Exit::Killed => interrupted,
            })));
        }
        (process.started > 0, together)
    }
}
