//! Finds the secrets that are written into the config file, by their names and places.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::environment::{SERVICE_SECRETS, secret, variable};
use crate::handler::http::credentials;
use crate::redact::{hide, hide_in_case};

/// Any other header that the file sets may be a credential.
const HARMLESS_HEADERS: [&str; 4] = ["content-type", "accept", "user-agent", "prefer"];
/// A shorter word of a header is more likely a name or a scheme.
const MIN_WORD: usize = 8;

pub(crate) static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{[^{}]*\}\}").expect("it is fixed"));

/// A URL's password, or its user if it has none; a header or a flag in a command; a member of JSON text; and a field of a form.
static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"https?://([^/@:{]+):?@",
        r"://[^/@:]*:([^/@]+)@",
        r#"(?i)(?:^|['"])(?:authorization|cookie|[\w-]*(?:key|token)): *(?:bearer +|basic +)?([^'"]+)"#,
        r#"(?i)\s--[\w-]*(?:password|secret|token|api-?key) +['"]?([^\s'"]+)"#,
        r#"(?i)(?:password|passwd|secret|token|api[_-]?key)=['"]?([^&\s'"]+)"#,
        r#"(?i)"\w*(?:password|passwd|pwd|secret|token|api_?key)" *: *"([^"]+)""#,
    ];
    Regex::new(&forms.map(|form| format!("(?:{form})")).join("|")).expect("it is fixed")
});

pub(crate) fn names_a_key(name: &str) -> bool {
    credentials::names_a_key(name)
        || ["passwd", "pwd", "assertion"].iter().any(|word| name.to_lowercase().ends_with(word))
}

/// The name of the setting at `path`, and that of its table.
pub(crate) fn names<'a>(path: &[&'a str]) -> (&'a str, &'a str) {
    let mut names = path.iter().rev().copied().filter(|name| name.parse::<usize>().is_err());
    (names.next().unwrap_or_default(), names.next().unwrap_or_default())
}

/// Whether the text that is written for the setting at `path` may be a secret as a whole.
pub(crate) fn may_be_secret(path: &[&str], text: &str) -> bool {
    let has_the_place = match names(path) {
        (name, "headers") => !HARMLESS_HEADERS.contains(&&*name.to_ascii_lowercase()),
        (name, "query" | "form" | "params") => names_a_key(name),
        ("key", _) if path.contains(&"json") => text.len() >= MIN_WORD,
        // Elsewhere `key` is a tenant, and `code` or `auth` no secret.
        (name, _) => {
            name == "sign"
                || names_a_key(name) && !["key", "code", "client_auth", "per_key"].contains(&name)
        }
    };
    let written = PLACEHOLDER.replace_all(text, "");
    has_the_place && !matches!(written.trim(), "" | "Bearer" | "Basic" | "Token" | "-")
}

/// The secret in one of a program's arguments, such as the value of `--token`.
pub(crate) fn in_argument<'a>(before: Option<&str>, word: &'a str) -> Option<&'a str> {
    let takes_secret = |flag: &str| {
        let is_login = matches!(flag, "-u" | "--user") && word.contains(':');
        is_login || flag.starts_with('-') && !flag.contains('=') && names_a_key(flag)
    };
    match word.split_once('=') {
        Some((name, value)) if names_a_key(name) => Some(value),
        _ => before.is_some_and(takes_secret).then_some(word),
    }
}

/// Hides the secrets inside any setting's text.
pub(crate) fn hide_inline(text: &str) {
    for found in INLINE.captures_iter(&PLACEHOLDER.replace_all(text, "")) {
        found.iter().skip(1).flatten().for_each(|secret| hide_in_case(secret.as_str()));
    }
}

/// Hides those of `value`, which is at `path` in the file.
pub(super) fn hide_written<'a>(path: &mut Vec<&'a str>, value: &'a Value) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                path.push(name);
                hide_written(path, member);
                path.pop();
            }
        }
        Value::Array(words) if matches!(path[..], ["handlers", _, "exec" | "pool"]) => {
            hide_arguments(&Vec::from_iter(words.iter().filter_map(Value::as_str)))
        }
        Value::Array(items) => items.iter().for_each(|item| hide_written(path, item)),
        Value::String(text) if may_be_secret(path, text) => hide_setting(path, text),
        Value::String(text) => hide_inline(text),
        _ => {}
    }
}

pub(crate) fn hide_arguments(words: &[&str]) {
    for (index, word) in words.iter().enumerate() {
        in_argument(words[..index].last().copied(), word)
            .map_or_else(|| hide_inline(word), hide_in_case);
    }
}

fn hide_setting(path: &[&str], text: &str) {
    let (name, table) = names(path);
    for written in PLACEHOLDER.split(text).map(str::trim) {
        // An API may echo the token of "Bearer TOKEN" alone, or one of several cookies.
        let words = written.split([' ', ';', ',', '=']).filter(|word| word.len() >= MIN_WORD);
        match table {
            "headers" if credentials::carries_credentials(name) => {
                let is_whole = written == text.trim();
                words.chain(is_whole.then_some(written)).for_each(hide)
            }
            "headers" if written.len() < MIN_WORD => {}
            // Such as a product's or a country's, which an answer may well hold.
            _ if name != "code" && name.to_lowercase().ends_with("code") => hide_in_case(written),
            "query" | "form" | "params" => hide(written),
            _ if path.contains(&"json") => hide(written),
            _ => hide_in_case(written),
        }
    }
}

/// A program can come by these in other ways than its own variables.
pub(super) fn hide_variables() {
    SERVICE_SECRETS.into_iter().filter_map(secret).for_each(|secret| hide(secret.trim()));
    let names = ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];
    for headers in names.into_iter().filter_map(variable) {
        let values = headers.split(',').filter_map(|header| Some(header.split_once('=')?.1));
        values.filter(|value| value.len() >= MIN_WORD).for_each(hide_in_case);
    }
}
