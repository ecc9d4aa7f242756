//! The exec handler: one process for each job.

mod group;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use self::group::Group;
use super::redact::{margin, redact, redact_text};
use super::{Context, Handler};
use crate::error::{Error, Result};
use crate::job::verdict::Failure;

/// `EX_DATAERR` of sysexits.h.
const PERMANENT_EXIT: i32 = 65;
const STDERR_KEPT: usize = 2048;
/// How long the pipes are read after the exit. Only a process that left the group keeps them open.
const LINGER: Duration = Duration::from_secs(1);

struct Program {
    path: PathBuf,
    args: Vec<OsString>,
}

impl Handler {
    /// Runs a program for each job, without a shell. `command` is the program and its arguments.
    ///
    /// The payload goes to its stdin, and its stdout is the output. Exit 0 succeeds, 65 fails for
    /// good, and anything else retries. It fails if the program cannot be found.
    pub fn exec(command: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self> {
        let mut command = command.into_iter().map(Into::into);
        let name = command.next().ok_or_else(|| Error::invalid("exec needs a program to run"))?;
        let program = Arc::new(Program { path: find(name)?, args: command.collect() });
        Ok(Self::raw(move |context| {
            let program = program.clone();
            async move { program.run(&context).await }
        }))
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

impl Program {
    async fn run(&self, context: &Context) -> Result<Vec<u8>, Failure> {
        let payload = context.attempt.job.payload.for_outside().map_err(Failure::permanent)?;
        let mut group = Group::spawn(self.command(context)).await.map_err(|error| {
            let reason = format!("cannot start {}: {error}", self.path.display());
            match error.kind() {
                // The job's own values are in the environment.
                ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Failure::retry(reason),
                _ => Failure::cannot_start(Some(&error), reason),
            }
        })?;
        let (mut stdin, stdout, stderr) = group.pipes();
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        // One byte past the limit shows that the output was cut.
        let limit = context.attempt.max_output + 1 + margin();
        let stderr_limit = STDERR_KEPT + margin();
        let pipes = async {
            tokio::join!(
                // A program is free not to read its input.
                async move { _ = stdin.write_all(&payload).await },
                drain(stdout, |chunk| output.extend(chunk.iter().take(limit - output.len()))),
                drain(stderr, |chunk| {
                    errors.extend(chunk);
                    errors.drain(..errors.len().saturating_sub(stderr_limit));
                }),
            );
        };
        let (status, stopped) = supervise(group, pipes, context).await?;
        // The program has the worker's environment, and so its other handlers' keys.
        let errors = last_words(&errors, errors.len() == stderr_limit);
        let cut = output.len() == limit;
        let failure = || {
            format!(
                "{}{}{}",
                describe(status),
                if errors.trim().is_empty() { "" } else { ": " },
                errors.trim()
            )
        };
        match status.code() {
            // A program that exits cleanly because it was told to stop has not done its job.
            Some(0) if !stopped => Ok(redact(output, cut)),
            Some(PERMANENT_EXIT) => Err(Failure::permanent(failure())),
            _ => Err(Failure::retry(failure())),
        }
    }

    fn command(&self, context: &Context) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(&self.args)
            .env("ACKLINE_JOB_ID", context.id())
            .env("ACKLINE_JOB_TYPE", context.job_type().unwrap_or_default())
            .env("ACKLINE_JOB_QUEUE", context.queue())
            .env("ACKLINE_JOB_ATTEMPT", context.attempt().to_string())
            .env("ACKLINE_JOB_KEY", context.key().unwrap_or_default())
            .env("ACKLINE_JOB_IDEMPOTENCY_KEY", context.idempotency_key())
            .env(
                "ACKLINE_JOB_FINISHED_BATCH",
                context.attempt.job.batch_report().unwrap_or_default(),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for (name, value) in
            [("TRACEPARENT", context.traceparent()), ("TRACESTATE", context.tracestate())]
        {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// Works the pipes until the program exits. Gives its status, and whether it was told to stop.
async fn supervise(
    mut group: Group,
    pipes: impl Future<Output = ()>,
    context: &Context,
) -> std::io::Result<(ExitStatus, bool)> {
    let mut pipes = std::pin::pin!(pipes);
    let (mut drained, mut stopped) = (false, false);
    let status = loop {
        tokio::select! {
            biased;
            status = group.wait() => break status?,
            () = context.cancelled(), if !stopped => {
                stopped = true;
                group.terminate();
            }
            () = &mut pipes, if !drained => drained = true,
        }
    };
    drop(group);
    if !drained {
        _ = tokio::time::timeout(LINGER, pipes).await;
    }
    Ok((status, stopped))
}

async fn drain(mut pipe: impl AsyncRead + Unpin, mut take: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(size @ 1..) = pipe.read(&mut buffer).await {
        take(&buffer[..size]);
    }
}

/// If the start of `stderr` was dropped, it may begin inside a secret, so the margin is dropped too.
fn last_words(stderr: &[u8], cut: bool) -> String {
    let text = redact_text(&String::from_utf8_lossy(stderr));
    text[text.ceil_char_boundary(if cut { margin() } else { 0 })..].to_owned()
}

fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exit status {code}"),
        (_, signal) => format!("killed by signal {}", signal.unwrap_or_default()),
    }
}
