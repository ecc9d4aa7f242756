//! What to do when the code is idle. Each function gives `None` once it has changed something.

use super::{Action, Mode, New, Queued, Replay};
use crate::job::state::State;
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::Result;
use crate::job::workflow::children::{Group, Slot};
use crate::job::workflow::journal::CLEAN_UP;
use crate::job::workflow::request::{Answer, Arrival};
use crate::job::workflow::waits::{Call, Candidate, Wait};

/// How long a branch may take to come back to an operation that it has reached before.
const PATIENCE_MS: u64 = 3000;
/// How long a run waits for a signal that is on its way, before it gives up its slot.
const SIGNAL_PATIENCE_MS: u64 = 50;
/// News of this age is recent enough to start a step on.
const FRESH_MS: u64 = 1;

type Decision = Result<Option<Action>>;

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
        if is_stuck && self.has_branches && !self.is_out_of_order {
            if now < self.active_at + PATIENCE_MS {
                return Ok(Some(Action::Wait(Some(self.active_at + PATIENCE_MS))));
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

    fn answer_patch(&mut self, request: u64, name: &str, now: u64) -> Decision {
        let field = format!("patch:{name}");
        let is_taken = match self.writer.journal.record(&field) {
            Some(record) => record.text == "true",
            None => !self.path.is_behind() && self.queued.is_empty(),
        };
        self.writer.record(&field, &is_taken.to_string(), now)?;
        self.outgoing.push_back((request, Answer::Patched(is_taken)));
        Ok(None)
    }

    /// What has to be read to know these children. The first time, that is all that a replay can need.
    fn unread(&mut self, group: Group) -> Option<Action> {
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
                    if self.new.iter().all(|new| matches!(new, New::ContinueAsNew(..))) {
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

    fn check_new(&self, new: &New) -> Result<()> {
        match new {
            New::Step(step) => self.path.check_new(&self.writer.journal, "step", &step.name),
            New::Wait(it) => self.path.check_new(&self.writer.journal, it.kind.as_str(), &it.name),
            New::ContinueAsNew(..) => {
                self.path.check_complete(|| "continues as new instead".to_owned())
            }
            New::CleanUp(_) => self.path.check_complete(|| "ends before that".to_owned()),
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
            New::ContinueAsNew(..) if self.mode == Mode::CleaningUp => {
                return Err("a workflow cannot continue as new while it cleans up".to_owned());
            }
            New::ContinueAsNew(..) if self.steps.are_running() => return Ok(Some(new)),
            New::ContinueAsNew(request, fields) => {
                (self.suspension.new_fields, self.suspension.wake_at) = (fields, Some(now));
                self.outgoing.push_back((request, Answer::Suspended));
                let first_number = self.writer.next_number;
                self.halt(Failure::new(
                    FailureKind::Continued { first_number },
                    "it continues as new",
                ));
            }
            New::CleanUp(_) => {
                return Err("the program cleans up, but the job is not cancelled".to_owned());
            }
        }
        Ok(None)
    }

    /// Nothing new begins, but for the clean-up.
    fn stand_still(&mut self, now: u64) -> Decision {
        self.new.iter().try_for_each(|new| self.check_new(new))?;
        let has_begun = self.writer.journal.record(CLEAN_UP).is_some();
        let Some(&New::CleanUp(request)) = self.new.front() else {
            // What a child has done before the cancel reached it may have to be undone.
            let has_succeeded =
                |call: Option<&Call>| call.is_some_and(|it| it.group.tally.failed == 0);
            return match self.waits.earliest(now, has_succeeded) {
                Some(candidate) if self.mode == Mode::Cancelled && !has_begun => {
                    self.end_wait(candidate, now)
                }
                _ => {
                    self.suspend_all();
                    Ok(None)
                }
            };
        };
        let groups = self.writer.journal.groups();
        for Group { number, tally } in
            groups.filter(|it| !has_begun && it.tally.ended < it.tally.added)
        {
            match tally.added == tally.size {
                true => self.suspension.waits.push(format!("ended:{number}")),
                false => self.suspension.wake_by(now + 1000),
            }
        }
        if self.suspension.has_wait() || self.mode == Mode::Check && !has_begun {
            self.suspend_all();
            return Ok(None);
        }
        self.writer.record(CLEAN_UP, "", now)?;
        self.path.enter_clean_up();
        self.mode = if self.mode == Mode::Check { Mode::Check } else { Mode::CleaningUp };
        self.new.pop_front();
        self.outgoing.push_back((request, Answer::Done));
        Ok(None)
    }

    /// Ends the wait that is first to be over, or else starts steps, or else waits.
    fn go_on(&mut self, now: u64) -> Decision {
        if self.waits.have_unknown_signal() {
            return Ok(Some(Action::Sync));
        }
        let candidate = self.waits.earliest(now, |_| true);
        match candidate.filter(|_| self.waits.need_news()).map(|it| it.time) {
            // Something else may have come before it.
            Some(time) if time > self.news.now && self.synced_at < now => {
                return Ok(Some(Action::Sync));
            }
            Some(time)
                if time > self.news.now
                    || self.news.signals_due_from.is_some_and(|it| it <= time) => {}
            _ if let Some(candidate) = candidate => return self.end_wait(candidate, now),
            _ => {}
        }
        let has_step_to_start = self.steps.next_start().is_some_and(|time| time <= now);
        if self.news.is_full && (has_step_to_start || self.waits.have_unadded_children()) {
            self.halt(Failure::redis_is_full());
            return Ok(None);
        }
        if self.waits.have_unadded_children() {
            self.keep_failures()?;
            self.waits.add_children(&mut self.writer);
        }
        match has_step_to_start {
            true => self.start_steps(now),
            false => self.wait(candidate, now),
        }
    }

    fn start_steps(&mut self, now: u64) -> Decision {
        if let Some(why) = self.stop.clone() {
            self.halt(why);
            return Ok(None);
        }
        self.keep_failures()?;
        // Whatever has led to the step is stored first, and that also shows a cancel.
        if !self.writer.pending.is_empty() || now > self.synced_at + FRESH_MS {
            return Ok(Some(Action::Sync));
        }
        let started = self.steps.start_due(now).into_iter();
        self.outgoing.extend(started.map(|(request, name)| (request, Answer::Run(name))));
        Ok(None)
    }

    fn end_wait(&mut self, Candidate { wait, choice, .. }: Candidate, now: u64) -> Decision {
        let group = self.waits.open[wait].choices[choice].1.as_ref().map(|call| call.group);
        if let Some(action) = group.and_then(|group| self.unread(group)) {
            return Ok(Some(action));
        }
        self.keep_failures()?;
        let wait: Wait = self.waits.open.remove(wait);
        let signal = wait.choices[choice].0.signal().and_then(|name| self.waits.take_signal(name));
        let (key, payload) = signal.map(|it| (it.key, it.payload)).unzip();
        let text = payload.as_ref().map_or(choice.to_string(), |json| format!("{choice}\n{json}"));
        let (number, value) = self.writer.new_record(now, "", &text);
        // It waits among the failures, and leaves them at once unless it is one.
        self.failures.fields.push((format!("done:{}", wait.number), value));
        self.failures.taken.extend(key);
        let losers = wait.choices.iter().enumerate().filter(|(at, _)| *at != choice);
        let losers = losers.filter_map(|(_, (_, call))| call.as_ref());
        self.failures.called_off.extend(losers.flat_map(|call| call.group.slots()));
        let state = |slot: &Slot| self.children.get(slot).and_then(|child| child.state);
        let slots = || group.into_iter().flat_map(Group::slots);
        self.failures.called_off.extend(slots().filter(|slot| state(slot) == Some(State::Dead)));
        let with_dead = group.filter(|group| group.tally.dead > 0);
        self.failures.pins.extend(with_dead.map(|group| (group.number, group.tally.dead)));
        if slots().all(|slot| state(&slot) == Some(State::Succeeded)) {
            self.keep_failures()?;
        }
        self.lingering.note_answer();
        self.queued.insert(number, Queued::Ended(wait, choice, payload.unwrap_or_default()));
        Ok(None)
    }

    /// `blocked` has come, but a signal that was added before it is still on its way.
    fn wait(&mut self, blocked: Option<Candidate>, now: u64) -> Decision {
        let timer = self.waits.next_timer().into_iter().chain(self.steps.next_start()).min();
        let timer = timer.filter(|time| *time > now);
        let needs_news = self.waits.need_news();
        let is_busy = self.has_branches && self.steps.are_running();
        let is_free = self.stop.is_none() && !self.news.is_restricted && !self.steps.are_running();
        let lingers_until =
            if is_free { self.lingering.limit(&self.writer, self.active_at) } else { 0 };
        let lingers =
            now < lingers_until && (needs_news || timer.is_some_and(|it| it <= lingers_until));
        if is_busy || lingers || blocked.is_some() && now < self.active_at + SIGNAL_PATIENCE_MS {
            if lingers {
                self.lingering.begin();
            }
            let (least, most) = if is_busy { (20, 1000) } else { (1, 250) };
            let poll_at = self.synced_at + ((now - self.active_at.min(now)) / 4).clamp(least, most);
            // Its children have to start, and a step's failed attempt has to count.
            let has_writes = !self.writer.pending.is_empty() && (needs_news || is_busy);
            return Ok(Some(match has_writes || needs_news && poll_at <= now {
                true => Action::Sync,
                false => Action::Wait(timer.into_iter().chain(needs_news.then_some(poll_at)).min()),
            }));
        }
        self.keep_failures()?;
        self.lingering.note_suspension(&mut self.writer)?;
        match blocked {
            Some(Candidate { time, .. }) => {
                self.suspension
                    .wake_by(now + (now.saturating_sub(time) / 4).clamp(SIGNAL_PATIENCE_MS, 5000));
            }
            None => self.waits.add_to(&mut self.suspension),
        }
        self.steps.next_start().inspect(|time| self.suspension.wake_by(*time));
        self.suspend_all();
        Ok(None)
    }
}
