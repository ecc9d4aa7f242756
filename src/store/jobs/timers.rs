//! Doing what is due on a queue: promoting parked jobs, expiring them, and the other timers.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::error::Result;
use crate::format::time::{NEVER, millis, parse_duration};
use crate::job::entry::{LARGEST_VALUE, RawEntry};
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::connection::read::raw_entry;
use crate::store::scripts::call::script;

script!(TIMERS, "allow-oom", "timers");

/// A queue's sorted sets of things that are due at a time.
#[derive(Clone, Copy)]
pub(crate) enum Agenda {
    Ticks,
    Timers,
}

/// What a script cannot work out about a job with `expires_in` (`expiry.lua`).
#[derive(Serialize)]
pub(crate) struct Answer {
    origin: EntryId,
    /// The time from which its `expires_in` counts.
    began: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
}

impl Answer {
    fn to((origin, began, expires_in, fields): (EntryId, String, Vec<u8>, redis::Value)) -> Self {
        if fields != redis::Value::Nil {
            let job = RawEntry::parse(raw_entry(origin, fields), LARGEST_VALUE).ok();
            let payload = job.and_then(|job| job.payload.for_on_dead());
            return Self { origin, began, deadline: None, payload };
        }
        // A job whose `expires_in` is not valid dies when a worker gets it.
        let life = parse_duration(&String::from_utf8_lossy(&expires_in)).ok();
        let end = life.filter(|life| !life.is_zero()).zip(began.parse::<u64>().ok());
        let end = end.map_or(NEVER, |(life, began)| began.saturating_add(millis(life)));
        Self { origin, began, deadline: Some(end.min(NEVER)), payload: None }
    }
}

/// What one call has left to do.
pub(crate) struct Tick {
    pub next_in: Option<Duration>,
    pub promoted: u64,
    /// For the next call.
    pub answers: Vec<Answer>,
    pub has_messages: bool,
}

impl Store {
    /// How long until the first thing is due, if there is one. It takes no script, since most agendas
    /// are empty most of the time.
    pub async fn first_due_in(&self, queue: &Queue, agenda: Agenda) -> Result<Option<Duration>> {
        let name = match agenda {
            Agenda::Ticks => "schedules:next",
            Agenda::Timers => "timers",
        };
        let key = self.keys.of(queue, name);
        let first: Vec<(Vec<u8>, f64)> =
            self.query(redis::cmd("ZRANGE").arg(&key).arg(&["0", "0", "WITHSCORES"]), &key).await?;
        let Some((_, due)) = first.first() else { return Ok(None) };
        Ok(Some(Duration::from_millis((*due as u64).saturating_sub(self.now(queue).await?))))
    }

    pub async fn run_timers(&self, queue: &Queue, answers: &[Answer]) -> Result<Tick> {
        let call = TIMERS.call(self.keys.stream(queue), &json!({ "answers": answers }));
        let (wait, promoted, questions, has_messages): (i64, _, Vec<_>, _) = call.run(self).await?;
        let next_in = wait.try_into().ok().map(Duration::from_millis);
        let answers = questions.into_iter().map(Answer::to).collect();
        Ok(Tick { next_in, promoted, answers, has_messages })
    }
}
