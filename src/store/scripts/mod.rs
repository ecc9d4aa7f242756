//! Linking and calling the Lua scripts.

pub(crate) mod call;
mod linker;
mod rights;
