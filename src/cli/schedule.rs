//! `ackline schedule`.

use super::output::{Items, confirm, row, table};
use super::setup::Setup;
use crate::admin::unknown_schedule;
use crate::format::time::Span;
use crate::{Admin, Error, NewJob, Result, Schedule, ScheduleInfo};

pub(super) const EXAMPLES: &str = "Examples:
  ackline schedule list
  ackline schedule set reports nightly --cron '30 2 * * *' --timezone Europe/Berlin --type report
  ackline schedule pause reports nightly
  ackline schedule resume reports nightly
  ackline schedule remove reports nightly";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the schedules that Redis holds, with their next runs
    List,
    /// Add a schedule, or replace the one with its name
    Set {
        #[command(flatten)]
        schedule: Target,
        #[command(flatten)]
        definition: Box<Definition>,
    },
    /// Pause a schedule
    Pause(Target),
    /// Resume a paused schedule. Runs that it missed are skipped
    Resume(Target),
    /// Remove a schedule that is not in a running worker's config file
    Remove {
        #[command(flatten)]
        schedule: Target,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// The schedule's queue
    queue: String,
    /// Its name
    name: String,
}

#[derive(clap::Args)]
pub(super) struct Definition {
    /// A crontab pattern of five fields, or six with seconds first
    #[arg(long, value_name = "PATTERN", required_unless_present = "every")]
    cron: Option<String>,
    /// An interval, such as 15m
    #[arg(long, value_name = "DURATION", conflicts_with = "cron")]
    every: Option<Span>,
    /// The pattern's IANA time zone [default: UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Skip a run while the previous job is unfinished
    #[arg(long)]
    no_overlap: bool,
    /// The type of its jobs
    #[arg(long = "type", value_name = "TYPE")]
    job_type: Option<String>,
    /// The key of its jobs
    #[arg(long)]
    key: Option<String>,
    /// The tags of its jobs, with commas between them
    #[arg(long, value_delimiter = ',')]
    tags: Vec<String>,
    /// The priority of its jobs, from -100 to 100
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = crate::job::priority::read_priority)]
    priority: Option<i8>,
    /// The payload of its jobs [default: {}]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// Expire a job that has not started this long after its scheduled time
    #[arg(long, value_name = "DURATION")]
    expires_in: Option<Span>,
    /// The wait before a job's first retry
    #[arg(long, value_name = "DURATION")]
    backoff: Option<Span>,
    /// The longest wait before a retry
    #[arg(long, value_name = "DURATION")]
    max_backoff: Option<Span>,
    /// Make a job dead if its run is cut off, and do not repeat it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    at_most_once: Option<bool>,
}

impl Definition {
    fn schedule(self, Target { queue, name }: &Target) -> Result<Schedule> {
        let job = self
            .job_type
            .into_iter()
            .fold(NewJob::raw(self.payload.unwrap_or_default()), NewJob::job_type);
        let job = self.key.into_iter().fold(job, NewJob::key);
        let job = self.tags.iter().fold(job, NewJob::tag);
        let job = self.priority.into_iter().fold(job, NewJob::priority);
        let job = self.expires_in.map(|span| span.0).into_iter().fold(job, NewJob::expires_in);
        let job = self.backoff.iter().fold(job, |job, span| job.backoff(span.0));
        let job = self.max_backoff.iter().fold(job, |job, span| job.max_backoff(span.0));
        let job = self.at_most_once.into_iter().fold(job, NewJob::at_most_once);
        let schedule =
            Schedule::by_one_of(name, (self.cron, self.every.map(|span| span.0)), queue, job)?;
        Ok(self.timezone.into_iter().fold(schedule, Schedule::timezone).no_overlap(self.no_overlap))
    }
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    let admin = setup.admin().await?;
    match command {
        Command::List => {
            let schedules = admin.schedules().await?;
            setup.output.show(&Items { items: &schedules }, || list(&schedules))?;
        }
        Command::Set { schedule, definition } => {
            admin.edit_schedule(definition.schedule(&schedule)?).await?;
            show(schedule, &admin, setup).await?;
        }
        Command::Pause(schedule) => {
            admin.pause_schedule(&schedule.queue, &schedule.name).await?;
            show(schedule, &admin, setup).await?;
        }
        Command::Resume(schedule) => {
            admin.resume_schedule(&schedule.queue, &schedule.name).await?;
            show(schedule, &admin, setup).await?;
        }
        Command::Remove { schedule: Target { queue, name }, yes } => {
            if !confirm(&format!("Remove the schedule {name} of queue {queue}?"), yes)? {
                return Ok(false);
            }
            if !admin.remove_schedule(&queue, &name).await? {
                return Err(Error::not_found(format!("queue {queue} has no schedule {name}")));
            }
            setup.output.show(&serde_json::json!({ "name": name, "result": "removed" }), || {
                "Removed.".to_owned()
            })?;
        }
    }
    Ok(true)
}

async fn show(Target { queue, name }: Target, admin: &Admin, setup: &Setup) -> Result<()> {
    let info =
        admin.schedule(&queue, &name).await?.ok_or_else(|| unknown_schedule(&queue, &name))?;
    setup.output.show(&info, || list(std::slice::from_ref(&info)))
}

fn list(schedules: &[ScheduleInfo]) -> String {
    if schedules.is_empty() {
        return "There are no schedules. Those of a config file appear when a worker starts with it.".to_owned();
    }
    let rows = schedules.iter().map(|info| {
        row([
            &info.name,
            &info.queue,
            &info.job_type.as_deref().unwrap_or("-"),
            &info.timing,
            &if info.paused { "paused".to_owned() } else { info.next_runs.join("  ") },
        ])
    });
    table([row([&"NAME", &"QUEUE", &"TYPE", &"WHEN", &"NEXT RUNS"])].into_iter().chain(rows), 256)
}
