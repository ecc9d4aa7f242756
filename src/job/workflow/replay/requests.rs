//! Takes in what the code says, and looks it up in the journal.

use super::{New, Queued, Replay};
use crate::job::name::label;
use crate::job::verdict::Failure;
use crate::job::workflow::Result;
use crate::job::workflow::journal::ON_CANCEL;
use crate::job::workflow::request::{Answer, Ask, Event, Request, StepFailure};
use crate::job::workflow::steps::{Step, Verdict};
use crate::job::workflow::waits::Asked;

impl Replay {
    pub fn receive(&mut self, event: Event, now: u64) {
        match event {
            Event::Request(Request { id, is_parallel, branch, ask }) => {
                (self.is_idle, self.active_at) = (false, now);
                self.has_branches |= is_parallel || branch.is_some();
                self.blocking.extend((!is_parallel).then_some(id));
                if let Err(why) = ask.and_then(|ask| self.take(id, ask, branch, now)) {
                    self.halt(Failure::permanent(why));
                    self.outgoing.push_back((id, Answer::Suspended));
                }
            }
            Event::Idle { seen, is_busy } => {
                (self.is_idle, self.is_busy) = (seen == self.answers_given, is_busy)
            }
            Event::Drop(request) => self.drop_request(request),
            Event::OnCancel => {
                self.has_clean_up = true;
                if !self.writer.journal.fields.contains_key(ON_CANCEL)
                    && let Err(why) = self.writer.set(ON_CANCEL.to_owned(), String::new())
                {
                    self.halt(Failure::permanent(why));
                }
            }
        }
    }

    fn take(&mut self, request: u64, ask: Ask, branch: Option<String>, now: u64) -> Result<()> {
        match ask {
            Ask::Step { name, retries } => {
                let name = self.path.unique("step", &name, branch)?;
                let journal = &self.writer.journal;
                journal
                    .record(&format!("tries:{name}"))
                    .inspect(|it| self.path.note_asked(it.number));
                let (number, answer) = if let Some(it) = journal.record(&format!("step:{name}")) {
                    (it.number, Answer::Stored(it.text.to_owned()))
                } else if let Some(it) = journal.record(&format!("failed:{name}")) {
                    (it.number, Answer::Failed(Some(it.lines().1.to_owned())))
                } else {
                    let step = Step::new(request, name, retries, journal, self.retried_at);
                    self.new.push_back(New::Step(step));
                    return Ok(());
                };
                self.path.note_asked(number);
                self.queued.insert(number, Queued::Answer(request, answer));
            }
            // A step that has run is worth storing, even if the run is about to fail.
            Ask::Save { step, json } => {
                let number = self.steps.save(&mut self.writer, &step, &json, now)?;
                self.queued.insert(number, Queued::Answer(request, Answer::Done));
                self.has_to_sync = true;
            }
            Ask::Fail { step, failure } => self.fail_step(request, &step, failure, now)?,
            Ask::Wait { kind, name, choices } => {
                let name = self.path.unique(kind.as_str(), &name, branch)?;
                self.take_wait(Asked { request, kind, name, choices }, now)?;
            }
            Ask::Patched(name) => {
                label(name.as_bytes()).map_err(|why| format!("the name of a patch {why}"))?;
                self.patches.push_back((request, name));
            }
            Ask::ContinueAsNew(fields) => self.new.push_back(New::Generation(request, fields)),
            Ask::CleanUp(error) => {
                self.suspend_all();
                self.new.push_back(New::CleanUp(request, error));
            }
        }
        Ok(())
    }

    fn fail_step(
        &mut self,
        request: u64,
        name: &str,
        failure: StepFailure,
        now: u64,
    ) -> Result<()> {
        // It may have failed only because it was cut off, and a snooze is no failure. The code must not act on either.
        if let Some(why) = self.stop.clone().or(failure.postponement.clone()) {
            self.steps.end(name)?;
            self.halt(why);
            self.outgoing.push_back((request, Answer::Suspended));
        } else if let Verdict::Failed { number, field, value, has_used_its_attempts } =
            self.steps.fail(&mut self.writer, (request, name), failure, now)?
        {
            self.failures.fields.push((field, value));
            self.has_final_failure |= has_used_its_attempts;
            self.queued.insert(number, Queued::Answer(request, Answer::Failed(None)));
        }
        Ok(())
    }

    fn take_wait(&mut self, asked: Asked, now: u64) -> Result<()> {
        asked.check()?;
        let journal = &self.writer.journal;
        let Some(record) = journal.record(&asked.field()) else {
            self.new.push_back(New::Wait(asked));
            return Ok(());
        };
        let ending = journal.ending(asked.kind.as_str(), &asked.name, record.number);
        let ending = ending.map(|it| (it.record.number, it.choice, it.payload.to_owned()));
        self.path.note_asked(record.number);
        let wait = asked.join(&mut self.writer, Some(&mut self.matcher), now)?;
        match ending {
            Some((number, choice, payload)) => {
                _ = self.queued.insert(number, Queued::Ended(wait, choice, payload))
            }
            None => self.waits.open.push(wait),
        }
        Ok(())
    }

    fn drop_request(&mut self, request: u64) {
        for (number, _) in self.queued.extract_if(.., |_, it| it.request() == request) {
            self.path.note_answered(number);
        }
        self.patches.retain(|patch| patch.0 != request);
        self.new.retain(|new| new.request() != request);
        self.steps.drop_request(request);
        self.waits.open.retain(|wait| wait.request != request);
        self.is_idle = false;
    }
}
