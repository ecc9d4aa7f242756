//! A job's fields as JSON, in both directions. A payload passes as text, so no number in it changes.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, Schema, SchemaType, Type};
use utoipa::{PartialSchema, ToSchema};

use super::json::present;
use super::problem::{Problem, Reply};
use crate::error::Error;
use crate::job::entry::{
    AT_MOST_ONCE, BACKOFF, DEDUP_TTL, FINAL_RUN, Field, MAX_BACKOFF, reserved_index, reserved_value,
};
use crate::job::new::NewJob;
use crate::job::priority::PRIORITY;
use crate::job::replacement::{DEBOUNCE, MAX_WAIT, REPLACE};
use crate::job::tags::TAGS;

/// A string, or a number exactly as it is written.
#[derive(PartialEq)]
pub(super) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        match json.as_bytes() {
            [b'"', ..] => serde_json::from_str(json)
                .map(Self)
                .map_err(|_| D::Error::custom("is not valid Unicode")),
            [b'-' | b'0'..=b'9', ..] => Ok(Self(json.to_owned())),
            _ => Err(D::Error::custom("expected a string or a number")),
        }
    }
}

impl PartialSchema for Text {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(SchemaType::from_iter([Type::String, Type::Number])).into()
    }
}

impl ToSchema for Text {}

/// A boolean, or its text, which is how a stored job has it.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected true or false")]
enum Flag {
    Boolean(bool),
    Text(String),
}

impl Flag {
    fn into_text(self) -> Text {
        match self {
            Self::Boolean(value) => Text(value.to_string()),
            Self::Text(text) => Text(text),
        }
    }
}

/// A job to add. The members are the fields of an XADD, and `null` is the same as leaving one out.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a job as a JSON object")]
#[schema(as = NewJob, examples(json!({"id": "signup-42", "type": "welcome", "payload": {"to": "ada@example.com"}})))]
pub(super) struct JobBody {
    /// Any JSON, `null` included. The handler gets its text exactly as it was sent.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Value, required = false)]
    payload: Option<Box<RawValue>>,
    /// A payload that is not JSON, in place of `payload`.
    payload_base64: Option<String>,
    /// `msgpack`, if that is what `payload_base64` holds.
    encoding: Option<Text>,
    /// A job with the id of an unfinished or recently successful one is not added again. If that has another
    /// type or key, the answer is 409.
    id: Option<Text>,
    /// Picks the handler.
    r#type: Option<Text>,
    /// The tenant or entity that the job belongs to.
    key: Option<Text>,
    /// Up to 10 words to find the job by, with commas between them, such as `order:77,user:5`.
    #[serde(rename = "ackline.tags")]
    tags: Option<Text>,
    /// Start no earlier than this long from now, such as `90s`.
    delay: Option<Text>,
    /// Start no earlier than this, in RFC 3339 or as a Unix time.
    run_at: Option<Text>,
    /// Expire the job after this long: no attempt starts later, such as `1h`.
    expires_in: Option<Text>,
    /// Start once no job with this `id` has been added for this long, such as `5s`. Only the last runs.
    #[serde(rename = "ackline.debounce")]
    debounce: Option<Text>,
    /// With a debounce, start at most this long after the first.
    #[serde(rename = "ackline.max_wait")]
    max_wait: Option<Text>,
    /// Take the place of a job with this `id` that has not started.
    #[serde(rename = "ackline.replace")]
    replace: Option<Flag>,
    /// For how long after its success the `id` makes duplicates. With `0s`, only until it has finished.
    #[serde(rename = "ackline.dedup_ttl")]
    dedup_ttl: Option<Text>,
    /// From -100 to 100. A higher one starts first, and the default is 0.
    #[serde(rename = "ackline.priority")]
    priority: Option<Text>,
    /// Overrides the handler's number of attempts.
    max_attempts: Option<Text>,
    /// Overrides the handler's timeout, such as `5m` or `none`.
    timeout: Option<Text>,
    /// Overrides the handler's wait before the first retry.
    #[serde(rename = "ackline.backoff")]
    backoff: Option<Text>,
    /// Overrides the handler's longest wait before a retry.
    #[serde(rename = "ackline.max_backoff")]
    max_backoff: Option<Text>,
    /// A run that is cut off makes the job dead, and is not repeated.
    #[serde(rename = "ackline.at_most_once")]
    at_most_once: Option<Flag>,
    /// `cancel` or `clear`: when a pool's program is to be told that the job has been cancelled.
    #[serde(rename = "ackline.final_run")]
    final_run: Option<Text>,
    /// Also append the outcome to this reply stream.
    reply_to: Option<Text>,
    /// The batch that the job is a member of.
    batch: Option<Text>,
    /// Seal this batch, and run once its members have ended.
    after_batch: Option<Text>,
    /// The W3C trace context.
    traceparent: Option<Text>,
    /// The W3C trace state.
    tracestate: Option<Text>,
    /// Further fields, which the handler can read beside the payload.
    meta: Option<BTreeMap<String, Text>>,
}

impl JobBody {
    /// The values are checked when the job is added, and [`name_the_field`] reads that error.
    pub fn into_job(self) -> Reply<NewJob> {
        let (meta, mut fields) = (self.meta.unwrap_or_default(), Vec::<Field>::with_capacity(2));
        let payload = match (self.payload, self.payload_base64) {
            (Some(_), Some(_)) => {
                return Err(Problem::invalid("payload_base64", "cannot be given beside payload"));
            }
            (Some(_), None)
                if self
                    .encoding
                    .as_ref()
                    .is_some_and(|name| name.0.eq_ignore_ascii_case("msgpack")) =>
            {
                return Err(Problem::invalid("encoding", "MessagePack goes in payload_base64"));
            }
            (Some(json), None) => Some(Box::<str>::from(json).into_boxed_bytes().into()),
            (None, Some(text)) => Some(
                BASE64_STANDARD
                    .decode(text)
                    .map_err(|why| Problem::invalid("payload_base64", why))?,
            ),
            (None, None) => None,
        };
        // Without a payload, a worker would take the metadata for one.
        let payload = payload
            .filter(|bytes| !bytes.is_empty())
            .or_else(|| (!meta.is_empty()).then(|| b"{}".to_vec()));
        fields.extend(payload.map(|bytes| (b"payload".to_vec(), bytes)));
        for (name, value) in [
            ("type", self.r#type),
            ("encoding", self.encoding),
            ("id", self.id),
            ("key", self.key),
            (TAGS, self.tags),
            ("delay", self.delay),
            ("run_at", self.run_at),
            ("expires_in", self.expires_in),
            (DEBOUNCE, self.debounce),
            (MAX_WAIT, self.max_wait),
            (REPLACE, self.replace.map(Flag::into_text)),
            (DEDUP_TTL, self.dedup_ttl),
            (PRIORITY, self.priority),
            ("max_attempts", self.max_attempts),
            ("timeout", self.timeout),
            (BACKOFF, self.backoff),
            (MAX_BACKOFF, self.max_backoff),
            (AT_MOST_ONCE, self.at_most_once.map(Flag::into_text)),
            (FINAL_RUN, self.final_run),
            ("reply_to", self.reply_to),
            ("batch", self.batch),
            ("after_batch", self.after_batch),
            ("traceparent", self.traceparent),
            ("tracestate", self.tracestate),
        ] {
            match value {
                Some(Text(value)) if !value.is_empty() => fields.push((name.into(), value.into())),
                // Tracing libraries write these empty when there is nothing to say.
                Some(_) if !name.starts_with("trace") => {
                    return Err(Problem::invalid(name, "is empty. Leave it out, or send null"));
                }
                _ => {}
            }
        }
        if meta.len() > MAX_META {
            return Err(Problem::invalid("meta", format!("has more than {MAX_META} members")));
        }
        Ok(meta
            .into_iter()
            .fold(NewJob::from_fields(fields), |job, (name, value)| job.metadata(&name, value.0)))
    }
}

/// An entry has a limit on its fields too. This one keeps the work before that check small.
const MAX_META: usize = 500;

/// Turns the error of an invalid job into one about the member that holds the fault.
pub(super) fn name_the_field(error: &Error) -> Problem {
    let message = error.to_string();
    let fault = message.strip_prefix("the job is not valid: ").unwrap_or(&message);
    match fault.split_once(": ").map(|(name, why)| (name.trim_matches('"'), why)) {
        Some((name, why)) if reserved_index(name).is_some() => Problem::invalid(name, why),
        _ => Problem::invalid("meta", fault),
    }
}

/// Stored fields, in the form of a [`JobBody`].
#[derive(Default, Serialize)]
pub(super) struct Contents {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload_base64: Option<String>,
    #[serde(flatten)]
    pub options: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<String, String>,
}

impl Contents {
    pub fn new(fields: &[Field]) -> Self {
        let is_msgpack = reserved_value(fields, "encoding")
            .is_some_and(|name| name.eq_ignore_ascii_case(b"msgpack"));
        let mut contents = Self::default();
        for (name, value) in fields {
            let (name, text) =
                (String::from_utf8_lossy(name), || String::from_utf8_lossy(value).into_owned());
            match reserved_index(&name) {
                None => _ = contents.meta.insert(name.into_owned(), text()),
                Some(_) if value.is_empty() => {}
                Some(_) if !name.eq_ignore_ascii_case("payload") => {
                    _ = contents.options.insert(name.to_ascii_lowercase(), text())
                }
                Some(_) => match serde_json::from_slice(value) {
                    Ok(json) if !is_msgpack => contents.payload = Some(json),
                    _ => contents.payload_base64 = Some(BASE64_STANDARD.encode(value)),
                },
            }
        }
        contents
    }
}
