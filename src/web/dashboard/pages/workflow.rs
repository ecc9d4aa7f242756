//! A workflow's steps, on its job's page: a picture of a graph, and a table.

use std::collections::HashMap;

use maud::{Markup, html};

use crate::admin::{ChildInfo, StepInfo, StepKind, WorkflowInfo};
use crate::format::text::thousands;
use crate::job::state::State;
use crate::web::dashboard::View;
use crate::web::dashboard::params::link;
use crate::web::dashboard::widgets::{badge, job_link, queue_link, table, text, tone};

/// A step's box, and the distance from one to the next, in pixels.
const BOX: (usize, usize) = (168, 52);
const PITCH: (usize, usize) = (220, 68);
const MAX_LABEL: usize = 18;

/// `own` are the fields that lead back to this page.
pub(super) fn steps(view: &View<'_>, workflow: &WorkflowInfo, own: &[(&str, &str)]) -> Markup {
    let rows = html! { @for step in &workflow.steps {
        tr {
            th.label scope="row" { (text(&step.name)) @if let Some(kind) = step.shown_kind() { " " small.faint { (kind) } } }
            td { (badge(&step.shown_state())) @if let Some(time) = &step.due_at { " until " (view.when(time)) } }
            td { @if let Some(time) = &step.started_at { (view.when(time)) } " " small.faint { (text(&Vec::from_iter(step.remarks()).join(", "))) } }
            @if let Some(child) = step.only_child() { (job_cells(view, child, own)) }
            @else { td colspan="3" { @if step.size > 1 { (share(step)) " have ended" } } }
        }
        @for child in step.children.iter().filter(|_| step.size > 1) {
            tr { td {} td { (badge(child.state.map_or("pending", State::as_str))) } td {} (job_cells(view, child, own)) }
        }
    } };
    html! { section.card #steps {
        h2 { "Steps" @if workflow.earlier_steps > 0 { " " small.faint { (thousands(workflow.earlier_steps as u64)) " earlier ones are left out" } } }
        @if workflow.is_graph { (picture(&workflow.steps)) }
        (table("Steps", &["Step", "State", "Started", "Job", "Queue", "Actions"], rows))
    } }
}

fn share(step: &StepInfo) -> String {
    format!("{} of {}", thousands(step.ended as u64), thousands(step.size as u64))
}

fn job_cells(view: &View<'_>, child: &ChildInfo, own: &[(&str, &str)]) -> Markup {
    html! {
        td { @if let Some(id) = &child.id { (job_link(&child.queue, id, "")) } }
        td { (queue_link(&child.queue)) }
        td { @if let (Some(id), Some(State::Dead | State::Retrying)) = (&child.id, child.state) {
            (view.button("retry_step", "Retry", &[own, &[("step_queue", &child.queue), ("step_id", id)]].concat()))
        } }
    }
}

/// Each step stands one column to the right of the last step that it depends on.
fn picture(steps: &[StepInfo]) -> Markup {
    let (mut places, mut heights) = (HashMap::<&str, (usize, usize)>::new(), Vec::new());
    let mut columns = 0;
    for step in steps {
        let before = step.after.iter().filter_map(|name| places.get(&**name));
        let column = match step.kind {
            StepKind::CleanUp => columns,
            _ => before.map(|(x, _)| x / PITCH.0 + 1).max().unwrap_or(0),
        };
        columns = columns.max(column + usize::from(step.kind != StepKind::CleanUp));
        heights.resize(heights.len().max(column + 1), 0);
        places.insert(&step.name, (column * PITCH.0 + 1, heights[column] * PITCH.1 + 1));
        heights[column] += 1;
    }
    let width = heights.len().saturating_sub(1) * PITCH.0 + BOX.0 + 2;
    let height = heights.iter().max().map_or(0, |most| most - 1) * PITCH.1 + BOX.1 + 2;
    html! { div.graph tabindex="0" role="group" aria-label="The graph of steps" { svg width=(width) height=(height) {
        @for step in steps { @for from in step.after.iter().filter_map(|name| places.get(&**name)) {
            path d=(edge(*from, places[&*step.name])) {}
        } }
        @for step in steps {
            @if let Some(ChildInfo { queue, id: Some(id), .. }) = step.only_child() {
                a href=(link("job", &[("queue", queue), ("id", id)])) { (node(step, places[&*step.name])) }
            } @else { (node(step, places[&*step.name])) }
        }
    } } }
}

fn edge(from: (usize, usize), to: (usize, usize)) -> String {
    let (x, y, end_x, end_y) = (from.0 + BOX.0, from.1 + BOX.1 / 2, to.0, to.1 + BOX.1 / 2);
    let bend = end_x - (PITCH.0 - BOX.0) / 2;
    format!("M{x} {y}H{}C{bend} {y} {bend} {end_y} {end_x} {end_y}", end_x - (PITCH.0 - BOX.0))
}

fn node(step: &StepInfo, (x, y): (usize, usize)) -> Markup {
    let state = step.shown_state();
    let start: String = step.name.chars().take(MAX_LABEL).collect();
    html! { g class=(tone(&state)) {
        title { (text(&step.name)) }
        rect.clean-up[step.kind == StepKind::CleanUp] x=(x) y=(y) width=(BOX.0) height=(BOX.1) rx="8" {}
        text.name x=(x + 12) y=(y + 22) { (text(&start)) @if start != step.name { "…" } }
        text x=(x + 12) y=(y + 40) { (state) @if step.size > 1 { ", " (step.ended) "/" (step.size) " ended" } }
    } }
}
