//! The outcome of a job, and its JSON.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::name::EntryId;
use super::output::{Form, Output};
use super::state::State;
use crate::error::{Error, ErrorKind, Result};

/// How a job ended. It serializes to the JSON in the job's result key.
///
/// ```no_run
/// # async fn example(client: ackline::Client) -> ackline::Result<()> {
/// let outcome = client.wait("maths", "sum-42").await?;
/// match outcome.state {
///     ackline::State::Succeeded => println!("{}", outcome.output::<u64>()?),
///     state => println!("{state}: {}", outcome.error.unwrap_or_default()),
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Outcome {
    /// The job's id.
    pub id: String,
    /// One of the final states.
    pub state: State,
    /// The job's `type` field.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub job_type: Option<String>,
    /// The job's `key` field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The job's tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// What the handler returned, if that is text or JSON.
    #[cfg_attr(feature = "cli", schema(value_type = Value))]
    output: Option<Box<RawValue>>,
    /// What it returned otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output_base64: Option<String>,
    /// Whether the job had an output that is not here. [`Outcome::why_no_output`] gives the reason.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_truncated: bool,
    /// Whether the whole output was dropped, to stay within `output_memory` or Redis's `maxmemory`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_dropped: bool,
    /// Why the output could not be stored, such as that it was larger than `max_output`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_error: Option<String>,
    /// Whether the reply of an API echoed a credential of its request, which has been taken out of the output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_redacted: bool,
    /// Why the job did not succeed.
    pub error: Option<String>,
    /// The class of the exception in `error`, if a pool's program has reported one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_class: Option<String>,
    /// That exception's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// That exception's trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_trace: Option<String>,
    /// The attempts that it used.
    pub attempts: u32,
    /// The worker that ended it, if one did.
    pub worker: Option<String>,
    /// How long its last attempt ran.
    pub duration_ms: u64,
    /// When it ended, in RFC 3339.
    pub finished_at: String,
    /// The entry id that its producer got, which tells apart jobs that have had the same id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry_id: Option<String>,
    /// If it has replaced other jobs, the entry id of the first of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_entry_id: Option<String>,
}

impl Outcome {
    pub(crate) fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|error| Error::other(format!("a stored outcome cannot be read: {error}")))
    }

    /// Whether it is the outcome of the job with this entry id, or of one that has replaced it.
    pub(crate) fn stands_for(&self, entry: EntryId) -> bool {
        let parse = |text: &Option<String>| EntryId::parse(text.as_ref()?.as_bytes());
        let covers = |last| (parse(&self.first_entry_id).unwrap_or(last)..=last).contains(&entry);
        parse(&self.entry_id).is_none_or(covers)
    }

    /// The output as JSON text: `null` if there is none, if it was not stored, or if it is binary.
    pub fn output_json(&self) -> &str {
        self.output.as_deref().filter(|_| !self.output_truncated).map_or("null", RawValue::get)
    }

    /// Why the job's output is not here, if it had one.
    pub fn why_no_output(&self) -> Option<&str> {
        let unnamed = if self.output_dropped {
            "it was dropped for output_memory or Redis's maxmemory"
        } else {
            "it is larger than max_output"
        };
        self.output_truncated.then(|| self.output_error.as_deref().unwrap_or(unnamed))
    }

    /// Why the output cannot be another job's input.
    pub(crate) fn why_not_passed_on(&self) -> Option<&str> {
        self.why_no_output().or(self.output_redacted.then_some(super::output::REDACTED))
    }

    /// Its JSON, as if the output had not been stored.
    #[cfg(feature = "cli")]
    pub(crate) fn without_redacted_output(self) -> String {
        let output_error = Some(super::output::REDACTED.to_owned());
        let outcome = Self {
            output: None,
            output_base64: None,
            output_truncated: true,
            output_error,
            ..self
        };
        serde_json::to_string(&outcome).expect("an outcome holds only valid JSON")
    }

    /// The output, read as a `T`. It is an error if the output was not stored, or is binary.
    pub fn output<T: DeserializeOwned>(&self) -> Result<T> {
        let id = &self.id;
        if let Some(why) = self.why_no_output() {
            return Err(Error::other(format!(
                "job {id} succeeded, but its output is not stored: {why}"
            )));
        } else if self.output_base64.is_some() {
            return Err(Error::invalid(format!(
                "the output of job {id} is binary: use output_binary"
            )));
        }
        serde_json::from_str(self.output_json()).map_err(|error| {
            Error::invalid(format!("the output of job {id} is not of that type: {error}"))
        })
    }

    /// Like [`Outcome::output`], but it is an error unless the job succeeded.
    pub fn result<T: DeserializeOwned>(&self) -> Result<T> {
        let Self { id, state, .. } = self;
        if *state != State::Succeeded {
            let why = self.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
            return Err(Error::new(ErrorKind::JobFailed, format!("job {id} is {state}{why}")));
        }
        self.output()
    }

    pub(crate) fn into_output_or_base64(self) -> String {
        match &self.output_base64 {
            Some(text) => format!("\"{text}\""),
            None => self.output_json().to_owned(),
        }
    }

    /// The output, if it was not text.
    pub fn output_binary(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.output_base64.as_ref().filter(|_| !self.output_truncated)?).ok()
    }
}

/// An exception, as the members of an outcome.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct ErrorParts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_trace: Option<String>,
}

/// An outcome as a worker writes it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Draft {
    pub id: String,
    pub state: State,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub job_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    pub output: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_base64: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub output_truncated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub output_dropped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub output_redacted: bool,
    pub error: Option<String>,
    #[serde(flatten)]
    pub error_parts: Option<Box<ErrorParts>>,
    pub attempts: u32,
    pub worker: String,
    pub duration_ms: u64,
    #[serde(serialize_with = "crate::format::time::serialize_time")]
    pub finished_at: u64,
    pub entry_id: EntryId,
}

impl Draft {
    pub fn new(
        (id, entry_id): (String, EntryId),
        state: State,
        worker: &str,
        finished_at: u64,
    ) -> Self {
        Self {
            id,
            state,
            job_type: None,
            key: None,
            tags: Vec::new(),
            output: None,
            output_dropped: false,
            output_base64: None,
            output_truncated: false,
            output_error: None,
            output_redacted: false,
            error: None,
            error_parts: None,
            attempts: 0,
            worker: worker.to_owned(),
            duration_ms: 0,
            finished_at,
            entry_id,
        }
    }

    pub fn with_error(self, error: String) -> Self {
        Self { error: Some(error), ..self }
    }

    pub fn with_output(self, output: &Output, max: usize) -> Self {
        let output_redacted = output.marks.is_redacted;
        match output.form(max) {
            Ok(Form::Empty) => self,
            Ok(Form::Json(json)) => Self { output: Some(json), output_redacted, ..self },
            Ok(Form::Base64(text)) => Self { output_base64: Some(text), output_redacted, ..self },
            Err(why) => Self { output_truncated: true, output_error: Some(why), ..self },
        }
    }

    /// The JSON that takes its place when Redis has no room for the output.
    pub fn without_output(self) -> String {
        let short = Self {
            output: None,
            output_base64: None,
            output_truncated: true,
            output_dropped: true,
            ..self
        };
        serde_json::to_string(&short).expect("an outcome holds only valid JSON")
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json =
            Vec::with_capacity(200 + self.output.as_ref().map_or(0, |output| output.get().len()));
        serde_json::to_writer(&mut json, self).expect("an outcome holds only valid JSON");

        json
    }
}
