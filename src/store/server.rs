//! Checks on the server itself, and on what it holds under a queue's name.

use super::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::job::name::Queue;

impl Store {
    /// Fails if Redis cannot be reached, refuses the password, or is too old for the scripts.
    pub async fn check_server(&self) -> Result<()> {
        self.query::<String>(&redis::cmd("PING"), "").await?;
        // Managed servers may bar INFO, and are then given the benefit of the doubt.
        let info =
            self.query::<String>(redis::cmd("INFO").arg("server"), "").await.unwrap_or_default();
        let version =
            info.lines().find_map(|line| line.strip_prefix("redis_version:")).unwrap_or("7");
        if version
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok())
            .is_some_and(|major| major < 7)
        {
            let message = format!(
                "Redis at {} is version {version}, and Ackline needs 7.0 or later",
                self.address()
            );
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        Ok(())
    }

    /// Fails if something other than a stream is in the place of one of the queue's streams.
    pub async fn check_queue(&self, queue: &Queue) -> Result<()> {
        for key in [self.keys.stream(queue), self.keys.of(queue, "dead")] {
            let kind: String = self.query(redis::cmd("TYPE").arg(&key), &key).await?;
            if kind != "stream" && kind != "none" {
                let message = format!(
                    "the key {key} holds a {kind}, and Ackline needs a stream there. Jobs are added \
                     with XADD. Rename that key, or use another queue name"
                );
                return Err(Error::new(ErrorKind::Incompatible, message));
            }
        }
        Ok(())
    }

    /// Replaces a vague error about a key's type with one that names the key and its type.
    pub async fn diagnose<T>(&self, queue: &Queue, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Incompatible) {
            self.check_queue(queue).await?;
        }
        result
    }

    /// Whether Redis is over `maxmemory`. A script without flags is refused then, and needs no
    /// right that INFO does.
    pub async fn is_memory_full(&self, queue: &Queue) -> Result<bool> {
        let key = self.keys.stream(queue);
        match self
            .query::<u8>(redis::cmd("EVAL").arg("#!lua\nreturn 0").arg(1).arg(&key), &key)
            .await
        {
            Err(error) if error.kind() == ErrorKind::Full => Ok(true),
            other => other.map(|_| false),
        }
    }
}
