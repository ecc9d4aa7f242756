//! A process that answers HTTP.

use super::process::Process;
use super::{Rig, until};

pub struct Web {
    pub process: Process,
    pub url: String,
}

impl Web {
    /// The process must have been started with `--listen 127.0.0.1:0`.
    pub async fn of(process: Process) -> Self {
        let url = async || {
            let log = process.log();
            Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        };
        Self { url: super::eventually("it to listen", url).await, process }
    }

    pub async fn serve(rig: &Rig, flags: &str) -> Self {
        Self::of(Process::spawn(&mut rig.ackline(&format!("serve --listen 127.0.0.1:0 {flags}"))))
            .await
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        #[allow(deprecated, reason = "the provider that the worker uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        client.request(method, format!("{}{path}", self.url))
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        send(self.request(reqwest::Method::GET, path)).await
    }

    pub async fn wait_status(&self, path: &str, status: u16) {
        until(&format!("{status} from {path}"), async || self.get(path).await.0 == status).await;
    }

    pub async fn demand(&self, queue: &str) -> u64 {
        let body: serde_json::Value =
            serde_json::from_str(&self.get(&format!("/scale/{queue}")).await.1).unwrap();
        body["demand"].as_u64().unwrap()
    }

    /// The value of a series, written as `/metrics` writes it.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics")
            .await
            .1
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn wait_metric(&self, series: &str, value: f64) {
        until(&format!("{series} to be {value}"), async || {
            self.metric(series).await == Some(value)
        })
        .await;
    }
}

/// Gives the status and the body, after any redirects.
pub async fn send(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}
