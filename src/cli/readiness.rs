//! Keeps a worker from taking jobs while the application beside it is not ready.

use std::time::Duration;

use crate::handler::http::Probe;
use crate::{Control, Error, Result};

const INTERVAL: Duration = Duration::from_millis(500);

pub(super) fn follow(url: &str, control: Control) -> Result<()> {
    let probe = Probe::new(url).map_err(|why| Error::invalid(format!("ready_url: {why}")))?;
    control.suspend();
    tokio::spawn(async move {
        let mut was_ready = None;
        loop {
            let answer = probe.ask().await;
            if was_ready.replace(answer.is_ok()) != Some(answer.is_ok()) {
                if answer.is_ok() {
                    control.resume()
                } else {
                    control.suspend()
                }
                match answer {
                    Ok(()) => tracing::info!("the application is ready"),
                    Err(why) => {
                        tracing::warn!(why, "taking no jobs until the application is ready")
                    }
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    });
    Ok(())
}
