//! Opening a connection to one server.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::socket2::{SockRef, TcpKeepalive};
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, RedisResult, Value};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_util::task::AbortOnDropHandle;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A server, and how to prove who we are to it.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub info: ConnectionInfo,
    #[cfg(feature = "tls")]
    pub tls: Option<Arc<rustls::ClientConfig>>,
}

/// Calls may overlap on it, and are answered in order.
pub(super) struct Socket {
    connection: MultiplexedConnection,
    /// The bytes that have arrived since the last whole reply.
    unanswered: Arc<AtomicUsize>,
    /// A call on it has failed or was given up, so no later one may use it.
    pub is_spoilt: AtomicBool,
    driver: AbortOnDropHandle<()>,
}

impl Endpoint {
    /// A reply of more than `max_reply` bytes breaks the connection, before it fills the memory.
    pub async fn connect(&self, max_reply: usize) -> RedisResult<Socket> {
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, "connecting timed out");
        tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(self.open(max_reply))).await.map_err(late)?
    }

    async fn open(&self, max_reply: usize) -> RedisResult<Socket> {
        match self.info.addr() {
            ConnectionAddr::Unix(path) => {
                self.greet(UnixStream::connect(path).await?, max_reply).await
            }
            ConnectionAddr::Tcp(host, port) => self.greet(tcp(host, *port).await?, max_reply).await,
            #[cfg(feature = "tls")]
            ConnectionAddr::TcpTls { host, port, .. } if let Some(config) = &self.tls => {
                let name = host.clone().try_into().map_err(io::Error::other)?;
                let connector = tokio_rustls::TlsConnector::from(config.clone());
                self.greet(connector.connect(name, tcp(host, *port).await?).await?, max_reply).await
            }
            other => Err(io::Error::other(format!("{other} is no address of a known kind")).into()),
        }
    }

    async fn greet(&self, stream: impl Stream + 'static, max_reply: usize) -> RedisResult<Socket> {
        let unanswered = Arc::<AtomicUsize>::default();
        let stream =
            Metered { stream: Box::new(stream), unanswered: unanswered.clone(), max_reply };
        // The crate's own reply timeout would cut blocking reads short, so the store keeps the time.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (connection, driver) =
            MultiplexedConnection::new_with_config(self.info.redis_settings(), stream, config)
                .await?;
        let driver = AbortOnDropHandle::new(tokio::spawn(driver));
        Ok(Socket { connection, unanswered, is_spoilt: false.into(), driver })
    }
}

async fn tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(15)))?;
    Ok(stream)
}

impl Socket {
    pub async fn call(&self, command: &Cmd) -> RedisResult<Value> {
        let reply = self.connection.clone().send_packed_command(command).await;
        self.unanswered.store(0, Relaxed);
        match reply? {
            Value::ServerError(error) => Err(error.into()),
            value => Ok(value),
        }
    }

    pub fn is_usable(&self) -> bool {
        !self.is_spoilt.load(Relaxed) && !self.driver.is_finished()
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

struct Metered {
    stream: Box<dyn Stream>,
    unanswered: Arc<AtomicUsize>,
    max_reply: usize,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.unanswered.load(Relaxed) > self.max_reply {
            let why = format!("a reply is over {} bytes, so less is asked for", self.max_reply);
            return Poll::Ready(Err(io::Error::other(why)));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.unanswered.fetch_add(buffer.filled().len() - before, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// For a pool, which checks a connection each time it is taken.
impl deadpool::managed::Manager for Endpoint {
    type Type = Socket;
    type Error = redis::RedisError;

    async fn create(&self) -> RedisResult<Socket> {
        self.connect(usize::MAX).await
    }

    async fn recycle(
        &self,
        socket: &mut Socket,
        _: &deadpool::managed::Metrics,
    ) -> deadpool::managed::RecycleResult<redis::RedisError> {
        if !socket.is_usable() {
            return Err(deadpool::managed::RecycleError::message("its last call failed"));
        }
        Ok(socket.call(&redis::cmd("PING")).await.map(drop)?)
    }
}
