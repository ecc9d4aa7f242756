//! A program that has loaded its application once, and forks the pool's processes. docs/pool.md has the protocol.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::net::{
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, sendmsg, shutdown,
};
use rustix::process::Pid;
use tokio::io::{AsyncBufReadExt, BufReader, Interest, Lines};
use tokio::net::unix::pipe::{Receiver, pipe};
use tokio::sync::Mutex;

use super::child::Child;
use crate::handler::program::kill_group;

/// It lives for as long as any of its forks, since it reports their exits.
pub(super) struct ForkServer {
    child: Mutex<Child>,
    socket: tokio::net::UnixStream,
}

/// A forked process and its group. Dropping it kills whatever is left in that.
pub(super) struct Fork {
    pid: Pid,
    reports: Lines<BufReader<Receiver>>,
    status: Option<ExitStatus>,
    _tether: OwnedFd,
    _server: Arc<ForkServer>,
}

async fn next_number(reports: &mut Lines<BufReader<Receiver>>) -> Option<i32> {
    reports.next_line().await.ok()??.parse().ok()
}

impl ForkServer {
    pub fn new(child: Child, socket: tokio::net::UnixStream) -> Arc<Self> {
        Arc::new(Self { child: Mutex::new(child), socket })
    }

    /// Gives the new process, its id, and the socket on which it will say hello.
    pub async fn fork(self: &Arc<Self>) -> io::Result<(Child, i32, tokio::net::UnixStream)> {
        let ((socket, their_socket), stdout, stderr) = (UnixStream::pair()?, pipe()?, pipe()?);
        let (tether, reports) = (pipe()?, pipe()?);
        self.send([
            their_socket.into(),
            stdout.0.into_blocking_fd()?,
            stderr.0.into_blocking_fd()?,
            tether.1.into_blocking_fd()?,
            reports.0.into_blocking_fd()?,
        ])
        .await?;
        let (tether, mut reports) =
            (tether.0.into_blocking_fd()?, BufReader::new(reports.1).lines());
        // Killing the group 1 would mean every process.
        let pid = next_number(&mut reports).await.filter(|pid| *pid > 1).and_then(Pid::from_raw);
        let pid = pid.ok_or_else(|| io::Error::other("it did not report a process id"))?;
        let fork = Fork { pid, reports, status: None, _tether: tether, _server: self.clone() };
        socket.set_nonblocking(true)?;
        Ok((
            Child::forked(fork, stdout.1, stderr.1),
            pid.as_raw_pid(),
            tokio::net::UnixStream::from_std(socket)?,
        ))
    }

    async fn send(&self, descriptors: [OwnedFd; 5]) -> io::Result<()> {
        let send = || {
            let borrowed = descriptors.each_ref().map(AsFd::as_fd);
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(5))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&borrowed));
            Ok(sendmsg(&self.socket, &[IoSlice::new(b"\n")], &mut control, SendFlags::empty())?)
        };
        self.socket.async_io(Interest::WRITABLE, send).await.map(drop)
    }

    /// Tells it to exit, and waits for that.
    pub async fn close(&self) {
        _ = shutdown(&self.socket, Shutdown::Write);
        self.child.lock().await.status().await;
    }
}

impl Fork {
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
