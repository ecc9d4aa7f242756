//! One tenant of a queue: the jobs that have the same `key`.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use super::{Admin, Page, Running};
use crate::error::{Error, Result};
use crate::format::time::millis;
use crate::job::filter::{Conditions, Filter};
use crate::job::key_record::KeyRecord;
use crate::job::limits::{Limits, Override};
use crate::job::name::{EntryId, Queue, label};
use crate::job::state::State;
use crate::store::jobs::dead::Affected;
use crate::store::jobs::list::Listing;
use crate::store::keys::control::{KeyAction, KeyInfo};
use crate::store::queues::clearing::Cleared;

const MAX_LISTED: usize = 1000;
/// Enough for some 50,000 running jobs.
const COUNTING_TIME: Duration = Duration::from_secs(1);

impl KeyInfo {
    /// Its queue's limits for each key, with its own on top. `rate` is the key's.
    pub(crate) fn limits(&self, queue: &Limits) -> Limits {
        let declared = Limits { rate: queue.per_key_rate, ..queue.clone() };
        self.overrides.iter().copied().fold(declared, Limits::with)
    }

    /// What keeps its jobs from starting, in a word or two each.
    #[cfg(feature = "cli")]
    pub(crate) fn flags(&self) -> Vec<&'static str> {
        let flags = [
            (self.paused, "paused"),
            (self.disabled.is_some(), "disabled"),
            (self.throttled_ms > 0, "throttled"),
            (self.breaker_open, "breaker open"),
            (self.blocked_by_dead, "blocked"),
        ];
        flags.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word).collect()
    }

    /// Its overrides in words, or nothing.
    #[cfg(feature = "cli")]
    pub(crate) fn own_limits(&self) -> String {
        let describe = |change: &Override| match Limits::new().with(*change) {
            lifted if lifted == Limits::new() => format!("no {}", change.name()),
            limits => limits.to_string(),
        };
        Vec::from_iter(self.overrides.iter().map(describe)).join("; ")
    }
}

fn checked(queue: &str, key: &str) -> Result<Queue> {
    label(key.as_bytes()).map_err(|why| Error::invalid(format!("the key {why}")))?;
    Queue::new(queue)
}

/// The last entry id before a time.
fn just_before(time: SystemTime) -> EntryId {
    let ms = millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
    EntryId { ms: ms.saturating_sub(1), seq: u32::MAX.into() }
}

impl Admin {
    /// One key's state. The key need not have been used yet.
    pub async fn key(&self, queue: &str, key: &str) -> Result<KeyInfo> {
        let queue = checked(queue, key)?;
        let (mut info, running) =
            (self.store.key_info(&queue, key).await?, self.running_by_key(&queue).await?);
        info.active = info.active.max(running.get(key).copied().unwrap_or(0));
        Ok(info)
    }

    /// Redis keeps count of a key's jobs only while a limit applies to it.
    async fn running_by_key(&self, queue: &Queue) -> Result<HashMap<String, u64>> {
        let conditions = Conditions { hides_payloads: true, ..Conditions::default() };
        let listing = Listing { conditions: &conditions, oldest_first: false, with_groups: false };
        let mut walk =
            self.walk((std::slice::from_ref(queue), &[Some(State::Running)]), listing, None)?;
        let (started, mut counts) = (Instant::now(), HashMap::new());
        while started.elapsed() < COUNTING_TIME
            && let Some(portion) = walk.step(u32::MAX as usize).await?
        {
            for key in portion.jobs.into_iter().filter_map(|found| found.job.key) {
                *counts.entry(key).or_default() += 1;
            }
        }
        Ok(counts)
    }

    /// Up to `limit` of the keys with the most held jobs, as many with the most running jobs, and about as many of
    /// those that are paused, disabled or overridden. Further pages have only such keys.
    pub async fn keys(
        &self,
        queue: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<KeyInfo>> {
        let cursor = cursor.map_or(Ok(0), str::parse);
        let cursor = cursor.map_err(|_| Error::invalid("that is not a cursor of keys"))?;
        let (queue, limit) = (Queue::new(queue)?, limit.clamp(1, MAX_LISTED));
        let (mut items, next) = self.store.list_keys(&queue, cursor, limit).await?;
        let running = self.running_by_key(&queue).await?;
        let mut busiest = Vec::from_iter(
            running.iter().filter(|(key, _)| cursor == 0 && label(key.as_bytes()).is_ok()),
        );
        busiest.sort_unstable_by(|a, b| (b.1, a.0).cmp(&(a.1, b.0)));
        for (key, _) in busiest.into_iter().take(limit) {
            if !items.iter().any(|info| info.key == *key) {
                items.push(self.store.key_info(&queue, key).await?);
            }
        }
        for info in &mut items {
            info.active = info.active.max(running.get(&info.key).copied().unwrap_or(0));
        }
        items.sort_by(|a, b| (b.held, b.active, &a.key).cmp(&(a.held, a.active, &b.key)));
        Ok(Page::new(items, next))
    }

    /// Lets no more of a key's jobs start. Running ones go on, and other keys are not affected.
    pub async fn pause_key(&self, queue: &str, key: &str) -> Result<()> {
        self.store.control_key(&checked(queue, key)?, key, KeyAction::Pause, &[]).await
    }

    /// Ends a key's pause, enables it, ends a hold by its upstream or its breaker, and lets its jobs pass
    /// a dead one that blocks them.
    pub async fn resume_key(&self, queue: &str, key: &str) -> Result<()> {
        self.store.control_key(&checked(queue, key)?, key, KeyAction::Resume, &[]).await
    }

    /// Gives one key its own [`Override::PerKey`] or [`Override::Rate`], until that is cleared.
    pub async fn override_key(&self, queue: &str, key: &str, changes: &[Override]) -> Result<()> {
        let queue = checked(queue, key)?;
        if !changes.iter().all(|change| matches!(change, Override::PerKey(_) | Override::Rate(_))) {
            return Err(Error::invalid("a key can have only its own per_key and rate"));
        }
        self.check_overrides(&queue, changes).await?;
        self.store.control_key(&queue, key, KeyAction::Override, changes).await
    }

    /// Gives a key the queue's limits again.
    pub async fn clear_key_overrides(&self, queue: &str, key: &str) -> Result<()> {
        self.store.control_key(&checked(queue, key)?, key, KeyAction::Clear, &[]).await
    }

    /// Cancels a key's unfinished jobs: all that it has now, or those that were added `before` a time. It
    /// goes through the whole queue a few hundred jobs at a time, and none of the key's jobs starts meanwhile.
    pub async fn clear_key(
        &self,
        queue: &str,
        key: &str,
        before: Option<SystemTime>,
        running: Running,
    ) -> Result<Cleared> {
        let queue = checked(queue, key)?;
        let running = if running == Running::Cancel { "cancel" } else { "leave" };
        let cleared =
            self.store.clear(&queue, (Some(key), before.map(just_before)), running, drop).await?;
        self.deliver_messages(&queue).await;
        Ok(cleared)
    }

    /// Retries a key's jobs that have died since a time, and then [resumes](Admin::resume_key) it.
    pub async fn replay_key(&self, queue: &str, key: &str, since: SystemTime) -> Result<Affected> {
        let mut filter = Filter::new().key(key);
        filter.0.died_after = Some(just_before(since));
        let replayed = self.retry_all_dead(queue, &filter, drop).await?;
        self.resume_key(queue, key).await.map(|()| replayed)
    }

    /// Stores a key's record, in place of any that it has.
    pub async fn set_key_record(&self, queue: &str, key: &str, record: KeyRecord) -> Result<()> {
        self.change_key_record(queue, key, |old| KeyRecord {
            unknown: old.unknown,
            ..record.clone()
        })
        .await
    }

    /// Changes a key's record, or makes one. `change` is called again if someone else has changed it meanwhile.
    pub async fn change_key_record(
        &self,
        queue: &str,
        key: &str,
        mut change: impl FnMut(KeyRecord) -> KeyRecord,
    ) -> Result<()> {
        let check = |old: Option<KeyRecord>| {
            let record = change(old.unwrap_or_default());
            match record.fault() {
                Some((name, why)) => Err(Error::invalid(format!("{name}: {why}"))),
                None => Ok(Some(record)),
            }
        };
        self.store.change_record(&checked(queue, key)?, key, check).await
    }

    /// Deletes a key's record.
    pub async fn delete_key_record(&self, queue: &str, key: &str) -> Result<()> {
        self.store.change_record(&checked(queue, key)?, key, |_| Ok(None)).await
    }
}
