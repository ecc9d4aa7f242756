//! The route that signals a workflow.

use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::access::{Access, Enqueue};
use super::enqueue::created;
use super::job_fields::Text;
use super::json::{Body, present};
use super::problem::{Problem, Reply, patiently};
use crate::job::name::{job_id, label};
use crate::job::signal::MAX_PAYLOAD;
use crate::{Enqueued, NewJob};

/// A signal for a workflow.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a signal as a JSON object")]
#[schema(examples(json!({"name": "approved", "payload": {"by": "ada"}})))]
struct Signal {
    /// The name that the workflow waits for.
    name: Text,
    /// Any JSON of at most 1 MiB. The default is `{}`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Value, required = false)]
    payload: Option<Box<RawValue>>,
    /// An id for the signal itself, which makes it safe to send again.
    id: Option<Text>,
}

/// Signal a workflow
///
/// Needs the scope `enqueue`. The signal is a small job on the workflow's queue, and is kept until the workflow
/// waits for it. The answer is 409 if the workflow is known to have ended.
#[utoipa::path(post, path = "/api/v1/queues/{queue}/jobs/{id}/signals", tag = "jobs", request_body = Signal, responses(
    (status = 201, description = "The signal is sent.", body = Enqueued),
    (status = 200, description = "A signal with this id was sent before.", body = Enqueued),
))]
pub(super) async fn send_signal(
    Access { api, queue, id, .. }: Access<Enqueue>,
    body: Body,
) -> Reply {
    let Signal { name, payload, id: own_id } = body.parse()?;
    let payload = payload.as_deref().map_or("", RawValue::get);
    label(name.0.as_bytes()).map_err(|why| Problem::invalid("name", why))?;
    if payload.len() > MAX_PAYLOAD {
        return Err(Problem::invalid("payload", "is over the limit of 1 MiB"));
    }
    let mut signal = NewJob::raw(payload).into_signal(&id, &name.0);
    if let Some(Text(own_id)) = own_id.filter(|text| !text.0.is_empty()) {
        job_id(own_id.as_bytes()).map_err(|why| Problem::invalid("id", why))?;
        signal = signal.id(own_id);
    }
    patiently(api.admin.signal(queue.as_str(), signal)).await.map(|sent| created(&queue, sent))
}
