//! A program that has loaded its application once, and forks the pool's processes. docs/pool.md has the protocol.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::net::{
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, sendmsg, shutdown,
};
use tokio::io::Interest;
use tokio::net::unix::pipe::pipe;
use tokio::sync::Mutex;

use super::child::Child;
use super::fork::Fork;

/// It lives for as long as any of its forks, since it reports their exits.
pub(super) struct ForkServer {
    child: Mutex<Child>,
    socket: tokio::net::UnixStream,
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
        let fork = Fork::new(reports.1, tether.0.into_blocking_fd()?, self.clone()).await?;
        let id = fork.id();
        socket.set_nonblocking(true)?;
        Ok((Child::forked(fork, stdout.1, stderr.1), id, tokio::net::UnixStream::from_std(socket)?))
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
