//! All queues at a glance.

use maud::{Markup, html};

use crate::admin::QueueInfo;
use crate::error::Result;
use crate::format::text::thousands;
use crate::format::time::roughly;
use crate::job::state::State;
use crate::store::outbox::OutboxInfo;
use crate::web::dashboard::View;
use crate::web::dashboard::chart::charts;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::widgets::{
    badge, count_of, empty, flags, or_dash, queue_link, state_link, table, text,
};

const HEADINGS: [&str; 11] = [
    "Queue",
    "Status",
    "#Waiting",
    "#Running",
    "#Scheduled",
    "#Retrying",
    "#Held",
    "#Suspended",
    "#Dead",
    "#Oldest waiting",
    "#Workers",
];

pub(in crate::web::dashboard) async fn overview(view: &View<'_>) -> Result<Page> {
    let (queues, outboxes, charts) =
        tokio::try_join!(view.admin.queues(), view.admin.outboxes(), charts(view, ""))?;
    let body = html! {
        h1 { "Queues" }
        div #queues data-live {
            @if queues.is_empty() {
                (empty("No queues yet", html! { "A queue appears a few seconds after its first job. Add one with " code { "ackline enqueue emails '{}'" } "." }))
            } @else {
                (table("Queues", &HEADINGS, html! { @for queue in &queues { (row(queue)) } }))
            }
            @if !outboxes.is_empty() {
                h2 { "Outboxes" }
                (table("Outboxes", &["Outbox", "Status", "#Backlog", "#Lag"], html! { @for outbox in &outboxes { (outbox_row(outbox)) } }))
            }
        }
        (charts)
    };
    Ok(Page::new("Queues", "Queues", body))
}

fn outbox_row(outbox: &OutboxInfo) -> Markup {
    let finding = outbox.finding();
    html! { tr {
        th scope="row" { (text(&outbox.name)) }
        td { (badge(finding.severity.as_str())) @if finding.fix.is_some() { " " (text(&finding.message)) } }
        td.number data-label="backlog" { (thousands(outbox.backlog)) }
        td.number data-label="lag" { (roughly(outbox.lag_ms)) }
    } }
}

fn row(queue: &QueueInfo) -> Markup {
    let oldest = (queue.counts.waiting > 0).then(|| roughly(queue.oldest_waiting_ms));
    html! { tr {
        th scope="row" { (queue_link(&queue.name)) }
        td { (flags(&queue.flags())) }
        @for state in State::ALL {
            @if let Some(count) = count_of(queue, state) {
                td.number data-label=(state) { a.faint[count == 0].alarm[count > 0 && state == State::Dead] href=(state_link(&queue.name, state)) { (thousands(count)) } }
            }
        }
        td.number data-label="oldest" { (or_dash(oldest.as_deref())) }
        td.number data-label="workers" { (queue.workers) }
    } }
}
