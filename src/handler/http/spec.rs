//! One request as the config file declares it.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Fault;
use super::body::Fields;
use super::connection::Connection;
use super::credentials::carries_credentials;
use super::guard::Range;
use super::json_template::JsonTemplate;
use super::oauth::OauthSpec;
use super::rules::{Rule, Step, Then};
use super::sign::Signer;
use super::template::Template;
use crate::format::time::Span;
use crate::job::verdict::Upstream;
use crate::tls::TlsSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpSpec {
    /// Where to send the request. A template.
    pub(super) url: Option<Template>,
    /// GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS.
    pub(super) method: Option<String>,
    /// Parameters that are added to the URL.
    #[serde(default)]
    pub(super) query: Fields,
    #[serde(default)]
    pub(super) headers: Fields,
    /// The body as text. Default: the payload.
    pub(super) body: Option<Template>,
    /// The body as JSON, whose strings are templates.
    pub(super) json: Option<JsonTemplate>,
    /// The body as a URL-encoded form.
    pub(super) form: Option<Fields>,
    /// An object of the payload whose members join the form.
    pub(super) form_extra: Option<Template>,
    /// Set to "{{ record.headers }}" to send the headers of the key's record.
    pub(super) headers_extra: Option<Template>,
    /// A Standard Webhooks secret, or a list of them.
    pub(super) sign: Option<Signer>,
    /// Private address ranges that a customer's URL, or a result's, may lead to.
    pub(super) allow: Option<Vec<Range>>,
    /// What replies mean. The first rule that matches decides.
    #[serde(default)]
    pub(super) rules: Vec<Rule>,
    /// A path into the reply's JSON that becomes the job's output. Default: the whole body.
    pub(super) output: Option<String>,
    /// The longest time for the request and its reply.
    pub(super) request_timeout: Option<Span>,
    /// The longest time to connect. Default: 10s.
    pub(super) connect_timeout: Option<Span>,
    /// A PEM file of the only CAs to trust.
    pub(super) ca_file: Option<PathBuf>,
    /// A PEM file with the client's certificate.
    pub(super) cert_file: Option<PathBuf>,
    /// A PEM file with that certificate's key. Default: cert_file.
    pub(super) key_file: Option<PathBuf>,
    /// A proxy's URL, or "env" to follow HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
    pub(super) proxy: Option<Template>,
    /// Gets a bearer token with OAuth 2 client credentials.
    pub(super) oauth: Option<OauthSpec>,
    /// Use HTTP/2 without negotiating.
    pub(super) http2: Option<bool>,
}

impl HttpSpec {
    /// A POST of the payload to a bare URL.
    pub fn post_to(url: &str) -> Result<Self, String> {
        Ok(Self { url: Some(url.to_owned().try_into()?), ..Self::default() })
    }

    /// Fills the gaps in a poll handler's request from an earlier one. Credentials pass on only within an origin.
    pub(super) fn after(&self, earlier: &Self, with_headers: bool) -> Self {
        let origin = |spec: &Self| Some(spec.url.as_ref()?.sample_url().ok()?.origin());
        let (mut own, earlier_origin, mut earlier) =
            (self.clone(), origin(earlier), earlier.clone());
        if self.url.is_some() && origin(self) != earlier_origin {
            earlier = Self {
                oauth: None,
                cert_file: None,
                key_file: None,
                headers: Fields::new(),
                ..earlier
            };
        }
        if own.cert_file.is_none() {
            (own.cert_file, own.key_file) = (earlier.cert_file, own.key_file.or(earlier.key_file));
        }
        if with_headers && own.headers.is_empty() {
            own.headers = earlier.headers;
        }
        Self {
            oauth: own.oauth.clone().or(earlier.oauth.filter(|_| !own.has_authorization())),
            connect_timeout: own.connect_timeout.or(earlier.connect_timeout),
            ca_file: own.ca_file.or(earlier.ca_file),
            proxy: own.proxy.or(earlier.proxy),
            http2: own.http2.or(earlier.http2),
            ..own
        }
    }

    pub(super) fn connection(&self) -> Connection {
        let identity = self.cert_file.clone().zip(self.key_file.clone().or(self.cert_file.clone()));
        Connection {
            timeout: self.connect_timeout.map_or(CONNECT_TIMEOUT, |span| span.0),
            tls: TlsSettings { authority: self.ca_file.clone(), identity, is_insecure: false },
            http2: self.http2.unwrap_or(false),
            proxy: self.proxy.clone(),
        }
    }

    pub(super) fn uses_record(&self) -> bool {
        let tables = [&self.query, &self.headers].into_iter().chain(&self.form);
        let templates = (self.url.iter().chain(&self.body).chain(&self.headers_extra))
            .chain(tables.flat_map(|table| table.values().map(|scalar| &scalar.0)))
            .chain(self.json.iter().flat_map(JsonTemplate::templates))
            .chain(self.sign.iter().flat_map(|signer| &signer.0));
        templates.flat_map(Template::lookups).any(|lookup| lookup.split().0 == "record")
    }

    pub(super) fn has_customers_url(&self) -> bool {
        self.url.as_ref().is_some_and(Template::is_customers_url)
    }

    /// Whose trouble it is when the API turns a request away.
    pub(super) fn upstream(&self) -> Upstream {
        let mut headers = self.headers.iter();
        let has_own_login =
            headers.any(|(name, value)| carries_credentials(name) && value.0.depends_on_job());
        match has_own_login || self.has_customers_url() || self.uses_record() {
            true => Upstream::Key,
            false => Upstream::Handler,
        }
    }

    fn has_authorization(&self) -> bool {
        self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Refuses settings that contradict each other, or that this step would ignore.
    pub(super) fn check(&self, step: Step) -> Result<(), Fault> {
        let says = |then| self.rules.iter().any(|rule| rule.then == then);
        let is_zero = |span: Option<Span>| span.is_some_and(|span| span.0.is_zero());
        let is_customers = self.has_customers_url();
        if step != Step::Call && (is_customers || self.uses_record()) {
            return Err(Fault::new(
                "only an http handler can use a record, or take its whole URL from a job",
            ));
        }
        let faults = [
            (
                step != Step::Check && says(Then::Pending),
                "rules",
                "only a poll handler's check can be pending",
            ),
            (
                step != Step::Submit && says(Then::Finished),
                "rules",
                "only a poll handler's submit can be finished; use done",
            ),
            (
                self.rules.iter().any(|rule| rule.wait.is_some() && rule.then != Then::Snooze),
                "rules",
                "wait goes only with then = \"snooze\"",
            ),
            (
                step == Step::Submit && self.output.is_some() && !says(Then::Finished),
                "output",
                "the output comes from the check; move this there",
            ),
            (
                step == Step::Cancel && self.output.is_some(),
                "output",
                "a cancelled job has no output",
            ),
            (is_zero(self.request_timeout), "request_timeout", "must be more than 0"),
            (is_zero(self.connect_timeout), "connect_timeout", "must be more than 0"),
            (
                self.allow.is_some()
                    && !is_customers
                    && !(step == Step::Result && self.url.is_none()),
                "allow",
                "only a URL from a record or from a job is checked, or that of a poll's result",
            ),
            (self.key_file.is_some() && self.cert_file.is_none(), "key_file", "needs cert_file"),
            (
                self.oauth.is_some() && self.has_authorization(),
                "oauth",
                "sets the Authorization header; remove that from headers",
            ),
            (
                self.oauth.is_some() && is_customers,
                "oauth",
                "would send the token to whatever URL a job names",
            ),
            (
                is_customers && self.connection().follows_variables(),
                "proxy",
                "a customer's URL needs the proxy's own URL here, so that no request bypasses it",
            ),
        ];
        faults
            .into_iter()
            .find(|(applies, ..)| *applies)
            .map_or(Ok(()), |(_, key, why)| Err(Fault::at(key, why)))
    }
}
