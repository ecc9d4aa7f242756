//! `ackline enqueue --file`: a job for each item, in order, up to the first that is bad.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tokio::sync::mpsc;

use super::args::Args;
use super::csv;
use super::durability::is_confirmed;
use super::items::{self, Flaw, Item};
use crate::cli::output::{Output, jobs, note};
use crate::cli::signals::Signals;
use crate::client::first_batch;
use crate::format::json;
use crate::job::entry::Field;
use crate::job::name::Queue;
use crate::text_file::decoded;
use crate::{Client, Error, ErrorKind, NewJob, Result};

/// Jobs read ahead of Redis: this many, or fewer if each may be large.
const READ_AHEAD: usize = 500;
const READ_AHEAD_BYTES: usize = 16 << 20;

#[derive(Default, Serialize)]
struct Summary {
    enqueued: u64,
    duplicates: u64,
    #[serde(skip_serializing_if = "is_zero")]
    durability_unknown: u64,
    /// The line of the last item that reached Redis.
    last_line: usize,
    /// The first and the last line of each run of duplicates. It is left out if there was nothing else.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    duplicate_lines: Vec<(usize, usize)>,
    /// The last line of the items that were on their way when Redis failed, and that it may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    unsure_up_to_line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<String>,
    /// The id of the batch's callback, once that is enqueued.
    #[serde(skip_serializing_if = "Option::is_none")]
    callback: Option<String>,
}

/// A job's line and fields, and its share of the bytes that may be read ahead.
type Checked = Result<(usize, Vec<Field>, tokio::sync::OwnedSemaphorePermit), Flaw>;

pub(super) async fn run(
    path: &Path,
    args: &Args,
    (client, max_payload): (&Client, usize),
    output: Output,
) -> Result<bool> {
    let queue = Queue::new(&args.queue)?;
    let callback = args.callback.as_ref().zip(args.batch.as_ref());
    let callback =
        callback.map(|(job_type, batch)| NewJob::default().job_type(job_type).after_batch(batch));
    callback.iter().try_for_each(|job| client.check(job.clone()).map(drop))?;
    let (name, source, bar) = open(path)?;
    let members = [("id", &args.id_field), ("type", &args.type_field), ("key", &args.key_field)];
    let builder = Builder {
        template: args.template(),
        members: members
            .into_iter()
            .filter_map(|(field, member)| Some((field, member.clone()?)))
            .collect(),
        client: client.clone(),
        encoding: args.encoding,
        csv: args.reads_csv()?.then_some(csv::Options {
            columns: args.columns.clone(),
            delimiter: args.delimiter,
            header_line: args.header_line.map(Into::into),
        }),
    };
    let mut checked = builder.read_in_background(bar.wrap_read(source), max_payload);
    let mut summary = Summary { batch: args.batch.clone(), ..Summary::default() };
    let mut result = summary.send_all(&mut checked, client, &queue, &name).await;
    bar.finish_and_clear();
    if summary.enqueued == 0 {
        summary.duplicate_lines.clear();
    }
    if let (Ok(()), Some(callback)) = (&result, callback) {
        result =
            client.enqueue(&args.queue, callback).await.map(|job| summary.callback = Some(job.id));
    }
    output.show(&summary, || summary.describe(result.is_ok()))?;
    result.map(|()| is_confirmed(summary.durability_unknown))
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn open(path: &Path) -> Result<(String, Box<dyn Read + Send>, ProgressBar)> {
    let styled = |bar: ProgressBar, template| {
        bar.enable_steady_tick(Duration::from_millis(200));
        bar.with_style(ProgressStyle::with_template(template).expect("the template is fixed"))
    };
    if path == Path::new("-") {
        return Ok((
            "stdin".to_owned(),
            Box::new(std::io::stdin()),
            styled(ProgressBar::no_length(), "{bytes} read"),
        ));
    }
    let file = std::fs::File::open(path)
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    let bar = ProgressBar::new(file.metadata().map_or(0, |metadata| metadata.len()));
    Ok((
        path.display().to_string(),
        Box::new(file),
        styled(bar, "{wide_bar} {bytes}/{total_bytes}"),
    ))
}

struct Builder {
    template: NewJob,
    /// The fields that come from a member of each item.
    members: Vec<(&'static str, String)>,
    client: Client,
    encoding: Option<&'static encoding_rs::Encoding>,
    /// Set for a CSV file.
    csv: Option<csv::Options>,
}

impl Builder {
    fn read_in_background(
        self,
        source: impl Read + Send + 'static,
        max_payload: usize,
    ) -> mpsc::Receiver<Checked> {
        let (sender, checked) = mpsc::channel(READ_AHEAD);
        let (room, runtime) = (
            std::sync::Arc::new(tokio::sync::Semaphore::new(READ_AHEAD_BYTES)),
            tokio::runtime::Handle::current(),
        );
        std::thread::spawn(move || {
            let take = |item: Item| {
                let flaw = |why: String| Flaw { line: item.line, why };
                let fields = self.fields(&item).map_err(flaw)?;
                let share = room
                    .clone()
                    .acquire_many_owned(item.json.get().len().min(READ_AHEAD_BYTES) as u32);
                let share = runtime.block_on(share).map_err(|error| flaw(error.to_string()))?;
                sender
                    .blocking_send(Ok((item.line, fields, share)))
                    .map_err(|error| flaw(error.to_string()))
            };
            let source = decoded(source, self.encoding);
            let read = match self.csv.clone() {
                Some(options) => csv::read(source, options, (max_payload, note), take),
                None => items::read(source, max_payload, take),
            };
            if let Err(flaw) = read {
                _ = sender.blocking_send(Err(flaw));
            }
        });
        checked
    }

    fn fields(&self, item: &Item) -> Result<Vec<Field>, String> {
        if let Some(encoding) = self.encoding.filter(|_| item.json.get().contains('\u{fffd}')) {
            return Err(format!("this is not valid {}", encoding.name()));
        }
        let mut job = self.template.clone().with("payload", item.json.get());
        for (field, member) in &self.members {
            let value = match self.csv {
                Some(_) => csv::cell(&item.json, member)?,
                None => json::member(&item.json, member)
                    .and_then(json::scalar)
                    .filter(|value| !value.is_empty())
                    .ok_or_else(|| format!("the item has no string or number under {member:?}"))?,
            };
            job = job.with(field, value);
        }
        self.client.check(job).map_err(|error| error.to_string())
    }
}

impl Summary {
    async fn send_all(
        &mut self,
        checked: &mut mpsc::Receiver<Checked>,
        client: &Client,
        queue: &Queue,
        name: &str,
    ) -> Result<()> {
        let (mut signals, mut received) = (Signals::listen()?, Vec::new());
        loop {
            tokio::select! {
                biased;
                () = signals.next() => return Err(Error::other("interrupted")),
                count = checked.recv_many(&mut received, READ_AHEAD) => if count == 0 { return Ok(()) },
            }
            let (mut lines, mut batch, mut shares, mut flaw) =
                (Vec::new(), Vec::new(), Vec::new(), None);
            for item in received.drain(..) {
                match item {
                    Ok((line, fields, share)) => {
                        _ = (lines.push(line), batch.push(fields), shares.push(share))
                    }
                    Err(found) => flaw = Some(found),
                }
            }
            let mut sent = 0;
            while sent < batch.len() {
                let some = first_batch(&batch[sent..]);
                let added = client.add(queue, some, None).await.inspect_err(|error| {
                    self.unsure_up_to_line = (error.kind() == ErrorKind::Unavailable)
                        .then(|| lines[sent + some.len() - 1]);
                })?;
                for job in added.jobs {
                    match self.duplicate_lines.last_mut() {
                        _ if !job.duplicate => {}
                        Some((_, last)) if *last == self.last_line => *last = lines[sent],
                        _ => self.duplicate_lines.push((lines[sent], lines[sent])),
                    }
                    *(if job.duplicate { &mut self.duplicates } else { &mut self.enqueued }) += 1;
                    self.durability_unknown +=
                        u64::from(job.durability == Some(crate::Durability::Unknown));
                    (self.last_line, sent) = (lines[sent], sent + 1);
                }
                if let Some(conflict) = added.conflict {
                    return Err(Error::conflict(format!(
                        "{name}, line {}: {conflict}",
                        lines[sent]
                    )));
                }
            }
            if let Some(Flaw { line, why }) = flaw {
                return Err(Error::other(format!("{name}, line {line}: {why}")));
            }
        }
    }

    fn describe(&self, complete: bool) -> String {
        let mut text = format!("Enqueued {}", jobs(self.enqueued));
        if self.duplicates > 0 {
            text += &format!(", and dropped {} with a duplicate id", jobs(self.duplicates));
        }
        let mut text = match self.enqueued + self.duplicates {
            items @ 1.. if !complete => format!(
                "{text}: items 1 to {items}, up to line {}, and nothing after them.",
                self.last_line
            ),
            _ => text + ".",
        };
        if !self.duplicate_lines.is_empty() {
            let run = |(first, last): &(usize, usize)| {
                if first == last { first.to_string() } else { format!("{first} to {last}") }
            };
            let runs = Vec::from_iter(self.duplicate_lines.iter().map(run));
            text += &format!("\nThe duplicates are on these lines: {}.", runs.join(", "));
        }
        if let Some(line) = self.unsure_up_to_line {
            text += &format!(
                "\nRedis may also have the next items, up to line {line}, since its answer was lost."
            );
        }
        match (&self.batch, &self.callback) {
            (Some(batch), Some(callback)) => {
                format!("{text}\nBatch {batch} is closed. Its callback is job {callback}.")
            }
            (Some(batch), None) => format!("{text}\nBatch {batch} is still open."),
            (None, _) => text,
        }
    }
}
