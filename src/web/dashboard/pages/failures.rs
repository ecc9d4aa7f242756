//! Retrying and dead jobs, grouped by their errors.

use std::time::Duration;

use maud::{Markup, html};

use super::jobs::filters;
use crate::admin::FailureGroup;
use crate::error::Result;
use crate::format::text::{jobs, thousands};
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::params::link;
use crate::web::dashboard::widgets::{brief, empty, table, text};

const GROUPING_TIME: Duration = Duration::from_secs(2);

pub(in crate::web::dashboard) async fn failures(view: &View<'_>) -> Result<Page> {
    let queue = view.admin.queue(view.params.get("queue")).await?;
    let failures = view
        .admin
        .failures(&queue.name, &view.params.filter(view.options)?, GROUPING_TIME, drop)
        .await?;
    let headings =
        ["Latest error", "#Retrying", "#Dead", "Types", "First seen", "Last seen", "Actions"];
    let body = html! {
        (view.queue_head(&queue, "failures"))
        (filters(view, "failures"))
        @if !failures.complete {
            p.notice.warn { "These are the groups of " (jobs(failures.searched)) ", since there are too many to read here. " code { "ackline failures" } " reads them all." }
        }
        @if failures.items.is_empty() {
            (empty("No failures", html! { "Retrying and dead jobs are grouped here by their last errors." }))
        } @else {
            (table("Groups of errors", &headings, html! { @for group in &failures.items { (row(view, group)) } }))
        }
    };
    Ok(Page::new("Queues", format!("Failures of {}", queue.name), body))
}

fn row(view: &View<'_>, group: &FailureGroup) -> Markup {
    let mut chosen = view.params.filters();
    chosen.retain(|(name, _)| *name != "group");
    chosen.extend([("group", group.id.as_str()), ("state", "all")]);
    let its_jobs = link("jobs", &[&[("queue", view.params.get("queue"))][..], &chosen].concat());
    html! { tr {
        th.error.whole scope="row" { a href=(its_jobs) { (brief(&group.error)) } }
        td.number data-label="retrying" { (thousands(group.retrying)) }
        td.number data-label="dead" { (thousands(group.dead)) }
        td.label data-label="types" { (text(&Vec::from_iter(group.types.iter().map(String::as_str)).join(", "))) }
        td data-label="first seen" { (view.when(&group.first_seen_at)) }
        td data-label="last seen" { (view.when(&group.last_seen_at)) }
        td { div.actions { (view.button("bulk_retry", "Retry", &chosen)) (view.button("bulk_delete", "Delete", &chosen)) } }
    } }
}
