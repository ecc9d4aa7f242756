//! One run of a graph: it starts the steps that are ready, and then waits or ends.

use std::sync::Arc;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::definition::{Graph, OnDead, Step};
use super::values::Values;
use crate::State;
use crate::format::text::shortened;
use crate::handler::Context;
use crate::handler::durable::{OpenJournal, suspended};
use crate::job::journal::{DEFINITION, Group, Tally};
use crate::job::replay::Until;
use crate::job::verdict::Failure;

const MAX_ERROR: usize = 2048;

pub(super) async fn run(
    declared: Option<Arc<Graph>>,
    context: Context,
) -> Result<Vec<u8>, Failure> {
    let mut journal = context.attempt.open_journal().await?;
    let graph = match (journal.replay.journal.record(DEFINITION), declared) {
        (Some((_, stored)), Some(graph)) if graph.json == stored => graph,
        (Some((_, stored)), _) => Arc::new(read(stored)?),
        (None, Some(graph)) => graph,
        (None, None) => return Err(Failure::permanent("the workflow's journal has been deleted")),
    };
    journal.replay.record(DEFINITION, &graph.json).map_err(Failure::permanent)?;
    journal.replay.pending.is_graph = true;
    let mut run = GraphRun { graph: &graph, context: &context, journal, values: Values::default() };
    // A workflow that has failed stays so, whatever is retried meanwhile, until it is retried itself.
    let failure = format!("graph:failure\t{}", context.attempt.job.record.replayed_at.unwrap_or(0));
    if run.journal.replay.journal.record(&failure).is_none() {
        match run.advance().await {
            Err(error) if error.is_permanent() => {
                let json = json!(shortened(&error.message, MAX_ERROR)).to_string();
                run.journal.replay.record(&failure, &json).map_err(|_| error)?;
            }
            other => return other,
        }
    }
    let error = run.journal.replay.journal.record(&failure).map(|(_, json)| json.to_owned());
    Err(run.clean_up(serde_json::from_str(&error.unwrap_or_default())?).await?)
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
    journal: OpenJournal<'a>,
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
        self.journal.replay.journal.group(name)
    }

    fn progress(&self, step: &Step) -> Progress {
        let Some(group) = self.group(&step.name) else {
            let is_skipped = self.journal.replay.journal.record(&format!("skip:{}", step.name));
            return is_skipped.map_or(Progress::Unstarted, |_| Progress::Done);
        };
        let Tally { size, added, ended, dead, failed } = group.tally;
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
                let children = self.journal.children(group).await?;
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
                    if let Some(group) = group.filter(|group| group.tally.dead > 0) {
                        self.journal.replay.pin(group).map_err(Failure::permanent)?;
                    }
                    done.push(&step.name);
                }
                (_, Some(group)) if step.on_dead == OnDead::Wait => {
                    self.journal.replay.wait_for(group, Until::Settled)
                }
                (_, Some(group)) => self.journal.replay.wait_for(group, Until::Ended),
                (_, None) => {}
            }
        }
        if done.len() < steps().count() {
            return Err(suspended());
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
        match jobs {
            Some(jobs) => self.journal.add_children(name, jobs).await.map(drop),
            None => {
                let skip = self.journal.replay.record(&format!("skip:{name}"), "true");
                skip.map(drop).map_err(Failure::permanent)
            }
        }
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
            let children = self.journal.children(group).await?;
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
        self.journal.replay.pending.waits.clear();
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
            successes += group.tally.ended - group.tally.failed;
            if !group.tally.has_ended() {
                self.journal.replay.wait_for(group, Until::Ended);
            }
        }
        if !self.journal.replay.pending.waits.is_empty() {
            return Ok(suspended());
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
                    self.journal.replay.wait_for(group, Until::Ended)
                }
                Some(group) if group.tally.failed > 0 => {
                    error += &format!(". The clean-up step {:?} has failed too", step.name)
                }
                _ => {}
            }
        }
        let is_over = self.journal.replay.pending.waits.is_empty();
        Ok(if is_over { Failure::permanent(error) } else { suspended() })
    }
}
