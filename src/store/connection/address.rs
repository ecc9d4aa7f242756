//! A Redis URL, which may name several hosts.

use redis::{ConnectionAddr, IntoConnectionInfo};

use super::parameters::Parameters;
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
    pub is_socket: bool,
    /// The query, with what the rest of the URL says of the same things.
    pub parameters: Parameters,
}

impl Address {
    /// No error quotes the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let address = Self::read(url.trim()).map_err(|why| {
            Error::invalid(format!("the Redis URL cannot be used ({why}). {FORMS}"))
        })?;
        if cfg!(not(feature = "tls")) && address.uses_tls() {
            return Err(Error::invalid("a rediss URL needs the feature tls of the crate ackline"));
        }
        Ok(address)
    }

    fn read(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").ok_or("it has no scheme")?;
        let scheme = scheme.to_ascii_lowercase();
        let (mut uses_tls, mut is_socket, mut has_sentinels) = (false, false, false);
        for word in scheme.split(['+', '-']) {
            match word {
                "redis" | "valkey" | "tcp" => {}
                "rediss" | "valkeys" | "tls" | "ssl" => uses_tls = true,
                "unix" | "socket" => is_socket = true,
                "sentinel" => has_sentinels = true,
                _ => return Err("its scheme is unknown".to_owned()),
            }
        }
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // A raw / in a password would make the start of that password the host, and print it.
        if rest.contains('@') && !is_socket {
            return Err("the password holds a /, ? or #, or the query an @".to_owned());
        }
        let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut parameters = Parameters::parse(query)?;
        match fragment {
            "" => {}
            "insecure" => parameters.is_insecure = Some(true),
            _ => parameters.ignored.push("what follows the #".to_owned()),
        }
        if uses_tls && parameters.uses_tls.replace(true) == Some(false) {
            parameters
                .ignored
                .push("the one that turns TLS off, since the scheme turns it on".to_owned());
        }
        let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let login = format!("redis://{credentials}host")
            .into_connection_info()
            .map_err(|error| error.to_string())?;
        let login = login.redis_settings();
        parameters.user = login.username().map(str::to_owned).or(parameters.user);
        parameters.password = login.password().map(str::to_owned).or(parameters.password);

        let mut address = Self { hosts: Vec::new(), service: None, is_socket, parameters };
        if is_socket {
            let socket = format!("unix://{hosts}{path}").into_connection_info();
            address.hosts.push(socket.map_err(|error| error.to_string())?.addr().to_string());
            return Ok(address);
        }
        path = path.trim_matches('/');
        if has_sentinels {
            let name;
            (name, path) = path.split_once('/').unwrap_or((path, ""));
            address.service = Some(name.to_owned()).filter(|name| !name.is_empty());
            address.service.as_ref().ok_or("the primary's name is missing")?;
        }
        if !path.is_empty() {
            let database = path.parse().map_err(|_| "its path is not a database's number")?;
            if address.parameters.database.replace(database).is_some_and(|other| other != database)
            {
                return Err("its path and its query name different databases; keep one".to_owned());
            }
        }
        for host in hosts.split(',') {
            if address.hosts.len() == MAX_HOSTS {
                return Err("it has more than 64 hosts".to_owned());
            }
            let has_port = host.rsplit(']').next().is_some_and(|tail| tail.contains(':'));
            let port = if has_sentinels { SENTINEL_PORT } else { 6379 };
            let host = if has_port { host.to_owned() } else { format!("{host}:{port}") };
            address.target(&host).map_err(|error| error.to_string())?;
            address.hosts.push(host);
        }
        Ok(address)
    }

    pub fn uses_tls(&self) -> bool {
        self.parameters.uses_tls == Some(true) && !self.is_socket
    }

    /// Where to connect for one of the hosts, or for one that a server has named.
    pub fn target(&self, host: &str) -> redis::RedisResult<ConnectionAddr> {
        match self.is_socket {
            true => Ok(ConnectionAddr::Unix(self.hosts[0].clone().into())),
            false => Ok(format!("redis://{host}").into_connection_info()?.addr().clone()),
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
            ("redis+socket://u:p%40@/run/r.sock?virtual_host=4", "/run/r.sock", 4),
            ("REDIS://u:p%40@a/?db=3", "a:6379", 3),
            ("valkey://u:p%40@a/3/?database=3&timeout=5", "a:6379", 3),
            ("tcp://a?dbindex=3&username=u&password=p%40", "a:6379", 3),
        ] {
            let address = Address::parse(url).unwrap();
            let Parameters { database: read, user, password, .. } = &address.parameters;
            assert_eq!(
                (&*address.describe(), read.unwrap_or(0), user.as_deref(), password.as_deref()),
                (hosts, database, Some("u"), Some("p@"))
            );
            assert!(!address.uses_tls());
        }
    }

    #[cfg(feature = "tls")]
    #[test]
    fn tls_is_turned_on_and_its_checks_off_as_other_clients_spell_it() {
        for (url, is_insecure) in [
            ("redis://a?ssl=True", false),
            ("redis://a?tls=1", false),
            ("redis://a?scheme=tls", false),
            ("tls://a", false),
            ("valkeys://a?ssl=false", false),
            ("redis+ssl://a?verifyPeer=FULL", false),
            ("rediss://a?ssl_cert_reqs=CERT_REQUIRED", false),
            ("rediss://a?ssl_cert_reqs=none", true),
            ("rediss://a?skip_verify=true", true),
            ("tls://a?ssl[verify_peer]=0", true),
            ("rediss://a#insecure", true),
        ] {
            let address = Address::parse(url).unwrap();
            let read = (address.uses_tls(), address.parameters.is_insecure == Some(true));
            assert_eq!(read, (true, is_insecure), "{url}");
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
            "redis://a/1?db=2&password=hunter2",
            "redis://a?db=1&database=2",
            "redis://a?db=hunter2",
            "redis://a?ssl=hunter2",
            "redis://a/hunter2",
        ] {
            let error = Address::parse(url)
                .err()
                .unwrap_or_else(|| panic!("{url} was accepted"))
                .to_string();
            assert!(error.contains("cannot be used") && !error.contains("hunter2"), "{error}");
        }
    }
}
