//! A workflow's steps, and theirs, as text.

use super::output::{row, table};
use crate::format::text::thousands;
use crate::{ChildInfo, StepInfo, WorkflowInfo};

const WIDTH: usize = 256;

pub(super) fn describe(workflow: &WorkflowInfo) -> String {
    let mut rows = vec![row([&"STEP", &"STATE", &"STARTED", &"DETAILS"])];
    add_steps(&mut rows, workflow, "");
    table(rows, WIDTH)
}

/// The start of a line, and of the lines under it.
fn branch(indent: &str, is_last: bool) -> (String, String) {
    let (own, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
    (format!("{indent}{own}"), format!("{indent}{below}"))
}

fn add_steps(rows: &mut Vec<Vec<String>>, workflow: &WorkflowInfo, indent: &str) {
    if workflow.earlier_steps > 0 {
        let text = format!("{} earlier steps", thousands(workflow.earlier_steps as u64));
        rows.push(row([&(branch(indent, false).0 + "…"), &"", &"", &text]));
    }
    for (at, step) in workflow.steps.iter().enumerate() {
        let (start, below) = branch(indent, at + 1 == workflow.steps.len());
        let started_at = step.started_at.as_deref().unwrap_or_default();
        rows.push(row([&(start + &step.name), &step.shown_state(), &started_at, &details(step)]));
        match step.only_child() {
            Some(child) => child.workflow.iter().for_each(|inner| add_steps(rows, inner, &below)),
            None => add_children(rows, &step.children, &below),
        }
    }
}

fn add_children(rows: &mut Vec<Vec<String>>, children: &[ChildInfo], indent: &str) {
    for (at, child) in children.iter().enumerate() {
        let (start, below) = branch(indent, at + 1 == children.len());
        let state = child.state.map_or("-", |state| state.as_str());
        rows.push(row([&(start + "job"), &state, &"", &place(child)]));
        child.workflow.iter().for_each(|inner| add_steps(rows, inner, &below));
    }
}

/// As the arguments of `ackline job show`.
fn place(child: &ChildInfo) -> String {
    format!("{} {}", child.queue, child.id.as_deref().unwrap_or("(on its way)"))
}

fn details(step: &StepInfo) -> String {
    let [ended, size] = [step.ended, step.size].map(|count| thousands(count as u64));
    let parts = [
        step.only_child().map(place),
        (step.size > 1).then(|| format!("{ended} of {size} jobs have ended")),
        step.shown_kind().map(str::to_owned),
        step.due_at.as_ref().map(|time| format!("until {time}")),
        (!step.after.is_empty()).then(|| format!("after {}", step.after.join(" and "))),
    ];
    Vec::from_iter(parts.into_iter().flatten().chain(step.remarks())).join(", ")
}
