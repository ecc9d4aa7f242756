//! Keeps secrets out of logs and errors.

use std::sync::{LazyLock, Mutex, PoisonError, RwLock};

use regex::bytes::Regex;

/// Hiding a shorter value would mangle messages, and protect nothing.
const MIN_HIDDEN: usize = 4;
/// A shorter value could be in an answer by chance, so it never changes an output.
#[cfg(feature = "cli")]
const MIN_CREDENTIAL: usize = 16;
/// A longer secret is hidden in pieces, to keep each pattern small.
const PIECE: usize = 256;
const VALUES_KEPT: usize = 8;
/// The most bytes that one byte of a secret can take, as in `&#x0026;`.
const MAX_GROWTH: usize = 8;
const HIDDEN: &[u8] = b"[redacted]";

/// Every secret that this process knows. It is one list for all handlers, since two of them may
/// call the same API.
static SECRETS: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

struct Secret {
    text: String,
    pattern: Regex,
    /// How often it has been hidden, and not forgotten.
    uses: usize,
    /// It is known to be a secret, and not only taken for one to be safe.
    is_credential: bool,
}

/// The last values of a secret that is renewed. Keeping them all would slow a worker down as the weeks pass.
#[derive(Default)]
pub(crate) struct Rotation(std::collections::VecDeque<Vec<String>>);

impl Rotation {
    /// Hides the parts of a new value, and forgets those of one that is long past.
    pub fn hide(&mut self, parts: Vec<String>) {
        parts.iter().for_each(|part| hide(part));
        self.0.push_front(parts);
        let past =
            self.0.drain(VALUES_KEPT.min(self.0.len())..).flatten().flat_map(|part| pieces(&part));
        let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
        for piece in past {
            secrets
                .iter_mut()
                .filter(|known| known.text == piece)
                .for_each(|known| known.uses -= 1);
        }
        secrets.retain(|known| known.uses > 0);
    }
}

fn pieces(secret: &str) -> Vec<String> {
    // A program's output is logged a line at a time.
    let lines = secret
        .lines()
        .map(str::trim)
        .filter(|line| *line != secret && line.len() >= 4 * MIN_HIDDEN);
    let characters: Vec<char> = secret.chars().collect();
    let size = characters.len().div_ceil(characters.len().div_ceil(PIECE).max(1));
    let own = characters.chunks(size.max(1)).filter(|_| secret.len() >= MIN_HIDDEN);
    lines.flat_map(pieces).chain(own.map(String::from_iter)).collect()
}

/// Makes [`redact`] remove this value, however URLs, JSON or HTML spell each of its characters.
pub(crate) fn hide(secret: &str) {
    learn(secret, true);
}

/// Like [`hide`], for a value that may just as well be harmless. It is never taken out of an output.
#[cfg(feature = "cli")]
pub(crate) fn hide_in_case(text: &str) {
    learn(text, false);
}

/// Like [`hide`], for a password of Redis, which is read again and again and may be renewed.
pub(crate) fn hide_password(password: &str) {
    static RECENT: LazyLock<Mutex<Rotation>> = LazyLock::new(Mutex::default);
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if !recent.0.iter().flatten().any(|known| known == password) {
        recent.hide(vec![password.to_owned()]);
    }
}

fn learn(secret: &str, is_credential: bool) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    for text in pieces(secret) {
        match secrets.iter_mut().find(|known| known.text == text) {
            Some(known) => {
                known.uses += 1;
                known.is_credential |= is_credential;
            }
            None => {
                let pattern = Regex::new(&pattern_of(&text))
                    .expect("the pattern is escaped, and of bounded size");
                secrets.push(Secret { text, pattern, uses: 1, is_credential });
            }
        }
    }
}

/// The credentials that a request carries in any of its `parts`: those of this process, and those of `own`.
#[cfg(feature = "cli")]
pub(crate) fn credentials_in(parts: &[&[u8]], own: &[String]) -> Vec<String> {
    let is_long = |text: &&String| text.chars().count() >= MIN_CREDENTIAL;
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let known = (secrets.iter().filter(|known| known.is_credential && is_long(&&known.text)))
        .filter(|known| parts.iter().any(|part| known.pattern.is_match(part)))
        .map(|known| &known.text);
    let own = (own.iter().filter(is_long))
        .filter(|text| parts.iter().any(|part| may_hold(&String::from_utf8_lossy(part), text)));
    known.chain(own).cloned().collect()
}

fn pattern_of(secret: &str) -> String {
    secret.chars().map(|character| format!("(?:{})", spellings(character))).collect()
}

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
pub(crate) fn margin() -> usize {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().map(|known| known.text.len() * MAX_GROWTH).max().unwrap_or(0)
}

/// `cut` says that the bytes are the start of something longer. Their last [`margin`] could then end
/// in part of a secret, so it is blanked. The length stays, so that the cut still shows.
pub(crate) fn redact(bytes: Vec<u8>, cut: bool) -> Vec<u8> {
    let end = if cut { bytes.len().saturating_sub(margin()) } else { bytes.len() };
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    let mut found: Vec<_> = secrets
        .iter()
        .flat_map(|known| known.pattern.find_iter(&bytes).map(|hit| hit.range()))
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

/// Every spelling keeps the letters and digits, so most texts need no pattern at all.
#[cfg(feature = "cli")]
fn may_hold(text: &str, secret: &str) -> bool {
    let mut runs = secret.split(|character: char| !character.is_ascii_alphanumeric());
    secret.len() >= MIN_HIDDEN && runs.all(|run| text.contains(run))
}

/// Removes just these secrets. Those that only one job knows may be too many to keep a pattern for each.
#[cfg(feature = "cli")]
pub(crate) fn redact_these(bytes: Vec<u8>, secrets: &[String]) -> Vec<u8> {
    if secrets.is_empty() {
        return bytes;
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut present = Vec::from_iter(secrets.iter().filter(|secret| may_hold(&text, secret)));
    // Of two that start alike, the longer has to be tried first.
    present.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let patterns = Vec::from_iter(present.into_iter().map(|secret| pattern_of(secret)));
    match patterns.is_empty() {
        true => bytes,
        // Only a huge secret makes a pattern too large.
        false => Regex::new(&patterns.join("|"))
            .map_or(HIDDEN.to_vec(), |pattern| pattern.replace_all(&bytes, HIDDEN).into_owned()),
    }
}

pub(crate) fn redact_text(text: &str) -> String {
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
    fn a_secret_that_is_renewed_keeps_its_last_values_and_those_that_others_use() {
        let mut rotation = Rotation::default();
        hide("rotated-a");
        ('a'..='k').for_each(|letter| rotation.hide(vec![format!("rotated-{letter}")]));
        assert_eq!(
            redact_text("rotated-a rotated-c rotated-d rotated-k"),
            "[redacted] rotated-c [redacted] [redacted]"
        );
    }

    #[test]
    fn a_long_secret_is_hidden_whole() {
        let secret: String = (0..300).map(|number| format!("{number}+/")).collect();
        hide(&secret);
        assert_eq!(redact_text(&secret).replace("[redacted]", ""), "");
    }
}
