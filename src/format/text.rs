//! Making other people's bytes safe to show.

const MAX_QUOTED: usize = 60;

/// The start of `value` in quotes, with anything unprintable escaped.
pub(crate) fn quoted(value: &[u8]) -> String {
    let start = String::from_utf8_lossy(&value[..value.len().min(MAX_QUOTED)]);
    let more = if value.len() > MAX_QUOTED { "…" } else { "" };
    format!("\"{}{more}\"", start.escape_debug())
}

/// At most `max` bytes of `text`, ending in `…` if some were left out.
pub(crate) fn shortened(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(max.saturating_sub('…'.len_utf8()));
    format!("{}…", &text[..end])
}

/// Spells out control codes, and those that reorder text. It uses JSON's own escapes, so that JSON
/// stays valid and means the same.
#[cfg(feature = "cli")]
pub(crate) fn escape(text: &str, keep_lines: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\n' if keep_lines => escaped.push('\n'),
            '\n' => escaped.push_str("\\n"),
            _ if character.is_control() || reorders => {
                escaped += &format!("\\u{:04x}", character as u32)
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

/// What a list shows of an error.
pub(crate) fn first_line(error: &str) -> &str {
    error.trim_start().lines().next().unwrap_or_default()
}

/// "1,204".
pub(crate) fn thousands(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        rest => format!("{},{:03}", thousands(rest), number % 1000),
    }
}

/// "1 job" or "1,204 jobs".
pub(crate) fn jobs(count: u64) -> String {
    format!("{} job{}", thousands(count), if count == 1 { "" } else { "s" })
}

/// An error and its causes on one line.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Serde quotes a string that is in the wrong place, and that string may be a secret. It also names types
/// as Rust does.
#[cfg(feature = "cli")]
pub(crate) fn without_value(message: &str) -> String {
    let parts = message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid "));
    let Some((found, expected)) = parts else { return message.to_owned() };
    let is_string = found.starts_with("invalid type: string ");
    let expected = match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" if is_string => "a whole number, without quotes",
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number that is not negative",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false, without quotes",
        "a sequence" => "a list in square brackets",
        other => other,
    };
    format!("{}, expected {expected}", if is_string { "invalid type: a string" } else { found })
}
