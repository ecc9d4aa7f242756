//! How each system enqueues and works.

pub mod ackline;
mod bare;
mod bull;
mod chasqui;

use std::time::{Duration, Instant};

use crate::contender::{Contender, System};

const QUEUE: &str = "q";
/// What every handler returns.
const RESULT: &str = r#"{"ok":true}"#;

/// The commands whose replies add up to the jobs that have not been acknowledged.
pub fn lengths(system: System) -> &'static [(&'static str, &'static str)] {
    match system {
        System::Ackline => &[("XLEN", "ackline:{q}"), ("HLEN", "ackline:{q}:bodies")],
        System::BullMq => &[("LLEN", "bull:q:wait"), ("LLEN", "bull:q:active")],
        System::ChasquiMq => &[("XLEN", "{chasqui:q}:stream")],
        System::Bare => &[("XLEN", bare::STREAM)],
    }
}

/// Gives how long it took, apart from connecting.
pub async fn enqueue(url: &str, contender: &Contender, batch: usize) -> Duration {
    match contender.system {
        System::Ackline => ackline::enqueue(url, contender, batch).await,
        System::BullMq => bull::enqueue(url, contender, batch).await,
        System::ChasquiMq => chasqui::enqueue(url, contender, batch).await,
        System::Bare => bare::enqueue(url, contender, batch).await,
    }
}

pub async fn work(contender: &Contender) {
    let url = std::env::var("REDIS_URL").unwrap();
    match contender.system {
        System::Ackline => unreachable!("its worker is a program of its own"),
        System::BullMq => bull::work(&url, contender).await,
        System::ChasquiMq => chasqui::work(&url, contender).await,
        System::Bare => bare::work(&url, contender).await,
    }
}

async fn in_batches(
    jobs: usize,
    batch: usize,
    mut add: impl AsyncFnMut(std::ops::Range<usize>),
) -> Duration {
    let started = Instant::now();
    for first in (0..jobs).step_by(batch) {
        add(first..jobs.min(first + batch)).await;
    }
    started.elapsed()
}
