//! Which partition to take jobs from next.

use std::collections::BTreeSet;

use super::events::PartitionId;

pub(super) struct Selection {
    weights: Vec<Option<u32>>,
    /// Starts so far, divided by the weight. The one that is furthest behind goes next.
    served: Vec<f64>,
    /// A partition with nothing to do saves up no credit for later: it counts as this far at least.
    floor: f64,
    /// Those that may have jobs to take.
    ready: BTreeSet<PartitionId>,
}

impl Selection {
    pub fn new(weights: Vec<Option<u32>>) -> Self {
        let count = weights.len();
        Self { weights, served: vec![0.0; count], floor: 0.0, ready: (0..count).collect() }
    }

    pub fn mark_ready(&mut self, partition: PartitionId) {
        self.ready.insert(partition);
    }

    pub fn mark_unready(&mut self, partition: PartitionId) {
        self.ready.remove(&partition);
    }

    /// The ready partition to ask, of those that `can_ask`, and for how many of the free slots.
    pub fn choose(
        &self,
        free: usize,
        can_ask: impl Fn(PartitionId) -> bool,
    ) -> Option<(PartitionId, usize)> {
        let candidates = || self.ready.iter().copied().filter(|partition| can_ask(*partition));
        if self.weights[0].is_none() {
            return Some((candidates().next()?, free));
        }
        let chosen = candidates().min_by(|a, b| self.progress(*a).total_cmp(&self.progress(*b)))?;
        let total: u64 = candidates().map(|partition| self.weight(partition)).sum();
        Some((chosen, (free as u64 * self.weight(chosen)).div_ceil(total) as usize))
    }

    pub fn record_starts(&mut self, partition: PartitionId, starts: usize) {
        self.floor = self.progress(partition);
        self.served[partition] = self.floor + starts as f64 / self.weight(partition) as f64;
    }

    fn progress(&self, partition: PartitionId) -> f64 {
        self.served[partition].max(self.floor)
    }

    fn weight(&self, partition: PartitionId) -> u64 {
        self.weights[partition].unwrap_or(1).into()
    }
}
