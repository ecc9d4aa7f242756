//! The parts that pages share.

use maud::{Markup, html};

use super::View;
use super::params::link;
use crate::admin::QueueInfo;
use crate::format::text::{escape, first_line, shortened, thousands};
use crate::format::time::{parse_time, roughly};
use crate::job::state::State;

/// Other people's text on one line. `maud` escapes the markup, and this the control codes.
pub(super) fn text(value: &str) -> String {
    escape(value, false)
}

/// The start of an error, for a table.
pub(super) fn brief(error: &str) -> String {
    on_one_line(first_line(error), 200)
}

pub(super) fn on_one_line(value: &str, most: usize) -> String {
    text(&shortened(&value.split_whitespace().collect::<Vec<_>>().join(" "), most))
}

/// Each leads to the jobs of all queues that have it.
pub(super) fn tag_links(tags: &[String]) -> Markup {
    html! { @for tag in tags { a.badge href=(link("jobs", &[("state", "all"), ("tag", tag)])) { (text(tag)) } " " } }
}

/// What a question says of a filter.
pub(super) fn filter_in_words(filters: &[(&str, &str)]) -> Markup {
    html! { @for (name, value) in filters {
        @match *name {
            "group" => ", in the chosen group",
            "since" | "until" => { ", " (name) " " code { (text(value)) } },
            "search" => { ", with the text " code { (text(value)) } },
            _ => { ", with the " (name) " " code { (text(value)) } },
        }
    } }
}

pub(super) fn lines(value: &str) -> Markup {
    html! { pre tabindex="0" { (multiline(value)) } }
}

/// Like [`text`], with the line breaks kept.
pub(super) fn multiline(value: &str) -> String {
    escape(&value.replace("\r\n", "\n").replace('\t', "    "), true)
}

pub(super) fn or_dash(value: Option<&str>) -> Markup {
    html! { @if let Some(value) = value { (text(value)) } @else { span.faint { "–" } } }
}

pub(super) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { h3 { (title) } p { (advice) } } }
}

/// A heading that starts with `#` is that of a column of numbers.
pub(super) fn table(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr { @for heading in headings {
                    th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) }
                } } }
                tbody { (rows) }
            }
        }
    }
}

pub(super) fn facts<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, value) in pairs { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}

pub(super) fn badge(word: &str) -> Markup {
    html! { span class={ "badge " (tone(word)) } { (word) } }
}

/// The class that colours a state.
pub(super) fn tone(word: &str) -> &'static str {
    match word {
        "active" | "succeeded" | "complete" | "ok" => "good",
        "running" | "sealed" | "suspended" => "busy",
        "paused" | "types paused" | "throttled" | "retrying" | "no workers" | "warning"
        | "snoozed" => "warn",
        "dead" | "disabled" | "blocked" | "breaker open" | "problem" | "failed" | "timed out"
        | "crashed" => "bad",
        _ => "",
    }
}

pub(super) fn flags(flags: &[&str]) -> Markup {
    html! { @for flag in flags { (badge(flag)) " " } @if flags.is_empty() { (badge("active")) } }
}

pub(super) fn queue_link(queue: &str) -> Markup {
    html! { a href=(link("queue", &[("queue", queue)])) { (queue) } }
}

/// `entry` may be empty. It finds a job whose id is not known yet, or has been another's since.
pub(super) fn job_link(queue: &str, id: &str, entry: &str) -> Markup {
    html! { a.id href=(link("job", &[("queue", queue), ("id", id), ("entry", entry)])) { (text(id)) } }
}

pub(super) fn state_link(queue: &str, state: State) -> String {
    match state {
        State::Dead => link("dead", &[("queue", queue)]),
        _ => link("jobs", &[("queue", queue), ("state", state.as_str())]),
    }
}

/// Nothing for the states whose jobs are only kept for a while.
pub(super) fn count_of(queue: &QueueInfo, state: State) -> Option<u64> {
    let counts = &queue.counts;
    match state {
        State::Waiting => Some(counts.waiting),
        State::Running => Some(counts.running),
        State::Scheduled => Some(counts.scheduled),
        State::Retrying => Some(counts.retrying),
        State::Held => Some(counts.held),
        State::Suspended => Some(counts.suspended),
        State::Dead => Some(counts.dead),
        _ => None,
    }
}

pub(super) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// An input for a limit. The form also says what it showed, so that only changes count.
pub(super) fn field(name: &str, label: &str, value: Option<String>) -> Markup {
    html! {
        label { (label) input name=(name) value=[&value] placeholder="none" autocomplete="off"; }
        (hidden(&format!("{name}_was"), value.as_deref().unwrap_or_default()))
    }
}

impl View<'_> {
    /// A time in RFC 3339, as so long ago or from now.
    pub(super) fn when(&self, time: &str) -> Markup {
        let at = parse_time(time).unwrap_or(self.now);
        let relative = match at.abs_diff(self.now) {
            ..1000 => "now".to_owned(),
            gap if at < self.now => format!("{} ago", roughly(gap)),
            gap => format!("in {}", roughly(gap)),
        };
        html! { time datetime=(time) title=(time) { (relative) } }
    }

    /// A form of one button, for the queue in the URL.
    pub(super) fn button(&self, action: &str, label: &str, fields: &[(&str, &str)]) -> Markup {
        let is_destructive = matches!(
            action,
            "delete"
                | "cancel"
                | "purge_all"
                | "bulk_cancel"
                | "bulk_delete"
                | "clear_queue"
                | "clear_key"
                | "delete_queue"
                | "remove_schedule"
        );
        html! { @if !self.options.read_only {
            form method="post" action="./act" {
                (hidden("queue", self.params.get("queue")))
                @for (name, value) in fields { (hidden(name, value)) }
                button.danger[is_destructive] name="action" value=(action) { (label) }
            }
        } }
    }

    /// The top of a queue's pages. `current` is the name of a tab.
    pub(super) fn queue_head(&self, queue: &QueueInfo, current: &str) -> Markup {
        let tab = |name: &str, to: String, count: Option<u64>| {
            html! {
                a href=(to) aria-current=[(name == current).then_some("page")] {
                    (name) @if let Some(count) = count { " " span.count { (thousands(count)) } }
                }
            }
        };
        html! { div #head data-live {
            div.title {
                h1 { (queue.name) } div { (flags(&queue.flags())) }
                div.actions {
                    @if queue.paused || queue.throttled_ms > 0 || queue.breaker_open { (self.button("resume", "Resume", &[])) }
                    @if !self.options.read_only { a.button href=(link("add", &[("queue", &queue.name)])) { "Add a job" } }
                    @if !queue.paused { (self.button("pause", "Pause", &[])) }
                }
            }
            nav.tabs aria-label="This queue" {
                (tab("overview", link("queue", &[("queue", &queue.name)]), None))
                (tab("stats", link("stats", &[("queue", &queue.name)]), None))
                (tab("failures", link("failures", &[("queue", &queue.name)]), None))
                (tab("keys", link("keys", &[("queue", &queue.name)]), None))
                (tab("batches", link("batches", &[("queue", &queue.name)]), None))
            }
            nav.tabs aria-label="Its jobs" {
                (tab("search", link("jobs", &[("queue", &queue.name), ("state", "all")]), None))
                (tab("recent", link("jobs", &[("queue", &queue.name), ("state", "finished")]), None))
                @for state in State::ALL { (tab(state.as_str(), state_link(&queue.name, state), count_of(queue, state))) }
            }
        } }
    }

    pub(super) fn pager(&self, page: &str, next: Option<&str>, label: &str) -> Markup {
        let to = |cursor| self.params.link_filtered(page, &[("cursor", cursor)]);
        html! { nav.pager aria-label="Pages" {
            @if self.params.optional("cursor").is_some() { a.button href=(to("")) { "Back to the start" } }
            @if let Some(cursor) = next { a.button rel="next" href=(to(cursor)) { (label) } }
        } }
    }
}
