//! Reads text as the editors and shells of any system write it.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Gives UTF-8, from the encoding of a byte order mark, or else from the one that the user has named. With neither,
/// the bytes are passed on as they are, so that the reader can refuse broken UTF-8.
pub(crate) fn decoded(source: impl Read, named: Option<&'static Encoding>) -> impl BufRead {
    BufReader::new(
        DecodeReaderBytesBuilder::new()
            .encoding(named.filter(|named| *named != UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source),
    )
}
