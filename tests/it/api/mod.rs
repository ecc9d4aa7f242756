//! The HTTP API.

mod jobs;
mod operations;
mod schemathesis;
mod tokens;
mod waiting;

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use crate::support::Rig;
use crate::support::process::Process;
use crate::support::web::{Web, send};

pub const TOKEN: &str = "a-token-of-more-than-20-characters";

pub struct Api {
    pub web: Web,
}

impl Api {
    pub async fn start(rig: &Rig, flags: &str) -> Self {
        let mut serve = rig.ackline(&format!("serve --listen 127.0.0.1:0 {flags}"));
        Self { web: Web::of(Process::spawn(serve.env("ACKLINE_API_TOKEN", TOKEN))).await }
    }

    /// `line` is a method and a path. One without a slash at its start is below the test's queue.
    pub fn anonymous(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let base = if path.starts_with('/') { "/api/v1" } else { "/api/v1/queues/q/" };
        self.web.request(Method::from_bytes(method.as_bytes()).unwrap(), &format!("{base}{path}"))
    }

    pub fn request(&self, line: &str) -> RequestBuilder {
        self.anonymous(line).bearer_auth(TOKEN)
    }

    pub async fn call_as(&self, token: &str, line: &str, body: &str) -> (u16, Value) {
        let (status, text) =
            send(self.anonymous(line).bearer_auth(token).body(body.to_owned())).await;
        (
            status,
            if text.is_empty() { Value::Null } else { serde_json::from_str(&text).expect(&text) },
        )
    }

    pub async fn call(&self, line: &str, body: &str) -> (u16, Value) {
        self.call_as(TOKEN, line, body).await
    }

    /// The reply to a request that has to get this status.
    pub async fn expect(&self, status: u16, line: &str, body: &str) -> Value {
        let (got, reply) = self.call(line, body).await;
        assert_eq!(got, status, "{line} {body}: {reply}");
        reply
    }
}
