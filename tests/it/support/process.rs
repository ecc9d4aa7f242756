//! A process that a test started, and that ends with the test.

use std::io::{PipeReader, PipeWriter, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub use rustix::process::Signal;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, kill_process, prlimit};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{eventually, until};

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Exit {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::with_input(command, b"")
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        Self::launch(command.stdin(stdin), None)
    }

    /// Its stdout and stderr go to the pipe that this gives.
    pub fn piped(command: &mut Command) -> (Self, PipeReader) {
        let (reader, writer) = std::io::pipe().unwrap();
        (Self::launch(command.stdin(Stdio::null()), Some(writer)), reader)
    }

    fn launch(command: &mut Command, pipe: Option<PipeWriter>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        match pipe {
            Some(pipe) => command.stdout(pipe.try_clone().unwrap()).stderr(pipe),
            None => command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()),
        };
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("starting {:?}: {error}", command.get_program()));
        Self { child, stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sets how many files it may have open, and gives the limit before that.
    pub fn limit_files(&self, files: Option<u64>) -> Option<u64> {
        let limit = Rlimit { current: files, ..getrlimit(Resource::Nofile) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limit).unwrap().current
    }

    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn stdout(&self) -> String {
        read(self.stdout.path())
    }

    pub fn log(&self) -> String {
        read(self.stderr.path())
    }

    pub async fn logged(&self, text: &str) {
        until(&format!("{text:?} in the log"), async || self.log().contains(text)).await;
    }

    pub async fn started(self) -> Self {
        self.logged("worker started").await;
        self
    }

    pub async fn exit(mut self) -> Exit {
        let status = eventually("a process to exit", async || self.child.try_wait().unwrap()).await;
        Exit { code: status.code(), stdout: read(self.stdout.path()), stderr: self.log() }
    }

    pub async fn terminate(self) -> Exit {
        self.signal(Signal::TERM);
        self.exit().await.ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the end of the log of process {}\n{}",
                self.child.id(),
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}

impl Exit {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed(&self, code: i32, message: &str) {
        assert!(
            self.code == Some(code) && self.stderr.contains(message),
            "expected {code} and {message:?}: {self:#?}"
        );
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

pub fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The state that `ps` gives a process, such as `S` or `Z`. `None` once it is gone.
pub fn state_of(pid: &str) -> Option<char> {
    let output =
        Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().expect("running ps");
    String::from_utf8_lossy(&output.stdout).trim().chars().next()
}

/// An orphan is reaped by init, which in a container may never happen.
pub async fn wait_dead(pids: &[String]) {
    until("the processes to end", async || {
        pids.iter().all(|pid| state_of(pid).is_none_or(|state| state == 'Z'))
    })
    .await;
}
