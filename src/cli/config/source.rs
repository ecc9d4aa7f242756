//! The text of the config file, and errors that point into it.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::handler::http::Fault;
use crate::job::text::without_value;
use crate::text_file::decoded;
use crate::{Error, Result};

const MAX_SIZE: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| decoded(file)?.take(MAX_SIZE + 1).read_to_end(&mut bytes))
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
        toml::from_str(&self.text).map_err(|error| {
            self.error_at(error.span().map_or(0, |span| span.start), without_value(error.message()))
        })
    }

    /// An error about the setting at `keys`, or at as much of that path as the file has.
    pub fn error(&self, keys: &[&str], message: impl std::fmt::Display) -> Error {
        let document =
            DeTable::parse(&self.text).map(|document| DeValue::Table(document.into_inner()));
        let (mut value, mut offset) = (document.as_ref().ok(), 0);
        for key in keys {
            let found = value.and_then(|value| value.get(*key));
            offset = found.map_or(offset, |found| found.span().start);
            value = found.map(toml::Spanned::get_ref);
        }
        self.error_at(offset, format!("{}: {message}", keys.join(".")))
    }

    pub fn fault(&self, Fault { keys, message }: Fault) -> Error {
        self.error(&Vec::from_iter(keys.iter().map(String::as_str)), message)
    }

    fn error_at(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("{}, line {line}: {message}", self.path.display()))
    }
}
