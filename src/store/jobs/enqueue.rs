//! Adding jobs.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::TryFutureExt;
use redis::Value;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::format::time::{millis, parse_delay, parse_time};
use crate::job::entry::{Field, RawEntry, reserved_value};
use crate::job::name::Queue;
use crate::store::connection::PATIENCE;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(ENQUEUE, "", "enqueue");
script!(SCHEDULE, "", "schedule");

/// How long an enqueue waits for each kind of copy. An AOF is synced every second by default.
const COPY_WAIT_MS: u64 = 2000;

/// What became of a job that was enqueued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Enqueued {
    /// The job's id: the one it was given, or else its entry id.
    pub id: String,
    /// Its entry id, or for a duplicate that of the original. It tells apart jobs that have had the same id.
    pub entry_id: String,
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

/// What one call did.
pub(crate) struct Added {
    pub jobs: Vec<Enqueued>,
    /// Why the next job was refused. None after it was added either.
    pub conflict: Option<Error>,
}

impl Added {
    /// For a call with one job.
    pub fn only(mut self) -> Result<Enqueued> {
        self.conflict.map_or_else(|| Ok(self.jobs.remove(0)), Err)
    }
}

/// The conditions of an enqueue.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// A reply stream for the outcomes.
    pub waiter: Option<String>,
    pub max_backlog: Option<u64>,
    pub replicas: u32,
    pub aof: bool,
    /// A delayed job is scheduled at once, and does not wait for a worker to set it aside.
    pub schedules: bool,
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
    has_ids: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    starts: Vec<(usize, u64, u64)>,
}

impl Terms {
    /// The commands that wait for copies.
    pub fn waits(&self) -> Vec<redis::Cmd> {
        let replicas = (self.replicas > 0)
            .then(|| redis::cmd("WAIT").arg(self.replicas).arg(COPY_WAIT_MS).clone());
        let aof = self.aof.then(|| redis::cmd("WAITAOF").arg(1).arg(0).arg(COPY_WAIT_MS).clone());
        replicas.into_iter().chain(aof).collect()
    }

    /// Whether the replies to those confirm every copy.
    pub fn are_met_by(&self, replies: &[Value]) -> bool {
        let needed =
            [self.replicas.into(), self.aof.into()].into_iter().filter(|copies: &i64| *copies > 0);
        // WAIT gives a number, and WAITAOF a list that starts with one.
        replies.iter().zip(needed).all(|(reply, needed)| {
            let copies = reply.as_sequence().and_then(<[Value]>::first).unwrap_or(reply);
            matches!(copies, Value::Int(count) if *count >= needed)
        })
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

/// For each job with a `delay` or a `run_at`: its number, and those two in milliseconds.
fn starts(jobs: &[Vec<Field>]) -> Vec<(usize, u64, u64)> {
    let start = |(index, fields): (usize, &Vec<Field>)| {
        let text = |name| str::from_utf8(reserved_value(fields, name)?).ok();
        let delay = text("delay").and_then(|text| parse_delay(text).ok()).map(millis);
        let run_at = text("run_at").and_then(|text| parse_time(text).ok());
        delay.or(run_at).map(|_| (index + 1, delay.unwrap_or(0), run_at.unwrap_or(0)))
    };
    jobs.iter().enumerate().filter_map(start).collect()
}

impl Store {
    /// For a pipeline that the application sends itself.
    pub fn append_xadd(
        &self,
        pipeline: &mut redis::Pipeline,
        queue: &Queue,
        fields: impl redis::ToRedisArgs,
    ) {
        pipeline.cmd("XADD").arg(self.keys.stream(queue)).arg("*").arg(fields);
    }

    /// Adds `jobs` exactly once, even if replies are lost. It stops at the first whose id is in conflict.
    pub async fn enqueue(
        &self,
        queue: &Queue,
        jobs: &[Vec<Field>],
        terms: &Terms,
    ) -> Result<Added> {
        let input = Input {
            token: format!("{:032x}", fastrand::u128(..)),
            token_ttl: millis(PATIENCE * 4),
            waiter: terms.waiter.as_deref(),
            max_backlog: terms.max_backlog,
            size: jobs.len(),
            has_ids: jobs.iter().any(|fields| reserved_value(fields, "id").is_some()),
            names: common_names(jobs).filter(|_| terms.waiter.is_none()),
            starts: if terms.schedules { starts(jobs) } else { Vec::new() },
        };
        let bytes = jobs.iter().flatten().map(|(_, value)| value.len()).sum();
        let mut call =
            ENQUEUE.call_with_room(self.keys.stream(queue), &input, (jobs.len() * 2, bytes));
        // Such jobs are added during an upgrade too, like any plain XADD.
        if input.names.is_some() && terms.max_backlog.is_none() {
            call = call.in_any_layout();
        }
        for fields in jobs {
            let is_named = input.names.is_none();
            call.arg(is_named.then_some(fields.len() * 2));
            for (name, value) in fields {
                call.arg(is_named.then_some(&name[..])).arg(&value[..]);
            }
        }
        let waits = terms.waits();
        let in_doubt = AtomicBool::new(false);
        let link = if waits.is_empty() { self.unchecked() } else { self.pooled() };
        let attempt = || {
            call.run_then(&link, &waits)
                .inspect_err(|error| _ = in_doubt.fetch_or(error.is_transient(), Ordering::Relaxed))
        };
        let (reply, copies) = match Self::patiently(attempt).await {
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
        let verdict =
            if terms.are_met_by(&copies) { Durability::Confirmed } else { Durability::Unknown };
        let durability = (!waits.is_empty()).then_some(verdict);
        let mut added = Added { jobs: Vec::with_capacity(jobs.len()), conflict: None };
        for line in lines.lines() {
            let mut parts = line.split('\t');
            let (entry_id, id) = (parts.next().unwrap_or_default(), parts.next());
            let (id, duplicate) = (id.unwrap_or(entry_id).to_owned(), parts.next().is_some());
            match entry_id {
                "" => added.conflict = Some(Error::conflict(id)),
                _ => added.jobs.push(Enqueued {
                    id,
                    entry_id: entry_id.into(),
                    duplicate,
                    durability,
                }),
            }
        }
        Ok(added)
    }

    /// Does for a waiting entry what [`Terms::schedules`] does for a new one.
    pub async fn schedule(&self, queue: &Queue, entry: RawEntry) -> Result<()> {
        let Some((_, delay, run_at)) = starts(&[entry.fields]).pop() else { return Ok(()) };
        let input = serde_json::json!({ "entry": entry.id, "delay": delay, "run_at": run_at });
        SCHEDULE.call(self.keys.stream(queue), &input).run(self).await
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
