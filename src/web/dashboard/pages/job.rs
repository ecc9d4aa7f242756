//! One job, and finding it.

use maud::{Markup, html};

use crate::admin::JobInfo;
use crate::client::check_id;
use crate::error::{ErrorKind, Result};
use crate::format::json::indented;
use crate::format::text::{first_line, shortened, thousands};
use crate::format::time::roughly;
use crate::job::entry::reserved_index;
use crate::job::outcome::Outcome;
use crate::job::payload::{Encoding, Payload};
use crate::job::state::State;
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::params::link;
use crate::web::dashboard::widgets::{
    badge, facts, job_link, lines, multiline, queue_link, state_link, table, tag_links, text,
};

/// More of a value than this is cut.
const MAX_SHOWN: usize = 64 << 10;
const MAX_FIELD_SHOWN: usize = 1 << 10;

pub(in crate::web::dashboard) async fn find(view: &View<'_>) -> Result<Page> {
    let id = view.params.get("id").trim();
    let found =
        if check_id(id).is_ok() { view.admin.queues_with_job(id).await? } else { Vec::new() };
    Ok(match &found[..] {
        [] => Page::redirect(link("jobs", &[("state", "all"), ("search", id)])),
        [queue] => Page::redirect(link("job", &[("queue", queue), ("id", id)])),
        queues => {
            let rows = html! { @for queue in queues { tr { td { (job_link(queue, id, "")) } td { (queue_link(queue)) } } } };
            Page::new(
                "Queues",
                id,
                html! { h1 { "Several queues have that id" } (table("Jobs", &["Job", "Queue"], rows)) },
            )
        }
    })
}

pub(in crate::web::dashboard) async fn job(view: &View<'_>) -> Result<Page> {
    // A job that ends between two reads is no longer found by its entry, and has to be looked for again.
    match read_job(view).await {
        Err(error) if error.kind() == ErrorKind::NotFound => read_job(view).await,
        page => page,
    }
}

async fn read_job(view: &View<'_>) -> Result<Page> {
    let (queue, id) = (view.params.get("queue"), view.params.get("id"));
    let entry = view.params.optional("entry");
    let found = match entry {
        Some(entry) => view.admin.preview(queue, entry).await?,
        None => None,
    };
    let entry = entry.filter(|_| found.is_some());
    let Some(job) = (if found.is_some() { found } else { view.admin.preview(queue, id).await? })
    else {
        return Ok(Page::missing("No such job", &view.admin.missing(queue, id).await.to_string()));
    };
    let (why, own) = (
        view.admin.explain(queue, entry.unwrap_or(id)).await?,
        [
            ("id", job.id.as_str()),
            ("entry", entry.or(Some(id).filter(|id| *id != job.id)).unwrap_or_default()),
        ],
    );
    let workflow = view.admin.workflow(queue, entry.unwrap_or(id)).await?;
    let body = html! { div #job data-live[!job.state.is_final() || job.state == State::Dead && workflow.is_some()] {
        p.crumbs { (queue_link(queue)) " / " a href=(state_link(queue, job.state)) { (job.state) } }
        div.title {
            h1.id { (text(&job.id)) } div { (badge(job.state.as_str())) }
            div.actions {
                @if matches!(job.state, State::Scheduled | State::Retrying | State::Dead) && job.enqueued_at.is_some() { (view.button("retry", "Retry now", &own)) }
                @if job.state == State::Dead && !job.fields.is_empty() && workflow.is_none() && !(view.options.read_only || view.options.hide_payloads) {
                    a.button href=(link("edit", &[("queue", queue), own[0], own[1]])) { "Edit and retry" }
                }
                @if job.state.is_final() && job.state != State::Dead && !job.fields.is_empty() { (view.button("rerun", "Run again", &own)) }
                @if !job.state.is_final() { (view.button("cancel", "Cancel", &own)) }
                @if job.state != State::Running { (view.button("delete", "Delete", &own)) }
            }
        }
        p.notice.why { (text(&shortened(&why.text, 600))) }
        @if let Some(workflow) = &workflow { (super::workflow::steps(view, workflow, &own)) }
        div.columns {
            div {
                @if let Some(json) = job.progress_json() { (progress(view, json)) }
                @if let Some(outcome) = &job.outcome { (output(view, outcome)) }
                (last_error(&job))
                (log(view, &job))
                (contents(view, &job))
            }
            div {
                section.card { h2 { "Details" } (details(view, &job)) }
                section.card { h2 { "Timeline" } (timeline(view, &job)) }
            }
        }
    } };
    Ok(Page::new("Queues", &job.id, body))
}

fn details(view: &View<'_>, job: &JobInfo) -> Markup {
    let plain = |value: Option<&str>| {
        value.map(|value| html! { (text(&shortened(value, MAX_FIELD_SHOWN))) })
    };
    let worker = job
        .worker
        .as_deref()
        .or(job.outcome.as_ref().and_then(|outcome| outcome.worker.as_deref()));
    facts([
        ("type", plain(job.job_type.as_deref())),
        (
            "key",
            job.key().map(|key| {
                super::keys::key_link(view.params.get("queue"), &shortened(&key, MAX_FIELD_SHOWN))
            }),
        ),
        ("tags", Some(job.tags()).filter(|tags| !tags.is_empty()).map(|tags| tag_links(&tags))),
        ("attempts spent", Some(html! { (job.attempts) })),
        ("priority", job.priority.filter(|it| *it != 0).map(|it| html! { (it) })),
        ("crashes", (job.crashes > 0).then(|| html! { (job.crashes) })),
        ("worker", plain(worker)),
        ("due", job.due_at.as_deref().map(|time| view.when(time))),
    ])
}

fn timeline(view: &View<'_>, job: &JobInfo) -> Markup {
    let ran = |worker: &str, ms: u64| html! { p.faint { "on " (text(worker)) @if ms > 0 { ", after " (roughly(ms)) } } };
    let earlier = |error: &str| {
        let is_above =
            whole_error(job).is_some_and(|last| last.starts_with(error.trim_end_matches('…')));
        lines(if is_above { first_line(error) } else { error })
    };
    html! { ol.timeline {
        @if let Some(time) = &job.enqueued_at { li { (badge("added")) " " (view.when(time)) } }
        @for past in &job.history {
            li { (badge(&past.kind.to_string())) " attempt " (past.attempt) ", " (view.when(&past.at)) (ran(&past.worker, past.duration_ms)) (earlier(&past.error)) }
        }
        li {
            (badge(job.state.as_str()))
            @if let Some(worker) = &job.worker { " attempt " (job.attempts + 1) (ran(worker, 0)) }
            @if let Some(outcome) = &job.outcome {
                " " (view.when(&outcome.finished_at))
                @if let Some(worker) = &outcome.worker { (ran(worker, outcome.duration_ms)) }
                @if let Some(error) = outcome.error.as_ref().filter(|error| job.history.last().is_none_or(|past| first_line(&past.error) != first_line(error))) { (earlier(error)) }
            }
        }
    } }
}

/// The last error, if it has a trace.
fn whole_error(job: &JobInfo) -> Option<&str> {
    let last = job
        .outcome
        .as_ref()
        .map_or(job.history.last().map(|past| &past.error), |outcome| outcome.error.as_ref());
    last.map(String::as_str).filter(|error| error.contains('\n'))
}

fn last_error(job: &JobInfo) -> Markup {
    html! { @if let Some(error) = whole_error(job) { section.card.trace { h2 { "Last error" } (lines(error)) } } }
}

fn progress(view: &View<'_>, json: &str) -> Markup {
    html! {
        @if let Some(percent) = percent_done(json).filter(|_| !view.options.hide_payloads) {
            label.meter { progress value=(percent) max="100" {} (format!("{percent:.0}%")) }
        }
        (value(view, "Progress", json.as_bytes(), None))
    }
}

/// Reads `{"percent": 40}` and `{"done": 2, "total": 5}`. A bare number could be a count, a share or a percentage.
fn percent_done(json: &str) -> Option<f64> {
    let progress: serde_json::Value = serde_json::from_str(json).ok()?;
    let share = || Some(100.0 * progress["done"].as_f64()? / progress["total"].as_f64()?);
    progress["percent"].as_f64().or_else(share).filter(|percent| (0.0..=100.0).contains(percent))
}

fn log(view: &View<'_>, job: &JobInfo) -> Markup {
    let several = job.log.iter().any(|line| line.attempt > 1);
    html! { @if !job.log.is_empty() { section.card {
        h2 { "Log" @if job.log_truncated { " " small.faint { "older lines were dropped" } } }
        @if view.options.hide_payloads { p.faint { "Hidden on this dashboard." } } @else {
            // Reversed twice, so that it starts out scrolled to its newest line.
            div.log tabindex="0" role="log" aria-label="The job's log" { div {
                @for attempt in job.log.chunk_by(|a, b| a.attempt == b.attempt) {
                    @if several { h3 { "Attempt " (attempt[0].attempt) } }
                    @for line in attempt { p class=(line.level) {
                        time datetime=(line.at) title=(line.at) { (line.at.get(11..19).unwrap_or_default()) }
                        b { (line.level) } span { (multiline(&line.message)) }
                    } }
                }
            } }
        }
    } } }
}

fn contents(view: &View<'_>, job: &JobInfo) -> Markup {
    let is_msgpack =
        job.field("encoding").is_some_and(|name| name.eq_ignore_ascii_case(b"msgpack"));
    let whole_size = job.size_of_cut_payload();
    let payload = job.field("payload").map(|bytes| Payload {
        bytes: bytes.to_vec(),
        encoding: (is_msgpack && whole_size.is_none() && bytes.len() <= MAX_SHOWN)
            .then_some(Encoding::Msgpack),
    });
    let is_shown_elsewhere = |name: &[u8]| {
        [&b"payload"[..], b"type", b"key", b"ackline.tags"]
            .iter()
            .any(|shown| name.eq_ignore_ascii_case(shown))
    };
    let others = job.fields.iter().filter(|field| !is_shown_elsewhere(&field.0));
    let shown = |bytes: &[u8]| text(&shortened(&String::from_utf8_lossy(bytes), MAX_FIELD_SHOWN));
    let fields: Vec<(String, String)> = others
        .take(200)
        .map(|(name, value)| {
            // Without a payload field, the producer's own fields are the payload.
            let is_hidden = view.options.hide_payloads
                && reserved_index(&String::from_utf8_lossy(name)).is_none();
            (shown(name), if is_hidden { "hidden".to_owned() } else { shown(value) })
        })
        .collect();
    html! {
        @if let Some(payload) = &payload { (value(view, "Payload", &payload.for_outside().unwrap_or((&payload.bytes).into()), whole_size)) }
        @if !fields.is_empty() {
            section.card { h2 { "Fields" } (facts(fields.iter().map(|(name, value)| (name.as_str(), Some(html! { (value) }))))) }
        }
        @if job.fields.is_empty() { p.faint { "The payload of a job that has ended is kept only if it is dead, or its worker has " code { "keep_payloads" } "." } }
    }
}

fn output(view: &View<'_>, outcome: &Outcome) -> Markup {
    if let Some(why) = outcome.why_no_output() {
        return html! { p.notice { "The output is not stored: " (why) "." } };
    }
    let title = if outcome.output_redacted { "Output, without a credential" } else { "Output" };
    let bytes = outcome.output_binary().or_else(|| outcome.output::<String>().ok().map(Into::into));
    let json = Some(outcome.output_json()).filter(|json| *json != "null");
    html! { @if let Some(bytes) = bytes.as_deref().or(json.map(str::as_bytes)) { (value(view, title, bytes, None)) } }
}

/// `whole_size` is for a value of which `bytes` is only the start.
fn value(view: &View<'_>, title: &str, bytes: &[u8], whole_size: Option<usize>) -> Markup {
    let (start, size) = (&bytes[..bytes.len().min(MAX_SHOWN)], whole_size.unwrap_or(bytes.len()));
    let is_cut = start.len() < size;
    let shown = match str::from_utf8(start) {
        Ok(whole) if !is_cut => indented(whole).unwrap_or_else(|| whole.to_owned()),
        // The cut may be in the middle of a character.
        Err(error) if !is_cut || error.error_len().is_some() => start.escape_ascii().to_string(),
        _ => format!("{}…", start.utf8_chunks().next().map_or("", |chunk| chunk.valid())),
    };
    html! { section.card {
        h2 { (title) " " small.faint { (thousands(size as u64)) " bytes" } }
        @if view.options.hide_payloads { p.faint { "Hidden on this dashboard." } } @else {
            (lines(&shown))
            @if is_cut { p.faint { "This is its start. " code { "ackline job show --json" } " has it whole." } }
        }
    } }
}
