//! Accepts HTTP connections, and bounds how many there are and how long each may do nothing.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;

/// Well under the usual limit of 1,024 files, which jobs and Redis need too.
const MAX_CONNECTIONS: usize = 256;
/// How long a connection may take to send the head of its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// After this long a connection takes no further request, and the last one gets as long again. That ends
/// a client which sends its body or reads the reply slowly.
const LIFETIME: Duration = Duration::from_secs(60);

pub(super) async fn serve(
    listener: std::net::TcpListener,
    routes: Router,
) -> std::io::Result<Infallible> {
    let (mut listener, mut open) =
        (TcpListener::from_std(listener)?, VecDeque::<JoinHandle<()>>::new());
    loop {
        let (socket, peer) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.is_finished());
        // Refusing the newest would let idle connections shut out the probes.
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        let service = TowerToHyperService::new(routes.clone().layer(Extension(ConnectInfo(peer))));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(socket), service);
        open.push_back(tokio::spawn(async {
            let mut connection = std::pin::pin!(connection);
            if timeout(LIFETIME, &mut connection).await.is_err() {
                connection.as_mut().graceful_shutdown();
                _ = timeout(LIFETIME, connection).await;
            }
        }));
    }
}
