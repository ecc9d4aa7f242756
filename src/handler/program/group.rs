//! A program and its descendants, which do not outlive their worker.

use std::io;
use std::process::ExitStatus;
use std::sync::{LazyLock, mpsc};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, waitpgid};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

type Task = Box<dyn FnOnce() + Send>;

/// Linux kills a program when the *thread* that started it ends, and a runtime's threads come and
/// go. So one thread, which never ends, starts them all.
static STARTER: LazyLock<mpsc::Sender<Task>> = LazyLock::new(|| {
    let (sender, tasks) = mpsc::channel::<Task>();
    std::thread::spawn(move || tasks.into_iter().for_each(|task| task()));
    sender
});

/// A process group. Dropping it kills whatever is left in it.
pub(in crate::handler) struct Group {
    leader: Child,
    id: Option<Pid>,
}

impl Group {
    /// Like [`Group::spawn`], for a program that gets no input. The pipe for its stdin is used to have the
    /// kernel kill the whole group if the worker dies, so it has to be kept open.
    #[cfg(feature = "cli")]
    pub async fn spawn_tethered(mut command: Command) -> io::Result<Self> {
        die_with_stdin(&mut command);
        Self::spawn(command).await
    }

    pub async fn spawn(mut command: Command) -> io::Result<Self> {
        command.process_group(0).kill_on_drop(true);
        die_with_worker(&mut command);
        let (runtime, (sender, started)) = (Handle::current(), oneshot::channel());
        let task = move || {
            let _inside = runtime.enter();
            let group = command.spawn().map(|leader| {
                let id = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
                Self { leader, id }
            });
            _ = sender.send(group);
        };
        _ = STARTER.send(Box::new(task));
        started.await.map_err(io::Error::other)?
    }

    pub fn pipes(&mut self) -> (ChildStdin, ChildStdout, ChildStderr) {
        let Child { stdin, stdout, stderr, .. } = &mut self.leader;
        let pipes = stdin.take().zip(stdout.take()).zip(stderr.take());
        let ((stdin, stdout), stderr) =
            pipes.expect("the command pipes all three, and they are taken once");
        (stdin, stdout, stderr)
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub fn terminate(&self) {
        self.id.inspect(|id| _ = kill_process_group(*id, Signal::TERM));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.id.into_iter().for_each(kill_group);
    }
}

pub(in crate::handler) fn kill_group(id: Pid) {
    // It fails only if the group is empty already.
    _ = kill_process_group(id, Signal::KILL);
    // The first process of a container inherits every orphan, and nobody else will reap them.
    if getpid().is_init() && waitpgid(id, WaitOptions::NOHANG).is_ok() {
        _ = std::thread::Builder::new()
            .spawn(move || while waitpgid(id, WaitOptions::empty()).is_ok() {});
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn die_with_worker(command: &mut Command) {
    use rustix::process::{getppid, set_parent_process_death_signal};

    let worker = getpid();
    let in_child = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The worker may have died before that call.
        if getppid() == Some(worker) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor
    // takes a lock.
    unsafe { command.pre_exec(in_child) };
}

#[cfg(not(target_os = "linux"))]
fn die_with_worker(_: &mut Command) {}

#[cfg(all(target_os = "linux", feature = "cli"))]
#[allow(unsafe_code)]
fn die_with_stdin(command: &mut Command) {
    const F_SETSIG: i32 = 10;
    /// Above the descriptors that shell scripts choose for themselves.
    const OUT_OF_THE_WAY: i32 = 64;
    let in_child = || {
        let settings = [
            (libc::F_SETOWN, -getpid().as_raw_pid()),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
            (libc::F_DUPFD, OUT_OF_THE_WAY),
        ];
        // SAFETY: these commands take a number, and touch no memory.
        let failed =
            settings.iter().any(|(name, value)| unsafe { libc::fcntl(0, *name, *value) } < 0);
        if failed {
            return Err(io::Error::last_os_error());
        }
        // Whatever reads the real stdin, such as ffmpeg, finds its end and does not wait for ever.
        let nothing =
            rustix::fs::open(c"/dev/null", rustix::fs::OFlags::CLOEXEC, rustix::fs::Mode::empty())?;
        Ok(rustix::stdio::dup2_stdin(nothing)?)
    };
    // SAFETY: between fork and exec the closure only makes system calls.
    unsafe { command.pre_exec(in_child) };
}

#[cfg(all(not(target_os = "linux"), feature = "cli"))]
fn die_with_stdin(_: &mut Command) {}
