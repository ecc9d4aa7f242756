//! The names of keys. Scripts make a queue's other keys from its stream's name.

use std::sync::Arc;

use crate::error::Result;
use crate::job::name::{EntryId, Queue, check_name};

#[derive(Clone, Debug)]
pub(crate) struct Keys {
    prefix: Arc<str>,
}

impl Keys {
    pub(crate) fn new(prefix: &str) -> Result<Self> {
        prefix.split(':').try_for_each(|part| check_name("key prefix", part))?;
        Ok(Self { prefix: prefix.into() })
    }

    pub(crate) fn stream(&self, queue: &Queue) -> String {
        format!("{}:{{{queue}}}", self.prefix)
    }

    pub(crate) fn of(&self, queue: &Queue, name: &str) -> String {
        format!("{}:{name}", self.stream(queue))
    }

    pub(crate) fn global(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    /// The queue whose stream this is.
    pub(crate) fn queue_of(&self, key: &str) -> Option<Queue> {
        Queue::new(key.strip_prefix(&*self.prefix)?.strip_prefix(":{")?.strip_suffix('}')?).ok()
    }

    /// A pattern for the keys that hold the prefix, in any letter case, before a colon or a brace.
    pub(crate) fn nearly_ours(&self) -> String {
        let either_case = |letter: char| {
            format!("[\\{}\\{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase())
        };
        format!("*{}[:{{]*", self.prefix.chars().map(either_case).collect::<String>())
    }

    /// Whether it is one of the streams that Ackline keeps beside a queue's, under any prefix.
    pub(crate) fn is_private_stream(&self, key: &str) -> bool {
        let name = key.split_once("}:").and_then(|(_, rest)| rest.split(':').next());
        matches!(
            name,
            Some("dead" | "wake" | "reply" | "outgoing" | "outbox" | "bridge" | "receipts")
        )
    }

    /// The same for all of a job's attempts, and different for every other job.
    pub(crate) fn idempotency_key(&self, queue: &Queue, origin: EntryId) -> String {
        format!("{}:{queue}:{origin}", self.prefix)
    }
}
