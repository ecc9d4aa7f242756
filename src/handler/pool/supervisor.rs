//! Keeps a pool's processes running: starts them, replaces them, and pauses after failures.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::hello::Hello;
use super::process::{Process, resident_bytes};
use super::protocol::Message;
use super::roster::{Exit, Orders, Roster, Seat};
use super::source::{Origin, Source};
use crate::handler::declared::Declared;

/// The first and the longest pause before a program is started again.
const PAUSE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));
/// A process that exits sooner, with no job to blame, has failed to start.
const SETTLED_AFTER: Duration = Duration::from_secs(5);
const MEMORY_GAP: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct PoolSettings {
    /// What its processes get beside the worker's own variables. One without a value is unset.
    pub variables: Vec<(&'static str, Option<std::ffi::OsString>)>,
    pub concurrency: usize,
    pub max_jobs: Option<u64>,
    pub max_memory: Option<usize>,
    pub start_timeout: Duration,
    /// How long a process may take to exit when it is told to.
    pub grace: Duration,
}

pub(super) struct Pool {
    pub source: Source,
    pub declared: Declared,
    settings: PoolSettings,
    roster: Mutex<Roster>,
    /// A place may have come free, for one of the jobs that wait, or for all.
    pub vacancy: Notify,
    /// Processes have come or gone. All the pools of a worker share it.
    changes: watch::Sender<()>,
    /// How many jobs a process runs at once. It is 0 until one has said.
    slots: watch::Sender<usize>,
    /// Counts reloads, which end a pause.
    reloads: watch::Sender<u64>,
    pub closing: CancellationToken,
}

impl Pool {
    pub fn new(origin: Origin, settings: PoolSettings, changes: watch::Sender<()>) -> Self {
        let (roster, (declared, vacancy, slots, reloads, closing)) =
            (Mutex::new(Roster::new(settings.max_jobs)), Default::default());
        let source = Source::new(origin, settings.variables.clone(), settings.start_timeout);
        Self { source, declared, settings, roster, vacancy, changes, slots, reloads, closing }
    }

    pub fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let result = change(&mut self.roster());
        self.vacancy.notify_waiters();
        self.changes.send_replace(());
        result
    }

    pub fn give_up_seat(&self, seat: &Seat) {
        self.change(|roster| roster.give_up(seat));
    }

    pub fn reload(&self) {
        self.reloads.send_modify(|reloads| *reloads += 1);
        self.change(|roster| roster.retire(None));
    }

    /// Starts one process, and then as many more as its hello shows to be needed.
    pub async fn supervise(self: Arc<Self>, starter: Handle) {
        let (mut keepers, mut wanted, mut has_quarantine) = (JoinSet::new(), 1, false);
        let mut changes = self.changes.subscribe();
        loop {
            while keepers.len() < wanted + usize::from(has_quarantine) {
                keepers.spawn(self.clone().keep_one(starter.clone(), false));
            }
            if !has_quarantine && self.roster().has_suspects() {
                has_quarantine = true;
                keepers.spawn(self.clone().keep_one(starter.clone(), true));
            }
            _ = changes.changed().await;
            let slots = *self.slots.borrow();
            wanted = if slots == 0 { 1 } else { self.settings.concurrency.div_ceil(slots) };
        }
    }

    pub async fn start_process(&self) -> Result<(Process, Hello), String> {
        let reloads = *self.reloads.borrow();
        self.source.start(reloads).await
    }

    /// What the process prints is also read on `starter`.
    async fn start_one(self: Arc<Self>, starter: &Handle) -> Result<(Process, Hello), String> {
        let start = async move { self.start_process().await };
        AbortOnDropHandle::new(starter.spawn(start)).await.map_err(|error| error.to_string())?
    }

    /// Keeps one process that takes jobs.
    async fn keep_one(self: Arc<Self>, starter: Handle, is_quarantine: bool) {
        let (mut pause, mut reloads, mut retiring) =
            (PAUSE.0, self.reloads.subscribe(), JoinSet::new());
        while !self.closing.is_cancelled() {
            reloads.mark_unchanged();
            while retiring.try_join_next().is_some() {}
            let fault = match self.clone().start_one(&starter).await {
                // The others have been told to exit while it was starting.
                Ok(_) if self.closing.is_cancelled() => None,
                // It may have read the source before the change.
                Ok(_) if reloads.has_changed().unwrap_or(false) => None,
                Ok((process, mut hello)) => {
                    let orders = Orders::default();
                    self.slots.send_replace(hello.slots);
                    let (number, lines) = self.change(|roster| {
                        self.declared
                            .update(std::mem::take(&mut hello.declared), hello.types.is_some());
                        roster.add((hello, process.printed()), is_quarantine, orders.clone())
                    });
                    let mut serving =
                        Box::pin(self.clone().serve(process, number, lines, orders.clone()));
                    tokio::select! {
                        fault = &mut serving => fault,
                        // One that still has jobs goes on beside its successor.
                        () = orders.retire.cancelled() => {
                            retiring.spawn(serving);
                            None
                        }
                    }
                }
                Err(fault) => Some(fault),
            };
            let Some(fault) = fault else {
                pause = PAUSE.0;
                continue;
            };
            tracing::error!(
                error = fault,
                "the pool's program has failed, and is started again in {pause:?}"
            );
            self.change(|roster| roster.fault = Some(fault));
            _ = tokio::time::timeout(pause, reloads.changed()).await;
            pause = (pause * 2).min(PAUSE.1);
        }
        retiring.join_all().await;
    }

    /// Gives what was wrong with the program, unless the process was retired or a job may be to blame.
    async fn serve(
        self: Arc<Self>,
        process: Process,
        number: u64,
        lines: tokio::sync::mpsc::UnboundedReceiver<Vec<u8>>,
        orders: Orders,
    ) -> Option<String> {
        let (pid, started) = (process.pid, Instant::now());
        tracing::debug!(pid, "a process of the pool is ready");
        let pool = self.clone();
        let receive = move |message: Message| {
            let frees_slot = message.ends_run();
            pool.roster().receive(number, message).inspect(|()| {
                if frees_slot {
                    pool.vacancy.notify_waiters()
                }
            })
        };
        let exit = tokio::select! {
            ended = process.relay(lines, (&orders, self.settings.grace), receive) => ended,
            never = self.watch_memory(pid, number) => match never {},
        };
        let was_asked = orders.retire.is_cancelled();
        let (has_worked, jobs) = self.change(|roster| roster.remove(number, &exit));
        match exit {
            Exit::BrokeProtocol(fault) => Some(fault),
            Exit::Crashed(fault)
                if !was_asked && !has_worked && started.elapsed() < SETTLED_AFTER =>
            {
                Some(fault)
            }
            Exit::Crashed(error) if jobs > 0 || !was_asked => {
                tracing::warn!(pid, jobs, error, "a process of the pool has died");
                None
            }
            _ => None,
        }
    }

    async fn watch_memory(&self, pid: Option<i32>, number: u64) -> std::convert::Infallible {
        if let Some((pid, max)) = pid.zip(self.settings.max_memory) {
            // One that is too large from the start still gets a job.
            while !self.roster().has_worked(number)
                || resident_bytes(pid).is_none_or(|bytes| bytes <= max)
            {
                sleep(MEMORY_GAP).await;
            }
            tracing::info!(
                pid,
                "a process of the pool has passed pool_max_memory, and is replaced"
            );
            self.change(|roster| roster.retire(Some(number)));
        }
        std::future::pending().await
    }
}
