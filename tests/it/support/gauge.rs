//! An API that counts, from outside, how many requests are open at once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;

use super::mock::{Mock, answer};
use super::process::Process;
use super::{Rig, until};

/// The open requests and their peak, for each `key` and under "" for all.
type Counts = Arc<Mutex<HashMap<String, (usize, usize)>>>;

/// Keeps every request open until `flow` is called, and for a moment after that.
pub struct Gauge {
    pub api: Mock,
    counts: Counts,
    flowing: watch::Sender<bool>,
}

struct Open(Counts, String);

impl Open {
    fn change(&self, change: fn(usize) -> usize) {
        let mut counts = self.0.lock().unwrap();
        for name in [Some(""), Some(&*self.1).filter(|key| !key.is_empty())].into_iter().flatten() {
            let (open, peak) = counts.entry(name.to_owned()).or_default();
            *open = change(*open);
            *peak = *open.max(peak);
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.change(|open| open - 1);
    }
}

impl Gauge {
    pub async fn start() -> Self {
        let (counts, flowing) = (Counts::default(), watch::Sender::new(false));
        let (shared, flows) = (counts.clone(), flowing.subscribe());
        let api = Mock::start_async(move |seen| {
            let (open, mut flows) = (Open(shared.clone(), seen.param("key")), flows.clone());
            open.change(|open| open + 1);
            async move {
                _ = flows.wait_for(|flowing| *flowing).await;
                tokio::time::sleep(Duration::from_millis(3)).await;
                drop(open);
                answer(200, &[], "")
            }
        });
        Self { api: api.await, counts, flowing }
    }

    /// A worker process that sends each job here, with more of a config file.
    pub fn worker(&self, rig: &Rig, flags: &str, config: &str) -> Process {
        let handler = format!("handlers.'*'.http.url = '{}/?key={{{{ key? }}}}'\n", self.api.url);
        rig.configured_worker(flags, &(handler + config), &[])
    }

    pub fn flow(&self, flowing: bool) {
        self.flowing.send_replace(flowing);
    }

    pub fn peak(&self, key: &str) -> usize {
        self.count(key).1
    }

    pub async fn wait_open(&self, count: usize) {
        until(&format!("{count} open requests"), async || self.count("").0 == count).await;
    }

    fn count(&self, key: &str) -> (usize, usize) {
        self.counts.lock().unwrap().get(key).copied().unwrap_or_default()
    }
}
