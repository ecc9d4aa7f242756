//! The version of the layout in Redis, and bringing each queue up to it (`migrations/README.md`).

use std::sync::{OnceLock, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::connection::Store;
use super::scripts::call::{Script, script};
use crate::error::{Error, ErrorKind, Result};

script!(READ_LAYOUT, "no-writes", "layout");
script!(RAISE_LAYOUT, "allow-oom", "layout");

pub(crate) const LATEST: u32 = 2;

const WAIT_FOR_WORKERS: Duration = Duration::from_millis(100);

/// A script that converts one queue. A user who may not write can still ask whether that is needed.
struct Step {
    ask: Script,
    run: Script,
}

impl Step {
    const fn new(main: &'static str) -> Self {
        Self {
            ask: Script { flags: "no-writes", main, linked: OnceLock::new() },
            run: Script { flags: "allow-oom", main, linked: OnceLock::new() },
        }
    }
}

static STEPS: [Step; 1] = [Step::new(include_str!("../../migrations/0002_stored_states.lua"))];

/// The layout's version before and after a migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Migration {
    /// The version that was found. 0 means that Ackline had not used this Redis and prefix.
    pub from: u32,
    /// The version now.
    pub to: u32,
}

impl Store {
    /// Gives the layout's version. Fails if this build cannot work with it.
    pub async fn check_layout(&self) -> Result<u32> {
        self.layout(&READ_LAYOUT, json!({})).await
    }

    /// Makes the processes of earlier layouts stop. Each queue is then converted before its first use.
    pub async fn raise_layout(&self) -> Result<Migration> {
        let from = self.layout(&RAISE_LAYOUT, json!({ "version": LATEST })).await?;
        Ok(Migration { from, to: from.max(LATEST) })
    }

    /// Also converts all the queues that are known. One that fails holds up no other.
    pub async fn migrate(&self) -> Result<Migration> {
        let mut migration = Ok(self.raise_layout().await?);
        for queue in self.queues().await? {
            let converted = self.ensure_migrated(&self.keys.stream(&queue)).await;
            migration = migration.and_then(|migration| converted.map(|()| migration));
        }
        migration
    }

    /// Returns once the queue with this stream is in the latest layout.
    pub(super) async fn ensure_migrated(&self, stream: &str) -> Result<()> {
        let migrated = || self.migrated.lock().unwrap_or_else(PoisonError::into_inner);
        if !migrated().contains(stream) {
            Box::pin(self.migrate_queue(stream)).await?;
            migrated().insert(stream.to_owned());
        }
        Ok(())
    }

    async fn migrate_queue(&self, stream: &str) -> Result<()> {
        // Workers of that layout may be running, and only a worker, `serve` or an operator stops them.
        if let version @ 1..LATEST = self.check_layout().await? {
            let message = format!(
                "the data in Redis at {} has layout version {version}, and this Ackline needs {LATEST}. \
                 Upgrade the workers first, or run `ackline migrate`",
                self.address()
            );
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        for step in &STEPS {
            let call = async |script: &'static Script, only_asks: bool| {
                let call = script.call(stream.to_owned(), &json!({ "only_asks": only_asks }));
                call.in_any_layout().run::<String>(self).await
            };
            let mut verdict = call(&step.ask, true).await?;
            if verdict != "done" {
                tracing::info!(
                    stream,
                    "migrating a queue, once the workers of the earlier layout have stopped"
                );
            }
            while verdict != "done" {
                if verdict == "wait" {
                    tokio::time::sleep(WAIT_FOR_WORKERS).await;
                }
                verdict = call(&step.run, false).await?;
            }
        }
        Ok(())
    }

    async fn layout(&self, script: &'static Script, input: serde_json::Value) -> Result<u32> {
        let (version, readable_from): (u32, u32) =
            script.call(self.keys.global("layout"), &input).run(self).await?;
        if readable_from > LATEST {
            let message = format!(
                "the data in Redis at {} has layout version {version}, and this Ackline ({}) knows \
                 only up to {LATEST}. Upgrade Ackline, or use another key prefix",
                self.address(),
                env!("CARGO_PKG_VERSION"),
            );
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        Ok(version)
    }
}
