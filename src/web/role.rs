//! The process that the routes report on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::dashboard;
use super::job_metrics::JobMetrics;
use crate::upkeep::Survey;
use crate::worker::Control;

/// Under the 3 s that KEDA waits for an answer.
pub(super) const REDIS_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) enum Role {
    Worker {
        control: Control,
        queues: Vec<String>,
        jobs: Arc<JobMetrics>,
    },
    Serve(watch::Receiver<Survey>, dashboard::Options),
    #[cfg(feature = "outbox")]
    Relay(watch::Receiver<crate::store::outbox::RelayHealth>),
}
