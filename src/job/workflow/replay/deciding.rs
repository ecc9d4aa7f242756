//! What to do when the code is idle: give it the next stored answer, or begin what is new.

use super::{Action, Decision, Mode, New, Queued, Replay};
use crate::job::parent::Slot;
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::Result;
use crate::job::workflow::children::Group;
use crate::job::workflow::request::{Answer, Arrival};

/// How long a branch may take to come back to an operation that it has reached before.
const PATIENCE_MS: u64 = 3000;
/// How long a run waits for code that says that it is busy outside the workflow.
const BUSY_PATIENCE_MS: u64 = 30_000;

impl Replay {
    pub(super) fn decide(&mut self, now: u64) -> Decision {
        if let Some((request, name)) = self.patches.pop_front() {
            return self.answer_patch(request, &name, now);
        }
        let first = self.queued.keys().next().copied();
        if first.is_none()
            && self.new.is_empty()
            && self.waits.open.is_empty()
            && self.steps.next_start().is_none()
        {
            return Ok(Some(Action::Wait(None)));
        }
        let is_stuck = first.map_or(self.path.missing().is_some(), |it| !self.path.is_next(it));
        let has_ended = matches!(self.new.front(), Some(New::CleanUp(..)));
        if is_stuck && !has_ended && self.has_branches && !self.is_out_of_order {
            let limit = self.busy_until().unwrap_or(self.active_at + PATIENCE_MS);
            if now < limit {
                return Ok(Some(Action::Wait(Some(limit))));
            }
            self.is_out_of_order = true;
        }
        if first.is_some() {
            return self.give_queued();
        }
        // Code without branches may not have come to the operations that it began beside this one.
        if self.new.is_empty() && self.has_branches {
            self.path.check_complete(|| "waits before it gets there".to_owned())?;
        }
        match self.mode {
            Mode::Live | Mode::CleaningUp if self.new.is_empty() => self.go_on(now),
            Mode::Live | Mode::CleaningUp => self.begin_new(now),
            Mode::Cancelled | Mode::Check => self.stand_still(now),
        }
    }

    pub(super) fn busy_until(&self) -> Option<u64> {
        self.is_busy.then_some(self.active_at + BUSY_PATIENCE_MS)
    }

    fn answer_patch(&mut self, request: u64, name: &str, now: u64) -> Decision {
        let field = format!("patch:{name}");
        let is_taken = match self.writer.journal.record(&field) {
            Some(record) => record.text == "true",
            None => !self.path.is_behind(),
        };
        self.writer.record(&field, &is_taken.to_string(), now)?;
        self.outgoing.push_back((request, Answer::Patched(is_taken)));
        Ok(None)
    }

    /// What has to be read to know these children. The first time, that is all that a replay can need.
    pub(super) fn unread(&mut self, group: Group) -> Option<Action> {
        if group.slots().all(|slot| self.children.contains_key(&slot)) {
            return None;
        }
        let mut groups = Vec::from_iter(self.waits.calls().map(|call| call.group).chain([group]));
        if !std::mem::replace(&mut self.has_read_children, true) {
            groups.extend(self.writer.journal.groups());
        }
        groups.retain(|group| group.tally.has_ended());
        groups.sort_unstable_by_key(|group| group.number);
        groups.dedup_by_key(|group| group.number);
        let slots = groups.into_iter().flat_map(Group::slots);
        Some(Action::ReadChildren(slots.filter(|it| !self.children.contains_key(it)).collect()))
    }

    fn give_queued(&mut self) -> Decision {
        let Some((number, queued)) = self.queued.pop_first() else { return Ok(None) };
        let answer = match queued {
            Queued::Answer(request, answer) => (request, answer),
            Queued::Ended(wait, choice, payload) => {
                let (stored, call) = wait.choices.get(choice).ok_or("the journal is damaged")?;
                let arrival = match call {
                    Some(call) => {
                        if let Some(action) = self.unread(call.group) {
                            self.queued.insert(number, Queued::Ended(wait, choice, payload));
                            return Ok(Some(action));
                        }
                        let slot = |index: &usize| Slot { group: call.group.number, index: *index };
                        let children =
                            call.places.iter().filter_map(|it| self.children.remove(&slot(it)));
                        Arrival::Children(children.collect())
                    }
                    None if stored.due.is_some() => Arrival::Timer,
                    None => Arrival::Signal(payload),
                };
                (wait.request, Answer::Ended(wait.kind, stored.name.clone(), arrival))
            }
        };
        self.path.note_answered(number);
        self.outgoing.push_back(answer);
        Ok(None)
    }

    fn begin_new(&mut self, now: u64) -> Decision {
        while let Some(new) = self.new.pop_front() {
            let request = new.request();
            match self.begin(new, now) {
                Ok(None) => {}
                Ok(Some(waiting)) => {
                    self.new.push_back(waiting);
                    // The steps that are under way end first.
                    if self.new.iter().all(|new| matches!(new, New::Generation(..))) {
                        return Ok(Some(Action::Wait(None)));
                    }
                }
                Err(why) => {
                    self.outgoing.push_back((request, Answer::Suspended));
                    return Err(why);
                }
            }
        }
        Ok(None)
    }

    pub(super) fn check_new(&self, new: &New) -> Result<()> {
        match new {
            New::Step(step) => self.path.check_new(&self.writer.journal, "step", &step.name),
            New::Wait(it) => self.path.check_new(&self.writer.journal, it.kind.as_str(), &it.name),
            New::Generation(..) => {
                self.path.check_complete(|| "continues as new instead".to_owned())
            }
            New::CleanUp(..) => Ok(()),
        }
    }

    /// Gives back what cannot begin yet.
    fn begin(&mut self, new: New, now: u64) -> Result<Option<New>> {
        self.check_new(&new)?;
        self.keep_failures()?;
        match new {
            New::Step(step) => {
                self.writer.count_operation()?;
                self.steps.add(step);
            }
            New::Wait(asked) => self.waits.open.push(asked.open(&mut self.writer, now)?),
            New::Generation(..) if self.mode == Mode::CleaningUp => {
                return Err("a workflow cannot continue as new while it cleans up".to_owned());
            }
            New::Generation(..) if self.steps.are_running() => return Ok(Some(new)),
            New::Generation(request, fields) => {
                (self.suspension.new_fields, self.suspension.wake_at) = (fields, Some(now));
                self.outgoing.push_back((request, Answer::Suspended));
                let first_number = self.writer.next_number;
                self.halt(Failure::new(
                    FailureKind::Continued { first_number },
                    "it continues as new",
                ));
            }
            New::CleanUp(..) => {
                return Err("the program cleans up, but the job is not cancelled".to_owned());
            }
        }
        Ok(None)
    }
}
