//! SIGTERM and SIGINT.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{Control, Error, Result};

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// From here on, neither signal ends the process by itself.
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|error| cannot_listen(&error));
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Makes the first signal drain the worker, and the second stop it. This has a thread of its own,
/// since handlers may block all the others.
pub(super) fn forward(control: Control) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
    let runtime = runtime.map_err(|error| cannot_listen(&error))?;
    let signals = {
        let _inside = runtime.enter();
        Signals::listen()
    };
    let mut signals = match signals {
        Ok(signals) => signals,
        Err(error) => {
            runtime.shutdown_background();
            return Err(error);
        }
    };
    std::thread::spawn(move || {
        runtime.block_on(async {
            signals.next().await;
            control.drain();
            signals.next().await;
            control.stop();
        });
    });
    Ok(())
}

fn cannot_listen(error: &std::io::Error) -> Error {
    Error::other(format!("cannot listen for signals: {error}"))
}
