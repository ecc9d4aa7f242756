//! Ending and cancelling jobs, and what that means for their parents and children.

use super::{Tree, WORKER};
use crate::job::name::EntryId;
use crate::job::outcome::Draft;
use crate::job::workflow::children::Child;
use crate::job::workflow::journal::ON_CANCEL;
use crate::kit::report::Standing;
use crate::{Failure, State};

impl Tree {
    pub fn cancel(&mut self) {
        self.is_paused = false;
        self.cancel_member(self.root);
    }

    pub(super) fn cancel_member(&mut self, origin: EntryId) {
        let has_clean_up = self.journals.lock().of(origin).journal.fields.contains_key(ON_CANCEL);
        let (now, member) = (self.now, self.member(origin));
        let job = &mut member.job;
        if matches!(member.report.state, Standing::Ended(_)) || job.record.is_cancelled {
            return;
        } else if has_clean_up {
            job.record = job.record.anew(job.record.replayed_at);
            job.record.is_cancelled = true;
            self.schedule(origin, Some(now));
            return self.cancel_children(origin);
        }
        let outcome = Draft::new((job.id.clone(), origin), State::Cancelled, WORKER, now);
        let (job_type, key, attempts) =
            (job.job_type.clone(), job.key.clone(), job.record.attempts);
        self.finish(
            origin,
            Draft { job_type, key, attempts, ..outcome }.with_error(Failure::cancelled().message),
        );
        self.reports.push(self.members[&origin].report.clone());
    }

    pub(super) fn cancel_children(&mut self, origin: EntryId) {
        let origin_of = |child: &Child| EntryId::parse(child.id.as_bytes());
        let children =
            Vec::from_iter(self.journals.lock().of(origin).children.values().filter_map(origin_of));
        children.into_iter().for_each(|child| self.cancel_member(child));
    }

    pub(super) fn finish(&mut self, origin: EntryId, outcome: Draft) {
        let (state, json) =
            (outcome.state, String::from_utf8_lossy(&outcome.to_json()).into_owned());
        self.schedule(origin, None);
        let member = self.member(origin);
        let parent = member.job.parent().cloned();
        (member.suspension, member.report.waiting_for) = Default::default();
        (member.report.state, member.report.attempts) = (Standing::Ended(state), outcome.attempts);
        (member.report.error, member.report.outcome) = (outcome.error.clone(), Some(outcome));
        if state != State::Dead {
            self.cancel_children(origin);
        }
        if let Some(parent) = parent.filter(|parent| self.members.contains_key(&parent.origin)) {
            self.journals.lock().of(parent.origin).report(parent.slot, state, json, self.now);
            self.wake(parent.origin);
        }
    }
}
