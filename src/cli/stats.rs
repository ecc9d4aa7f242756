//! `ackline stats`.

use super::output::table;
use super::setup::Setup;
use crate::config::Span;
use crate::format::time::rfc3339;
use crate::{Figures, Result, Stats, StatsBy};

const EXAMPLES: &str = "Examples:
  ackline stats emails
  ackline stats emails --by key --since 1d
  ackline stats emails --name welcome";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The queue
    queue: String,
    /// type, key or release
    #[arg(long, default_value = "type")]
    by: StatsBy,
    /// How far back to go, up to 7d
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    since: Span,
    /// Show one type, key or release over time
    #[arg(long)]
    name: Option<String>,
}

pub(super) async fn run(args: Args, setup: &Setup) -> Result<bool> {
    let stats = setup
        .admin()
        .await?
        .stats(&args.queue, args.by, args.since.0, args.name.as_deref())
        .await?;
    setup.output.show(&stats, || describe(&args, &stats)).map(|()| true)
}

fn describe(args: &Args, stats: &Stats) -> String {
    let (first, rows): (_, Vec<(String, Figures)>) = if args.name.is_some() {
        let steps = stats.steps.iter().filter(|step| step.figures.runs + step.figures.failed > 0);
        ("from", steps.map(|step| (rfc3339(step.at_ms), step.figures)).collect())
    } else {
        let named = stats
            .items
            .iter()
            .map(|row| (row.name.clone().unwrap_or("(none)".to_owned()), row.figures));
        (
            args.by.as_str(),
            named.chain(stats.others.map(|figures| ("(others)".to_owned(), figures))).collect(),
        )
    };
    if rows.is_empty() {
        return format!(
            "No such runs on queue {} have been reported since {}.",
            args.queue, stats.since
        );
    }
    let header = [first].into_iter().chain(Figures::HEADINGS).map(str::to_uppercase).collect();
    let rows =
        rows.into_iter().map(|(name, figures)| [name].into_iter().chain(figures.cells()).collect());
    let marks = stats
        .releases
        .iter()
        .map(|it| format!("\nThe release {} began at {}.", it.name, rfc3339(it.at_ms)));
    format!(
        "{}\n\nSince {}.{}",
        table([header].into_iter().chain(rows), 256),
        stats.since,
        String::from_iter(marks)
    )
}
