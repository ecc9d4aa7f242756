//! Lists and searches of jobs, in one queue or in all.

use std::time::Duration;

use maud::{Markup, html};

use crate::admin::{BulkAction, Page as Listing, payloads_not_kept};
use crate::error::Result;
use crate::format::text::jobs as count;
use crate::job::state::{State, States};
use crate::store::jobs::summary::JobSummary;
use crate::web::dashboard::View;
use crate::web::dashboard::bulk::ACTIONS;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::widgets::{
    badge, brief, empty, hidden, job_link, on_one_line, or_dash, queue_link, table, tag_links, text,
};

const PAGE_SIZE: usize = 50;
const SEARCH_TIME: Duration = Duration::from_millis(400);

pub(in crate::web::dashboard) async fn jobs(view: &View<'_>) -> Result<Page> {
    let states: States = view.params.optional("state").unwrap_or("all").parse()?;
    let page = search(view, states).await?;
    let (filters, listing) = (filters(view, "jobs"), listing(view, ("jobs", states), &page));
    let Some(queue) = view.params.optional("queue") else {
        return Ok(Page::new(
            "Search",
            "Search",
            html! { h1 { "Search all queues" } (filters) (listing) },
        ));
    };
    let (queue, tab) = (view.admin.queue(queue).await?, tab_of(states));
    let body = html! {
        (view.queue_head(&queue, tab))
        (filters)
        @if !page.items.is_empty() || page.next.is_some() { (bulk_buttons(view, states)?) }
        (listing)
    };
    Ok(Page::new("Queues", format!("{} jobs of {}", adjective(states), queue.name), body))
}

fn tab_of(states: States) -> &'static str {
    if states == States::All { "search" } else { adjective(states) }
}

fn adjective(states: States) -> &'static str {
    match states {
        States::All => "all",
        States::Finished => "recent",
        States::Only(state) => state.as_str(),
    }
}

/// A search that goes on has what its earlier parts have found in the parameters `found`, `searched` and `unkept`.
pub(super) async fn search(view: &View<'_>, states: States) -> Result<Listing<JobSummary>> {
    let (params, queues) =
        (view.params, view.admin.queues_named(view.params.optional("queue")).await?);
    let (filter, limit) = (
        params.filter(view.options)?,
        PAGE_SIZE.saturating_sub(params.number("found") as usize).max(1),
    );
    view.admin
        .search_for(SEARCH_TIME, (&queues, states, &filter), params.optional("cursor"), limit)
        .await
}

fn bulk_buttons(view: &View<'_>, states: States) -> Result<Markup> {
    let (filter, state, mut fields) =
        (view.params.filter(view.options)?, states.to_string(), view.params.filters());
    let all = if fields.is_empty() { "all" } else { "all matches" };
    fields.push(("state", &state));
    let is_offered = |action: BulkAction| match (action, states) {
        (BulkAction::Retry, States::Only(State::Scheduled))
        | (BulkAction::RunNow, States::Only(State::Retrying)) => false,
        _ => action.lists(states, &filter.0).is_ok(),
    };
    Ok(html! { @if !view.options.read_only { div.toolbar { div.actions {
        @for (name, verb, action) in ACTIONS { @if is_offered(action) {
            (view.button(name, &verb.replace("{}", all), &fields))
        } }
    } } } })
}

pub(super) fn filters(view: &View<'_>, page: &str) -> Markup {
    let params = view.params;
    let input = |name: &str, label: &str, example: &str| html! { label { (label) input name=(name) value=(params.get(name)) placeholder=(example); } };
    html! { form.filters action={ "./" (page) } {
        @for name in ["queue", "state", "group"] { @if let Some(value) = params.optional(name) { (hidden(name, value)) } }
        (input("search", "Text", if view.options.hide_payloads { "in errors, ids or tags" } else { "in payloads or errors" }))
        (input("tag", "Tag", "any")) (input("type", "Type", "any")) (input("key", "Key", "any"))
        (input("since", "Since", "such as 2h")) (input("until", "Until", "now"))
        button { "Filter" }
        @if !params.filters().is_empty() { a.button href=(params.link_keeping(page, &["queue", "state"], &[])) { "Show all" } }
    } }
}

/// Dead jobs get a box to tick, which belongs to the form `selection`.
pub(super) fn listing(
    view: &View<'_>,
    (name, states): (&str, States),
    page: &Listing<JobSummary>,
) -> Markup {
    let selectable = name == "dead" && !view.options.read_only;
    let time = match states {
        States::All => "Time",
        States::Only(State::Scheduled | State::Retrying) => "Due",
        States::Only(state) if !state.is_final() => "Added",
        _ => "Ended",
    };
    let (has_queue, has_state) =
        (view.params.optional("queue").is_none(), !matches!(states, States::Only(_)));
    let has_worker = matches!(states, States::Only(State::Running | State::Succeeded));
    let columns = [
        ("Job", true),
        ("Queue", has_queue),
        ("State", has_state),
        ("Type", true),
        ("Key", true),
        ("#Attempts", true),
        (time, true),
        ("Worker", has_worker),
        ("Last error and payload", true),
    ];
    let headings: Vec<&str> =
        columns.iter().filter(|column| column.1).map(|column| column.0).collect();
    let rows = html! { @for job in &page.items { tr {
        th scope="row" {
            @if selectable { input type="checkbox" form="selection" name="id" value=[&job.entry_id] aria-label={ "Select " (text(&job.id)) }; }
            (job_link(&job.queue, &job.id, job.entry_id.as_deref().filter(|entry| *entry != job.id).unwrap_or_default()))
            @if !job.tags.is_empty() { div.tags { (tag_links(&job.tags)) } }
        }
        @if has_queue { td data-label="queue" { (queue_link(&job.queue)) } }
        @if has_state { td data-label="state" { (badge(job.state.as_str())) } }
        td.label data-label="type" { (or_dash(job.job_type.as_deref())) } td.label data-label="key" { (or_dash(job.key.as_deref())) }
        td.number data-label="attempts" { (job.attempts) }
        td data-label=(time.to_lowercase()) { @if let Some(time) = job.finished_at.as_ref().or(job.due_at.as_ref()).or(job.enqueued_at.as_ref()) { (view.when(time)) } }
        @if has_worker { td.id { (or_dash(job.worker.as_deref())) } }
        td.error.contents {
            @if let Some(error) = &job.error { div { (brief(error)) } }
            @if let Some(payload) = &job.payload_preview { div.preview { (on_one_line(payload, 120)) } }
        }
    } } };
    html! {
        div #found hidden[page.items.is_empty()] { (table("Jobs", &headings, rows)) }
        div #more { (more(view, (name, states), page)) }
    }
}

/// How far a search has come, and the link that goes on. The page's script follows that by itself.
fn more(view: &View<'_>, (name, states): (&str, States), page: &Listing<JobSummary>) -> Markup {
    let params = view.params;
    let [found, searched, unkept] = [
        ("found", page.items.len() as u64),
        ("searched", page.searched),
        ("unkept", page.without_payload),
    ]
    .map(|(name, more)| params.number(name).saturating_add(more));
    let is_cut_short = found < PAGE_SIZE as u64 && page.next.is_some();
    let so_far = [found, searched, unkept].map(|number| number.to_string());
    html! {
        @if found == 0 && !is_cut_short { (nothing(view, states)) }
        @if let Some(cursor) = page.next.as_deref().filter(|_| is_cut_short) {
            p.pager role="status" {
                progress aria-label="Searching" {} span.faint { "Found " (found) " among the " (count(searched)) " searched so far." }
                a #search-on.button rel="next" href=(params.link_filtered(name, &[("cursor", cursor), ("found", &so_far[0]), ("searched", &so_far[1]), ("unkept", &so_far[2])])) { "Search on" }
            }
        } @else {
            @if page.next.is_none() && !params.filters().is_empty() { p.faint role="status" { "Searched " (count(searched)) "." } }
            (view.pager(name, page.next.as_deref(), "Next page"))
        }
        @if let Some(note) = payloads_not_kept(unkept) { p.notice.warn { (note) } }
        @if view.options.hide_payloads && params.optional("search").is_some() { p.notice.warn { "Payloads are hidden on this dashboard, so they were not searched." } }
    }
}

fn nothing(view: &View<'_>, states: States) -> Markup {
    let advice = match states {
        _ if !view.params.filters().is_empty() => {
            "None matches. A tag, a type or a key must be given whole, in its own letter case."
        }
        States::Only(State::Waiting) => "Jobs wait here until a worker has a free slot.",
        States::Only(State::Running) => "Jobs are here while a worker holds their lease.",
        States::Only(State::Scheduled) => {
            "Jobs with a delay or a run_at wait here, once a worker has read them. So do those of a paused type."
        }
        States::Only(State::Retrying) => {
            "Jobs that failed or snoozed wait here for their next attempt."
        }
        States::Only(State::Held) => {
            "Jobs wait here behind others with their key, or for their batch."
        }
        States::Only(State::Suspended) => {
            "Workflows wait here for their children, a signal or a timer."
        }
        States::Only(State::Dead) => {
            "Jobs that cannot succeed are kept here, to be retried or purged."
        }
        _ => "An outcome is listed for as long as its result is kept.",
    };
    let title = if states == States::All {
        "No jobs".to_owned()
    } else {
        format!("No {} jobs", adjective(states))
    };
    empty(&title, html! { (advice) })
}
