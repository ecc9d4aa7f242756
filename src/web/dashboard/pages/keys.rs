//! A queue's busiest and paused keys, and one key.

use maud::{Markup, html};

use crate::error::Result;
use crate::format::text::thousands;
use crate::format::time::roughly;
use crate::store::keys::control::KeyInfo;
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::params::link;
use crate::web::dashboard::widgets::{
    empty, facts, field, flags, hidden, job_link, queue_link, table, text,
};

pub(super) fn key_link(queue: &str, key: &str) -> Markup {
    html! { a.id href=(link("key", &[("queue", queue), ("key", key)])) { (text(key)) } }
}

fn buttons(view: &View<'_>, info: &KeyInfo) -> Markup {
    let own = [("key", info.key.as_str())];
    html! {
        @if !info.flags().is_empty() { (view.button("resume_key", "Resume the key", &own)) }
        @if !info.paused { (view.button("pause_key", "Pause the key", &own)) }
    }
}

pub(in crate::web::dashboard) async fn keys(view: &View<'_>) -> Result<Page> {
    let queue = view.admin.queue(view.params.get("queue")).await?;
    let page = view.admin.keys(&queue.name, view.params.optional("cursor"), 50).await?;
    let rows = html! { @for info in &page.items { tr {
        th scope="row" { (key_link(&queue.name, &info.key)) }
        td { (flags(&info.flags())) }
        td.number { (thousands(info.active)) }
        td.number { (thousands(info.held)) }
        td { (info.own_limits()) }
        td { div.actions { (buttons(view, info)) } }
    } } };
    let body = html! {
        (view.queue_head(&queue, "keys"))
        form.filters action="./key" { (hidden("queue", &queue.name)) label { "Key" input name="key" required; } button { "Show" } }
        div #keys data-live {
            @if page.items.is_empty() {
                (empty("No busy keys", html! { "The keys with the most running or held jobs are listed here, and those that are paused, disabled or overridden." }))
            } @else {
                (table("Keys", &["Key", "Status", "#Active", "#Held", "Overrides", "Actions"], rows))
            }
            (view.pager("keys", page.next.as_deref(), "Next page"))
        }
    };
    Ok(Page::new("Queues", format!("Keys of {}", queue.name), body))
}

pub(in crate::web::dashboard) async fn key(view: &View<'_>) -> Result<Page> {
    let queue = view.admin.queue(view.params.get("queue")).await?;
    let info = view.admin.key(&queue.name, view.params.get("key")).await?;
    let own = [("key", info.key.as_str())];
    let limits = info.limits(&queue.limits);
    let jobs =
        |state| link("jobs", &[("queue", &queue.name), ("state", state), ("key", &info.key)]);
    let record = info.record.as_ref();
    let now = [
        ("active", Some(html! { a href=(jobs("running")) { (thousands(info.active)) } })),
        ("held", Some(html! { a href=(jobs("held")) { (thousands(info.held)) } })),
        ("next start in", (info.closed_ms > 0).then(|| html! { (roughly(info.closed_ms)) })),
        ("waits for", info.blocked_by.as_ref().map(|id| job_link(&queue.name, id, ""))),
        ("disabled", info.disabled_at.as_ref().map(|time| view.when(time))),
        ("because", info.disabled.as_ref().map(|why| html! { (text(why)) })),
        (
            "endpoint",
            record.and_then(|it| it.origin.as_ref()).map(|origin| html! { (text(origin)) }),
        ),
        ("signing secrets", record.map(|it| html! { (it.secrets) })),
        (
            "headers",
            record
                .filter(|it| !it.headers.is_empty())
                .map(|it| html! { (text(&it.headers.join(", "))) }),
        ),
    ];
    let body = html! {
        div #key data-live {
            p.crumbs { (queue_link(&queue.name)) " / " a href=(link("keys", &[("queue", &queue.name)])) { "keys" } }
            div.title {
                h1.id { (text(&info.key)) } div { (flags(&info.flags())) }
                div.actions { (buttons(view, &info)) (view.button("clear_key", "Clear the key", &own)) }
            }
        }
        div.columns {
            section.card {
                h2 { "Limits" }
                p { "In force: " strong { (limits) @if queue.limits.ordered { ", and ordered" } } }
                @if !view.options.read_only {
                    form.fields method="post" action="./act" {
                        (hidden("queue", &queue.name)) (hidden("key", &info.key))
                        (field("per_key", "Running at once", limits.per_key.map(|most| most.to_string())))
                        (field("rate", "Rate, such as 10/s", limits.rate.map(|rate| rate.parts().0)))
                        (field("burst", "Burst", limits.rate.and_then(|rate| rate.parts().1).map(|it| it.to_string())))
                        div.actions {
                            button.primary name="action" value="limit_key" { "Apply" }
                            @if !info.overrides.is_empty() { button name="action" value="unlimit_key" { "Back to the queue's limits" } }
                        }
                    }
                }
            }
            section #now.card data-live { h2 { "Now" } (facts(now)) }
        }
    };
    Ok(Page::new("Queues", &info.key, body))
}
