//! What a suspended job waits for.

use super::Reason;
use super::workflow_info::{ChildInfo, StepInfo, StepKind, StepState, WorkflowInfo};
use crate::format::text::{jobs, thousands};
use crate::job::state::State;

const MAX_NAMED: usize = 3;

pub(super) fn waits(workflow: &WorkflowInfo) -> (Reason, String) {
    let mut waits: Vec<_> = workflow.steps.iter().filter_map(wait).collect();
    // What needs an operator comes first.
    waits.sort_by_key(|(reason, _)| *reason != Reason::DeadStep);
    let more = waits.len().saturating_sub(MAX_NAMED);
    let reason = waits.first().map_or(Reason::Turn, |(reason, _)| *reason);
    let mut sentences = Vec::from_iter(waits.into_iter().take(MAX_NAMED).map(|(_, text)| text));
    sentences.extend((more > 0).then(|| format!("It waits for {more} more steps.")));
    sentences.extend(sentences.is_empty().then(|| "It is about to resume.".to_owned()));
    (reason, sentences.join(" "))
}

fn wait(step: &StepInfo) -> Option<(Reason, String)> {
    let (name, until) = (&step.name, step.due_at.as_ref().map(|time| format!(" until {time}")));
    let until = until.unwrap_or_default();
    let dead = step.children.iter().find(|child| child.state == Some(State::Dead));
    let unfinished = step.children.iter().find(|child| !child.state.is_some_and(State::is_final));
    Some(match (step.kind, dead, unfinished) {
        (StepKind::Sleep, ..) if step.state == StepState::Waiting => {
            (Reason::Sleep, format!("It sleeps in {name:?}{until}."))
        }
        (StepKind::Signal, ..) if step.state == StepState::Waiting => {
            (Reason::Signal, format!("It waits for the signal {name:?}{until}."))
        }
        (StepKind::First, ..) if step.state == StepState::Waiting => {
            let choices =
                Vec::from_iter(step.choices.iter().map(|it| format!("{it:?}"))).join(" or ");
            (Reason::Signal, format!("It waits in {name:?} for {choices}{until}."))
        }
        (StepKind::Step, ..) if step.state == StepState::Retrying => {
            (Reason::Sleep, format!("Step {name:?} has failed, and waits for its retry{until}."))
        }
        (_, Some(ChildInfo { queue, id: Some(id), .. }), _) if step.waits_for_retry => {
            let text =
                format!("Step {name:?} is dead, and waits for `ackline dead retry {queue} {id}`.");
            (Reason::DeadStep, text)
        }
        (_, _, Some(ChildInfo { queue, id, state, .. })) if step.size == 1 => {
            let standing = match (id, state) {
                (Some(id), Some(state)) => format!("whose job {id} is {state} on"),
                (Some(id), None) => format!("whose job {id} is not known to"),
                (None, _) => "whose job is on its way to".to_owned(),
            };
            (Reason::Children, format!("It waits for step {name:?}, {standing} queue {queue}."))
        }
        _ if step.ended < step.size || unfinished.is_some() => {
            let (ended, size) = (thousands(step.ended as u64), jobs(step.size as u64));
            (
                Reason::Children,
                format!("It waits for step {name:?}, where {ended} of {size} have ended."),
            )
        }
        _ => return None,
    })
}
