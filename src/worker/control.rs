//! Telling a running worker what to do, and asking how it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;

/// A handle on a [`Worker`](super::Worker), for use from any thread.
#[derive(Clone, Debug)]
pub struct Control {
    orders: watch::Sender<Orders>,
    stuck: Arc<AtomicUsize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Orders {
    pub drain: bool,
    pub stop: bool,
    pub suspended: bool,
}

impl Control {
    pub(super) fn new() -> Self {
        Self { orders: watch::Sender::default(), stuck: Arc::default() }
    }

    /// Takes no more jobs, lets the running ones finish within the grace, and hands back the rest.
    pub fn drain(&self) {
        self.orders.send_modify(|orders| orders.drain = true);
    }

    /// Hands back all running jobs at once. They lose their work, but no attempt.
    pub fn stop(&self) {
        self.orders.send_modify(|orders| (orders.drain, orders.stop) = (true, true));
    }

    /// Makes this worker take no jobs for now, or take them again. Running jobs go on.
    pub fn suspend(&self, suspended: bool) {
        self.orders.send_modify(|orders| orders.suspended = suspended);
    }

    /// False while a handler that should have stopped is blocking its thread. Only a restart of the
    /// process can end such a handler.
    pub fn is_healthy(&self) -> bool {
        self.stuck.load(Ordering::Relaxed) == 0
    }

    pub(super) fn orders(&self) -> watch::Receiver<Orders> {
        self.orders.subscribe()
    }

    pub(super) fn set_stuck(&self, handlers: usize) {
        self.stuck.store(handlers, Ordering::Relaxed);
    }

    pub(super) fn stop_on_drop(&self) -> impl Drop + use<> {
        struct Guard(Control);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.stop();
            }
        }
        Guard(self.clone())
    }
}
