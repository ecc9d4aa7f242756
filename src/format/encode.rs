//! Encodes a Rust value, unless it would be read back as another.

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

/// serde_json reads nothing deeper.
const MAX_JSON_DEPTH: usize = 127;

/// An error names the field.
pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, String> {
    check(value, Check { depth_left: MAX_JSON_DEPTH, takes_any_float: false })?;
    serde_json::to_vec(value).map_err(|error| {
        let mut nowhere = serde_json::Serializer::new(std::io::sink());
        locate(value, &mut nowhere).unwrap_or(error.to_string())
    })
}

pub(crate) fn to_msgpack(value: &impl Serialize) -> Result<Vec<u8>, String> {
    check(value, Check { depth_left: super::msgpack::MAX_DEPTH - 1, takes_any_float: true })?;
    rmp_serde::to_vec_named(value).map_err(|error| error.to_string())
}

fn check(value: &(impl Serialize + ?Sized), check: Check) -> Result<(), String> {
    value
        .serialize(check)
        .map(drop)
        .map_err(|error| locate(value, check).unwrap_or(error.to_string()))
}

/// Keeping track of the path is slow, so only a value that has failed is gone through in this way.
fn locate(value: &(impl Serialize + ?Sized), serializer: impl ser::Serializer) -> Option<String> {
    serde_path_to_error::serialize(value, serializer).err().map(|error| error.to_string())
}

/// Goes through a value and writes nothing. It gives whether the value is written as `null`.
#[derive(Clone, Copy)]
struct Check {
    depth_left: usize,
    takes_any_float: bool,
}

impl Check {
    fn inside(self) -> Result<Self, Error> {
        let too_deep = || Error::custom("it is nested too deeply to be read again");
        Ok(Self { depth_left: self.depth_left.checked_sub(1).ok_or_else(too_deep)?, ..self })
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty),*) => $is_null:literal,)*) => {
        $(fn $method(self, $(_: $kind),*) -> Result<bool, Error> {
            Ok($is_null)
        })*
    };
}

macro_rules! enter {
    ($($method:ident($($kind:ty),*) => $levels:literal,)*) => {
        $(fn $method(self, $(_: $kind),*) -> Result<Self, Error> {
            (0..$levels).try_fold(self, |check, _| check.inside())
        })*
    };
}

impl ser::Serializer for Check {
    type Ok = bool;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    accept! {
        serialize_bool(bool) => false,
        serialize_i8(i8) => false,
        serialize_i16(i16) => false,
        serialize_i32(i32) => false,
        serialize_i64(i64) => false,
        serialize_i128(i128) => false,
        serialize_u8(u8) => false,
        serialize_u16(u16) => false,
        serialize_u32(u32) => false,
        serialize_u64(u64) => false,
        serialize_u128(u128) => false,
        serialize_char(char) => false,
        serialize_str(&str) => false,
        serialize_bytes(&[u8]) => false,
        serialize_unit_variant(&'static str, u32, &'static str) => false,
        serialize_none() => true,
        serialize_unit() => true,
        serialize_unit_struct(&'static str) => true,
    }

    enter! {
        serialize_seq(Option<usize>) => 1,
        serialize_tuple(usize) => 1,
        serialize_tuple_struct(&'static str, usize) => 1,
        serialize_map(Option<usize>) => 1,
        serialize_struct(&'static str, usize) => 1,
        serialize_tuple_variant(&'static str, u32, &'static str, usize) => 2,
        serialize_struct_variant(&'static str, u32, &'static str, usize) => 2,
    }

    fn serialize_f32(self, number: f32) -> Result<bool, Error> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<bool, Error> {
        match number.is_finite() || self.takes_any_float {
            true => Ok(false),
            false => Err(Error::custom("JSON has no NaN or infinity. Use an Option or a string")),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool, Error> {
        match value.serialize(self)? {
            true => Err(Error::custom("Some of a null would be read as None. Use an enum")),
            false => Ok(false),
        }
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self.inside()?).map(|_| false)
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, _: &T) -> Result<bool, Error> {
        Ok(false)
    }
}

macro_rules! check_members {
    ($($compound:ident { $($method:ident($($kind:ty)?)),* })*) => {
        $(impl ser::$compound for Check {
            type Ok = bool;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $kind,)? value: &T) -> Result<(), Error> {
                value.serialize(*self).map(drop)
            })*

            fn end(self) -> Result<bool, Error> {
                Ok(false)
            }
        })*
    };
}

check_members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
