//! The jobs in one state, or all that have ended.

use maud::{Markup, html};

use crate::admin::Page as Listing;
use crate::error::Result;
use crate::format::text::jobs as count;
use crate::job::state::State;
use crate::store::jobs::list::JobSummary;
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::widgets::{badge, brief, empty, hidden, job_link, or_dash, table, text};

pub(super) const PAGE_SIZE: usize = 50;

pub(in crate::web::dashboard) async fn jobs(view: &View<'_>) -> Result<Page> {
    let state = State::or_finished(view.params.optional("state").unwrap_or("waiting"))?;
    let (queue, name) =
        (view.admin.queue(view.params.get("queue")).await?, state.map_or("recent", State::as_str));
    let page = view
        .admin
        .list(
            &queue.name,
            (state, &view.params.filter()),
            view.params.optional("cursor"),
            PAGE_SIZE,
        )
        .await?;
    let body = html! {
        (view.queue_head(&queue, name))
        (filters(view, "jobs"))
        (listing(view, ("jobs", state), &page))
    };
    Ok(Page::new("Queues", format!("{name} jobs of {}", queue.name), body))
}

pub(super) fn filters(view: &View<'_>, page: &str) -> Markup {
    let params = view.params;
    html! { form.filters action={ "./" (page) } {
        @for name in ["queue", "state", "group"] { @if let Some(value) = params.optional(name) { (hidden(name, value)) } }
        label { "Type" input name="type" value=(params.get("type")) placeholder="any"; }
        label { "Key" input name="key" value=(params.get("key")) placeholder="any"; }
        button { "Filter" }
        @if is_filtered(view) { a href=(params.link_keeping(page, &["queue", "state"], &[])) { "Show all" } }
    } }
}

pub(super) fn is_filtered(view: &View<'_>) -> bool {
    ["type", "key", "group"].iter().any(|name| view.params.optional(name).is_some())
}

/// Dead jobs get a box to tick, which belongs to the form `selection`.
pub(super) fn listing(
    view: &View<'_>,
    (name, state): (&str, Option<State>),
    page: &Listing<JobSummary>,
) -> Markup {
    let selectable = name == "dead" && !view.options.read_only;
    let time = match state {
        Some(State::Scheduled | State::Retrying) => "Due",
        _ if state.is_none_or(State::is_final) => "Ended",
        _ => "Added",
    };
    let has_errors = page.items.iter().any(|job| job.error.is_some());
    let has_worker = matches!(state, Some(State::Running | State::Succeeded));
    let columns = [
        ("Job", true),
        ("State", state.is_none()),
        ("Type", true),
        ("Key", true),
        ("#Attempts", true),
        (time, true),
        ("Worker", has_worker),
        ("Last error", has_errors),
    ];
    let headings: Vec<&str> =
        columns.iter().filter(|column| column.1).map(|column| column.0).collect();
    let rows = html! { @for job in &page.items { tr {
        th scope="row" {
            @if selectable { input type="checkbox" form="selection" name="id" value=[&job.entry_id] aria-label={ "Select " (text(&job.id)) }; }
            (job_link(view.params.get("queue"), &job.id, job.entry_id.as_deref().filter(|entry| *entry != job.id).unwrap_or_default()))
        }
        @if state.is_none() { td { (badge(job.state.as_str())) } }
        td.label { (or_dash(job.job_type.as_deref())) } td.label { (or_dash(job.key.as_deref())) }
        td.number { (job.attempts) }
        td { @if let Some(time) = job.finished_at.as_ref().or(job.due_at.as_ref()).or(job.enqueued_at.as_ref()) { (view.when(time)) } }
        @if has_worker { td.id { (or_dash(job.worker.as_deref())) } }
        @if has_errors { td.error { (brief(job.error.as_deref().unwrap_or_default())) } }
    } } };
    let is_cut_short = page.items.len() < PAGE_SIZE && page.next.is_some();
    html! {
        @if !page.items.is_empty() { (table("Jobs", &headings, rows)) } @else if !is_cut_short { (nothing(view, state)) }
        @if is_cut_short { p.faint { "Found " (page.items.len()) " among the " (count(page.searched)) " searched so far." } }
        (view.pager(name, page.next.as_deref(), if is_cut_short { "Search on" } else { "Next page" }))
    }
}

fn nothing(view: &View<'_>, state: Option<State>) -> Markup {
    let advice = match state {
        _ if is_filtered(view) => {
            "None matches. A type or a key must be given whole, in its own letter case."
        }
        Some(State::Waiting) => "Jobs wait here until a worker has a free slot.",
        Some(State::Running) => "Jobs are here while a worker holds their lease.",
        Some(State::Scheduled) => {
            "Jobs with a delay or a run_at wait here, once a worker has read them."
        }
        Some(State::Retrying) => "Jobs that failed or snoozed wait here for their next attempt.",
        Some(State::Held) => "Jobs wait here behind others with their key, or for their batch.",
        Some(State::Suspended) => "Workflows wait here for their children, a signal or a timer.",
        Some(State::Dead) => "Jobs that cannot succeed are kept here, to be retried or purged.",
        _ => "An outcome is listed for as long as its result is kept.",
    };
    empty(&format!("No {} jobs", state.map_or("recent", State::as_str)), html! { (advice) })
}
