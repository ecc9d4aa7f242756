//! Adding jobs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::TryFutureExt;
use redis::Value;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::format::time::millis;
use crate::job::entry::Field;
use crate::job::name::Queue;
use crate::store::connection::PATIENCE;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(ENQUEUE, "", "enqueue");

/// How long an enqueue waits for each kind of copy. An AOF is synced every second by default.
const COPY_WAIT_MS: u64 = 2000;

/// What became of a job that was enqueued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Enqueued {
    /// The job's id: the one it was given, or else its entry id.
    pub id: String,
    /// The job was dropped, because one with its id is unfinished or succeeded recently.
    pub duplicate: bool,
    /// Whether the job is as safe as the client asks for. `None` if it asks for nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
}

/// What is known of a job's copies, after waiting for replicas or for the AOF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Durability {
    /// Redis confirmed every copy that was asked for.
    Confirmed,
    /// The primary has the job, and it will run unless that primary fails. The copies were not
    /// confirmed in time, or this server cannot confirm them.
    Unknown,
}

/// The conditions of an enqueue.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// A reply stream for the outcomes.
    pub waiter: Option<String>,
    /// Calls with the same token count as one, for this long.
    pub receipt: Option<(String, Duration)>,
    pub max_backlog: Option<u64>,
    pub replicas: u32,
    pub aof: bool,
}

#[derive(Serialize)]
struct Input<'a> {
    token: String,
    token_ttl: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiter: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_backlog: Option<u64>,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Vec<&'a str>>,
}

impl Terms {
    /// The commands that wait for copies, each with how many it has to confirm.
    fn waits(&self) -> (Vec<redis::Cmd>, Vec<i64>) {
        let replicas = (self.replicas > 0).then(|| {
            (redis::cmd("WAIT").arg(self.replicas).arg(COPY_WAIT_MS).clone(), self.replicas.into())
        });
        let aof =
            self.aof.then(|| (redis::cmd("WAITAOF").arg(1).arg(0).arg(COPY_WAIT_MS).clone(), 1));
        replicas.into_iter().chain(aof).unzip()
    }
}

/// The names of the fields, if all jobs have the same, and those are no more than a payload and a type.
/// Redis then takes half the time.
fn common_names(jobs: &[Vec<Field>]) -> Option<Vec<&str>> {
    let plain =
        |(name, _): &Field| ["payload", "type"].into_iter().find(|plain| plain.as_bytes() == name);
    let names: Vec<&str> = jobs.first()?.iter().map(plain).collect::<Option<_>>()?;
    let has_them = |fields: &Vec<Field>| {
        fields.iter().map(|field| &field.0[..]).eq(names.iter().map(|name| name.as_bytes()))
    };
    (matches!(names.len(), 1 | 2) && jobs.iter().all(has_them)).then_some(names)
}

impl Store {
    /// Adds all of `jobs` or none, exactly once even if replies are lost.
    pub async fn enqueue(
        &self,
        queue: &Queue,
        jobs: &[Vec<Field>],
        terms: &Terms,
    ) -> Result<Vec<Enqueued>> {
        let (token, ttl) = terms
            .receipt
            .clone()
            .unwrap_or_else(|| (format!("{:032x}", fastrand::u128(..)), PATIENCE * 4));
        let input = Input {
            token,
            token_ttl: millis(ttl),
            waiter: terms.waiter.as_deref(),
            max_backlog: terms.max_backlog,
            size: jobs.len(),
            names: common_names(jobs).filter(|_| terms.waiter.is_none()),
        };
        let bytes = jobs.iter().flatten().map(|(_, value)| value.len()).sum();
        let mut call =
            ENQUEUE.call_with_room(self.keys.stream(queue), &input, (jobs.len() * 2, bytes));
        for fields in jobs {
            let is_named = input.names.is_none();
            call.arg(is_named.then_some(fields.len() * 2));
            for (name, value) in fields {
                call.arg(is_named.then_some(&name[..])).arg(&value[..]);
            }
        }
        let (waits, needed) = terms.waits();
        let in_doubt = AtomicBool::new(false);
        let link = if waits.is_empty() { self.unchecked() } else { self.pooled() };
        let attempt = || {
            call.run_then(&link, &waits)
                .inspect_err(|error| _ = in_doubt.fetch_or(error.is_transient(), Ordering::Relaxed))
        };
        // A caller with a receipt of its own repeats the call itself.
        let reply = match terms.receipt {
            Some(_) => call.run_then(&link, &waits).await,
            None => Self::patiently(attempt).await,
        };
        let (reply, copies) = match reply {
            Err(error) if in_doubt.into_inner() => {
                (self.find_receipt(queue, &input.token, error).await?, vec![Value::Nil])
            }
            other => other?,
        };
        let lines = match reply {
            Value::BulkString(lines) => String::from_utf8_lossy(&lines).into_owned(),
            Value::Int(backlog) => {
                let (cap, size) = (terms.max_backlog.unwrap_or_default(), jobs.len());
                let message = format!(
                    "queue {queue} has a backlog of {backlog}, and {size} more would pass max_backlog ({cap})"
                );
                return Err(Error::new(ErrorKind::Full, message));
            }
            _ => String::new(),
        };
        // WAIT gives a number, and WAITAOF a list that starts with one.
        let confirms = |(copies, needed): (&Value, &i64)| matches!(copies.as_sequence().and_then(<[Value]>::first).unwrap_or(copies), Value::Int(count) if count >= needed);
        let verdict = if copies.iter().zip(&needed).all(confirms) {
            Durability::Confirmed
        } else {
            Durability::Unknown
        };
        let durability = (!waits.is_empty()).then_some(verdict);
        let read = |line: &str| Enqueued {
            id: line.trim_start_matches('\t').to_owned(),
            duplicate: line.starts_with('\t'),
            durability,
        };
        Ok(lines.lines().map(read).collect())
    }

    /// An earlier try may have worked, although the last was refused, for example by a full Redis.
    async fn find_receipt(&self, queue: &Queue, token: &str, error: Error) -> Result<Value> {
        let key = self.keys.of(queue, &format!("sent:{token}"));
        match self.query(redis::cmd("GET").arg(&key), &key).await {
            Ok(receipt @ Value::BulkString(_)) => Ok(receipt),
            Ok(_) if !error.is_transient() => Err(error),
            _ => Err(Error::new(
                error.kind(),
                format!("{error}. Redis may or may not have added the last jobs"),
            )),
        }
    }

    /// One plain XADD, as any Redis client would send it.
    #[cfg(feature = "cli")]
    pub async fn xadd(&self, queue: &Queue, fields: &[(&str, &str)]) -> Result<String> {
        let key = self.keys.stream(queue);
        self.query(redis::cmd("XADD").arg(&key).arg("*").arg(fields), &key).await
    }
}
