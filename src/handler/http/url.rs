//! Builds URLs in which a job's values are only ever data in the path or the query.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;

use super::credentials::{basic_login, keys_in};
use super::template::{Lookup, Part, Scope, Template};
use crate::job::verdict::Failure;
use crate::redact::hide;

const ALL_BUT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn percent_encoded(value: &str) -> String {
    utf8_percent_encode(value, ALL_BUT_UNRESERVED).to_string()
}

#[derive(PartialEq)]
enum Place {
    Start,
    Authority,
    Path,
    Query,
}

fn place_after(text: &str) -> Place {
    match text.split_once("://") {
        None => Place::Start,
        Some((_, rest)) if rest.contains(['?', '#']) => Place::Query,
        // Further slashes after the scheme's are skipped by URL parsers.
        Some((_, rest)) if rest.trim_start_matches(['/', '\\']).contains('/') => Place::Path,
        Some(_) => Place::Authority,
    }
}

impl Template {
    fn url_text<E>(
        &self,
        value_of: impl Fn(&Lookup) -> Result<String, E>,
        fail: impl Fn(String) -> E,
    ) -> Result<String, E> {
        let mut text = String::new();
        for (index, part) in self.parts.iter().enumerate() {
            let place = place_after(&text);
            let before_host = || {
                self.parts[index + 1..].iter().any(|part| matches!(part, Part::Text(text) if text.split('/').next().is_some_and(|start| start.contains('@'))))
            };
            match part {
                Part::Text(literal) => text += literal,
                Part::Outside(outside) => {
                    let value = outside.value().map_err(&fail)?;
                    let is_address = place == Place::Start
                        || (place == Place::Path && !outside.is_secret())
                        || (place == Place::Authority && !before_host());
                    text += &if is_address { value.to_string() } else { percent_encoded(&value) };
                }
                Part::Job(_) if matches!(place, Place::Start | Place::Authority) => {
                    return Err(fail(
                        "a job's values cannot choose the scheme or the host; put a / before them, or make one of them the whole URL"
                            .to_owned(),
                    ));
                }
                Part::Job(lookup) => {
                    match value_of(lookup)? {
                        value if value.is_empty() && place == Place::Path => {
                            return Err(fail("a value in the URL's path is empty, which would name another resource".to_owned()));
                        }
                        value if lookup.name == "ticket.path" => {
                            text += &Vec::from_iter(value.split('/').map(percent_encoded)).join("/")
                        }
                        value => text += &percent_encoded(&value),
                    }
                }
            }
        }
        // Parsers resolve these even when their dots are encoded.
        let path = text.split(['?', '#']).next().unwrap_or_default();
        if path
            .split('/')
            .any(|segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | ".."))
        {
            return Err(fail(
                "the URL's path would have a segment of . or .., which would name another resource"
                    .to_owned(),
            ));
        }
        Ok(text)
    }

    /// The text of a URL, of any scheme, that holds nothing of a job.
    pub(crate) fn fixed_url(&self) -> Result<String, String> {
        self.url_text(|_| Err("a job's values cannot be used here".to_owned()), |why| why)
    }

    /// Whether the whole URL comes from a record or from the job.
    pub(super) fn is_customers_url(&self) -> bool {
        self.only_lookup().is_some_and(|it| matches!(it.split().0, "record" | "payload" | "meta"))
    }

    /// The URL with a stand-in for each of the job's values.
    pub(super) fn sample_url(&self) -> Result<Url, String> {
        if self.is_customers_url() {
            return parse("https://x");
        }
        let text = self.url_text(|_| Ok("x".to_owned()), |why| why)?;
        keys_in(&text, false).iter().flatten().for_each(|key| hide(key));
        parse(&text).inspect(|url| basic_login(url).iter().for_each(|login| hide(login)))
    }

    #[cfg(test)]
    pub(crate) fn url_with(&self, value: &str) -> Result<Url, String> {
        parse(&self.url_text(|_| Ok(value.to_owned()), |why| why)?)
    }

    pub(super) fn url(&self, scope: &Scope) -> Result<Url, Failure> {
        if let Some(lookup) = self.only_lookup().filter(|_| self.is_customers_url()) {
            return parse(scope.text(lookup)?.trim()).map_err(Failure::permanent);
        }
        parse(&self.url_text(|lookup| scope.text(lookup), Failure::permanent)?)
            .map_err(Failure::retry)
    }
}

/// No error quotes the URL, which may hold a key.
fn parse(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Err(error) if text.contains("://") => Err(format!("the URL is not valid: {error}")),
        _ => Err("the URL must start with http:// or https://".to_owned()),
    }
}
