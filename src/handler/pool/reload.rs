//! Noticing that source files have changed. It compares times, which also works on a folder that is
//! mounted into a container.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use walkdir::{DirEntry, WalkDir};

const GAP: Duration = Duration::from_millis(500);
const SOURCES: [&str; 12] =
    ["py", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "php", "rb", "sh"];
const LEFT_OUT: [&str; 5] = ["node_modules", "vendor", "venv", "storage", "target"];

fn is_watched(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    match entry.file_type().is_dir() {
        true => entry.depth() == 0 || !name.starts_with('.') && !LEFT_OUT.contains(&&*name),
        false => {
            name == ".env"
                || entry
                    .path()
                    .extension()
                    .is_some_and(|ending| SOURCES.iter().any(|source| ending == *source))
        }
    }
}

fn look() -> BTreeMap<PathBuf, Option<SystemTime>> {
    let files = WalkDir::new(".")
        .into_iter()
        .filter_entry(is_watched)
        .flatten()
        .filter(|entry| !entry.file_type().is_dir());
    files
        .map(DirEntry::into_path)
        .map(|path| (path.metadata().and_then(|about| about.modified()).ok(), path))
        .map(|(time, path)| (path, time))
        .collect()
}

/// Calls `reload` from a thread of its own after each change, until that returns false.
pub(super) fn watch(reload: impl Fn() -> bool + Send + 'static) {
    let mut known = look();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(GAP);
            if std::mem::replace(&mut known, look()) != known && !reload() {
                return;
            }
        }
    });
}
