//! A small shop in one process: an axum server, pools for SQLite and Redis, a schedule and a workflow.
//!
//! ```sh
//! cargo run --example service
//! curl localhost:3000/quote/3
//! curl -X PUT localhost:3000/orders/42 --json '{"items": 3}'
//! curl -X POST localhost:3000/orders/42/approve
//! curl localhost:3000/orders/42
//! ```
//!
//! It reads `DATABASE_URL`, `REDIS_URL` and `LISTEN`.

mod jobs;
mod routes;

use std::time::Duration;

use ackline::{Client, Schedule, Worker};
use deadpool_redis::{Config, Pool, Runtime};
use sqlx::SqlitePool;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

const QUEUE: &str = "shop";

/// The routes and the handlers share this.
#[derive(Clone)]
struct App {
    database: SqlitePool,
    redis: Pool,
    jobs: Client,
}

fn setting(name: &str, default: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| default.to_owned())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = setting("REDIS_URL", "redis://127.0.0.1:6379");
    let redis = Config::from_url(&url).create_pool(Some(Runtime::Tokio1))?;
    let database = SqlitePool::connect(&setting("DATABASE_URL", "sqlite:shop.db?mode=rwc")).await?;
    sqlx::query(
        "CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, cents INTEGER, state TEXT)",
    )
    .execute(&database)
    .await?;
    let app = App { database, jobs: Client::from_pool(redis.clone(), "ackline").await?, redis };

    let hourly = Schedule::every("sales", Duration::from_hours(1), QUEUE, &jobs::SumSales {});
    // A worker has connections of its own, so that a busy pool cannot make it lose its leases.
    let worker = Worker::new(url, jobs::handlers(app.clone())).queue(QUEUE).schedules([hourly]);

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind(setting("LISTEN", "127.0.0.1:3000")).await?;
    println!("Listening on {}", listener.local_addr()?);
    let server = axum::serve(listener, routes::router(app)).with_graceful_shutdown(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    });

    // Requests may be waiting for jobs, so the worker stops after the server has.
    let server_stopped = CancellationToken::new();
    tokio::try_join!(
        async { anyhow::Ok(server.await.map(|()| server_stopped.cancel())?) },
        async { Ok(worker.run_until(server_stopped.cancelled()).await?) },
    )?;
    Ok(())
}
