//! Looking at the entries that no worker has read yet.

use serde_json::json;

use crate::error::Result;
use crate::job::entry::RawEntry;
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::connection::read::Item;
use crate::store::scripts::call::script;

script!(UNREAD, "no-writes", "unread");

impl Store {
    pub async fn is_stream_empty(&self, queue: &Queue) -> Result<bool> {
        let key = self.keys.stream(queue);
        Ok(self.query::<u64>(redis::cmd("XLEN").arg(&key), &key).await? == 0)
    }

    /// Redis's time, and the entries that `unread.lua` gives, each with whether its key would hold it.
    pub async fn unread(&self, queue: &Queue, most: usize) -> Result<(u64, Vec<(RawEntry, bool)>)> {
        let call = UNREAD.call(self.keys.stream(queue), &json!({ "most": most }));
        let (now, items, held): (u64, Vec<Item>, Vec<usize>) = call.run(self).await?;
        Ok((
            now,
            items
                .into_iter()
                .enumerate()
                .map(|(at, item)| (item.entry, held.contains(&at)))
                .collect(),
        ))
    }
}
