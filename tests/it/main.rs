//! Tests against real Redis servers and real worker processes. A name such as `e1_` refers to a row
//! of the table of faults in docs/guarantees.md.

mod backpressure;
mod batches;
mod bridge;
mod cancel;
mod cli;
mod config;
mod crashes;
mod dead;
mod duplicates;
mod enqueue_file;
mod entries;
mod examples;
mod exec;
mod http;
mod image;
mod keys;
mod kit;
mod layout;
mod library;
mod limits;
mod manifests;
mod metrics;
mod outages;
mod poll;
mod priorities;
mod retention;
mod retries;
mod schedules;
mod secrets;
mod serve;
mod shutdown;
mod support;
