//! The model of `wake.lua`.

use std::collections::BTreeMap;

use crate::job::name::EntryId;

#[derive(Default)]
pub(crate) struct Line {
    idle: Vec<usize>,
    alive_until: BTreeMap<usize, u64>,
    /// How often the watcher has been woken.
    pub wakes: u64,
    /// Those who have moved up and have not heard of it, with the entry up to which there was nothing to take.
    pub called: BTreeMap<usize, Option<EntryId>>,
}

impl Line {
    /// Gives whether `caller` is the watcher afterwards.
    fn change(
        &mut self,
        (caller, drained_at): (usize, Option<EntryId>),
        change: impl FnOnce(&mut Vec<usize>),
    ) -> bool {
        let before = self.idle.first().copied();
        change(&mut self.idle);
        let after = self.idle.first().copied();
        let moved_up = after.filter(|name| *name != caller && after != before);
        self.called.extend(moved_up.map(|name| (name, drained_at)));
        after == Some(caller)
    }

    pub fn wake_watcher(&mut self) {
        self.wakes += 1;
    }

    pub fn keep_alive(&mut self, worker: usize, until: u64) {
        self.alive_until.insert(worker, until);
    }

    pub fn join(&mut self, worker: usize, took_jobs: bool, drained_at: Option<EntryId>) -> bool {
        self.change((worker, drained_at), |idle| {
            if took_jobs || !idle.contains(&worker) {
                idle.retain(|name| *name != worker);
                idle.push(worker);
            }
        })
    }

    pub fn leave(&mut self, worker: usize) {
        self.change((worker, None), |idle| idle.retain(|name| *name != worker));
    }

    pub fn check_watcher(&mut self, worker: usize, has_waiting: bool, now: u64) -> bool {
        let other = self.idle.first().copied().filter(|name| *name != worker);
        let is_dead = |name| self.alive_until.get(&name).is_none_or(|until| *until < now);
        let is_dead = other.map(is_dead);
        self.change((worker, None), |idle| match is_dead {
            Some(true) => _ = idle.remove(0),
            Some(false) if has_waiting => idle.rotate_left(1),
            _ => {}
        })
    }
}
