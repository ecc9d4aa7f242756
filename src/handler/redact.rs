//! Keeps secrets out of what is stored and logged.

use std::sync::{PoisonError, RwLock};

use regex::bytes::Regex;

/// Hiding a shorter value would mangle answers, and protect nothing.
#[cfg(any(feature = "cli", test))]
const MIN_HIDDEN: usize = 4;
/// A longer secret is hidden in pieces, to keep each pattern small.
#[cfg(any(feature = "cli", test))]
const PIECE: usize = 256;
/// The most bytes that one byte of a secret can take, as in `&#x0026;`.
const MAX_GROWTH: usize = 8;
const HIDDEN: &[u8] = b"[redacted]";

/// Every secret that this process has read. It is one list for all handlers, since two of them may
/// call the same API, and it keeps the values from before a rotation.
static SECRETS: RwLock<Vec<(String, Regex)>> = RwLock::new(Vec::new());

/// Makes [`redact`] remove this value, however URLs, JSON or HTML spell each of its characters.
#[cfg(any(feature = "cli", test))]
pub(super) fn hide(secret: &str) {
    // A program's output is logged a line at a time.
    secret
        .lines()
        .map(str::trim)
        .filter(|line| *line != secret && line.len() >= 4 * MIN_HIDDEN)
        .for_each(hide);
    let characters: Vec<char> = secret.chars().collect();
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    let size = characters.len().div_ceil(characters.len().div_ceil(PIECE).max(1));
    for piece in characters.chunks(size.max(1)).filter(|_| secret.len() >= MIN_HIDDEN) {
        let text = String::from_iter(piece);
        if !secrets.iter().any(|known| known.0 == text) {
            let pattern: String =
                piece.iter().map(|character| format!("(?:{})", spellings(*character))).collect();
            secrets.push((
                text,
                Regex::new(&pattern).expect("the pattern is escaped, and of bounded size"),
            ));
        }
    }
}

#[cfg(any(feature = "cli", test))]
fn spellings(character: char) -> String {
    let literal = regex::escape(&character.to_string());
    if character.is_ascii_alphanumeric() {
        return literal;
    }
    let percent: String =
        character.to_string().bytes().map(|byte| format!("%(?:25)?{byte:02x}")).collect();
    let json: String =
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let special = match character {
        ' ' => r"|\+",
        '&' => "|&amp;",
        '<' => "|&lt;",
        '>' => "|&gt;",
        '"' => "|&quot;",
        '\'' => "|&apos;",
        '\n' => r"|\\n",
        '\r' => r"|\\r",
        '\t' => r"|\\t",
        _ => "",
    };
    let code = u32::from(character);
    format!(r"(?i-u:{percent}|{json}|&#0{{0,2}}{code};|&#x0{{0,2}}{code:x};{special})|\\?{literal}")
}

/// How far past a limit to read, so that a secret which straddles it is still recognised.
pub(super) fn margin() -> usize {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().map(|(text, _)| text.len() * MAX_GROWTH).max().unwrap_or(0)
}

/// `cut` says that the bytes are the start of something longer. Their last [`margin`] could then end
/// in part of a secret, so it is blanked. The length stays, so that the cut still shows.
pub(super) fn redact(bytes: Vec<u8>, cut: bool) -> Vec<u8> {
    let end = if cut { bytes.len().saturating_sub(margin()) } else { bytes.len() };
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let mut found: Vec<_> = secrets
        .iter()
        .flat_map(|(_, pattern)| pattern.find_iter(&bytes).map(|hit| hit.range()))
        .collect();
    if found.is_empty() && !cut {
        return bytes;
    }
    found.sort_unstable_by_key(|range| range.start);
    let (mut clean, mut from) = (Vec::with_capacity(bytes.len()), 0);
    for range in found.into_iter().filter(|range| range.start < end) {
        if range.start >= from {
            clean.extend([&bytes[from..range.start], HIDDEN].concat());
        }
        from = from.max(range.end);
    }
    clean.extend(&bytes[from.min(end)..end]);
    if cut {
        clean.resize(bytes.len().max(clean.len()), b' ');
    }
    clean
}

/// Removes secrets that only one job knows. There may be too many of those to keep a pattern for each.
#[cfg(feature = "cli")]
pub(super) fn redact_these(bytes: Vec<u8>, secrets: &[&str]) -> Vec<u8> {
    let text = String::from_utf8_lossy(&bytes);
    // Every spelling keeps the letters and digits, so most replies need no pattern at all.
    let may_occur = |secret: &&&str| {
        let mut runs = secret.split(|character: char| !character.is_ascii_alphanumeric());
        secret.len() >= MIN_HIDDEN && runs.all(|run| text.contains(run))
    };
    let patterns: Vec<String> = (secrets.iter().filter(may_occur))
        .map(|secret| {
            secret.chars().map(|character| format!("(?:{})", spellings(character))).collect()
        })
        .collect();
    match patterns.is_empty() {
        true => bytes,
        // Only a huge secret makes a pattern too large.
        false => Regex::new(&patterns.join("|"))
            .map_or(HIDDEN.to_vec(), |pattern| pattern.replace_all(&bytes, HIDDEN).into_owned()),
    }
}

pub(super) fn redact_text(text: &str) -> String {
    String::from_utf8_lossy(&redact(text.into(), false)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_under_any_mix_of_escapes() {
        hide("aB+c/d= é");
        for echo in [
            "aB+c/d= é",
            "aB%2Bc%2fd%3d+%C3%A9",
            r"aB\u002Bc\/d\u003d \u00e9",
            "aB&#43;c&#x2F;d&#61;%2520&#233;",
        ] {
            assert_eq!(redact_text(&format!("<{echo}>")), "<[redacted]>", "{echo}");
        }
        assert_eq!(redact_text("ab+c/d= é"), "ab+c/d= é");
    }

    #[test]
    fn a_long_secret_is_hidden_whole() {
        let secret: String = (0..300).map(|number| format!("{number}+/")).collect();
        hide(&secret);
        assert_eq!(redact_text(&secret).replace("[redacted]", ""), "");
    }
}
