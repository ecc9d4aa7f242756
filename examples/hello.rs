//! A whole worker. Run it with `cargo run --example hello -- worker --queue emails`.

use ackline::{Context, Failure, Handlers, Job};
use serde::Deserialize;

#[derive(Deserialize)]
struct Welcome {
    to: String,
}

impl Job for Welcome {
    const TYPE: &str = "welcome";
}

async fn welcome(job: Welcome, _: Context) -> Result<String, Failure> {
    Ok(format!("Hello, {}!", job.to))
}

#[tokio::main]
async fn main() -> std::process::ExitCode {
    ackline::cli::run(Handlers::new().on(welcome)).await
}
