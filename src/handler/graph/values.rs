//! Turns a step, the workflow's payload and earlier outputs into the step's jobs.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::definition::{Condition, Step};
use crate::format::json::member;
use crate::handler::Context;
use crate::handler::http::template::{Lookup, Scope, Template};
use crate::job::new::NewJob;
use crate::job::payload::Encoding;
use crate::job::verdict::Failure;
use crate::job::workflow::MAX_CHILDREN;

/// The payloads of one step's jobs, which are all in the worker's memory at once.
const MAX_STEP_BYTES: usize = 256 << 20;

/// What templates can draw on beside the workflow's own job.
#[derive(Default)]
pub(super) struct Values {
    pub outputs: BTreeMap<String, Box<RawValue>>,
    /// Why the workflow has failed, as a JSON string.
    pub error: Option<Box<RawValue>>,
}

impl Step {
    /// The steps whose outputs its templates use.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        let lookups = self.lookups().filter(|lookup| lookup.split().0 == "steps");
        lookups.filter_map(|lookup| lookup.split().1.split('.').next())
    }

    fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.gates().chain(self.contents()).flat_map(|(_, template)| template.lookups())
    }
}

impl Values {
    /// Each job with its queue, or `None` if the step's condition does not hold.
    pub fn jobs(
        &self,
        step: &Step,
        context: &Context,
    ) -> Result<Option<Vec<(String, NewJob)>>, Failure> {
        let plain = Scope::new(context, None)?;
        let mut scope = Scope::new(context, None)?;
        // Each is looked up once, however long the list is.
        for lookup in step.lookups() {
            let value = match lookup.split() {
                ("payload", _) => plain.json(lookup),
                ("error", _) => self.error.as_deref(),
                ("steps", path) => {
                    let (name, path) = path.split_once('.').unwrap_or((path, ""));
                    self.outputs.get(name).and_then(|output| member(output, path))
                }
                _ => continue,
            };
            scope.known.insert(&lookup.name, value);
        }
        for (condition, wanted) in [(&step.when, true), (&step.unless, false)] {
            if let Some(condition) = condition
                && holds(condition, &scope)? != wanted
            {
                return Ok(None);
            }
        }
        let Some(list) = &step.for_each else { return Ok(Some(vec![job(step, &scope, None)?])) };
        let list = json_of(list, &scope)?;
        // The fields of a plain XADD are text.
        let list = serde_json::from_str(&list).unwrap_or(list);
        let items: Option<Vec<&RawValue>> = serde_json::from_str(&list)
            .map_err(|_| Failure::permanent("the value of for_each is not a list"))?;
        let items = items.unwrap_or_default();
        if items.len() > MAX_CHILDREN {
            let error =
                format!("for_each has {} items, and the limit is {MAX_CHILDREN}", items.len());
            return Err(Failure::permanent(error));
        }
        let indices: Vec<_> =
            (0..items.len()).map(|n| to_raw_value(&n)).collect::<Result<_, _>>()?;
        let (lookups, mut jobs, mut bytes) = (Vec::from_iter(step.lookups()), Vec::new(), 0);
        for (item, index) in items.into_iter().zip(&indices) {
            for lookup in &lookups {
                match lookup.split() {
                    ("item", path) => scope.known.insert(&lookup.name, member(item, path)),
                    ("index", _) => scope.known.insert(&lookup.name, Some(index)),
                    _ => None,
                };
            }
            let (queue, job) = job(step, &scope, Some(item))?;
            bytes += job.field("payload").map_or(0, <[u8]>::len);
            if bytes > MAX_STEP_BYTES {
                return Err(Failure::permanent("its payloads are over the limit of 256 MiB"));
            }
            jobs.push((queue, job));
        }
        Ok(Some(jobs))
    }
}

/// The JSON of a template that is one placeholder.
fn json_of(template: &Template, scope: &Scope) -> Result<String, Failure> {
    let lookup = template.only_lookup().ok_or("the template is not one placeholder")?;
    match scope.json(lookup) {
        Some(json) => Ok(json.get().to_owned()),
        None => Ok(Value::from(scope.find(lookup)?).to_string()),
    }
}

/// The fields of a plain XADD are text, so a text counts as the value that it spells.
fn holds(condition: &Condition, scope: &Scope) -> Result<bool, Failure> {
    let spelled = |value: Value| {
        let value = value.as_str().and_then(|text| text.parse().ok()).unwrap_or(value);
        // 1 and 1.0 are the same number.
        match value.as_f64().filter(|number| number.abs() < 9e15) {
            Some(number) => Value::from(number),
            None => value,
        }
    };
    let value = spelled(json_of(&condition.value, scope)?.parse().map_err(Failure::permanent)?);
    Ok(match (&condition.equals, value) {
        (Some(wanted), value) => spelled(wanted.clone()) == value,
        (None, Value::Null) => false,
        (None, Value::Bool(value)) => value,
        (None, Value::Number(number)) => number.as_f64() != Some(0.0),
        (None, Value::String(text)) => !text.is_empty(),
        (None, Value::Array(items)) => !items.is_empty(),
        (None, Value::Object(members)) => !members.is_empty(),
    })
}

fn job(step: &Step, scope: &Scope, item: Option<&RawValue>) -> Result<(String, NewJob), Failure> {
    let (context, own) = (scope.context, &scope.context.attempt.job.payload);
    let job = match (&step.payload, item) {
        (Some(template), _) => NewJob::raw(template.render(scope)?),
        (None, Some(item)) => NewJob::raw(item.get()),
        (None, None) if own.encoding == Some(Encoding::Msgpack) => {
            NewJob::raw(&own.bytes[..]).with("encoding", "msgpack")
        }
        (None, None) => NewJob::raw(&own.bytes[..]),
    };
    let key = match &step.key {
        Some(template) => Some(template.render(scope, str::to_owned)?),
        None => context.key().map(str::to_owned),
    };
    let job = key.into_iter().fold(job.job_type(step.job_type()), NewJob::key);
    let tags = step.tags.iter().map(|template| template.render(scope, str::to_owned));
    let job = tags.collect::<Result<Vec<_>, _>>()?.iter().fold(job, NewJob::tag);
    let job = step.delay.iter().fold(job, |job, span| job.delay(span.0));
    let job = step.timeout.iter().fold(job, |job, span| job.timeout(span.0));
    let job = step.backoff.iter().fold(job, |job, span| job.backoff(span.0));
    let job = step.max_backoff.iter().fold(job, |job, span| job.max_backoff(span.0));
    let job = step.at_most_once.into_iter().fold(job, NewJob::at_most_once);
    let job = step.max_attempts.iter().fold(job, |job, most| job.max_attempts(most.get()));
    let job = step.priority.map(i8::from).into_iter().fold(job, NewJob::priority);
    Ok((step.queue.as_ref().map_or(context.queue(), |queue| queue.as_str()).to_owned(), job))
}
