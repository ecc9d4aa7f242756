//! What the tests share: servers, processes, a faulty proxy, a mock API, waits and the audit.

mod audit;
pub mod mock;
pub mod process;
pub mod proxy;
mod rig;
pub mod server;
mod wait;

pub use rig::{GATED, QUEUE, Rig, STREAM};
pub use wait::{eventually, until, within};

/// Fails with the whole text, so that the failure shows what was there instead.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}
