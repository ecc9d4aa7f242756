//! Tells a handler's program what Redis has made of a run.

use std::fmt;
use std::sync::{Mutex, PoisonError};

/// It tells when it is dropped, so a run that is never recorded is reported too, as `lost`.
pub(crate) struct Receipt {
    state: Mutex<(&'static str, bool)>,
    tell: Box<dyn Fn(&str) + Send + Sync>,
}

impl Receipt {
    #[cfg(feature = "cli")]
    pub fn new(tell: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { state: Mutex::new(("lost", false)), tell: Box::new(tell) }
    }

    /// Notes the state that the worker has decided on.
    pub fn expect(&self, state: &'static str) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).0 = state;
    }

    /// Redis has answered. `instead` is the job's state if that is not the expected one.
    pub fn confirm(&self, instead: Option<&'static str>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        *state = (instead.unwrap_or(state.0), true);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let (state, is_confirmed) = *self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        (self.tell)(if is_confirmed { state } else { "lost" });
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Receipt")
    }
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
