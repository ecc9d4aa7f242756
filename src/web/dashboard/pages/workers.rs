//! The live workers.

use maud::{Markup, html};

use crate::error::Result;
use crate::format::time::roughly;
use crate::store::workers::info::WorkerInfo;
use crate::web::dashboard::View;
use crate::web::dashboard::frame::Page;
use crate::web::dashboard::widgets::{badge, empty, job_link, or_dash, queue_link, table, text};

/// Of more workers than this, only each one's oldest job is listed.
const FEW_WORKERS: usize = 20;

pub(in crate::web::dashboard) async fn workers(view: &View<'_>) -> Result<Page> {
    let workers = view.admin.workers().await?;
    let jobs_each = if workers.len() > FEW_WORKERS { 1 } else { 20 };
    let body = html! {
        h1 { "Workers" }
        div #workers data-live {
            @if workers.is_empty() {
                (empty("No worker is alive", html! { "An autoscaler may have taken them to zero. To start one: " code { "ackline worker --queue NAME -- PROGRAM" } }))
            }
            @for worker in &workers { (card(worker, jobs_each)) }
        }
    };
    Ok(Page::new("Workers", "Workers", body))
}

fn card(worker: &WorkerInfo, jobs_each: usize) -> Markup {
    let jobs = &worker.jobs[..worker.jobs.len().min(jobs_each)];
    let types: Vec<&str> = worker
        .types
        .iter()
        .map(String::as_str)
        .chain(worker.catch_all.then_some("any type"))
        .collect();
    html! { section.card {
        div.title {
            h2.id { (text(&worker.name)) }
            div { (badge(if worker.taking_jobs { "active" } else { "taking no jobs" })) }
            label.actions { (worker.busy) " of " (worker.slots) " slots" progress value=(worker.busy) max=(worker.slots.max(1)) {} }
        }
        p.faint {
            "Serves " @for (index, queue) in worker.queues.iter().enumerate() { @if index > 0 { ", " } (queue_link(queue)) }
            " · handles " (text(&types.join(", "))) " · up " (roughly(worker.uptime_ms)) " · version " (text(&worker.version))
        }
        @if !jobs.is_empty() {
            (table("Running jobs", &["Job", "Queue", "Type", "#Running for"], html! { @for job in jobs { tr {
                td { (job_link(&job.queue, &job.id, "")) } td { (queue_link(&job.queue)) }
                td.label { (or_dash(job.job_type.as_deref())) } td.number { (roughly(job.age_ms)) }
            } } }))
        }
        @if worker.busy > jobs.len() { p.faint { "And " (worker.busy - jobs.len()) " more." } }
    } }
}
