//! Looking into a workflow.

use futures_util::future::BoxFuture;

use super::Admin;
use super::jobs::unknown_job;
use super::workflow_info::{ChildInfo, WorkflowInfo};
use super::workflow_steps::{steps_of_code, steps_of_graph};
use crate::error::{Error, Result};
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::job::parent::Slot;
use crate::job::record::Record;
use crate::job::workflow::children::Group;
use crate::job::workflow::export::Export;
use crate::job::workflow::journal::{CLEAN_UP, DEFINITION, Journal};
use crate::store::jobs::inspect::Found;
use crate::store::workflows::journal::Detail;

/// How much is shown: the last steps, each one's first children and first dead ones, and the children that
/// are looked into for steps of their own.
const MAX_STEPS: usize = 200;
const MAX_CHILDREN: usize = 5;
const MAX_DEAD: usize = 20;
const MAX_NESTED: usize = 100;

impl Admin {
    /// The steps of a workflow. It is `None` for any other job, until the workflow has stored its first step, and
    /// once the history of a finished one has gone.
    pub async fn workflow(&self, queue: &str, id: &str) -> Result<Option<WorkflowInfo>> {
        let queue = Queue::new(queue)?;
        match self.find(&queue, id).await?.as_ref().and_then(origin_of) {
            Some(origin) => self.describe_workflow(queue, origin, &mut { MAX_NESTED }).await,
            None => Ok(None),
        }
    }

    /// A workflow's job and journal as JSON, for a test to replay. A finished one has them only with
    /// [`keep_payloads`](crate::Worker::keep_payloads).
    pub async fn export_workflow(&self, queue: &str, id: &str) -> Result<String> {
        let job = self.job(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?;
        let queue = Queue::new(queue)?;
        let origin =
            job.entry_id.as_ref().and_then(|it| EntryId::parse(it.as_bytes())).unwrap_or_default();
        let journal = self.store.read_journal(&queue, origin, Detail::Whole).await?;
        let why_not = if journal.records().next().is_none() {
            Some("it has no journal")
        } else if journal.record(DEFINITION).is_some() {
            Some("it is a graph, which keeps the definition that it started with")
        } else {
            let is_cut = job.fields.is_empty() || journal.fields.contains_key("is_outline");
            is_cut.then_some("it has finished, and its worker does not have keep_payloads")
        };
        if let Some(why) = why_not {
            return Err(Error::conflict(format!("job {id} cannot be exported: {why}")));
        }
        let slots = Vec::from_iter(
            journal.groups().filter(|it| it.tally.has_ended()).flat_map(Group::slots),
        );
        let children = self.store.read_children(&queue, origin, &slots, Detail::Whole).await?;
        let mut record = Record::default();
        record.generation =
            journal.fields.get("generation").and_then(|it| it.parse().ok()).unwrap_or(0);
        record.is_cancelled = journal.record(CLEAN_UP).is_some();
        let entry =
            RawEntry { id: origin, fields: job.fields, withheld: None }.with_record(&record);
        let export = Export::new(queue, entry, journal, slots.into_iter().zip(children).collect());
        Ok(serde_json::to_string_pretty(&export).expect("an export holds only text"))
    }

    /// `nested` is how many more workflows may be looked into.
    fn describe_workflow<'a>(
        &'a self,
        queue: Queue,
        origin: EntryId,
        nested: &'a mut usize,
    ) -> BoxFuture<'a, Result<Option<WorkflowInfo>>> {
        Box::pin(async move {
            let journal = self.store.read_journal(&queue, origin, Detail::Outline).await?;
            let graph = steps_of_graph(&journal, origin);
            let is_graph = graph.is_some();
            let mut steps = match graph {
                Some(steps) => steps,
                None if journal.records().next().is_none() => return Ok(None),
                None => steps_of_code(&journal, origin, self.store.now(&queue).await?),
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
            if let Some(origin) = origin {
                if state.is_none() {
                    // Trouble with its queue leaves its state unknown.
                    let status =
                        self.store.statuses(&queue, &[&child.id]).await.unwrap_or_default();
                    state = status.into_iter().flatten().next().map(|it| it.state);
                }
                if state.is_none()
                    && let Ok(Some(Found::Ended(outcome, _))) = self.find(&queue, &child.id).await
                {
                    state = Some(outcome.state);
                }
                if *nested > 0 {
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

fn origin_of(found: &Found) -> Option<EntryId> {
    match found {
        Found::Ended(outcome, _) => EntryId::parse(outcome.entry_id.as_ref()?.as_bytes()),
        other => other.origin(),
    }
}

fn sample(journal: &Journal, group: Group) -> Vec<Slot> {
    let is_later = |slot: &Slot| slot.group == group.number && slot.index >= MAX_CHILDREN;
    let mut dead: Vec<Slot> = journal.dead_children().filter(is_later).collect();
    dead.sort_unstable();
    group.slots().take(MAX_CHILDREN).chain(dead.into_iter().take(MAX_DEAD)).collect()
}
