//! What the tests share: servers, processes, a faulty proxy, a mock API, waits and the audit.

mod audit;
pub mod browser;
pub mod cluster;
pub mod database;
pub mod every_state;
pub mod gauge;
pub mod install;
pub mod local;
pub mod mock;
pub mod network;
pub mod process;
pub mod proxy;
mod rig;
pub mod server;
pub mod service;
pub mod wait;
pub mod web;

pub use rig::{GATED, QUEUE, Rig, STREAM};
pub use wait::{eventually, until, within};

/// Fails with the whole text, so that the failure shows what was there instead.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}

/// An RFC 3339 time from Ackline's JSON, in Unix milliseconds.
pub fn ms_of(time: &serde_json::Value) -> u64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond().unsigned_abs()
}

/// The library that skews a process's clock.
pub fn faketime() -> String {
    let preload = std::process::Command::new("faketime")
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output()
        .expect("run scripts/test, which installs faketime");
    String::from_utf8_lossy(&preload.stdout).trim().to_owned()
}
