//! The settings of `ackline serve`.

use std::path::PathBuf;

use axum::http::HeaderValue;
use clap::builder::BoolishValueParser;
use serde::Deserialize;

use super::values::Address;
use crate::handler::http::secret::{Origin, Outside};
use crate::job::name::check_name;
use crate::web::{api, dashboard};
use crate::{Client, Error, Redis, Result};

const PASSWORD: &str = "ACKLINE_DASHBOARD_PASSWORD";

/// Flags, variables, and the config file's `[serve]`.
#[derive(Clone, Default, clap::Args, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServeSettings {
    /// Where to serve the dashboard, the API, probes, /metrics and /scale/QUEUE [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "ACKLINE_LISTEN")]
    pub listen: Option<Address>,
    /// A file with the dashboard's password. ACKLINE_DASHBOARD_PASSWORD can hold it instead. Without
    /// one, the dashboard is on only at a loopback address
    #[arg(long, value_name = "FILE", env = "ACKLINE_DASHBOARD_PASSWORD_FILE")]
    dashboard_password_file: Option<PathBuf>,
    /// A host name to accept for the dashboard, in addition to localhost and IP addresses
    #[arg(
        long = "dashboard-host",
        value_name = "NAME",
        env = "ACKLINE_DASHBOARD_HOST",
        value_delimiter = ','
    )]
    #[serde(default)]
    dashboard_hosts: Vec<String>,
    /// Put the dashboard under this path. The other routes stay at the root
    #[arg(long, value_name = "PATH", env = "ACKLINE_PATH_PREFIX")]
    path_prefix: Option<String>,
    /// Allow no action in the dashboard
    #[arg(long, env = "ACKLINE_READ_ONLY", value_name = "BOOL", num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    read_only: Option<bool>,
    /// Show no payload, metadata, progress or output in the dashboard
    #[arg(long, env = "ACKLINE_HIDE_PAYLOADS", value_name = "BOOL", num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    hide_payloads: Option<bool>,
    /// A file with the HTTP API's tokens, one to a line. It is read again when it changes.
    /// ACKLINE_API_TOKEN can hold one more. Without either, the API is off
    #[arg(long, value_name = "FILE", env = "ACKLINE_API_TOKEN_FILE")]
    api_token_file: Option<PathBuf>,
    /// An origin whose pages may call the API, such as https://app.example.com
    #[arg(
        long = "api-origin",
        value_name = "ORIGIN",
        env = "ACKLINE_API_ORIGIN",
        value_delimiter = ','
    )]
    #[serde(default)]
    api_origins: Vec<String>,
}

impl ServeSettings {
    /// These settings, with the gaps filled from the file's.
    pub fn or(self, file: Self) -> Self {
        Self {
            listen: self.listen.or(file.listen),
            dashboard_password_file: self
                .dashboard_password_file
                .or(file.dashboard_password_file.filter(|_| !has_password_variable())),
            dashboard_hosts: if self.dashboard_hosts.is_empty() {
                file.dashboard_hosts
            } else {
                self.dashboard_hosts
            },
            path_prefix: self.path_prefix.or(file.path_prefix),
            read_only: self.read_only.or(file.read_only),
            hide_payloads: self.hide_payloads.or(file.hide_payloads),
            api_token_file: self.api_token_file.or(file.api_token_file),
            api_origins: if self.api_origins.is_empty() {
                file.api_origins
            } else {
                self.api_origins
            },
        }
    }

    /// `None` if the API is off.
    pub fn api(&self, redis: &Redis, max_payload: usize) -> Result<Option<api::Options>> {
        let token = std::env::var_os(api::TOKEN_VARIABLE).unwrap_or_default();
        let token = token.to_string_lossy();
        let origins =
            self.api_origins.iter().map(|origin| origin.trim()).filter(|origin| !origin.is_empty());
        let origins = origins.map(origin).collect::<Result<Vec<_>>>()?;
        match api::Tokens::load(
            Some(token.trim()).filter(|token| !token.is_empty()),
            self.api_token_file.clone(),
        )? {
            Some(tokens) => Ok(Some(api::Options {
                client: Client::for_server(redis)?.scheduling_at_once(),
                max_payload,
                tokens,
                origins,
            })),
            None if origins.is_empty() => Ok(None),
            None => Err(Error::invalid(format!(
                "--api-origin needs the API, which is off. Set {} or --api-token-file",
                api::TOKEN_VARIABLE
            ))),
        }
    }

    pub fn dashboard(self, is_beside_api: bool) -> Result<dashboard::Options> {
        let variable = has_password_variable().then(|| Origin::Env(PASSWORD.to_owned()));
        let password =
            self.dashboard_password_file.map(Origin::File).or(variable).map(Outside::new);
        if let Some(Err(why)) = password.as_ref().map(Outside::value) {
            return Err(Error::invalid(format!("the dashboard's password: {why}")));
        }
        let mut prefix = String::new();
        for part in
            self.path_prefix.iter().flat_map(|path| path.split('/')).filter(|part| !part.is_empty())
        {
            check_name("part of a path prefix", part)?;
            if part.trim_matches('.').is_empty()
                || prefix.is_empty() && ["healthz", "readyz", "metrics", "scale"].contains(&part)
            {
                return Err(Error::invalid(format!("{part} cannot be part of the path prefix")));
            }
            prefix = format!("{prefix}/{part}");
        }
        let hosts: Vec<String> = self
            .dashboard_hosts
            .iter()
            .map(|host| host.trim().to_ascii_lowercase())
            .filter(|host| !host.is_empty())
            .collect();
        hosts.iter().try_for_each(|host| check_name("host name without scheme or port", host))?;
        Ok(dashboard::Options {
            password,
            hosts,
            is_beside_api,
            prefix,
            read_only: self.read_only.unwrap_or(false),
            hide_payloads: self.hide_payloads.unwrap_or(false),
        })
    }
}

fn has_password_variable() -> bool {
    std::env::var_os(PASSWORD).is_some_and(|password| !password.is_empty())
}

/// In the form that browsers send.
fn origin(text: &str) -> Result<HeaderValue> {
    let is_origin = |url: &reqwest::Url| {
        !text.contains('*') && format!("{}/", url.origin().ascii_serialization()) == url.as_str()
    };
    let origin = reqwest::Url::parse(text)
        .ok()
        .filter(is_origin)
        .map(|url| url.origin().ascii_serialization());
    origin.and_then(|origin| origin.parse().ok()).ok_or_else(|| {
        Error::invalid("each --api-origin is a scheme and a host, such as https://app.example.com, with no path and no *")
    })
}
