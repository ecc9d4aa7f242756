//! A queue's figures for each type, key or release.

use maud::{Markup, html};

use crate::admin::{Figures, QueueInfo, Stats};
use crate::error::{Error, Result};
use crate::format::time::{parse_duration, rfc3339};
use crate::store::stats::StatsBy;
use crate::web::dashboard::View;
use crate::web::dashboard::chart::chart;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::params::link;
use crate::web::dashboard::widgets::{badge, empty, table, text};

/// A chart's name, its unit, and its value from the figures of a step of so many milliseconds.
type Series = (&'static str, &'static str, fn(&Figures, f64) -> f64);

const SERIES: [Series; 6] = [
    ("throughput", "jobs/min", |it, ms| it.succeeded as f64 * 60_000.0 / ms),
    ("failures", "% of attempts", |it, _| 100.0 * it.failure_rate),
    ("time used", "slots", |it, ms| it.busy_ms / ms),
    ("median run", "ms", |it, _| it.run_p50_ms.unwrap_or(0.0)),
    ("95% run within", "ms", |it, _| it.run_p95_ms.unwrap_or(0.0)),
    ("95% wait within", "ms", |it, _| it.wait_p95_ms.unwrap_or(0.0)),
];

pub(in crate::web::dashboard) async fn stats(view: &View<'_>) -> Result<Page> {
    let (params, queue) = (view.params, view.admin.queue(view.params.get("queue")).await?);
    let (by, since): (StatsBy, _) = (
        params.optional("by").unwrap_or("type").parse()?,
        params.optional("since").unwrap_or("1h"),
    );
    let period = parse_duration(since).map_err(Error::invalid)?;
    let stats = view.admin.stats(&queue.name, by, period, params.optional("name")).await?;
    let choice = |kept: &[&str], (name, value): (&str, &str), label: &str, current: &str| {
        html! {
            a href=(params.link_keeping("stats", kept, &[(name, value)])) aria-current=[(value == current).then_some("true")] { (label) }
        }
    };
    let body = html! {
        (view.queue_head(&queue, "stats"))
        div.title {
            nav.switch aria-label="Broken down by" {
                @for (value, label) in [("type", "By type"), ("key", "By key"), ("release", "By release")] { (choice(&["queue", "since"], ("by", value), label, by.as_str())) }
            }
            nav.switch.actions aria-label="Period" {
                @for (value, label) in [("1h", "Last hour"), ("1d", "Last day"), ("7d", "Last week")] { (choice(&["queue", "by", "name"], ("since", value), label, since)) }
            }
        }
        div #stats data-live {
            @if stats.items.is_empty() {
                (empty("No figures", html! { "Workers report their runs every 5 seconds." @if by == StatsBy::Key { " Only jobs that have a key count here." } }))
            } @else {
                (rows(view, &queue, by, &stats))
                (charts(view, &stats))
            }
        }
    };
    Ok(Page::new("Queues", format!("Stats of {}", queue.name), body))
}

fn rows(view: &View<'_>, queue: &QueueInfo, by: StatsBy, stats: &Stats) -> Markup {
    let cells = |figures: &Figures| {
        html! { @for (heading, cell) in Figures::HEADINGS.iter().zip(figures.cells()) {
            td.number data-label=(heading.to_lowercase()) { (cell) }
        } }
    };
    let first = match by {
        StatsBy::Type => "Type",
        StatsBy::Key => "Key",
        StatsBy::Release => "Release",
    };
    let numbers = Figures::HEADINGS.map(|heading| format!("#{heading}"));
    let headings = Vec::from_iter(
        [first].into_iter().chain(numbers.iter().map(String::as_str)).chain(["Actions"]),
    );
    table(
        "Figures",
        &headings,
        html! {
            @for row in &stats.items { tr {
                @if let Some(name) = &row.name {
                    th.label.whole scope="row" {
                        a href=(view.params.link_keeping("stats", &["queue", "by", "since"], &[("name", name)])) { (text(name)) }
                        @if by == StatsBy::Type && queue.paused_types.contains(name) { " " (badge("paused")) }
                    }
                    (cells(&row.figures))
                    td { div.actions { (actions(view, queue, by, name)) } }
                } @else {
                    th.faint.whole scope="row" { "No type" } (cells(&row.figures)) td {}
                }
            } }
            @if let Some(figures) = &stats.others { tr { th.faint.whole scope="row" { "All others" } (cells(figures)) td {} } }
        },
    )
}

fn actions(view: &View<'_>, queue: &QueueInfo, by: StatsBy, name: &str) -> Markup {
    html! { @match by {
        StatsBy::Type => {
            a.button href=(link("jobs", &[("queue", &queue.name), ("state", "all"), ("type", name)])) { "Jobs" }
            @if queue.paused_types.contains(name) { (view.button("resume_type", "Resume", &[("type", name)])) }
            @else { (view.button("pause_type", "Pause", &[("type", name)])) }
        },
        StatsBy::Key => a.button href=(link("key", &[("queue", &queue.name), ("key", name)])) { "Limits" },
        StatsBy::Release => {},
    } }
}

fn charts(view: &View<'_>, stats: &Stats) -> Markup {
    let line = |(name, unit, value): Series| {
        let length = |at_ms| view.now.saturating_sub(at_ms).clamp(5000, stats.step_ms) as f64;
        let points = Vec::from_iter(
            stats.steps.iter().map(|step| (step.at_ms, value(&step.figures, length(step.at_ms)))),
        );
        chart((name, unit), &points, (stats.step_ms, view.now), &stats.releases)
    };
    html! {
        div.title {
            @if let Some(name) = view.params.optional("name") {
                h2 { (text(name)) } a href=(view.params.link_keeping("stats", &["queue", "by", "since"], &[])) { "Show all" }
            } @else { h2 { "All together" } }
        }
        div.charts { @for series in SERIES { (line(series)) } }
        @for release in &stats.releases { p.faint { "The release " code { (text(&release.name)) } " began " (view.when(&rfc3339(release.at_ms))) "." } }
    }
}
