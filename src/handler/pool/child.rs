//! The operating system's side of a pool's process.

use std::future::pending;
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::process::{ChildStdin, Command};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::fork::Fork;
use super::printed::Printed;
use crate::handler::program::{Group, describe, with_headline};

/// How long a process's socket and pipes are read after it has exited.
pub(super) const LINGER: Duration = Duration::from_secs(1);

/// Dropping it kills the process, unless that is an application's own.
pub(super) struct Child {
    kind: Kind,
    pub printed: Printed,
    readers: TaskTracker,
}

enum Kind {
    Spawned {
        group: Group,
        _tether: ChildStdin,
    },
    Forked(Fork),
    /// A connection to the application that has started this worker.
    Host,
}

impl Child {
    pub async fn spawn(mut command: Command, socket: &Path) -> io::Result<Self> {
        // Python would hold back what it prints, and lose it in a crash.
        command.env("ACKLINE_SOCKET", socket).env("PYTHONUNBUFFERED", "1");
        let mut group = Group::spawn_tethered(command).await?;
        let (tether, stdout, stderr) = group.pipes();
        Ok(Self::new(Kind::Spawned { group, _tether: tether }, stdout, stderr))
    }

    pub fn forked<R: AsyncRead + Send + Unpin + 'static>(fork: Fork, stdout: R, stderr: R) -> Self {
        Self::new(Kind::Forked(fork), stdout, stderr)
    }

    pub fn host() -> Self {
        Self::new(Kind::Host, tokio::io::empty(), tokio::io::empty())
    }

    fn new(
        kind: Kind,
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stderr: impl AsyncRead + Send + Unpin + 'static,
    ) -> Self {
        let (printed, readers) = (Printed::default(), TaskTracker::new());
        readers.spawn(printed.clone().follow(stdout, stderr));
        readers.close();
        Self { kind, printed, readers }
    }

    pub fn is_host(&self) -> bool {
        matches!(self.kind, Kind::Host)
    }

    /// Kills what is left, and gives `what` with the last thing that the program printed.
    pub async fn last_words(self, what: String) -> String {
        drop(self.kind);
        _ = timeout(LINGER, self.readers.wait()).await;
        with_headline(&what, &self.printed.text())
    }

    /// Waits for its exit, and describes that.
    pub async fn status(&mut self) -> String {
        match &mut self.kind {
            Kind::Spawned { group, .. } => {
                group.wait().await.map_or_else(|error| error.to_string(), describe)
            }
            Kind::Forked(fork) => describe(fork.wait().await),
            Kind::Host => pending().await,
        }
    }
}
