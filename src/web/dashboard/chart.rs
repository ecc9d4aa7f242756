//! Figures over time, as SVG.

use std::time::Duration;

use maud::{Markup, html};

use super::View;
use super::widgets::text;
use crate::admin::{HistoryPoint, Release};
use crate::error::Result;
use crate::format::text::thousands;
use crate::format::time::roughly;
use crate::store::retention::history::Period;
use crate::store::stats::StatsBy;

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 160.0;

struct Series {
    name: &'static str,
    unit: &'static str,
    value: fn(&HistoryPoint) -> f64,
}

const SERIES: [Series; 3] = [
    Series { name: "throughput", unit: "jobs/s", value: |point| point.succeeded_per_second },
    Series { name: "failures", unit: "attempts/s", value: |point| point.failed_per_second },
    Series { name: "backlog", unit: "jobs", value: |point| point.backlog as f64 },
];

/// Of the queue in the URL, or of all.
pub(super) async fn charts(view: &View<'_>, page: &str) -> Result<Markup> {
    let period = if view.params.get("period") == "day" { Period::Day } else { Period::Hour };
    let points = view.admin.history(view.params.optional("queue"), period).await?;
    let (step_ms, steps) = period.steps();
    let releases = match view.params.optional("queue") {
        Some(queue) => {
            view.admin
                .stats(queue, StatsBy::Release, Duration::from_millis(step_ms * steps), None)
                .await?
                .releases
        }
        None => Vec::new(),
    };
    let line = |series: &Series| {
        let points =
            Vec::from_iter(points.iter().map(|point| (point.at_ms, (series.value)(point))));
        chart((series.name, series.unit), &points, (step_ms, view.now), &releases)
    };
    Ok(html! {
        div.title {
            h2 { "Activity" }
            nav.switch.actions aria-label="Period" {
                @for (name, label, choice) in [("", "Last hour", Period::Hour), ("day", "Last day", Period::Day)] {
                    a href=(view.params.link_keeping(page, &["queue"], &[("period", name)])) aria-current=[(choice == period).then_some("true")] { (label) }
                }
            }
        }
        div #charts.charts data-live { @for series in &SERIES { (line(series)) } }
    })
}

/// A history that is shorter than its period is stretched to the full width.
pub(super) fn chart(
    (name, unit): (&str, &str),
    points: &[(u64, f64)],
    (step_ms, now): (u64, u64),
    releases: &[Release],
) -> Markup {
    let values: Vec<f64> = points.iter().map(|point| point.1).collect();
    let (peak, latest) =
        (values.iter().copied().fold(0.0, f64::max), values.last().copied().unwrap_or(0.0));
    let gap = WIDTH / values.len().saturating_sub(1).max(1) as f64;
    let height = |value: f64| HEIGHT - 1.0 - value / peak.max(f64::MIN_POSITIVE) * (HEIGHT - 10.0);
    let corners: Vec<String> = values
        .iter()
        .enumerate()
        .map(|(index, value)| format!("{:.1},{:.1}", index as f64 * gap, height(*value)))
        .collect();
    let line = format!("{} {WIDTH},{:.1}", corners.join(" "), height(latest));
    let ago = |at_ms: u64| format!("{} ago", roughly(now.saturating_sub(at_ms).max(1000)));
    // A step's point stands for its end, and the last one's for now.
    let place = |release: &Release| {
        let steps = release.at_ms.checked_sub(points.first()?.0)? as f64 / step_ms as f64;
        Some(format!("{:.1}", ((steps - 1.0) * gap).clamp(2.0, WIDTH - 2.0)))
    };
    html! { figure class={ "chart " (name) } {
        figcaption {
            span.name { (name) } span.faint { "peak " (figure(peak)) }
            strong { (figure(latest)) " " small { (unit) } }
        }
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
            aria-label={ (name) ": now " (figure(latest)) ", at most " (figure(peak)) " " (unit) } {
            polygon points={ "0," (HEIGHT) " " (line) " " (WIDTH) "," (HEIGHT) } {}
            polyline points=(line) {}
            @for (index, point) in points.iter().enumerate() {
                rect x=(format!("{:.1}", (index as f64 - 0.5) * gap)) width=(format!("{gap:.1}")) height=(HEIGHT) {
                    title { (figure(values[index])) " " (unit) ", " (ago(point.0)) }
                }
            }
            @for release in releases { @if let Some(x) = place(release) {
                line.release x1=(x) x2=(x) y2=(HEIGHT) { title { "Release " (text(&release.name)) ", " (ago(release.at_ms)) } }
            } }
        }
        div.axis.faint { span { (points.first().map(|point| ago(point.0)).unwrap_or_default()) } span { "steps of " (roughly(step_ms)) } span { "now" } }
    } }
}

fn figure(value: f64) -> String {
    match value {
        0.001..1.0 => format!("{value:.2}"),
        1.0..100.0 if value.fract() != 0.0 => format!("{value:.1}"),
        _ => thousands(value.round() as u64),
    }
}
