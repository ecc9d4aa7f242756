//! One run of a workflow. It starts from the top, and the journal answers for what earlier runs have done.

use std::collections::HashMap;
use std::time::Duration;

use super::entry::Field;
use super::journal::{
    Group, Journal, MAX_BYTES, MAX_CHILDREN, MAX_RECORDS, MAX_VALUE, NewChildren, Slot, Suspension,
    Tally,
};
use super::name::{Queue, label};
use crate::format::text::{quoted, thousands};
use crate::format::time::{MAX_DURATION, millis};

/// What Redis needs for a child beside its fields.
const SLOT_BYTES: usize = 64;

/// An error is the reason why the job is dead.
type Result<T> = std::result::Result<T, String>;

#[derive(Debug)]
pub(crate) struct Replay {
    pub journal: Journal,
    /// What has not been written yet, and what the run has to wait for.
    pub pending: Suspension,
    /// How often this run has used each name.
    uses: HashMap<String, u32>,
    /// How many signals of each name it has taken.
    taken: HashMap<String, u32>,
    records: u32,
    children: usize,
}

pub(crate) enum Step {
    Stored(String),
    /// It has to run, and its result goes in this field.
    Unstored(String),
}

pub(crate) enum Signal {
    Came(String),
    TimedOut,
    Awaited,
}

/// Until when a run waits for a group.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    Ended,
    /// All have ended, and the group does not merely wait for retries of dead children.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Settled,
}

fn over_the_size() -> String {
    format!(
        "the workflow's steps, signals and children's outcomes are over the limit of {} MiB",
        MAX_BYTES >> 20
    )
}

impl Replay {
    pub fn new(journal: Journal) -> Result<Self> {
        if journal.fields.contains_key("overflow") {
            return Err(over_the_size());
        }
        let groups = journal.records().filter(|(_, kind, _)| *kind == "call");
        Ok(Self {
            children: groups.filter_map(|(.., name)| Some(journal.group(name)?.tally.size)).sum(),
            records: journal.records().map(|(number, ..)| number + 1).max().unwrap_or(0),
            pending: Suspension::default(),
            uses: HashMap::new(),
            taken: HashMap::new(),
            journal,
        })
    }

    /// Makes a name unique, so that a loop can use the same one each time.
    pub fn unique(&mut self, kind: &str, name: &str) -> Result<String> {
        label(name.as_bytes()).map_err(|why| format!("the name of a {kind} {why}"))?;
        let uses = self.uses.entry(format!("{kind}:{name}")).or_default();
        *uses += 1;
        Ok(if *uses == 1 { name.to_owned() } else { format!("{name}\t{uses}") })
    }

    /// Makes a record, unless it is there already. Gives its number.
    pub fn record(&mut self, field: &str, json: &str) -> Result<u32> {
        if let Some((number, _)) = self.journal.record(field) {
            return Ok(number);
        }
        let (number, value) = (self.records, format!("{} {json}", self.records));
        let size = field.len() + value.len();
        if number == MAX_RECORDS {
            let limit = thousands(MAX_RECORDS.into());
            return Err(format!("the workflow is over the limit of {limit} steps"));
        }
        if self.journal.bytes + size > MAX_BYTES {
            return Err(over_the_size());
        }
        self.records += 1;
        self.journal.bytes += size;
        self.journal.fields.insert(field.to_owned(), value.clone());
        self.pending.writes.bytes += size;
        self.pending.writes.records.push((field.to_owned(), value));
        Ok(number)
    }

    pub fn step(&mut self, name: &str) -> Result<Step> {
        let field = format!("step:{}", self.unique("step", name)?);
        Ok(match self.journal.record(&field) {
            Some((_, json)) => Step::Stored(json.to_owned()),
            None => Step::Unstored(field),
        })
    }

    pub fn save_step(&mut self, field: &str, json: &str) -> Result<()> {
        let name = field.strip_prefix("step:").ok_or("a step was saved that was never begun")?;
        if json.len() > MAX_VALUE {
            return Err(format!(
                "the result of the step {} is {} bytes, and the limit is {MAX_VALUE}",
                quoted(name.as_bytes()),
                json.len()
            ));
        }
        self.record(field, json).map(drop)
    }

    /// Whether the sleep is over. If not, the run has to wait.
    pub fn sleep(&mut self, name: &str, duration: Duration, now: u64) -> Result<bool> {
        let field = format!("sleep:{}", self.unique("sleep", name)?);
        let end = self.deadline(&field, Some(duration), now)?;
        let is_over = end.is_some_and(|end| end <= now);
        if !is_over {
            self.wake_by(end);
        }
        Ok(is_over)
    }

    /// Each wait takes the oldest signal of its name that no earlier wait has taken.
    pub fn signal(&mut self, name: &str, timeout: Option<Duration>, now: u64) -> Result<Signal> {
        let wait = self.unique("signal", name)?;
        let timed_out = format!("timeout:{wait}");
        if self.journal.record(&timed_out).is_some() {
            return Ok(Signal::TimedOut);
        }
        let end = self.deadline(&format!("wait:{wait}"), timeout, now)?;
        let taken = self.taken.entry(name.to_owned()).or_default();
        let field = Journal::signal_field(name, *taken + 1);
        if let Some(payload) = self.journal.fields.get(&field) {
            *taken += 1;
            return Ok(Signal::Came(payload.clone()));
        }
        if end.is_some_and(|end| end <= now) {
            return self.record(&timed_out, "true").map(|_| Signal::TimedOut);
        }
        self.pending.waits.push(field);
        self.wake_by(end);
        Ok(Signal::Awaited)
    }

    /// The time that was recorded when a run first came here.
    fn deadline(&mut self, field: &str, wait: Option<Duration>, now: u64) -> Result<Option<u64>> {
        if wait.is_some_and(|wait| wait > MAX_DURATION) {
            return Err("a sleep or a timeout is at most 100 years".to_owned());
        }
        self.record(field, &serde_json::json!(wait.map(|wait| now + millis(wait))).to_string())?;
        Ok(self.journal.record(field).and_then(|(_, json)| json.parse().ok()))
    }

    fn wake_by(&mut self, time: Option<u64>) {
        self.pending.wake_at = self.pending.wake_at.into_iter().chain(time).min();
    }

    /// The group of this name, which is made if it is new.
    pub fn open_group(&mut self, name: &str, size: usize) -> Result<Group> {
        match self.journal.group(name) {
            Some(Group { tally, .. }) if tally.size != size => Err(format!(
                "the call {} has {size} jobs, but had {} in an earlier run",
                quoted(name.as_bytes()),
                tally.size
            )),
            Some(group) => Ok(group),
            None if self.children + size > MAX_CHILDREN => Err(format!(
                "the workflow would have {} children, and the limit is {}",
                thousands((self.children + size) as u64),
                thousands(MAX_CHILDREN as u64)
            )),
            None => {
                self.children += size;
                let number = self.record(&format!("call:{name}"), &size.to_string())?;
                Ok(Group { number, tally: Tally { size, ..Tally::default() } })
            }
        }
    }

    pub fn add_child(&mut self, slot: Slot, group_size: usize, job: (Queue, Vec<Field>)) {
        let writes = &mut self.pending.writes;
        let size: usize = job.1.iter().map(|(name, value)| name.len() + value.len()).sum();
        (writes.bytes, writes.child_bytes) =
            (writes.bytes + size, writes.child_bytes + size + SLOT_BYTES);
        match writes.children.last_mut().filter(|part| part.first.group == slot.group) {
            Some(part) => part.jobs.push(job),
            None => writes.children.push(NewChildren { first: slot, group_size, jobs: vec![job] }),
        }
    }

    pub fn wait_for(&mut self, group: Group, until: Until) {
        let kind = match until {
            Until::Ended => "ended",
            Until::Settled => "settled",
        };
        self.pending.waits.push(format!("{kind}:{}", group.number));
    }

    /// The workflow goes on although some of the group's children are dead. From its next write on, a
    /// retry of one of those can no longer change what it saw.
    pub fn pin(&mut self, group: Group) -> Result<()> {
        self.record(&format!("pinned:{}", group.number), "true").map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn again(replay: Replay) -> Replay {
        Replay::new(replay.journal).unwrap()
    }

    #[test]
    fn a_wait_that_timed_out_leaves_a_late_signal_to_the_next_wait() {
        let second = Some(Duration::from_secs(1));
        let mut replay = Replay::new(Journal::default()).unwrap();
        assert!(matches!(replay.signal("go", second, 0), Ok(Signal::Awaited)));
        assert_eq!(replay.pending.wake_at, Some(1000));
        replay = again(replay);
        assert!(matches!(replay.signal("go", second, 1000), Ok(Signal::TimedOut)));
        replay.journal.fields.insert(Journal::signal_field("go", 1), "7".to_owned());
        replay = again(replay);
        assert!(matches!(replay.signal("go", second, 2000), Ok(Signal::TimedOut)));
        assert!(matches!(replay.signal("go", second, 2000), Ok(Signal::Came(json)) if json == "7"));
        assert!(matches!(replay.signal("go", None, 2000), Ok(Signal::Awaited)));
    }

    #[test]
    fn each_limit_is_named_when_it_is_passed() {
        let fresh = || Replay::new(Journal::default()).unwrap();
        let mut replay = fresh();
        (0..MAX_RECORDS).for_each(|_| assert_eq!(replay.sleep("nap", Duration::ZERO, 0), Ok(true)));
        assert!(replay.sleep("nap", Duration::ZERO, 0).unwrap_err().contains("10,000 steps"));

        let mut replay = fresh();
        replay.open_group("first", MAX_CHILDREN).unwrap();
        assert!(again(replay).open_group("more", 1).unwrap_err().contains("limit is 200,000"));

        let (mut replay, value) = (fresh(), "1".repeat(MAX_VALUE));
        assert!(replay.save_step("step:a", &format!("{value}1")).unwrap_err().contains("1048576"));
        let refusal = (0..64).find_map(|n| replay.save_step(&format!("step:{n}"), &value).err());
        assert!(refusal.unwrap().contains("64 MiB"));
    }
}
