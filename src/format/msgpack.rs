//! Turns MessagePack into JSON: exactly, or not at all.
//!
//! It streams, since a tree of values would take 32 times the memory of a payload of nils.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use jiff::civil::datetime;
use rmp::{Marker, decode};
use serde::Serialize;

/// Decoding recurses, so nesting must be limited to protect the worker's stack.
pub(crate) const MAX_DEPTH: usize = 64;
const TIMESTAMP: i8 = -1;
const CUT_SHORT: &str = "it ends in the middle of a value";

type Outcome<T = ()> = Result<T, &'static str>;

pub(crate) fn to_json(bytes: &[u8]) -> Outcome<Vec<u8>> {
    let mut converter = Converter { rest: bytes, json: Vec::with_capacity(bytes.len()) };
    converter.value(0)?;
    if converter.rest.is_empty() { Ok(converter.json) } else { Err("more bytes follow its value") }
}

struct Converter<'a> {
    rest: &'a [u8],
    json: Vec<u8>,
}

impl<'a> Converter<'a> {
    fn value(&mut self, depth: usize) -> Outcome {
        use Marker::*;
        match Marker::from_u8(*self.rest.first().ok_or(CUT_SHORT)?) {
            _ if depth > MAX_DEPTH => Err("it is nested more than 64 deep"),
            Null => self.copy(decode::read_nil),
            True | False => self.copy(decode::read_bool),
            FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
                self.copy(decode::read_int::<i128, _>)
            }
            F32 => self.read(decode::read_f32).and_then(|number| self.float(number.into())),
            F64 => self.read(decode::read_f64).and_then(|number| self.float(number)),
            FixStr(_) | Str8 | Str16 | Str32 => {
                let bytes = self.read(decode::read_str_len).and_then(|size| self.take(size))?;
                self.write(
                    str::from_utf8(bytes).map_err(|_| "a string is not UTF-8; send it as bin")?,
                )
            }
            Bin8 | Bin16 | Bin32 => {
                let bytes = self.read(decode::read_bin_len).and_then(|size| self.take(size))?;
                self.write(BASE64_STANDARD.encode(bytes))
            }
            FixArray(_) | Array16 | Array32 => {
                let size = self.read(decode::read_array_len)?;
                self.list(*b"[]", size, |own| own.value(depth + 1))
            }
            FixMap(_) | Map16 | Map32 => {
                let size = self.read(decode::read_map_len)?;
                self.list(*b"{}", size, |own| {
                    own.key(depth + 1).and_then(|()| own.value(depth + 1))
                })
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                match self.read(decode::read_ext_meta)? {
                    meta if meta.typeid == TIMESTAMP => {
                        self.take(meta.size).and_then(rfc3339).and_then(|time| self.write(time))
                    }
                    _ => Err("it has an extension type other than the timestamp"),
                }
            }
            Reserved => Err("it has the byte 0xc1, which is never used"),
        }
    }

    /// A key in JSON is a string, so a number or a boolean gets quotes.
    fn key(&mut self, depth: usize) -> Outcome {
        let start = self.json.len();
        self.value(depth)?;
        match self.json[start] {
            b'"' => {}
            b'[' | b'{' | b'n' => return Err("a map's key is nil, an array or a map"),
            _ => {
                self.json.insert(start, b'"');
                self.json.push(b'"');
            }
        }
        self.json.push(b':');
        Ok(())
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        size: u32,
        item: impl Fn(&mut Self) -> Outcome,
    ) -> Outcome {
        self.json.push(open);
        for index in 0..size {
            self.json.extend((index > 0).then_some(b','));
            item(self)?;
        }
        self.json.push(close);
        Ok(())
    }

    fn float(&mut self, number: f64) -> Outcome {
        if number.is_finite() { self.write(number) } else { Err("a number is NaN or infinite") }
    }

    fn copy<T: Serialize, E>(&mut self, read: fn(&mut &'a [u8]) -> Result<T, E>) -> Outcome {
        self.read(read).and_then(|value| self.write(value))
    }

    fn read<T, E>(&mut self, read: fn(&mut &'a [u8]) -> Result<T, E>) -> Outcome<T> {
        read(&mut self.rest).map_err(|_| CUT_SHORT)
    }

    fn take(&mut self, size: u32) -> Outcome<&'a [u8]> {
        self.rest.split_off(..size as usize).ok_or(CUT_SHORT)
    }

    fn write(&mut self, value: impl Serialize) -> Outcome {
        serde_json::to_writer(&mut self.json, &value).map_err(|_| "a value has no form in JSON")
    }
}

fn rfc3339(bytes: &[u8]) -> Outcome<String> {
    let bits = bytes.iter().fold(0, |bits: u128, byte| bits << 8 | u128::from(*byte));
    let (seconds, nanoseconds) = match bytes.len() {
        4 => (bits as i64, 0),
        8 => (bits as i64 & ((1 << 34) - 1), bits >> 34),
        12 => (bits as i64, bits >> 64),
        _ => return Err("a timestamp is not 4, 8 or 12 bytes"),
    };
    let time = (nanoseconds < 1_000_000_000)
        .then(|| SignedDuration::new(seconds, nanoseconds as i32))
        .and_then(|since| datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok())
        .filter(|time| time.year() >= 0);
    time.map(|time| format!("{time}Z")).ok_or("a timestamp is not within the years 0 to 9999")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    #[test]
    fn values_that_json_lacks_become_strings() {
        let cases: [(&[u8], &str); 7] = [
            (b"\xc4\x03\x00\xfe\xff", r#""AP7/""#),
            (b"\xd6\xff\x70\xdb\xd8\x80", r#""2030-01-01T00:00:00Z""#),
            (b"\xd7\xff\x3b\x9a\xca\x00\x70\xdb\xd8\x80", r#""2030-01-01T00:00:00.25Z""#),
            (
                b"\xc7\x0c\xff\0\0\0\x01\xff\xff\xff\xff\xff\xff\xff\xfe",
                r#""1969-12-31T23:59:58.000000001Z""#,
            ),
            (b"\x82\x07\xc0\xc3\x90", r#"{"7":null,"true":[]}"#),
            (b"\xca\x50\x00\x00\x00", "8589934592.0"),
            (b"\xcf\xff\xff\xff\xff\xff\xff\xff\xfe", "18446744073709551614"),
        ];
        for (bytes, json) in cases {
            assert_eq!(to_json(bytes), Ok(json.into()), "{json}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let cases: [(&[u8], &str); 8] = [
            (b"\xd4\x05\x00", "extension"),
            (b"\xca\x7f\xc0\x00\x00", "NaN"),
            (b"\xa1\xff", "UTF-8"),
            (b"\x01\x02", "more bytes"),
            (b"\xdd\xff\xff\xff\xff\x01", "ends in the middle"),
            (b"\x81\x90\x01", "key"),
            (b"\xd7\xff\xff\xff\xff\xfc\0\0\0\0", "timestamp"),
            (&[0x91; 100], "nested"),
        ];
        for (bytes, why) in cases {
            assert!(to_json(bytes).unwrap_err().contains(why), "{why}");
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<u64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            any::<String>().prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 64, 20, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..20).prop_map(Value::from),
                prop::collection::vec((any::<String>(), inner), 0..20).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn json_comes_back_as_it_was_and_no_part_of_it_passes(value in values(), cut: prop::sample::Index) {
            let bytes = rmp_serde::to_vec(&value).unwrap();
            prop_assert_eq!(to_json(&bytes), Ok(value.to_string().into()));
            prop_assert_eq!(to_json(&bytes[..cut.index(bytes.len())]), Err(CUT_SHORT));
        }

        #[test]
        fn any_bytes_give_json_or_a_refusal(bytes in prop::collection::vec(any::<u8>(), 0..6)) {
            prop_assert!(to_json(&bytes).iter().all(|json| serde_json::from_slice::<Value>(json).is_ok()));
        }
    }
}
