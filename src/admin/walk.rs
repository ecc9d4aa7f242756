//! Going through the jobs of several states and queues, one bounded call at a time.

use super::Admin;
use crate::error::{Error, ErrorKind, Result};
use crate::format::text::quoted;
use crate::job::filter::Conditions;
use crate::job::name::Queue;
use crate::job::state::{State, States};
use crate::store::Store;
use crate::store::jobs::list::{Listing, Portion};

/// In the order in which jobs pass through them, so that a job that moves on meanwhile is met later.
const IN_ORDER: [State; 7] = [
    State::Scheduled,
    State::Suspended,
    State::Held,
    State::Retrying,
    State::Waiting,
    State::Running,
    State::Dead,
];

/// The lists that hold the jobs in some states. `None` is that of all outcomes.
pub(super) fn lists_of(states: States, conditions: &Conditions) -> Result<Vec<Option<State>>> {
    if conditions.up_to.is_some() && states != States::Only(State::Dead) {
        return Err(Error::invalid("up_to is only for dead jobs"));
    }
    match (states, &conditions.group) {
        (States::All, Some(_)) => Ok(vec![Some(State::Retrying), Some(State::Dead)]),
        (States::Only(state @ (State::Retrying | State::Dead)), _)
        | (States::Only(state), None) => Ok(vec![Some(state)]),
        (_, Some(_)) => Err(Error::invalid("only dead and retrying jobs are in groups")),
        (States::Finished, None) => Ok(vec![None]),
        (States::All, None) => Ok(IN_ORDER.map(Some).into_iter().chain([None]).collect()),
    }
}

/// A cursor is that of a list. If there are several lists, its queue and its state come first.
pub(super) struct Walk<'a> {
    store: &'a Store,
    listing: Listing<'a>,
    lists: Vec<(Queue, Option<State>)>,
    /// One queue that is broken does not stop a search of all.
    is_wide: bool,
    at: usize,
    after: Option<String>,
}

impl Admin {
    /// The one queue that is named, or all that are known.
    pub(crate) async fn queues_named(&self, queue: Option<&str>) -> Result<Vec<Queue>> {
        let Some(name) = queue else { return self.store.queues().await };
        let queue = Queue::new(name)?;
        self.store.check_queue(&queue).await.map(|()| vec![queue])
    }

    pub(super) fn walk<'a>(
        &'a self,
        (queues, states): (&[Queue], &[Option<State>]),
        listing: Listing<'a>,
        cursor: Option<&str>,
    ) -> Result<Walk<'a>> {
        let lists = queues
            .iter()
            .flat_map(|queue| states.iter().map(|state| (queue.clone(), *state)))
            .collect();
        let mut walk = Walk {
            store: &self.store,
            listing,
            lists,
            is_wide: queues.len() > 1,
            at: 0,
            after: None,
        };
        if let Some(cursor) = cursor {
            let place = (0..walk.lists.len())
                .find_map(|at| Some((at, cursor.strip_prefix(&walk.prefix(at))?)));
            let (at, after) = place.ok_or_else(|| {
                Error::invalid(format!(
                    "{} is not a cursor of this list",
                    quoted(cursor.as_bytes())
                ))
            })?;
            (walk.at, walk.after) = (
                at,
                Some(after.to_owned()).filter(|after| !after.is_empty() || walk.lists.len() == 1),
            );
        }
        Ok(walk)
    }
}

impl Walk<'_> {
    /// Where to go on, unless this is the end.
    pub fn cursor(&self) -> Option<String> {
        (self.at < self.lists.len())
            .then(|| self.prefix(self.at) + self.after.as_deref().unwrap_or_default())
    }

    pub fn is_among_unfinished(&self) -> bool {
        self.lists.get(self.at).and_then(|list| list.1).is_some_and(|state| !state.is_final())
    }

    fn prefix(&self, at: usize) -> String {
        match &self.lists[..] {
            [_] => String::new(),
            lists => format!("{}:{}:", lists[at].0, lists[at].1.map_or("finished", State::as_str)),
        }
    }

    /// Gives `None` at the end.
    pub async fn step(&mut self, most: usize) -> Result<Option<Portion>> {
        let Some((queue, state)) = self.lists.get(self.at) else { return Ok(None) };
        let listed =
            self.store.list(queue, (*state, self.listing), self.after.as_deref(), most).await;
        let mut portion = match self.store.diagnose(queue, listed).await {
            Err(error) if self.is_wide && error.kind() == ErrorKind::Incompatible => {
                Portion::default()
            }
            listed => listed?,
        };
        if state.is_none()
            && self.lists.len() > 1
            && self.lists.iter().any(|list| list.1 == Some(State::Dead))
        {
            portion.jobs.retain(|found| found.job.state != State::Dead);
            portion.looked_at -= portion.dead;
        }
        let prefix = self.prefix(self.at);
        portion.jobs.iter_mut().for_each(|found| found.cursor.insert_str(0, &prefix));
        self.after = portion.next.take();
        self.at += usize::from(self.after.is_none());
        Ok(Some(portion))
    }
}
