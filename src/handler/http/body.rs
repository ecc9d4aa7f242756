//! The body of a request: the payload itself, or text, JSON or a form built from templates.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json_template::JsonTemplate;
use super::template::{Part, Scope, Template};
use super::url::percent_encoded;
use crate::format::json;
use crate::format::text::quoted;
use crate::job::verdict::Failure;

pub(super) type Fields = BTreeMap<String, Scalar>;

/// A template, or a number or boolean that stands for its own text.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, with = "Value", extend("type" = ["string", "number", "boolean"]))]
pub(super) struct Scalar(pub Template);

impl TryFrom<Value> for Scalar {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => text.try_into().map(Self),
            Value::Number(_) | Value::Bool(_) => value.to_string().try_into().map(Self),
            _ => Err("expected a string, a number or a boolean".to_owned()),
        }
    }
}

#[derive(Debug)]
pub(super) enum Body {
    Payload,
    /// With the encoding that its content type calls for.
    Text(Template, fn(&str) -> String),
    Json(JsonTemplate),
    /// Fields, an object of the payload whose members join them, and the names that those may not take.
    Form(Fields, Option<Template>, Vec<String>),
}

impl Body {
    /// Many servers merge the query into the form, so `query` names what else is taken.
    pub fn form(
        fields: Fields,
        extra: Option<Template>,
        query: impl Iterator<Item = String>,
    ) -> Self {
        let taken =
            fields.keys().cloned().chain(query).flat_map(|name| as_servers_read(&name)).collect();
        Self::Form(fields, extra, taken)
    }

    pub fn text(template: Template, content_type: &str) -> Result<Self, &'static str> {
        if template.depends_on_job() && content_type.is_empty() {
            return Err(
                "set headers.Content-Type too: it decides how the job's values are escaped",
            );
        }
        if content_type.to_ascii_lowercase().contains("json") && has_unquoted_value(&template) {
            return Err(
                "a job's value outside quotes could change the JSON's shape; use json instead of body",
            );
        }
        let encode: fn(&str) -> String = match content_type.to_ascii_lowercase() {
            kind if kind.contains("json") => json_escaped,
            kind if kind.contains("xml") || kind.contains("html") => markup_escaped,
            kind if kind.contains("urlencoded") => percent_encoded,
            _ => str::to_owned,
        };
        Ok(Self::Text(template, encode))
    }

    /// The bytes, and their content type.
    pub fn render(&self, scope: &Scope) -> Result<(Vec<u8>, &'static str), Failure> {
        Ok(match self {
            Self::Payload => {
                let is_json =
                    serde_json::from_slice::<serde::de::IgnoredAny>(&scope.payload).is_ok();
                (
                    scope.payload.to_vec(),
                    if is_json { "application/json" } else { "application/octet-stream" },
                )
            }
            Self::Text(template, encode) => {
                (template.render(scope, encode)?.into(), "text/plain; charset=utf-8")
            }
            Self::Json(template) => (template.render(scope)?.into(), "application/json"),
            Self::Form(fields, extra, taken) => {
                let mut pairs = extra
                    .as_ref()
                    .map_or(Ok(Vec::new()), |extra| extra_pairs(extra, taken, scope))?;
                pairs.extend(encoded_pairs(fields, scope)?);
                (pairs.join("&").into(), "application/x-www-form-urlencoded")
            }
        })
    }
}

/// `name=value` for each field. One that is just an optional value is left out if that is missing.
pub(super) fn encoded_pairs(fields: &Fields, scope: &Scope) -> Result<Vec<String>, Failure> {
    let mut pairs = Vec::new();
    for (name, Scalar(template)) in fields {
        let value = match template.only_lookup() {
            Some(lookup) => scope.find(lookup)?,
            None => Some(template.render(scope, str::to_owned)?),
        };
        pairs.extend(value.map(|value| pair(name, &value)));
    }
    Ok(pairs)
}

fn pair(name: &str, value: &str) -> String {
    format!("{}={}", percent_encoded(name), percent_encoded(value))
}

fn extra_pairs(extra: &Template, taken: &[String], scope: &Scope) -> Result<Vec<String>, Failure> {
    let Some(lookup) = extra.only_lookup() else { return Ok(Vec::new()) };
    if scope.find(lookup)?.is_none() {
        return Ok(Vec::new());
    }
    // PHP writes an empty object as [].
    let members = scope
        .json(lookup)
        .and_then(|value| json::members(value).or((value.get() == "[]").then(BTreeMap::new)));
    let members = members
        .ok_or_else(|| Failure::permanent("the payload's value for form_extra is not an object"))?;

    let is_taken = |name: &str| as_servers_read(name).iter().any(|reading| taken.contains(reading));
    let encode = |(name, value): (String, &RawValue)| match is_taken(&name) {
        true => Err(Failure::permanent(format!(
            "the field {} of form_extra would replace one that the handler sets",
            quoted(name.as_bytes())
        ))),
        false => Ok(pair(&name, &json::text(value))),
    };
    members.into_iter().filter(|(_, value)| value.get() != "null").map(encode).collect()
}

/// To many servers `KEY`, `key[]`, ` key` and `[key]` are all `key`, and `api.key` is `api_key`.
fn as_servers_read(name: &str) -> [String; 2] {
    let name =
        name.split('\0').next().unwrap_or_default().trim_matches([' ', '[', ']']).to_lowercase();
    let base = name.split(['[', ']']).next().unwrap_or_default();
    [base, &name].map(|name| name.replace([' ', '.', '['], "_"))
}

fn has_unquoted_value(json: &Template) -> bool {
    let mut quoted = false;
    json.parts.iter().any(|part| {
        if let Part::Text(text) = part {
            quoted ^= text.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
        }
        matches!(part, Part::Job(_)) && !quoted
    })
}

fn json_escaped(value: &str) -> String {
    let quoted = Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn markup_escaped(value: &str) -> String {
    value
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}
