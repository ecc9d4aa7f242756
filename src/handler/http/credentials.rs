//! Recognising the parts of a URL, and the headers, that say who is asking.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::Url;

const LONG_PART: usize = 20;
/// How the names of query parameters that hold a key end.
const KEY_ENDINGS: [&str; 8] =
    ["key", "token", "secret", "password", "sig", "signature", "auth", "code"];

/// If `text` is a URL, gives the parts of it that look like keys. The rest need not be hidden,
/// since answers often hold links to the same host. A URL that is itself a `secret` may have a key
/// in any long part.
pub(crate) fn keys_in(text: &str, secret: bool) -> Option<Vec<String>> {
    let url =
        Url::parse(text).ok().filter(|url| url.scheme().starts_with("http") && url.has_host())?;
    let is_long = |part: &str| secret && part.len() >= LONG_PART;
    let parts = url.path().split('/').filter(|segment| is_long(segment)).chain(url.password());
    let parts = parts.map(|part| percent_decode_str(part).decode_utf8_lossy());
    let values = url
        .query_pairs()
        .filter(|(name, value)| is_long(value) || (value.len() >= 8 && names_a_key(name)));
    Some(parts.chain(values.map(|(_, value)| value)).map(Into::into).collect())
}

pub(crate) fn names_a_key(name: &str) -> bool {
    let name = name.to_lowercase();
    KEY_ENDINGS.iter().any(|word| name.ends_with(word))
}

/// Whether a header of this name says who is asking.
pub(crate) fn carries_credentials(header: &str) -> bool {
    let name = header.to_ascii_lowercase();
    name != "idempotency-key"
        && (names_a_key(&name) || name.ends_with("authorization") || name == "cookie")
}

/// What a URL's user and password become in the header `Authorization`.
pub(super) fn basic_login(url: &Url) -> Option<String> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = [url.username(), url.password().unwrap_or_default()].map(decoded);
    login.iter().any(|part| !part.is_empty()).then(|| BASE64_STANDARD.encode(login.join(":")))
}
