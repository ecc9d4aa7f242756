//! Text with `{{ placeholders }}` for a job's fields and for values from outside.
//!
//! There are no expressions, so the source of every value is known, and each can be encoded for the
//! place where it lands.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::secret::{Origin, Outside};
use crate::format::json;
use crate::handler::Context;
use crate::job::key_record::KeyRecord;
use crate::job::verdict::Failure;

const NAMES: &str = "payload, payload.MEMBER, meta.NAME, id, type, queue, key, attempt, \
                     idempotency_key, ticket, ticket.path, record.url, record.values.NAME, env.NAME, var.NAME and file \"PATH\". A workflow \
                     also has steps.NAME, item, index and error";

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub(crate) struct Template {
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(super) enum Part {
    Text(String),
    Outside(Outside),
    Job(Lookup),
}

#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    pub name: String,
    /// Written with a `?`: empty if it is missing, instead of an error.
    optional: bool,
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text.as_str());
        while let Some(mut start) = rest.find("{{") {
            // In `{{{ id }}` the first brace is text, as in JSON.
            start += rest[start + 2..].bytes().take_while(|byte| *byte == b'{').count();
            let inside = rest[start + 2..].split_once("}}");
            let (name, after) =
                inside.ok_or("a placeholder that starts with {{ is not closed with }}")?;
            parts.extend([Part::Text(rest[..start].to_owned()), Part::placeholder(name.trim())?]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self { parts })
    }
}

impl Part {
    fn placeholder(text: &str) -> Result<Self, String> {
        let unquote = |text: &str| {
            ['"', '\''].into_iter().find_map(|quote| {
                Some(text.trim().strip_prefix(quote)?.strip_suffix(quote)?.to_owned())
            })
        };
        if let Some(literal) = unquote(text) {
            return Ok(Self::Text(literal));
        }
        if let Some(path) = text.strip_prefix("file ").and_then(unquote) {
            return Ok(Self::Outside(Outside::new(Origin::File(path.into()))));
        }
        let name = text.strip_suffix('?').unwrap_or(text);
        let lookup = || Self::Job(Lookup { name: name.to_owned(), optional: name != text });
        let is_variable = |name: &str| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        match name.split_once('.') {
            Some(("env", variable)) if is_variable(variable) && name == text => {
                Ok(Self::Outside(Outside::new(Origin::Env(variable.into()))))
            }
            Some(("var", variable)) if is_variable(variable) && name == text => {
                Ok(Self::Outside(Outside::new(Origin::Var(variable.into()))))
            }
            Some(("record", "url" | "secrets" | "headers") | ("ticket", "path")) => Ok(lookup()),
            Some(("record", path)) if path.starts_with("values.") => Ok(lookup()),
            Some(("payload" | "meta" | "steps" | "item", path))
                if !path.is_empty() && !path.contains(['|', '[', '{']) =>
            {
                Ok(lookup())
            }
            None if [
                "payload",
                "id",
                "type",
                "queue",
                "key",
                "attempt",
                "idempotency_key",
                "ticket",
                "item",
                "index",
                "error",
            ]
            .contains(&name) =>
            {
                Ok(lookup())
            }
            _ => Err(format!("{{{{ {text} }}}} is not a placeholder. There are {NAMES}")),
        }
    }
}

impl Lookup {
    pub fn is_payload(&self) -> bool {
        self.name.starts_with("payload")
    }

    /// The first word of its name, and the path after that.
    pub fn split(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or((&self.name, ""))
    }
}

impl Template {
    pub(super) fn has_control_text(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::Text(text) if text.contains(char::is_control)))
    }

    /// Reads every value from outside, so that a missing one stops the start.
    pub(super) fn check(&self, has_ticket: bool) -> Result<(), String> {
        self.parts.iter().try_for_each(|part| match part {
            Part::Outside(outside) => outside.value().map(drop),
            Part::Job(lookup) if lookup.split().0 == "ticket" && !has_ticket => {
                Err("{{ ticket }} exists only in a poll handler's check, result and cancel".to_owned())
            }
            Part::Job(lookup)
                if matches!(lookup.split().0, "steps" | "item" | "index" | "error") =>
            {
                Err(format!("{{{{ {} }}}} exists only in a workflow's steps", lookup.name))
            }
            Part::Job(lookup) if matches!(&*lookup.name, "record.secrets" | "record.headers") => {
                Err("{{ record.secrets }} can only be the whole of sign, and {{ record.headers }} that of headers_extra".to_owned())
            }
            _ => Ok(()),
        })
    }

    pub(crate) fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.parts.iter().filter_map(|part| if let Part::Job(it) = part { Some(it) } else { None })
    }

    pub(super) fn is_just(&self, name: &str) -> bool {
        self.only_lookup().is_some_and(|lookup| lookup.name == name)
    }

    pub(crate) fn has_secret(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Outside(it) if it.is_secret()))
    }

    pub(super) fn depends_on_job(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Job(_)))
    }

    /// The lookup, if that is all there is.
    pub(crate) fn only_lookup(&self) -> Option<&Lookup> {
        if let [Part::Job(lookup)] = &self.parts[..] { Some(lookup) } else { None }
    }

    /// The text, with each value passed through `encode`.
    pub(crate) fn render(
        &self,
        scope: &Scope,
        encode: impl Fn(&str) -> String,
    ) -> Result<String, Failure> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Outside(outside) => outside
                .value()
                .map(|value| encode(&value))
                .map_err(|why| Failure::cannot_start(None, why)),
            Part::Job(lookup) => scope.text(lookup).map(|value| encode(&value)),
        };
        self.parts.iter().map(render).collect()
    }

    /// The text of a template that holds nothing of a job.
    pub(super) fn fixed(&self) -> Result<String, String> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Outside(outside) => outside.value().map(|value| value.to_string()),
            Part::Job(_) => Err("a job's values cannot be used here".to_owned()),
        };
        self.parts.iter().map(render).collect()
    }
}

/// The values that one request can draw on.
pub(crate) struct Scope<'a> {
    pub context: &'a Context,
    pub payload: Cow<'a, [u8]>,
    pub(super) ticket: Option<&'a str>,
    pub(super) record: Option<&'a KeyRecord>,
    /// Values that the caller has looked up already, by their placeholder's name.
    pub known: HashMap<&'a str, Option<&'a RawValue>>,
}

impl<'a> Scope<'a> {
    pub fn new(context: &'a Context, ticket: Option<&'a str>) -> Result<Self, Failure> {
        Ok(Self {
            context,
            payload: context.attempt.job.payload.for_outside().map_err(Failure::permanent)?,
            ticket,
            record: None,
            known: HashMap::new(),
        })
    }

    /// The payload's JSON at `lookup`, if that names the payload or a part of it that is there.
    pub fn json(&self, lookup: &Lookup) -> Option<&RawValue> {
        if let Some(known) = self.known.get(lookup.name.as_str()) {
            return *known;
        }
        json::member(
            serde_json::from_slice(&self.payload).ok()?,
            lookup.name.strip_prefix("payload")?,
        )
    }

    /// `None` for an optional value that is missing.
    pub fn find(&self, lookup: &Lookup) -> Result<Option<String>, Failure> {
        let context = self.context;
        let value = match lookup.name.as_str() {
            "payload" => str::from_utf8(&self.payload).ok().map(str::to_owned),
            "id" => Some(context.id().to_owned()),
            "type" => context.job_type().map(str::to_owned),
            "queue" => Some(context.queue().to_owned()),
            "key" => context.key().map(str::to_owned),
            "attempt" => Some(context.attempt().to_string()),
            "idempotency_key" => Some(context.idempotency_key()),
            "ticket" | "ticket.path" => self.ticket.map(str::to_owned),
            "record.url" => self.record.and_then(|record| record.url.clone()),
            name if let Some(name) = name.strip_prefix("record.values.") => {
                self.record.and_then(|record| record.values.get(name).cloned())
            }
            name => match name.strip_prefix("meta.") {
                Some(field) => context.metadata(field).map(str::to_owned),
                None => self.json(lookup).filter(|value| value.get() != "null").map(json::text),
            },
        };
        if value.is_none() && !lookup.optional {
            let hint = match serde_json::from_slice::<&RawValue>(&self.payload) {
                Err(_) if lookup.name == "payload" => ": the payload is not text",
                Err(_) if lookup.name.starts_with("payload.") => ": the payload is not JSON",
                _ => "",
            };
            return Err(Failure::permanent(format!(
                "the job has no value for {{{{ {} }}}}{hint}",
                lookup.name
            )));
        }
        Ok(value)
    }

    pub fn text(&self, lookup: &Lookup) -> Result<String, Failure> {
        self.find(lookup).map(Option::unwrap_or_default)
    }
}
