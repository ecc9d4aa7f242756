//! The kinds of handler.

mod exec;
mod final_runs;
mod http;
mod http_auth;
mod http_replies;
mod poll;
mod poll_styles;
pub mod pool;
mod pool_options;
mod programs;
mod secrets;
mod webhooks;
