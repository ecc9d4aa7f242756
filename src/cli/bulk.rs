//! `ackline job retry`, `run-now`, `cancel` and `delete` with `--all`.

use super::listing::{self, FILTERS, Matching};
use super::output::{confirm, counter, jobs, note, progress_bar};
use super::setup::Setup;
use crate::admin::payloads_not_kept;
use crate::format::text::thousands;
use crate::{BulkAction, BulkProgress, Result, States};

const SKIPPED_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Selection {
    /// The queue
    pub queue: String,
    /// The job's own id, or else the entry id that XADD returned
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "state", "dry_run"], conflicts_with_all = FILTERS)]
    pub id: Option<String>,
    /// All the jobs that match the filters. It counts them, and asks first
    #[arg(long)]
    all: bool,
    /// Only jobs in this state [default: all that the action is for]
    #[arg(long)]
    state: Option<States>,
    #[command(flatten)]
    matching: Matching,
    /// Only count the jobs, and show the first of them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

pub(super) async fn run(selection: Selection, action: BulkAction, setup: &Setup) -> Result<bool> {
    let Selection { queue, state, matching, dry_run, yes, .. } = selection;
    let (admin, filter, states) =
        (setup.admin().await?, matching.filter(), state.unwrap_or(States::All));
    let (bar, done) = (counter("searched"), action.participle());
    let mut counted = admin.count_matching(&queue, action, (states, &filter), None).await?;
    while let Some(cursor) = counted.next.take() {
        bar.set_position(counted.searched);
        counted.add(admin.count_matching(&queue, action, (states, &filter), Some(&cursor)).await?);
    }
    drop(bar);
    payloads_not_kept(counted.without_payload).inspect(|text| note(text));
    if dry_run || counted.count == 0 {
        let examples = (counted.count > 0)
            .then(|| listing::describe(&counted.examples, states, false) + "\n\n");
        let text =
            || format!("{}{} would be {done}.", examples.unwrap_or_default(), jobs(counted.count));
        setup.output.show(&counted, text)?;
        return Ok(tell_of_skipped(&counted));
    }
    if !confirm(&format!("On queue {queue}, {} will be {done}. Go on?", jobs(counted.count)), yes)?
    {
        return Ok(false);
    }
    let (bar, mut all) = (
        progress_bar(counted.count),
        BulkProgress { next: Some(counted.start), ..BulkProgress::default() },
    );
    while let Some(cursor) = all.next.take() {
        all.add(admin.act_on_matching(&queue, action, (states, &filter), Some(&cursor)).await?);
        bar.set_position(all.count + all.skipped.len() as u64);
    }
    drop(bar);
    setup
        .output
        .show(&all, || format!("{} of {} {done}.", thousands(all.count), jobs(counted.count)))?;
    if all.count + (all.skipped.len() as u64) < counted.count {
        note("The others have ended or changed since the count.");
    }
    Ok(tell_of_skipped(&all))
}

/// Gives true if there are none.
fn tell_of_skipped(BulkProgress { skipped, .. }: &BulkProgress) -> bool {
    skipped
        .iter()
        .take(SKIPPED_SHOWN)
        .for_each(|it| note(&format!("skipped {}: {}", it.id, it.reason)));
    if skipped.len() > SKIPPED_SHOWN {
        note(&format!("skipped {} in all", jobs(skipped.len() as u64)));
    }
    skipped.is_empty()
}
