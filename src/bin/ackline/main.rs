//! The stock binary: the command line, with no Rust handlers.

mod init;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    if rustix::process::getpid().is_init() {
        return init::supervise().await;
    }
    ackline::cli::run(ackline::Handlers::new()).await
}
