//! `ackline outbox run`: gives each queue that has rows a task of its own, and reports the backlog.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::notifications;
use super::queue::{QueueRelay, Shared};
use super::table::Table;
use crate::error::{ErrorKind, Result};
use crate::format::time::millis;
use crate::store::Store;
use crate::store::jobs::enqueue::Terms;
use crate::store::outbox::{OutboxInfo, RelayHealth};
use crate::upkeep::RetryBackoff;

/// Any producer can name a queue, so the number that are relayed at once has a bound.
const MAX_QUEUES: usize = 10_000;
/// The shortest time between two polls while Postgres notifies.
const SAFETY_POLL: Duration = Duration::from_secs(1);
const REPORT_GAP: Duration = Duration::from_secs(5);

pub(crate) struct Relay {
    pub name: String,
    pub table: Table,
    /// Where to listen for notifications.
    pub notifier: Address,
    pub store: Store,
    pub terms: Terms,
    pub poll_interval: Duration,
}

impl Relay {
    /// Ends only on an error that waiting cannot mend.
    pub async fn run(self, health: watch::Sender<RelayHealth>) -> Result<Infallible> {
        let mut backoff = RetryBackoff::new("start, so waiting for the database");
        while let Err(error) = self.table.check().await {
            if !error.is_transient() {
                return Err(error);
            }
            sleep(backoff.failed(&error)).await;
        }
        if let Err(error) = self.store.check_server().await
            && !error.is_transient()
        {
            return Err(error);
        }
        tracing::info!(outbox = self.name, redis = self.store.address(), "relay started");
        let shared =
            Arc::new(Shared::new(self.table.clone(), self.store.clone(), self.terms.clone()));
        let (is_listening, (notified, notifications)) =
            (AtomicBool::new(false), mpsc::channel(1024));
        tokio::select! {
            never = notifications::listen(&self.notifier, &is_listening, notified) => Ok(never),
            never = self.dispatch(&shared, &is_listening, notifications) => Ok(never),
            ended = self.report(&shared, health) => ended,
        }
    }

    async fn dispatch(
        &self,
        shared: &Arc<Shared>,
        is_listening: &AtomicBool,
        mut notifications: mpsc::Receiver<Vec<u8>>,
    ) -> Infallible {
        let mut tasks: HashMap<Vec<u8>, (Arc<Notify>, AbortOnDropHandle<()>)> = HashMap::new();
        let mut backoff = RetryBackoff::new("look for new rows");
        loop {
            tasks.retain(|_, (_, task)| !task.is_finished());
            for name in backoff.note(self.table.queues(MAX_QUEUES).await).unwrap_or_default() {
                if let Some((has_rows, _)) = tasks.get(&name) {
                    has_rows.notify_one();
                } else if tasks.len() < MAX_QUEUES {
                    let has_rows = Arc::new(Notify::new());
                    let task = tokio::spawn(
                        QueueRelay::new(shared.clone(), name.clone()).run(has_rows.clone()),
                    );
                    tasks.insert(name, (has_rows, AbortOnDropHandle::new(task)));
                }
            }
            let gap = match is_listening.load(Ordering::Relaxed) {
                true => self.poll_interval.max(SAFETY_POLL),
                false => self.poll_interval,
            };
            let next_poll = Instant::now() + gap;
            while let Ok(Some(name)) =
                tokio::time::timeout_at(next_poll, notifications.recv()).await
            {
                match tasks.get(&name).filter(|(_, task)| !task.is_finished()) {
                    Some((has_rows, _)) if Instant::now() < next_poll => has_rows.notify_one(),
                    _ => break,
                }
            }
        }
    }

    async fn report(
        &self,
        shared: &Shared,
        health: watch::Sender<RelayHealth>,
    ) -> Result<Infallible> {
        let mut backoff = RetryBackoff::new("report the outbox's backlog");
        let mut info = OutboxInfo { name: self.name.clone(), ..OutboxInfo::default() };
        loop {
            let next = Instant::now() + REPORT_GAP;
            let backlog = self.table.backlog().await;
            let stuck = shared.errors().values().next().cloned();
            info.error = backlog.as_ref().err().map(ToString::to_string).or(stuck);
            if let Ok((rows, lag)) = backlog {
                (info.backlog, info.lag_ms) = (rows, millis(lag));
            }
            health.send_modify(|it| {
                (it.outbox, it.reaches_database) = (Some(info.clone()), backlog.is_ok())
            });
            let reported = match self.store.check_layout().await {
                Err(error) if error.kind() == ErrorKind::Incompatible => return Err(error),
                Err(error) => Err(error),
                Ok(_) => self.store.report_outbox(&info).await,
            };
            health.send_modify(|it| it.reaches_redis = reported.is_ok());
            backoff.note(reported);
            sleep_until(next).await;
        }
    }
}
