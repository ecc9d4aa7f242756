//! Listing the jobs in one state.

use serde::Serialize;
use serde_json::json;

use super::summary::{Listed, Row, Verdict, judge};
use crate::error::{Error, ErrorKind, Result};
use crate::job::filter::Conditions;
use crate::job::name::{EntryId, Queue};
use crate::job::state::State;
use crate::store::connection::Store;
use crate::store::scripts::call::script;

script!(LIST, "no-writes", "list");
script!(SORT, "allow-oom", "sort");
script!(AHEAD, "no-writes", "ahead");

/// Enough of a field for any valid tags, and for most previews of MessagePack.
const FIELD_START: usize = 4096;

/// What to list of each state.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'a> {
    pub conditions: &'a Conditions,
    /// For dead jobs.
    pub oldest_first: bool,
    /// For retrying jobs.
    pub with_groups: bool,
}

/// What one call found.
#[derive(Default)]
pub(crate) struct Portion {
    pub jobs: Vec<Listed>,
    pub looked_at: u64,
    /// How many of those are dead.
    pub dead: u64,
    /// The finished jobs whose payloads could not be searched.
    pub without_payload: u64,
    pub next: Option<String>,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
    most: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cut: Option<usize>,
    oldest_first: bool,
    with_groups: bool,
    #[serde(flatten)]
    conditions: &'a Conditions,
}

impl Store {
    /// Without a state, it lists the jobs that have a result. With a filter, it may give more than `most`.
    pub async fn list(
        &self,
        queue: &Queue,
        (state, listing): (Option<State>, Listing<'_>),
        after: Option<&str>,
        most: usize,
    ) -> Result<Portion> {
        let Listing { conditions, oldest_first, with_groups } = listing;
        let (kind, like) =
            (state.map_or("finished", State::as_str), state.unwrap_or(State::Succeeded));
        if let Some(cursor) = after.filter(|cursor| !is_cursor(like, cursor)) {
            return Err(Error::invalid(format!(
                "{} is not a cursor of {kind} jobs",
                crate::format::text::quoted(cursor.as_bytes())
            )));
        }
        if like == State::Waiting {
            self.sort(queue).await?;
        }
        let is_sifted =
            conditions.is_narrow() || matches!(state, Some(State::Cancelled | State::Expired));
        let input = Input {
            state,
            most: if is_sifted { u32::MAX as usize } else { most },
            after,
            cut: conditions.text.is_none().then_some(FIELD_START),
            oldest_first,
            with_groups: like == State::Retrying && (with_groups || conditions.group.is_some()),
            conditions,
        };
        let (rows, looked_at, next): (Vec<Row>, _, _) =
            LIST.call(self.keys.stream(queue), &input).run(self).await?;
        let mut portion = Portion { looked_at, next, ..Portion::default() };
        for row in rows {
            let verdict = judge(queue, like, row, conditions)?;
            portion.dead += u64::from(verdict.state() == State::Dead);
            match verdict {
                Verdict::Matches(found) if state.is_none_or(|it| it == found.job.state) => {
                    portion.jobs.push(*found)
                }
                Verdict::Unknown(its) if state.is_none_or(|it| it == its) => {
                    portion.without_payload += 1
                }
                _ => {}
            }
        }
        Ok(portion)
    }

    /// On a queue with priorities, puts the newest jobs in their places. For a user who may only read, that is
    /// left to the workers.
    pub async fn sort(&self, queue: &Queue) -> Result<()> {
        let call = SORT.call(self.keys.stream(queue), &serde_json::Map::new());
        match call.run_undiagnosed::<()>(self, &[]).await {
            Err(error) if error.kind() != ErrorKind::Denied => Err(error),
            _ => Ok(()),
        }
    }

    /// Counts some of the waiting jobs before an entry, or behind it. Gives where to go on, if there
    /// may be more.
    pub async fn count_around(
        &self,
        queue: &Queue,
        entry: EntryId,
        behind: bool,
        after: Option<String>,
    ) -> Result<(u64, Option<String>)> {
        let mut input = json!({ "entry": entry.to_string(), "backwards": behind });
        if let Some(after) = after {
            input["after"] = after.into();
        }
        AHEAD.call(self.keys.stream(queue), &input).run(self).await
    }
}

fn is_cursor(state: State, text: &str) -> bool {
    let is_entry = |text: &str| {
        EntryId::parse(text.as_bytes()).is_some_and(|entry| (1..1 << 53).contains(&entry.ms))
    };
    let is_number =
        |text: &str| text.len() < 19 && !text.starts_with('+') && text.parse::<u64>().is_ok();
    match (state, &text.split('_').collect::<Vec<_>>()[..]) {
        (State::Waiting | State::Running | State::Dead, [entry]) => is_entry(entry),
        (State::Waiting, [rank, entry]) => is_number(rank) && is_entry(entry),
        (State::Scheduled | State::Retrying | State::Held | State::Suspended, [place, origin]) => {
            is_number(place) && EntryId::parse(origin.as_bytes()).is_some()
        }
        (State::Succeeded | State::Cancelled | State::Expired, [expiry, _, done]) => {
            is_number(expiry) && is_number(done)
        }
        _ => false,
    }
}
