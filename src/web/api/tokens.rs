//! The tokens that the API accepts, from a variable and from a file that can change.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::job::name::{Queue, check_name};

pub(crate) const TOKEN_VARIABLE: &str = "ACKLINE_API_TOKEN";
const REREAD: Duration = Duration::from_secs(1);
const MAX_FILE: u64 = 1 << 20;
const SETTINGS: [&str; 3] = ["scopes", "queues", "name"];
/// A job token lets its holder test guesses at the token that signed it.
pub(super) const MIN_SIGNING_LENGTH: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Enqueue,
    Read,
    /// Includes the other two.
    Admin,
}

impl Scope {
    const ALL: [Self; 3] = [Self::Enqueue, Self::Read, Self::Admin];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enqueue => "enqueue",
            Self::Read => "read",
            Self::Admin => "admin",
        }
    }
}

/// Names a token without giving it away.
pub(super) type Fingerprint = u64;

/// What one token may do.
pub(super) struct Grant {
    /// For the log.
    pub name: String,
    /// The hash of the token. It signs job tokens, so it is as secret as the token.
    pub key: [u8; 32],
    pub can_sign: bool,
    scopes: Vec<Scope>,
    /// `None` allows all.
    queues: Option<Vec<String>>,
}

impl Grant {
    pub fn has_scope(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || self.scopes.contains(&Scope::Admin)
    }

    pub fn has_queue(&self, queue: &str) -> bool {
        let matches = |pattern: &String| {
            pattern.strip_suffix('*').map_or(pattern == queue, |start| queue.starts_with(start))
        };
        self.queues.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint(&self.key)
    }

    fn unlimited(token: &str, name: String) -> Result<Self, String> {
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is made of printable ASCII characters, with no spaces".to_owned());
        }
        let can_sign = token.len() >= MIN_SIGNING_LENGTH;
        Ok(Self {
            name,
            key: Sha256::digest(token).into(),
            can_sign,
            scopes: vec![Scope::Admin],
            queues: None,
        })
    }

    /// No error quotes the line, since a token may be anywhere in it.
    fn from_line(line: &str, number: usize) -> Result<Self, String> {
        let line = line.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let token = words.next().unwrap_or_default();
        if token.contains(['"', '\'', ',']) {
            return Err("write one token to a line, without quotes or commas".to_owned());
        }
        if token
            .split_once('=')
            .is_some_and(|(name, _)| SETTINGS.contains(&name) || name == TOKEN_VARIABLE)
        {
            return Err("the line must start with the token itself".to_owned());
        }
        let (mut grant, mut seen) = (Self::unlimited(token, format!("line {number}"))?, Vec::new());
        for word in words {
            let (setting, value) = word.split_once('=').unwrap_or_default();
            if seen.contains(&setting) {
                return Err(format!("{setting} is given twice"));
            }
            seen.push(setting);
            match setting {
                "scopes" => grant.scopes = value.split(',').map(scope).collect::<Result<_, _>>()?,
                "queues" => grant.queues = Some(value.split(',').map(queue_pattern).collect::<Result<_, _>>()?),
                "name" if check_name("name", value).is_ok() => grant.name = value.to_owned(),
                "name" => return Err("a name is made of A-Z a-z 0-9 _ . -".to_owned()),
                _ => return Err("only scopes=, queues= and name= can follow the token, with no space around the =".to_owned()),
            }
        }
        Ok(grant)
    }
}

fn scope(name: &str) -> Result<Scope, String> {
    let known = Scope::ALL.into_iter().find(|scope| scope.as_str().eq_ignore_ascii_case(name));
    known.ok_or_else(|| "the scopes are enqueue, read and admin".to_owned())
}

fn queue_pattern(pattern: &str) -> Result<String, String> {
    match pattern == "*" || Queue::new(pattern.strip_suffix('*').unwrap_or(pattern)).is_ok() {
        true => Ok(pattern.to_owned()),
        false => {
            Err("queues takes names with commas between them, and a name may end in *".to_owned())
        }
    }
}

fn fingerprint(key: &[u8; 32]) -> Fingerprint {
    u64::from_be_bytes(*Sha256::digest(key).first_chunk().expect("a hash has 32 bytes"))
}

type Grants = HashMap<Fingerprint, Arc<Grant>>;

/// Gives the good lines, and what is wrong with the others.
fn parse(text: &str) -> (Grants, Vec<String>) {
    let (mut grants, mut faults) = (Grants::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        match Grant::from_line(line, number) {
            Ok(grant) if grants.contains_key(&grant.fingerprint()) => {
                faults.push(format!("line {number}: an earlier line has the same token"))
            }
            Ok(grant) => _ = grants.insert(grant.fingerprint(), Arc::new(grant)),
            Err(why) => faults.push(format!("line {number}: {why}")),
        }
    }
    (grants, faults)
}

fn read(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| {
            crate::text_file::decoded(file, None).take(MAX_FILE + 1).read_to_string(&mut text)
        })
        .map_err(|error| error.to_string())?;
    if text.len() as u64 > MAX_FILE { Err("it is larger than 1 MiB".to_owned()) } else { Ok(text) }
}

struct File {
    path: PathBuf,
    /// What the last read gave.
    text: Result<String, String>,
    read_at: Instant,
    grants: Grants,
}

impl File {
    fn open(path: PathBuf) -> Result<Self> {
        let refuse =
            |why: &str| Error::invalid(format!("the API's token file {}: {why}", path.display()));
        let text = read(&path).map_err(|why| refuse(&why))?;
        match parse(&text) {
            (_, faults) if !faults.is_empty() => Err(refuse(&faults[0])),
            (grants, _) if grants.is_empty() => Err(refuse("it holds no token")),
            (grants, _) => Ok(Self { path, text: Ok(text), read_at: Instant::now(), grants }),
        }
    }

    /// A mistake in one line must neither lock the others out, nor keep a removed token alive.
    fn refresh(&mut self) {
        let text = read(&self.path);
        self.read_at = Instant::now();
        if text == self.text {
            return;
        }
        let file = self.path.display();
        match text.as_deref().map(parse) {
            Ok((grants, faults)) => {
                faults
                    .iter()
                    .take(10)
                    .for_each(|fault| tracing::error!(%file, "an API token is left out: {fault}"));
                tracing::info!(%file, tokens = grants.len(), "read the API's tokens again");
                self.grants = grants;
            }
            Err(why) => {
                tracing::error!(%file, "cannot read the API's tokens, so the previous ones stay valid: {why}")
            }
        }
        self.text = text;
    }
}

pub(crate) struct Tokens {
    fixed: Grants,
    file: Option<Mutex<File>>,
}

impl Tokens {
    /// `None` if there is neither a token nor a file.
    pub fn load(token: Option<&str>, file: Option<PathBuf>) -> Result<Option<Self>> {
        let grant =
            token.map(|token| Grant::unlimited(token, TOKEN_VARIABLE.to_owned())).transpose();
        let grant = grant.map_err(|why| Error::invalid(format!("{TOKEN_VARIABLE}: {why}")))?;
        let fixed: Grants =
            grant.into_iter().map(|grant| (grant.fingerprint(), Arc::new(grant))).collect();
        let file = file.map(File::open).transpose()?.map(Mutex::new);
        Ok((!fixed.is_empty() || file.is_some()).then_some(Self { fixed, file }))
    }

    /// Hashes are compared, so the time that it takes says nothing of a token.
    pub(super) fn find(&self, token: &str) -> Option<Arc<Grant>> {
        let key = Sha256::digest(token).into();
        self.with_fingerprint(fingerprint(&key)).filter(|grant| grant.key == key)
    }

    pub(super) fn with_fingerprint(&self, fingerprint: Fingerprint) -> Option<Arc<Grant>> {
        let in_file = self.file.as_ref().and_then(|file| {
            let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
            if file.read_at.elapsed() >= REREAD {
                file.refresh();
            }
            file.grants.get(&fingerprint).cloned()
        });
        in_file.or_else(|| self.fixed.get(&fingerprint).cloned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_limits_its_token_however_it_is_spaced() {
        let (grants, faults) = parse(
            "# shop\r\n\r\n  abc==\tscopes=Enqueue, read  queues=mail,eu-* name=shop # ours\r\n",
        );
        let [grant] = &grants.values().collect::<Vec<_>>()[..] else { panic!("{faults:?}") };
        assert_eq!(Scope::ALL.map(|scope| grant.has_scope(scope)), [true, true, false]);
        assert_eq!(
            ["mail", "mail2", "eu-1", "eu"].map(|queue| grant.has_queue(queue)),
            [true, false, true, false]
        );
        assert_eq!((grant.name.as_str(), grant.key), ("shop", Sha256::digest("abc==").into()));
    }

    #[test]
    fn a_bad_line_grants_nothing_and_is_not_quoted() {
        for line in [
            "SECRET scope=read",
            "SECRET scopes=",
            "SECRET scopes = read",
            "SECRET queues=",
            "SECRET scopes=read scopes=admin",
            "scopes=read SECRET",
            "other SECRET",
            "\"SECRET\"",
            "SECRET,read",
            "a scopes=SECRET",
            "ACKLINE_API_TOKEN=SECRET",
            "SECRETé",
        ] {
            let (grants, faults) = parse(line);
            assert!(
                grants.is_empty() && faults.len() == 1 && !faults[0].contains("SECRET"),
                "{line}: {faults:?}"
            );
        }
    }
}
