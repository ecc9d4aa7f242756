//! Telling a running worker what to do, and asking how it is.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::engine::{Orders, Status};
use crate::handler::StopNotice;

/// The engine comes round at least with every heartbeat, whether Redis answers or not.
const STALL: Duration = Duration::from_secs(20);

/// A handle on a [`Worker`](super::Worker), for use from any thread.
///
/// ```
/// let worker = ackline::Worker::new("redis://127.0.0.1:6379", ackline::Handlers::new());
/// let control = worker.control();
/// assert!(control.is_healthy() && !control.is_ready());
/// control.drain();
/// ```
#[derive(Clone, Debug)]
pub struct Control {
    orders: watch::Sender<Orders>,
    vitals: Arc<Mutex<Vitals>>,
    pub(super) stop_notice: StopNotice,
}

/// What the engine last said of itself.
#[derive(Clone, Copy, Debug, Default)]
struct Vitals {
    /// `None` before the engine has started.
    turned_at: Option<Instant>,
    status: Status,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    slots: usize,
    has_unready_pool: bool,
    drained_at: Option<Instant>,
}

impl Control {
    pub(super) fn new() -> Self {
        Self {
            orders: watch::Sender::default(),
            vitals: Arc::default(),
            stop_notice: StopNotice::default(),
        }
    }

    /// Takes no more jobs, lets the running ones finish within the grace, and hands back the rest.
    pub fn drain(&self) {
        self.vitals().drained_at.get_or_insert_with(Instant::now);
        self.orders.send_modify(|orders| orders.drain = true);
        self.stop_notice.give();
    }

    /// Hands back all running jobs at once. They lose their work, but no attempt.
    pub fn stop(&self) {
        self.orders.send_modify(|orders| (orders.drain, orders.stop) = (true, true));
    }

    /// Makes this worker take no jobs until [`Control::resume`]. Running jobs go on.
    pub fn suspend(&self) {
        self.orders.send_modify(|orders| orders.suspended = true);
    }

    /// Lets a suspended worker take jobs again.
    pub fn resume(&self) {
        self.orders.send_modify(|orders| orders.suspended = false);
    }

    /// False while the worker's own loop is stuck, or a handler that should have stopped is blocking
    /// its thread. Only a restart of the process fixes those. Redis being down does not count.
    pub fn is_healthy(&self) -> bool {
        let vitals = self.vitals();
        vitals.status.stuck == 0
            && (vitals.status.is_ending || vitals.turned_at.is_none_or(|at| at.elapsed() < STALL))
    }

    /// Whether Redis is answering, handlers can be started, and the worker is neither suspended nor ending.
    pub fn is_ready(&self) -> bool {
        self.unready_because().is_none()
    }

    pub(crate) fn unready_because(&self) -> Option<&'static str> {
        let (orders, vitals) = (*self.orders.borrow(), *self.vitals());
        let faults = [
            (orders.drain || vitals.status.is_ending, "draining"),
            (!vitals.status.reaches_redis, "Redis is not answering"),
            (vitals.status.is_impaired, "handlers cannot be started"),
            (vitals.has_unready_pool, "the pool's program is not running"),
            (orders.suspended, "the application is not ready"),
        ];
        faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
    }

    /// Completes when `grace` is nearly over or the worker is stopped, but no sooner than in half a second.
    #[cfg(feature = "cli")]
    pub(crate) async fn grace_is_over(&self, grace: Duration) {
        let began = self.vitals().drained_at.unwrap_or_else(Instant::now);
        tokio::time::sleep(Duration::from_millis(500)).await;
        let (end, mut orders) = (began + grace.mul_f64(0.95), self.orders.subscribe());
        _ = tokio::time::timeout_at(end.into(), orders.wait_for(|orders| orders.stop)).await;
    }

    #[cfg(feature = "cli")]
    pub(crate) fn reaches_redis(&self) -> bool {
        self.vitals().status.reaches_redis
    }

    #[cfg(feature = "cli")]
    pub(crate) fn slots(&self) -> (usize, usize) {
        let vitals = self.vitals();
        (vitals.status.busy, vitals.slots)
    }

    /// With `takes_jobs` false, the worker has no handler that could run one.
    #[cfg(feature = "cli")]
    pub(crate) fn report_pools(&self, are_ready: bool, takes_jobs: bool) {
        self.vitals().has_unready_pool = !are_ready;
        self.orders.send_if_modified(|orders| {
            std::mem::replace(&mut orders.lacks_handlers, !takes_jobs) == takes_jobs
        });
    }

    pub(super) fn orders(&self) -> watch::Receiver<Orders> {
        self.orders.subscribe()
    }

    pub(super) fn publish(&self, now: Instant, status: Status, slots: usize) {
        let mut vitals = self.vitals();
        *vitals = Vitals { turned_at: Some(now), status, slots, ..*vitals };
    }

    fn vitals(&self) -> MutexGuard<'_, Vitals> {
        self.vitals.lock().unwrap_or_else(PoisonError::into_inner)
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
