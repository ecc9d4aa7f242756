//! A reliable job system on Redis Streams.
//!
//! Any Redis client adds a job with one `XADD`. A job that Redis accepted and kept runs at least
//! once and ends in exactly one recorded outcome, whatever happens to the workers.
//!
//! - [`Handlers`] ties job types to async functions, and a [`Worker`] runs them.
//! - A [`Client`] enqueues jobs and waits for their [`Outcome`].
//! - [`Admin`] is the operator's view: jobs, queues and dead jobs.
//!
//! The crate's `examples/service` is a small web service with all three, and a database pool.
//!
//! With the default feature `cli`, one call puts the whole command line around your handlers:
//!
//! ```no_run
#![cfg_attr(feature = "cli", doc = include_str!("../examples/hello.rs"))]
//! ```

// A module imports only from those above it.
mod error;

mod environment;

mod redact;

mod format;

mod job;

#[cfg(feature = "otel")]
mod trace;

#[cfg(feature = "tls")]
mod tls;

mod store;

mod handler;

#[cfg(any(feature = "cli", feature = "testing"))]
mod kit;

mod client;

mod admin;

mod upkeep;

mod worker;

#[cfg(feature = "outbox")]
mod outbox;

#[cfg(feature = "cli")]
mod text_file;

#[cfg(feature = "cli")]
mod web;

#[cfg(feature = "cli")]
mod config;

#[cfg(feature = "cli")]
pub mod cli;

#[cfg(feature = "testing")]
pub mod testing;

#[cfg(all(test, feature = "cli"))]
mod fuzz;

pub use admin::{
    Admin, BulkAction, BulkProgress, ChildInfo, DeadCount, Explanation, FailureGroup, Failures,
    Figures, Finding, HistoryPoint, JobInfo, Page, QueueInfo, Reason, Release, Running,
    ScheduleInfo, Severity, Stats, StatsPoint, StatsRow, StepInfo, StepKind, StepState,
    WorkflowInfo,
};
pub use client::{Client, OutboxRow};
pub use error::{Error, ErrorKind, Result};
pub use handler::{
    Context, First, Handler, Handlers, Next, Retries, StatefulHandlers, Winner, Workflow,
};
pub use job::filter::Filter;
pub use job::key_record::{KeyRecord, RecordSummary};
pub use job::limits::{Breaker, Hold, Limits, Override, SharedLimit};
pub use job::log::{LogLevel, LogLine};
pub use job::new::NewJob;
pub use job::on_dead::OnDead;
pub use job::outcome::Outcome;
pub use job::policy::Policy;
pub use job::rate::Rate;
pub use job::record::{BatchTotals, Setback, SetbackKind};
pub use job::schedule::Schedule;
pub use job::state::{State, States};
pub use job::verdict::{Failure, OrPermanent};
pub use job::{Job, JobWithOutput};
pub use store::Redis;
pub use store::connection::server::ServerInfo;
pub use store::jobs::control::Cancellation;
pub use store::jobs::dead::{Affected, DeadGroup, Skipped};
pub use store::jobs::enqueue::{Durability, Enqueued};
pub use store::jobs::inspect::{Counts, Status};
pub use store::jobs::summary::JobSummary;
pub use store::keys::control::KeyInfo;
pub use store::migrations::Migration;
pub use store::outbox::OutboxInfo;
pub use store::queues::clearing::Cleared;
pub use store::retention::history::Period;
pub use store::stats::StatsBy;
pub use store::workers::info::{RunningJob, WorkerInfo};
pub use store::workflows::batch::BatchInfo;
pub use worker::{Control, Worker};
