//! Lists of jobs, for `job list` and `dead list`.

use std::time::{Duration, Instant, SystemTime};

use clap::builder::NonEmptyStringValueParser as NonEmpty;

use super::output::{counter, first_line, jobs, note, table, with_cursor};
use super::setup::Setup;
use crate::admin::payloads_not_kept;
use crate::format::text::shortened;
use crate::format::time::parse_past;
use crate::{Filter, JobSummary, Result, State, States};

const CELL_WIDTH: usize = 256;
const ERROR_WIDTH: usize = 100;
const PAYLOAD_WIDTH: usize = 60;
/// A longer search prints what it has found so far.
const PRINT_AFTER: Duration = Duration::from_secs(1);

/// The ids of the flags of [`Matching`].
pub(super) const FILTERS: [&str; 7] =
    ["search", "tag", "job_type", "key", "since", "until", "group"];

#[derive(clap::Args)]
pub(super) struct Matching {
    /// Only jobs with this text in their payload, id, tags or errors, in any letter case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmpty::new())]
    search: Option<String>,
    /// Only jobs with this tag. With several, a job needs them all
    #[arg(long, value_delimiter = ',', value_parser = NonEmpty::new())]
    tag: Vec<String>,
    /// Only jobs of this type
    #[arg(long = "type", value_name = "TYPE", value_parser = NonEmpty::new())]
    job_type: Option<String>,
    /// Only jobs with this key
    #[arg(long, value_parser = NonEmpty::new())]
    key: Option<String>,
    /// Only jobs that were added, failed or ended since this time, or since this long ago
    #[arg(long, value_name = "TIME", value_parser = parse_past)]
    since: Option<SystemTime>,
    /// Only jobs that were added by this time, or at least this long ago
    #[arg(long, value_name = "TIME", value_parser = parse_past)]
    until: Option<SystemTime>,
    /// Only jobs in this group of errors, as `ackline failures` names it
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    group: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Paging {
    /// The maximum number to list
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub limit: u16,
    /// Continue from the end of an earlier page
    #[arg(long)]
    pub cursor: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// The queue [default: all]
    queue: Option<String>,
    #[command(flatten)]
    matching: Matching,
    #[command(flatten)]
    paging: Paging,
}

impl Matching {
    pub fn filter(&self) -> Filter {
        let filter = self.job_type.iter().fold(Filter::new(), Filter::job_type);
        let filter = self.key.iter().fold(filter, Filter::key);
        let filter = self.search.iter().fold(filter, Filter::search);
        let filter = self.tag.iter().fold(filter, Filter::tag);
        let filter = self.since.into_iter().fold(filter, Filter::since);
        let filter = self.until.into_iter().fold(filter, Filter::until);
        self.group.iter().fold(filter, Filter::group)
    }
}

pub(super) async fn run(
    Args { queue, matching, paging }: Args,
    states: States,
    setup: &Setup,
) -> Result<bool> {
    let (admin, filter, limit) =
        (setup.admin().await?, matching.filter(), usize::from(paging.limit));
    let (bar, show) =
        (counter("searched"), |items: &[JobSummary]| describe(items, states, queue.is_none()));
    let mut all =
        admin.search(queue.as_deref(), states, &filter, paging.cursor.as_deref(), limit).await?;
    let (mut printed, mut printed_at) = (0, Instant::now());
    while all.next.is_some() && all.items.len() < limit {
        bar.set_position(all.searched);
        if !setup.output.json && all.items.len() > printed && printed_at.elapsed() > PRINT_AFTER {
            bar.suspend(|| setup.output.show(&(), || show(&all.items[printed..]) + "\n"))?;
            (printed, printed_at) = (all.items.len(), Instant::now());
        }
        let page = admin
            .search(queue.as_deref(), states, &filter, all.next.as_deref(), limit - all.items.len())
            .await?;
        all.items.extend(page.items);
        all.searched += page.searched;
        all.without_payload += page.without_payload;
        all.next = page.next;
    }
    drop(bar);
    setup.output.show(&all, || {
        let listed = match (&all.items[printed..], &queue) {
            ([], _) if printed > 0 => format!("No more among {}.", jobs(all.searched)),
            ([], _) if all.searched > 0 && filter != Filter::new() => {
                format!("No match among {}.", jobs(all.searched))
            }
            ([], Some(queue)) if states != States::All => {
                format!("Queue {queue} has no {states} jobs to list.")
            }
            ([], _) => "There are no jobs to list.".to_owned(),
            (items, _) => show(items),
        };
        with_cursor(listed, all.next.as_deref())
    })?;
    payloads_not_kept(all.without_payload).inspect(|text| note(text));
    Ok(true)
}

/// Leaves out the columns that no job has a value for.
pub(super) fn describe(items: &[JobSummary], states: States, with_queues: bool) -> String {
    type Cell = fn(&JobSummary) -> Option<String>;
    let with_states = !matches!(states, States::Only(_));
    let columns: [(&str, Cell); 13] = [
        ("ID", |job| Some(job.id.clone())),
        ("QUEUE", if with_queues { |job| Some(job.queue.clone()) } else { |_| None }),
        ("STATE", if with_states { |job| Some(job.state.to_string()) } else { |_| None }),
        ("TYPE", |job| job.job_type.clone()),
        ("KEY", |job| job.key.clone()),
        ("TAGS", |job| (!job.tags.is_empty()).then(|| job.tags.join(","))),
        ("ATTEMPTS", |job| Some(job.attempts.to_string())),
        ("ADDED", |job| {
            job.enqueued_at.clone().filter(|_| job.finished_at.is_none() && job.due_at.is_none())
        }),
        ("DUE", |job| job.due_at.clone()),
        ("ENDED", |job| job.finished_at.clone()),
        ("WORKER", |job| {
            job.worker.clone().filter(|_| job.error.is_none() || job.state == State::Running)
        }),
        ("PAYLOAD", |job| {
            let words = Vec::from_iter(job.payload_preview.as_ref()?.split_whitespace());
            Some(shortened(&words.join(" "), PAYLOAD_WIDTH))
        }),
        ("ERROR", |job| Some(shortened(first_line(job.error.as_ref()?), ERROR_WIDTH))),
    ];
    let used = || columns.iter().filter(|(_, cell)| items.iter().any(|job| cell(job).is_some()));
    let rows = items
        .iter()
        .map(|job| used().map(|(_, cell)| cell(job).unwrap_or("-".to_owned())).collect());
    table(
        [used().map(|(name, _)| (*name).to_owned()).collect()].into_iter().chain(rows),
        CELL_WIDTH,
    )
}
