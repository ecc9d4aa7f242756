//! A database on loopback, from `scripts/run-database`, or a file of SQLite.

use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use sqlx::{AnyConnection, AssertSqlSafe, Connection as _, Executor as _};

use super::local::free_port;
use super::wait::eventually;

pub const PASSWORD: &str = "s3cret-of-app";

pub struct Database {
    /// As `scripts/run-database` takes it, or `sqlite`.
    pub kind: &'static str,
    pub port: u16,
    pub folder: tempfile::TempDir,
    /// For PgBouncer, the port of Postgres.
    behind: u16,
    child: Option<Child>,
}

impl Database {
    pub async fn start(kind: &'static str) -> Self {
        Self::start_in(kind, tempfile::tempdir().unwrap(), 0).await
    }

    pub async fn start_in(kind: &'static str, folder: tempfile::TempDir, behind: u16) -> Self {
        sqlx::any::install_default_drivers();
        let mut database = Self { kind, port: free_port(), folder, behind, child: None };
        if kind == "sqlite" {
            std::fs::write(database.folder.path().join("shop.db"), "").unwrap();
            database.execute("PRAGMA journal_mode = WAL").await;
        }
        // Another test can take a port between choosing it and binding it. Then the server exits.
        for _ in 0..5 {
            if database.launch().await {
                return database;
            }
            database.port = free_port();
        }
        panic!("{kind} does not start: {}", database.log());
    }

    async fn launch(&mut self) -> bool {
        if self.kind == "sqlite" {
            return true;
        }
        let log = std::fs::File::create(self.folder.path().join("log")).unwrap();
        let mut command =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/run-database"));
        command
            .arg(self.kind)
            .arg(self.folder.path())
            .args([self.port, self.behind].map(|it| it.to_string()));
        self.child = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        eventually("the database to start", async || {
            let log = self.log();
            let is_ready = ["ready to accept connections", "ready for connections", "process up"]
                .iter()
                .any(|it| log.contains(it));
            let has_exited = self.child.as_mut()?.try_wait().unwrap().is_some();
            (is_ready || has_exited).then_some(!has_exited)
        })
        .await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Ends it as a crash would. SIGKILL would leave the other processes of Postgres running.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = kill_process(
                Pid::from_child(&child),
                if self.kind == "postgres" { Signal::QUIT } else { Signal::KILL },
            );
            _ = child.wait();
        }
    }

    pub async fn restart(&mut self) {
        self.kill();
        assert!(self.launch().await, "{}", self.log());
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// For a proxy in front of it.
    pub fn url_at(&self, port: u16) -> String {
        match self.kind {
            "sqlite" => format!("sqlite://{}/shop.db", self.folder.path().display()),
            "mysql" => format!("mysql://app:{PASSWORD}@127.0.0.1:{port}/shop"),
            _ => format!("postgres://app:{PASSWORD}@127.0.0.1:{port}/shop"),
        }
    }

    pub async fn connect(&self) -> AnyConnection {
        AnyConnection::connect(&self.url()).await.unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        run(&mut self.connect().await, sql).await.unwrap();
    }

    /// How many rows the outbox has, relayed or not.
    pub async fn rows(&self) -> i64 {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM ackline_outbox");
        count.fetch_one(&mut self.connect().await).await.unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.kill();
    }
}

pub async fn run(connection: &mut AnyConnection, sql: &str) -> sqlx::Result<()> {
    connection.execute(sqlx::raw_sql(AssertSqlSafe(sql.to_owned()))).await.map(drop)
}
