//! Looking at many idle queues in a few commands.

use crate::error::Result;
use crate::job::name::Queue;
use crate::store::connection::Store;
use crate::store::connection::read::Streams;

/// What shows that a queue is no longer idle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sign {
    Entries,
    Timers,
    Schedules,
}

impl Store {
    /// The indices of the queues that show a sign. They must be on one shard.
    pub async fn showing(&self, sign: Sign, queues: &[&Queue]) -> Result<Vec<usize>> {
        let key = |queue: &&Queue| match sign {
            Sign::Entries => self.keys.stream(queue),
            Sign::Timers => self.keys.of(queue, "timers"),
            Sign::Schedules => self.keys.of(queue, "schedules:next"),
        };
        let keys: Vec<String> = queues.iter().map(key).collect();
        if sign == Sign::Entries {
            let mut read = redis::cmd("XREAD");
            read.arg(&["COUNT", "1", "STREAMS"]).arg(&keys).arg(vec!["0"; keys.len()]);
            let Streams(found) = self.query(&read, &keys[0]).await?;
            return Ok(found
                .iter()
                .filter_map(|it| keys.iter().position(|key| *key == it.0))
                .collect());
        }
        // EXISTS only counts, so a range with any is halved until each is found.
        let (mut ranges, mut found) = (Vec::from_iter(Some(0..keys.len())), Vec::new());
        while let Some(range) = ranges.pop() {
            let (some, middle) = (&keys[range.clone()], range.start.midpoint(range.end));
            match self.query::<usize>(redis::cmd("EXISTS").arg(some), &some[0]).await? {
                0 => {}
                count if count == some.len() => found.extend(range),
                _ => ranges.extend([range.start..middle, middle..range.end]),
            }
        }
        Ok(found)
    }
}
