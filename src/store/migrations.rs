//! The version of the layout in Redis, and the steps that bring it up to date.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::connection::Store;
use super::scripts::call::script;
use crate::error::{Error, ErrorKind, Result};

script!(LAYOUT, "allow-oom", "layout");

/// A lock outlasts the longest call, so that a step never runs in two processes at once.
const LOCK_TTL_MS: u64 = 15_000;
const LOCK_POLL: Duration = Duration::from_millis(50);

struct Step {
    /// The oldest version whose binaries can work on the data after this step.
    readable_from: u32,
    source: &'static str,
}

/// Step N is at index N - 1.
const STEPS: [Step; 1] =
    [Step { readable_from: 1, source: include_str!("../../migrations/0001_initial.lua") }];
pub(crate) const LATEST: u32 = STEPS.len() as u32;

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
        Ok(self.layout("read", "", 0).await?.0)
    }

    /// Applies the steps that are missing, waiting for any other process that is doing so.
    pub async fn migrate(&self) -> Result<Migration> {
        let owner = format!("{:032x}", fastrand::u128(..));
        let from = self.check_layout().await?;
        let mut version = from;
        while version < LATEST {
            let locked;
            (version, locked) = self.layout("lock", &owner, 0).await?;
            match STEPS.get(version as usize) {
                None => _ = self.layout("unlock", &owner, 0).await?,
                Some(_) if !locked => tokio::time::sleep(LOCK_POLL).await,
                Some(step) if self.run_step(step).await? => {
                    version = self.layout("advance", &owner, version + 1).await?.0;
                }
                Some(_) => {}
            }
        }
        Ok(Migration { from, to: version })
    }

    /// Runs one portion of a step, and gives whether that was the last.
    async fn run_step(&self, step: &Step) -> Result<bool> {
        let key = self.keys.global("layout");
        let source = format!("#!lua flags=allow-oom\n{}", step.source);
        Ok(self.query::<String>(redis::cmd("EVAL").arg(source).arg(1).arg(&key), &key).await?
            == "done")
    }

    /// Gives the version, and whether `owner` holds the lock.
    async fn layout(&self, action: &str, owner: &str, to: u32) -> Result<(u32, bool)> {
        let step = STEPS.get((to as usize).wrapping_sub(1));
        let input = json!({
            "action": action,
            "owner": owner,
            "lock_ttl": LOCK_TTL_MS,
            "version": to,
            "readable_from": step.map_or(0, |step| step.readable_from),
        });
        let (version, readable_from, locked): (u32, u32, bool) =
            LAYOUT.call(self.keys.global("layout"), &input).run(self).await?;
        if readable_from > LATEST {
            let message = format!(
                "the data in Redis at {} has layout version {version}, and this Ackline ({}) knows \
                 only up to {LATEST}. Upgrade Ackline, or use another key prefix",
                self.address(),
                env!("CARGO_PKG_VERSION"),
            );
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        Ok((version, locked))
    }
}
