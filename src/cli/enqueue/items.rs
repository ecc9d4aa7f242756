//! Splits JSON Lines, or one JSON array, into items without holding more than one at a time.

use std::cell::Cell;
use std::io::{self, BufRead, Cursor, Read};

use serde::de::{self, Deserializer, IgnoredAny, SeqAccess};
use serde_json::value::RawValue;

/// Room for the white space around an item.
const SLACK: usize = 4096;
pub(super) const ZERO_BYTE: &str = "this is not UTF-8 text, since it has a zero byte. Save the file as UTF-8, or name its encoding, as in --encoding utf-16le";

pub(super) struct Item {
    /// The line on which a row starts, or an item of JSON ends.
    pub line: usize,
    pub json: Box<RawValue>,
}

/// Why the reading stopped before the end.
pub(super) struct Flaw {
    pub line: usize,
    pub why: String,
}

/// Gives each item to `take`, until that refuses one.
pub(super) fn read(
    mut source: impl BufRead,
    max: usize,
    take: impl FnMut(Item) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let max = max.saturating_add(SLACK);
    let mut start = Vec::new();
    let array = is_array(&mut source, &mut start, max)
        .map_err(|error| Flaw { line: 1, why: error.to_string() })?;
    if start.contains(&0) {
        return Err(Flaw { line: 1, why: ZERO_BYTE.to_owned() });
    }
    let source = Cursor::new(start).chain(source);
    if array { read_array(source, max, take) } else { read_lines(source, max, take) }
}

/// JSON Lines may start with an array too. That shows in a complete first line with more after it.
/// What had to be read to tell is left in `start`.
fn is_array(source: &mut impl BufRead, start: &mut Vec<u8>, max: usize) -> io::Result<bool> {
    let mut source = source.take(max as u64);
    let mut next_text = |start: &mut Vec<u8>| loop {
        let from = start.len();
        if source.read_until(b'\n', start)? == 0 || !start[from..].trim_ascii().is_empty() {
            return io::Result::Ok(start[from..].trim_ascii().first().copied());
        }
    };
    if next_text(start)? != Some(b'[') {
        return Ok(false);
    }
    Ok(serde_json::from_slice::<IgnoredAny>(start).is_err() || next_text(start)?.is_none())
}

fn read_lines(
    mut source: impl BufRead,
    max: usize,
    mut take: impl FnMut(Item) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let mut text = Vec::new();
    for line in 1.. {
        let flaw = |why: String| Flaw { line, why };
        text.clear();
        match source
            .by_ref()
            .take(max as u64)
            .read_until(b'\n', &mut text)
            .map_err(|error| flaw(error.to_string()))?
        {
            0 => break,
            size if size == max => {
                return Err(flaw("the line is longer than max_payload".to_owned()));
            }
            _ => {}
        }
        // Files that were joined with cat have a byte order mark at the start of each.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii_end();
        if !text.is_empty() {
            let text = str::from_utf8(text).map_err(|_| {
                flaw(
                    "this is not UTF-8. Name the file's encoding, as in --encoding windows-1252"
                        .to_owned(),
                )
            })?;
            let hint = if line == 1 && !text.starts_with(['{', '[']) {
                ". For CSV, add --format csv"
            } else {
                ""
            };
            let json = serde_json::from_str(text).map_err(|error| flaw(explain(&error) + hint))?;
            take(Item { line, json })?;
        }
    }
    Ok(())
}

fn read_array(
    source: impl Read,
    max: usize,
    mut take: impl FnMut(Item) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let (line, allowance, mut refusal) = (Cell::new(1), Cell::new(max), None);
    let mut reader = serde_json::Deserializer::from_reader(Metered {
        source,
        line: &line,
        allowance: &allowance,
    });
    let each = Each(|json| {
        allowance.set(max);
        refusal = take(Item { line: line.get(), json }).err();
        refusal.is_none()
    });
    let read = reader.deserialize_seq(each).and_then(|()| reader.end());
    read.map_err(|error| {
        refusal.unwrap_or_else(|| Flaw {
            line: if error.is_io() { line.get() } else { error.line() },
            why: explain(&error),
        })
    })
}

fn explain(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let what = text.split(" at line ").next().unwrap_or_default();
    if error.is_io() {
        what.to_owned()
    } else {
        format!("this is not JSON: {what} at column {}", error.column())
    }
}

/// Counts lines, and refuses to read more than the allowance.
struct Metered<'a, R> {
    source: R,
    line: &'a Cell<usize>,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(size);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("the item is larger than max_payload"))?);
        self.line
            .update(|line| line + buffer[..size].iter().filter(|byte| **byte == b'\n').count());
        Ok(size)
    }
}

/// Visits an array's items until the function gives false.
struct Each<F>(F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> de::Visitor<'de> for Each<F> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if !(self.0)(item) {
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}
