//! Wakes an idle worker when there may be work.
//!
//! The reads here consume nothing. A blocked XREADGROUP would obey no limit or pause, and could take
//! jobs for a worker that is leaving.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::engine::{Interest, PartitionId};
use super::inbox::{InboxSender, Message};
use super::settings::Settings;
use crate::error::Result;
use crate::job::name::EntryId;
use crate::store::Store;
use crate::store::workers::watch::{Noticed, Signal, Watched};
use crate::upkeep::RetryBackoff;

/// On one server, the queues are divided among at most so many blocking reads, of at least so many.
const SERVER_READS: (usize, usize) = (4, 32);
/// With shards, a read can wait on only one queue. Queues beyond so many are polled.
const CLUSTER_READS: usize = 16;
const POLL_GAP: Duration = Duration::from_millis(100);
/// After waking the engine, a read waits this long for the interest that follows, since a blocked read
/// takes a command to interrupt.
const ANSWER_WAIT: Duration = Duration::from_millis(5);

type Interests = mpsc::UnboundedSender<(PartitionId, Interest)>;

/// Its tasks end when it is dropped.
pub(super) struct Watchers {
    /// For each partition, the way to its task.
    tasks: Vec<Interests>,
    _running: JoinSet<()>,
}

impl Watchers {
    /// `commands` is a connection that never blocks.
    pub fn start(settings: &Arc<Settings>, commands: &Store, inbox_sender: &InboxSender) -> Self {
        let count = settings.queues.len();
        let (size, blocking) = match settings.store.is_sharded() {
            true => (1, count.min(CLUSTER_READS)),
            false => (count.div_ceil(SERVER_READS.0).max(SERVER_READS.1), count),
        };
        let groups =
            (0..blocking).step_by(size).map(|first| (first..count.min(first + size), true));
        let (mut tasks, mut running) = (Vec::new(), JoinSet::new());
        for (partitions, blocks) in groups.chain([(blocking..count, false)]) {
            let (sender, interests) = mpsc::unbounded_channel();
            tasks.extend(partitions.clone().map(|_| sender.clone()));
            let watcher = Watcher {
                link: settings.store.dedicated_up_to(settings.max_reply()),
                commands: commands.clone(),
                settings: settings.clone(),
                inbox_sender: inbox_sender.clone(),
                armed: BTreeMap::new(),
                seen: BTreeMap::new(),
                partitions,
                interests,
            };
            running.spawn(watcher.run(blocks));
        }
        Self { tasks, _running: running }
    }

    pub fn set(&self, partition: PartitionId, interest: Interest) {
        _ = self.tasks[partition].send((partition, interest));
    }
}

/// One stream that is watched.
type Subject = (PartitionId, Signal);

struct Watcher {
    settings: Arc<Settings>,
    link: Store,
    commands: Store,
    inbox_sender: InboxSender,
    partitions: Range<PartitionId>,
    interests: mpsc::UnboundedReceiver<(PartitionId, Interest)>,
    armed: BTreeMap<PartitionId, Interest>,
    /// The last entry that is known of each stream.
    seen: BTreeMap<Subject, EntryId>,
}

fn signals(interest: Interest) -> &'static [Signal] {
    match interest {
        Interest::Nothing => &[],
        Interest::Turn => &[Signal::Turn],
        Interest::Wake => &[Signal::Turn, Signal::Wake],
        Interest::JobsAfter(_) => &[Signal::Turn, Signal::Wake, Signal::Job],
    }
}

impl Watcher {
    async fn run(mut self, blocks: bool) {
        let mut backoff = RetryBackoff::new("");
        loop {
            while let Ok(interest) = self.interests.try_recv() {
                self.arm(interest);
            }
            if self.armed.is_empty() {
                let Some(interest) = self.interests.recv().await else { return };
                self.arm(interest);
            } else if !blocks {
                self.poll().await;
                sleep(POLL_GAP.max(Duration::from_millis(self.partitions.len() as u64))).await;
            } else if self.block().await.is_ok() {
                backoff.succeeded();
            } else {
                // The fault may be one queue's.
                self.poll().await;
                sleep(backoff.delay().min(POLL_GAP * 2)).await;
            }
        }
    }

    fn arm(&mut self, (partition, interest): (PartitionId, Interest)) {
        if let Interest::JobsAfter(after) = interest {
            self.seen.insert((partition, Signal::Job), after);
        }
        match interest {
            Interest::Nothing => self.armed.remove(&partition),
            _ => self.armed.insert(partition, interest),
        };
    }

    fn subjects_of(&self, partition: PartitionId) -> impl Iterator<Item = Subject> + use<> {
        let interest = self.armed.get(&partition).copied().unwrap_or_default();
        signals(interest).iter().map(move |signal| (partition, *signal))
    }

    fn read(
        &self,
        subjects: &[Subject],
        blocks: bool,
    ) -> impl Future<Output = Result<Vec<Noticed>>> + use<> {
        let (link, settings) = (self.link.clone(), self.settings.clone());
        let known =
            |subject: &Subject| (*subject, self.seen.get(subject).copied().unwrap_or_default());
        let known: Vec<_> = subjects.iter().map(known).collect();
        async move {
            let watched = |((partition, signal), after): (Subject, _)| Watched {
                queue: &settings.queues[partition].0,
                signal,
                after,
            };
            link.watch(
                &settings.owner.name,
                &known.into_iter().map(watched).collect::<Vec<_>>(),
                blocks,
            )
            .await
        }
    }

    /// One blocking read of all that is armed.
    async fn block(&mut self) -> Result<()> {
        let subjects: Vec<Subject> =
            self.armed.keys().flat_map(|partition| self.subjects_of(*partition)).collect();
        let (mut read, mut is_interrupted) = (std::pin::pin!(self.read(&subjects, true)), false);
        let noticed = loop {
            let (partition, interest) = tokio::select! {
                noticed = &mut read => break noticed?,
                Some(interest) = self.interests.recv() => interest,
            };
            self.arm((partition, interest));
            let is_wider = self
                .subjects_of(partition)
                .any(|subject| subjects.binary_search(&subject).is_err());
            if is_wider && !std::mem::replace(&mut is_interrupted, true) {
                let queue = &self.settings.queues[subjects[0].0].0;
                // At `maxmemory` this is refused. The read is then dropped, with its connection.
                self.commands.interrupt_watch(&self.settings.owner.name, queue).await?;
            }
        };
        if self.wake(&subjects, noticed) && !self.armed.is_empty() {
            let answer = timeout(ANSWER_WAIT, self.interests.recv()).await;
            answer.into_iter().flatten().for_each(|interest| self.arm(interest));
        }
        Ok(())
    }

    /// Looks at each armed partition by itself.
    async fn poll(&mut self) {
        let all: Vec<Vec<Subject>> =
            self.armed.keys().map(|partition| self.subjects_of(*partition).collect()).collect();
        for (subjects, noticed) in
            all.iter().zip(join_all(all.iter().map(|subjects| self.read(subjects, false))).await)
        {
            match noticed {
                Ok(noticed) => _ = self.wake(subjects, noticed),
                // An exchange reports what is wrong, or takes an entry that is too large to read here.
                Err(_) => self.wake_partition(subjects[0].0),
            }
        }
    }

    /// Gives whether the engine was woken.
    fn wake(&mut self, subjects: &[Subject], noticed: Vec<Noticed>) -> bool {
        let armed = self.armed.len();
        for Noticed { index, entry, is_interruption, drained_at } in noticed {
            let subject = subjects[index];
            let before = self.seen.insert(subject, entry);
            if subject.1 == Signal::Job && before >= Some(entry) {
                // It was taken while the read was on its way.
                self.seen.extend(before.map(|before| (subject, before)));
            } else if !is_interruption
                && self.subjects_of(subject.0).any(|wanted| wanted == subject)
            {
                self.armed.remove(&subject.0);
                _ = self.inbox_sender.send(match drained_at {
                    Some(after) => Message::Promoted(subject.0, after),
                    None => Message::Woken(subject.0),
                });
            }
        }
        self.armed.len() < armed
    }

    fn wake_partition(&mut self, partition: PartitionId) {
        self.armed.remove(&partition);
        _ = self.inbox_sender.send(Message::Woken(partition));
    }
}
