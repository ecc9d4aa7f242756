//! Adding the job of a row exactly once.

use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::job::entry::{Field, reserved_value};
use crate::job::name::Queue;
use crate::job::priority::PRIORITY;
use crate::store::connection::Store;
use crate::store::jobs::enqueue::Terms;
use crate::store::scripts::call::script;

script!(RELAY, "", "relay");

pub(crate) struct RelayedJob {
    pub receipt: String,
    pub fields: Vec<Field>,
    /// Why it is dead at once.
    pub fault: Option<String>,
}

/// As `relay.lua` replies.
pub(crate) struct Relayed {
    pub version: String,
    pub added: Option<usize>,
    pub dead: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'a str>,
    receipts: Vec<&'a str>,
    forget: &'a [String],
    faults: Vec<(usize, &'a str)>,
    has_priorities: bool,
}

impl Store {
    /// Without a version, it only gives one. It fails unless the jobs are as durable as `terms` ask.
    pub async fn relay(
        &self,
        queue: &Queue,
        version: Option<&str>,
        jobs: &[RelayedJob],
        forget: &[String],
        terms: &Terms,
    ) -> Result<Relayed> {
        let has_priority =
            |job: &RelayedJob| reserved_value(&job.fields, PRIORITY).is_some_and(|it| it != b"0");
        let input = Input {
            version,
            receipts: jobs.iter().map(|job| &*job.receipt).collect(),
            forget,
            faults: (1..)
                .zip(jobs)
                .filter_map(|(number, job)| Some((number, job.fault.as_deref()?)))
                .collect(),
            has_priorities: jobs.iter().any(has_priority),
        };
        let mut call = RELAY.call(self.keys.stream(queue), &input);
        for RelayedJob { fields, .. } in jobs {
            call.arg(fields.len() * 2);
            for (name, value) in fields {
                call.arg(&name[..]).arg(&value[..]);
            }
        }
        let waits = if jobs.is_empty() { Vec::new() } else { terms.waits() };
        let link = if waits.is_empty() { self.unchecked() } else { self.pooled() };
        let ((version, added, dead), copies) =
            self.diagnose(queue, call.run_then(&link, &waits).await).await?;
        if !terms.are_met_by(&copies) {
            let message = "Redis has not confirmed the copies that were asked for. An AOF needs appendonly yes, and Redis 7.2 or later";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(Relayed { version, added, dead })
    }
}
