//! Finds, in the start of a CSV file, its delimiter and the line with its column names.

use std::sync::LazyLock;

use csv::{ByteRecord, ReaderBuilder};
use regex::bytes::Regex;

use super::items::Flaw;
use crate::format::number::parse_decimal;
use crate::format::text::quoted;

const DELIMITERS: [u8; 4] = [b'\t', b'|', b';', b','];

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub delimiter: u8,
    /// Rows that start above this line are skipped.
    pub header_line: usize,
    /// Some of those have text.
    pub has_title: bool,
    /// The first column has no name, and whole numbers. pandas and R write their index so.
    pub has_row_numbers: bool,
}

pub(super) fn is_row_number(cell: &[u8]) -> bool {
    !cell.is_empty() && cell.iter().all(u8::is_ascii_digit)
}

pub(super) fn reader(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// With CRLF, CR and LF as one each.
pub(super) fn line_breaks(bytes: &[u8]) -> usize {
    let is_break = |(index, byte): &(usize, &u8)| {
        **byte == b'\n' || **byte == b'\r' && bytes.get(index + 1) != Some(&b'\n')
    };
    bytes.iter().enumerate().filter(is_break).count()
}

struct Row {
    line: usize,
    cells: ByteRecord,
    filled: usize,
}

/// Those that have text.
fn rows(start: &[u8], delimiter: u8) -> Vec<Row> {
    let row = |cells: ByteRecord| {
        let from = cells.position().map_or(0, |position| position.byte() as usize);
        let from =
            from + start[from..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let filled = cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count();
        (filled > 0).then(|| Row { line: 1 + line_breaks(&start[..from]), cells, filled })
    };
    reader(delimiter)
        .from_reader(start)
        .into_byte_records()
        .flatten()
        .filter_map(row)
        .take(100)
        .collect()
}

impl Layout {
    pub fn find(
        start: &[u8],
        delimiter: Option<u8>,
        header_line: Option<usize>,
        has_no_header: bool,
    ) -> Result<Self, Flaw> {
        // Excel's own way to name the delimiter.
        let named = match start.strip_prefix(b"\"").unwrap_or(start) {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n' | b'"', ..] => Some(*delimiter),
            _ => None,
        };
        let first_line = header_line.unwrap_or(1 + usize::from(named.is_some()));
        let rows_with = |delimiter| {
            Vec::from_iter(rows(start, delimiter).into_iter().filter(|row| row.line >= first_line))
        };
        // The right one gives the most rows the width of the first wide one, and then the most columns.
        let fit = |delimiter: &u8| {
            let rows = rows_with(*delimiter);
            let agreeing = |row: &Row| {
                (
                    rows.iter().filter(|other| other.cells.len() == row.cells.len()).count(),
                    row.cells.len(),
                )
            };
            rows.iter().filter(|row| row.cells.len() > 1).map(agreeing).max()
        };
        let best = DELIMITERS.iter().map(fit).max().flatten();
        let fitting = Vec::from_iter(DELIMITERS.into_iter().filter(|it| fit(it) == best));
        let delimiter = match (delimiter.or(named), &fitting[..]) {
            (Some(delimiter), _) => delimiter,
            (None, _) if best.is_none() => b',',
            // The others are common in text, and a tab is not.
            (None, [delimiter] | [delimiter @ b'\t', ..]) => *delimiter,
            (None, _) => {
                let names = Vec::from_iter(fitting.iter().map(|it| char::from(*it).to_string()));
                let why = format!(
                    "the delimiter could be {}. Name it with --delimiter",
                    names.join(" or ")
                );
                return Err(Flaw { line: first_line, why });
            }
        };
        let plain =
            Self { delimiter, header_line: first_line, has_title: false, has_row_numbers: false };
        if has_no_header {
            return Ok(plain);
        }
        let rows = rows_with(delimiter);
        let has_row_numbers = |header: &Row, below: &[Row]| {
            let is_numbered =
                |row: &Row| is_row_number(&row.cells[0]) && row.cells.len() == header.cells.len();
            // The last row may be cut off.
            header.cells[0].is_empty()
                && !below.is_empty()
                && below.iter().take(2.max(below.len()) - 1).all(is_numbered)
        };
        let is_table = 2 * rows.iter().filter(|row| row.filled > 1).count() >= rows.len();
        let is_header = |index: &usize| {
            rows[*index].filled > 1 || has_row_numbers(&rows[*index], &rows[index + 1..])
        };
        let index = (0..rows.len())
            .find(is_header)
            .filter(|_| is_table && header_line.is_none())
            .unwrap_or(0);
        let Some(header) = rows.get(index) else {
            if let Some(line) = header_line {
                return Err(Flaw { line, why: "--header-line is past the last row".to_owned() });
            }
            return Ok(plain);
        };

        let doubt = |why: &str| {
            let fix = "Name the line with the column names with --header-line, or the delimiter with --delimiter";
            Err(Flaw { line: rows[0].line, why: format!("{why}. {fix}") })
        };
        // A spreadsheet pads a title to the table's width, and a person leaves a line below it.
        if rows[..index]
            .last()
            .is_some_and(|title| title.cells.len() == 1 && title.line + 1 == header.line)
        {
            return doubt(&format!(
                "it has one column and line {} has several, so it may be a title",
                header.line
            ));
        }
        let has_row_numbers = has_row_numbers(header, &rows[index + 1..]);
        if header_line.is_none()
            && !(has_row_numbers && matches!(&rows[index + 1].cells[0], b"0" | b"1"))
            && let Some(cell) = looks_like_data(header, &rows[index + 1..])
        {
            let why = format!(
                "the first row looks like data, because of {}. If the file has no column names, give them with --columns. \
                 If this row has them, pass --header-line {}",
                quoted(cell),
                header.line
            );
            return Err(Flaw { line: header.line, why });
        }
        Ok(Self { delimiter, header_line: header.line, has_title: index > 0, has_row_numbers })
    }
}

/// Gives a cell of the first row that is more likely a value than a column's name.
fn looks_like_data<'a>(header: &'a Row, below: &[Row]) -> Option<&'a [u8]> {
    // An address, a UUID or a hash, or a number, date or time in the first column.
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)://|[^@ ]@|^\{?[0-9a-f]{8}(-?[0-9a-f]{4}){2}").expect("it is fixed")
    });
    let has_digit = |cell: &[u8]| cell.iter().any(u8::is_ascii_digit);
    let is_path_or_host = |cell: &[u8]| cell.contains(&b'/') || cell.contains(&b'.');
    let is_value = |(column, cell): &(usize, &[u8])| {
        let values = below.iter().filter_map(|row| row.cells.get(*column)).map(<[u8]>::trim_ascii);
        let values = Vec::from_iter(values.filter(|value| !value.is_empty()));
        let alike = values.iter().filter(|value| shape(value) == shape(cell)).count();
        VALUE.is_match(cell)
            || has_digit(cell) && *column == 0 && !cell.iter().any(u8::is_ascii_alphabetic)
            || (has_digit(cell) || is_path_or_host(cell)) && 2 * alike > values.len()
            || values.contains(cell) && !below.iter().any(|row| row.cells == header.cells)
    };
    let cells = header.cells.iter().map(<[u8]>::trim_ascii).enumerate();
    cells.filter(|(_, cell)| !cell.is_empty()).find(is_value).map(|(_, cell)| cell)
}

/// What values of one kind have in common: their punctuation, and whether each word has letters, digits or both.
fn shape(cell: &[u8]) -> Vec<u8> {
    let runs = cell.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    let kind = |run: &[u8]| match (
        run.iter().any(u8::is_ascii_alphabetic),
        run.iter().any(u8::is_ascii_digit),
    ) {
        (true, true) => b'x',
        (true, false) => b'a',
        (false, true) => b'0',
        (false, false) => run[0],
    };
    // A number is one kind, with or without a sign or a fraction.
    match str::from_utf8(cell).ok().and_then(parse_decimal) {
        Some(_) => vec![b'0'],
        None => runs.map(kind).collect(),
    }
}
