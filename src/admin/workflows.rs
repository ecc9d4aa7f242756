//! Looking into a workflow.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use serde::Deserialize;

use super::Admin;
use super::workflow_info::{ChildInfo, StepInfo, StepKind, StepState, WorkflowInfo};
use crate::error::Result;
use crate::format::time::rfc3339;
use crate::job::journal::{DEFINITION, Group, Journal, Slot};
use crate::job::name::{EntryId, Queue};
use crate::job::state::State;
use crate::store::jobs::inspect::Found;
use crate::store::workflows::journal::Detail;

/// How much is shown: the last steps, each one's first children and first dead ones, and nested workflows.
const MAX_STEPS: usize = 200;
const MAX_CHILDREN: usize = 5;
const MAX_DEAD: usize = 20;
const MAX_NESTED: usize = 50;

impl Admin {
    /// The steps of a workflow that is unfinished or dead. It is `None` for any other job, and until the
    /// workflow has stored its first step.
    pub async fn workflow(&self, queue: &str, id: &str) -> Result<Option<WorkflowInfo>> {
        let queue = Queue::new(queue)?;
        match self.find(&queue, id).await?.as_ref().and_then(Found::origin) {
            Some(origin) => self.describe_workflow(queue, origin, &mut { MAX_NESTED }).await,
            None => Ok(None),
        }
    }

    /// `nested` is how many more workflows may be looked into.
    fn describe_workflow<'a>(
        &'a self,
        queue: Queue,
        origin: EntryId,
        nested: &'a mut usize,
    ) -> BoxFuture<'a, Result<Option<WorkflowInfo>>> {
        Box::pin(async move {
            let journal = self.store.outline_journal(&queue, origin).await?;
            let graph = steps_of_graph(&journal);
            let is_graph = graph.is_some();
            let mut steps = match graph {
                Some(steps) => steps,
                None if journal.records().next().is_none() => return Ok(None),
                None => steps_of_code(&journal, self.store.now(&queue).await?),
            };
            let earlier_steps = steps.len().saturating_sub(MAX_STEPS);
            let mut shown = Vec::new();
            for (mut step, group) in steps.split_off(earlier_steps) {
                if let Some(group) = group {
                    let slots = sample(&journal, group);
                    step.children = self.describe_children(&queue, origin, &slots, nested).await?;
                }
                shown.push(step);
            }
            Ok(Some(WorkflowInfo { is_graph, steps: shown, earlier_steps }))
        })
    }

    async fn describe_children(
        &self,
        queue: &Queue,
        origin: EntryId,
        slots: &[Slot],
        nested: &mut usize,
    ) -> Result<Vec<ChildInfo>> {
        let mut described = Vec::new();
        for child in self.store.read_children(queue, origin, slots, Detail::Outline).await? {
            let (Ok(queue), mut state) = (Queue::new(&child.queue), child.state) else { continue };
            let (origin, mut workflow) = (EntryId::parse(child.id.as_bytes()), None);
            if let (Some(origin), None | Some(State::Dead)) = (origin, state) {
                if state.is_none() {
                    // Trouble with its queue leaves its state unknown.
                    let status =
                        self.store.statuses(&queue, &[&child.id]).await.unwrap_or_default();
                    state = status.into_iter().flatten().next().map(|it| it.state);
                }
                if *nested > 0 && matches!(state, Some(State::Suspended | State::Dead)) {
                    *nested -= 1;
                    workflow = self.describe_workflow(queue, origin, nested).await.ok().flatten();
                }
            }
            let id = origin.map(|_| child.id);
            described.push(ChildInfo { queue: child.queue, id, state, workflow });
        }
        Ok(described)
    }
}

fn sample(journal: &Journal, group: Group) -> Vec<Slot> {
    let is_later = |slot: &Slot| slot.group == group.number && slot.index >= MAX_CHILDREN;
    let mut dead: Vec<Slot> = journal.dead_children().filter(is_later).collect();
    dead.sort_unstable();
    group.slots().take(MAX_CHILDREN).chain(dead.into_iter().take(MAX_DEAD)).collect()
}

fn step(name: &str, kind: StepKind, state: StepState) -> StepInfo {
    let (name, after, children) = (name.replace('\t', " #"), Vec::new(), Vec::new());
    StepInfo {
        name,
        kind,
        state,
        after,
        waits_for_retry: false,
        due_at: None,
        size: 0,
        ended: 0,
        children,
    }
}

fn call(name: &str, kind: StepKind, group: Group) -> (StepInfo, Option<Group>) {
    let tally = group.tally;
    let state = match tally {
        _ if tally.dead > 0 => StepState::Dead,
        _ if !tally.has_ended() => StepState::Running,
        _ if tally.failed > 0 => StepState::Failed,
        _ => StepState::Succeeded,
    };
    (StepInfo { size: tally.size, ended: tally.ended, ..step(name, kind, state) }, Some(group))
}

/// Each comes after those that it depends on, and the clean-up steps come last.
fn steps_of_graph(journal: &Journal) -> Option<Vec<(StepInfo, Option<Group>)>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outline {
        after: Vec<String>,
        on_failure: bool,
        on_dead: Option<String>,
    }
    let mut left: BTreeMap<String, Outline> =
        serde_json::from_str(journal.record(DEFINITION)?.1).ok()?;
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
        let is_own = |(_, kind, record): &(u32, &str, &str)| {
            matches!(*kind, "call" | "skip") && record.split('\t').next() == Some(&name)
        };
        let (info, group) = match journal.records().filter(is_own).max() {
            Some((_, "call", record)) => call(&name, kind, journal.group(record)?),
            Some(_) => (step(&name, kind, StepState::Skipped), None),
            None => (step(&name, kind, StepState::Pending), None),
        };
        let waits_for_retry = !on_failure && on_dead.is_none_or(|choice| choice == "wait");
        steps.push((StepInfo { after, waits_for_retry, ..info }, group));
    }
}

fn steps_of_code(journal: &Journal, now: u64) -> Vec<(StepInfo, Option<Group>)> {
    let (mut records, mut taken) = (Vec::from_iter(journal.records()), BTreeMap::new());
    records.sort_unstable();
    let describe = |(_, record, name): (u32, &str, &str)| {
        let due: Option<u64> = journal.record(&format!("{record}:{name}"))?.1.parse().ok();
        let (kind, state) = match record {
            "call" => return Some(call(name, StepKind::Call, journal.group(name)?)),
            "step" => (StepKind::Step, StepState::Succeeded),
            "sleep" if due > Some(now) => (StepKind::Sleep, StepState::Waiting),
            "sleep" => (StepKind::Sleep, StepState::Succeeded),
            "wait" if journal.record(&format!("timeout:{name}")).is_some() => {
                (StepKind::Signal, StepState::TimedOut)
            }
            "wait" => {
                let signal = name.split('\t').next()?;
                let count = taken.entry(signal.to_owned()).and_modify(|it| *it += 1).or_insert(1);
                let has_come = journal.fields.contains_key(&Journal::signal_field(signal, *count));
                (StepKind::Signal, if has_come { StepState::Succeeded } else { StepState::Waiting })
            }
            _ => return None,
        };
        let due_at = due.filter(|_| state == StepState::Waiting).map(rfc3339);
        Some((StepInfo { due_at, ..step(name, kind, state) }, None))
    };
    records.into_iter().filter_map(describe).collect()
}
