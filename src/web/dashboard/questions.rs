//! The page that asks first, for the actions that destroy something or touch many jobs.

use maud::{Markup, html};

use super::Dashboard;
use super::frame::Page;
use super::params::{Params, link};
use super::widgets::{filter_in_words, hidden, text};
use crate::admin::Admin;
use crate::error::{Error, Result};
use crate::format::text::jobs;

struct Question {
    title: String,
    explanation: Markup,
    /// Further inputs of the form.
    inputs: Markup,
    back: String,
}

/// `None` for an action that needs no question.
pub(super) async fn question(dashboard: &Dashboard, form: &Params) -> Result<Option<Page>> {
    let admin = &dashboard.admin;
    let Question { title, explanation, inputs, back } = match form.get("action") {
        "delete" | "cancel" | "retry_some" | "purge_some" | "retry_all" | "purge_all" => {
            about_jobs(dashboard, form).await?
        }
        "clear_queue" | "delete_queue" => about_queue(admin, form).await?,
        "clear_key" => Question {
            title: "Clear the key".to_owned(),
            explanation: html! { "This cancels every job with the key " code { (text(form.get("key"))) } " that waits to run on queue " strong { (text(form.get("queue"))) } "." },
            inputs: html! {},
            back: form.link_keeping("key", &["queue", "key"], &[]),
        },
        "remove_schedule" => Question {
            title: "Delete the schedule".to_owned(),
            explanation: html! { "The schedule " code { (text(form.get("name"))) } " of queue " strong { (text(form.get("queue"))) } " adds no more jobs." },
            inputs: html! {},
            back: form.link_keeping("schedule", &["queue", "name"], &[]),
        },
        _ => return Ok(None),
    };
    let body = html! { section.card.confirm {
        h1 { (title) "?" }
        p { (explanation) }
        form method="post" action="./act" {
            @for (name, value) in &form.0 { (hidden(name, value)) }
            (inputs)
            div.actions {
                a.button href=(back) { "Go back" }
                button.primary.danger[!form.get("action").starts_with("retry")] name="confirmed" value="yes" { (title) }
            }
        }
    } };
    Ok(Some(Page::new("Queues", title, body)))
}

async fn about_jobs(
    Dashboard { admin, options, .. }: &Dashboard,
    form: &Params,
) -> Result<Question> {
    let (queue, action) = (form.get("queue"), form.get("action"));
    let (count, inputs) = match action {
        "delete" | "cancel" => (1, html! {}),
        "retry_some" | "purge_some" => (form.all("id").count() as u64, html! {}),
        _ => admin
            .count_dead(queue, &form.filter(options)?)
            .await
            .map(|counted| (counted.count, hidden("up_to", &counted.up_to)))?,
    };
    if count == 0 {
        return Err(Error::invalid("no job was chosen, or none matches"));
    }
    let (verb, effect) = match action {
        "cancel" => ("Cancel", "It will not run, or is stopped if it is running."),
        "delete" => ("Delete", "Its payload, history and outcome are deleted permanently."),
        "retry_some" | "retry_all" => ("Retry", "Each runs again, with fresh attempts."),
        _ => ("Purge", "Payloads and histories are deleted permanently."),
    };
    let is_bulk = action.contains('_');
    let explanation = html! {
        "On queue " strong { (text(queue)) }
        @if !is_bulk { ", with the id " code { (text(form.get("id"))) } }
        (filter_in_words(&form.filters()))
        ". " (effect)
    };
    let back = if is_bulk {
        link("dead", &[("queue", queue)])
    } else {
        form.link_keeping("job", &["queue", "id", "entry"], &[])
    };
    Ok(Question { title: format!("{verb} {}", jobs(count)), explanation, inputs, back })
}

async fn about_queue(admin: &Admin, form: &Params) -> Result<Question> {
    let (queue, deletes) = (form.get("queue"), form.get("action") == "delete_queue");
    let counts = admin.counts(queue).await?;
    Ok(Question {
        title: format!("{} the queue", if deletes { "Delete" } else { "Clear" }),
        explanation: html! {
            "This cancels " (jobs(counts.not_started())) " waiting to run on queue " strong { (text(queue)) } ". "
            @if deletes { "Its dead jobs, results, schedules and limits are deleted permanently." } @else { "Dead jobs and schedules stay." }
        },
        inputs: html! { @if counts.running > 0 {
            p { label.tick { input type="checkbox" name="cancel_running"; "Also cancel the " (jobs(counts.running)) " now running" } }
        } },
        back: link("queue", &[("queue", queue)]),
    })
}
