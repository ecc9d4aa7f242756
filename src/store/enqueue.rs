//! Adding jobs.

use serde::Serialize;

use super::Store;
use super::connection::PATIENCE;
use super::script::script;
use crate::error::{Error, Result};
use crate::job::entry::Field;
use crate::job::name::Queue;
use crate::job::time::millis;

script!(ENQUEUE, "", "enqueue", ["entry", "place", "results", "reply", "outcome", "ids"]);

/// What became of a job that was enqueued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Enqueued {
    /// The job's id: the one it was given, or else its entry id.
    pub id: String,
    /// The job was dropped, because one with its id is unfinished or succeeded recently.
    pub duplicate: bool,
}

#[derive(Serialize)]
struct Input<'a> {
    token: String,
    token_ttl: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiter: Option<&'a str>,
}

impl Store {
    /// Adds all of `jobs` or none, exactly once even if replies are lost. Their outcomes go to the
    /// reply stream `waiter`.
    pub async fn enqueue(
        &self,
        queue: &Queue,
        jobs: &[Vec<Field>],
        waiter: Option<&str>,
    ) -> Result<Vec<Enqueued>> {
        let token = format!("{:032x}", fastrand::u128(..));
        let input = Input { token, token_ttl: millis(PATIENCE * 4), waiter };
        let mut call = ENQUEUE.call(self.keys.stream(queue), &input);
        for fields in jobs {
            call.arg(fields.len() * 2);
            for (name, value) in fields {
                call.arg(&name[..]).arg(&value[..]);
            }
        }
        let lines: String = Self::patiently(|| call.run(self)).await.map_err(|error| {
            let doubt = if error.is_transient() {
                ". Whether it took the last call is unknown"
            } else {
                ""
            };
            Error::new(error.kind(), format!("{error}{doubt}"))
        })?;
        let read = |(word, id): (&str, &str)| Enqueued {
            id: id.to_owned(),
            duplicate: word == "duplicate",
        };
        Ok(lines.lines().filter_map(|line| line.split_once(' ')).map(read).collect())
    }

    /// One plain XADD, as any Redis client would send it.
    #[cfg(feature = "cli")]
    pub async fn xadd(&self, queue: &Queue, fields: &[(&str, &str)]) -> Result<String> {
        let key = self.keys.stream(queue);
        self.query(redis::cmd("XADD").arg(&key).arg("*").arg(fields), &key).await
    }
}
