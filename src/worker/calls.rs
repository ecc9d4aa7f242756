//! A worker's calls to Redis. Each runs as a task, and reports back with a message.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::engine::{PartitionId, Ticket};
use super::inbox::{Exchanged, InboxSender, Message};
use super::settings::Settings;
use crate::job::log::Excerpt;
use crate::job::name::{EntryId, Queue};
use crate::store::Store;
use crate::store::fence::Fence;
use crate::store::workers::exchange::{Consumer, Request, Take};
use crate::store::workers::info::WorkerInfo;
use crate::store::workers::lease::{Beat, Release};
use crate::store::workers::settlement::Settlement;
use crate::upkeep::relay_messages;

pub(super) struct Calls {
    settings: Arc<Settings>,
    consumers: Vec<Arc<Consumer>>,
    exchanges: Store,
    /// Apart from the exchanges, so that no large reply holds up a lease.
    heartbeats: Store,
    inbox_sender: InboxSender,
}

impl Calls {
    /// `exchanges` is the connection for those.
    pub fn new(settings: Arc<Settings>, exchanges: Store, inbox_sender: InboxSender) -> Self {
        let serves: Arc<[Queue]> = settings.queues.iter().map(|(queue, _)| queue.clone()).collect();
        let consumer = |queue: &Queue| {
            Arc::new(Consumer {
                name: settings.owner.name.clone(),
                queue: queue.clone(),
                serves: serves.clone(),
                expects_limits: settings
                    .declarations
                    .iter()
                    .any(|declared| declared.sets_limits_of(queue)),
                max_payload: settings.options.max_payload,
                keep: settings.keep,
            })
        };
        // A dead connection must be noticed, and replaced, well within the lease.
        let timeout =
            (settings.owner.lease / 4).clamp(Duration::from_millis(250), Duration::from_secs(2));
        Self {
            consumers: serves.iter().map(consumer).collect(),
            heartbeats: exchanges.dedicated_or_shared().with_timeout(timeout),
            exchanges,
            settings,
            inbox_sender,
        }
    }

    fn spawn(&self, task: impl Future<Output = Message> + Send + 'static) {
        let inbox_sender = self.inbox_sender.clone();
        tokio::spawn(async move { _ = inbox_sender.send(task.await) });
    }

    pub fn exchange(
        &self,
        ticket: Ticket,
        request: Request,
        settlements: Vec<Settlement>,
        resync: Option<Vec<EntryId>>,
    ) {
        let (link, settings) = (self.exchanges.clone(), self.settings.clone());
        let consumer = self.consumers[ticket.partition].clone();
        self.spawn(async move {
            let call = async {
                if let Some(known) = &resync {
                    let how = Release::Resync(request.epoch);
                    Box::pin(link.release(&consumer.queue, &settings.owner, how, known)).await?;
                }
                link.exchange(&consumer, &request, &settlements).await
            };
            let reply = match call.await {
                failed @ Err(_) => Box::pin(link.diagnose(&consumer.queue, failed)).await,
                reply => reply,
            };
            let (were_resent, was_direct) =
                (resync.is_some(), matches!(request.take, Take::Direct(_)));
            Message::Exchanged(Box::new(Exchanged {
                ticket,
                settlements,
                were_resent,
                was_direct,
                reply,
            }))
        });
    }

    pub fn renew(&self, ticket: Ticket, beat: Beat, report: &WorkerInfo) {
        let (link, settings) = (self.heartbeats.clone(), self.settings.clone());
        let report = serde_json::json!(report).to_string();
        self.spawn(async move {
            let renewal = link
                .renew(&settings.queues[ticket.partition].0, &settings.owner, &beat, &report)
                .await;
            Message::Renewed(ticket, Box::new(renewal))
        });
    }

    /// A failure costs nothing but a delay, since each settlement carries its run's whole log.
    pub fn write_logs(&self, partition: PartitionId, logs: Vec<(Fence, (EntryId, Excerpt))>) {
        if logs.is_empty() {
            return;
        }
        let (link, consumer) = (self.exchanges.clone(), self.consumers[partition].clone());
        tokio::spawn(async move {
            if let Err(error) = link.write_logs(&consumer.queue, &consumer.name, logs).await {
                tracing::debug!("cannot store the logs of running jobs: {error}");
            }
        });
    }

    pub fn survey(&self) {
        let (link, settings) = (self.exchanges.clone(), self.settings.clone());
        self.spawn(async move {
            for (queue, _) in &settings.queues {
                let counts = link.counts(queue).await;
                if !counts.is_ok_and(|counts| counts.waiting + counts.running + counts.due == 0) {
                    return Message::Surveyed(false);
                }
            }
            Message::Surveyed(true)
        });
    }

    /// Hands back whatever Redis still lists under this worker, and removes it from the groups. Gives,
    /// for each partition, whether that worked in time.
    pub async fn leave(&self, deadline: Instant) -> Vec<bool> {
        // The connection for exchanges may be the reason that the time is short.
        let (link, deadline) = (self.exchanges.dedicated_or_shared(), deadline.into());
        let leave = async |(queue, _): &(Queue, _)| {
            let leaving = link.release(queue, &self.settings.owner, Release::Leave, &[]);
            let left = tokio::time::timeout_at(deadline, leaving).await;
            // Whatever is left is carried by the queue's next worker, or by `serve`.
            _ = tokio::time::timeout_at(deadline, relay_messages(&link, queue)).await;
            left.is_ok_and(|released| released.is_ok())
        };
        join_all(self.settings.queues.iter().map(|queue| Box::pin(leave(queue)))).await
    }
}
