//! A payload from standard input.

use std::io::Read;

use crate::{Error, Result};

pub(super) fn read_stdin(limit: usize) -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    let read = std::io::stdin().take((limit as u64).saturating_add(1)).read_to_end(&mut payload);
    match read.map_err(|error| Error::other(format!("cannot read stdin: {error}")))? > limit {
        true => Err(Error::invalid(format!("stdin holds more than max_payload ({limit} bytes)"))),
        false => Ok(payload),
    }
}
