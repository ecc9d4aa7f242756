//! A graph's steps, and what is checked of them before any runs.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::format::text::without_value;
use crate::format::time::{Span, Timeout};
use crate::handler::http::Fault;
use crate::handler::http::json_template::JsonTemplate;
use crate::handler::http::template::Template;
use crate::job::name::{Queue, label};

const MAX_STEPS: usize = 200;

/// Steps by their names, as the file has them.
pub(crate) type Table = BTreeMap<String, Value>;

#[derive(Debug)]
pub(crate) struct Graph {
    /// Each comes after those that it depends on.
    pub(super) steps: Vec<Step>,
    /// The table as JSON, which each workflow stores when it starts.
    pub(super) json: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a step, such as { after = [\"download\"] }")]
pub(crate) struct Step {
    #[serde(skip)]
    pub(super) name: String,
    /// Default: the step's name.
    #[serde(rename = "type")]
    job_type: Option<String>,
    /// Default: the workflow's own.
    pub(super) queue: Option<Queue>,
    /// Steps that must have succeeded.
    #[serde(default)]
    pub(super) after: Vec<String>,
    /// A template. Default: the workflow's payload.
    pub(super) payload: Option<JsonTemplate>,
    pub(super) key: Option<Template>,
    /// Words to find the step's job by. Each is a template.
    #[serde(default)]
    pub(super) tags: Vec<Template>,
    /// A list, for each item of which the step runs.
    pub(super) for_each: Option<Template>,
    /// The step runs only if this holds.
    pub(super) when: Option<Condition>,
    /// The step is skipped if this holds.
    pub(super) unless: Option<Condition>,
    /// What the workflow does when the step's job dies.
    #[serde(default)]
    pub(super) on_dead: OnDead,
    /// It is a clean-up step.
    #[serde(default)]
    pub(super) on_failure: bool,
    pub(super) delay: Option<Span>,
    pub(super) timeout: Option<Timeout>,
    /// The wait before the first retry.
    pub(super) backoff: Option<Span>,
    /// The longest wait before a retry.
    pub(super) max_backoff: Option<Span>,
    /// A run that is cut off makes the job dead, and is not repeated.
    pub(super) at_most_once: Option<bool>,
    pub(super) max_attempts: Option<NonZeroU32>,
    /// From -100 to 100. A higher one starts first.
    pub(super) priority: Option<crate::job::priority::Priority>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum OnDead {
    #[default]
    Wait,
    Fail,
    Continue,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value")]
pub(super) struct Condition {
    pub value: Template,
    pub equals: Option<Value>,
}

impl TryFrom<Value> for Condition {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let (value, equals) = match &written {
            Value::Object(members) if members.len() == 2 && members.contains_key("equals") => {
                (&written["value"], members.get("equals").cloned())
            }
            value => (value, None),
        };
        let value = value.as_str().map(|text| Template::try_from(text.to_owned())).transpose()?;
        let value = value.filter(|template| template.only_lookup().is_some()).ok_or(
            r#"a condition is one placeholder, such as "{{ steps.scan.clean }}", or { value = "{{ payload.size }}", equals = "large" }"#,
        )?;
        Ok(Self { value, equals })
    }
}

impl Step {
    fn read(name: &str, written: &Value) -> Result<Self, Fault> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=128).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(Fault::new("a step's name is 1 to 128 of A-Z a-z 0-9 _ -"));
        }
        let step: Self = serde_path_to_error::deserialize(written).map_err(|error| {
            let key = error.path().iter().next().map(ToString::to_string);
            Fault { keys: Vec::from_iter(key), message: without_value(&error.inner().to_string()) }
        })?;
        let step = Self { name: name.to_owned(), ..step };
        label(step.job_type().as_bytes()).map_err(|why| Fault::at("type", why))?;
        if step.for_each.as_ref().is_some_and(|list| list.only_lookup().is_none()) {
            return Err(Fault::at(
                "for_each",
                r#"give one placeholder, such as "{{ steps.split.parts }}""#,
            ));
        }
        if step.timeout.is_some_and(|span| span.0.is_zero()) {
            return Err(Fault::at("timeout", "must be more than 0"));
        }
        match (step.on_failure, step.after.is_empty(), written.get("on_dead")) {
            (true, false, _) => Err(Fault::at("after", "a clean-up step runs after all others")),
            (true, _, Some(_)) => Err(Fault::at("on_dead", "a clean-up step is never waited for")),
            _ => Ok(step),
        }
    }

    pub fn job_type(&self) -> &str {
        self.job_type.as_deref().unwrap_or(&self.name)
    }

    /// The templates that say whether and how often it runs, with their keys.
    pub fn gates(&self) -> impl Iterator<Item = (&'static str, &Template)> {
        let conditions = [("when", &self.when), ("unless", &self.unless)];
        let conditions =
            conditions.into_iter().filter_map(|(key, it)| Some((key, &it.as_ref()?.value)));
        conditions.chain(self.for_each.iter().map(|list| ("for_each", list)))
    }

    /// The templates that make each of its jobs.
    pub fn contents(&self) -> impl Iterator<Item = (&'static str, &Template)> {
        let payload = self.payload.iter().flat_map(JsonTemplate::templates);
        payload
            .map(|it| ("payload", it))
            .chain(self.key.iter().map(|it| ("key", it)))
            .chain(self.tags.iter().map(|it| ("tags", it)))
    }

    /// `earlier` are the steps whose outputs it can have.
    fn check_templates(&self, earlier: &BTreeSet<&str>, table: &Table) -> Result<(), Fault> {
        for (key, template) in self.gates().chain(self.contents()) {
            if template.has_secret() {
                let why = "a step is stored in Redis, so it cannot hold a secret from env or file. For a variable that is not secret, write var.NAME";
                return Err(Fault::at(key, why));
            }
            let has_item = self.for_each.is_some() && matches!(key, "payload" | "key" | "tags");
            for lookup in template.lookups() {
                let step = lookup.split().1.split('.').next().unwrap_or_default();
                let why = match lookup.split().0 {
                    "steps" if !table.contains_key(step) => format!("there is no step {step:?}"),
                    "steps" if !earlier.contains(step) => {
                        format!("step {step:?} may not have run by then. Add it to after")
                    }
                    "item" | "index" if !has_item => {
                        "it exists only in the payload, key and tags of a step with for_each"
                            .to_owned()
                    }
                    "error" if !self.on_failure => "it exists only in a clean-up step".to_owned(),
                    "record" => "it exists only in an http handler".to_owned(),
                    "ticket" => "it exists only in a poll handler's check".to_owned(),
                    _ => continue,
                };
                return Err(Fault::at(key, format!("{{{{ {} }}}}: {why}", lookup.name)));
            }
        }
        Ok(())
    }
}

impl Graph {
    pub fn new(table: &Table) -> Result<Self, Fault> {
        let read = |(name, step): (&String, _)| Step::read(name, step).map_err(|it| it.under(name));
        let steps: Vec<Step> = table.iter().map(read).collect::<Result<_, _>>()?;
        let is_ordinary = |name: &str| steps.iter().any(|it| it.name == name && !it.on_failure);
        if steps.len() > MAX_STEPS || steps.iter().all(|step| step.on_failure) {
            return Err(Fault::new(format!(
                "a workflow has 1 to {MAX_STEPS} steps, and not only clean-up steps"
            )));
        }
        for step in &steps {
            if let Some(name) = step.after.iter().find(|name| !is_ordinary(name)) {
                let why = match table.contains_key(name) {
                    true => format!("{name:?} is a clean-up step, which nothing can follow"),
                    false => format!("there is no step {name:?}"),
                };
                return Err(Fault::at("after", why).under(&step.name));
            }
        }
        let steps = in_order(steps)?;
        let mut ancestors: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for step in &steps {
            let direct = step.after.iter().map(String::as_str);
            let earlier = match step.on_failure {
                true => steps.iter().filter(|it| !it.on_failure).map(|it| &*it.name).collect(),
                false => {
                    direct.flat_map(|name| ancestors[name].iter().copied().chain([name])).collect()
                }
            };
            step.check_templates(&earlier, table).map_err(|fault| fault.under(&step.name))?;
            ancestors.insert(&step.name, earlier);
        }
        Ok(Self { steps, json: serde_json::json!(table).to_string() })
    }

    /// The name and type of each step that always runs once, on the workflow's own queue.
    pub fn certain_steps(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_certain = |step: &&Step| {
            step.queue.is_none() && !step.on_failure && step.gates().next().is_none()
        };
        self.steps.iter().filter(is_certain).map(|step| (&*step.name, step.job_type()))
    }
}

fn in_order(mut left: Vec<Step>) -> Result<Vec<Step>, Fault> {
    let mut ordered: Vec<Step> = Vec::new();
    while !left.is_empty() {
        let find = |name: &String| left.iter().find(|step| step.name == *name);
        let Some(free) =
            left.iter().position(|it| it.after.iter().all(|name| find(name).is_none()))
        else {
            // Each step that is left waits for another, so following them must come round.
            let path = std::iter::successors(left.first(), |step| step.after.iter().find_map(find));
            let mut names = path.skip(left.len()).map(|step| &*step.name);
            let first = names.next().unwrap_or_default();
            let others = names.take_while(|name| *name != first);
            let cycle = Vec::from_iter([first].into_iter().chain(others).chain([first]));
            let why = format!("the steps form a cycle: {}", cycle.join(" after "));
            return Err(Fault::at("after", why).under(first));
        };
        ordered.push(left.remove(free));
    }
    Ok(ordered)
}
