//! Schedules: declaring, editing, listing and firing them.

use serde_json::json;

use crate::error::{Error, Result};
use crate::format::time::NEVER;
use crate::format::time::rfc3339;
use crate::job::name::Queue;
use crate::job::schedule::Plan;
use crate::store::connection::Store;
use crate::store::limits::flow::{Declared, Presence};
use crate::store::scripts::call::{script, sha1};

script!(DECLARE_SCHEDULES, "allow-oom", "declare_schedules");
script!(PUT_SCHEDULE, "", "put_schedule");
script!(REMOVE_SCHEDULE, "allow-oom", "remove_schedule");
script!(PAUSE_SCHEDULE, "allow-oom", "pause_schedule");
script!(SCHEDULES, "no-writes", "schedules");
script!(FIRE, "", "fire");

/// `schedules.lua` holds the same number.
const PAUSED: u64 = NEVER - 1;

/// All the schedules that a configuration has for one queue, and their hash.
#[derive(Clone, Debug)]
pub(crate) struct Plans {
    plans: Vec<Plan>,
    id: String,
}

impl Plans {
    pub fn new(plans: Vec<Plan>) -> Self {
        let parts: Vec<String> =
            plans.iter().flat_map(|plan| [plan.name.clone(), plan.definition()]).collect();
        Self { id: if plans.is_empty() { sha1("{}") } else { sha1(&parts.join("\0")) }, plans }
    }
}

/// A schedule as Redis holds it.
#[derive(Debug)]
pub(crate) struct Stored {
    pub plan: Plan,
    pub tick: u64,
    /// The configuration of a live process has it.
    pub is_declared: bool,
    definition: String,
    /// That of its time zone at `tick`, by the rules of whoever worked that out.
    offset: Option<i32>,
}

impl Stored {
    pub fn is_paused(&self) -> bool {
        self.tick == PAUSED
    }
}

/// Which of a queue's schedules to read.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    Due,
    Named(&'a str),
    Page { cursor: u64, most: usize },
}

pub(crate) struct Listed {
    /// On Redis's clock.
    pub now: u64,
    pub schedules: Vec<Stored>,
    /// For the next page. It is 0 at the end.
    pub cursor: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fired {
    Added,
    /// The job of an earlier tick is unfinished.
    Skipped,
    /// Another process was first.
    Stale,
}

/// A tick as `schedules.lua` takes it.
fn with_offset(plan: &Plan, tick: u64) -> serde_json::Value {
    json!([tick, plan.timing.offset_at(tick)])
}

fn first_tick(plan: &Plan, now: u64) -> serde_json::Value {
    with_offset(plan, plan.timing.next_after(now).unwrap_or(NEVER))
}

impl Store {
    /// The time on the server that holds the queue.
    pub async fn now(&self, queue: &Queue) -> Result<u64> {
        let (seconds, micros): (u64, u64) =
            self.query(&redis::cmd("TIME"), &self.keys.stream(queue)).await?;
        Ok(seconds * 1000 + micros / 1000)
    }

    /// `owners` are the queues that this process serves. The schedules themselves are sent only if
    /// Redis does not have them.
    pub async fn declare_schedules(
        &self,
        queue: &Queue,
        Plans { plans, id }: &Plans,
        owners: &[Queue],
        presence: Presence,
    ) -> Result<Declared> {
        let owners = if plans.is_empty() { &[] } else { owners };
        let mut input = json!({ "id": id, "ttl": presence.ttl, "starting": presence.starting, "owners": owners });
        let word: String =
            DECLARE_SCHEDULES.call(self.keys.stream(queue), &input).run(self).await?;
        if Declared::from_word(&word) != Declared::Missing {
            return Ok(Declared::from_word(&word));
        }
        let now = self.now(queue).await?;
        input["first_ticks"] = plans.iter().map(|plan| first_tick(plan, now)).collect();
        let mut call = DECLARE_SCHEDULES.call(self.keys.stream(queue), &input);
        for plan in plans {
            call.arg(&plan.name).arg(plan.definition());
        }
        Ok(Declared::from_word(&call.run::<String>(self).await?))
    }

    /// Whether workers that serve any of `owners` declared the queue's schedules.
    pub async fn owns_schedules(&self, queue: &Queue, owners: &[Queue]) -> Result<bool> {
        let key = self.keys.of(queue, "schedules:owners");
        let names: Vec<String> = self.query(redis::cmd("SMEMBERS").arg(&key), &key).await?;
        Ok(owners.iter().any(|owner| names.iter().any(|name| name == owner.as_str())))
    }

    pub async fn put_schedule(&self, plan: &Plan) -> Result<()> {
        let first_tick = first_tick(plan, self.now(&plan.queue).await?);
        self.register(&plan.queue).await?;
        let mut call = PUT_SCHEDULE.call(
            self.keys.stream(&plan.queue),
            &json!({ "name": plan.name, "first_tick": first_tick }),
        );
        call.arg(plan.definition()).run(self).await
    }

    pub async fn remove_schedule(&self, queue: &Queue, name: &str) -> Result<bool> {
        match REMOVE_SCHEDULE
            .call(self.keys.stream(queue), &json!({ "name": name }))
            .run::<i8>(self)
            .await?
        {
            -1 => Err(Error::conflict(format!(
                "the schedule {name} comes from a running process's configuration; remove it there"
            ))),
            removed => Ok(removed > 0),
        }
    }

    /// Gives whether there is such a schedule. A resumed one does not make up for the ticks that it missed.
    pub async fn set_schedule_paused(
        &self,
        queue: &Queue,
        name: &str,
        paused: bool,
    ) -> Result<bool> {
        loop {
            let Listed { now, schedules, .. } = self.schedules(queue, Choice::Named(name)).await?;
            let Some(Stored { plan, definition, .. }) = schedules.first() else { return Ok(false) };
            let mut input = json!({ "name": name });
            if !paused {
                input["tick"] = first_tick(plan, now);
            }
            if PAUSE_SCHEDULE
                .call(self.keys.stream(queue), &input)
                .arg(definition)
                .run(self)
                .await?
            {
                return Ok(true);
            }
        }
    }

    /// A schedule that this version cannot read is left to those that can.
    pub async fn schedules(&self, queue: &Queue, choice: Choice<'_>) -> Result<Listed> {
        let input = match choice {
            Choice::Due => json!({}),
            Choice::Named(name) => json!({ "name": name }),
            Choice::Page { cursor, most } => json!({ "cursor": cursor.to_string(), "most": most }),
        };
        let (now, rows, cursor): (_, Vec<_>, _) =
            SCHEDULES.call(self.keys.stream(queue), &input).run(self).await?;
        let read =
            |(name, definition, tick, is_declared, offset): (String, String, u64, bool, _)| {
                let plan = Plan::from_definition(name, queue.clone(), &definition)?;
                Some(Stored { plan, tick, is_declared, definition, offset })
            };
        Ok(Listed { now, schedules: rows.into_iter().filter_map(read).collect(), cursor })
    }

    /// Adds one job for all the ticks up to `now`.
    pub async fn fire(
        &self,
        Stored { plan, tick, definition, offset, .. }: &Stored,
        now: u64,
    ) -> Result<Fired> {
        let Some(next_tick) = plan.timing.next_after_firing(*tick, *offset, now) else {
            return Ok(Fired::Stale);
        };
        let next_tick = with_offset(plan, next_tick);
        let input = json!({ "name": plan.name, "tick": tick, "next_tick": next_tick, "no_overlap": plan.no_overlap });
        let mut call = FIRE.call(self.keys.stream(&plan.queue), &input);
        call.arg(definition);
        for (name, value) in &plan.fields {
            call.arg(&name[..]).arg(&value[..]);
        }
        call.arg(&[("schedule", plan.name.clone()), ("scheduled_at", rfc3339(*tick))]);
        Ok(match call.run::<String>(self).await?.as_str() {
            "fired" => Fired::Added,
            "skipped" => Fired::Skipped,
            _ => Fired::Stale,
        })
    }
}
