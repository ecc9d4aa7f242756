//! Going through Redis's keys: for queues that only producers know of, for streams that were meant
//! to be queues, and to delete a prefix.

use crate::error::Result;
use crate::job::name::Queue;
use crate::store::connection::Replies;
use crate::store::connection::Store;

#[derive(Debug, Default)]
pub(crate) struct Sighting {
    pub queues: Vec<Queue>,
    /// Streams with nearly a queue's name that nobody reads, each with its length.
    pub near_misses: Vec<(String, u64)>,
    /// It looks for lists instead of streams, and so finds the queues that are broken.
    lists: bool,
    /// The cluster's nodes that this pass has yet to finish.
    nodes: Vec<String>,
    cursor: u64,
}

impl Sighting {
    pub fn of_lists() -> Self {
        Self { lists: true, ..Self::default() }
    }
}

impl Store {
    /// Looks at one page of the keys, and gives whether the pass has more.
    pub async fn sight(&self, seen: &mut Sighting) -> Result<bool> {
        if seen.nodes.is_empty() && self.is_cluster() {
            seen.nodes = self.cluster_primaries().await?;
        }
        let mut scan = redis::cmd("SCAN");
        scan.arg(seen.cursor)
            .arg("MATCH")
            .arg(self.keys.nearly_ours())
            .arg("COUNT")
            .arg(1000)
            .arg("TYPE")
            .arg(if seen.lists { "list" } else { "stream" });
        let page = self.scan_page(seen.nodes.last(), &scan).await;
        // After a failure the pass starts again, since a node may have been replaced.
        let (next, keys): (u64, Vec<Vec<u8>>) = self
            .decode(page, "")
            .inspect_err(|_| *seen = Sighting { lists: seen.lists, ..Sighting::default() })?;
        for key in keys.into_iter().filter_map(|key| String::from_utf8(key).ok()) {
            if let Some(queue) = self.keys.queue_of(&key) {
                seen.queues.push(queue);
            } else if !seen.lists
                && !self.keys.is_private_stream(&key)
                && let Some(length @ 1..) = self.length_if_unread(&key).await?
            {
                seen.near_misses.push((key, length));
            }
        }
        seen.cursor = next;
        if next == 0 {
            seen.nodes.pop();
        }
        Ok(next != 0 || !seen.nodes.is_empty())
    }

    /// Deletes every key under the prefix. On a cluster, they must all be of one queue or of none.
    #[cfg(feature = "cli")]
    pub async fn erase(&self) -> Result<()> {
        let nodes = self.cluster_primaries().await?;
        for node in nodes.iter().map(Some).chain(nodes.is_empty().then_some(None)) {
            let mut cursor = None;
            while cursor != Some(0) {
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor.unwrap_or(0))
                    .arg("MATCH")
                    .arg(self.keys.global("*"))
                    .arg("COUNT")
                    .arg(1000);
                let (next, keys): (u64, Vec<String>) =
                    self.decode(self.scan_page(node, &scan).await, "")?;
                let (of_queue, global): (Vec<_>, Vec<_>) =
                    keys.into_iter().partition(|key| key.contains('{'));
                for together in of_queue.chunks(1000).chain(global.chunks(1)) {
                    self.query::<()>(redis::cmd("DEL").arg(together), &together[0]).await?;
                }
                cursor = Some(next);
            }
        }
        Ok(())
    }

    async fn scan_page(
        &self,
        host: Option<&String>,
        scan: &redis::Cmd,
    ) -> redis::RedisResult<Replies> {
        match host {
            Some(host) => self.send_to(&self.router.node(host)?, scan, &[]).await,
            None => self.send(scan, &[], "").await,
        }
    }

    /// A stream with a consumer group belongs to someone, such as an Ackline with another prefix.
    async fn length_if_unread(&self, key: &str) -> Result<Option<u64>> {
        match self.query::<Vec<redis::Value>>(redis::cmd("XINFO").arg("GROUPS").arg(key), key).await
        {
            Ok(groups) if groups.is_empty() => self.query(redis::cmd("XLEN").arg(key), key).await,
            Err(error) if error.is_transient() => Err(error),
            _ => Ok(None),
        }
    }
}
