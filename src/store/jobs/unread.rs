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

    /// Redis's time, and the entries that `unread.lua` gives.
    pub async fn unread(&self, queue: &Queue, most: usize) -> Result<(u64, Vec<RawEntry>)> {
        let call = UNREAD.call(self.keys.stream(queue), &json!({ "most": most }));
        let (now, items): (u64, Vec<Item>) = call.run(self).await?;
        Ok((now, items.into_iter().map(|item| item.entry).collect()))
    }
}
