//! Looking for a text in what a job holds, as a person would read it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::entry::{Field, reserved_index, reserved_value};
use super::payload::{Encoding, Payload};
use super::values::object_of;

const MAX_NESTING: usize = 4;

/// A job's payload as text, or else its producer's own fields, which then stand for one.
pub(crate) fn payload_text(fields: &[Field]) -> Option<Cow<'_, str>> {
    let Some(bytes) = reserved_value(fields, "payload") else {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let own = Vec::from_iter(own_fields(fields).map(|(name, value)| (text(name), text(value))));
        return (!own.is_empty()).then(|| text(&object_of(&own)).into());
    };
    let is_packed = |name: &[u8]| !name.trim_ascii().eq_ignore_ascii_case(b"json");
    let unpacked =
        reserved_value(fields, "encoding").filter(|name| is_packed(name)).and_then(|_| {
            let payload = Payload { bytes: bytes.to_vec(), encoding: Some(Encoding::Msgpack) };
            String::from_utf8(payload.for_outside().ok()?.into_owned()).ok()
        });
    Some(unpacked.map_or_else(|| String::from_utf8_lossy(bytes), Cow::Owned))
}

fn own_fields(fields: &[Field]) -> impl Iterator<Item = &Field> {
    fields.iter().filter(|(name, _)| reserved_index(&String::from_utf8_lossy(name)).is_none())
}

/// Whether any field has `wanted`, which has been [`folded`].
pub(crate) fn is_in_fields(wanted: &str, fields: &[Field]) -> bool {
    let mut others = fields.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(b"payload"));
    payload_text(fields).is_some_and(|text| is_in(wanted, &text))
        || others.any(|(_, value)| is_in(wanted, &String::from_utf8_lossy(value)))
}

/// Without letter case. A sigma's lower case would depend on its place in the word.
pub(crate) fn folded(text: &str) -> String {
    let lower = text.to_lowercase();
    if lower.is_ascii() { lower } else { lower.replace('ς', "σ") }
}

/// JSON may spell a letter as `\u00e9` and a slash as `\/`, and may be inside a string of other JSON.
pub(crate) fn is_in(wanted: &str, text: &str) -> bool {
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_NESTING {
        if folded(&text).contains(wanted) {
            return true;
        } else if !text.contains('\\') {
            break;
        }
        text = unescaped(&text).into();
    }
    false
}

fn unescaped(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)\\ud[89ab][0-9a-f]{2}\\u[0-9a-f]{4}|\\u[0-9a-f]{4}|\\["\\/bfnrt]"#)
            .expect("the pattern is fixed")
    });
    let read = |found: &Captures| {
        serde_json::from_str(&format!("\"{}\"", &found[0])).unwrap_or_else(|_| found[0].to_owned())
    };
    ESCAPE.replace_all(text, read).into_owned()
}

#[test]
fn a_text_is_found_through_escapes_and_letter_case() {
    for (text, wanted) in [
        (r#"{"inner":"{\"n\":\"Jos\\u00e9\"}"}"#, "josé"),
        (r#"{"a":"x\u00E9y","b":"\ud83d","big":1e999}"#, "xéy"),
        (r#"{"n":"Caf\u00e9 \ud83d\ude00"}"#, r#""n":"café 😀"#),
        (r"C:\new", r"c:\new"),
        ("ΚΟΣΜΟΣ", "ΚΟΣ"),
    ] {
        assert!(is_in(&folded(wanted), text) && !is_in("other", text), "{text}");
    }
}
