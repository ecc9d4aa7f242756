//! A run that has caught up with its journal: it ends waits, starts steps, or is suspended.

use super::{Action, Decision, Queued, Replay};
use crate::job::parent::Slot;
use crate::job::state::State;
use crate::job::verdict::Failure;
use crate::job::workflow::children::Group;
use crate::job::workflow::request::Answer;
use crate::job::workflow::waits::{Candidate, Wait};

/// How long a run waits for a signal that is on its way, before it gives up its slot.
const SIGNAL_PATIENCE_MS: u64 = 50;
/// News of this age is recent enough to start a step on.
const FRESH_MS: u64 = 1;

impl Replay {
    /// Whether nothing can turn out to have come before this.
    pub(super) fn is_surely_first(&self, Candidate { time, .. }: Candidate) -> bool {
        let is_known =
            time <= self.news.now && self.news.signals_due_from.is_none_or(|it| time < it);
        is_known || !self.waits.need_news()
    }

    /// Ends the wait that is first to be over, or else starts steps, or else waits.
    pub(super) fn go_on(&mut self, now: u64) -> Decision {
        if self.waits.have_unknown_signal() {
            return Ok(Some(Action::Sync));
        }
        let candidate = self.waits.earliest(now);
        match candidate {
            Some(candidate) if self.is_surely_first(candidate) => {
                return self.end_wait(candidate, now);
            }
            Some(Candidate { time, .. }) if time > self.news.now && self.synced_at < now => {
                return Ok(Some(Action::Sync));
            }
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

    pub(super) fn end_wait(
        &mut self,
        Candidate { wait, choice, .. }: Candidate,
        now: u64,
    ) -> Decision {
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
        let busy_until = self.busy_until().filter(|time| now < *time && self.stop.is_none());
        let is_busy = self.has_branches && self.steps.are_running() || busy_until.is_some();
        let is_free = self.stop.is_none() && !self.news.is_restricted && !self.steps.are_running();
        let lingers_until =
            if is_free { self.lingering.limit(&self.writer, self.active_at) } else { 0 };
        let lingers =
            now < lingers_until && (needs_news || timer.is_some_and(|it| it <= lingers_until));
        if is_busy || lingers || blocked.is_some() && now < self.active_at + SIGNAL_PATIENCE_MS {
            if lingers && !is_busy {
                self.lingering.begin();
            }
            let (least, most) = if is_busy { (20, 1000) } else { (1, 250) };
            let poll_at = self.synced_at + ((now - self.active_at.min(now)) / 4).clamp(least, most);
            // Its children have to start, and a step's failed attempt has to count.
            let has_writes = !self.writer.pending.is_empty() && (needs_news || is_busy);
            return Ok(Some(match has_writes || needs_news && poll_at <= now {
                true => Action::Sync,
                false => Action::Wait(
                    [timer, busy_until, needs_news.then_some(poll_at)].into_iter().flatten().min(),
                ),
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
