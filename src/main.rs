//! The stock binary: the command line, with no Rust handlers.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    ackline::cli::run(ackline::Handlers::new()).await
}
