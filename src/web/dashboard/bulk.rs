//! Acting on all the jobs of a list: a count, a question, and then the action. A part that takes long ends in a page
//! that shows the progress, with a form that goes on.

use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::Dashboard;
use super::frame::Page;
use super::params::Params;
use super::widgets::{brief, filter_in_words, hidden, job_link, text};
use crate::admin::{BulkAction, BulkProgress, payloads_not_kept};
use crate::error::{Error, Result};
use crate::format::text::{jobs, thousands};
use crate::job::state::States;

/// The name of each, and its words around the jobs.
pub(super) const ACTIONS: [(&str, &str, BulkAction); 4] = [
    ("bulk_retry", "Retry {}", BulkAction::Retry),
    ("bulk_run_now", "Run {} now", BulkAction::RunNow),
    ("bulk_cancel", "Cancel {}", BulkAction::Cancel),
    ("bulk_delete", "Delete {}", BulkAction::Delete),
];

const PART: Duration = Duration::from_secs(1);
const EXAMPLES: usize = 5;

/// Does one part. The form has `confirmed` once the count is over, and `count` and `skipped` from earlier parts.
pub(super) async fn answer(
    dashboard: &Dashboard,
    form: &Params,
    (name, words, action): (&str, &str, BulkAction),
    log: impl FnOnce(&BulkProgress),
) -> Result<Page> {
    let (queue, filter, states) =
        (form.get("queue"), form.filter(&dashboard.options)?, form.get("state").parse::<States>()?);
    let (is_real, started) = (form.optional("confirmed").is_some(), Instant::now());
    let mut done = BulkProgress {
        next: form.optional("cursor").map(str::to_owned),
        ..BulkProgress::default()
    };
    loop {
        let cursor = done.next.take();
        done.add(
            dashboard
                .admin
                .sweep(queue, (action, is_real), (states, &filter), cursor.as_deref())
                .await?,
        );
        if done.next.is_none() || started.elapsed() > PART {
            break;
        }
    }
    if is_real {
        log(&done);
    }
    let count = form.number("count").saturating_add(done.count);
    let skipped = form.number("skipped").saturating_add(done.skipped.len() as u64).to_string();
    let selection = html! { @for (name, value) in [("action", name), ("queue", queue), ("state", form.get("state"))].into_iter().chain(form.filters()) { (hidden(name, value)) } };
    let back = form.link_filtered("jobs", &[]);
    let (title, body) = match &done.next {
        None if is_real => {
            return Ok(Page::redirect(form.link_filtered(
                "jobs",
                &[("done", name), ("count", &count.to_string()), ("skipped", &skipped)],
            )));
        }
        None if count == 0 => {
            let why = done.skipped.first().map(|it| format!(": {}", it.reason)).unwrap_or_default();
            return Err(Error::invalid(format!(
                "no job that matches can be {}{why}",
                action.participle()
            )));
        }
        None => {
            let title = words.replace("{}", &jobs(count));
            let body = html! {
                p { "On queue " strong { (text(queue)) } @if states != States::All { ", " (states) } (filter_in_words(&form.filters())) ". " (effect(action)) }
                (examples(queue, &done))
                form method="post" action="./act" {
                    (selection) (hidden("cursor", &done.start)) (hidden("total", &count.to_string()))
                    div.actions {
                        a.button href=(back) { "Go back" }
                        button.primary.danger[matches!(action, BulkAction::Cancel | BulkAction::Delete)] name="confirmed" value="yes" { (title) }
                    }
                }
            };
            (title + "?", body)
        }
        Some(cursor) => {
            let body = html! {
                label.meter {
                    @if is_real { progress value=(count) max=(form.number("total").max(1)) {} (thousands(count)) " of " (jobs(form.number("total"))) }
                    @else { progress {} (jobs(count)) " so far" }
                }
                form #go-on method="post" action="./act" {
                    (selection) (hidden("cursor", cursor)) (hidden("count", &count.to_string())) (hidden("skipped", &skipped))
                    @for name in ["confirmed", "total"] { (hidden(name, form.get(name))) }
                    div.actions { a.button href=(back) { "Stop here" } button.primary { "Go on" } }
                }
            };
            (if is_real { "Keep this page open" } else { "Counting" }.to_owned(), body)
        }
    };
    Ok(Page::new("Queues", &title, html! { section.card.confirm { h1 { (title) } (body) } }))
}

fn effect(action: BulkAction) -> &'static str {
    match action {
        BulkAction::Retry => "Retrying jobs run now, and dead ones run again with fresh attempts.",
        BulkAction::RunNow => "They run without waiting for their time.",
        BulkAction::Cancel => "They will not run, or are stopped if they are running.",
        BulkAction::Delete => "Their payloads, histories and outcomes are deleted permanently.",
    }
}

fn examples(queue: &str, counted: &BulkProgress) -> Markup {
    html! {
        @if !counted.examples.is_empty() { p.faint { "Among them:" } }
        ul { @for job in counted.examples.iter().take(EXAMPLES) { li {
            (job_link(queue, &job.id, job.entry_id.as_deref().unwrap_or_default())) " "
            span.faint { (job.state) " " (brief(job.job_type.as_deref().unwrap_or_default())) }
        } } }
        @if let Some(note) = payloads_not_kept(counted.without_payload) { p.notice.warn { (note) } }
    }
}
