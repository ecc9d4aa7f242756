//! Keeps idle queues cheap for a process that has many. Their services rest, for longer the more queues there
//! are, and one lookout watches them all for a sign of work.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::job::name::Queue;
use crate::store::Store;
use crate::store::queues::signs::Sign;

/// With no more queues than this, nothing rests.
const FEW_QUEUES: usize = 16;
const REST_PER_QUEUE: Duration = Duration::from_millis(750);
/// How many queues one command looks at. A read copies an entry from each that has any.
const PAGE: usize = 250;
const MAX_REPLY: usize = 16 << 20;

/// Who rests on a queue, until which sign, and how to wake them.
type Resting = BTreeMap<&'static str, (Option<Sign>, Box<dyn FnOnce() + Send>)>;

#[derive(Clone)]
pub(crate) struct Lookout {
    link: Store,
    pub(super) tick: Duration,
    resting: Arc<Mutex<BTreeMap<Queue, Resting>>>,
}

impl Lookout {
    pub(super) fn new(store: &Store, tick: Duration) -> Self {
        Self { link: store.dedicated_up_to(MAX_REPLY), tick, resting: Arc::default() }
    }

    fn queues(&self) -> MutexGuard<'_, BTreeMap<Queue, Resting>> {
        self.resting.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Gives how many queues it has had before.
    pub(super) fn add(&self, queue: &Queue) -> usize {
        let mut queues = self.queues();
        queues.entry(queue.clone()).or_default();
        queues.len() - 1
    }

    #[cfg(feature = "cli")]
    pub(super) fn remove(&self, queue: &Queue) {
        self.queues().remove(queue);
    }

    /// For how long an idle queue is left alone. One command cannot look at the queues of several shards.
    pub fn rest(&self) -> Option<Duration> {
        let count = self.queues().len();
        (count > FEW_QUEUES && !self.link.may_be_sharded()).then(|| REST_PER_QUEUE * count as u32)
    }

    /// Calls `wake` once, at the sign or when the queue is roused. It replaces what `who` has asked for before.
    pub fn watch(
        &self,
        queue: &Queue,
        who: &'static str,
        sign: Option<Sign>,
        wake: impl FnOnce() + Send + 'static,
    ) {
        if let Some(resting) = self.queues().get_mut(queue) {
            resting.insert(who, (sign, Box::new(wake)));
        }
    }

    /// The queue has had a job.
    pub fn rouse(&self, queue: &Queue) {
        self.wake(queue, |_| true);
    }

    fn wake(&self, queue: &Queue, is_meant: impl Fn(Option<Sign>) -> bool) {
        if let Some(resting) = self.queues().get_mut(queue) {
            resting
                .extract_if(.., |_, (sign, _)| is_meant(*sign))
                .for_each(|(_, (_, wake))| wake());
        }
    }

    fn waiting_for(&self, sign: Sign) -> Vec<Queue> {
        let queues = self.queues();
        let waits =
            |(_, resting): &(_, &Resting)| resting.values().any(|(own, _)| *own == Some(sign));
        queues.iter().filter(waits).map(|(queue, _)| queue.clone()).collect()
    }

    pub(super) async fn look(&self) {
        for sign in [Sign::Entries, Sign::Timers, Sign::Schedules] {
            for page in self.waiting_for(sign).chunks(PAGE) {
                // The fault may be one queue's, or an entry's size. Their own services find out.
                let found = self.link.showing(sign, &Vec::from_iter(page)).await;
                for at in found.unwrap_or_else(|_| (0..page.len()).collect()) {
                    self.wake(&page[at], |own| own.is_none_or(|own| own == sign));
                }
            }
        }
    }
}
