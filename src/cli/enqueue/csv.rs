//! Turns each row of a CSV file into a JSON object of strings, without holding more than one at a time.

use std::io::{self, BufRead, Cursor, Read};

use ::csv::ByteRecord;
use serde_json::value::RawValue;

use super::csv_layout::{self, Layout, is_row_number, line_breaks};
use super::items::{Flaw, Item};
use crate::format::text::{quoted, shortened};
use crate::job::values::object_of;

/// How much of the file its layout is told from.
const START: u64 = 64 << 10;
const MAX_SHOWN_NAMES: usize = 300;
/// It follows the file as a last row. A quote that is never closed swallows it.
const END: &[u8] = b"\n\0end\n";

#[derive(Clone, Default)]
pub(super) struct Options {
    /// The names, for a file that has none.
    pub columns: Vec<String>,
    pub delimiter: Option<u8>,
    pub header_line: Option<usize>,
}

/// Gives each row to `take`, until that refuses one. `note` tells the user how the file is read.
pub(super) fn read(
    mut source: impl BufRead,
    options: Options,
    (max, note): (usize, impl Fn(&str)),
    mut take: impl FnMut(Item) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let mut start = Vec::new();
    source
        .by_ref()
        .take(START)
        .read_to_end(&mut start)
        .map_err(|error| Flaw { line: 1, why: error.to_string() })?;
    let given = Vec::from_iter(options.columns.iter().map(String::as_str));
    let mut names = (!given.is_empty())
        .then(|| column_names(&given))
        .transpose()
        .map_err(|why| Flaw { line: 1, why })?;
    let layout = Layout::find(&start, options.delimiter, options.header_line, names.is_some())?;
    let lines = Lines {
        source: Cursor::new(start).chain(source).chain(END),
        line: 0,
        last: b'\n',
        allowance: 0,
        row: Vec::new(),
    };
    let mut reader = csv_layout::reader(layout.delimiter).from_reader(lines);
    let (mut cells, mut is_spaced) = (ByteRecord::new(), false);
    loop {
        let next_line = reader.get_ref().line + 1;
        reader.get_mut().allowance = max.saturating_mul(2).saturating_add(START as usize);
        reader.get_mut().row.clear();
        let has_row = reader
            .read_byte_record(&mut cells)
            .map_err(|error| Flaw { line: next_line, why: error.to_string() })?;
        let is_unclosed = cells.as_slice().ends_with(END);
        let inner_breaks: usize = cells.iter().map(line_breaks).sum();
        let line = (reader.get_ref().line + usize::from(is_unclosed)).saturating_sub(inner_breaks);
        let flaw = |why: String| Flaw { line, why };
        if is_unclosed {
            return Err(flaw("a quote is opened here, and never closed".to_owned()));
        } else if !has_row || cells.as_slice() == END.trim_ascii() {
            return Ok(());
        } else if line < layout.header_line || cells.as_slice().trim_ascii().is_empty() {
            continue;
        } else if cells.as_slice().contains(&0) {
            return Err(flaw(super::items::ZERO_BYTE.to_owned()));
        } else if !is_quoted_whole(&reader.get_ref().row, &cells) {
            return Err(flaw(
                "a quoted value has text after its closing quote. Close the quote, or put the whole value in quotes and double those inside it".to_owned(),
            ));
        }
        let mut texts = cells.iter().map(str::from_utf8).collect::<Result<Vec<_>, _>>().map_err(|_| {
            flaw("this is not UTF-8. Save the file as CSV UTF-8, or name its encoding, as in --encoding windows-1252".to_owned())
        })?;
        // People who type a space after each comma do so between the names too.
        is_spaced |= names.is_none() && texts.iter().skip(1).all(|name| name.starts_with(' '));
        let bare =
            Vec::from_iter(texts.iter().skip(1).filter(|_| is_spaced).map(|it| unspaced(it)));
        texts.iter_mut().skip(1).zip(&bare).for_each(|(text, bare)| *text = bare);
        match &names {
            None => note(&describe_header(
                names.insert(column_names(&texts).map_err(flaw)?),
                line,
                layout,
            )),
            Some(names) => {
                if layout.has_row_numbers && is_row_number(texts[0].as_bytes()) {
                    texts[0] = "";
                }
                take(Item { line, json: object(names, &texts).map_err(flaw)? })?
            }
        }
    }
}

/// A row of plain words cannot be told from a header, so whatever does not become a job is always named.
fn describe_header(names: &[String], line: usize, layout: Layout) -> String {
    let names = names.iter().filter(|name| !name.is_empty()).map(|name| quoted(name.as_bytes()));
    let names = shortened(&Vec::from_iter(names).join(", "), MAX_SHOWN_NAMES);
    let title = if layout.has_title { " The text above them is skipped." } else { "" };
    let numbers = if layout.has_row_numbers {
        " The row numbers in the first column, which has no name, are left out."
    } else {
        ""
    };
    format!(
        "The column names are on line {line}: {names}.{title}{numbers} If the file has no such line, pass --columns."
    )
}

/// After a space, the reader has taken quotes for text.
fn unspaced(cell: &str) -> String {
    let bare = cell.trim_start_matches(' ');
    let inside = || bare.strip_prefix('"')?.strip_suffix('"').filter(|_| bare != cell);
    inside().map_or(bare.to_owned(), |inside| inside.replace("\"\"", "\""))
}

/// The reader accepts text after a closing quote, so a stray quote would swallow the rows up to the next one.
fn is_quoted_whole(row: &[u8], cells: &ByteRecord) -> bool {
    let mut rest = &row[row.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()..];
    cells.iter().all(|cell| {
        let is_quoted = rest.starts_with(b"\"");
        let added =
            if is_quoted { 2 + cell.iter().filter(|byte| **byte == b'"').count() } else { 0 };
        let end = cell.len() + added;
        let is_whole = !is_quoted || rest.get(end - 1) == Some(&b'"');
        rest = rest.get(end + 1..).unwrap_or_default();
        is_whole
    })
}

fn column_names(cells: &[&str]) -> Result<Vec<String>, String> {
    let names = Vec::from_iter(cells.iter().map(|cell| cell.trim().to_owned()));
    let mut seen = std::collections::HashSet::new();
    match names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        Some(name) => Err(format!("two columns have the name {}", quoted(name.as_bytes()))),
        None => Ok(names),
    }
}

fn object(names: &[String], cells: &[&str]) -> Result<Box<RawValue>, String> {
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let is_named = |index: usize| names.get(index).is_some_and(|name| !name.is_empty());
    if cells.len() < width {
        return Err(format!("the row has {} of {width} columns", cells.len()));
    } else if let Some(index) =
        (0..cells.len()).find(|index| !is_named(*index) && !cells[*index].trim().is_empty())
    {
        return Err(format!(
            "column {} has a value and no name. Name it, or put quotes around a value that holds the delimiter",
            index + 1
        ));
    }
    let named = names.iter().zip(cells).filter(|(name, _)| !name.is_empty());
    // Files that were joined with cat have their column names again.
    if width > 1
        && named.clone().all(|(name, cell)| name == cell.trim_start_matches('\u{feff}').trim())
    {
        return Err("the row repeats the column names; remove it".to_owned());
    }
    let members = Vec::from_iter(named.map(|(name, cell)| (name.clone(), (*cell).to_owned())));
    serde_json::from_slice(&object_of(&members)).map_err(|error| error.to_string())
}

/// Gives one line at a time, so that it knows on which one a row has ended.
struct Lines<R> {
    source: R,
    /// The line of the last byte that it gave, and that byte.
    line: usize,
    last: u8,
    allowance: usize,
    /// What it has given of the row that is being read.
    row: Vec<u8>,
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ahead = self.source.fill_buf()?;
        let end = ahead.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
        let size = end.map_or(ahead.len(), |end| end + 1).min(buffer.len());
        let too_large = || {
            io::Error::other(
                "the row is larger than max_payload, or has a quote that is never closed",
            )
        };
        self.allowance = self.allowance.checked_sub(size).ok_or_else(too_large)?;
        if let Some(last) = ahead[..size].last() {
            self.line += usize::from(self.last == b'\n' || self.last == b'\r' && ahead[0] != b'\n');
            self.last = *last;
        }
        self.row.extend(&ahead[..size]);
        self.source.read(&mut buffer[..size])
    }
}

/// The value in a row's column, whose name may be given in any letter case.
pub(super) fn cell(row: &RawValue, column: &str) -> Result<String, String> {
    let cells = crate::format::json::members(row).unwrap_or_default();
    let alike = || {
        cells
            .iter()
            .find(|(name, _)| name.to_lowercase() == column.trim().to_lowercase())
            .map(|(_, cell)| cell)
    };
    let cell = cells.get(column).or_else(alike).ok_or_else(|| {
        let names = Vec::from_iter(cells.keys().map(|name| quoted(name.as_bytes())));
        format!("there is no column {column:?}. The columns are {}", names.join(", "))
    })?;
    let value = crate::format::json::text(cell).trim().to_owned();
    // Rows that were different would become duplicates of each other.
    let is_rounded = value.split_once("E+").is_some_and(|(digits, power)| {
        digits.replace(',', ".").parse::<f64>().is_ok() && power.parse::<u8>().is_ok()
    });
    match value {
        value if value.is_empty() => Err(format!("the column {column:?} is empty")),
        value if is_rounded => Err(format!(
            "a spreadsheet has rounded {value} in the column {column:?}. Format that column as text, and export it again"
        )),
        value => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn rows_of(file: &[u8]) -> Result<Vec<(usize, Value)>, String> {
        let mut rows = Vec::new();
        let take = |item: Item| {
            rows.push((item.line, serde_json::from_str(item.json.get()).unwrap()));
            Ok(())
        };
        read(file, Options::default(), (1 << 20, |_: &str| {}), take)
            .map_err(|flaw| flaw.why)
            .map(|()| rows)
    }

    #[test]
    fn a_space_after_each_delimiter_is_no_part_of_a_value_if_the_names_have_it_too() {
        let row = |file: &str| rows_of(file.as_bytes()).unwrap().remove(0).1;
        assert_eq!(row("a, b, c\n1, two, \"three\""), json!({"a": "1", "b": "two", "c": "three"}));
        assert_eq!(row("a,b\n1, two"), json!({"a": "1", "b": " two"}));
    }

    #[test]
    fn a_stray_quote_or_a_doubtful_delimiter_is_refused() {
        for (file, why) in [
            ("id,note\n1,\"unclosed\n2,b\n3,\"c\"\n4,d\n", "after its closing quote"),
            ("id\tnote\n1\t\"big\" deal\n", "after its closing quote"),
            ("id;Price (EUR, net)\n1;1,5\n2;2,5\n", "could be ; or ,"),
        ] {
            assert!(rows_of(file.as_bytes()).unwrap_err().contains(why), "{file}");
        }
        let row = |file: &str| rows_of(file.as_bytes()).unwrap().remove(0).1;
        assert_eq!(row("id\tLast, First\n1\tSmith, John\n")["Last, First"], "Smith, John");
        assert_eq!(row("id, note\n1, \"say \"\"hi\"\"\"\n")["note"], "say \"hi\"");
        assert!(Layout::find(b"a,b\n1,2\n", None, Some(5), false).is_err());
    }

    #[test]
    fn a_first_row_that_may_be_data_is_never_taken_for_the_names() {
        for file in [
            "123e4567-e89b-42d3-a456-426614174000\nfbcd4567-e89b-42d3-a456-426614174abc\n",
            "fbcdaaaa-eaab-4aaa-aaaa-426614174000\n",
            "d41d8cd98f00b204e9800998ecf8427e\n0cc175b9c0f1b6a831c399e269772661\n",
            "INV-1001\nINV-1002\nINV-1003\n",
            "cus_N3f8a\ncus_91xQz\n",
            "2027-01-04,Ada\n2027-01-05,Bob\n",
            "+49 30 1234\n+1 555 0100\n",
            "photos/cat.jpg\nphotos/dog.jpg\n",
            "example.com\nexample.org\n",
            "Ada,42\nBob,7.5\n",
            "Ada,active\nBob,active\n",
        ] {
            assert!(rows_of(file.as_bytes()).unwrap_err().contains("--columns"), "{file}");
        }
        for file in ["address1,q2\nMain Street 5,7\n", "id,sha256\n1,none\n", "@type,name\nx,Ada\n"]
        {
            assert_eq!(rows_of(file.as_bytes()).unwrap().len(), 1, "{file}");
        }
    }

    #[test]
    fn the_index_that_pandas_and_r_write_is_left_out() {
        let rows = |file: &str| {
            Vec::from_iter(rows_of(file.as_bytes()).unwrap().into_iter().map(|row| row.1))
        };
        let people = [json!({"name": "Ada", "age": "36"}), json!({"name": "Bob", "age": "7"})];
        assert_eq!(rows(",name,age\n0,Ada,36\n1,Bob,7\n"), people);
        assert_eq!(rows(",name,age\n17,Ada,36\n4,Bob,7\n"), people);
        assert_eq!(rows("\"\",\"name\",\"age\"\n\"1\",\"Ada\",36\n\"2\",\"Bob\",7\n"), people);
        assert_eq!(rows(",name\n0,Ada\n1,Bob\n"), [json!({"name": "Ada"}), json!({"name": "Bob"})]);
        assert_eq!(rows(",0,1\n0,5,6\n"), [json!({"0": "5", "1": "6"})]);
        assert!(rows_of(b",age\nAda,36\nBob,7\n").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_a_writer_saves_comes_back_with_its_lines(
            notes in prop::collection::vec("[aé ,;|\t\"\n]{0,6}", 1..6),
            delimiter in prop::sample::select(b",;\t|".to_vec()),
            crlf: bool,
        ) {
            let terminator = if crlf { ::csv::Terminator::CRLF } else { ::csv::Terminator::Any(b'\n') };
            let mut writer = ::csv::WriterBuilder::new().delimiter(delimiter).terminator(terminator).from_writer(Vec::new());
            writer.write_record(["id", "note"]).unwrap();
            let (mut expected, mut line) = (Vec::new(), 2);
            for note in &notes {
                writer.write_record(["x", note]).unwrap();
                expected.push((line, json!({"id": "x", "note": note})));
                line += 1 + note.matches('\n').count();
            }
            prop_assert_eq!(rows_of(&writer.into_inner().unwrap()), Ok(expected));
        }

        #[test]
        fn any_text_gives_rows_in_order_or_a_reason(file in "[a1,;\"\r\n\0]{0,24}") {
            match rows_of(file.as_bytes()) {
                Ok(rows) => prop_assert!(rows.is_sorted_by(|a, b| a.0 < b.0)),
                Err(why) => prop_assert!(!why.is_empty()),
            }
        }
    }
}
