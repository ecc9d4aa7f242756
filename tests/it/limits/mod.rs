//! Limits, rates and back-pressure.

mod backpressure;
mod queue_limits;
