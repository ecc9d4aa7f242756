//! A worker's hold on its jobs: renewing it, writing under it, and letting go.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Store;
use super::script::script;
use super::workers::WorkerInfo;
use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::job::time::millis;
use crate::job::verdict::Stop;

script!(RENEW, "allow-oom", "renew", ["tools", "fence", "pulse"]);
script!(RELEASE, "allow-oom", "release", ["tools", "fence", "flow", "offer"]);
script!(NOTE, "allow-oom", "note", ["tools", "fence"]);

const RENEW_BATCH: usize = 1000;

/// With the consumer's name, the proof that a worker holds a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fence {
    pub entry: EntryId,
    pub deliveries: u32,
}

impl Fence {
    /// Only the reclaimer raises the delivery count.
    pub fn crashes(self) -> u32 {
        self.deliveries.saturating_sub(1)
    }
}

/// A worker, as Redis knows it.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub name: Arc<str>,
    pub lease: Duration,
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
}

impl Note {
    fn field(self, origin: EntryId) -> String {
        match self {
            Self::Progress => format!("progress:{origin}"),
            Self::Checkpoint => format!("checkpoint:{origin}"),
        }
    }
}

impl Store {
    /// Renews leases, and gives the jobs that have to stop.
    pub async fn renew(
        &self,
        queue: &Queue,
        owner: &Owner,
        mut held: Vec<Fence>,
        report: &WorkerInfo,
    ) -> Result<Vec<(Fence, Stop)>> {
        held.sort_unstable();
        let input = json!({ "consumer": &*owner.name, "lease": millis(owner.lease), "report": json!(report).to_string() });
        let mut stops = Vec::new();
        // A worker with no jobs still has to say that it is alive.
        for batch in held.chunks(RENEW_BATCH).chain(held.is_empty().then_some(&[][..])) {
            let mut call = RENEW.call(self.keys.stream(queue), &input);
            for fence in batch {
                call.arg(fence.entry).arg(fence.deliveries);
            }
            let (lost, cancelled): (HashSet<EntryId>, HashSet<EntryId>) = call.run(self).await?;
            for (entries, why) in [(lost, Stop::Lost), (cancelled, Stop::Cancelled)] {
                stops.extend(
                    batch
                        .iter()
                        .filter(|fence| entries.contains(&fence.entry))
                        .map(|fence| (*fence, why)),
                );
            }
        }
        Ok(stops)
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
        });
        RELEASE.call(self.keys.stream(queue), &input).arg(keep).run(self).await
    }

    /// Writes a note, or deletes it. Gives false if the job is no longer held.
    pub async fn write_note(
        &self,
        queue: &Queue,
        (consumer, fence): (&str, Fence),
        (note, origin): (Note, EntryId),
        value: Option<&[u8]>,
    ) -> Result<bool> {
        let input = json!({
            "consumer": consumer,
            "entry": fence.entry.to_string(),
            "deliveries": fence.deliveries,
            "field": note.field(origin),
        });
        let reply: String = NOTE.call(self.keys.stream(queue), &input).arg(value).run(self).await?;
        Ok(reply == "saved")
    }

    pub async fn read_checkpoint(&self, queue: &Queue, origin: EntryId) -> Result<Option<Vec<u8>>> {
        let key = self.keys.of(queue, "notes");
        self.query(redis::cmd("HGET").arg(&key).arg(Note::Checkpoint.field(origin)), &key).await
    }
}
