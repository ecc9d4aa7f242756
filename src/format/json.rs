//! Looking inside JSON without rewriting its numbers.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// The value at a path such as `user.emails.0` or `$.user.emails[0]`. An empty path is the whole.
pub(crate) fn member<'a>(json: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    // A member's own name may hold those characters, so the path is first taken as it is.
    at_dotted(json, path).or_else(|| {
        let rooted = path.strip_prefix('$').filter(|rest| rest.starts_with(['.', '[']));
        let dotted = rooted.unwrap_or(path).replace('[', ".").replace([']', '"', '\''], "");
        at_dotted(json, Some(&dotted).filter(|dotted| *dotted != path)?)
    })
}

fn at_dotted<'a>(json: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    path.split('.').filter(|step| !step.is_empty()).try_fold(json, |value, step| {
        match members(value) {
            Some(members) => members.get(step).copied(),
            None => serde_json::from_str::<Vec<&RawValue>>(value.get())
                .ok()?
                .get(step.parse::<usize>().ok()?)
                .copied(),
        }
    })
}

/// The members of an object.
pub(crate) fn members(json: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json.get()).ok()
}

/// A string's content, or any other value as it is written.
pub(crate) fn text(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
}

/// The text of a string, number or boolean.
pub(crate) fn scalar(json: &RawValue) -> Option<String> {
    (!json.get().starts_with(['{', '[', 'n'])).then(|| text(json))
}

/// The same JSON over several lines, unless that would change any of its numbers or strings.
pub(crate) fn indented(json: &str) -> Option<String> {
    let mut pretty = Vec::new();
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_transcode::transcode(&mut reader, &mut serde_json::Serializer::pretty(&mut pretty))
        .ok()?;
    let tokens = |text: &str| text.split_whitespace().collect::<String>();
    String::from_utf8(pretty).ok().filter(|pretty| tokens(pretty) == tokens(json))
}

#[test]
fn a_path_can_be_written_as_in_javascript_or_jsonpath() {
    let json =
        serde_json::from_str(r#"{"errors": [{"m": 1}], "a[0]": 2, "$id": 3, "id": 4}"#).unwrap();
    let at = |path| member(json, path).map(RawValue::get);
    for path in ["errors.0.m", "errors[0].m", "$.errors[0]['m']", ".errors[0].m"] {
        assert_eq!(at(path), Some("1"), "{path}");
    }
    assert_eq!(["a[0]", "$id", "errors[1]", "$errors"].map(at), [Some("2"), Some("3"), None, None]);
}
