//! Tests against real Redis servers and real worker processes.

mod api;
mod cli;
mod connection;
mod deploy;
mod handlers;
mod imports;
mod jobs;
mod keys;
mod library;
mod limits;
mod migrations;
mod outbox;
mod retention;
mod schedules;
mod support;
mod web;
mod workers;
mod workflows;

// A test that needs a program is ignored if `scripts/test` could not get it, and says so in a variable.
// The attribute reads that while compiling, so this makes Cargo compile again when the list changes.
const _: Option<&str> = option_env!("ACKLINE_TEST_LACKS");
