//! What the buttons do. Each is a POST that ends in a redirect, and in a line of the log.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::response::Response;

use super::Dashboard;
use super::frame::{Page, render};
use super::params::Params;
use super::questions::question;
use super::{bulk, job_forms, pages, schedule_edit};
use crate::admin::{BulkProgress, Running, unknown_job, unknown_schedule};
use crate::error::{Error, Result};
use crate::job::limits::Override;
use crate::job::payload::typed_payload;
use crate::job::rate::Rate;
use crate::store::jobs::control::Cancellation;
use crate::store::jobs::dead::Affected;

/// Where to go next, and a word for what happened.
struct Done {
    page: &'static str,
    word: &'static str,
    affected: Affected,
    /// A job that the action has added.
    added: Option<String>,
}

pub(super) async fn answer(
    dashboard: Arc<Dashboard>,
    form: Params,
    (peer, user): (SocketAddr, String),
) -> Response {
    let shared = dashboard.clone();
    // In a task of its own, so that it is finished and logged even if the browser goes away.
    let acting = tokio::spawn(async move {
        if let Some(kind) = bulk::ACTIONS.into_iter().find(|kind| kind.0 == form.get("action")) {
            let log_part = |part: &BulkProgress| {
                let affected = Affected { count: part.count, skipped: part.skipped.clone() };
                log(
                    &form,
                    Ok(&Done { page: "jobs", word: "", affected, added: None }),
                    peer,
                    &user,
                );
            };
            return bulk::answer(&shared, &form, kind, log_part).await;
        }
        if form.optional("confirmed").is_none()
            && let Some(question) = question(&shared, &form).await?
        {
            return Ok(question);
        }
        let done = act(&shared, &form).await;
        log(&form, done.as_ref(), peer, &user);
        if let (Err(fault), "save_schedule") = (&done, form.get("action")) {
            return Ok(pages::schedule_form(&shared.options, &form, Some(fault)));
        }
        if let (Err(fault), action @ ("add_job" | "edit_job")) = (&done, form.get("action")) {
            return Ok(job_forms::form(&shared.options, action, &form, Some(fault)));
        }
        let Done { page, word, affected, added } = done?;
        let (count, skipped) = (affected.count.to_string(), affected.skipped.len().to_string());
        let kept: &[&str] = match page {
            "job" if added.is_none() => &["queue", "id", "entry"],
            "schedule" => &["queue", "name"],
            "key" => &["queue", "key"],
            "" => &[],
            _ => &["queue"],
        };
        let news = [
            ("id", added.as_deref().unwrap_or_default()),
            ("done", word),
            ("count", &count),
            ("skipped", &skipped),
        ];
        Ok(Page::redirect(form.link_keeping(page, kept, &news)))
    });
    let page = acting.await.unwrap_or_else(|error| Err(Error::other(error.to_string())));
    render(
        page.unwrap_or_else(|error| Page::failure(&error)),
        &Params::default(),
        &dashboard.options,
    )
}

async fn act(Dashboard { admin, options, .. }: &Dashboard, form: &Params) -> Result<Done> {
    let (queue, id, filter) = (
        form.get("queue"),
        form.optional("entry").unwrap_or(form.get("id")),
        form.filter(options)?,
    );
    let (ids, key) = (Vec::from_iter(form.all("id")), form.get("key"));
    let done = |page, word| Done { page, word, affected: Affected::default(), added: None };
    let many = |word, affected| Done { affected, ..done("dead", word) };
    let (name, running) = (
        form.get("name"),
        form.optional("cancel_running").map_or(Running::Leave, |_| Running::Cancel),
    );
    Ok(match form.get("action") {
        "pause" => admin.pause(queue).await.map(|()| done("queue", "paused"))?,
        "resume" => admin.resume(queue).await.map(|()| done("queue", "resumed"))?,
        "limit" => admin
            .override_limits(queue, &overrides(form)?)
            .await
            .map(|()| done("queue", "limited"))?,
        "unlimit" => admin.clear_overrides(queue).await.map(|()| done("queue", "limited"))?,
        "pause_type" => admin
            .pause_type(queue, form.get("type"))
            .await
            .map(|()| done("queue", "type_paused"))?,
        "resume_type" => admin
            .resume_type(queue, form.get("type"))
            .await
            .map(|()| done("queue", "type_resumed"))?,
        "add_job" => {
            Done { added: Some(job_forms::add(admin, form).await?), ..done("job", "added") }
        }
        "edit_job" if !options.hide_payloads => {
            admin.retry_edited(queue, id, typed_payload(form.get("payload"))?.as_bytes()).await?;
            done("job", "hastened")
        }
        "pause_key" => admin.pause_key(queue, key).await.map(|()| done("key", "key_paused"))?,
        "resume_key" => admin.resume_key(queue, key).await.map(|()| done("key", "key_resumed"))?,
        "limit_key" => admin
            .override_key(queue, key, &overrides(form)?)
            .await
            .map(|()| done("key", "limited"))?,
        "unlimit_key" => {
            admin.clear_key_overrides(queue, key).await.map(|()| done("key", "limited"))?
        }
        "clear_key" => {
            let count = admin.clear_key(queue, key, None, Running::Leave).await?.cancelled;
            Done { affected: Affected { count, skipped: Vec::new() }, ..done("key", "spared") }
        }
        "retry" => admin.retry(queue, id).await.map(|()| done("job", "hastened"))?,
        "retry_step" => {
            admin.retry(form.get("step_queue"), form.get("step_id")).await?;
            done("job", "step_retried")
        }
        "delete" => admin.delete(queue, id).await.map(|()| done("queue", "deleted"))?,
        "cancel" => match admin.cancel(queue, id).await? {
            Cancellation::Cancelled => done("job", "cancelled"),
            Cancellation::Stopping => done("job", "stopping"),
            Cancellation::Ended(state) => {
                return Err(Error::conflict(format!("job {id} has already ended as {state}")));
            }
            _ => return Err(unknown_job(queue, id)),
        },
        "rerun" => Done { added: Some(admin.rerun(queue, id).await?.id), ..done("job", "copied") },
        "clear_queue" => {
            let cleared = admin.clear_queue(queue, running, drop).await?;
            let (word, count) = match (running, cleared.running) {
                (Running::Leave, 1..) => ("spared", cleared.cancelled),
                (_, stopping) => ("cleared", cleared.cancelled + stopping),
            };
            Done { affected: Affected { count, skipped: Vec::new() }, ..done("queue", word) }
        }
        "delete_queue" => {
            admin.delete_queue(queue, running, drop).await.map(|_| done("", "dropped"))?
        }
        "save_schedule" => {
            schedule_edit::save(admin, form).await.map(|()| done("schedule", "saved"))?
        }
        "pause_schedule" => {
            admin.pause_schedule(queue, name).await.map(|()| done("schedule", "stopped"))?
        }
        "resume_schedule" => {
            admin.resume_schedule(queue, name).await.map(|()| done("schedule", "restarted"))?
        }
        "remove_schedule" if admin.remove_schedule(queue, name).await? => {
            done("schedules", "removed")
        }
        "remove_schedule" => return Err(unknown_schedule(queue, name)),
        "retry_some" => many("retried", admin.retry_dead(queue, &ids).await?),
        "purge_some" => many("purged", admin.purge_dead(queue, &ids).await?),
        "retry_all" => many("retried", admin.retry_all_dead(queue, &filter, drop).await?),
        "purge_all" => many("purged", admin.purge_all_dead(queue, &filter, drop).await?),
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
            && !matches!(&**name, "action" | "queue" | "confirmed" | "payload")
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
            let count = (matches!(*page, "dead" | "jobs") || action == "clear_queue")
                .then_some(affected.count);
            tracing::info!(action, queue, details, count, %peer, user, "dashboard action");
            for crate::Skipped { id, reason: why } in affected.skipped.iter().take(100) {
                tracing::warn!(queue, id, "skipped a job: {why}");
            }
        }
        Err(error) => {
            tracing::warn!(action, queue, details, %peer, user, error = error.to_string(), "dashboard action failed")
        }
    }
}
