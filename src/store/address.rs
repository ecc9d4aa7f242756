//! A Redis URL, which may name several hosts.

use redis::{ConnectionInfo, IntoConnectionInfo};

use crate::error::{Error, Result};

const MAX_HOSTS: usize = 64;
const SENTINEL_PORT: u16 = 26379;
const FORMS: &str = "Write it as redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with the password \
                     percent-encoded; as redis+sentinel://HOST,HOST/NAME; or as unix:///PATH";

#[derive(Clone)]
pub(super) struct Address {
    /// Redis servers, or Sentinels. Each is `HOST:PORT`, or the path of a socket.
    pub hosts: Vec<String>,
    /// The name by which the Sentinels know the primary.
    pub service: Option<String>,
    /// What goes before and after a host in a server's URL. A socket's URL is all in the first.
    around: (String, Option<String>),
}

impl Address {
    /// No error quotes the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("the Redis URL cannot be used ({why}). {FORMS}"))
        };
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").ok_or_else(|| refuse(&"it has no scheme"))?;
        if cfg!(not(feature = "tls")) && scheme.starts_with("rediss") {
            return Err(Error::invalid("a rediss URL needs the feature tls of the crate ackline"));
        }
        if scheme.ends_with("unix") {
            let path =
                url.into_connection_info().map_err(|error| refuse(&error))?.addr().to_string();
            return Ok(Self { hosts: vec![path], service: None, around: (url.to_owned(), None) });
        }
        let (authority, mut path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // A raw / in a password would make the start of that password the host, and print it.
        if path.contains('@') {
            return Err(refuse(&"the password holds a /, ? or #"));
        }
        let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let mut service = None;
        if scheme.ends_with("+sentinel") {
            let name = path
                .strip_prefix('/')
                .and_then(|path| path.split(['/', '?', '#']).next())
                .filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| refuse(&"the primary's name is missing"))?;
            (service, path) = (Some(name.to_owned()), &path[1 + name.len()..]);
        }
        let before = format!("{}://{credentials}", scheme.trim_end_matches("+sentinel"));
        let mut address =
            Self { hosts: Vec::new(), service, around: (before, Some(path.to_owned())) };
        for host in hosts.split(',') {
            if address.hosts.len() == MAX_HOSTS {
                return Err(refuse(&"it has more than 64 hosts"));
            }
            let has_port = host.rsplit(']').next().is_some_and(|tail| tail.contains(':'));
            let port = if address.service.is_some() { SENTINEL_PORT } else { 6379 };
            let host = if has_port { host.to_owned() } else { format!("{host}:{port}") };
            address.info(&host).map_err(|error| refuse(&error))?;
            address.hosts.push(host);
        }
        Ok(address)
    }

    pub fn info(&self, host: &str) -> redis::RedisResult<ConnectionInfo> {
        match &self.around {
            (before, Some(after)) => format!("{before}{host}{after}").into_connection_info(),
            (socket, None) => socket.as_str().into_connection_info(),
        }
    }

    /// For logs and errors.
    pub fn describe(&self) -> String {
        let hosts = self.hosts.join(",");
        self.service
            .as_ref()
            .map_or(hosts.clone(), |name| format!("{name:?} of the Sentinels {hosts}"))
    }
}

/// `HOST:PORT` for a URL, from the parts that a server names another by.
pub(super) fn join_host(host: &str, port: &str) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_hosts_database_and_credentials() {
        for (url, hosts, database) in [
            ("redis://u:p%40@a/2", "a:6379", 2),
            ("redis://u:p%40@a:1,[::1]", "a:1,[::1]:6379", 0),
            ("redis+sentinel://u:p%40@a,b:1/main/3", "\"main\" of the Sentinels a:26379,b:1", 3),
            ("unix:///run/r.sock?db=4&user=u&pass=p%40", "/run/r.sock", 4),
        ] {
            let address = Address::parse(url).unwrap();
            let info = address.info("other:1").unwrap();
            let settings = info.redis_settings();
            assert_eq!(
                (&*address.describe(), settings.db(), settings.username(), settings.password()),
                (hosts, database, Some("u"), Some("p@"))
            );
        }
    }

    #[test]
    fn a_refused_url_is_not_quoted() {
        for url in [
            "hunter2",
            "redis://:hunter2@",
            "redis://u:1/hunter2@a",
            "redis://hunter2:1#@a",
            "redis+sentinel://:hunter2@a",
            "http://:hunter2@a",
            "redis://:hunter2@a,",
        ] {
            let error = Address::parse(url)
                .err()
                .unwrap_or_else(|| panic!("{url} was accepted"))
                .to_string();
            assert!(error.contains("cannot be used") && !error.contains("hunter2"), "{error}");
        }
    }
}
