//! Limits, rates and back-pressure.

mod backpressure;
mod paused_types;
mod queue_limits;
