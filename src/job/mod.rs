//! What a job is and what becomes of it. Nothing here does I/O.

mod cron;
pub(crate) mod entry;
pub(crate) mod filter;
pub(crate) mod key_record;
pub(crate) mod limits;
pub(crate) mod log;
pub(crate) mod name;
pub(crate) mod new;
pub(crate) mod next;
pub(crate) mod on_dead;
pub(crate) mod outcome;
pub(crate) mod output;
pub(crate) mod parent;
pub(crate) mod payload;
pub(crate) mod policy;
pub(crate) mod priority;
pub(crate) mod rate;
pub(crate) mod receipt;
pub(crate) mod record;
pub(crate) mod replacement;
pub(crate) mod schedule;
pub(crate) mod search;
pub(crate) mod signal;
pub(crate) mod state;
pub(crate) mod tags;
pub(crate) mod timing;
mod trace_context;
pub(crate) mod values;
pub(crate) mod verdict;
pub(crate) mod workflow;

#[cfg(test)]
mod properties;

/// A payload type, and the name that ties it to its handler.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Welcome {
///     to: String,
/// }
///
/// impl ackline::Job for Welcome {
///     const TYPE: &str = "welcome";
/// }
/// ```
pub trait Job {
    /// The job's `type` field. It is stored with every job, so it must outlive a renaming of the
    /// Rust type.
    const TYPE: &'static str;
}

/// A job whose output has a known type, for [`Client::call`](crate::Client::call).
///
/// The handler may be in another program, so the output is checked when it is read.
pub trait JobWithOutput: Job {
    /// What the job's handler returns.
    type Output: serde::de::DeserializeOwned;
}

/// The name and the value of a field.
pub(crate) type Field = (Vec<u8>, Vec<u8>);
