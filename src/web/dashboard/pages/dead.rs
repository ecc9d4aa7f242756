//! Dead jobs, grouped by their errors.

use maud::{Markup, html};

use super::jobs::{filters, listing, search};
use crate::error::Result;
use crate::format::text::thousands;
use crate::job::state::State;
use crate::store::jobs::dead::DeadGroup;
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::widgets::{brief, hidden, table};

pub(in crate::web::dashboard) async fn dead(view: &View<'_>) -> Result<Page> {
    let (params, queue) = (view.params, view.admin.queue(view.params.get("queue")).await?);
    let page = search(view, State::Dead.into()).await?;
    let mut groups = view.admin.dead_groups(&queue.name).await?;
    groups.retain(|group| params.optional("group").is_none_or(|chosen| chosen == group.id));
    let matching = params.filters();
    let all = if matching.is_empty() { "all" } else { "all matches" };
    let body = html! {
        (view.queue_head(&queue, "dead"))
        @if !groups.is_empty() && params.optional("cursor").is_none() {
            h2 { "By error" }
            (table("Groups of errors", &["#Jobs", "Latest error", "Last died", "Actions"], html! { @for group in &groups { (row(view, group)) } }))
        }
        @if queue.counts.dead > 0 { h2 { "Jobs" } (filters(view, "dead")) }
        @if !view.options.read_only && (!page.items.is_empty() || page.next.is_some()) {
            div.toolbar {
                form #selection.actions method="post" action="./act" {
                    (hidden("queue", &queue.name))
                    label.tick hidden { input #select-all type="checkbox"; "This page" }
                    button name="action" value="retry_some" { "Retry selected" }
                    button.danger name="action" value="purge_some" { "Purge selected" }
                }
                div.actions {
                    (view.button("retry_all", &format!("Retry {all}"), &matching))
                    (view.button("purge_all", &format!("Purge {all}"), &matching))
                }
            }
        }
        (listing(view, ("dead", State::Dead.into()), &page))
    };
    Ok(Page::new("Queues", format!("dead jobs of {}", queue.name), body))
}

fn row(view: &View<'_>, group: &DeadGroup) -> Markup {
    let chosen = [("group", group.id.as_str())];
    html! { tr {
        td.number data-label="jobs" { strong { (thousands(group.count)) } }
        td.error { a href=(view.params.link_keeping("dead", &["queue"], &chosen)) { (brief(&group.error)) } }
        td { (view.when(&group.last_died_at)) }
        td { div.actions { (view.button("retry_all", "Retry", &chosen)) (view.button("purge_all", "Purge", &chosen)) } }
    } }
}
