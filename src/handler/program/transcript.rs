//! What a program prints: its lines for the log, and both of its ends for an error.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::format::text::shortened;
use crate::redact::{margin, redact, redact_text};

/// How much of each end an error keeps.
const END: usize = 8 << 10;
const MAX_LINE: usize = 8 << 10;
const MAX_HEADLINE: usize = 500;

pub(in crate::handler) async fn drain(
    mut pipe: impl AsyncRead + Unpin,
    mut take: impl FnMut(&[u8]),
) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(size @ 1..) = pipe.read(&mut buffer).await {
        take(&buffer[..size]);
    }
}

/// Its size is bounded, however much the program prints. A cut may fall inside a secret, so each part is
/// kept with a margin, which is dropped once the secrets are hidden.
pub(in crate::handler) struct Transcript {
    margin: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    is_cut: bool,
    line: Vec<u8>,
}

impl Transcript {
    pub fn new() -> Self {
        Self {
            margin: margin(),
            head: Vec::new(),
            tail: VecDeque::new(),
            is_cut: false,
            line: Vec::new(),
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let kept = END + self.margin;
        let (first, rest) = chunk.split_at(chunk.len().min(kept - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(kept);
        self.is_cut |= self.tail.drain(..excess).len() > 0;
    }

    /// The same, and gives each line that is now complete to `log`.
    pub fn push_lines(&mut self, chunk: &[u8], mut log: impl FnMut(&str)) {
        self.push(chunk);
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(&piece[..piece.len().min(MAX_LINE + self.margin - self.line.len())]);
            if piece.ends_with(b"\n") {
                self.flush(&mut log);
            }
        }
    }

    /// Gives `log` the last line, if that has no end.
    pub fn flush(&mut self, mut log: impl FnMut(&str)) {
        let is_cut = self.line.len() == MAX_LINE + self.margin;
        let line = redact(std::mem::take(&mut self.line), is_cut);
        if !line.trim_ascii().is_empty() {
            log(&String::from_utf8_lossy(line.trim_ascii_end()));
        }
    }

    /// Starts the text afresh.
    #[cfg(feature = "cli")]
    pub fn forget(&mut self) {
        self.head.clear();
        self.tail.clear();
        self.is_cut = false;
    }

    pub fn text(&self) -> String {
        let tail = Vec::from(self.tail.clone());
        if !self.is_cut {
            return both_ends(
                redact_text(&String::from_utf8_lossy(&[&self.head[..], &tail].concat())).trim(),
            );
        }
        let head = String::from_utf8_lossy(&redact(self.head.clone(), true)).into_owned();
        let tail = redact_text(&String::from_utf8_lossy(&tail));
        format!("{}…{}", head.trim(), tail[tail.ceil_char_boundary(self.margin)..].trim_end())
    }
}

/// A long text without its middle.
pub(in crate::handler) fn both_ends(text: &str) -> String {
    match text.len().checked_sub(END).filter(|tail| *tail > END) {
        Some(tail) => format!(
            "{}…{}",
            &text[..text.floor_char_boundary(END)],
            &text[text.ceil_char_boundary(tail)..]
        ),
        None => text.to_owned(),
    }
}

/// `what`, and then what the program printed. Of several lines, the one that says what went wrong comes
/// first, before an empty line. Dead jobs are grouped by that much.
pub(in crate::handler) fn with_headline(what: &str, printed: &str) -> String {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?-u)(Error|Exception)( \[\w+\])?:|(Fatal|Parse) error:|^panic:|Exception$|Error\)$",
        )
        .expect("the pattern is fixed")
    });
    if !printed.contains('\n') {
        return format!("{what}{}{printed}", if printed.is_empty() { "" } else { ": " });
    }
    // Frames are indented. Python puts the message after them, and most others before.
    let mut lines =
        printed.lines().filter(|line| line.starts_with(|first: char| !first.is_whitespace()));
    let message = lines
        .clone()
        .find(|line| MESSAGE.is_match(line) && !printed.contains("Traceback (most recent"));
    let headline = message.or_else(|| lines.next_back()).unwrap_or_default();
    format!("{what}: {}\n\n{printed}", shortened(headline, MAX_HEADLINE))
}
