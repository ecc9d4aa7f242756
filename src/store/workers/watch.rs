//! What an idle worker waits on. `wake.lua` says who waits on what.

use crate::error::Result;
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::connection::read::BLOCK;
use crate::store::connection::read::Streams;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Signal {
    /// The worker has become the queue's watcher.
    Turn,
    /// There is work that no XADD announces.
    Wake,
    /// The queue's own stream.
    Job,
}

/// A stream to read, and the last of its entries that is known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Watched<'a> {
    pub queue: &'a Queue,
    pub signal: Signal,
    pub after: EntryId,
}

/// A new entry on the stream with this index in what was watched.
pub(crate) struct Noticed {
    pub index: usize,
    pub entry: EntryId,
    /// It came from [`Store::interrupt_watch`].
    pub is_interruption: bool,
    /// For a [`Signal::Turn`]: up to this entry, there is nothing to take.
    pub drained_at: Option<EntryId>,
}

impl Store {
    fn signal_key(&self, worker: &str, queue: &Queue, signal: Signal) -> String {
        match signal {
            Signal::Turn => self.keys.of(queue, &format!("wake:{worker}")),
            Signal::Wake => self.keys.of(queue, "wake"),
            Signal::Job => self.keys.stream(queue),
        }
    }

    /// Looks for new entries, and if `blocks` waits a while for one. It consumes nothing. On a cluster,
    /// all must be of one queue.
    pub async fn watch(
        &self,
        worker: &str,
        streams: &[Watched<'_>],
        blocks: bool,
    ) -> Result<Vec<Noticed>> {
        let keys: Vec<String> =
            streams.iter().map(|each| self.signal_key(worker, each.queue, each.signal)).collect();
        let mut read = redis::cmd("XREAD");
        read.arg("COUNT").arg(1).arg(blocks.then_some(("BLOCK", BLOCK.as_millis() as u64)));
        read.arg("STREAMS").arg(&keys);
        streams.iter().for_each(|each| _ = read.arg(each.after));
        let found: Streams = self.query(&read, &keys[0]).await?;
        let notice = |(key, items): &(String, Vec<crate::store::connection::read::Item>)| {
            let (index, entry) =
                (keys.iter().position(|known| known == key)?, &items.last()?.entry);
            let is_interruption =
                streams[index].signal == Signal::Turn && entry.get("wake").is_none();
            let is_turn = streams[index].signal == Signal::Turn;
            let drained_at = entry.get("wake").filter(|_| is_turn).and_then(EntryId::parse);
            Some(Noticed { index, entry: entry.id, is_interruption, drained_at })
        };
        Ok(found.0.iter().filter_map(notice).collect())
    }

    /// Ends a blocked [`Store::watch`] of this queue's [`Signal::Turn`].
    pub async fn interrupt_watch(&self, worker: &str, queue: &Queue) -> Result<()> {
        let key = self.signal_key(worker, queue, Signal::Turn);
        let (mut add, mut expire) = (redis::cmd("XADD"), redis::cmd("PEXPIRE"));
        // A call that is still unread stays first.
        add.arg(&key).arg(&["MAXLEN", "8", "*", "interrupt", "1"]);
        expire.arg(&key).arg(60_000);
        self.decode(self.send(&add, &[expire], &key).await, &key)
    }
}
