//! What a reply means: by the handler's own rules first, and then by its status.

use std::time::Duration;

use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::reply::{Flaw, Reply};
use super::shapes::{OneOrMany, TextOrNumber};
use crate::format::json;
use crate::format::time::Span;
use crate::job::verdict::{Failure, FailureKind, Upstream};

const DEFAULT_SNOOZE: Duration = Duration::from_secs(30);
/// `Retry-After: 0`, or a date that has passed, must not make a job hammer the API.
const MIN_SNOOZE: Duration = Duration::from_millis(250);

/// Which request a reply answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Call,
    Submit,
    Check,
    Result,
    Cancel,
}

impl Step {
    /// Whether it is about a task that the API has accepted.
    pub fn has_ticket(self) -> bool {
        !matches!(self, Self::Call | Self::Submit)
    }
}

#[derive(Debug)]
pub(super) enum Verdict {
    Done,
    /// A submit's reply is the task's result.
    Finished,
    /// The result is at the reply's `Location`.
    Redirected,
    /// The API has refused the credentials, which says nothing about the task.
    Unauthorized(Failure),
    Pending,
    /// The reply says nothing about the task, so asking again may help.
    Unclear(String),
    Failed(Failure),
}

impl Verdict {
    pub fn into_result(self) -> Result<(), Failure> {
        match self {
            Self::Done | Self::Finished | Self::Redirected | Self::Pending => Ok(()),
            Self::Unclear(why) => Err(Failure::retry(why)),
            Self::Failed(failure) | Self::Unauthorized(failure) => Err(failure),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// A code, a class such as "4xx", or a list of those. Default: "2xx".
    #[serde(default)]
    #[schemars(with = "OneOrMany<TextOrNumber>")]
    status: Statuses,
    /// Paths into the reply's JSON, each with a value or a list of values that match.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, Value>")]
    body: Conditions,
    /// A path into the reply's JSON that has to be there and not null, or a list of them.
    #[serde(default)]
    exists: OneOrMany<String>,
    /// A path that has to be absent or null, or a list of them.
    #[serde(default)]
    missing: OneOrMany<String>,
    pub then: Then,
    /// How long to snooze if the reply has no `Retry-After`.
    pub wait: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Then {
    Done,
    Accepted,
    Finished,
    Pending,
    Retry,
    Snooze,
    Permanent,
    Disable,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
struct Statuses(Vec<std::ops::RangeInclusive<u16>>);

impl Default for Statuses {
    fn default() -> Self {
        Self(vec![200..=299])
    }
}

impl TryFrom<Value> for Statuses {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let range = |text: String| {
            let (first, last) =
                (text.replace("xx", "00").parse().ok()?, text.replace("xx", "99").parse().ok()?);
            (100..600).contains(&first).then_some(first..=last)
        };
        let ranges = texts(value).and_then(|texts| texts.into_iter().map(range).collect());
        ranges.map(Self).ok_or_else(|| {
            "a status is a code such as 404, a class such as \"4xx\", or a list of those".to_owned()
        })
    }
}

/// Paths into the reply's JSON, each with the values that match.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "serde_json::Map<String, Value>")]
struct Conditions(Vec<(String, Vec<String>)>);

impl TryFrom<serde_json::Map<String, Value>> for Conditions {
    type Error = String;

    fn try_from(table: serde_json::Map<String, Value>) -> Result<Self, String> {
        let mut conditions = Vec::new();
        for (name, value) in table {
            if let Value::Object(inner) = value {
                conditions.extend(
                    Self::try_from(inner)?
                        .0
                        .into_iter()
                        .map(|(path, texts)| (format!("{name}.{path}"), texts)),
                );
            } else {
                let texts = texts(value).ok_or_else(|| {
                    format!("{name} must be a string, number or boolean, or a list of those")
                })?;
                conditions.push((name, texts));
            }
        }
        Ok(Self(conditions))
    }
}

/// One value or a list, as text, so that `1` and `"1"` are the same.
fn texts(value: Value) -> Option<Vec<String>> {
    let text = |value: Value| match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    match value {
        Value::Array(values) => values.into_iter().map(text).collect(),
        value => text(value).map(|text| vec![text]),
    }
}

impl Rule {
    /// The last rules of a handler that uses a record. A customer's endpoint may answer anything while it
    /// is broken, so only 410 is taken for its last word.
    pub fn for_webhooks() -> [Self; 2] {
        let rule = |statuses, then| Self {
            status: Statuses(statuses),
            body: Conditions::default(),
            exists: OneOrMany::default(),
            missing: OneOrMany::default(),
            then,
            wait: None,
        };
        [rule(vec![410..=410], Then::Disable), rule(vec![300..=428, 430..=499], Then::Retry)]
    }

    fn covers(&self, status: StatusCode) -> bool {
        self.status.0.iter().any(|range| range.contains(&status.as_u16()))
    }

    fn reads_body(&self) -> bool {
        !(self.body.0.is_empty() && self.exists.all().is_empty() && self.missing.all().is_empty())
    }

    fn matches(&self, body: Option<&RawValue>) -> bool {
        let holds = |(path, texts): &(String, Vec<String>)| {
            body.and_then(|body| json::member(body, path))
                .is_some_and(|value| texts.contains(&json::text(value)))
        };
        let exists = |path: &String| {
            body.and_then(|body| json::member(body, path))
                .is_some_and(|value| value.get() != "null")
        };
        self.body.0.iter().all(holds)
            && self.exists.all().iter().all(exists)
            && self.missing.all().iter().all(|path| body.is_some() && !exists(path))
    }
}

/// `may_be_repeat` says that an earlier run may have sent the same request.
pub(super) fn judge(
    rules: &[Rule],
    (step, upstream): (Step, Upstream),
    reply: &Reply,
    may_be_repeat: bool,
) -> Verdict {
    let covering = || rules.iter().filter(|rule| rule.covers(reply.status));
    let reads_body = covering().any(Rule::reads_body);
    let body = reads_body.then(|| reply.json()).flatten();
    let is_broken = matches!(reply.flaw, Some(Flaw::Broken(_) | Flaw::Unfinished));
    // A request about a task starts no work, so it can be repeated. So can one that the API has refused.
    if is_broken
        && (reply.status.is_success() && step.has_ticket()
            || !reply.status.is_success() && reads_body)
    {
        return Verdict::Unclear(reply.describe());
    }
    // A gateway's error page is not the API's word on the task.
    if reads_body
        && body.is_none()
        && reply.status.is_success()
        && reply.status != StatusCode::ACCEPTED
        && !reply.has_no_content()
    {
        return match &reply.flaw {
            Some(Flaw::TooLarge) => Verdict::Failed(Failure::permanent(Flaw::TooLarge)),
            _ if step.has_ticket() => {
                Verdict::Unclear(format!("the reply is not JSON: {}", reply.describe()))
            }
            _ => Verdict::Failed(Failure::new(
                FailureKind::Unrepeatable,
                format!(
                    "the reply is not JSON, so the rules cannot tell how the request went. It is not sent again, since it may have had its effect: {}",
                    reply.describe()
                ),
            )),
        };
    }
    let rule = covering().find(|rule| rule.matches(body));
    let snooze = |why| {
        let wait = reply
            .retry_after
            .map(|wait| wait.max(MIN_SNOOZE))
            .or(rule.and_then(|rule| rule.wait).map(|wait| wait.0));
        Failure::new(FailureKind::Throttle(wait.unwrap_or(DEFAULT_SNOOZE), upstream), why)
    };
    let checking = step == Step::Check;
    match (rule.map(|rule| rule.then), reply.status.as_u16()) {
        (Some(Then::Done | Then::Accepted), _) => Verdict::Done,
        (Some(Then::Finished), _) => Verdict::Finished,
        (Some(Then::Pending), _) => Verdict::Pending,
        (Some(Then::Retry), _) => Verdict::Failed(Failure::retry(reply.describe())),
        (Some(Then::Disable), _) => Verdict::Failed(Failure::disable_key(reply.describe())),
        (Some(Then::Snooze), _) => Verdict::Failed(snooze(reply.describe())),
        (None, 200..=299)
            if checking
                && (reply.status == StatusCode::ACCEPTED
                    || rules
                        .iter()
                        .any(|rule| matches!(rule.then, Then::Done | Then::Accepted))) =>
        {
            Verdict::Pending
        }
        (None, 202) if step == Step::Result => Verdict::Pending,
        (None, 200..=299) => Verdict::Done,
        (None, 303) if checking && reply.location.is_some() => Verdict::Redirected,
        (None, 301..=303 | 307 | 308) if step == Step::Result && reply.location.is_some() => {
            Verdict::Redirected
        }
        // Under an Idempotency-Key, it means that the first request is still being handled.
        (None, 409) if may_be_repeat && !step.has_ticket() => Verdict::Unclear(reply.describe()),
        (None, 401) => {
            tracing::error!(
                "the API refused the handler's credentials, so its jobs are snoozed until the credentials are fixed"
            );
            Verdict::Unauthorized(snooze(reply.describe()))
        }
        // Snoozing would abandon a task that the API is still working on.
        (None, 429 | 503) if step.has_ticket() => Verdict::Unclear(reply.describe()),
        (None, 429) => Verdict::Failed(snooze(reply.describe())),
        (None, 503) if reply.retry_after.is_some() => Verdict::Failed(snooze(reply.describe())),
        (None, 408 | 425 | 500..) => Verdict::Unclear(reply.describe()),
        (Some(Then::Permanent) | None, _) => Verdict::Failed(Failure::permanent(reply.describe())),
    }
}
