//! A worker's round trip: settle what has ended, and take more.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::settlement::Settlement;
use crate::error::{Error, ErrorKind, Result};
use crate::job::entry::RawEntry;
use crate::job::name::{EntryId, Queue};
use crate::store::connection::Store;
use crate::store::connection::read::{Item, Items, Streams};
use crate::store::fence::Fence;
use crate::store::ids::Duplicates;
use crate::store::retention::prune::Retention;
use crate::store::scripts::call::{Script, script};

// Redis refuses the first at `maxmemory`, which is how a worker finds out.
script!(EXCHANGE, "", "exchange");
script!(EXCHANGE_WHEN_FULL, "allow-oom", "exchange");

/// What is the same in all of a worker's exchanges on one queue.
#[derive(Debug)]
pub(crate) struct Consumer {
    pub name: Arc<str>,
    pub queue: Queue,
    /// All of the worker's queues.
    pub serves: Arc<[Queue]>,
    /// Nothing may start unless Redis holds declared limits.
    pub expects_limits: bool,
    pub max_payload: usize,
    pub keep: Retention,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Request {
    pub epoch: u64,
    pub take: Take,
    pub token: Option<Token>,
    /// Some of what it takes is beyond the worker's free slots.
    pub reads_ahead: bool,
    /// The worker is in the line of idle workers (`wake.lua`).
    pub is_in_line: bool,
    /// The queue shares a limit with others.
    pub is_shared: bool,
}

/// What lets Redis trust a worker with a whole batch (`token.lua`).
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Token {
    /// Of this exchange. Each has the next.
    pub number: u64,
    /// The number of the first exchange that brought any of the jobs that this one settles.
    pub taken_in: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Take {
    #[default]
    Nothing,
    /// Nothing, and the next idle worker moves up.
    LeaveLine,
    /// The script reads, within the queue's limits.
    Fetch(Fetch),
    /// So many entries are read just before the script, which says whether they may start.
    Direct(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Fetch {
    pub want: usize,
    /// So many more, unless the queue has limits or reclaimed jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub ahead: usize,
    /// No more entries are taken once there are this many bytes.
    pub max_bytes: usize,
    /// How many entries to read at a time.
    pub step: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspects: Option<Suspects>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub asks_to_read: bool,
}

/// The suspects that a worker is running (`suspects.lua`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Suspects {
    pub running: usize,
    /// The least of their groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<u32>,
}

impl Take {
    pub fn want(self) -> usize {
        match self {
            Self::Nothing | Self::LeaveLine => 0,
            Self::Fetch(fetch) => fetch.want + fetch.ahead,
            Self::Direct(want) => want,
        }
    }
}

/// A limit, a pause or a hold kept the worker from taking all that it wanted.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "i64")]
pub(crate) enum Gate {
    UntilWoken,
    For(Duration),
}

impl From<i64> for Gate {
    fn from(ms: i64) -> Self {
        ms.try_into().map_or(Self::UntilWoken, |ms| Self::For(Duration::from_millis(ms)))
    }
}

/// All of a reply but its jobs. `exchange.lua` describes it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    pub now: u64,
    /// Entries whose settlement was discarded, because the worker no longer held them.
    pub refused: Vec<EntryId>,
    /// Entries whose failure spent no attempt, because the breaker is open.
    pub excused: Vec<EntryId>,
    /// The id and reason of each job that is dead, because Redis refused its settlement.
    pub failed: Vec<(String, String)>,
    /// The same for steps that a job ended without.
    pub warnings: Vec<(String, String)>,
    /// A message for another queue is waiting for a relay.
    pub has_posted: bool,
    /// When the first of the timers is due that this call has set.
    pub timer_at: Option<u64>,
    /// Set if there is nothing more to take until an entry after this one arrives.
    pub drained_at: Option<EntryId>,
    pub gate: Option<Gate>,
    /// Set if the worker is in the line of idle workers now.
    pub is_watcher: Option<bool>,
    /// The worker may keep what it has read directly.
    pub may_keep: bool,
    /// Its next read may be direct.
    pub may_read: bool,
    /// No limit, pause or throttle applies, so it may read ahead.
    pub is_open: bool,
    /// For a worker that reads ahead: someone waits for a job of the queue.
    pub is_awaited: bool,
    /// For the same: entries of any worker that are not to start any more.
    pub unwanted: Vec<EntryId>,
    /// The cooldown of the queue's breaker in milliseconds, if it has one.
    pub cooldown: Option<u64>,
    pub is_shared: bool,
    /// The handlers that are to start no job, and until when.
    pub throttled_handlers: BTreeMap<String, u64>,
    pub paused_types: BTreeMap<String, u64>,
    pub duplicates: Option<Duplicates>,
}

#[derive(Debug)]
pub(crate) struct Delivered {
    pub fence: Fence,
    /// For a suspect, how many suspects may run together with it.
    pub group: u32,
    /// No worker has had this entry before.
    pub is_new: bool,
    pub entry: RawEntry,
}

#[derive(Serialize)]
struct Input<'a> {
    consumer: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    keep: Retention,
    #[serde(skip_serializing_if = "is_default")]
    epoch: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    settlements: &'a [Columns<'a>],
    #[serde(flatten)]
    fetch: Option<Fetch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_payload: Option<usize>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    serves: &'a [Queue],
    #[serde(skip_serializing_if = "is_default")]
    expects_limits: bool,
    #[serde(skip_serializing_if = "is_default")]
    is_in_line: bool,
    #[serde(skip_serializing_if = "is_default")]
    leaves_line: bool,
    #[serde(skip_serializing_if = "is_default")]
    has_read: bool,
    #[serde(skip_serializing_if = "is_default")]
    reads_ahead: bool,
    #[serde(skip_serializing_if = "is_default")]
    memory_full: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Store {
    pub async fn exchange(
        &self,
        consumer: &Consumer,
        request: &Request,
        settlements: &[Settlement],
    ) -> Result<(Report, Vec<Delivered>)> {
        let script = self.run_exchange(consumer, request, settlements);
        let (report, items) = match request.take {
            Take::Direct(want) => {
                // They share a connection, and `join` sends the read first. So what the script finds
                // to be true of the queue was still true after the read.
                let (read, reply) = join(self.read_directly(consumer, want), script).await;
                (reply?.0, read?)
            }
            _ => script.await?,
        };
        let deliver = |Item { entry, deliveries, group }| Delivered {
            fence: Fence { entry: entry.id, deliveries: deliveries.unwrap_or(1) },
            is_new: deliveries.is_none(),
            group,
            entry,
        };
        Ok((report, items.into_iter().map(deliver).collect()))
    }

    async fn read_directly(&self, consumer: &Consumer, want: usize) -> Result<Vec<Item>> {
        let (key, mut read) = (self.keys.stream(&consumer.queue), redis::cmd("XREADGROUP"));
        read.arg(&["GROUP", "workers", &consumer.name, "COUNT"]).arg(want);
        read.arg(&["STREAMS", &key, ">"]);
        match self.send(&read, &[], &key).await {
            // The next fetch makes the group anew.
            Err(error) if error.code() == Some("NOGROUP") => Ok(Vec::new()),
            reply => Ok(self.decode::<Streams>(reply, &key)?.into_items()),
        }
    }

    async fn run_exchange(
        &self,
        consumer: &Consumer,
        request: &Request,
        settlements: &[Settlement],
    ) -> Result<(Report, Vec<Item>)> {
        let (columns, args) = Columns::of(settlements);
        let fetch = if let Take::Fetch(fetch) = request.take { Some(fetch) } else { None };
        let call = |script: &'static Script, memory_full| {
            let input = Input {
                consumer: &consumer.name,
                keep: consumer.keep,
                epoch: request.epoch,
                settlements: &columns,
                fetch,
                token: request.token,
                max_payload: fetch.map(|_| consumer.max_payload),
                serves: if request.is_shared { &consumer.serves } else { &[] },
                expects_limits: consumer.expects_limits,
                is_in_line: request.is_in_line,
                leaves_line: request.take == Take::LeaveLine,
                has_read: matches!(request.take, Take::Direct(_)),
                reads_ahead: request.reads_ahead,
                memory_full,
            };
            let room = (args.len(), args.iter().map(|arg| arg.len()).sum());
            let mut call = script.call_with_room(self.keys.stream(&consumer.queue), &input, room);
            args.iter().for_each(|arg| _ = call.arg(arg));
            call
        };
        let (report, items): (Vec<u8>, Items) = match call(&EXCHANGE, false).run(self).await {
            Err(error) if error.kind() == ErrorKind::Full => {
                Box::pin(call(&EXCHANGE_WHEN_FULL, true).run(self)).await?
            }
            reply => reply?,
        };
        let unreadable = |error| Error::other(format!("a script's reply cannot be read: {error}"));
        Ok((rmp_serde::from_slice(&report).map_err(unreadable)?, items.0))
    }
}
