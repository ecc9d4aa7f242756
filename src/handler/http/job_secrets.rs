//! The secrets that only one job knows. An endpoint may echo them, and its reply goes into the job's error or output.

use percent_encoding::percent_decode_str;
use reqwest::Request;
use reqwest::header::AUTHORIZATION;
use url::{Position, Url};

use super::credentials::{basic_login, carries_credentials, keys_in};
use crate::job::key_record::KeyRecord;

/// A shorter part of a URL or a header is more likely a word than a secret.
const MIN_PART: usize = 12;

#[derive(Default)]
pub(super) struct JobSecrets {
    /// Whatever may be a secret, which errors leave out.
    pub hidden: Vec<String>,
    /// Those of them that are known to be one, which outputs leave out too.
    pub credentials: Vec<String>,
}

impl JobSecrets {
    pub fn of_record(record: &KeyRecord) -> Self {
        let mut secrets = Self::default();
        if let Some(url) = record.url.as_deref().and_then(|text| Url::parse(text).ok()) {
            let target = &url[Position::BeforePath..Position::AfterQuery];
            let parts = target.split(['/', '?', '&', '=']).chain([target]);
            secrets.add(parts.filter(|part| part.len() >= MIN_PART), true);
            secrets.add(keys_in(url.as_str(), false).unwrap_or_default(), true);
        }
        for (name, value) in &record.headers {
            secrets.add(parts_of_header(value), carries_credentials(name));
        }
        secrets.add(record.secrets.iter().map(|secret| secret.trim_start_matches("whsec_")), true);
        secrets
    }

    /// Adds what a template may have taken from the payload. Only a login is sure to be a credential.
    pub fn add_those_of(&mut self, request: &Request) {
        let url = request.url();
        let password = url.password().map(|text| percent_decode_str(text).decode_utf8_lossy());
        self.add(password, true);
        self.add(basic_login(url), true);
        if url.query().is_some() {
            self.add(keys_in(url.as_str(), false).unwrap_or_default(), false);
        }
        for (name, value) in request.headers() {
            if name != "ackline-job-key" && carries_credentials(name.as_str()) {
                let value = String::from_utf8_lossy(value.as_bytes());
                self.add(parts_of_header(&value), name == AUTHORIZATION);
            }
        }
    }

    fn add(&mut self, texts: impl IntoIterator<Item = impl Into<String>>, is_credential: bool) {
        for text in texts.into_iter().map(Into::<String>::into) {
            self.credentials.extend(is_credential.then(|| text.clone()));
            self.hidden.push(text);
        }
    }
}

/// The whole value, and a token after "Bearer", for example, or one of several cookies.
fn parts_of_header(value: &str) -> impl Iterator<Item = &str> {
    let words = value.split([' ', ';', ',']).filter(|word| word.len() >= MIN_PART);
    words.chain(value.rsplit(' ').next()).chain([value])
}
