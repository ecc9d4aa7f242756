//! How requests reach an API: timeouts, TLS and a proxy.

use std::time::Duration;

use reqwest::{Client, Proxy};

use super::Fault;
use super::guard::Guard;
use super::template::Template;
use crate::format::text::with_causes;
use crate::tls::TlsSettings;

/// The value of `proxy` that stands for `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.
const FROM_VARIABLES: &str = "env";

#[derive(Clone, Debug, Default)]
pub(super) struct Connection {
    pub timeout: Duration,
    pub tls: TlsSettings,
    pub http2: bool,
    pub proxy: Option<Template>,
}

impl Connection {
    /// For another origin, which may have a public CA and must not see the client's certificate.
    pub fn anonymous(&self) -> Self {
        Self { tls: TlsSettings::default(), http2: false, ..self.clone() }
    }

    pub fn follows_variables(&self) -> bool {
        self.proxy
            .as_ref()
            .is_some_and(|proxy| proxy.fixed().is_ok_and(|text| text == FROM_VARIABLES))
    }

    pub fn client(&self, guard: Option<Guard>) -> Result<Client, Fault> {
        let key = if self.tls.identity.is_some() { "cert_file" } else { "ca_file" };
        let mut tls = self.tls.client_config().map_err(|why| Fault::at(key, why))?;
        tls.alpn_protocols =
            ["h2"].into_iter().chain((!self.http2).then_some("http/1.1")).map(Vec::from).collect();
        let mut builder = Client::builder()
            .user_agent(concat!("ackline/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(self.timeout)
            .tcp_keepalive(Duration::from_secs(15))
            // Shorter than most servers keep a connection, so that few are closed as they are reused.
            .pool_idle_timeout(Duration::from_secs(30));
        builder = match &self.proxy {
            None => builder.no_proxy(),
            Some(_) if self.follows_variables() => builder,
            Some(url) => builder.proxy(proxy(url).map_err(|why| Fault::at("proxy", why))?),
        };
        if let Some(guard) = guard {
            // Thousands of customers must not each keep many connections open.
            builder = builder.pool_max_idle_per_host(2).pool_idle_timeout(Duration::from_secs(5));
            // Through a proxy, the only name that is looked up here is the proxy's own.
            if self.proxy.is_none() || self.follows_variables() {
                builder = builder.dns_resolver(guard);
            }
        }
        if self.http2 {
            builder = builder.http2_prior_knowledge();
        }
        builder
            .build()
            .map_err(|error| Fault::new(format!("cannot set up HTTPS: {}", with_causes(&error))))
    }
}

fn proxy(url: &Template) -> Result<Proxy, String> {
    let url = url
        .fixed()
        .and_then(|_| url.sample_url())
        .map_err(|why| format!("{why}, or be \"env\""))?;
    Proxy::all(url).map_err(|error| error.without_url().to_string())
}
