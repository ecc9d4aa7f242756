//! Printing. Jobs hold other people's text, so nothing reaches the terminal as a control code.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::job::text::shortened;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `data` as one line of JSON, or else what `text` gives.
    pub fn show(self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let shown = match self.json {
            true => serde_json::to_string(data).map_err(|error| Error::other(error.to_string()))?,
            false => text(),
        };
        match writeln!(std::io::stdout(), "{}", escape(&shown, true)) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::other(format!("cannot write to stdout: {error}")))
            }
            _ => Ok(()),
        }
    }
}

/// Says something on stderr.
pub(super) fn note(text: &str) {
    _ = writeln!(std::io::stderr(), "{}", escape(text, true));
}

/// Asks before something is destroyed. Without a terminal, only `yes` allows it.
pub(super) fn confirm(question: &str, yes: bool) -> Result<bool> {
    if yes {
        return Ok(true);
    }
    if !std::io::stdin().is_terminal() {
        return Err(Error::invalid(format!("{question} Add --yes to confirm")));
    }
    _ = write!(std::io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    _ = std::io::stdin().read_line(&mut answer);
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Aligned columns. Each cell is kept to one line of at most `width` bytes.
pub(super) fn table(rows: impl IntoIterator<Item = Vec<String>>, width: usize) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| escape(&shortened(cell, width), false)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub(super) fn row<const N: usize>(cells: [&dyn std::fmt::Display; N]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

/// "1 job" or "2 jobs".
pub(super) fn jobs(count: u64) -> String {
    format!("{count} job{}", if count == 1 { "" } else { "s" })
}

/// Uses JSON's own escapes, so that JSON stays valid and means the same.
fn escape(text: &str, keep_lines: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\n' if keep_lines => escaped.push('\n'),
            '\n' => escaped.push_str("\\n"),
            _ if character.is_control() || reorders => {
                _ = write!(escaped, "\\u{:04x}", character as u32)
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
