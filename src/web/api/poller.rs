//! Watches the state and progress of the jobs that are being followed, with one poll for each queue.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::Status;
use crate::admin::Admin;
use crate::job::name::Queue;

const INTERVAL: Duration = Duration::from_millis(500);

/// A queue is in the map for as long as a task is polling it.
type Watched = HashMap<Queue, HashMap<String, watch::Sender<Option<Status>>>>;

#[derive(Clone)]
pub(super) struct Poller(Arc<(Admin, Mutex<Watched>)>);

impl Poller {
    pub fn new(admin: Admin) -> Self {
        Self(Arc::new((admin, Mutex::default())))
    }

    /// The receiver is told of every poll, also of one that failed or found no unfinished job.
    pub fn watch(&self, queue: &Queue, id: &str) -> watch::Receiver<Option<Status>> {
        let mut watched = self.watched();
        let jobs = watched.entry(queue.clone()).or_insert_with(|| {
            tokio::spawn(self.clone().poll(queue.clone()));
            HashMap::new()
        });
        jobs.entry(id.to_owned()).or_default().subscribe()
    }

    async fn poll(self, queue: Queue) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let Some(jobs) = self.still_watched(&queue) else { return };
            let ids: Vec<&str> = jobs.iter().map(|(id, _)| id.as_str()).collect();
            let mut statuses =
                self.0.0.statuses(queue.as_str(), &ids).await.unwrap_or_default().into_iter();
            jobs.iter().for_each(|(_, job)| _ = job.send_replace(statuses.next().flatten()));
        }
    }

    fn still_watched(&self, queue: &Queue) -> Option<Vec<(String, watch::Sender<Option<Status>>)>> {
        let mut watched = self.watched();
        let jobs = watched.get_mut(queue)?;
        jobs.retain(|_, job| !job.is_closed());
        if jobs.is_empty() {
            watched.remove(queue);
            return None;
        }
        Some(jobs.clone().into_iter().collect())
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
