//! The dashboard, metrics and traces.

mod browser;
pub mod dashboard;
mod metrics;
mod traces;
