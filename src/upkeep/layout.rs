//! Notices when a newer Ackline has migrated the data to a layout that this one cannot work with.

use std::time::Duration;

use super::runner::{Pause, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;

const LONGEST_GAP: Duration = Duration::from_secs(10);

pub(crate) struct LayoutCheck<F> {
    store: Store,
    gap: Duration,
    on_outdated: F,
}

impl<F: Fn(Error) + Send + 'static> LayoutCheck<F> {
    pub fn new(store: Store, lease: Duration, on_outdated: F) -> Self {
        Self { store, gap: lease.min(LONGEST_GAP), on_outdated }
    }
}

impl<F: Fn(Error) + Send + 'static> Service for LayoutCheck<F> {
    fn activity(&self) -> String {
        "check the layout's version".to_owned()
    }

    async fn run_once(&mut self) -> Result<Pause> {
        match self.store.check_layout().await {
            Err(error) if error.kind() == ErrorKind::Incompatible => (self.on_outdated)(error),
            other => _ = other?,
        }
        Ok(Pause::About(self.gap))
    }
}
