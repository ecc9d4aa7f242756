//! Running other programs, for the exec and pool handlers.

mod group;
mod transcript;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use tokio::process::Command;

pub(super) use self::group::Group;
#[cfg(feature = "cli")]
pub(super) use self::group::kill_group;
#[cfg(feature = "cli")]
pub(super) use self::transcript::both_ends;
pub(super) use self::transcript::{Transcript, drain, with_headline};
use crate::environment::SERVICE_SECRETS;
use crate::error::{Error, Result};

#[derive(Debug, PartialEq)]
pub(super) struct Program {
    pub path: PathBuf,
    args: Vec<OsString>,
}

impl Program {
    /// `command` is the program and its arguments. It fails if the program cannot be found.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self> {
        let mut command = command.into_iter().map(Into::into);
        let name =
            command.next().ok_or_else(|| Error::invalid("the handler needs a program to run"))?;
        Ok(Self { path: find(name)?, args: command.collect() })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(&self.args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in SERVICE_SECRETS {
            command.env_remove(name);
        }
        command
    }
}

fn find(name: OsString) -> Result<PathBuf> {
    let name = PathBuf::from(name);
    let path = which::which(&name).map_err(|_| {
        let fix = if name.is_file() && name.components().count() == 1 {
            format!("it is not on PATH. Write ./{}", name.display())
        } else if name.is_file() {
            "it is not executable. Run chmod +x on it, or name its interpreter first".to_owned()
        } else if name.to_string_lossy().contains(' ') {
            "there is no such program. No shell is used, so give each argument separately"
                .to_owned()
        } else {
            "there is no such program. Check the path, or PATH".to_owned()
        };
        Error::invalid(format!("cannot run {name:?}: {fix}"))
    })?;
    match missing_interpreter(&path) {
        Some(interpreter) => Err(Error::invalid(format!(
            "cannot run {name:?}: its first line names {interpreter:?}, which does not exist{}",
            if interpreter.ends_with('\r') { ". Save the file with Unix line endings" } else { "" }
        ))),
        None => Ok(path),
    }
}

fn missing_interpreter(script: &PathBuf) -> Option<String> {
    let mut start = [0; 256];
    let size = std::io::Read::read(&mut std::fs::File::open(script).ok()?, &mut start).ok()?;
    let line = String::from_utf8_lossy(start[..size].strip_prefix(b"#!")?);
    let mut words = line.split('\n').next()?.split([' ', '\t']).filter(|word| !word.is_empty());
    let interpreter = match words.next()? {
        env if env.ends_with("/env") => words.next().filter(|word| !word.starts_with('-'))?,
        other => other,
    };
    which::which(interpreter).is_err().then(|| interpreter.to_owned())
}

pub(super) fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exit status {code}"),
        (_, signal) => format!("killed by signal {}", signal.unwrap_or_default()),
    }
}

/// Whether SIGHUP, SIGINT, SIGQUIT or SIGTERM ended it. Shells and the JVM report those as 128 and the number.
pub(super) fn is_from_stop_signal(status: ExitStatus) -> bool {
    matches!(status.signal().or(status.code().map(|code| code - 128)), Some(1 | 2 | 3 | 15))
}
