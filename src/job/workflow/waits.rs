//! Sleeps, calls and waits for signals. Each is a wait for the first of its choices.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::Result;
use super::children::{Group, NewChild, Tally};
use super::fingerprint::{Fingerprint, Matcher};
use super::journal::{Choice, shown_name};
use super::path::changed;
use super::request::{Cause, WaitKind};
use super::sync::{News, Signal, Suspension, Watch};
use super::writer::Writer;
use crate::format::time::{MAX_DURATION, millis};
use crate::job::name::label;

/// A wait as the code has asked for it. Its name is unique.
pub(super) struct Asked {
    pub request: u64,
    pub kind: WaitKind,
    pub name: String,
    pub choices: Vec<(String, Cause)>,
}

/// A wait that has a record.
#[derive(Debug)]
pub(super) struct Wait {
    pub request: u64,
    pub kind: WaitKind,
    pub number: u32,
    pub choices: Vec<(Choice, Option<Call>)>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub group: Group,
    /// For each job that this run has asked for, its index in the group.
    pub places: Vec<usize>,
    /// All its jobs, in the group's order, while some have yet to be added.
    unadded: Option<Vec<NewChild>>,
}

impl Asked {
    pub fn field(&self) -> String {
        format!("{}:{}", self.kind.as_str(), self.name)
    }

    pub fn check(&self) -> Result<()> {
        let (own, mut names) = (shown_name(&self.name), HashSet::new());
        if self.choices.is_empty() {
            return Err(format!("{own:?} has nothing to wait for"));
        }
        for (name, cause) in &self.choices {
            label(name.as_bytes()).map_err(|why| format!("a name in {own:?} {why}"))?;
            if matches!(cause, Cause::Timer(duration) if *duration > MAX_DURATION) {
                return Err("a sleep or a timeout is at most 100 years".to_owned());
            } else if !names.insert(name) && self.kind == WaitKind::First {
                return Err(format!("{own:?} waits for two things with the name {name:?}"));
            }
        }
        Ok(())
    }

    /// Makes its record.
    pub fn open(self, writer: &mut Writer, now: u64) -> Result<Wait> {
        writer.count_operation()?;
        for (_, cause) in &self.choices {
            if let Cause::Jobs(jobs) = cause {
                writer.count_children(jobs.len())?;
            }
        }
        let due = |duration: Duration| now + millis(duration);
        let text = match (self.kind, &self.choices[..]) {
            (WaitKind::First, choices) => {
                let store = |(name, cause): &(String, Cause)| Choice {
                    name: name.clone(),
                    due: if let Cause::Timer(duration) = cause {
                        Some(due(*duration))
                    } else {
                        None
                    },
                    group: matches!(cause, Cause::Jobs(_)).then(|| writer.take_number()),
                };
                serde_json::json!(Vec::from_iter(choices.iter().map(store))).to_string()
            }
            (_, [.., (_, Cause::Timer(duration))]) => due(*duration).to_string(),
            (_, [(_, Cause::Jobs(jobs))]) => jobs.len().to_string(),
            _ => "null".to_owned(),
        };
        writer.record(&self.field(), &text, now)?;
        self.join(writer, None, now)
    }

    /// Ties it to its record. Without a matcher, that is new.
    pub fn join(
        mut self,
        writer: &mut Writer,
        mut matcher: Option<&mut Matcher>,
        now: u64,
    ) -> Result<Wait> {
        let field = self.field();
        let record = writer.journal.record(&field).ok_or("a wait has no record")?;
        let (number, stored) =
            (record.number, writer.journal.choices(self.kind.as_str(), &self.name, record));
        let size = if self.kind == WaitKind::Call { record.text.parse().unwrap_or(0) } else { 1 };
        let is_like = |choice: &Choice, (name, cause): &(String, Cause)| {
            *name == choice.name
                && match cause {
                    Cause::Timer(_) => choice.due.is_some(),
                    Cause::Signal => choice.signal().is_some(),
                    Cause::Jobs(_) => choice.group.is_some(),
                }
        };
        let (mut choices, count) = (Vec::new(), self.choices.len());
        for choice in stored {
            let at = self.choices.iter().position(|asked| is_like(&choice, asked));
            let call = match (at.map(|at| self.choices.swap_remove(at).1), choice.group) {
                (Some(Cause::Jobs(jobs)), Some(group)) => {
                    let group = writer.journal.group(group, size);
                    let call = Call::new(writer, group, jobs, matcher.as_deref_mut(), now)?;
                    Some(call.map_err(|how| changed(&field, &how))?)
                }
                _ => None,
            };
            choices.push((choice, call));
        }
        // A signal's timeout stays as it was stored.
        if self.kind == WaitKind::First && (choices.len() != count || !self.choices.is_empty()) {
            return Err(changed(&field, "waits for other things than in an earlier run"));
        }
        Ok(Wait { request: self.request, kind: self.kind, number, choices })
    }
}

impl Call {
    /// The inner error says how the jobs have changed.
    fn new(
        writer: &mut Writer,
        group: Group,
        jobs: Vec<NewChild>,
        matcher: Option<&mut Matcher>,
        now: u64,
    ) -> Result<Result<Self>> {
        let (field, size) = (format!("jobs:{}", group.number), group.tally.size);
        if jobs.len() != size {
            return Ok(Err(format!("has {} jobs, but had {size} in an earlier run", jobs.len())));
        }
        let asked = || Vec::from_iter(jobs.iter().map(|job| Fingerprint::of(job, now)));
        let mut places = Vec::from_iter(0..size);
        match (matcher, writer.journal.fields.get(&field)) {
            (None, _) => writer.set(field, Fingerprint::write_all(&asked()))?,
            (Some(matcher), Some(stored)) => {
                match matcher.place(&Fingerprint::read_all(stored), &jobs, now) {
                    Ok(found) => places = found,
                    Err(at) => {
                        return Ok(Err(format!(
                            "has another job at place {} than in an earlier run",
                            at + 1
                        )));
                    }
                }
            }
            // Layout 1 has no fingerprints.
            (Some(_), None) => {}
        }
        let unadded = (group.tally.added < size).then(|| {
            let mut placed = Vec::from_iter(places.iter().zip(jobs));
            placed.sort_by_key(|(place, _)| **place);
            placed.into_iter().map(|(_, job)| job).collect()
        });
        Ok(Ok(Self { group, places, unadded }))
    }
}

/// A choice that has come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub time: u64,
    pub wait: usize,
    pub choice: usize,
}

/// The waits that have not ended, and what is known of their choices.
#[derive(Debug, Default)]
pub(super) struct Waits {
    pub open: Vec<Wait>,
    /// For each name that there is news of, its next signal.
    signals: HashMap<String, Option<Signal>>,
}

impl Waits {
    fn choices(&self) -> impl Iterator<Item = &(Choice, Option<Call>)> {
        self.open.iter().flat_map(|wait| &wait.choices)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.choices().filter_map(|(_, call)| call.as_ref())
    }

    pub fn next_timer(&self) -> Option<u64> {
        self.choices().filter_map(|(choice, _)| choice.due).min()
    }

    /// Whether anything but the time can end one.
    pub fn need_news(&self) -> bool {
        self.choices().any(|(choice, _)| choice.due.is_none())
    }

    pub fn have_unknown_signal(&self) -> bool {
        self.choices().filter_map(|it| it.0.signal()).any(|name| !self.signals.contains_key(name))
    }

    pub fn watch(&self) -> Watch {
        let names = BTreeSet::from_iter(self.choices().filter_map(|(choice, _)| choice.signal()));
        let groups = self.calls().map(|call| call.group).filter(|group| group.tally.size > 0);
        Watch {
            groups: groups.map(|group| group.number).collect(),
            signals: names.into_iter().map(str::to_owned).collect(),
        }
    }

    /// Gives the groups that have changed.
    pub fn learn(&mut self, watch: Watch, news: &mut News) -> HashSet<u32> {
        let mut changed = HashSet::new();
        self.signals = watch.signals.into_iter().map(|name| (name, None)).collect();
        self.signals.extend(news.signals.drain(..).map(|it| (it.name.clone(), Some(it))));
        let tallies: HashMap<u32, String> = news.tallies.drain(..).collect();
        for call in
            self.open.iter_mut().flat_map(|it| &mut it.choices).filter_map(|it| it.1.as_mut())
        {
            if let Some(tally) = tallies.get(&call.group.number).and_then(|it| Tally::parse(it)) {
                let tally = Tally { size: call.group.tally.size, ..tally };
                changed.extend((tally != call.group.tally).then_some(call.group.number));
                call.group.tally = tally;
            }
        }
        changed
    }

    /// The choice that came first. Signals of one millisecond keep their order too.
    pub fn earliest(&self, now: u64) -> Option<Candidate> {
        let came_at = |(choice, call): &(Choice, Option<Call>)| match (choice.due, call) {
            (Some(due), _) => (due <= now).then_some((due, "~")),
            (_, Some(Call { group, .. })) => {
                group.tally.has_ended().then_some((group.tally.ended_at, ""))
            }
            _ => {
                let signal = self.signals.get(&choice.name)?.as_ref()?;
                Some((signal.added_at, &signal.key[signal.name.len()..]))
            }
        };
        let all = self.open.iter().enumerate().flat_map(|(wait, it)| {
            let choices = it.choices.iter().enumerate();
            choices.filter_map(move |(choice, it)| Some((came_at(it)?, wait, choice)))
        });
        all.min().map(|((time, _), wait, choice)| Candidate { time, wait, choice })
    }

    pub fn take_signal(&mut self, name: &str) -> Option<Signal> {
        self.signals.remove(name).flatten()
    }

    pub fn have_unadded_children(&self) -> bool {
        self.calls().any(|call| call.unadded.is_some())
    }

    pub fn add_children(&mut self, writer: &mut Writer) {
        for call in
            self.open.iter_mut().flat_map(|it| &mut it.choices).filter_map(|it| it.1.as_mut())
        {
            if let Some(jobs) = call.unadded.take() {
                call.group = writer.add_children(call.group, jobs, true);
            }
        }
    }

    pub fn add_to(&self, suspension: &mut Suspension) {
        let Watch { groups, signals } = self.watch();
        suspension.waits.extend(groups.iter().map(|group| format!("ended:{group}")));
        suspension.waits.extend(signals.iter().map(|name| format!("signal:{name}")));
        self.next_timer().inspect(|time| suspension.wake_by(*time));
    }
}
