//! Where a pool gets its processes from: by starting a program, by having that fork, or by connecting to an application.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::child::Child;
use super::fork_server::ForkServer;
use super::hello::Hello;
use super::process::Process;
use super::protocol::{self, Message, Op};
use crate::format::time::show;
use crate::handler::program::Program;

#[derive(PartialEq)]
pub(super) enum Origin {
    Program(Program),
    /// The socket on which an application listens.
    Host(PathBuf),
}

pub(super) struct Source {
    pub origin: Origin,
    /// What a program gets beside the worker's own variables. One without a value is unset.
    variables: Vec<(&'static str, Option<OsString>)>,
    patience: Duration,
    loaded: Mutex<Loaded>,
}

/// What the program that was last started has turned out to be.
enum Loaded {
    Unknown,
    /// It does not fork, so several can start at once.
    Plain,
    /// With the number of reloads before it.
    Server(Arc<ForkServer>, u64),
}

/// A process that has sent its first message.
struct Greeted {
    child: Child,
    socket: BufReader<UnixStream>,
    message: Message,
    pid: Option<i32>,
}

/// A socket for one process, in a folder that only this user can enter.
pub(crate) fn private_socket() -> io::Result<(tempfile::TempDir, PathBuf, UnixListener)> {
    let folder = tempfile::Builder::new()
        .prefix("ackline-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path)?;
    Ok((folder, path, listener))
}

impl Source {
    pub fn new(
        origin: Origin,
        variables: Vec<(&'static str, Option<OsString>)>,
        patience: Duration,
    ) -> Self {
        Self { origin, variables, patience, loaded: Mutex::new(Loaded::Unknown) }
    }

    fn name(&self) -> std::path::Display<'_> {
        match &self.origin {
            Origin::Program(Program { path, .. }) | Origin::Host(path) => path.display(),
        }
    }

    /// `reloads` counts the changes to the program's source. No process is forked from a copy that is older than the last.
    pub async fn start(&self, reloads: u64) -> Result<(Process, Hello), String> {
        let name = self.name();
        let Greeted { child, socket, message, pid } = match &self.origin {
            Origin::Program(program) => self.spawn_or_fork(program, reloads).await?,
            Origin::Host(path) => {
                let greeted = self.greet(Child::host(), UnixStream::connect(path)).await?;
                Greeted { pid: None, ..greeted }
            }
        };
        let unread = socket.buffer().to_vec();
        let socket = socket.into_inner().into_std().map_err(|error| error.to_string())?;
        match message.into_hello() {
            Ok(hello) => Ok((Process { child, socket, unread, pid }, hello)),
            Err(why) => Err(child.last_words(format!("{name} broke the protocol: {why}")).await),
        }
    }

    async fn spawn_or_fork(&self, program: &Program, reloads: u64) -> Result<Greeted, String> {
        let mut loaded = self.loaded.lock().await;
        let forked = match &*loaded {
            Loaded::Server(server, known) if *known >= reloads => self.fork(server).await.ok(),
            _ => None,
        };
        let (child, pid, socket) = match forked {
            Some(forked) => forked,
            None => {
                let greeted = if matches!(*loaded, Loaded::Plain) {
                    drop(loaded);
                    let greeted = self.spawn(program).await?;
                    loaded = self.loaded.lock().await;
                    greeted
                } else {
                    *loaded = Loaded::Unknown;
                    self.spawn(program).await?
                };
                if greeted.message.op != Op::Loaded {
                    *loaded = Loaded::Plain;
                    return Ok(greeted);
                }
                let server = ForkServer::new(greeted.child, greeted.socket.into_inner());
                let forked = self.fork(&server).await?;
                *loaded = Loaded::Server(server, reloads);
                forked
            }
        };
        drop(loaded);
        let greeted = self.greet(child, async { Ok(socket) }).await?;
        Ok(Greeted { pid: Some(pid), ..greeted })
    }

    async fn fork(&self, server: &Arc<ForkServer>) -> Result<(Child, i32, UnixStream), String> {
        let forked =
            timeout(self.patience, server.fork()).await.unwrap_or_else(|late| Err(late.into()));
        forked.map_err(|error| format!("{} cannot fork: {error}", self.name()))
    }

    async fn spawn(&self, program: &Program) -> Result<Greeted, String> {
        let (name, mut command) = (self.name(), program.command());
        // The order of a Python set depends on it, and a workflow has to find the same order on any worker.
        if std::env::var_os("PYTHONHASHSEED").is_none_or(|seed| seed.is_empty()) {
            command.env("PYTHONHASHSEED", "0");
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let (_folder, path, listener) = private_socket().map_err(|error| {
            format!("cannot make a socket for {name}: {error}. TMPDIR has to name a folder that can be written to")
        })?;
        let child = Child::spawn(command, &path)
            .await
            .map_err(|error| format!("cannot start {name}: {error}"))?;
        self.greet(child, async { Ok(listener.accept().await?.0) }).await
    }

    async fn greet(
        &self,
        mut child: Child,
        connection: impl Future<Output = io::Result<UnixStream>>,
    ) -> Result<Greeted, String> {
        let name = self.name();
        let greeting = async {
            let socket =
                connection.await.map_err(|error| format!("cannot connect to {name}: {error}"))?;
            let pid = socket.peer_cred().ok().and_then(|peer| peer.pid());
            let mut socket = BufReader::new(socket);
            match protocol::read(&mut socket).await {
                Ok(Some(message)) => Ok((socket, message, pid)),
                // Its exit says more.
                Ok(None) => std::future::pending().await,
                Err(why) => Err(format!("{name} broke the protocol: {why}")),
            }
        };
        let why = tokio::select! {
            biased;
            greeted = greeting => match greeted {
                Ok((socket, message, pid)) => return Ok(Greeted { child, socket, message, pid }),
                Err(why) => why,
            },
            status = child.status() => format!("{name} ended before it said hello, with {status}"),
            () = sleep(self.patience) => format!("{name} did not say hello on ACKLINE_SOCKET within pool_start_timeout ({})", show(self.patience)),
        };
        Err(child.last_words(why).await)
    }

    /// Lets a program that forks exit by itself.
    pub async fn close(&self) {
        if let Loaded::Server(server, _) = &*self.loaded.lock().await {
            server.close().await;
        }
    }
}
