//! A process that a fork server has started.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::Pid;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe::Receiver;

use crate::handler::program::kill_group;

/// A forked process and its group. Dropping it kills whatever is left in that.
pub(super) struct Fork {
    pid: Pid,
    reports: Lines<BufReader<Receiver>>,
    status: Option<ExitStatus>,
    _tether: OwnedFd,
    /// Its server, which has to outlive it.
    _server: Arc<dyn Send + Sync>,
}

async fn next_number(reports: &mut Lines<BufReader<Receiver>>) -> Option<i32> {
    reports.next_line().await.ok()??.parse().ok()
}

impl Fork {
    /// `reports` is the pipe on which its server writes its id, and later its exit status.
    pub async fn new(
        reports: Receiver,
        tether: OwnedFd,
        server: Arc<dyn Send + Sync>,
    ) -> io::Result<Self> {
        let mut reports = BufReader::new(reports).lines();
        // Killing the group 1 would mean every process.
        let pid = next_number(&mut reports).await.filter(|pid| *pid > 1).and_then(Pid::from_raw);
        let pid = pid.ok_or_else(|| io::Error::other("it did not report a process id"))?;
        Ok(Self { pid, reports, status: None, _tether: tether, _server: server })
    }

    pub fn id(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    /// It never completes if the server has died, which leaves this process running.
    pub async fn wait(&mut self) -> ExitStatus {
        if self.status.is_none() {
            self.status = next_number(&mut self.reports).await.map(ExitStatus::from_raw);
        }
        match self.status {
            Some(status) => status,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        kill_group(self.pid);
    }
}
