//! One process of a pool: carrying its messages, and finding out how it ended.

use std::io::Cursor;
use std::net::Shutdown;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::child::{Child, LINGER};
use super::printed::Printed;
use super::protocol::{self, Message};
use super::roster::{Exit, Orders};

/// How long a program may take to exit after it has closed its socket by itself.
const EXIT_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Process {
    pub child: Child,
    /// It is on no runtime, so that the one which relays its messages is the one to be woken for them.
    pub socket: std::os::unix::net::UnixStream,
    /// What came behind its hello.
    pub unread: Vec<u8>,
    /// The process that has connected, which may be a descendant of the one that was started.
    pub pid: Option<i32>,
}

impl Process {
    pub fn printed(&self) -> Printed {
        self.child.printed.clone()
    }

    /// Sends `lines` to the process and gives its messages to `receive`, until it has ended.
    pub async fn relay(
        self,
        mut lines: UnboundedReceiver<Vec<u8>>,
        (orders, grace): (&Orders, Duration),
        mut receive: impl FnMut(Message) -> Result<(), String> + Send + 'static,
    ) -> Exit {
        let Self { mut child, socket, unread, .. } = self;
        let (reader, writer) = match socket.try_clone().and_then(UnixStream::from_std) {
            Ok(socket) => socket.into_split(),
            Err(error) => return Exit::BrokeProtocol(format!("cannot watch a socket: {error}")),
        };
        let reading = async move {
            let mut reader = BufReader::new(Cursor::new(unread).chain(reader));
            while let Some(message) = protocol::read(&mut reader).await? {
                receive(message)?;
            }
            Ok(())
        };
        let writing = async move {
            let (mut writer, mut batch) = (BufWriter::with_capacity(64 << 10, writer), Vec::new());
            while lines.recv_many(&mut batch, 1024).await > 0 {
                for line in batch.drain(..) {
                    _ = writer.write_all(&line).await;
                }
                _ = writer.flush().await;
            }
            drop(writer);
            sleep(grace.max(EXIT_WAIT)).await;
        };
        // As tasks, so that a line wakes nothing else.
        let mut reading = AbortOnDropHandle::new(tokio::spawn(reading));
        let mut writing = AbortOnDropHandle::new(tokio::spawn(writing));
        // A descendant may keep the socket open. Whatever has arrived is still read, however long that takes.
        let end_reading = async {
            child.status().await;
            sleep(LINGER).await;
            _ = socket.shutdown(Shutdown::Read);
            std::future::pending().await
        };
        let read = tokio::select! {
            read = &mut reading => read,
            never = end_reading => never,
            _ = &mut writing => return Exit::Killed,
            () = orders.kill.cancelled() => return Exit::Killed,
        };
        drop(writing);
        if let Err(why) = read.unwrap_or_else(|panic| Err(panic.to_string())) {
            return Exit::BrokeProtocol(format!("the pool's program broke the protocol: {why}"));
        }
        orders.is_lost.cancel();
        if child.is_host() {
            return Exit::Crashed("the application has closed its socket".to_owned());
        }
        let wait = if orders.retire.is_cancelled() { grace.max(EXIT_WAIT) } else { EXIT_WAIT };
        match timeout(wait, child.status()).await {
            Ok(status) => Exit::Crashed(
                child.last_words(format!("the pool's process ended ({status})")).await,
            ),
            Err(_) => Exit::Crashed("the pool's process closed its socket".to_owned()),
        }
    }
}

/// The memory that a process has resident, where the system says.
pub(super) fn resident_bytes(pid: i32) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
