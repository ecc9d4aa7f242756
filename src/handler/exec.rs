//! The exec handler: one process for each job.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::program::{
    Group, Program, Transcript, describe, drain, is_from_stop_signal, with_headline,
};
use super::{Context, Handler};
use crate::error::Result;
use crate::format::time::millis;
use crate::job::log::LogLevel;
use crate::job::output::without_json_bom;
use crate::job::verdict::Failure;

/// `EX_DATAERR` of sysexits.h.
const PERMANENT_EXIT: i32 = 65;
/// How long the pipes are read after the exit. Only a process that left the group keeps them open.
const LINGER: Duration = Duration::from_secs(1);
/// So that one job cannot crowd the others out of the log.
const MAX_LOGGED_LINES: usize = 1000;
/// Linux refuses to start a program with a variable of 128 KiB.
const MAX_METADATA: usize = 64 << 10;

impl Handler {
    /// Runs a program for each job, without a shell. `command` is the program and its arguments.
    ///
    /// The payload goes to its stdin, and its stdout is the output. Exit 0 succeeds, 65 fails for
    /// good, and anything else retries. It fails if the program cannot be found.
    pub fn exec(command: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self> {
        let program = Arc::new(Program::new(command)?);
        Ok(Self::raw(move |context| {
            let program = program.clone();
            async move { run(&program, &context).await }
        }))
    }
}

async fn run(program: &Program, context: &Context) -> Result<Vec<u8>, Failure> {
    let payload = context.attempt.job.payload.for_outside().map_err(Failure::permanent)?;
    let mut group = Group::spawn(command(program, context)?).await.map_err(|error| {
        let reason = format!("cannot start {}: {error}", program.path.display());
        match error.kind() {
            // The job's own values are in the environment.
            ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Failure::retry(reason),
            _ => Failure::cannot_start(Some(&error), reason),
        }
    })?;
    let (mut stdin, stdout, stderr) = group.pipes();
    let (mut output, mut printed, mut errors, mut lines) =
        (Vec::new(), Transcript::new(), Transcript::new(), 0);
    let mut log = |line: &str| {
        context.attempt.record(LogLevel::Info, line);
        lines += 1;
        match lines {
            ..=MAX_LOGGED_LINES => tracing::info!(line, "stderr"),
            next if next == MAX_LOGGED_LINES + 1 => {
                tracing::info!("the rest of stderr is left out of the log")
            }
            _ => {}
        }
    };
    // One byte past the limit shows that the output is too large.
    let limit = context.attempt.max_output + 1;
    let pipes = async {
        tokio::join!(
            // A program is free not to read its input.
            async move { _ = stdin.write_all(&payload).await },
            drain(stdout, |chunk| {
                output.extend(chunk.iter().take(limit - output.len()));
                printed.push(chunk);
            }),
            drain(stderr, |chunk| errors.push_lines(chunk, &mut log)),
        );
    };
    let (status, stopped) = supervise(group, pipes, context).await?;
    errors.flush(log);
    // PHP prints a fatal error to stdout.
    let last_words =
        || Some(errors.text()).filter(|text| !text.is_empty()).unwrap_or_else(|| printed.text());
    let failure = || with_headline(&describe(status), &last_words());
    match status.code() {
        // A program that exits cleanly because it was told to stop has not done its job.
        Some(0) if !stopped && output.len() == limit => Ok(output),
        Some(0) if !stopped => Ok(without_json_bom(output)),
        Some(PERMANENT_EXIT) => Err(Failure::permanent(failure())),
        _ if stopped => Err(Failure::retry(failure())),
        _ => {
            let notice = &context.attempt.source.stop_notice;
            Err(notice.excuse(Failure::retry(failure()), is_from_stop_signal(status)).await)
        }
    }
}

fn command(program: &Program, context: &Context) -> Result<Command, Failure> {
    let mut command = program.command();
    command
        .env("ACKLINE_JOB_ID", context.id())
        .env("ACKLINE_JOB_TYPE", context.job_type().unwrap_or_default())
        .env("ACKLINE_JOB_QUEUE", context.queue())
        .env("ACKLINE_JOB_ATTEMPT", context.attempt().to_string())
        .env("ACKLINE_JOB_KEY", context.key().unwrap_or_default())
        .env("ACKLINE_JOB_IDEMPOTENCY_KEY", context.idempotency_key())
        .env("ACKLINE_JOB_TIMEOUT_MS", millis(context.time_left()).to_string())
        .env("ACKLINE_JOB_FINISHED_BATCH", context.attempt.job.batch_report().unwrap_or_default());
    for (name, value) in
        [("TRACEPARENT", context.traceparent()), ("TRACESTATE", context.tracestate())]
    {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    pass_metadata(&mut command, context).map(|()| command)
}

fn pass_metadata(command: &mut Command, context: &Context) -> Result<(), Failure> {
    let json = serde_json::Value::from_iter(context.all_metadata()).to_string();
    if json.len() > MAX_METADATA {
        return Err(Failure::permanent(
            "the job's metadata is over 64 KiB, which is too much for a variable. Put it in the payload",
        ));
    }
    command.env("ACKLINE_JOB_META", json);
    let mut variables = HashMap::new();
    for (name, value) in context.all_metadata().filter(|(_, value)| !value.contains('\0')) {
        let ending =
            name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
        // Fields whose names differ only in case or punctuation must not stand in for each other.
        let known = variables.entry(ending).or_insert(Some(value));
        known.take_if(|known| *known != value);
    }
    for (ending, value) in variables {
        value.inspect(|value| _ = command.env(format!("ACKLINE_JOB_META_{ending}"), value));
    }
    Ok(())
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
