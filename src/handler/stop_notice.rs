//! Tells a program that died of the worker's own stop from one that failed.
//!
//! systemd, and many wrappers, signal every process of a service at once.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::job::verdict::{Failure, FailureKind};

/// How far apart the worker and its programs may learn of one stop.
const SAME_MOMENT: Duration = Duration::from_millis(500);

/// When the worker was told to stop, if it has been. Clones share that.
#[derive(Clone, Debug, Default)]
pub(crate) struct StopNotice(watch::Sender<Option<Instant>>);

impl StopNotice {
    pub fn give(&self) {
        self.0.send_modify(|told_at| _ = told_at.get_or_insert_with(Instant::now));
    }

    pub(super) fn is_given(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Makes a program's failure spend no attempt, if the stop explains it. `may_be_signal` says
    /// that the program ended as if by a signal. Otherwise it may have caught one, and given up.
    pub(super) async fn excuse(&self, failure: Failure, may_be_signal: bool) -> Failure {
        let mut told_at = self.0.subscribe();
        let is_excused = matches!(failure.kind, FailureKind::Retry | FailureKind::Crashed)
            && match may_be_signal {
                true => tokio::time::timeout(SAME_MOMENT, told_at.wait_for(Option::is_some))
                    .await
                    .is_ok(),
                false => told_at.borrow().is_some_and(|at| at.elapsed() < SAME_MOMENT),
            };
        if is_excused { Failure::new(FailureKind::Interrupted, failure) } else { failure }
    }
}
