//! Hears from Postgres which queues have new rows.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgListener, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions as _, Executor as _, Row as _};
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::address::{Address, Options};
use super::connection::{TIMEOUT, explain};
use crate::error::Result;
use crate::upkeep::RetryBackoff;

const CHANNEL: &str = "ackline_outbox";
const PING_GAP: Duration = Duration::from_secs(10);

/// Sends the names of those queues, as far as there is room. Polling finds whatever is missed.
pub(super) async fn listen(
    address: &Address,
    is_listening: &AtomicBool,
    queues: Sender<Vec<u8>>,
) -> Infallible {
    let mut backoff = RetryBackoff::new("listen for new rows, so polling for them");
    loop {
        let ended = listen_once(address, (is_listening, &mut backoff), &queues).await;
        is_listening.store(false, Ordering::Relaxed);
        match ended {
            Ok(()) => return std::future::pending().await,
            Err(error) => sleep(backoff.failed(&error)).await,
        }
    }
}

/// It ends without an error only if this database cannot notify.
async fn listen_once(
    address: &Address,
    (is_listening, backoff): (&AtomicBool, &mut RetryBackoff),
    queues: &Sender<Vec<u8>>,
) -> Result<()> {
    let Options::Postgres(options) = address.options()? else { return Ok(()) };
    let failed = |error| explain(address, &error);
    let Some(mut listener) = in_time(subscribe(*options)).await.map_err(failed)? else {
        tracing::info!(
            "the database is behind a pooler, so it is polled. With a direct URL in --notify-database, jobs start sooner"
        );
        return Ok(());
    };
    backoff.succeeded();
    is_listening.store(true, Ordering::Relaxed);
    tracing::info!("listening for new rows");
    loop {
        match timeout(PING_GAP, listener.try_recv()).await {
            Ok(received) => {
                let closed = || sqlx::Error::Io(std::io::ErrorKind::ConnectionReset.into());
                let notification = received.and_then(|it| it.ok_or_else(closed)).map_err(failed)?;
                _ = queues.try_send(notification.payload().into());
            }
            Err(_) => _ = in_time(listener.execute("SELECT 1")).await.map_err(failed)?,
        }
    }
}

async fn in_time<T>(call: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    timeout(TIMEOUT, call)
        .await
        .map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))?
}

async fn subscribe(options: PgConnectOptions) -> sqlx::Result<Option<PgListener>> {
    if is_pooled(&options).await? {
        return Ok(None);
    }
    let pool: PgPool = PgPoolOptions::new()
        .max_connections(1)
        .max_lifetime(None)
        .idle_timeout(None)
        .connect_lazy_with(options);
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    Ok(Some(listener))
}

/// Whether connections share the server's sessions, as behind PgBouncer in transaction mode. LISTEN would then send
/// its notifications to whichever client has that session next.
async fn is_pooled(options: &PgConnectOptions) -> sqlx::Result<bool> {
    let (mut first, mut second) = (options.connect().await?, options.connect().await?);
    let session = async |connection: &mut PgConnection| {
        connection.fetch_one("SELECT pg_backend_pid()").await?.try_get::<i32, _>(0)
    };
    let own = session(&mut first).await?;
    for _ in 0..5 {
        second.execute("BEGIN").await?;
        let is_shared = session(&mut second).await? == own || session(&mut first).await? != own;
        second.execute("ROLLBACK").await?;
        if is_shared {
            return Ok(true);
        }
    }
    Ok(false)
}
