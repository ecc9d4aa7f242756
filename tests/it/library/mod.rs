//! The Rust library.

mod client;
mod embedding;
mod examples;
mod kit;
mod pool;
