//! One process of a pool: starting it, carrying its messages, and finding out how it ended.

use std::io::Cursor;
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{ChildStdin, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::hello::Hello;
use super::printed::Printed;
use super::protocol::{self, Message};
use super::roster::{Exit, Orders};
use crate::format::time::show;
use crate::handler::program::{Group, describe, with_headline};

/// How long a program may take to exit after its socket has closed.
const EXIT_WAIT: Duration = Duration::from_secs(5);
/// How long its socket and pipes are read after it has exited.
const LINGER: Duration = Duration::from_secs(1);

/// The operating system's side of a process. Dropping it kills the process.
struct Child {
    group: Group,
    _tether: ChildStdin,
    printed: Printed,
    readers: TaskTracker,
}

pub(super) struct Process {
    child: Child,
    /// It is on no runtime, so that the one which relays its messages is the one to be woken for them.
    socket: std::os::unix::net::UnixStream,
    /// What came behind its hello.
    unread: Vec<u8>,
    /// The process that has connected, which may be a descendant of the one that was started.
    pub pid: Option<i32>,
}

impl Child {
    async fn spawn(mut command: Command, socket: &std::path::Path) -> std::io::Result<Self> {
        // Python would hold back what it prints, and lose it in a crash.
        command.env("ACKLINE_SOCKET", socket).env("PYTHONUNBUFFERED", "1");
        let mut group = Group::spawn_tethered(command).await?;
        let ((tether, stdout, stderr), readers) = (group.pipes(), TaskTracker::new());
        let printed = Printed::default();
        readers.spawn(printed.clone().follow(stdout, stderr));
        readers.close();
        Ok(Self { group, _tether: tether, printed, readers })
    }

    /// Kills what is left, and gives `what` with the last thing that the program printed.
    async fn last_words(self, what: String) -> String {
        drop(self.group);
        _ = timeout(LINGER, self.readers.wait()).await;
        with_headline(&what, &self.printed.text())
    }

    async fn status(&mut self) -> String {
        self.group.wait().await.map_or_else(|error| error.to_string(), describe)
    }
}

/// A socket for one process, in a folder that only this user can enter.
fn listen() -> std::io::Result<(tempfile::TempDir, std::path::PathBuf, UnixListener)> {
    let folder = tempfile::Builder::new()
        .prefix("ackline-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path)?;
    Ok((folder, path, listener))
}

impl Process {
    pub fn printed(&self) -> Printed {
        self.child.printed.clone()
    }

    pub async fn start(command: Command, patience: Duration) -> Result<(Self, Hello), String> {
        let name = command.as_std().get_program().display().to_string();
        let (_folder, path, listener) =
            listen().map_err(|error| format!("cannot make a socket for {name}: {error}. TMPDIR has to name a folder that can be written to"))?;
        let mut child = Child::spawn(command, &path)
            .await
            .map_err(|error| format!("cannot start {name}: {error}"))?;
        let greeting = async {
            let (socket, _) = listener.accept().await.map_err(|error| error.to_string())?;
            let pid = socket.peer_cred().ok().and_then(|peer| peer.pid());
            let mut reader = BufReader::new(socket);
            let Some(message) = protocol::read(&mut reader).await? else {
                // Its exit says more.
                return std::future::pending().await;
            };
            let unread = reader.buffer().to_vec();
            let socket = reader.into_inner().into_std().map_err(|error| error.to_string())?;
            Ok::<_, String>((message.into_hello()?, socket, unread, pid))
        };
        let why = tokio::select! {
            biased;
            greeted = greeting => match greeted {
                Ok((hello, socket, unread, pid)) => return Ok((Self { child, socket, unread, pid }, hello)),
                Err(why) => format!("{name} broke the protocol: {why}"),
            },
            status = child.status() => format!("{name} ended before it said hello, with {status}"),
            () = sleep(patience) => format!("{name} did not say hello on ACKLINE_SOCKET within pool_start_timeout ({})", show(patience)),
        };
        Err(child.last_words(why).await)
    }

    /// Sends `lines` to the process and gives its messages to `receive`, until it has ended.
    pub async fn relay(
        self,
        mut lines: UnboundedReceiver<Vec<u8>>,
        orders: &Orders,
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
            sleep(EXIT_WAIT).await;
        };
        // As tasks, so that a line wakes nothing else.
        let mut reading = AbortOnDropHandle::new(tokio::spawn(reading));
        let mut writing = AbortOnDropHandle::new(tokio::spawn(writing));
        // A descendant may keep the socket open. Whatever has arrived is still read, however long that takes.
        let end_reading = async {
            _ = child.group.wait().await;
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
        match timeout(EXIT_WAIT, child.status()).await {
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
