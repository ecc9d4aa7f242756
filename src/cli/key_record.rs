//! `ackline key record`. Secrets come from files, since arguments show in the list of processes.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::text_file::decoded;
use crate::{Admin, Error, KeyRecord, Result};

const MAX_FILE: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(super) struct Changes {
    /// Where its requests go
    #[arg(long)]
    url: Option<String>,
    /// Add the signing secret in this file, or - for stdin. Earlier ones stay
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Keep only this many of the newest secrets
    #[arg(long, value_name = "N")]
    keep_secrets: Option<usize>,
    /// Replace its headers with the lines "Name: value" of this file, or - for stdin
    #[arg(long, value_name = "FILE")]
    headers_file: Option<PathBuf>,
    /// Remove its headers
    #[arg(long, conflicts_with = "headers_file")]
    no_headers: bool,
    /// Set a value that is not secret, for {{ record.values.NAME }}. An empty one is removed
    #[arg(long = "value", value_name = "NAME=VALUE", value_parser = pair)]
    values: Vec<(String, String)>,
    /// Delete the record
    #[arg(long, conflicts_with_all = ["url", "secret_file", "keep_secrets", "headers_file", "no_headers", "values"])]
    delete: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    std::fs::File::open(if path == "-" { Path::new("/dev/stdin") } else { path })
        .and_then(|file| decoded(file, None).take(MAX_FILE).read_to_string(&mut text))
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(text)
}

fn headers(text: &str) -> Result<KeyRecord> {
    if text.trim().is_empty() {
        return Err(Error::invalid("the file of headers is empty. --no-headers removes them all"));
    }
    let text = text.replace("\r\n", "\n");
    let mut lines =
        text.split(['\r', '\n']).enumerate().filter(|(_, line)| !line.trim().is_empty());
    lines.try_fold(KeyRecord::new(), |record, (index, line)| {
        let missing =
            || Error::invalid(format!("line {} of the headers is not \"Name: value\"", index + 1));
        let (name, value) = line.split_once(':').ok_or_else(missing)?;
        Ok(record.header(name.trim(), value.trim()))
    })
}

impl Changes {
    pub async fn apply(self, admin: &Admin, queue: &str, key: &str) -> Result<()> {
        if self.delete {
            return admin.delete_key_record(queue, key).await;
        }
        if [&self.secret_file, &self.headers_file]
            .iter()
            .all(|file| file.as_deref() == Some(Path::new("-")))
        {
            return Err(Error::invalid(
                "only one of --secret-file and --headers-file can be stdin",
            ));
        }
        let secret = self.secret_file.as_deref().map(read).transpose()?;
        let headers = self.headers_file.as_deref().map(|path| headers(&read(path)?)).transpose()?;
        let headers = headers.or(self.no_headers.then(KeyRecord::new));
        let change = |record: KeyRecord| {
            let record =
                secret.iter().fold(self.url.iter().fold(record, KeyRecord::url), KeyRecord::secret);
            let mut record = self.keep_secrets.into_iter().fold(record, KeyRecord::keep_secrets);
            record.headers = headers.as_ref().map_or(record.headers, |new| new.headers.clone());
            record.values.extend(self.values.iter().cloned());
            record.values.retain(|_, value| !value.is_empty());
            record
        };
        admin.change_key_record(queue, key, change).await
    }
}
