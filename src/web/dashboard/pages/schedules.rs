//! The schedules, and the form that edits one.

use std::time::Duration;

use maud::{Markup, html};

use crate::admin::{ScheduleInfo, unknown_schedule};
use crate::error::{Error, Result};
use crate::format::time::show;
use crate::job::entry::reserved_value;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::params::{Params, link};
use crate::web::dashboard::schedule_edit::editable_payload;
use crate::web::dashboard::widgets::{badge, empty, hidden, or_dash, queue_link, table, text};
use crate::web::dashboard::{Options, View};

const PAGE_SIZE: usize = 100;
/// Of each queue, on the page for all of them.
const FIRST_FEW: usize = 20;

pub(in crate::web::dashboard) async fn schedules(view: &View<'_>) -> Result<Page> {
    let (mut schedules, mut with_more, mut next) = (Vec::new(), Vec::new(), None);
    let chosen = view.params.optional("queue");
    if let Some(queue) = chosen {
        let page =
            view.admin.schedules_of(queue, view.params.optional("cursor"), PAGE_SIZE).await?;
        (schedules, next) = (page.items, page.next);
    } else {
        for queue in view.admin.queues().await? {
            let page = view.admin.schedules_of(&queue.name, None, FIRST_FEW).await?;
            schedules.extend(page.items);
            with_more.extend(page.next.map(|_| queue.name));
        }
    }
    let body = html! {
        div.title {
            h1 { "Schedules" @if let Some(queue) = chosen { " of " (text(queue)) } }
            @if !view.options.read_only { div.actions { a.button href=(link("schedule", &[("queue", chosen.unwrap_or_default())])) { "New schedule" } } }
        }
        @if !with_more.is_empty() || next.is_some() {
            form.filters action="./schedule" {
                label { "Queue" input name="queue" required value=[chosen.or(with_more.first().map(String::as_str))]; }
                label { "Name" input name="name" required; }
                button { "Find" }
            }
        }
        div #schedules data-live {
            @if schedules.is_empty() {
                (empty("No schedules", html! { "Add one here or through the API, or declare one under " code { "[schedules.NAME]" } " in ackline.toml." }))
            } @else {
                (table("Schedules", &["Name", "Queue", "Type", "When", "Next runs"], html! { @for schedule in &schedules { (row(view, schedule)) } }))
            }
            @for queue in &with_more { p { a href=(link("schedules", &[("queue", queue)])) { "All the schedules of " (queue) } } }
        }
        (view.pager("schedules", next.as_deref(), "Next page"))
    };
    Ok(Page::new("Schedules", "Schedules", body))
}

fn row(view: &View<'_>, schedule: &ScheduleInfo) -> Markup {
    html! { tr {
        th scope="row" { a href=(link("schedule", &[("queue", &schedule.queue), ("name", &schedule.name)])) { (text(&schedule.name)) } }
        td { (queue_link(&schedule.queue)) }
        td.label { (or_dash(schedule.job_type.as_deref())) }
        td { code { (text(&schedule.timing)) } @if schedule.no_overlap { " " (badge("no overlap")) } }
        td { (next_runs(view, schedule)) }
    } }
}

fn next_runs(view: &View<'_>, schedule: &ScheduleInfo) -> Markup {
    html! {
        @if schedule.paused { (badge("paused")) }
        @for (index, time) in schedule.next_runs.iter().enumerate() { span.faint[index > 0] { @if index > 0 { ", " } (view.when(time)) } }
    }
}

pub(in crate::web::dashboard) async fn schedule(view: &View<'_>) -> Result<Page> {
    let queue = view.params.get("queue").trim();
    let Some(name) = view.params.optional("name").map(str::trim) else {
        return Ok(schedule_form(view.options, view.params, None));
    };
    let Some(schedule) = view.admin.schedule(queue, name).await? else {
        return Ok(Page::missing("No such schedule", &unknown_schedule(queue, name).to_string()));
    };
    let own = [("name", name)];
    let body = html! {
        p.crumbs { a href=(link("schedules", &[("queue", queue)])) { "Schedules" } " / " (queue_link(queue)) }
        div.title {
            h1.id { (text(name)) }
            div.actions {
                @if schedule.paused { (view.button("resume_schedule", "Resume", &own)) } @else { (view.button("pause_schedule", "Pause", &own)) }
                @if !schedule.declared { (view.button("remove_schedule", "Delete", &own)) }
            }
        }
        p #next.notice data-live { "Next runs: " (next_runs(view, &schedule)) }
        @if schedule.declared { p.faint { "This schedule comes from a running process's configuration, so change it there." } }
        (form(&values(view.options, &schedule), schedule.declared || view.options.read_only))
    };
    Ok(Page::new("Schedules", name, body))
}

/// The form with what the user has typed, and what is wrong with that.
pub(in crate::web::dashboard) fn schedule_form(
    options: &Options,
    typed: &Params,
    fault: Option<&Error>,
) -> Page {
    let title =
        if typed.optional("stored").is_some() { "Edit the schedule" } else { "New schedule" };
    let body = html! {
        h1 { (title) }
        @if let Some(fault) = fault { p.notice.bad role="alert" { (text(&fault.to_string())) } }
        (form(typed, options.read_only))
    };
    Page::new("Schedules", title, body).failed_with(fault)
}

fn values(options: &Options, schedule: &ScheduleInfo) -> Params {
    let key = reserved_value(&schedule.fields, "key")
        .map(|key| String::from_utf8_lossy(key).into_owned());
    let values = [
        ("stored", Some("yes".to_owned())),
        ("queue", Some(schedule.queue.clone())),
        ("name", Some(schedule.name.clone())),
        ("cron", schedule.cron.clone()),
        ("every", schedule.every_ms.map(interval)),
        ("timezone", schedule.timezone.clone()),
        ("no_overlap", schedule.no_overlap.then(|| "on".to_owned())),
        ("type", schedule.job_type.clone()),
        ("key", key),
        (
            "payload",
            editable_payload(schedule).filter(|_| !options.hide_payloads).map(str::to_owned),
        ),
    ];
    Params(values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}

/// As it was probably typed: 45 days are not shown as a month and a bit.
fn interval(ms: u64) -> String {
    const DAY: u64 = 24 * 60 * 60 * 1000;
    if ms.is_multiple_of(DAY) { format!("{}d", ms / DAY) } else { show(Duration::from_millis(ms)) }
}

fn form(values: &Params, is_locked: bool) -> Markup {
    let is_stored = values.optional("stored").is_some();
    let field = |name: &str, label: &str, example: &str| html! { label { (label) input name=(name) value=(values.get(name)) placeholder=(example) autocomplete="off"; } };
    html! { form.card method=[(!is_locked).then_some("post")] action="./act" { fieldset.fields disabled[is_locked] {
        @if is_stored { @for name in ["stored", "queue", "name"] { (hidden(name, values.get(name))) } } @else {
            (field("queue", "Queue", "")) (field("name", "Name", ""))
        }
        (field("cron", "Cron pattern", "such as 30 2 * * *")) (field("every", "Or an interval", "such as 15m")) (field("timezone", "Time zone", "UTC"))
        (field("type", "Job type", "none")) (field("key", "Job key", "none"))
        @if is_stored && values.all("payload").next().is_none() { p.wide.faint { "The payload is not shown here, and stays as it is." } } @else {
            // A browser drops a line break that comes right after the tag.
            label.wide { "Payload" textarea name="payload" rows="6" placeholder="{}" spellcheck="false" { "\n" (values.get("payload")) } }
        }
        label.wide.tick { input type="checkbox" name="no_overlap" checked[values.optional("no_overlap").is_some()]; "Skip a run while the previous job is unfinished" }
        @if !is_locked { div.actions { button.primary name="action" value="save_schedule" { "Save" } } }
    } } }
}
