//! Dead jobs: grouping, retrying and purging them.

use serde::Serialize;

use super::jobs::unknown_job;
use super::{Admin, BulkAction, BulkProgress};
use crate::client::check_id;
use crate::error::{Error, Result};
use crate::job::entry::DEFAULT_MAX_PAYLOAD;
use crate::job::filter::{Conditions, Filter};
use crate::job::name::Queue;
use crate::job::state::State;
use crate::store::jobs::dead::{Action, Affected, DeadGroup, Skipped};

const GROUPS_LISTED: usize = 100;

/// How many dead jobs matched a filter at some moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeadCount {
    /// How many.
    pub count: u64,
    /// For [`Filter::up_to`], which keeps an action from touching jobs that have died since.
    pub up_to: String,
}

impl Admin {
    /// The 100 largest groups of a queue's dead jobs, by their errors.
    pub async fn dead_groups(&self, queue: &str) -> Result<Vec<DeadGroup>> {
        let queue = Queue::new(queue)?;
        self.store.check_queue(&queue).await?;
        self.store.dead_groups(&queue, GROUPS_LISTED).await
    }

    /// Counts the dead jobs that match now. With a filter other than a group, it has to read them all.
    pub async fn count_dead(&self, queue: &str, filter: &Filter) -> Result<DeadCount> {
        let up_to = self.newest_dead(queue).await?;
        let filter = filter.clone().up_to(&up_to);
        let count = self.revive_matching(queue, Action::Count, &filter, drop).await?.count;
        Ok(DeadCount { count, up_to })
    }

    /// Runs dead jobs again, with their attempts, crashes and expiry reset.
    pub async fn retry_dead(&self, queue: &str, ids: &[impl AsRef<str>]) -> Result<Affected> {
        self.revive_each(queue, Action::Replay, ids).await
    }

    /// Runs again the jobs that are dead now and match. One that dies again meanwhile is left alone.
    /// `progress` is told from time to time how many have been dealt with.
    ///
    /// ```no_run
    /// # async fn example(admin: ackline::Admin) -> ackline::Result<()> {
    /// let of_acme = ackline::Filter::new().key("acme");
    /// let retried = admin.retry_all_dead("emails", &of_acme, |done| eprintln!("{done}")).await?;
    /// println!("{} jobs run again", retried.count);
    /// # Ok(()) }
    /// ```
    pub async fn retry_all_dead(
        &self,
        queue: &str,
        filter: &Filter,
        progress: impl FnMut(u64),
    ) -> Result<Affected> {
        self.revive_matching(queue, Action::Replay, filter, progress).await
    }

    /// Runs a dead job again with another payload. It keeps its id and its other fields, and has no checkpoint and a
    /// new idempotency key. It fails for a workflow and for a workflow's child, which have to keep their payloads.
    pub async fn retry_edited(&self, queue: &str, id: &str, payload: &[u8]) -> Result<()> {
        check_id(id)?;
        if !(1..=DEFAULT_MAX_PAYLOAD).contains(&payload.len()) {
            return Err(Error::invalid("the payload must be from 1 byte to 8 MiB"));
        }
        let name = Queue::new(queue)?;
        let mut replayed =
            self.store.diagnose(&name, self.store.replay_edited(&name, id, payload).await).await?;
        if let Some(Skipped { reason, .. }) = replayed.skipped.pop() {
            return Err(Error::conflict(format!("job {id} stays dead: {reason}")));
        } else if replayed.count == 0 {
            let state = self.preview(queue, id).await?.ok_or_else(|| unknown_job(queue, id))?.state;
            return Err(Error::conflict(format!(
                "the state of job {id} is {state}, and only a job that is among the dead ones can be edited"
            )));
        }
        Ok(())
    }

    /// Deletes dead jobs for good. Of several with one id, this and a retry take the last to die.
    pub async fn purge_dead(&self, queue: &str, ids: &[impl AsRef<str>]) -> Result<Affected> {
        self.revive_each(queue, Action::Purge, ids).await
    }

    /// Deletes for good the jobs that are dead now and match. `progress` is told from time to time
    /// how many have been dealt with.
    pub async fn purge_all_dead(
        &self,
        queue: &str,
        filter: &Filter,
        progress: impl FnMut(u64),
    ) -> Result<Affected> {
        self.revive_matching(queue, Action::Purge, filter, progress).await
    }

    async fn newest_dead(&self, queue: &str) -> Result<String> {
        let queue = Queue::new(queue)?;
        self.store.check_queue(&queue).await?;
        Ok(self.store.newest_dead(&queue).await?.to_string())
    }

    async fn revive_matching(
        &self,
        queue: &str,
        action: Action,
        filter: &Filter,
        progress: impl FnMut(u64),
    ) -> Result<Affected> {
        let mut conditions = filter.check()?.clone();
        if conditions.up_to.is_none() {
            conditions.up_to = Some(self.newest_dead(queue).await?);
        }
        if conditions.needs_contents() {
            return self.sweep_dead(queue, action, &Filter(conditions), progress).await;
        }
        let queue = Queue::new(queue)?;
        let affected =
            self.store.replay_dead(&queue, action, (None, &conditions), progress).await?;
        if !matches!(action, Action::Count) {
            self.deliver_messages(&queue).await;
        }
        Ok(affected)
    }

    /// The slower way, for a filter that a script cannot check.
    async fn sweep_dead(
        &self,
        queue: &str,
        action: Action,
        filter: &Filter,
        mut progress: impl FnMut(u64),
    ) -> Result<Affected> {
        let how = match action {
            Action::Replay => (BulkAction::Retry, true),
            Action::Purge => (BulkAction::Delete, true),
            Action::Count => (BulkAction::Delete, false),
        };
        let mut all = BulkProgress::default();
        loop {
            all.add(
                self.sweep(queue, how, (State::Dead.into(), filter), all.next.clone().as_deref())
                    .await?,
            );
            progress(all.count + all.skipped.len() as u64);
            if all.next.is_none() {
                return Ok(Affected { count: all.count, skipped: all.skipped });
            }
        }
    }

    async fn revive_each(
        &self,
        queue: &str,
        action: Action,
        ids: &[impl AsRef<str>],
    ) -> Result<Affected> {
        ids.iter().try_for_each(|id| check_id(id.as_ref()))?;
        let (queue, mut total) = (Queue::new(queue)?, Affected::default());
        self.store.check_queue(&queue).await?;
        for id in ids {
            let id = id.as_ref();
            let affected = self
                .store
                .replay_dead(&queue, action, (Some(id), &Conditions::default()), drop)
                .await?;
            if affected == Affected::default() {
                let reason = "there is no such dead job".to_owned();
                total.skipped.push(Skipped { id: id.to_owned(), reason });
            }
            total.count += affected.count;
            total.skipped.extend(affected.skipped);
        }
        self.deliver_messages(&queue).await;
        Ok(total)
    }
}
