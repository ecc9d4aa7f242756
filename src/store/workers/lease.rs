//! A worker's hold on its jobs: renewing it, writing under it, and letting go.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;

use crate::error::Result;
use crate::format::time::millis;
use crate::job::log::Excerpt;
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::fence::Fence;
use crate::store::scripts::call::script;

script!(RENEW, "allow-oom", "renew");
script!(RELEASE, "allow-oom", "release");
script!(NOTE, "allow-oom", "note");
script!(WRITE_LOGS, "", "write_logs");

const RENEW_BATCH: usize = 1000;

/// A worker, as Redis knows it.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub name: Arc<str>,
    pub lease: Duration,
}

/// A worker's heartbeat on one queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Beat {
    pub fences: Vec<Fence>,
    /// It has a free slot.
    pub has_room: bool,
    pub is_in_line: bool,
    /// It has run a job since its last heartbeat.
    pub has_run: bool,
    /// How much later the next heartbeat may come, if the stream is empty.
    pub rest: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Renewal {
    /// Those of the heartbeat's entries that the worker no longer holds.
    pub lost: Vec<EntryId>,
    /// Running entries that have been cancelled, whoever holds them.
    pub cancelled: Vec<EntryId>,
    /// Jobs are waiting, and the worker has room for them.
    pub has_waiting: bool,
    pub is_watcher: bool,
    /// The stream has no entry.
    pub is_empty: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Release {
    /// Refuse exchanges from before this epoch.
    Resync(u64),
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Note {
    Progress,
    Checkpoint,
    /// Names the run of a job with `at_most_once` that has started. Only that run can write it again.
    Started,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Noted {
    Saved,
    /// Another run has noted its start.
    Taken,
    /// The worker no longer holds the job.
    Lost,
}

impl Note {
    fn field(self, origin: EntryId) -> String {
        match self {
            Self::Progress => format!("progress:{origin}"),
            Self::Checkpoint => format!("checkpoint:{origin}"),
            Self::Started => format!("started:{origin}"),
        }
    }
}

impl Store {
    /// `roster.lua` describes the key.
    pub async fn renew_presence(&self, owner: &Owner) -> Result<()> {
        let key = self.keys.global(&format!("alive:{}", owner.name));
        let lease = millis(owner.lease);
        // A full Redis refuses SET, but not this.
        if self.query(redis::cmd("PEXPIRE").arg(&key).arg(lease), &key).await? {
            return Ok(());
        }
        self.query(redis::cmd("SET").arg(&key).arg((1, "PX", lease)), &key).await
    }

    /// Renews leases, and says that the worker is alive. `report` is a `WorkerInfo` as JSON.
    pub async fn renew(
        &self,
        queue: &Queue,
        owner: &Owner,
        beat: &Beat,
        report: &str,
    ) -> Result<Renewal> {
        let mut held = beat.fences.clone();
        held.sort_unstable();
        // A worker with no jobs still has to say that it is alive.
        let batches = held.chunks(RENEW_BATCH).chain(held.is_empty().then_some(&[][..]));
        let renew = |batch: &[Fence]| {
            let (entries, deliveries): (Vec<_>, Vec<_>) =
                batch.iter().map(|fence| (fence.entry, fence.deliveries)).unzip();
            let input = json!({
                "consumer": &*owner.name,
                "lease": millis(owner.lease),
                "report": report,
                "has_room": beat.has_room,
                "is_in_line": beat.is_in_line,
                "has_run": beat.has_run,
                "rest": millis(beat.rest),
                "entries": entries,
                "deliveries": deliveries,
            });
            let call = RENEW.call(self.keys.stream(queue), &input);
            async move { call.run::<(Vec<EntryId>, Vec<EntryId>, bool, bool, bool)>(self).await }
        };
        let mut renewal = Renewal::default();
        for (lost, cancelled, has_waiting, is_watcher, is_empty) in
            try_join_all(batches.map(renew)).await?
        {
            renewal.lost.extend(lost);
            renewal = Renewal { cancelled, has_waiting, is_watcher, is_empty, ..renewal };
        }
        Ok(renewal)
    }

    /// Hands back every job that Redis lists under `owner`, except those in `keep`.
    pub async fn release(
        &self,
        queue: &Queue,
        owner: &Owner,
        how: Release,
        keep: &[EntryId],
    ) -> Result<u64> {
        let input = json!({
            "consumer": &*owner.name,
            "lease": millis(owner.lease),
            "epoch": if let Release::Resync(epoch) = how { epoch } else { 0 },
            "leaving": matches!(how, Release::Leave),
            "known": keep,
        });
        RELEASE.call(self.keys.stream(queue), &input).run(self).await
    }

    /// Writes a note, or deletes it. Gives false if the job is no longer held.
    pub async fn write_note(
        &self,
        queue: &Queue,
        (consumer, fence): (&str, Fence),
        (note, origin): (Note, EntryId),
        value: Option<&[u8]>,
    ) -> Result<Noted> {
        let input = json!({
            "consumer": consumer,
            "entry": fence.entry.to_string(),
            "deliveries": fence.deliveries,
            "origin": origin,
            "field": note.field(origin),
        });
        let reply: String = NOTE.call(self.keys.stream(queue), &input).arg(value).run(self).await?;
        Ok(match reply.as_str() {
            "saved" => Noted::Saved,
            "taken" => Noted::Taken,
            _ => Noted::Lost,
        })
    }

    /// Stores what some running jobs have logged so far. Each comes with its origin.
    pub async fn write_logs(
        &self,
        queue: &Queue,
        consumer: &str,
        mut runs: Vec<(Fence, (EntryId, Excerpt))>,
    ) -> Result<()> {
        runs.sort_unstable_by_key(|(fence, _)| *fence);
        let (entries, deliveries, logs): (Vec<_>, Vec<_>, Vec<_>) =
            runs.into_iter().map(|(fence, log)| (fence.entry, fence.deliveries, log)).collect();
        let input = json!({ "consumer": consumer, "entries": entries, "deliveries": deliveries, "logs": logs });
        WRITE_LOGS.call(self.keys.stream(queue), &input).run(self).await
    }

    pub async fn read_checkpoint(&self, queue: &Queue, origin: EntryId) -> Result<Option<Vec<u8>>> {
        let key = self.keys.of(queue, "notes");
        self.query(redis::cmd("HGET").arg(&key).arg(Note::Checkpoint.field(origin)), &key).await
    }
}
