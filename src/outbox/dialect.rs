//! Where the SQL of the three databases differs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

impl Dialect {
    /// From its name, or from the scheme of a URL, which may name a driver too.
    pub fn named(name: &str) -> Option<Self> {
        match name.split(['+', ':']).next()?.trim().to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            "sqlite" | "sqlite3" => Some(Self::Sqlite),
            _ => None,
        }
    }

    pub fn schema(self) -> &'static str {
        match self {
            Self::Postgres => include_str!("schema/postgres.sql"),
            Self::Mysql => include_str!("schema/mysql.sql"),
            Self::Sqlite => include_str!("schema/sqlite.sql"),
        }
    }

    /// Gives a row if the table exists.
    pub(super) fn finds_table(self) -> &'static str {
        match self {
            Self::Postgres => "SELECT 1 WHERE to_regclass('ackline_outbox') IS NOT NULL",
            Self::Mysql => {
                "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'ackline_outbox'"
            }
            Self::Sqlite => "SELECT 1 FROM sqlite_master WHERE name = 'ackline_outbox'",
        }
    }

    /// Gives a row unless the database is in UTF-8. In another encoding, one row could make a whole query fail.
    pub(super) fn finds_other_encoding(self) -> Option<&'static str> {
        match self {
            Self::Postgres => Some("SELECT 1 WHERE current_setting('server_encoding') <> 'UTF8'"),
            Self::Mysql => None,
            Self::Sqlite => Some("SELECT 1 FROM pragma_encoding WHERE encoding <> 'UTF-8'"),
        }
    }

    /// What comes before each query. The table's size changes too fast for a planner's statistics, and rows that
    /// someone has locked must not keep a connection from the other queues.
    pub(super) fn preamble(self) -> &'static str {
        match self {
            Self::Postgres => {
                "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; SET LOCAL lock_timeout = '1s'; "
            }
            Self::Mysql | Self::Sqlite => "",
        }
    }

    /// The table as a query names it. A scan in MySQL would wait for the rows of open transactions.
    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Mysql => "ackline_outbox FORCE INDEX (PRIMARY)",
            Self::Postgres | Self::Sqlite => "ackline_outbox",
        }
    }

    pub(super) fn delete(self) -> &'static str {
        match self {
            Self::Mysql => "DELETE ackline_outbox FROM ackline_outbox FORCE INDEX (PRIMARY)",
            Self::Postgres | Self::Sqlite => "DELETE FROM ackline_outbox",
        }
    }

    /// Makes statements one transaction that outlasts a crash, as far as a session can see to that.
    pub(super) fn transaction(self, statements: &str) -> String {
        match self {
            Self::Postgres => format!(
                "DO $$ BEGIN IF current_setting('synchronous_commit') = 'off' THEN SET LOCAL synchronous_commit = on; END IF; END $$; {statements}"
            ),
            Self::Mysql => format!("START TRANSACTION; {statements} COMMIT"),
            Self::Sqlite => format!("BEGIN IMMEDIATE; {statements} COMMIT"),
        }
    }

    /// A literal for any text. Statements have no parameters, since a pooler may not keep what is prepared.
    pub(super) fn literal(self, text: &[u8]) -> String {
        let hex: String = text.iter().map(|byte| format!("{byte:02x}")).collect();
        match self {
            Self::Postgres => format!("convert_from(decode('{hex}', 'hex'), 'UTF8')"),
            Self::Mysql => format!("X'{hex}'"),
            Self::Sqlite => format!("CAST(X'{hex}' AS TEXT)"),
        }
    }

    /// How many bytes a row's job has.
    pub(super) fn size(self) -> String {
        let length = |column| match self {
            Self::Postgres | Self::Mysql => format!("COALESCE(OCTET_LENGTH({column}), 0)"),
            Self::Sqlite => format!("COALESCE(LENGTH(CAST({column} AS BLOB)), 0)"),
        };
        ["type", "payload", "payload_bytes", "fields"].map(length).join(" + ")
    }

    /// How many whole milliseconds ago a time was, by the database's clock.
    pub(super) fn age(self, time: &str) -> String {
        match self {
            Self::Postgres => format!("CAST(EXTRACT(EPOCH FROM now() - {time}) * 1000 AS bigint)"),
            Self::Mysql => format!("TIMESTAMPDIFF(MICROSECOND, {time}, UTC_TIMESTAMP(3)) DIV 1000"),
            Self::Sqlite => {
                format!("CAST((julianday('now') - julianday({time})) * 86400000 AS INTEGER)")
            }
        }
    }

    /// The queues that have rows, at a cost that does not grow with their rows.
    pub(super) fn queues(self, most: usize) -> String {
        match self {
            Self::Mysql => format!("SELECT DISTINCT queue FROM {} LIMIT {most}", self.table()),
            Self::Postgres | Self::Sqlite => format!(
                "WITH RECURSIVE queues (name) AS (SELECT MIN(queue) FROM ackline_outbox UNION ALL \
                 SELECT (SELECT MIN(queue) FROM ackline_outbox WHERE queue > name) FROM queues WHERE name IS NOT NULL) \
                 SELECT name FROM queues WHERE name IS NOT NULL LIMIT {most}"
            ),
        }
    }
}
