//! Moving jobs out of a Redis list.

pub(crate) mod lists;
