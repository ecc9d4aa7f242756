//! Keeps secrets out of what `config check` prints, also those that are written into the file.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::secrets::{self, PLACEHOLDER, names_a_key};
use crate::handler::http::credentials::{carries_credentials, keys_in};
use crate::redact::{hide, redact_text};

pub(super) const HIDDEN: &str = "[redacted]";

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://[^/@:]*:)(.*)@").expect("it is fixed"));

/// The text of the setting at `path`. What it hides stays hidden in the requests that are printed.
pub(super) fn setting(path: &[&str], text: &str) -> String {
    if secrets::may_be_secret(path, text) {
        hide(text);
        return HIDDEN.to_owned();
    }
    if secrets::names(path).0 == "redis" {
        return with_hidden_password(text.split('?').next().unwrap_or_default());
    }
    keys_in(&PLACEHOLDER.replace_all(text, ""), true).iter().flatten().for_each(|key| hide(key));
    secrets::hide_inline(text);
    redact_text(&with_hidden_password(text))
}

fn with_hidden_password(text: &str) -> String {
    let replace = |found: &regex::Captures| match PLACEHOLDER.replace_all(&found[2], "").is_empty()
    {
        true => found[0].to_owned(),
        false => format!("{}{HIDDEN}@", &found[1]),
    };
    URL_PASSWORD.replace(text, replace).into_owned()
}

/// A program's arguments, without the values of those such as `--token`.
pub(super) fn arguments(words: &[String]) -> Vec<String> {
    let hidden = |(index, word): (usize, &String)| match secrets::in_argument(
        words[..index].last().map(String::as_str),
        word,
    ) {
        Some(secret) => format!("{}{HIDDEN}", &word[..word.len() - secret.len()]),
        None => setting(&[], word),
    };
    words.iter().enumerate().map(hidden).collect()
}

/// A header of a request that was built.
pub(super) fn header(name: &str, value: &str) -> String {
    let is_ours = matches!(name, "idempotency-key" | "ackline-job-key");
    match value.split_once(' ') {
        _ if is_ours || !(names_a_key(name) || carries_credentials(name)) => redact_text(value),
        Some((scheme @ ("Bearer" | "Basic"), _)) => format!("{scheme} {HIDDEN}"),
        _ => HIDDEN.to_owned(),
    }
}
