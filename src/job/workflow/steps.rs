//! The steps of a run that have no stored result: those that wait for their start, and those under way.

use std::collections::HashMap;

use super::journal::{Journal, Tries, shown_name};
use super::request::StepFailure;
use super::writer::Writer;
use super::{MAX_VALUE, Result};
use crate::format::time::millis;
use crate::job::policy::Rules;

#[derive(Debug)]
pub(super) struct Step {
    pub request: u64,
    pub name: String,
    retries: Option<Box<Rules>>,
    tries: Tries,
    started_at: u64,
}

#[derive(Debug, Default)]
pub(super) struct Steps {
    waiting: Vec<Step>,
    running: HashMap<String, Step>,
}

/// What follows from a step's failure.
pub(super) enum Verdict {
    Retry,
    /// The record, which is stored only if the workflow goes on from it.
    Failed {
        number: u32,
        field: String,
        value: String,
        has_used_its_attempts: bool,
    },
}

fn check_size(what: &str, name: &str, json: &str) -> Result<()> {
    match json.len() {
        size if size > MAX_VALUE => Err(format!(
            "the {what} of the step {:?} is {size} bytes, and the limit is {MAX_VALUE}",
            shown_name(name)
        )),
        _ => Ok(()),
    }
}

impl Step {
    /// `since` is as [`Tries`] has it.
    pub fn new(
        request: u64,
        name: String,
        retries: Option<Box<Rules>>,
        journal: &Journal,
        since: u64,
    ) -> Self {
        let tries = journal.tries(&name).filter(|tries| tries.since == since);
        Self {
            request,
            name,
            retries,
            tries: tries.unwrap_or(Tries { since, ..Tries::default() }),
            started_at: 0,
        }
    }

    fn new_record(&self, writer: &mut Writer, text: &str, now: u64) -> (u32, String) {
        let more = match (now.saturating_sub(self.started_at), self.tries.failures) {
            (duration, 0) => format!(",{duration}"),
            (duration, failures) => format!(",{duration},{}", failures + 1),
        };
        writer.new_record(self.started_at, &more, text)
    }
}

impl Steps {
    pub fn add(&mut self, step: Step) {
        self.waiting.push(step);
    }

    pub fn are_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// When the first of those that wait may start.
    pub fn next_start(&self) -> Option<u64> {
        self.waiting.iter().map(|step| step.tries.due).min()
    }

    /// Gives the request and the name of each.
    pub fn start_due(&mut self, now: u64) -> Vec<(u64, String)> {
        let start = |step: Step| {
            let started = (step.request, step.name.clone());
            self.running.insert(step.name.clone(), Step { started_at: now, ..step });
            started
        };
        self.waiting.extract_if(.., |step| step.tries.due <= now).map(start).collect()
    }

    /// Gives the requests of those that wait.
    pub fn abandon(&mut self) -> impl Iterator<Item = u64> {
        self.waiting.drain(..).map(|step| step.request)
    }

    pub fn drop_request(&mut self, request: u64) {
        self.waiting.retain(|step| step.request != request);
        self.running.retain(|_, step| step.request != request);
    }

    pub fn end(&mut self, name: &str) -> Result<Step> {
        self.running.remove(name).ok_or_else(|| "a step has ended that was never begun".to_owned())
    }

    /// Gives the number of its record.
    pub fn save(&mut self, writer: &mut Writer, name: &str, json: &str, now: u64) -> Result<u32> {
        let step = self.end(name)?;
        check_size("result", name, json)?;
        let (number, value) = step.new_record(writer, json, now);
        writer.set(format!("step:{name}"), value).map(|()| number)
    }

    /// A retry is the answer to `request`.
    pub fn fail(
        &mut self,
        writer: &mut Writer,
        (request, name): (u64, &str),
        failure: StepFailure,
        now: u64,
    ) -> Result<Verdict> {
        let step = self.end(name)?;
        check_size("error", name, &failure.json)?;
        let failures = step.tries.failures + 1;
        let retries = step.retries.as_ref().filter(|_| failure.may_pass);
        if let Some(rules) = retries.filter(|rules| failures < rules.max_attempts) {
            let delay =
                failure.retry_in.unwrap_or_else(|| rules.retry_delay(failures, fastrand::f64()));
            let tries =
                Tries { failures, due: now + millis(delay), error: failure.headline, ..step.tries };
            let (_, value) = writer.new_record(now, "", &serde_json::json!(tries).to_string());
            writer.set(format!("tries:{name}"), value)?;
            self.add(Step { request, tries, ..step });
            return Ok(Verdict::Retry);
        }
        let text = format!("{}\n{}", failure.headline.replace('\n', " "), failure.json);
        let (number, value) = step.new_record(writer, &text, now);
        Ok(Verdict::Failed {
            number,
            field: format!("failed:{name}"),
            value,
            has_used_its_attempts: retries.is_some(),
        })
    }
}
