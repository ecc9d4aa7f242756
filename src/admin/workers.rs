//! The workers that are alive.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::Admin;
use crate::error::Result;
use crate::store::workers::info::WorkerInfo;

impl Admin {
    /// The live workers of all queues, by name.
    pub async fn workers(&self) -> Result<Vec<WorkerInfo>> {
        let mut all = BTreeMap::<String, WorkerInfo>::new();
        for (_, workers) in
            self.each_queue(|queue| async move { self.store.workers(&queue).await }).await?
        {
            for worker in workers? {
                match all.entry(worker.name.clone()) {
                    Entry::Occupied(known) => {
                        let known = known.into_mut();
                        known.jobs.extend(worker.jobs);
                        // A worker with many queues tells each only of itself.
                        if let [queue] = &worker.queues[..] {
                            known.queues.push(queue.clone());
                        }
                    }
                    Entry::Vacant(place) => _ = place.insert(worker),
                }
            }
        }
        all.values_mut()
            .for_each(|worker| worker.jobs.sort_by_key(|job| std::cmp::Reverse(job.age_ms)));
        Ok(all.into_values().collect())
    }
}
