//! A signal: a small job of Ackline's own, which brings a value to a workflow on its queue.

use serde_json::value::{RawValue, to_raw_value};

use super::payload::Payload;

/// The field with the signal's name.
pub(crate) const NAME: &str = "ackline.signal";
/// The field with the id of the job that it is for.
pub(crate) const JOB: &str = "ackline.job";

pub(crate) const MAX_PAYLOAD: usize = 1 << 20;

/// A signal's payload as JSON. Other text becomes a string, as an output does.
pub(crate) fn value_of(payload: &Payload) -> Result<Box<RawValue>, String> {
    let bytes = payload.for_outside()?;
    let text = str::from_utf8(&bytes).map_err(|_| "payload: a signal holds JSON or text")?;
    let value = serde_json::from_str(text).or_else(|_| to_raw_value(text));
    match value.map_err(|error| error.to_string())? {
        value if value.get().len() <= MAX_PAYLOAD => Ok(value),
        value => Err(format!(
            "the signal's payload is {} bytes, and the limit is {MAX_PAYLOAD}",
            value.get().len()
        )),
    }
}
