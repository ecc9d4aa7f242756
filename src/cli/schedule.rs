//! `ackline schedule`.

use super::output::{Items, confirm, row, table};
use super::setup::Setup;
use crate::{Error, Result, ScheduleInfo};

pub(super) const EXAMPLES: &str = "Examples:
  ackline schedule list
  ackline schedule remove reports nightly";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the schedules that Redis holds, with their next runs
    List,
    /// Remove a schedule that no configuration declares any more
    Remove {
        /// The schedule's queue
        queue: String,
        /// Its name
        name: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

pub(super) async fn run(command: Command, setup: &Setup) -> Result<bool> {
    let admin = setup.admin().await?;
    match command {
        Command::List => {
            let schedules = admin.schedules().await?;
            setup.output.show(&Items { items: &schedules }, || list(&schedules))?;
        }
        Command::Remove { queue, name, yes } => {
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
            &info.next_runs.join("  "),
        ])
    });
    table([row([&"NAME", &"QUEUE", &"TYPE", &"WHEN", &"NEXT RUNS"])].into_iter().chain(rows), 256)
}
