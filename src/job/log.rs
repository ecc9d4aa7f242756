//! A job's log. It is stored as one JSON array to a line, and an empty line stands for older lines that
//! were dropped (`logs.lua`).

use std::collections::VecDeque;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::format::text::shortened;
use crate::format::time::rfc3339;

const MAX_MESSAGE: usize = 4 << 10;
/// Escaping can make JSON six times as long as the text in it.
const MAX_GROWTH: usize = 8;

/// One line of a job's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LogLine {
    /// When it was written, in RFC 3339.
    pub at: String,
    /// The attempt that wrote it, counting from 1.
    pub attempt: u32,
    /// How much it matters.
    pub level: LogLevel,
    /// Its text, cut to 4 KiB.
    pub message: String,
}

/// How much a line of a job's log matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogLevel {
    /// A detail.
    Debug,
    /// The usual level.
    Info,
    /// Something unexpected.
    Warn,
    /// Something that went wrong.
    Error,
}

impl std::fmt::Display for LogLevel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        })
    }
}

/// Gives the lines of a stored log, and whether older ones were dropped.
pub(crate) fn read(stored: &str) -> (Vec<LogLine>, bool) {
    let line = |json| {
        let (_run, at, attempt, level, message): (u32, _, _, _, _) =
            serde_json::from_str(json).ok()?;
        Some(LogLine { at: rfc3339(at), attempt, level, message })
    };
    (stored.lines().filter_map(line).collect(), stored.starts_with('\n'))
}

/// The newest lines of one run.
pub(crate) struct RunLog {
    /// Tells this run's lines from those of others, so that storing them again replaces them.
    run: u32,
    attempt: u32,
    max: usize,
    /// A time on Redis's clock, and when that was.
    clock: (u64, Instant),
    lines: VecDeque<String>,
    bytes: usize,
    has_dropped: bool,
    pub is_unsaved: bool,
}

/// A run's lines, and how many bytes that leaves for those of earlier runs: -1 if some of its own were dropped.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Excerpt(String, i64);

impl Excerpt {
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl RunLog {
    pub fn new(attempt: u32, max: usize, clock: (u64, Instant)) -> Self {
        let (run, lines) = (fastrand::u32(..), VecDeque::new());
        Self { run, attempt, max, clock, lines, bytes: 0, has_dropped: false, is_unsaved: false }
    }

    pub fn push(&mut self, now: Instant, level: LogLevel, message: &str) {
        let at = self.clock.0 + now.saturating_duration_since(self.clock.1).as_millis() as u64;
        let encode = |most| {
            let line = (self.run, at, self.attempt, level, shortened(message, most));
            serde_json::to_string(&line).expect("a line holds only strings and numbers") + "\n"
        };
        let sizes = [MAX_MESSAGE, self.max / 2, self.max / MAX_GROWTH].into_iter();
        let Some(line) = sizes.filter(|_| self.max > 0).map(encode).find(|it| it.len() <= self.max)
        else {
            return;
        };
        (self.bytes, self.is_unsaved) = (self.bytes + line.len(), true);
        self.lines.push_back(line);
        while self.bytes > self.max {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
            self.has_dropped = true;
        }
    }

    /// `None` if the run has logged nothing.
    pub fn excerpt(&mut self) -> Option<Excerpt> {
        self.is_unsaved = false;
        let room = if self.has_dropped { -1 } else { (self.max - self.bytes) as i64 };
        (self.bytes > 0).then(|| Excerpt(self.lines.iter().map(String::as_str).collect(), room))
    }
}

#[test]
fn a_log_keeps_its_newest_lines_within_its_bytes() {
    let now = Instant::now();
    let mut log = RunLog::new(2, 300, (1000, now));
    (0..100).for_each(|number| log.push(now, LogLevel::Info, &format!("line {number}")));
    log.push(now, LogLevel::Warn, &"\u{1}".repeat(10_000));
    log.push(now, LogLevel::Error, "two\nlines");
    let Excerpt(text, room) = log.excerpt().unwrap();
    assert!(text.len() <= 300 && room == -1, "{text}");
    let (lines, _) = read(&text);
    let [.., long, last] = &lines[..] else { panic!("{lines:?}") };
    assert!(long.message.ends_with('…'));
    assert_eq!((last.attempt, last.level, &*last.message), (2, LogLevel::Error, "two\nlines"));
}
