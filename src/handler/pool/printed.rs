//! What a pool's process prints. Each line goes to the log, and the latest go into the error if it dies.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::io::AsyncRead;

use crate::handler::program::{Transcript, drain};

#[derive(Clone)]
pub(super) struct Printed {
    /// Its stderr, and its stdout.
    transcripts: Arc<Mutex<[Transcript; 2]>>,
    /// The engine's thread sets this, since it must not wait for the lock while lines are logged.
    is_forgotten: Arc<AtomicBool>,
}

impl Default for Printed {
    fn default() -> Self {
        let transcripts = Arc::new(Mutex::new([Transcript::new(), Transcript::new()]));
        Self { transcripts, is_forgotten: Arc::default() }
    }
}

impl Printed {
    /// Reads both pipes to their ends.
    pub async fn follow(self, stdout: impl AsyncRead + Unpin, stderr: impl AsyncRead + Unpin) {
        let log = |name| move |line: &str| tracing::info!(line, "{name}");
        tokio::join!(
            drain(stderr, |chunk| self.lock()[0].push_lines(chunk, log("stderr"))),
            drain(stdout, |chunk| self.lock()[1].push_lines(chunk, log("stdout"))),
        );
        self.lock()
            .iter_mut()
            .zip(["stderr", "stdout"])
            .for_each(|(printed, name)| printed.flush(log(name)));
    }

    pub fn forget(&self) {
        self.is_forgotten.store(true, Ordering::Relaxed);
    }

    pub fn text(&self) -> String {
        self.lock().iter().map(Transcript::text).find(|text| !text.is_empty()).unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, [Transcript; 2]> {
        let mut transcripts = self.transcripts.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_forgotten.swap(false, Ordering::Relaxed) {
            transcripts.iter_mut().for_each(Transcript::forget);
        }
        transcripts
    }
}
