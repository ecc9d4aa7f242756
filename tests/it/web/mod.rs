//! The dashboard, metrics and traces.

mod browser;
pub mod dashboard;
mod incidents;
mod metrics;
mod traces;
