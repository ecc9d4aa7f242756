//! Sends the single jobs of many requests to Redis in one call. No job waits for others: a call takes
//! those that arrived during the one before.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use crate::Enqueued;
use crate::client::{Client, first_batch};
use crate::error::{Error, Result};
use crate::job::entry::Field;
use crate::job::name::Queue;
use crate::store::jobs::enqueue::Added;

type Caller = oneshot::Sender<Result<Enqueued>>;
/// A queue is in the map for as long as a task is sending its jobs.
type Pending = HashMap<Queue, Vec<(Vec<Field>, Caller)>>;

#[derive(Clone)]
pub(super) struct Combiner(Arc<(Client, Mutex<Pending>)>);

impl Combiner {
    pub fn new(client: Client) -> Self {
        Self(Arc::new((client, Mutex::default())))
    }

    pub async fn add(&self, queue: &Queue, job: Vec<Field>) -> Result<Enqueued> {
        let (caller, answer) = oneshot::channel();
        {
            let mut pending = self.pending();
            if let Some(jobs) = pending.get_mut(queue) {
                jobs.push((job, caller));
            } else {
                pending.insert(queue.clone(), vec![(job, caller)]);
                tokio::spawn(self.clone().send(queue.clone()));
            }
        }
        answer.await.unwrap_or_else(|_| Err(Error::other("an enqueue was dropped")))
    }

    async fn send(self, queue: Queue) {
        while let Some((jobs, mut callers)) = self.next(&queue) {
            let all_gone = async {
                for caller in &mut callers {
                    caller.closed().await;
                }
            };
            // Once every caller has been told of a failure, trying on would only surprise them.
            let added = tokio::select! {
                added = self.0.0.add(&queue, &jobs, None) => added,
                () = all_gone => continue,
            };
            match added {
                Ok(Added { jobs: added, conflict }) => {
                    let answers = added.into_iter().map(Ok).chain(conflict.map(Err));
                    let mut rest = jobs.into_iter().zip(callers);
                    answers
                        .zip(&mut rest)
                        .for_each(|(answer, (_, caller))| _ = caller.send(answer));
                    // Those behind a conflict go first in the next call.
                    self.pending().entry(queue.clone()).or_default().splice(..0, rest);
                }
                Err(error) => {
                    callers.into_iter().for_each(|caller| _ = caller.send(Err(error.clone())))
                }
            }
        }
    }

    fn next(&self, queue: &Queue) -> Option<(Vec<Vec<Field>>, Vec<Caller>)> {
        let mut pending = self.pending();
        let waiting = pending.get_mut(queue)?;
        let (mut jobs, mut callers): (Vec<_>, Vec<_>) =
            waiting.drain(..).filter(|(_, caller)| !caller.is_closed()).unzip();
        if jobs.is_empty() {
            pending.remove(queue);
            return None;
        }
        let size = first_batch(&jobs).len();
        waiting.extend(jobs.drain(size..).zip(callers.drain(size..)));
        Some((jobs, callers))
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
