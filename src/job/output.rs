//! What a handler returns, and the form in which an outcome holds it.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use regex::bytes::Regex;
use serde::de::IgnoredAny;
use serde_json::value::{RawValue, to_raw_value};

/// Many JSON readers refuse deep nesting, and would then fail on the whole outcome.
const MAX_DEPTH: usize = 100;

/// Why an output that is redacted goes no further. Whoever gets it would not know that it has been changed.
pub(crate) const REDACTED: &str = "a credential that the reply echoes has been taken out of it. Choose a part of the reply with `output`, \
    or use {{ var.NAME }} for a value that is no secret";

/// What a run that has succeeded gives.
#[derive(Clone, Debug, Default)]
pub(crate) struct Output {
    pub bytes: Vec<u8>,
    pub marks: OutputMarks,
}

/// What the bytes of an output do not show.
#[derive(Clone, Debug, Default)]
pub(crate) struct OutputMarks {
    /// Why they are not the job's output, although its work is done.
    pub error: Option<String>,
    /// They are bytes to the handler, even if they spell text or JSON.
    pub is_binary: bool,
    /// A credential has been taken out of them.
    pub is_redacted: bool,
}

pub(crate) enum Form {
    Empty,
    Json(Box<RawValue>),
    Base64(String),
}

impl Output {
    /// An output is stored whole, or not at all. The error says why not.
    pub fn form(&self, max: usize) -> Result<Form, String> {
        if let Some(error) = &self.marks.error {
            return Err(error.clone());
        } else if self.bytes.len() > max {
            return Err(format!("it is larger than max_output ({max} bytes)"));
        }
        Ok(match str::from_utf8(&self.bytes).ok().filter(|_| !self.marks.is_binary) {
            None => Form::Base64(BASE64_STANDARD.encode(&self.bytes)),
            Some("") => Form::Empty,
            Some(text) => Form::Json(match as_json(text)? {
                Some(json) => json,
                None if without_reserved_name(&self.bytes).is_some_and(|rest| is_json(&rest)) => {
                    return Err(RESERVED_NAME.to_owned());
                }
                None => to_raw_value(text).expect("any text is a JSON string"),
            }),
        })
    }
}

pub(crate) const RESERVED_NAME: &str =
    "it has an object whose first member is named $serde_json::private::RawValue";

/// `serde_json` refuses such an object. This gives the text with another name there, if it has one.
pub(crate) fn without_reserved_name(json: &[u8]) -> Option<Vec<u8>> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)\{\s*"\$serde_json::private::RawValue""#).expect("the pattern is fixed")
    });
    START.is_match(json).then(|| START.replace_all(json, br#"{"""#).into_owned())
}

pub(crate) fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

/// Some programs and servers start their JSON with a byte order mark, which is no part of it.
pub(crate) fn without_json_bom(bytes: Vec<u8>) -> Vec<u8> {
    match bytes.strip_prefix("\u{feff}".as_bytes()) {
        Some(json) if is_json(json) => json.to_vec(),
        _ => bytes,
    }
}

/// `text` on one line, if it is JSON. Only the white space between its tokens is dropped.
fn as_json(text: &str) -> Result<Option<Box<RawValue>>, String> {
    // Most outputs have no white space, and are too short to be nested deeply.
    if text.len() <= 2 * MAX_DEPTH && !text.bytes().any(|byte| byte <= b' ') {
        return Ok(RawValue::from_string(text.to_owned()).ok());
    }
    let Ok(json) = serde_json::from_str::<&RawValue>(text) else { return Ok(None) };
    let (mut in_string, mut escaped, mut depth) = (false, false, 0_usize);
    let mut compact = String::with_capacity(text.len());
    for character in json.get().chars() {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            ' ' | '\t' | '\r' | '\n' => continue,
            '[' | '{' if depth == MAX_DEPTH => {
                return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
            }
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            _ => {}
        }
        compact.push(character);
    }
    Ok(RawValue::from_string(compact).ok())
}
