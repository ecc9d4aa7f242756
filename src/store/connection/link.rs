//! One connection to each host, shared by many calls. Trouble with one host holds up no call to another.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use redis::RedisResult;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::router::Node;
use super::socket::Socket;

/// Further calls wait for their turn before their timeout starts. Otherwise a burst from many queues
/// would time out behind itself, and take a sound connection for dead.
const CALLS_IN_FLIGHT: usize = 64;
/// How long an attempt to connect that has failed stands for the calls that follow.
const FAILURE_STANDS: Duration = Duration::from_millis(20);
/// The same, if another link's connection could be borrowed.
const LOAN_STANDS: Duration = Duration::from_secs(1);

/// With one to borrow, a connection that hangs is given up on before a heartbeat would time out.
const LOAN_PATIENCE: Duration = Duration::from_millis(200);

pub(super) struct Link {
    lines: Mutex<HashMap<String, Arc<Line>>>,
    max_calls: usize,
    max_reply: usize,
    /// Lends its connection when no new one can be had, as at `maxclients`.
    fallback: Option<Arc<Link>>,
}

/// The way to one host.
pub(super) struct Line {
    turns: Semaphore,
    last: tokio::sync::Mutex<Option<Attempt>>,
}

struct Attempt {
    socket: RedisResult<Arc<Socket>>,
    /// When to try again, if it gave this link no connection of its own.
    until: Option<Instant>,
}

impl Line {
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }
}

impl Link {
    /// For the loops of a worker or of `serve`.
    pub fn for_loops(max_reply: usize, fallback: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { lines: Mutex::default(), max_calls: CALLS_IN_FLIGHT, max_reply, fallback })
    }

    /// For callers who must have an answer in time, however many they are.
    pub fn for_clients() -> Arc<Self> {
        Arc::new(Self {
            lines: Mutex::default(),
            max_calls: Semaphore::MAX_PERMITS,
            max_reply: usize::MAX,
            fallback: None,
        })
    }

    pub fn line(&self, host: &str) -> Arc<Line> {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(line) = lines.get(host) {
            return line.clone();
        }
        let line = Line { turns: Semaphore::new(self.max_calls), last: Default::default() };
        lines.entry(host.to_owned()).or_insert(Arc::new(line)).clone()
    }

    fn open_socket(&self, host: &str) -> Option<Arc<Socket>> {
        let line = self.line(host);
        let socket = line.last.try_lock().ok()?.as_ref()?.socket.clone().ok();
        socket.filter(|socket| socket.is_usable())
    }

    pub async fn socket(&self, line: &Line, node: &Node) -> RedisResult<Arc<Socket>> {
        let mut last = line.last.lock().await;
        if let Some(Attempt { socket, until }) = &*last
            && until.is_none_or(|until| Instant::now() < until)
            && socket.as_ref().map_or(true, |socket| socket.is_usable())
        {
            return socket.clone();
        }
        *last = None;
        last.insert(Box::pin(self.connect(node)).await).socket.clone()
    }

    async fn connect(&self, node: &Node) -> Attempt {
        let spare = self.fallback.as_ref().and_then(|link| link.open_socket(&node.host));
        let (opening, own) = (node.pool.manager().connect(self.max_reply), |socket| Attempt {
            socket: Ok(Arc::new(socket)),
            until: None,
        });
        let Some(spare) = spare else {
            return opening.await.map_or_else(
                |error| Attempt {
                    socket: Err(error),
                    until: Some(Instant::now() + FAILURE_STANDS),
                },
                own,
            );
        };
        // A server at `maxclients` accepts a connection, and only then refuses it.
        let checked = async {
            let socket = opening.await?;
            socket.call(&redis::cmd("PING")).await.map(|_| socket)
        };
        match tokio::time::timeout(LOAN_PATIENCE, checked).await {
            Ok(Ok(socket)) => own(socket),
            _ => Attempt { socket: Ok(spare), until: Some(Instant::now() + LOAN_STANDS) },
        }
    }
}
