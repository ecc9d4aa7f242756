//! The options that every command takes.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The Redis URL. REDIS_URL is used if this is not set [default: redis://127.0.0.1:6379]
    #[arg(long, global = true, value_name = "URL", env = "ACKLINE_REDIS", hide_env_values = true)]
    pub redis: Option<String>,
    /// A file that holds Redis's password. ACKLINE_REDIS_PASSWORD can hold it instead
    #[arg(long, global = true, value_name = "FILE", env = "ACKLINE_REDIS_PASSWORD_FILE")]
    pub redis_password_file: Option<PathBuf>,
    /// For rediss://, a PEM file of the only CAs to trust
    #[arg(long, global = true, value_name = "FILE", env = "ACKLINE_REDIS_CA_FILE")]
    pub redis_ca_file: Option<PathBuf>,
    /// For rediss://, a PEM file with the client's certificate
    #[arg(long, global = true, value_name = "FILE", env = "ACKLINE_REDIS_CERT_FILE")]
    pub redis_cert_file: Option<PathBuf>,
    /// For rediss://, a PEM file with that certificate's key
    #[arg(long, global = true, value_name = "FILE", env = "ACKLINE_REDIS_KEY_FILE")]
    pub redis_key_file: Option<PathBuf>,
    /// For rediss://, the name that the server's certificate has, if that is not the host
    #[arg(long, global = true, value_name = "NAME", env = "ACKLINE_REDIS_TLS_SERVER_NAME")]
    pub redis_tls_server_name: Option<String>,
    /// For rediss://, skip certificate verification. Anyone who intercepts the connection can then read it
    #[arg(long, global = true, env = "ACKLINE_REDIS_INSECURE", value_name = "BOOL", num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub redis_insecure: Option<bool>,
    /// The ACL user of the Sentinels themselves. ACKLINE_SENTINEL_PASSWORD holds its password
    #[arg(long, global = true, value_name = "USER", env = "ACKLINE_SENTINEL_USER")]
    pub sentinel_user: Option<String>,
    /// The prefix of every Redis key [default: ackline]
    #[arg(long, global = true, env = "ACKLINE_PREFIX")]
    pub prefix: Option<String>,
    /// The config file [default: ackline.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "ACKLINE_CONFIG")]
    pub config: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// What to log: a level, or a filter such as warn,my_app=debug
    #[arg(long, global = true, value_name = "FILTER", env = "ACKLINE_LOG", default_value = "info")]
    pub log: String,
    /// How to write log lines, which go to stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "ACKLINE_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}
