//! Printing. Jobs hold other people's text, so nothing reaches the terminal as a control code.

use std::io::{IsTerminal, Write};

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::format::text::{escape, shortened};
pub(super) use crate::format::text::{first_line, jobs};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub json: bool,
}

/// A list in JSON. It is an object, so that it can gain members.
#[derive(Serialize)]
pub(super) struct Items<'a, T> {
    pub items: &'a [T],
}

impl Output {
    /// Prints `data` as one line of JSON, or else what `text` gives.
    pub fn show(self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        self.show_styled(data, || escape(&text(), true))
    }

    /// The same for a text with colours, which has escaped what it holds of other people's.
    pub fn show_styled(self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let shown = match self.json {
            true => escape(
                &serde_json::to_string(data).map_err(|error| Error::other(error.to_string()))?,
                true,
            ),
            false => text(),
        };
        match writeln!(std::io::stdout(), "{shown}") {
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
    _ = write!(std::io::stderr(), "{} [y/N] ", escape(question, false));
    let mut answer = String::new();
    _ = std::io::stdin().read_line(&mut answer);
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A bar on stderr, if that is a terminal.
pub(super) fn progress_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}")
        .expect("the template is fixed");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A number of jobs on stderr, if that is a terminal. `verb` is what has been done to them.
pub(super) fn counter(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} jobs {msg}")
        .expect("the template is fixed");
    ProgressBar::no_length()
        .with_style(style)
        .with_message(verb)
        .with_finish(ProgressFinish::AndClear)
}

/// Tells how to get the next page, if there is one.
pub(super) fn with_cursor(listed: String, next: Option<&str>) -> String {
    match next {
        Some(cursor) => format!("{listed}\n\nFor more, add --cursor {cursor}"),
        None => listed,
    }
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
