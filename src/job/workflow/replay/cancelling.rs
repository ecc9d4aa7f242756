//! A run in which nothing new begins, but for the clean-up of a cancelled workflow.

use super::{Action, Decision, Mode, New, Replay};
use crate::job::verdict::Failure;
use crate::job::workflow::children::Group;
use crate::job::workflow::journal::{CLEAN_UP, ON_CANCEL};
use crate::job::workflow::request::Answer;
use crate::job::workflow::waits::Candidate;

/// How soon it looks again at children that it cannot wait for as a whole group.
const RECHECK_MS: u64 = 1000;

impl Replay {
    pub(super) fn stand_still(&mut self, now: u64) -> Decision {
        let has_begun = self.writer.journal.record(CLEAN_UP).is_some();
        if let Some(New::CleanUp(request, error)) = self.new.front() {
            return self.begin_clean_up(*request, error.clone(), has_begun, now);
        }
        self.new.iter().try_for_each(|new| self.check_new(new))?;
        if self.mode == Mode::Cancelled && !has_begun && self.waits.calls().next().is_some() {
            if self.waits.have_unknown_signal() {
                return Ok(Some(Action::Sync));
            }
            // What a child has done before the cancel reached it may have to be undone.
            let has_succeeded = |&Candidate { wait, choice, .. }: &Candidate| {
                self.waits.open[wait].choices[choice]
                    .1
                    .as_ref()
                    .is_some_and(|it| it.group.tally.failed == 0)
            };
            let first = self.waits.earliest(now).filter(|it| self.is_surely_first(*it));
            if let Some(candidate) = first.filter(has_succeeded) {
                return self.end_wait(candidate, now);
            }
        }
        self.suspend_all();
        Ok(None)
    }

    /// `error` is the handler's, if that has failed.
    fn begin_clean_up(
        &mut self,
        request: u64,
        error: Option<String>,
        has_begun: bool,
        now: u64,
    ) -> Decision {
        let lacks_code = self.writer.journal.fields.contains_key(ON_CANCEL) && !self.has_clean_up;
        if let Some(error) = error.filter(|_| lacks_code || self.path.missing().is_some()) {
            // It has not come back to where it was, so it does not know all that it has to clean up.
            self.halt(Failure::retry(error));
            return Ok(None);
        }
        self.path.check_complete(|| "ends before that".to_owned())?;
        for Group { number, tally } in self.writer.journal.groups().filter(|_| !has_begun) {
            match tally.added {
                added if tally.ended >= added => {}
                added if added == tally.size => {
                    self.suspension.waits.push(format!("ended:{number}"))
                }
                _ => self.suspension.wake_by(now + RECHECK_MS),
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
}
