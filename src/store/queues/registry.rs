//! The set of queues that a worker or an operator has touched.

use crate::error::{ErrorKind, Result};
use crate::job::name::Queue;
use crate::store::connection::Store;

impl Store {
    pub async fn register(&self, queue: &Queue) -> Result<()> {
        let key = self.keys.global("queues");
        match self.query::<()>(redis::cmd("SADD").arg(&key).arg(queue.as_str()), &key).await {
            // A full Redis must not keep a worker from starting. It is tried again later.
            Err(error) if error.kind() == ErrorKind::Full => Ok(()),
            other => other,
        }
    }

    pub async fn unregister(&self, queue: &Queue) -> Result<()> {
        let key = self.keys.global("queues");
        self.query(redis::cmd("SREM").arg(&key).arg(queue.as_str()), &key).await
    }

    pub async fn queues(&self) -> Result<Vec<Queue>> {
        let key = self.keys.global("queues");
        let mut names: Vec<String> = self.query(redis::cmd("SMEMBERS").arg(&key), &key).await?;
        names.sort_unstable();
        Ok(names.iter().filter_map(|name| Queue::new(name).ok()).collect())
    }
}
