//! The forms that add a job, and that edit a dead one.

use maud::{Markup, html};

use super::frame::Page;
use super::params::Params;
use super::widgets::{hidden, queue_link, text};
use super::{Options, View};
use crate::admin::{Admin, unknown_job};
use crate::error::{Error, Result};
use crate::format::json::indented;
use crate::job::new::NewJob;
use crate::job::payload::typed_payload;
use crate::job::priority::PRIORITY;
use crate::job::search::payload_text;
use crate::job::tags::TAGS;

/// With its escapes, it has to fit in the body of a request.
const MAX_EDITED: usize = 16 << 10;

/// The name of each field of a new job, its label, and an example.
const FIELDS: [(&str, &str, &str); 6] = [
    ("type", "Type", "none"),
    ("key", "Key", "none"),
    ("id", "Id", "a new one"),
    (TAGS, "Tags", "such as order:77,user:5"),
    ("delay", "Delay", "such as 10m"),
    (PRIORITY, "Priority", "0"),
];

/// A form with what the user has typed, and what is wrong with that. `action` is `add_job` or `edit_job`.
pub(super) fn form(options: &Options, action: &str, typed: &Params, fault: Option<&Error>) -> Page {
    let is_new = action == "add_job";
    let (title, button) =
        if is_new { ("Add a job", "Add") } else { ("Edit and retry", "Retry with this payload") };
    let inputs: Markup = html! { @if is_new {
        @for (name, label, example) in FIELDS { label { (label) input name=(name) value=(typed.get(name)) placeholder=(example) autocomplete="off"; } }
    } @else {
        @for name in ["id", "entry"] { (hidden(name, typed.get(name))) }
        p.wide { "The job " code { (text(typed.get("id"))) } " runs again from its start, with fresh attempts and a new idempotency key." }
    } };
    let body = html! {
        p.crumbs { (queue_link(typed.get("queue"))) }
        h1 { (title) }
        @if let Some(fault) = fault { p.notice.bad role="alert" { (text(&fault.to_string())) } }
        form.card method=[(!options.read_only).then_some("post")] action="./act" { fieldset.fields disabled[options.read_only] {
            (hidden("queue", typed.get("queue")))
            (inputs)
            // A browser drops a line break that comes right after the tag.
            label.wide { "Payload" textarea name="payload" rows="12" placeholder="{}" spellcheck="false" { "\n" (typed.get("payload")) } }
            @if !options.read_only { div.actions { button.primary name="action" value=(action) { (button) } } }
        } }
    };
    Page::new("Queues", title, body).failed_with(fault)
}

pub(super) async fn edit_page(view: &View<'_>) -> Result<Page> {
    let (params, queue) = (view.params, view.params.get("queue"));
    if view.options.hide_payloads {
        return Err(Error::conflict("payloads are hidden on this dashboard"));
    }
    let name = params.optional("entry").unwrap_or(params.get("id"));
    let job = view.admin.preview(queue, name).await?.ok_or_else(|| unknown_job(queue, name))?;
    let payload = payload_text(&job.fields).unwrap_or_default();
    let shown = indented(&payload)
        .filter(|it| it.len() <= MAX_EDITED)
        .unwrap_or_else(|| payload.to_string());
    // A browser would not send those back as they are.
    let is_packed = job.field("encoding").is_some_and(|name| !name.eq_ignore_ascii_case(b"json"));
    if is_packed
        || shown.len() > MAX_EDITED
        || shown.contains(['\r', '\0', char::REPLACEMENT_CHARACTER])
    {
        return Err(Error::conflict(
            "this payload is too large for a form, or is not plain text. Use `ackline job retry --payload`",
        ));
    }
    let kept = ["queue", "id", "entry"].map(|name| (name.to_owned(), params.get(name).to_owned()));
    let values = Params(kept.into_iter().chain([("payload".to_owned(), shown)]).collect());
    Ok(form(view.options, "edit_job", &values, None))
}

/// Gives the new job's id.
pub(super) async fn add(admin: &Admin, form: &Params) -> Result<String> {
    let given = FIELDS
        .iter()
        .map(|(name, ..)| (name, form.get(name).trim()))
        .filter(|(_, value)| !value.is_empty());
    let job = given.fold(NewJob::raw(typed_payload(form.get("payload"))?), |job, (name, value)| {
        job.with(name, value)
    });
    let added = admin.client().enqueue(form.get("queue"), job).await?;
    match added.duplicate {
        true => Err(Error::conflict(format!(
            "a job with the id {} is unfinished, or has just succeeded",
            added.id
        ))),
        false => Ok(added.id),
    }
}
