//! The model of `wake.lua`.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct Line {
    idle: Vec<usize>,
    alive_until: BTreeMap<usize, u64>,
    /// How often the watchers have been woken.
    pub wakes: u64,
    /// Those who have moved up, and have not heard of it.
    pub called: BTreeSet<usize>,
}

impl Line {
    fn watchers(&self) -> Vec<usize> {
        self.idle.iter().copied().take(2).collect()
    }

    /// Gives whether `caller` is a watcher afterwards.
    fn change(&mut self, caller: usize, change: impl FnOnce(&mut Vec<usize>)) -> bool {
        let before = self.watchers();
        change(&mut self.idle);
        let after = self.watchers();
        self.called.extend(after.iter().filter(|name| **name != caller && !before.contains(name)));
        after.contains(&caller)
    }

    pub fn wake_watchers(&mut self) {
        self.wakes += 1;
    }

    pub fn keep_alive(&mut self, worker: usize, until: u64) {
        self.alive_until.insert(worker, until);
    }

    pub fn join(&mut self, worker: usize, took_jobs: bool) -> bool {
        self.change(worker, |idle| {
            if took_jobs || !idle.contains(&worker) {
                idle.retain(|name| *name != worker);
                idle.push(worker);
            }
        })
    }

    pub fn leave(&mut self, worker: usize) {
        self.change(worker, |idle| idle.retain(|name| *name != worker));
    }

    pub fn check_watchers(&mut self, worker: usize, now: u64) -> bool {
        let is_dead = |name: &usize| {
            *name != worker && self.alive_until.get(name).is_none_or(|until| *until < now)
        };
        let dead = self.watchers().into_iter().find(is_dead);
        self.change(worker, |idle| idle.retain(|name| Some(*name) != dead))
    }
}
