//! The query of a Redis URL, as the common clients spell it.

use std::path::PathBuf;

use crate::format::text::quoted;

#[derive(Clone, Default)]
pub(super) struct Parameters {
    pub database: Option<u32>,
    pub uses_tls: Option<bool>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub server_name: Option<String>,
    pub is_insecure: Option<bool>,
    /// The names of those that mean nothing to Ackline.
    pub ignored: Vec<String>,
}

impl Parameters {
    /// No error quotes a value, which may be a secret.
    pub fn parse(query: &str) -> Result<Self, String> {
        let mut all = Self::default();
        for pair in query.split('&') {
            let Some((name, value)) = url::form_urlencoded::parse(pair.as_bytes()).next() else {
                continue;
            };
            // `?ssl` alone is a flag, where `?ssl=` is a variable that was empty.
            let is_flag = ["ssl", "tls"].iter().any(|flag| pair.eq_ignore_ascii_case(flag));
            let shown = quoted(name.as_bytes());
            all.read(&name, if is_flag { "true".to_owned() } else { value.into_owned() })
                .map_err(|why| format!("its parameter {shown} {why}"))?;
        }
        Ok(all)
    }

    fn read(&mut self, name: &str, value: String) -> Result<(), &'static str> {
        let word = value.to_ascii_lowercase();
        let flag = || match &*word {
            "true" | "1" | "yes" | "on" => Ok(true),
            "false" | "0" | "no" | "off" => Ok(false),
            _ => Err("is neither true nor false"),
        };
        match &*name.to_ascii_lowercase().replace(['_', '-'], "") {
            _ if value.is_empty() => Ok(()),
            "db" | "database" | "dbindex" | "defaultdatabase" | "virtualhost" => set(
                &mut self.database,
                value.trim().parse().map_err(|_| "is not a database's number")?,
            ),
            "ssl" | "tls" | "usessl" | "usetls" => set(&mut self.uses_tls, flag()?),
            "scheme" => match &*word {
                "tls" | "ssl" | "rediss" => set(&mut self.uses_tls, true),
                "tcp" | "redis" | "unix" => set(&mut self.uses_tls, false),
                _ => Err("is neither tcp nor tls"),
            },
            "user" | "username" => set(&mut self.user, value),
            "pass" | "password" | "auth" => set(&mut self.password, value),
            "sslcacerts" | "ssl[cafile]" => set(&mut self.ca_file, value.into()),
            "sslcertfile" | "ssl[localcert]" => set(&mut self.cert_file, value.into()),
            "sslkeyfile" | "ssl[localpk]" => set(&mut self.key_file, value.into()),
            "sslhost" | "ssl[peername]" | "tlsservername" => set(&mut self.server_name, value),
            "sslcertreqs" | "verifypeer" => {
                match word.trim_start_matches("ssl.").trim_start_matches("cert_") {
                    "none" => set(&mut self.is_insecure, true),
                    "required" | "optional" | "full" | "ca" => set(&mut self.is_insecure, false),
                    _ => set(
                        &mut self.is_insecure,
                        !flag().map_err(|_| "is neither none nor required")?,
                    ),
                }
            }
            "ssl[verifypeer]" | "rejectunauthorized" => set(&mut self.is_insecure, !flag()?),
            "skipverify" | "insecure" => set(&mut self.is_insecure, flag()?),
            _ => {
                self.ignored.push(quoted(name.as_bytes()));
                Ok(())
            }
        }
    }
}

fn set<T: PartialEq>(place: &mut Option<T>, value: T) -> Result<(), &'static str> {
    match place.replace(value) {
        Some(earlier) if place.as_ref() != Some(&earlier) => Err("contradicts an earlier one"),
        _ => Ok(()),
    }
}

#[test]
fn a_bare_flag_turns_tls_on_and_an_unknown_scheme_is_refused() {
    let uses_tls = |query| Parameters::parse(query).map(|all| all.uses_tls);
    assert_eq!(["ssl", "db=1&TLS", "ssl="].map(uses_tls), [Some(true), Some(true), None].map(Ok));
    assert!(uses_tls("scheme=tsl").unwrap_err().contains("neither tcp nor tls"));
}
