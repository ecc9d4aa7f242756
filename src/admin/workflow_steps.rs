//! Reads a journal as the steps that an operator sees. Each comes with its children's group, if it has one.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::workflow_info::{StepInfo, StepKind, StepState};
use crate::format::time::rfc3339;
use crate::job::name::EntryId;
use crate::job::workflow::children::Group;
use crate::job::workflow::journal::{
    CLEAN_UP, DEFINITION, Journal, Record, given_name, shown_name,
};

type Step = (StepInfo, Option<Group>);

fn step(name: &str, kind: StepKind, state: StepState) -> StepInfo {
    StepInfo {
        name: shown_name(name),
        kind,
        state,
        after: Vec::new(),
        waits_for_retry: false,
        due_at: None,
        started_at: None,
        duration_ms: None,
        attempts: None,
        error: None,
        choices: Vec::new(),
        winner: None,
        size: 0,
        ended: 0,
        children: Vec::new(),
    }
}

fn timed(info: StepInfo, start: Option<u64>, end: Option<u64>) -> StepInfo {
    let duration_ms = start.zip(end).map(|(start, end)| end.saturating_sub(start));
    StepInfo { started_at: start.map(rfc3339), duration_ms, ..info }
}

fn time_of(record: Record<'_>, origin: EntryId) -> Option<u64> {
    record.age_ms.map(|age| origin.ms + age)
}

fn has_finished(journal: &Journal) -> bool {
    journal.fields.contains_key("ended")
}

fn call(journal: &Journal, name: &str, kind: StepKind, group: Group, start: Option<u64>) -> Step {
    let tally = group.tally;
    let state = match tally {
        _ if tally.dead > 0 => StepState::Dead,
        _ if !tally.has_ended() && has_finished(journal) => StepState::Cancelled,
        _ if !tally.has_ended() => StepState::Running,
        _ if tally.failed > 0 => StepState::Failed,
        _ => StepState::Succeeded,
    };
    let info = StepInfo { size: tally.size, ended: tally.ended, ..step(name, kind, state) };
    (timed(info, start, tally.has_ended().then_some(tally.ended_at)), Some(group))
}

/// Each comes after those that it depends on, and the clean-up steps come last.
pub(super) fn steps_of_graph(journal: &Journal, origin: EntryId) -> Option<Vec<Step>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outline {
        after: Vec<String>,
        on_failure: bool,
        on_dead: Option<String>,
    }
    let mut left: BTreeMap<String, Outline> =
        serde_json::from_str(journal.record(DEFINITION)?.text).ok()?;
    let mut steps = Vec::new();
    loop {
        let free =
            left.iter().filter(|(_, it)| it.after.iter().all(|name| !left.contains_key(name)));
        let Some(name) = free.min_by_key(|(_, it)| it.on_failure).map(|(name, _)| name.clone())
        else {
            return Some(steps);
        };
        let Outline { after, on_failure, on_dead } = left.remove(&name)?;
        let kind = if on_failure { StepKind::CleanUp } else { StepKind::Call };
        // A clean-up step has a record for each time that the workflow has failed.
        let own = journal
            .records()
            .filter(|it| matches!(it.0, "call" | "skip") && given_name(it.1) == name);
        let (info, group) = match own.max_by_key(|it| it.2.number) {
            Some(("call", full, record)) => {
                call(journal, &name, kind, journal.call(full)?, time_of(record, origin))
            }
            Some(_) => (step(&name, kind, StepState::Skipped), None),
            None => (step(&name, kind, StepState::Pending), None),
        };
        let is_given_up = group.is_some_and(|group| journal.is_pinned(group.number));
        let waits_for_retry =
            !on_failure && !is_given_up && on_dead.is_none_or(|choice| choice == "wait");
        steps.push((StepInfo { after, waits_for_retry, ..info }, group));
    }
}

fn wait(
    journal: &Journal,
    (kind, name, record): (&str, &str, Record<'_>),
    origin: EntryId,
    now: u64,
) -> Step {
    let (choices, ending) =
        (journal.choices(kind, name, record), journal.ending(kind, name, record.number));
    let winner = ending.and_then(|ending| choices.get(ending.choice));
    let due = choices.iter().filter_map(|choice| choice.due).min();
    let is_before_clean_up = journal.record(CLEAN_UP).is_some_and(|it| record.number < it.number);
    let state = match winner {
        Some(choice) if kind == "wait" && choice.due.is_some() => StepState::TimedOut,
        Some(_) => StepState::Succeeded,
        None if has_finished(journal) && record.is_checked() || is_before_clean_up => {
            StepState::Cancelled
        }
        None if kind == "sleep" && due <= Some(now) => StepState::Succeeded,
        None => StepState::Waiting,
    };
    let own_kind = match kind {
        "sleep" => StepKind::Sleep,
        "wait" => StepKind::Signal,
        _ => StepKind::First,
    };
    let group = winner.and_then(|choice| choice.group).map(|number| journal.group(number, 1));
    let info = StepInfo {
        due_at: due.filter(|_| state == StepState::Waiting).map(rfc3339),
        choices: choices.iter().filter(|_| kind == "first").map(|it| it.name.clone()).collect(),
        winner: winner.filter(|_| kind == "first").map(|choice| choice.name.clone()),
        size: usize::from(group.is_some()),
        ended: usize::from(group.is_some()),
        ..step(name, own_kind, state)
    };
    (timed(info, time_of(record, origin), ending.and_then(|it| time_of(it.record, origin))), group)
}

pub(super) fn steps_of_code(journal: &Journal, origin: EntryId, now: u64) -> Vec<Step> {
    let mut records = Vec::from_iter(journal.records());
    records.sort_unstable_by_key(|(.., record)| (record.age_ms, record.number));
    let describe = |(kind, name, record): (&str, &str, Record<'_>)| {
        let start = time_of(record, origin);
        Some(match kind {
            "call" => call(journal, name, StepKind::Call, journal.call(name)?, start),
            "sleep" | "wait" | "first" => wait(journal, (kind, name, record), origin, now),
            "step" | "failed" => {
                let error = (kind == "failed").then(|| record.lines().0.to_owned());
                let state = if error.is_some() { StepState::Failed } else { StepState::Succeeded };
                let info = StepInfo {
                    error,
                    attempts: record.attempts,
                    ..step(name, StepKind::Step, state)
                };
                (timed(info, start, start.zip(record.duration_ms).map(|it| it.0 + it.1)), None)
            }
            _ => return None,
        })
    };
    let has_ended = |name: &str| {
        ["step", "failed"].iter().any(|it| journal.record(&format!("{it}:{name}")).is_some())
    };
    let retried = journal.fields.keys().filter_map(|field| {
        let name = field.strip_prefix("tries:").filter(|name| !has_ended(name))?;
        let tries = journal.tries(name)?;
        let state = if has_finished(journal) { StepState::Failed } else { StepState::Retrying };
        let (attempts, due_at) =
            (Some(tries.failures.into()), (tries.due > now).then(|| rfc3339(tries.due)));
        Some((
            StepInfo {
                attempts,
                due_at,
                error: Some(tries.error),
                ..step(name, StepKind::Step, state)
            },
            None,
        ))
    });
    records.into_iter().filter_map(describe).chain(retried).collect()
}
