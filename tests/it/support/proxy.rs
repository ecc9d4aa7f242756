//! A TCP proxy in front of Redis that fails on demand.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::until;

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    /// Changing it closes every connection. While it is `None`, new ones are closed at once.
    target: watch::Sender<Option<u16>>,
    frozen: watch::Sender<bool>,
    /// Requests that hold these bytes vanish, and their connection is silent from then on.
    swallowed: Mutex<Option<Vec<u8>>>,
    /// The reply to the next request that holds these bytes is dropped, with its connection.
    doomed: Mutex<Option<Vec<u8>>>,
    /// Replies that hold these bytes wait until this changes.
    delayed: watch::Sender<Option<Vec<u8>>>,
    has_delayed: AtomicBool,
}

impl Proxy {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let shared = Shared {
            target: watch::Sender::new(Some(port)),
            frozen: watch::Sender::default(),
            doomed: Mutex::default(),
            delayed: watch::Sender::default(),
            has_delayed: AtomicBool::new(false),
            swallowed: Mutex::default(),
        };
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::new(shared) };
        let shared = proxy.shared.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, shared.clone()));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn point_at(&self, port: Option<u16>) {
        self.shared.target.send_replace(port);
    }

    /// Holds all traffic back, with the connections left open.
    pub fn freeze(&self, frozen: bool) {
        self.shared.frozen.send_replace(frozen);
    }

    /// Sends new connections elsewhere, and leaves the open ones as they are.
    pub fn redirect(&self, port: u16) {
        self.shared.target.send_if_modified(|target| {
            *target = Some(port);
            false
        });
    }

    pub fn swallow(&self, pattern: Option<&str>) {
        *self.shared.swallowed.lock().unwrap() = pattern.map(Into::into);
    }

    pub fn delay_replies(&self, pattern: Option<&str>) {
        self.shared.delayed.send_replace(pattern.map(Into::into));
    }

    pub async fn has_delayed(&self) {
        until("bytes to be held back", async || {
            self.shared.has_delayed.swap(false, Ordering::SeqCst)
        })
        .await;
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn drop_reply_to(&self, pattern: &str) {
        *self.shared.doomed.lock().unwrap() = Some(pattern.into());
    }

    pub async fn dropped(&self) {
        until("a reply to be dropped", async || self.shared.doomed.lock().unwrap().is_none()).await;
    }
}

async fn relay(client: TcpStream, shared: Arc<Shared>) -> Option<()> {
    let mut target = shared.target.subscribe();
    let port = (*target.borrow_and_update())?;
    let server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) =
        (client.into_split(), server.into_split());
    let (doomed, silent) = (AtomicBool::new(false), AtomicBool::new(false));

    let requests = copy(from_client, to_server, &shared, |bytes| {
        doomed.fetch_or(
            shared.doomed.lock().unwrap().as_ref().is_some_and(|pattern| holds(bytes, pattern)),
            Ordering::SeqCst,
        );
        silent.fetch_or(
            shared.swallowed.lock().unwrap().as_ref().is_some_and(|pattern| holds(bytes, pattern)),
            Ordering::SeqCst,
        );
        Some(!silent.load(Ordering::SeqCst))
    });
    // A script that Redis did not know has not run yet, and its client will send it again.
    let replies = copy(from_server, to_client, &shared, |bytes| {
        (!doomed.swap(false, Ordering::SeqCst)
            || bytes.starts_with(b"-NOSCRIPT")
            || shared.doomed.lock().unwrap().take().is_none())
        .then_some(true)
    });
    tokio::select! {
        _ = requests => None,
        _ = replies => None,
        _ = target.changed() => None,
    }
}

fn holds(bytes: &[u8], pattern: &[u8]) -> bool {
    bytes.windows(pattern.len()).any(|window| window == pattern)
}

/// `passes` says whether to pass bytes on, or with `None` to close the connection.
async fn copy(
    mut from: impl AsyncReadExt + Unpin,
    mut to: impl AsyncWriteExt + Unpin,
    shared: &Shared,
    passes: impl Fn(&[u8]) -> Option<bool>,
) -> Option<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let size = from.read(&mut buffer).await.ok().filter(|size| *size > 0)?;
        shared.frozen.subscribe().wait_for(|frozen| !frozen).await.map(drop).ok()?;
        let is_free = |delayed: &Option<Vec<u8>>| {
            delayed.as_ref().is_none_or(|pattern| !holds(&buffer[..size], pattern))
        };
        shared.has_delayed.fetch_or(!is_free(&shared.delayed.borrow()), Ordering::SeqCst);
        shared.delayed.subscribe().wait_for(is_free).await.map(drop).ok()?;
        if passes(&buffer[..size])? {
            to.write_all(&buffer[..size]).await.ok()?;
        }
    }
}
