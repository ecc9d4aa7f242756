//! Tells Kubernetes how busy this pod is, so that scaling in removes idle pods first.
//!
//! The worker runs the same whether or not this succeeds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::Control;
use crate::format::text::with_causes;
use crate::tls::TlsSettings;

const ANNOTATION: &str = "controller.kubernetes.io/pod-deletion-cost";
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SAMPLE_GAP: Duration = Duration::from_millis(250);
/// The cost is the highest of so many samples, so that short jobs do not make it flicker.
const SAMPLES: usize = 20;
const WRITE_GAP: Duration = Duration::from_secs(5);
const GAP_AFTER_FAILURE: Duration = Duration::from_mins(1);

pub(super) fn publish(control: Control) {
    let pod = match Pod::this() {
        Ok(pod) => pod,
        Err(why) => return tracing::warn!(why, "continuing without a pod deletion cost"),
    };
    tokio::spawn(async move {
        let (mut cost, mut has_failed) = (Cost::default(), false);
        loop {
            if let Some(value) = cost.sample(Instant::now(), control.slots()) {
                let written = pod.annotate(value).await;
                cost.note_write(Instant::now(), written.is_ok().then_some(value));
                if let (Err(why), false) = (&written, has_failed) {
                    tracing::warn!(
                        why,
                        "cannot set the pod's deletion cost, so scaling in may pick a busy pod"
                    );
                }
                has_failed = written.is_err();
            }
            tokio::time::sleep(SAMPLE_GAP).await;
        }
    });
}

/// Decides what to write, and when.
#[derive(Default)]
struct Cost {
    samples: VecDeque<usize>,
    /// A restarted container finds what the one before has written, so at first it is not known.
    written: Option<usize>,
    quiet_until: Option<Instant>,
}

impl Cost {
    /// Gives the cost if it is to be written now: 0 when idle, and else the quarters of the slots in use.
    fn sample(&mut self, now: Instant, (busy, slots): (usize, usize)) -> Option<usize> {
        self.samples.truncate(SAMPLES - 1);
        self.samples.push_front((4 * busy).div_ceil(slots.max(1)));
        let may_write = self.quiet_until.is_none_or(|until| now >= until);
        self.samples.iter().max().copied().filter(|cost| may_write && self.written != Some(*cost))
    }

    /// `written` is `None` after a failure.
    fn note_write(&mut self, now: Instant, written: Option<usize>) {
        self.written = written;
        self.quiet_until = Some(now + written.map_or(GAP_AFTER_FAILURE, |_| WRITE_GAP));
    }
}

struct Pod {
    client: reqwest::Client,
    /// Its status, which lets annotations be changed and nothing that the pod runs.
    url: String,
}

fn read_mounted(name: &str) -> Result<String, String> {
    let path = format!("{SERVICE_ACCOUNT}/{name}");
    std::fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))
}

impl Pod {
    fn this() -> Result<Self, String> {
        let variable = |name| std::env::var(name).map_err(|_| format!("{name} is not set"));
        let (host, port) =
            (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let (name, namespace) = (variable("POD_NAME")?, read_mounted("namespace")?);
        let tls = TlsSettings {
            authority: Some(format!("{SERVICE_ACCOUNT}/ca.crt").into()),
            ..TlsSettings::default()
        };
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.client_config()?)
            .no_proxy()
            .timeout(WRITE_GAP)
            .build()
            .map_err(|error| with_causes(&error))?;
        let url = format!(
            "https://{host}:{port}/api/v1/namespaces/{}/pods/{name}/status",
            namespace.trim()
        );
        Ok(Self { client, url })
    }

    async fn annotate(&self, cost: usize) -> Result<(), String> {
        let patch = json!({ "metadata": { "annotations": { ANNOTATION: cost.to_string() } } });
        // The kubelet replaces the token every so often.
        let request = self.client.patch(&self.url).bearer_auth(read_mounted("token")?.trim());
        let request = request.header("content-type", "application/merge-patch+json");
        match request
            .body(patch.to_string())
            .send()
            .await
            .map_err(|error| with_causes(&error))?
            .status()
        {
            status if status.is_success() => Ok(()),
            status => Err(format!(
                "the API server answered {status}. The pod needs a Role that may patch pods/status"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is written, each with its sample's number, when every write succeeds or every one fails.
    fn writes(busy: impl Iterator<Item = usize>, succeeds: bool) -> Vec<(u32, usize)> {
        let (start, mut cost) = (Instant::now(), Cost::default());
        let write = |(number, busy)| {
            let now = start + SAMPLE_GAP * number;
            let value = cost.sample(now, (busy, 40))?;
            cost.note_write(now, succeeds.then_some(value));
            Some((number, value))
        };
        (0..).zip(busy).filter_map(write).collect()
    }

    #[test]
    fn one_job_raises_the_cost_at_once_and_it_falls_five_seconds_after_the_last() {
        let busy = (0..400).map(|number| usize::from((100..200).contains(&number)));
        assert_eq!(writes(busy, true), [(0, 0), (100, 1), (219, 0)]);
    }

    #[test]
    fn short_jobs_cause_no_further_writes() {
        assert_eq!(writes([40, 0, 3, 0].into_iter().cycle().take(1000), true), [(0, 4)]);
    }

    #[test]
    fn writes_are_five_seconds_apart_and_a_minute_after_a_failure() {
        assert_eq!(writes((0..50).map(|number| number.min(40)), true), [(0, 0), (20, 2), (40, 4)]);
        assert_eq!(writes(std::iter::repeat_n(1, 500), false), [(0, 1), (240, 1), (480, 1)]);
    }
}
