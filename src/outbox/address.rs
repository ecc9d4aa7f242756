//! Which database it is, and how to log in.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions as _;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use url::Url;

use super::dialect::Dialect;
use crate::error::{Error, Result};
use crate::format::text::quoted;
use crate::redact::{hide_password, redact_text};
use crate::store::connection::read_password;

/// The drivers would ignore any other, even a misspelt demand for TLS.
const POSTGRES_PARAMETERS: &str = "sslmode ssl-mode sslrootcert sslcert sslkey host hostaddr port dbname user password application_name options";
const MYSQL_PARAMETERS: &str = "ssl-mode sslmode ssl-ca ssl-cert ssl-key tls-sni-servername socket";

#[derive(Clone)]
pub(super) enum Options {
    Postgres(Box<PgConnectOptions>),
    Mysql(Box<MySqlConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

#[derive(Clone)]
pub(crate) struct Address {
    options: Options,
    password: Option<String>,
    password_file: Option<PathBuf>,
}

impl Address {
    /// A file goes before a password that is given, and that before the URL's.
    pub fn new(
        url: &str,
        password: Option<String>,
        password_file: Option<PathBuf>,
    ) -> Result<Self> {
        password.iter().for_each(|password| hide_password(password));
        let url = url.trim();
        let (dialect, rest) = (url.split_once("://"))
            .and_then(|(scheme, rest)| Some((Dialect::named(scheme)?, rest)))
            .ok_or_else(|| invalid("must start with postgres://, mysql:// or sqlite://"))?;
        let options = match dialect {
            Dialect::Postgres => {
                let options = PgConnectOptions::from_url(&server_url(url, POSTGRES_PARAMETERS)?);
                // PgBouncer refuses that setting.
                let options = options.map_err(refused)?.extra_float_digits(None);
                Options::Postgres(options.disable_statement_logging().into())
            }
            Dialect::Mysql => {
                let options = MySqlConnectOptions::from_url(&server_url(url, MYSQL_PARAMETERS)?);
                Options::Mysql(options.map_err(refused)?.disable_statement_logging().into())
            }
            Dialect::Sqlite if rest.is_empty() || rest.contains([':', '?']) => {
                return Err(invalid("must name a file and nothing more, as in sqlite://app.db"));
            }
            Dialect::Sqlite => {
                let path =
                    std::path::absolute(Path::new(&*percent_decode_str(rest).decode_utf8_lossy()));
                let options = SqliteConnectOptions::new()
                    .filename(path.map_err(|error| refused(error.into()))?);
                Options::Sqlite(options.disable_statement_logging().into())
            }
        };
        let address = Self { options, password, password_file };
        address.options().map(|_| address)
    }

    /// For SQLite, it makes the file if there is none.
    pub fn creating(mut self) -> Self {
        if let Options::Sqlite(options) = &mut self.options {
            **options = options.clone().create_if_missing(true);
        }
        self
    }

    pub fn dialect(&self) -> Dialect {
        match self.options {
            Options::Postgres(_) => Dialect::Postgres,
            Options::Mysql(_) => Dialect::Mysql,
            Options::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// It holds no secret.
    pub fn name(&self) -> String {
        let name = |host, port, database: Option<&str>| {
            format!("{host}:{port}/{}", database.unwrap_or_default())
        };
        match &self.options {
            Options::Postgres(it) => name(it.get_host(), it.get_port(), it.get_database()),
            Options::Mysql(it) => name(it.get_host(), it.get_port(), it.get_database()),
            Options::Sqlite(it) => it.get_filename().display().to_string(),
        }
    }

    /// For one new connection, since the password's file may have changed.
    pub(super) fn options(&self) -> Result<Options> {
        let from_file = self.password_file.as_ref().map(read_password).transpose();
        let password = from_file.map_err(Error::invalid)?.or_else(|| self.password.clone());
        Ok(match (self.options.clone(), password) {
            (Options::Postgres(it), Some(password)) => {
                Options::Postgres(it.password(&password).into())
            }
            (Options::Mysql(it), Some(password)) => Options::Mysql(it.password(&password).into()),
            (options, _) => options,
        })
    }
}

/// No error quotes a part of the URL that could be a piece of its password.
fn server_url(text: &str, parameters: &str) -> Result<Url> {
    const ADVICE: &str = "Percent-encode its password, or give that in ACKLINE_DATABASE_PASSWORD";
    let url =
        Url::parse(text).map_err(|error| invalid(&format!("is not valid: {error}. {ADVICE}")))?;
    if url.fragment().is_some() || url[url::Position::BeforePath..].contains('@') {
        return Err(invalid(&format!("has a character that ends its password early. {ADVICE}")));
    }
    url.password().iter().for_each(|it| hide_password(&percent_decode_str(it).decode_utf8_lossy()));
    let pairs = Vec::from_iter(url.query_pairs());
    let passwords = Vec::from_iter(pairs.iter().filter(|(name, _)| name == "password"));
    passwords.iter().for_each(|(_, password)| hide_password(password));
    if url[url::Position::BeforePath..].to_lowercase().matches("password=").count()
        > passwords.len()
    {
        return Err(invalid(
            "has a password that is not a parameter of its own. Start its parameters with ?, and join them with &",
        ));
    }
    if let Some((name, _)) =
        pairs.iter().find(|(name, _)| !parameters.split(' ').any(|known| known == name))
    {
        let known = parameters.replace(' ', ", ");
        return Err(invalid(&match passwords.is_empty() {
            true => format!(
                "has the unknown parameter {}. It can have {known}",
                quoted(name.as_bytes())
            ),
            false => format!("has an unknown parameter. It can have {known}. {ADVICE}"),
        }));
    }
    let verifies = |(name, value): &(Cow<str>, Cow<str>)| {
        name.ends_with("mode") && value.to_lowercase().starts_with("verify")
    };
    if pairs.iter().any(|(name, _)| name == "sslrootcert" || name == "ssl-ca")
        && !pairs.iter().any(verifies)
    {
        return Err(invalid(
            "names a CA, and would not use it. Add sslmode=verify-full for Postgres, or ssl-mode=verify_identity for MySQL",
        ));
    }
    Ok(url)
}

fn invalid(fault: &str) -> Error {
    Error::invalid(format!("the database's URL {fault}"))
}

fn refused(error: sqlx::Error) -> Error {
    invalid(&format!("is not valid: {}", redact_text(&error.to_string())))
}
