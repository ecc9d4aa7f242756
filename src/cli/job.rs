//! `ackline job`.

use serde::Serialize;
use serde_json::json;

use super::bulk::{self, Selection};
use super::listing;
use super::output::{Output, confirm, first_line, row, table};
use super::setup::Setup;
use super::stdin::read_stdin;
use super::tree;
use crate::admin::dropped_as_duplicate;
use crate::config::Span;
use crate::format::text::escape;
use crate::format::time::show;
use crate::job::entry::DEFAULT_MAX_PAYLOAD;
use crate::job::payload::typed_payload;
use crate::{
    BulkAction, Cancellation, Error, JobInfo, NewJob, Outcome, Result, State, States, WorkflowInfo,
};

/// Longer values are cut. `--json` has them whole.
const VALUE_WIDTH: usize = 2000;

pub(super) const EXAMPLES: &str = "Examples:
  ackline job list emails --search A-123 --since 2h
  ackline job list --tag order:77
  ackline job list emails --state retrying --key acme
  ackline job show emails signup-42
  ackline job explain emails signup-42
  ackline job wait emails signup-42 --timeout 1m --json
  ackline job cancel emails signup-42
  ackline job cancel emails --state retrying --type digest --all --dry-run
  ackline job signal orders order-42 approved '{\"by\":\"ada\"}'
  ackline job export orders order-42 > order-42.json
  ackline job priority emails signup-42 10
  ackline job retry emails signup-42
  ackline job retry emails signup-42 --payload '{\"to\":\"ada@example.com\"}'
  ackline job retry emails --group 3f2a9c01b7de --all
  ackline job run-now emails --state scheduled --key acme --all
  ackline job rerun emails signup-42
  ackline job delete emails signup-42 --yes";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List and search jobs
    List {
        #[command(flatten)]
        list: listing::Args,
        /// waiting, running, scheduled, retrying, held, suspended, dead, succeeded, cancelled or expired. Or
        /// finished, for all that have ended
        #[arg(long, default_value = "all")]
        state: States,
    },
    /// Explain why a job is still waiting, or how it finished
    Explain(Target),
    /// Show a job's state, fields, history, log and outcome, and a workflow's steps
    Show(Target),
    /// Wait for a job to end, and show its outcome. Exits with 1 unless it succeeded
    Wait {
        #[command(flatten)]
        job: Target,
        /// Give up after this long
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Span>,
    },
    /// Cancel jobs that have not ended. A running one is stopped within a heartbeat
    Cancel(Selection),
    /// Send a signal to a workflow. It is kept until the workflow waits for it
    Signal {
        #[command(flatten)]
        job: Target,
        /// The name that the workflow waits for
        name: String,
        /// JSON for the workflow. Other text becomes a string [default: {}]
        payload: Option<String>,
    },
    /// Print a workflow's payload and journal as JSON, for a test to replay
    Export(Target),
    /// Change the priority of an unfinished job
    Priority {
        #[command(flatten)]
        job: Target,
        /// From -100 to 100. A higher one starts first
        #[arg(allow_negative_numbers = true, value_parser = crate::job::priority::read_priority)]
        priority: i8,
    },
    /// Run retrying or dead jobs now, or a scheduled one that you name
    Retry {
        #[command(flatten)]
        jobs: Selection,
        /// Give a dead job this payload in place of its own, or - to read it from stdin
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "all")]
        payload: Option<String>,
    },
    /// Run scheduled or retrying jobs now
    RunNow(Selection),
    /// Enqueue a copy of a finished job. Unless the job is dead, that needs keep_payloads
    Rerun(Target),
    /// Delete jobs that are not running, and their outcomes, permanently
    Delete(Selection),
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The job's queue
    queue: String,
    /// The job's own id, or else the entry id that XADD returned
    id: String,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    job: JobInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    workflow: Option<WorkflowInfo>,
    /// The entry that was asked for, if that was a duplicate of this job.
    #[serde(skip_serializing_if = "Option::is_none")]
    duplicate_entry: Option<String>,
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    match command {
        Command::Show(Target { queue, id }) => {
            let admin = setup.admin().await?;
            let original = admin.original_of(&queue, &id).await?;
            let name = original.as_ref().unwrap_or(&id);
            let Some(job) = admin.job(&queue, name).await? else {
                return Err(admin.missing(&queue, &id).await);
            };
            let workflow = admin.workflow(&queue, name).await?;
            let shown = Shown { job, workflow, duplicate_entry: original.map(|_| id) };
            setup.output.show(&shown, || describe(&shown)).map(|()| true)
        }
        Command::Signal { job: Target { queue, id }, name, payload } => {
            let signal = NewJob::raw(payload.unwrap_or_default()).into_signal(&id, &name);
            let sent = setup.admin().await?.signal(&queue, signal).await?;
            setup.output.show(&sent, || "The signal is sent.".to_owned()).map(|()| true)
        }
        Command::Export(Target { queue, id }) => {
            let json = setup.admin().await?.export_workflow(&queue, &id).await?;
            let value = serde_json::value::RawValue::from_string(json)
                .map_err(|it| Error::other(it.to_string()))?;
            setup.output.show(&value, || value.get().to_owned()).map(|()| true)
        }
        Command::Cancel(Selection { queue, id: Some(id), .. }) => {
            cancel(Target { queue, id }, setup).await
        }
        Command::Cancel(jobs) => bulk::run(jobs, BulkAction::Cancel, setup).await,
        Command::List { list, state } => listing::run(list, state, setup).await,
        Command::Explain(Target { queue, id }) => {
            let why = setup.admin().await?.explain(&queue, &id).await?;
            setup.output.show(&why, || escape(&why.text, false)).map(|()| true)
        }
        Command::Retry { jobs: Selection { queue, id: Some(id), .. }, payload } => {
            let admin = setup.admin().await?;
            match payload {
                Some(dash) if dash == "-" => {
                    admin.retry_edited(&queue, &id, &read_stdin(DEFAULT_MAX_PAYLOAD)?).await?
                }
                Some(text) => {
                    admin.retry_edited(&queue, &id, typed_payload(&text)?.as_bytes()).await?
                }
                None => admin.retry(&queue, &id).await?,
            }
            show_retried(&id, setup.output)
        }
        Command::Retry { jobs, .. } => bulk::run(jobs, BulkAction::Retry, setup).await,
        Command::RunNow(Selection { queue, id: Some(id), .. }) => {
            setup.admin().await?.run_now(&queue, &id).await?;
            show_retried(&id, setup.output)
        }
        Command::RunNow(jobs) => bulk::run(jobs, BulkAction::RunNow, setup).await,
        Command::Priority { job: Target { queue, id }, priority } => {
            setup.admin().await?.set_priority(&queue, &id, priority).await?;
            let said = || format!("The job's priority is {priority}.");
            setup.output.show(&json!({ "id": id, "priority": priority }), said).map(|()| true)
        }
        Command::Rerun(Target { queue, id }) => {
            let copy = setup.admin().await?.rerun(&queue, &id).await?;
            setup.output.show(&copy, || copy.id.clone()).map(|()| true)
        }
        Command::Delete(jobs @ Selection { id: None, .. }) => {
            bulk::run(jobs, BulkAction::Delete, setup).await
        }
        Command::Delete(Selection { queue, id: Some(id), yes, .. }) => {
            if !confirm(&format!("Permanently delete job {id} of queue {queue}?"), yes)? {
                return Ok(false);
            }
            setup.admin().await?.delete(&queue, &id).await?;
            setup
                .output
                .show(&json!({ "id": id, "result": "deleted" }), || "Deleted.".to_owned())
                .map(|()| true)
        }
        Command::Wait { job: Target { queue, id }, timeout } => {
            let client = setup.client().await?;
            let waiting = client.wait(&queue, &id);
            let outcome = match timeout {
                Some(Span(limit)) => tokio::time::timeout(limit, waiting).await.map_err(|_| {
                    Error::other(format!("job {id} has not ended after {}", show(limit)))
                })?,
                None => waiting.await,
            };
            show_outcome(&outcome?, setup.output)
        }
    }
}

async fn cancel(Target { queue, id }: Target, setup: &Setup) -> Result<bool> {
    let cancellation = setup.admin().await?.cancel(&queue, &id).await?;
    let text = match cancellation {
        Cancellation::Cancelled => "Cancelled.",
        Cancellation::Stopping => {
            "The job is stopping. A running one stops within a heartbeat, and a workflow may clean up first."
        }
        Cancellation::Ended(state) => {
            return Err(Error::conflict(format!("job {id} has already ended as {state}")));
        }
        _ => {
            return Err(Error::not_found(format!("queue {queue} has no job {id}")));
        }
    };
    let mut shown = json!(cancellation);
    shown["id"] = id.into();
    setup.output.show(&shown, || text.to_owned())?;
    Ok(true)
}

fn show_retried(id: &str, output: Output) -> Result<bool> {
    output
        .show(&json!({ "id": id, "result": "retried" }), || "The job is waiting to run.".to_owned())
        .map(|()| true)
}

/// Gives whether the job succeeded.
pub(super) fn show_outcome(outcome: &Outcome, output: Output) -> Result<bool> {
    let head = [
        row([&"id", &outcome.id]),
        row([&"state", &outcome.state]),
        row([&"attempts", &outcome.attempts]),
    ];
    let summary = table(head.into_iter().chain(outcome_rows(outcome)), VALUE_WIDTH);
    output.show(outcome, || {
        Vec::from_iter([summary].into_iter().chain(whole_error(outcome.error.as_deref())))
            .join("\n\n")
    })?;
    Ok(outcome.state == State::Succeeded)
}

/// An error of several lines. They are indented, so that none can pass for a row of a table.
fn whole_error(error: Option<&str>) -> Option<String> {
    let lines = error.filter(|error| error.contains('\n'))?.lines();
    Some(lines.fold("LAST ERROR".to_owned(), |text, line| {
        format!("{text}\n    {}", line.replace('\t', "    "))
    }))
}

fn optional_rows<const N: usize>(values: [(&str, Option<&str>); N]) -> Vec<Vec<String>> {
    values.iter().filter_map(|(name, value)| Some(row([name, &(*value)?]))).collect()
}

fn outcome_rows(outcome: &Outcome) -> Vec<Vec<String>> {
    let binary = outcome
        .output_binary()
        .map(|bytes| format!("({} bytes, not text: see --json)", bytes.len()));
    let output = binary.as_deref().or(Some(outcome.output_json()).filter(|json| *json != "null"));
    optional_rows([
        ("worker", outcome.worker.as_deref()),
        ("finished", Some(&outcome.finished_at)),
        ("took", Some(&format!("{}ms", outcome.duration_ms))),
        (if outcome.output_redacted { "output (redacted)" } else { "output" }, output),
        ("output not stored", outcome.why_no_output()),
        ("error", outcome.error.as_deref().map(first_line)),
    ])
}

fn describe(Shown { job, workflow, duplicate_entry }: &Shown) -> String {
    let tags = Some(job.tags().join(",")).filter(|tags| !tags.is_empty());
    let mut rows = optional_rows([
        ("id", Some(&job.id)),
        ("state", Some(job.state.as_str())),
        ("tags", tags.as_deref()),
        ("attempts", Some(&job.attempts.to_string())),
        ("crashes", Some(&job.crashes.to_string() as &str).filter(|_| job.crashes > 0)),
        ("priority", job.priority.filter(|it| *it != 0).map(|it| it.to_string()).as_deref()),
        ("enqueued", job.enqueued_at.as_deref()),
        ("due", job.due_at.as_deref()),
        ("worker", job.worker.as_deref()),
        ("progress", job.progress_json()),
    ]);
    rows.extend(job.outcome.iter().flat_map(outcome_rows));
    let dropped = |entry: &String| format!("The {}:", dropped_as_duplicate(entry, &job.id));
    let mut sections = Vec::from_iter(duplicate_entry.as_ref().map(dropped));
    sections.push(table(rows, VALUE_WIDTH));
    sections.extend(workflow.as_ref().map(tree::describe));
    if !job.fields.is_empty() {
        let fields = job.fields.iter().map(|(name, value)| {
            row([&String::from_utf8_lossy(name), &String::from_utf8_lossy(value)])
        });
        sections.push(table([row([&"FIELD", &"VALUE"])].into_iter().chain(fields), VALUE_WIDTH));
    }
    if !job.history.is_empty() {
        let history = job.history.iter().map(|past| {
            row([&past.attempt, &past.at, &past.kind, &past.worker, &first_line(&past.error)])
        });
        let header = row([&"ATTEMPT", &"AT", &"WHAT", &"WORKER", &"ERROR"]);
        sections.push(table([header].into_iter().chain(history), VALUE_WIDTH));
    }
    sections.extend(log(job));
    let last_error = job
        .outcome
        .as_ref()
        .map_or(job.history.last().map(|past| &past.error), |outcome| outcome.error.as_ref());
    sections.extend(whole_error(last_error.map(String::as_str)));
    sections.join("\n\n")
}

fn log(job: &JobInfo) -> Option<String> {
    let lines = job.log.iter().flat_map(|line| {
        line.message.lines().map(move |text| {
            row([&line.attempt, &line.at, &line.level, &text.replace('\t', "    ")])
        })
    });
    let title = if job.log_truncated { "LOG (older lines were dropped)" } else { "LOG" };
    let header = row([&"ATTEMPT", &"AT", &"LEVEL", &title]);
    (!job.log.is_empty()).then(|| table([header].into_iter().chain(lines), VALUE_WIDTH))
}
