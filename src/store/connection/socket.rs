//! Opening a connection to one server.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use redis::aio::{MultiplexedConnection, PubSub, PubSubStream};
use redis::io::tcp::socket2::{SockRef, TcpKeepalive};
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, RedisConnectionInfo, RedisResult, Value};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use super::login::{Login, refusal};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A server, and how to prove who we are to it.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub target: ConnectionAddr,
    /// Where a cluster's node is, if the name that it announces leads nowhere.
    pub ip: Option<String>,
    pub login: Option<Login>,
    pub database: u32,
    pub role: Role,
    #[cfg(feature = "tls")]
    pub tls: Option<Tls>,
}

/// What a server has to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Any,
    /// A Sentinel may name a server that has just been demoted.
    Primary,
}

#[cfg(feature = "tls")]
#[derive(Clone)]
pub(super) struct Tls {
    pub config: Arc<rustls::ClientConfig>,
    /// What the certificate has to name, if not the host.
    pub name: Option<rustls::pki_types::ServerName<'static>>,
}

/// Calls may overlap on it, and are answered in order.
pub(super) struct Socket {
    connection: MultiplexedConnection,
    /// The bytes that have arrived since the last whole reply.
    unanswered: Arc<AtomicUsize>,
    /// A call on it has failed or was given up, so no later one may use it.
    pub is_spoilt: AtomicBool,
    /// A login whose password can change, and the one that was last sent.
    login: Option<(Login, Mutex<Arc<str>>)>,
    driver: AbortOnDropHandle<()>,
}

impl Endpoint {
    /// A reply of more than `max_reply` bytes breaks the connection, before it fills the memory.
    pub async fn connect(&self, max_reply: usize) -> RedisResult<Socket> {
        in_time(async { self.greet(self.open().await?, max_reply).await }).await
    }

    /// A connection of its own that gets the messages of these channels.
    pub async fn subscribe(&self, channels: &[&str]) -> RedisResult<PubSubStream> {
        let mut settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        if let Some(login) = &self.login {
            settings = login.user().into_iter().fold(settings, RedisConnectionInfo::set_username);
            settings = settings.set_password(login.password());
        }
        in_time(async {
            let mut connection = PubSub::new(&settings, self.open().await?).await?;
            for channel in channels {
                connection.subscribe(channel).await?;
            }
            Ok(connection.into_on_message())
        })
        .await
    }

    async fn open(&self) -> RedisResult<Box<dyn Stream>> {
        let (host, port) = match &self.target {
            ConnectionAddr::Unix(path) => {
                return Ok(Box::new(UnixStream::connect(path).await?));
            }
            ConnectionAddr::Tcp(host, port) => (host, *port),
            other => {
                return Err(io::Error::other(format!(
                    "{other} is not a supported kind of address"
                ))
                .into());
            }
        };
        let stream = match &self.ip {
            None => tcp(host, port).await?,
            Some(ip) => match tokio::time::timeout(CONNECT_TIMEOUT / 2, tcp(host, port)).await {
                Ok(Ok(stream)) => stream,
                _ => tcp(ip, port).await?,
            },
        };
        #[cfg(feature = "tls")]
        if let Some(Tls { config, name }) = self.tls.clone() {
            let name =
                name.map_or_else(|| host.clone().try_into(), Ok).map_err(io::Error::other)?;
            let stream = tokio_rustls::TlsConnector::from(config).connect(name, stream).await?;
            return Ok(Box::new(stream));
        }
        Ok(Box::new(stream))
    }

    async fn greet(&self, stream: Box<dyn Stream>, max_reply: usize) -> RedisResult<Socket> {
        let unanswered = Arc::<AtomicUsize>::default();
        let stream = Metered { stream, unanswered: unanswered.clone(), max_reply };
        // The crate's own reply timeout would cut blocking reads short, so the store keeps the time.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        // The crate would log in too, but it takes any error for a wrong password.
        let settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&settings, stream, config).await?;
        let driver = AbortOnDropHandle::new(tokio::spawn(driver));
        let mut socket =
            Socket { connection, unanswered, is_spoilt: false.into(), login: None, driver };
        if let Some(login) = &self.login {
            let password = login.password();
            socket
                .send(&login.command(&password))
                .await
                .map_err(|error| refusal(error, &password))?;
            socket.login = login.can_change().then(|| (login.clone(), password.into()));
        }
        if self.database != 0 {
            socket.send(redis::cmd("SELECT").arg(self.database)).await?;
        }
        // A server that refuses to say is given the benefit of the doubt.
        if self.role == Role::Primary
            && let Ok(Value::Array(role)) = socket.send(&redis::cmd("ROLE")).await
            && role.first() == Some(&Value::BulkString("slave".into()))
        {
            return Err(io::Error::other("the Sentinels name a server that is a replica").into());
        }
        Ok(socket)
    }
}

async fn in_time<T>(connecting: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, "connecting timed out");
    tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(connecting)).await.map_err(late)?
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
        if let Some(login) = self.changed_login()
            // A refusal leaves the connection logged in as it was.
            && let Err(error) = Box::pin(self.send(&login)).await
        {
            tracing::warn!("Redis did not take the password file's new content: {error}");
        }
        self.send(command).await
    }

    /// A cloud's token expires, and some services then cut the connections that logged in with it.
    fn changed_login(&self) -> Option<Cmd> {
        let (login, sent) = self.login.as_ref()?;
        let password = login.password();
        let before = std::mem::replace(
            &mut *sent.lock().unwrap_or_else(PoisonError::into_inner),
            password.clone(),
        );
        (before != password).then(|| login.command(&password))
    }

    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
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
