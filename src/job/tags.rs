//! A job's tags: words to find it by, which stay with its outcome.

use super::name::label;

pub(crate) const TAGS: &str = "ackline.tags";
const MAX_TAGS: usize = 10;

/// `outcome.lua` reads them the same way.
pub(crate) fn read_tags(value: &[u8]) -> Result<Vec<String>, String> {
    let mut tags: Vec<String> = Vec::new();
    for word in value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii) {
        if word.is_empty() || tags.iter().any(|tag| tag.as_bytes() == word) {
            continue;
        } else if tags.len() == MAX_TAGS {
            return Err(format!("there are more than {MAX_TAGS}"));
        }
        tags.push(label(word).map_err(|why| format!("a tag {why}"))?.to_owned());
    }
    Ok(tags)
}

/// Checks one tag that is given by itself.
pub(crate) fn check_tag(tag: &str) -> Result<(), String> {
    match tag.contains(',') {
        true => Err("cannot hold a comma".to_owned()),
        false => label(tag.trim_ascii().as_bytes()).map(drop),
    }
}
