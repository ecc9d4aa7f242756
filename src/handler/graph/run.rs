//! One run of a graph: it starts the steps that are ready, and then waits or ends.

use std::sync::Arc;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::definition::{Graph, OnDead, Step};
use super::values::Values;
use crate::State;
use crate::format::text::shortened;
use crate::handler::Context;
use crate::job::parent::Slot;
use crate::job::verdict::Failure;
use crate::job::workflow::children::{Child, Group, Tally};
use crate::job::workflow::journal::DEFINITION;
use crate::job::workflow::sync::{Suspension, Watch};
use crate::job::workflow::writer::{Writer, over_the_size};

const MAX_ERROR: usize = 2048;
/// `journal.lua` looks for it.
const CLEANED_UP: &str = "graph:cleaned_up";

pub(super) async fn run(
    declared: Option<Arc<Graph>>,
    context: Context,
) -> Result<Vec<u8>, Failure> {
    let (writer, news) = context.attempt.open_journal().await?;
    let graph = match (writer.journal.record(DEFINITION), declared) {
        _ if news.has_overflow => return Err(Failure::permanent(over_the_size())),
        (Some(stored), Some(graph)) if graph.json == stored.text => graph,
        (Some(stored), _) => Arc::new(read(stored.text)?),
        (None, Some(graph)) => graph,
        (None, None) => return Err(Failure::permanent("the workflow's journal has been deleted")),
    };
    let (graph, context, is_full) = (&*graph, &context, news.is_full);
    let mut run =
        GraphRun { graph, context, writer, is_full, waits: Vec::new(), values: Values::default() };
    let result = run.go_on().await;
    let mut writes = run.writer.pending;
    match &result {
        Err(failure) if *failure == Failure::suspended() => {}
        Err(failure) if !failure.is_permanent() => return result,
        _ => writes.children.clear(),
    }
    let suspension =
        Suspension { writes, waits: run.waits, is_graph: true, ..Suspension::default() };
    context.attempt.end_workflow(result, suspension).await
}

/// A later version may have stored keys that this one does not know.
fn read(json: &str) -> Result<Graph, Failure> {
    let unknown = |why| {
        let reason = format!("this version of Ackline cannot run the stored workflow: {why}");
        Failure::snooze(std::time::Duration::from_secs(10), reason)
    };
    Graph::new(&serde_json::from_str(json)?).map_err(|fault| unknown(fault.message))
}

struct GraphRun<'a> {
    graph: &'a Graph,
    context: &'a Context,
    writer: Writer,
    /// Redis has no room for more children.
    is_full: bool,
    /// As `suspension.lua` names them.
    waits: Vec<String>,
    values: Values,
}

#[derive(PartialEq)]
enum Progress {
    /// Some or all of its jobs are still to be added.
    Unstarted,
    Running(Group),
    Done,
    Failed(Group),
}

impl GraphRun<'_> {
    fn group(&self, name: &str) -> Option<Group> {
        self.writer.journal.call(name)
    }

    fn record(&mut self, field: &str, text: &str) -> Result<(), Failure> {
        self.writer
            .record(field, text, self.context.attempt.now())
            .map(drop)
            .map_err(Failure::permanent)
    }

    async fn children(&self, group: Group) -> Result<Vec<Child>, Failure> {
        self.context.attempt.read_children(&Vec::from_iter(group.slots())).await
    }

    fn dead_children(&self, group: Group) -> Vec<Slot> {
        self.writer.journal.dead_children().filter(|slot| slot.group == group.number).collect()
    }

    /// The workflow goes on without the group's dead children, so they must not be retried by themselves.
    fn give_up_on(&mut self, group: Group) {
        if group.tally.dead > 0 {
            let dead = self.dead_children(group);
            self.writer.pending.pins.push((group.number, group.tally.dead));
            self.writer.pending.called_off.extend(dead);
        }
    }

    /// For a workflow that is retried after it has failed.
    fn retry_dead_steps(&mut self) {
        for step in
            self.graph.steps.iter().filter(|it| !it.on_failure && it.on_dead != OnDead::Continue)
        {
            if let Some(group) =
                self.group(&step.name).filter(|it| self.writer.journal.is_pinned(it.number))
            {
                let (Tally { ended, dead, failed, .. }, slots) =
                    (group.tally, self.dead_children(group));
                let tally =
                    Tally { ended: ended - dead, dead: 0, failed: failed - dead, ..group.tally };
                self.writer.journal.set_tally(group.number, tally);
                self.writer.pending.retried.extend(slots);
            }
        }
    }

    async fn go_on(&mut self) -> Result<Vec<u8>, Failure> {
        self.record(DEFINITION, &self.graph.json)?;
        // A workflow that has failed stays so, whatever is retried meanwhile, until it is retried itself.
        let field =
            format!("graph:failure\t{}", self.context.attempt.job.record.replayed_at.unwrap_or(0));
        if let Some(record) = self.writer.journal.record(&field) {
            return Err(self.clean_up(serde_json::from_str(record.text)?).await?);
        }
        self.retry_dead_steps();
        match self.advance().await {
            Err(failure) if failure.is_permanent() => {
                let error = shortened(&failure.message, MAX_ERROR);
                self.record(&field, &json!(error).to_string()).map_err(|_| failure)?;
                Err(self.clean_up(error).await?)
            }
            other => other,
        }
    }

    fn progress(&self, step: &Step) -> Progress {
        let Some(group) = self.group(&step.name) else {
            let is_skipped = self.writer.journal.record(&format!("skip:{}", step.name));
            return is_skipped.map_or(Progress::Unstarted, |_| Progress::Done);
        };
        let Tally { size, added, ended, dead, failed, .. } = group.tally;
        match step.on_dead {
            _ if added < size => Progress::Unstarted,
            _ if ended < size => Progress::Running(group),
            _ if failed == 0 => Progress::Done,
            OnDead::Continue => Progress::Done,
            OnDead::Wait if failed == dead => Progress::Running(group),
            OnDead::Wait | OnDead::Fail => Progress::Failed(group),
        }
    }

    /// A permanent failure is the workflow's.
    async fn advance(&mut self) -> Result<Vec<u8>, Failure> {
        let steps = || self.graph.steps.iter().filter(|step| !step.on_failure);
        for step in steps() {
            if let Progress::Failed(group) = self.progress(step) {
                let children = self.children(group).await?;
                let mut failed =
                    children.iter().filter(|child| child.state != Some(State::Succeeded));
                let error = failed.find_map(|child| child.output(&step.name).err());
                // Without one, a retry has succeeded just now.
                return Err(error.map_or_else(
                    || Failure::snooze(Default::default(), "a step was retried"),
                    Failure::permanent,
                ));
            }
        }
        let mut done: Vec<&String> = Vec::new();
        for step in steps() {
            let is_ready = step.after.iter().all(|name| done.contains(&name));
            if is_ready && self.progress(step) == Progress::Unstarted {
                self.start(step, &step.name).await?;
            }
            match (self.progress(step), self.group(&step.name)) {
                (Progress::Done, group) => {
                    if let Some(group) =
                        group.filter(|it| !self.writer.journal.is_pinned(it.number))
                    {
                        self.give_up_on(group);
                    }
                    done.push(&step.name);
                }
                (_, Some(group)) if step.on_dead == OnDead::Wait => {
                    self.waits.push(format!("settled:{}", group.number))
                }
                (_, Some(group)) => self.waits.push(format!("ended:{}", group.number)),
                (_, None) => {}
            }
        }
        if done.len() < steps().count() {
            return Err(Failure::suspended());
        }
        for step in steps() {
            match self.read_output(&step.name).await {
                // Every step has done its work, so nothing is to be cleaned up.
                Err(why) if why.is_permanent() => {
                    return Ok(self.context.attempt.without_output(why));
                }
                other => other?,
            }
        }
        Ok(serde_json::to_vec(&self.values.outputs)?)
    }

    /// Adds a step's jobs as the group `name`, or records that it is skipped.
    async fn start(&mut self, step: &Step, name: &str) -> Result<(), Failure> {
        for input in step.inputs() {
            self.read_output(input).await?;
        }
        let jobs = self.values.jobs(step, self.context).map_err(|failure| {
            Failure::new(failure.kind, format!("step {:?} cannot start: {failure}", step.name))
        })?;
        let Some(jobs) = jobs else { return self.record(&format!("skip:{name}"), "true") };
        if self.is_full {
            return Err(Failure::redis_is_full());
        }
        let attempt = &self.context.attempt;
        let jobs = attempt.check_children(name, jobs).map_err(Failure::permanent)?;
        let group =
            self.writer.open_call(name, jobs.len(), attempt.now()).map_err(Failure::permanent)?;
        self.writer.add_children(group, jobs, step.on_dead != OnDead::Wait || step.on_failure);
        if step.on_failure {
            self.record(CLEANED_UP, "true")?;
        }
        if !self.writer.pending.fits_in_suspension() {
            attempt.sync_journal(&mut self.writer.pending, &Watch::default()).await?;
        }
        Ok(())
    }

    /// A step that was skipped has the output `null`, and so has a job that the workflow does without.
    async fn read_output(&mut self, name: &str) -> Result<(), Failure> {
        let step = self.graph.steps.iter().find(|step| step.name == name);
        let Some(step) = step.filter(|_| !self.values.outputs.contains_key(name)) else {
            return Ok(());
        };
        let mut json = "null".to_owned();
        if let Some(group) = self.group(name).filter(|group| group.tally.has_ended()) {
            let is_lenient = step.on_dead == OnDead::Continue || self.values.error.is_some();
            let children = self.children(group).await?;
            let outputs = children.iter().map(|child| match child.output(name) {
                Err(_) if is_lenient && child.state != Some(State::Succeeded) => {
                    Ok("null".to_owned())
                }
                output => output.map_err(Failure::permanent),
            });
            json = outputs.collect::<Result<Vec<_>, _>>()?.join(",");
            json = if step.for_each.is_some() { format!("[{json}]") } else { json };
        }
        self.values.outputs.insert(name.to_owned(), RawValue::from_string(json)?);
        Ok(())
    }

    /// Lets the steps that have started end, and then runs the clean-up steps. Gives how this run ends.
    async fn clean_up(&mut self, mut error: String) -> Result<Failure, Failure> {
        self.waits.clear();
        self.values = Values { error: Some(to_raw_value(&error)?), ..Values::default() };
        let (cleaners, others): (Vec<&Step>, Vec<&Step>) =
            self.graph.steps.iter().partition(|step| step.on_failure);
        let mut successes = 0;
        for step in others {
            let Some(group) = self.group(&step.name) else { continue };
            if group.tally.added < group.tally.size {
                match self.start(step, &step.name).await {
                    Err(failure) if failure.is_permanent() => continue,
                    other => other?,
                }
            }
            self.give_up_on(group);
            successes += group.tally.ended - group.tally.failed;
            if !group.tally.has_ended() {
                self.waits.push(format!("ended:{}", group.number));
            }
        }
        if !self.waits.is_empty() {
            return Ok(Failure::suspended());
        }
        for step in cleaners {
            // A workflow that is retried and fails again cleans up again only if it has got further.
            let name = format!("{}\t{successes}", step.name);
            if self.group(&name).is_none_or(|group| group.tally.added < group.tally.size) {
                match self.start(step, &name).await {
                    Err(failure) if failure.is_permanent() => {
                        error += &format!(". Also, {failure}");
                        continue;
                    }
                    other => other?,
                }
            }
            match self.group(&name) {
                Some(group) if !group.tally.has_ended() => {
                    self.waits.push(format!("ended:{}", group.number))
                }
                Some(group) if group.tally.failed > 0 => {
                    error += &format!(". The clean-up step {:?} has failed too", step.name)
                }
                _ => {}
            }
        }
        let is_over = self.waits.is_empty();
        Ok(if is_over { Failure::permanent(error) } else { Failure::suspended() })
    }
}
