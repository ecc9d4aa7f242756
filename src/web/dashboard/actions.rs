//! What the buttons do. Each is a POST that ends in a redirect, and in a line of the log.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::response::Response;
use maud::html;

use super::Dashboard;
use super::frame::{Page, render};
use super::params::{Params, link};
use super::widgets::{hidden, text};
use crate::admin::{Admin, unknown_job};
use crate::error::{Error, Result};
use crate::job::limits::Override;
use crate::job::rate::Rate;
use crate::job::text::jobs;
use crate::store::dead::Affected;
use crate::store::job_control::Cancellation;

/// Where to go next, and a word for what happened.
struct Done {
    page: &'static str,
    word: &'static str,
    affected: Affected,
}

pub(super) async fn answer(
    dashboard: Arc<Dashboard>,
    form: Params,
    (peer, user): (SocketAddr, String),
) -> Response {
    let shared = dashboard.clone();
    // In a task of its own, so that it is finished and logged even if the browser goes away.
    let acting = tokio::spawn(async move {
        if form.optional("confirmed").is_none()
            && let Some(question) = question(&shared.admin, &form).await?
        {
            return Ok(question);
        }
        let done = act(&shared.admin, &form).await;
        log(&form, done.as_ref(), peer, &user);
        let Done { page, word, affected } = done?;
        let (count, skipped) = (affected.count.to_string(), affected.skipped.len().to_string());
        let kept: &[&str] = if page == "job" { &["queue", "id", "entry"] } else { &["queue"] };
        Ok(Page::redirect(form.link_keeping(
            page,
            kept,
            &[("done", word), ("count", &count), ("skipped", &skipped)],
        )))
    });
    let page = acting.await.unwrap_or_else(|error| Err(Error::other(error.to_string())));
    render(
        page.unwrap_or_else(|error| Page::failure(&error)),
        &Params::default(),
        &dashboard.options,
    )
}

/// What the page after an action says. It is put together here, so that a link cannot make it say
/// anything else.
pub(super) fn news(params: &Params) -> Option<String> {
    let number = |name| params.get(name).parse().unwrap_or(0);
    let said = match params.get("done") {
        "paused" => "The queue is paused. Running jobs go on.",
        "resumed" => "The queue is resumed.",
        "limited" => "The limits now apply to every worker.",
        "hastened" => "The job is back in the queue.",
        "cancelled" => "The job is cancelled.",
        "stopping" => "Its worker stops the job within a heartbeat.",
        "marked" => "The job will be cancelled when a worker reaches it.",
        "deleted" => "The job is deleted.",
        "retried" => &format!("Retried {}.", jobs(number("count"))),
        "purged" => &format!("Purged {}.", jobs(number("count"))),
        _ => return None,
    };
    Some(match number("skipped") {
        0 => said.to_owned(),
        skipped => format!("{said} Skipped {}; the log says why.", jobs(skipped)),
    })
}

/// The page that asks first, for the actions that destroy something or touch many jobs.
async fn question(admin: &Admin, form: &Params) -> Result<Option<Page>> {
    let (queue, action, mut fields) = (form.get("queue"), form.get("action"), form.clone());
    let count = match action {
        "delete" | "cancel" => 1,
        "retry_some" | "purge_some" => form.all("id").count() as u64,
        "retry_all" | "purge_all" => {
            let counted = admin.count_dead(queue, &form.filter()).await?;
            fields.0.push(("up_to".to_owned(), counted.up_to));
            counted.count
        }
        _ => return Ok(None),
    };
    if count == 0 {
        return Err(Error::invalid("no job was chosen, or none matches"));
    }
    let (verb, effect) = match action {
        "cancel" => ("Cancel", "It will not run, or is stopped if it is running."),
        "delete" => ("Delete", "Its payload, history and outcome are deleted for good."),
        "retry_some" | "retry_all" => ("Retry", "Each runs again, with fresh attempts."),
        _ => ("Purge", "Payloads and histories are deleted for good."),
    };
    let title = format!("{verb} {}", jobs(count));
    let back = if action.contains('_') {
        link("dead", &[("queue", queue)])
    } else {
        form.link_keeping("job", &["queue", "id", "entry"], &[])
    };
    let body = html! { section.card.confirm {
        h1 { (title) "?" }
        p {
            "On queue " strong { (text(queue)) }
            @for (name, value) in &form.0 {
                @if !value.is_empty() && (matches!(&**name, "type" | "key") || name == "id" && !action.contains('_')) { ", with the " (name) " " code { (text(value)) } }
            }
            @if form.optional("group").is_some() { ", in the chosen group" }
            ". " (effect)
        }
        form.actions method="post" action="./act" {
            @for (name, value) in &fields.0 { (hidden(name, value)) }
            a.button href=(back) { "Go back" }
            button.primary.danger[verb != "Retry"] name="confirmed" value="yes" { (title) }
        }
    } };
    Ok(Some(Page::new("Queues", title, body)))
}

async fn act(admin: &Admin, form: &Params) -> Result<Done> {
    let (queue, id, filter) =
        (form.get("queue"), form.optional("entry").unwrap_or(form.get("id")), form.filter());
    let ids: Vec<&str> = form.all("id").collect();
    let done = |page, word| Done { page, word, affected: Affected::default() };
    let bulk = |word, affected| Done { page: "dead", word, affected };
    Ok(match form.get("action") {
        "pause" => admin.pause(queue).await.map(|()| done("queue", "paused"))?,
        "resume" => admin.resume(queue).await.map(|()| done("queue", "resumed"))?,
        "limit" => admin
            .override_limits(queue, &overrides(form)?)
            .await
            .map(|()| done("queue", "limited"))?,
        "unlimit" => admin.clear_overrides(queue).await.map(|()| done("queue", "limited"))?,
        "retry" => admin.retry(queue, id).await.map(|()| done("job", "hastened"))?,
        "delete" => admin.delete(queue, id).await.map(|()| done("queue", "deleted"))?,
        "cancel" => match admin.cancel(queue, id).await? {
            Cancellation::Cancelled => done("job", "cancelled"),
            Cancellation::Stopping => done("job", "stopping"),
            Cancellation::Marked => done("job", "marked"),
            Cancellation::Ended(state) => {
                return Err(Error::conflict(format!("job {id} has already ended as {state}")));
            }
            Cancellation::Unknown => return Err(unknown_job(queue, id)),
        },
        "retry_some" => bulk("retried", admin.retry_dead(queue, &ids).await?),
        "purge_some" => bulk("purged", admin.purge_dead(queue, &ids).await?),
        "retry_all" => bulk("retried", admin.retry_all_dead(queue, &filter, drop).await?),
        "purge_all" => bulk("purged", admin.purge_all_dead(queue, &filter, drop).await?),
        _ => return Err(Error::invalid("there is no such action")),
    })
}

/// The limits whose fields differ from what the form showed. An empty one is lifted.
fn overrides(form: &Params) -> Result<Vec<Override>> {
    let changed = |name: &str| {
        Some(form.get(name).trim()).filter(|value| *value != form.get(&format!("{name}_was")))
    };
    let number = |name: &str, value: &str| {
        let parsed = (!value.is_empty()).then(|| value.parse::<u32>()).transpose();
        parsed.map_err(|_| Error::invalid(format!("{name}: {value:?} is not a whole number")))
    };
    let mut changes = Vec::new();
    for (name, kind) in [
        ("limit", Override::Limit as fn(_) -> _),
        ("per_key", Override::PerKey),
        ("shared_limit", Override::SharedLimit),
    ] {
        if let Some(value) = changed(name) {
            changes.push(kind(number(name, value)?));
        }
    }
    if changed("rate").or(changed("burst")).is_some() {
        let rate = Some(form.get("rate").trim())
            .filter(|rate| !rate.is_empty())
            .map(str::parse::<Rate>)
            .transpose()?;
        let burst = number("burst", form.get("burst").trim())?;
        if burst.is_some() && rate.is_none() {
            return Err(Error::invalid("a burst needs a rate"));
        }
        changes.push(Override::Rate(rate.map(|rate| burst.into_iter().fold(rate, Rate::burst))));
    }
    Ok(changes)
}

fn log(form: &Params, done: Result<&Done, &Error>, peer: SocketAddr, user: &str) {
    let is_detail = |(name, value): &&(String, String)| {
        !value.is_empty()
            && !matches!(&**name, "action" | "queue" | "confirmed")
            && !name.ends_with("_was")
    };
    let details: Vec<String> = form
        .0
        .iter()
        .filter(is_detail)
        .take(100)
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let (action, queue, details) = (form.get("action"), form.get("queue"), details.join(" "));
    match done {
        Ok(Done { page, affected, .. }) => {
            let count = (*page == "dead").then_some(affected.count);
            tracing::info!(action, queue, details, count, %peer, user, "dashboard action");
            for crate::Skipped { id, reason: why } in affected.skipped.iter().take(100) {
                tracing::warn!(queue, id, "skipped a dead job: {why}");
            }
        }
        Err(error) => {
            tracing::warn!(action, queue, details, %peer, user, error = error.to_string(), "dashboard action failed")
        }
    }
}
