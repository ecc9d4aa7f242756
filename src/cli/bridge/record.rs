//! Gives an outcome the shape that old code expects.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::format::json;
use crate::{Outcome, State};

const NAMES: [&str; 9] = [
    "id",
    "state",
    "output",
    "error",
    "attempts",
    "worker",
    "duration",
    "duration_ms",
    "finished_at",
];

/// Either a whole string that is one placeholder, or a placeholder within a string.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\\.)|"\{\{ *([^{}" ]*) *\}\}"|\{\{ *([^{}" ]*) *\}\}"#)
        .expect("the pattern is fixed")
});

/// JSON whose strings hold placeholders. It is kept as text, so that its members keep their order.
#[derive(Clone, Debug)]
pub(super) struct RecordTemplate(String);

impl FromStr for RecordTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_str::<&RawValue>(text).map_err(|error| {
            format!("it must be JSON, with each placeholder inside quotes: {error}")
        })?;
        match placeholders(text).find(|name| !NAMES.contains(name) && !name.starts_with("output."))
        {
            Some(name) => Err(format!(
                "{{{{ {name} }}}} is not a placeholder. There are {} and output.MEMBER",
                NAMES.join(", ")
            )),
            None => Ok(Self(text.to_owned())),
        }
    }
}

impl RecordTemplate {
    fn reads_output(&self) -> bool {
        placeholders(&self.0).any(|name| name.starts_with("output"))
    }

    fn render(&self, item_id: &str, outcome: &Outcome) -> String {
        let fill = |found: &Captures| match (found.get(2), found.get(3)) {
            (Some(name), _) => value(name.as_str(), item_id, outcome),
            (_, Some(name)) => {
                let json = value(name.as_str(), item_id, outcome);
                let text = serde_json::from_str::<Option<String>>(&json)
                    .map_or(json, Option::unwrap_or_default);
                let quoted = Value::from(text).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            _ => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(&self.0, fill).into_owned()
    }
}

fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(text)
        .filter_map(|found| Some(found.get(2).or(found.get(3))?.as_str()))
}

/// What is written for an outcome, given the templates for a success and for an error.
pub(super) fn of(
    item_id: &str,
    outcome: &Outcome,
    (on_success, on_error): (Option<&RecordTemplate>, Option<&RecordTemplate>),
) -> String {
    let render = |template: Option<&RecordTemplate>, outcome: &Outcome| {
        template.map_or_else(|| whole(outcome), |template| template.render(item_id, outcome))
    };
    let binary = outcome.output_binary().map(|_| "it is binary, and JSON cannot hold it");
    let flaw = outcome.why_not_passed_on().or(binary);
    match flaw.filter(|_| on_success.is_some_and(RecordTemplate::reads_output)) {
        // A poller would take what is left for the answer.
        Some(why) => {
            let mut outcome = outcome.clone();
            outcome.error = Some(format!("the output cannot be passed on: {why}"));
            render(on_error, &outcome)
        }
        None if outcome.state == State::Succeeded => render(on_success, outcome),
        None => render(on_error, outcome),
    }
}

fn whole(outcome: &Outcome) -> String {
    serde_json::to_string(outcome).expect("an outcome holds only valid JSON")
}

/// A placeholder's value, as JSON.
fn value(name: &str, item_id: &str, outcome: &Outcome) -> String {
    match name {
        "id" => Value::from(item_id).to_string(),
        "duration" => format!("\"{:.1}s\"", outcome.duration_ms as f64 / 1e3),
        path => {
            let whole = whole(outcome);
            let member =
                serde_json::from_str(&whole).ok().and_then(|whole| json::member(whole, path));
            member.map_or("null", RawValue::get).to_owned()
        }
    }
}
