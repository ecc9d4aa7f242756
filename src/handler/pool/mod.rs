//! The pool handler: long-lived processes that get one job after another over a socket.

mod child;
mod fork;
mod fork_server;
mod hello;
mod outgoing;
mod pipe;
mod printed;
mod process;
mod protocol;
mod reload;
mod roster;
mod run;
mod source;
mod steps;
mod supervisor;

use std::ffi::OsString;
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use self::pipe::Pipe;
pub(crate) use self::protocol::JobToAdd;
use self::source::Origin;
pub(crate) use self::source::private_socket;
use self::supervisor::Pool;
pub(crate) use self::supervisor::PoolSettings;
use super::Handler;
use super::program::Program;
use crate::error::{Error, Result};

/// All the pools of one worker. Dropping it kills their processes.
pub(crate) struct Pools {
    settings: PoolSettings,
    pools: Vec<Arc<Pool>>,
    changes: watch::Sender<()>,
    tasks: JoinSet<()>,
}

/// How a worker's pools are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PoolHealth {
    /// Each has started, and has no fault.
    pub is_ready: bool,
    /// At least one has a process that takes jobs.
    pub takes_jobs: bool,
}

impl Pools {
    pub fn new(settings: PoolSettings) -> Self {
        Self {
            settings,
            pools: Vec::new(),
            changes: watch::Sender::default(),
            tasks: JoinSet::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    /// Handlers with the same command share a pool. It fails if the program cannot be found.
    pub fn handler(
        &mut self,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Handler> {
        Ok(self.handler_for(Origin::Program(Program::new(command)?)))
    }

    /// For an application that listens on this socket, and takes each connection for a process.
    pub fn handler_in_host(&mut self, socket: std::path::PathBuf) -> Handler {
        self.handler_for(Origin::Host(socket))
    }

    fn handler_for(&mut self, origin: Origin) -> Handler {
        let pool =
            self.pools.iter().find(|pool| pool.source.origin == origin).cloned().unwrap_or_else(
                || {
                    let pool =
                        Arc::new(Pool::new(origin, self.settings.clone(), self.changes.clone()));
                    self.pools.push(pool.clone());
                    pool
                },
            );
        let kind = super::Kind::Pool(pool.declared.clone());
        let handler = Handler::raw(move |context| {
            let pool = pool.clone();
            async move { run::run(&pool, &context).await }
        });
        Handler { kind, ..handler }
    }

    /// Starts the processes. Their messages are relayed by the caller's runtime, and what may be slow is left
    /// to `starter`. `report` is called now, and whenever their health may have changed.
    pub fn start(
        &mut self,
        starter: &Handle,
        reloads: bool,
        report: impl Fn(PoolHealth) + Send + 'static,
    ) {
        if reloads {
            let pools: Vec<Weak<Pool>> = self.pools.iter().map(Arc::downgrade).collect();
            reload::watch(move || {
                tracing::info!("a source file has changed, so the pool's processes are replaced");
                pools.iter().filter_map(Weak::upgrade).map(|pool| pool.reload()).count() > 0
            });
        }
        let (pools, mut changes) = (self.pools.clone(), self.changes.subscribe());
        report(health(&pools));
        pools.iter().for_each(|pool| _ = self.tasks.spawn(pool.clone().supervise(starter.clone())));
        self.tasks.spawn(async move {
            while changes.changed().await.is_ok() {
                report(health(&pools));
            }
        });
    }

    /// Starts each program once, and waits for its hello.
    pub async fn try_starting(&self) -> Result<()> {
        for pool in &self.pools {
            pool.start_process().await.map_err(Error::invalid)?;
        }
        Ok(())
    }

    /// Lets the programs exit by themselves, until `time_is_up` completes.
    pub async fn close(mut self, time_is_up: impl Future<Output = ()>) {
        let mut changes = self.changes.subscribe();
        for pool in &self.pools {
            pool.closing.cancel();
            pool.roster().retire(None);
        }
        let exits = changes.wait_for(|()| self.pools.iter().all(|pool| pool.roster().is_empty()));
        let closing = async {
            _ = exits.await;
            join_all(self.pools.iter().map(|pool| pool.source.close())).await;
        };
        tokio::select! {
            () = closing => {}
            () = time_is_up => {}
        }
        self.tasks.shutdown().await;
    }
}

fn health(pools: &[Arc<Pool>]) -> PoolHealth {
    let each = |pool: &Arc<Pool>| {
        let roster = pool.roster();
        (roster.takes_jobs(), roster.has_started && roster.fault.is_none())
    };
    let all: Vec<(bool, bool)> = pools.iter().map(each).collect();
    PoolHealth {
        is_ready: all.iter().all(|pool| pool.1),
        takes_jobs: all.iter().any(|pool| pool.0),
    }
}
