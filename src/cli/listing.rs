//! Lists of jobs, for `job list` and `dead list`.

use super::output::{first_line, jobs, table, with_cursor};
use super::setup::Setup;
use crate::{Filter, JobSummary, Page, Result, State};

const CELL_WIDTH: usize = 256;
const ERROR_WIDTH: usize = 100;

#[derive(clap::Args)]
pub(super) struct Matching {
    /// Only jobs of this type
    #[arg(long = "type", value_name = "TYPE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    job_type: Option<String>,
    /// Only jobs with this key
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Only dead jobs in this group of errors, as `ackline dead groups` names it
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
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
    /// The queue
    queue: String,
    #[command(flatten)]
    matching: Matching,
    #[command(flatten)]
    paging: Paging,
}

impl Matching {
    pub fn filter(&self) -> Filter {
        let filter = self.job_type.iter().fold(Filter::new(), Filter::job_type);
        let filter = self.key.iter().fold(filter, Filter::key);
        self.group.iter().fold(filter, Filter::group)
    }
}

pub(super) async fn run(
    Args { queue, matching, paging }: Args,
    state: Option<State>,
    setup: &Setup,
) -> Result<bool> {
    let (admin, filter) = (setup.admin().await?, matching.filter());
    let page =
        admin.list(&queue, (state, &filter), paging.cursor.as_deref(), paging.limit.into()).await?;
    setup.output.show(&page, || {
        let listed = match (&page.items[..], &page.next) {
            ([], Some(_)) => format!("None of the first {} matches.", jobs(page.searched)),
            ([], None) => format!(
                "Queue {queue} has no {} jobs to list.",
                state.map_or("finished", State::as_str)
            ),
            _ => describe(&page, state.is_none()),
        };
        with_cursor(listed, page.next.as_deref())
    })?;
    Ok(true)
}

/// Leaves out the columns that no job has a value for.
fn describe(page: &Page<JobSummary>, with_states: bool) -> String {
    type Cell = fn(&JobSummary) -> Option<String>;
    let columns: [(&str, Cell); 10] = [
        ("ID", |job| Some(job.id.clone())),
        ("STATE", if with_states { |job| Some(job.state.to_string()) } else { |_| None }),
        ("TYPE", |job| job.job_type.clone()),
        ("KEY", |job| job.key.clone()),
        ("ATTEMPTS", |job| Some(job.attempts.to_string())),
        ("ADDED", |job| {
            job.enqueued_at.clone().filter(|_| job.finished_at.is_none() && job.due_at.is_none())
        }),
        ("DUE", |job| job.due_at.clone()),
        ("ENDED", |job| job.finished_at.clone()),
        ("WORKER", |job| {
            job.worker.clone().filter(|_| job.error.is_none() || job.state == State::Running)
        }),
        ("ERROR", |job| {
            Some(crate::format::text::shortened(first_line(job.error.as_ref()?), ERROR_WIDTH))
        }),
    ];
    let used =
        || columns.iter().filter(|(_, cell)| page.items.iter().any(|job| cell(job).is_some()));
    let rows = page
        .items
        .iter()
        .map(|job| used().map(|(_, cell)| cell(job).unwrap_or("-".to_owned())).collect());
    table(
        [used().map(|(name, _)| (*name).to_owned()).collect()].into_iter().chain(rows),
        CELL_WIDTH,
    )
}
