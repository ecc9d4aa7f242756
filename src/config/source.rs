//! The text of the config file, and errors that point into it.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::format::text::without_value;
use crate::handler::http::Fault;
use crate::text_file::decoded;
use crate::{Error, Result};

const MAX_SIZE: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| decoded(file, None).take(MAX_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(Error::invalid(format!(
                "{} is over 1 MiB, the limit for a config file",
                path.display()
            )));
        }
        let source =
            Self { path: path.to_owned(), text: String::from_utf8_lossy(&bytes).into_owned() };
        match str::from_utf8(&bytes) {
            Ok(_) => Ok(source),
            Err(error) => {
                Err(source
                    .error_at(error.valid_up_to(), "this is not UTF-8; save the file as UTF-8"))
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's own rendering quotes the line, which may hold a secret.
        let explain = |error: toml::de::Error| {
            self.error_at(error.span().map_or(0, |span| span.start), without_value(error.message()))
        };
        let mut document = DeTable::parse(&self.text).map_err(explain)?;
        document.get_mut().iter_mut().try_for_each(|(_, value)| self.fit_for_json(value))?;
        T::deserialize(toml::de::Deserializer::from(document)).map_err(explain)
    }

    /// Payloads and templates become JSON, which has no dates and no infinity.
    fn fit_for_json(&self, value: &mut Spanned<DeValue>) -> Result<()> {
        let offset = value.span().start;
        match value.get_mut() {
            DeValue::Datetime(time) => *value.get_mut() = DeValue::String(time.to_string().into()),
            DeValue::Float(number) if number.as_str().contains('n') => {
                return Err(self.error_at(offset, "a number must be finite"));
            }
            DeValue::Array(items) => {
                items.iter_mut().try_for_each(|item| self.fit_for_json(item))?
            }
            DeValue::Table(table) => {
                table.iter_mut().try_for_each(|(_, item)| self.fit_for_json(item))?
            }
            _ => {}
        }
        Ok(())
    }

    pub fn document(&self) -> Option<DeValue<'_>> {
        DeTable::parse(&self.text).ok().map(|document| DeValue::Table(document.into_inner()))
    }

    /// The line of the setting at `keys`, or of as much of that path as the file has.
    pub fn line_of(&self, document: Option<&DeValue>, keys: &[&str]) -> usize {
        let (mut value, mut offset) = (document, 0);
        for key in keys {
            let found = value.and_then(|value| {
                key.parse::<usize>().ok().and_then(|index| value.get(index)).or(value.get(*key))
            });
            offset = found.map_or(offset, |found| found.span().start);
            value = found.map(Spanned::get_ref);
        }
        self.line_at(offset)
    }

    /// An error about the setting at `keys`.
    pub fn error(&self, keys: &[&str], message: impl std::fmt::Display) -> Error {
        self.error_on(
            self.line_of(self.document().as_ref(), keys),
            format!("{}: {message}", keys.join(".")),
        )
    }

    pub fn fault(&self, Fault { keys, message }: Fault) -> Error {
        self.error(&Vec::from_iter(keys.iter().map(String::as_str)), message)
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }

    fn error_at(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        self.error_on(self.line_at(offset), message)
    }

    fn error_on(&self, line: usize, message: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {line}: {message}", self.path.display()))
    }
}
