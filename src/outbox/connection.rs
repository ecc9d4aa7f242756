//! Connections to any of the three databases, which run plain SQL and give rows of bytes.

use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, PoolError, RecycleResult};
use sqlx::mysql::{MySqlConnection, MySqlDatabaseError};
use sqlx::postgres::{PgConnection, PgRow};
use sqlx::sqlite::SqliteConnection;
use sqlx::{
    AssertSqlSafe, ConnectOptions as _, Executor as _, Row as _, TypeInfo as _, ValueRef as _,
};

use super::address::{Address, Options};
use super::dialect::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::format::time::show;
use crate::redact::redact_text;

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTIONS: usize = 4;

/// Each value as its bytes, and a number as its digits.
pub(super) type Cells = Vec<Option<Vec<u8>>>;

enum Connection {
    Postgres(PgConnection),
    Mysql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl Connection {
    async fn open(options: Options) -> sqlx::Result<Self> {
        Ok(match options {
            Options::Postgres(options) => Self::Postgres(options.connect().await?),
            Options::Sqlite(options) => Self::Sqlite(options.connect().await?),
            Options::Mysql(options) => {
                let mut connection = options.connect().await?;
                // A server's default could show rows that are then rolled back, or lock the gaps that producers fill.
                connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; SET autocommit = 1, innodb_lock_wait_timeout = 1").await?;
                Self::Mysql(connection)
            }
        })
    }

    async fn query(&mut self, sql: String) -> sqlx::Result<Vec<Cells>> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Postgres(it) => cells(it.fetch_all(sql).await?, postgres_cell),
            Self::Mysql(it) => cells(it.fetch_all(sql).await?, |row, at| row.try_get_unchecked(at)),
            Self::Sqlite(it) => {
                cells(it.fetch_all(sql).await?, |row, at| row.try_get_unchecked(at))
            }
        }
    }
}

fn cells<R: sqlx::Row>(
    rows: Vec<R>,
    cell: impl Fn(&R, usize) -> sqlx::Result<Option<Vec<u8>>>,
) -> sqlx::Result<Vec<Cells>> {
    rows.into_iter().map(|row| (0..row.len()).map(|at| cell(&row, at)).collect()).collect()
}

fn postgres_cell(row: &PgRow, at: usize) -> sqlx::Result<Option<Vec<u8>>> {
    match row.try_get_raw(at)?.type_info().name() {
        "BYTEA" => row.try_get(at),
        _ => Ok(row.try_get_unchecked::<Option<String>, _>(at)?.map(String::into_bytes)),
    }
}

struct Connector(Address);

impl managed::Manager for Connector {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection> {
        Connection::open(self.0.options()?).await.map_err(|error| explain(&self.0, &error))
    }

    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<Error> {
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Database(managed::Pool<Connector>);

impl Database {
    pub fn new(address: Address) -> Self {
        let size = if address.dialect() == Dialect::Sqlite { 1 } else { CONNECTIONS };
        let pool = managed::Pool::builder(Connector(address)).max_size(size).build();
        Self(pool.expect("a pool without timeouts needs no runtime"))
    }

    pub fn address(&self) -> &Address {
        &self.0.manager().0
    }

    /// A connection on which a query has failed is closed, which ends its transaction.
    pub async fn query(&self, sql: String) -> Result<Vec<Cells>> {
        let late = |_| {
            let name = self.address().name();
            Error::new(
                ErrorKind::Unavailable,
                format!("the database {name} has not answered in {}", show(TIMEOUT)),
            )
        };
        let mut connection = tokio::time::timeout(TIMEOUT, self.0.get())
            .await
            .map_err(late)?
            .map_err(|error| match error {
                PoolError::Backend(error) => error,
                other => Error::other(other.to_string()),
            })?;
        let reply = tokio::time::timeout(TIMEOUT, connection.query(sql)).await.map_err(late);
        let reply = reply.and_then(|reply| reply.map_err(|error| explain(self.address(), &error)));
        if reply.is_err() {
            drop(Object::take(connection));
        }
        reply
    }
}

/// Only a refusal that waiting will not mend is told apart from an outage.
pub(super) fn explain(address: &Address, error: &sqlx::Error) -> Error {
    let refusal = error.as_database_error();
    let code = refusal.and_then(|it| it.code()).unwrap_or_default();
    let mysql = refusal.and_then(|it| it.try_downcast_ref()).map(MySqlDatabaseError::number);
    let kind = match (error, &*code, mysql) {
        (sqlx::Error::Configuration(_) | sqlx::Error::Tls(_), ..) => ErrorKind::Invalid,
        (sqlx::Error::Io(io), ..) if io.kind() == std::io::ErrorKind::InvalidData => {
            ErrorKind::Invalid
        }
        (_, "28000" | "28P01" | "42501", _) | (.., Some(1044 | 1142)) => ErrorKind::Denied,
        // There is no such database, column or file, or the file is something else.
        (_, "3D000" | "42703" | "42S22" | "14" | "26", _) | (.., Some(1049)) => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    };
    let cause = refusal.map_or_else(|| error.to_string(), |it| it.message().to_owned());
    Error::new(kind, redact_text(&format!("the database {}: {cause}", address.name())))
}
