//! A decision about one job, in the form that `lua/lib/settle.lua` takes.

use std::time::Duration;

use super::lease::Fence;
use super::script::Call;
use crate::job::entry::Field;
use crate::job::name::{EntryId, Queue};
use crate::job::next::{Due, Next};
use crate::job::record::Record;
use crate::job::state::State;
use crate::job::time::millis;

#[derive(Debug)]
pub(crate) struct Settlement {
    pub fence: Fence,
    pub due: Option<Due>,
    /// Goes first, and may take the other's place.
    before: Option<Step>,
    step: Step,
}

type Success<'a> = (EntryId, &'a [u8]);

#[derive(Debug)]
struct Step {
    verb: &'static str,
    number: Option<u64>,
    texts: Vec<Vec<u8>>,
}

impl Settlement {
    /// `plain` is [`Entry::plain`](crate::job::entry::Entry::plain).
    pub fn new(fence: Fence, next: Next, result_ttl: Duration, plain: bool) -> Self {
        let due = if let Next::Park { due, .. } = next { Some(due) } else { None };
        let (verb, number, texts) = match next {
            Next::Finish { outcome, .. } if plain && outcome.state == State::Succeeded => {
                ("done", Some(millis(result_ttl)), vec![outcome.to_json()])
            }
            Next::Finish { outcome, record } => {
                let state = outcome.state.as_str().into();
                let texts = vec![outcome.to_json(), state, outcome.id.into(), record.to_json()];
                ("finish", Some(millis(result_ttl)), texts)
            }
            Next::Park { due, record } => {
                let (verb, time) = match due {
                    Due::At(time) => ("delay", time),
                    Due::Retry(delay) => ("retry", millis(delay)),
                    Due::Snooze(delay) => ("snooze", millis(delay)),
                    Due::Throttle(delay) => ("throttle", millis(delay)),
                };
                (verb, Some(time), vec![record.to_json()])
            }
            Next::Seal => ("seal", None, Vec::new()),
            Next::HandBack => ("back", None, Vec::new()),
        };
        Self { fence, due, before: None, step: Step { verb, number, texts } }
    }

    /// For a failure: the job waits with this record instead, if the breaker finds the upstream down.
    pub fn unless_spared(self, delay: Duration, record: &Record) -> Self {
        Self {
            before: Some(Step {
                verb: "spare",
                number: Some(millis(delay)),
                texts: vec![record.to_json()],
            }),
            ..self
        }
    }

    /// For a success.
    pub fn with_follow_ups(self, jobs: Vec<(Queue, Vec<Field>)>) -> Self {
        let mut texts = Vec::new();
        for (queue, fields) in jobs {
            texts.extend([queue.as_str().into(), (fields.len() * 2).to_string().into()]);
            texts.extend(fields.into_iter().flat_map(|(name, value)| [name, value]));
        }
        Self {
            before: (!texts.is_empty()).then_some(Step {
                verb: "follow",
                number: Some(texts.len() as u64),
                texts,
            }),
            ..self
        }
    }

    /// If these are all plain successes on a first delivery: their `result_ttl`, and their outcomes in
    /// the order of their entries.
    pub(super) fn all_plain(settlements: &[Self]) -> Option<(u64, Vec<Success<'_>>)> {
        let ttl = settlements.first()?.step.number;
        let mut successes = Vec::with_capacity(settlements.len());
        for Self { fence, before, step, .. } in settlements {
            let is_plain = step.verb == "done" && step.number == ttl && before.is_none();
            successes.push(
                (is_plain && fence.deliveries == 1 && fence.entry.seq < u64::MAX)
                    .then(|| (fence.entry, &step.texts[0][..]))?,
            );
        }
        successes.sort_unstable_by_key(|success| success.0);
        Some((ttl?, successes))
    }

    pub fn hands_back(&self, fence: Fence) -> bool {
        self.fence == fence && self.step.verb == "back"
    }

    pub fn has_follow_ups(&self) -> bool {
        self.before.as_ref().is_some_and(|step| step.verb == "follow")
    }

    pub fn size(&self) -> usize {
        self.steps().flat_map(|step| &step.texts).map(Vec::len).sum()
    }

    pub(super) fn write(&self, call: &mut Call) {
        for step in self.steps() {
            call.arg(step.verb).arg(self.fence.entry).arg(self.fence.deliveries).arg(step.number);
            for text in &step.texts {
                call.arg(&text[..]);
            }
        }
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.before.iter().chain([&self.step])
    }
}
