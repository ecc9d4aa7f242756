//! A run's way to its stored journal, for code and for graphs.

use crate::error::Error;
use crate::handler::attempt::Attempt;
use crate::job::parent::Slot;
use crate::job::verdict::{Failure, FailureKind};
use crate::job::workflow::children::Child;
use crate::job::workflow::sync::{News, Suspension, Watch, Writes};
use crate::job::workflow::writer::Writer;
use crate::store::workflows::journal::Owner;

/// Redis's trouble is not the job's, so it spends no attempt.
fn declined(error: Error) -> Failure {
    Failure::new(
        FailureKind::Declined,
        format!("the workflow's journal cannot be reached: {error}"),
    )
}

fn lost() -> Failure {
    declined(Error::other("this worker no longer holds the job"))
}

fn child_was_retried() -> Failure {
    Failure::new(FailureKind::Interrupted, "a dead child has been retried just now")
}

impl Attempt {
    fn owner(&self) -> Owner<'_> {
        let Self { source, job, fence, .. } = self;
        Owner {
            queue: &source.queue,
            consumer: &source.worker,
            entry: fence.entry,
            deliveries: fence.deliveries,
            origin: job.origin,
            id: &job.id,
            generation: job.record.generation,
            depth: job.depth(),
        }
    }

    pub(in crate::handler) async fn open_journal(&self) -> Result<(Writer, News), Failure> {
        self.session();
        let opened = self.source.journals.open(self.owner()).await;
        let (journal, news) = opened.map_err(declined)?.ok_or_else(lost)?;
        Ok((Writer::new(journal, &self.source.queue, &self.job), news))
    }

    /// Stores `writes`, in as many calls as that takes.
    pub(in crate::handler) async fn sync_journal(
        &self,
        writes: &mut Writes,
        watch: &Watch,
    ) -> Result<News, Failure> {
        let mut rest = std::mem::take(writes);
        loop {
            let portion = rest.take_portion();
            let synced = self.source.journals.sync(self.owner(), &portion, watch).await;
            match synced.map_err(declined)?.ok_or_else(lost)? {
                news if news.has_conflict => return Err(child_was_retried()),
                news if news.is_full && !portion.children.is_empty() => {
                    return Err(Failure::redis_is_full());
                }
                news if news.is_cancelled && !portion.children.is_empty() => {
                    return Err(Failure::cancelled());
                }
                news if rest.is_empty() => return Ok(news),
                _ => {}
            }
        }
    }

    /// Children that have ended, in the order of `slots`.
    pub(in crate::handler) async fn read_children(
        &self,
        slots: &[Slot],
    ) -> Result<Vec<Child>, Failure> {
        let children =
            self.source.journals.children(self.owner(), slots).await.map_err(declined)?;
        match children.iter().any(|child| child.outcome.is_empty()) {
            true => Err(declined(Error::other("a child's outcome is missing"))),
            false => Ok(children),
        }
    }

    /// Stores what is left, or leaves that to the suspension if the run ends in one.
    pub(in crate::handler) async fn end_workflow(
        &self,
        result: Result<Vec<u8>, Failure>,
        mut suspension: Suspension,
    ) -> Result<Vec<u8>, Failure> {
        let waits = result.as_ref().is_err_and(|failure| {
            matches!(failure.kind, FailureKind::Suspended | FailureKind::Continued { .. })
        });
        let can_go_along = waits && suspension.writes.fits_in_suspension();
        if !can_go_along && !suspension.writes.is_empty() {
            match self.sync_journal(&mut suspension.writes, &Watch::default()).await {
                Err(failure) if waits || result.is_ok() && failure == child_was_retried() => {
                    return Err(failure);
                }
                _ => {}
            }
        }
        if waits {
            self.session().state().suspension = Some(suspension);
        }
        result
    }
}
