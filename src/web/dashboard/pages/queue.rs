//! One queue: its charts, limits, totals and batches.

use maud::{Markup, html};

use crate::admin::QueueInfo;
use crate::error::Result;
use crate::format::text::thousands;
use crate::format::time::roughly;
use crate::web::dashboard::View;
use crate::web::dashboard::chart::charts;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::params::link;
use crate::web::dashboard::widgets::{badge, empty, facts, field, hidden, table, text};

pub(in crate::web::dashboard) async fn queue(view: &View<'_>) -> Result<Page> {
    let queue = view.admin.queue(view.params.get("queue")).await?;
    let duration = |ms: u64| (ms > 0).then(|| html! { (roughly(ms)) });
    let now = [
        ("workers", Some(html! { a href="./workers" { (queue.workers) } })),
        ("oldest waiting job", duration(queue.oldest_waiting_ms)),
        ("throttled for", duration(queue.throttled_ms)),
        ("breaker cools down in", duration(queue.cooldown_ms)),
    ];
    let totals: Vec<_> = queue
        .counts
        .totals
        .iter()
        .map(|(name, total)| (name.replace('_', " "), thousands(*total)))
        .collect();
    let body = html! {
        (view.queue_head(&queue, "overview"))
        (charts(view, "queue").await?)
        div.columns {
            div {
                section.card { h2 { "Limits" } (limits(view, &queue)) }
                @if !(view.options.read_only && queue.paused_types.is_empty()) { section.card { h2 { "Paused types" } (paused_types(view, &queue)) } }
            }
            section #totals.card data-live {
                h2 { "Now" } (facts(now))
                h2 { "Since its start" }
                @if totals.is_empty() { p.faint { "No job has ended yet." } }
                (facts(totals.iter().map(|(name, total)| (name.as_str(), Some(html! { (total) })))))
            }
        }
        div.actions {
            a.button href=(link("schedules", &[("queue", &queue.name)])) { "Schedules" }
            (view.button("clear_queue", "Clear the queue", &[]))
            @if queue.workers == 0 { (view.button("delete_queue", "Delete the queue", &[])) }
        }
    };
    Ok(Page::new("Queues", &queue.name, body))
}

fn paused_types(view: &View<'_>, queue: &QueueInfo) -> Markup {
    html! {
        @for name in &queue.paused_types { div.toolbar { code { (text(name)) } (view.button("resume_type", "Resume the type", &[("type", name)])) } }
        @if !view.options.read_only {
            form.filters method="post" action="./act" {
                (hidden("queue", &queue.name)) label { "Type" input name="type" required; }
                button name="action" value="pause_type" { "Pause the type" }
            }
        }
    }
}

fn limits(view: &View<'_>, queue: &QueueInfo) -> Markup {
    let (limits, number) =
        (&queue.limits, |value: Option<u32>| value.map(|value| value.to_string()));
    html! {
        p { "In force: " strong { (limits) } }
        @if !queue.overrides.is_empty() { p.faint { "The workers' configuration declares: " (queue.declared) } }
        @if !view.options.read_only {
            form.fields method="post" action="./act" {
                (hidden("queue", &queue.name))
                (field("limit", "Running at once", number(limits.limit)))
                (field("per_key", "Running per key", number(limits.per_key)))
                (field("rate", "Rate, such as 100/s", limits.rate.map(|rate| rate.parts().0)))
                (field("burst", "Burst", number(limits.rate.and_then(|rate| rate.parts().1))))
                @if let Some(shared) = &limits.shared { (field("shared_limit", &format!("Shared as {}", shared.name), number(Some(shared.limit)))) }
                div.actions {
                    button.primary name="action" value="limit" { "Apply" }
                    @if !queue.overrides.is_empty() { button name="action" value="unlimit" { "Back to the configured limits" } }
                }
            }
        }
    }
}

pub(in crate::web::dashboard) async fn batches(view: &View<'_>) -> Result<Page> {
    let queue = view.admin.queue(view.params.get("queue")).await?;
    let page = view.admin.batches(&queue.name, view.params.optional("cursor"), 50).await?;
    let rows = html! { @for batch in &page.items {
        @let ended = [batch.totals.succeeded, batch.totals.dead, batch.totals.cancelled, batch.totals.expired];
        @let done: u64 = ended.iter().sum();
        tr {
            th.id scope="row" { (text(&batch.name)) }
            td { (badge(batch.stage())) }
            td { progress value=(done) max=((done + batch.unfinished).max(1)) aria-label="Members that have ended" {} }
            @for count in [batch.unfinished].iter().chain(&ended) { td.number { (thousands(*count)) } }
        }
    } };
    let body = html! {
        (view.queue_head(&queue, "batches"))
        div #batches data-live {
            @if page.items.is_empty() {
                (empty("No batches", html! { "Jobs with the same " code { "batch" } " field form one, and a job with " code { "after_batch" } " runs when all have ended." }))
            } @else {
                (table("Batches", &["Batch", "State", "Progress", "#Unfinished", "#Succeeded", "#Dead", "#Cancelled", "#Expired"], rows))
            }
            (view.pager("batches", page.next.as_deref(), "Next page"))
        }
    };
    Ok(Page::new("Queues", format!("Batches of {}", queue.name), body))
}
