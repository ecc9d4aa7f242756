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
