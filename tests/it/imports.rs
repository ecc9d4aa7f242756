//! The files of a folder form no import cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// For each child of a folder, the children that it names. Anything else there counts as `mod`.
fn imports(folder: &Path) -> Imports {
    let children = || folder.read_dir().unwrap().map(|child| child.unwrap().path());
    let name = |child: &Path| child.file_stem().unwrap().to_str().unwrap().to_owned();
    let names: BTreeSet<String> = children().map(|child| name(&child)).collect();
    let path = Regex::new(r"\bsuper::(?:\{([^}]*)\}|(\w+))").unwrap();
    let named_by = |child: &Path| {
        let file = if child.is_dir() { child.join("mod.rs") } else { child.to_owned() };
        let source = std::fs::read_to_string(file).unwrap();
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code: String =
            code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        let lists =
            path.captures_iter(&code).map(|found| found.get(1).or(found.get(2)).unwrap().as_str());
        let words = lists
            .flat_map(|list| list.split(','))
            .filter_map(|item| item.trim().split("::").next());
        let child_or_parent =
            |word: &str| if names.contains(word) { word } else { "mod" }.to_owned();
        words.filter(|word| !word.is_empty()).map(child_or_parent).collect()
    };
    let each = |child: std::path::PathBuf| match name(&child).as_str() {
        "mod" => ("mod".to_owned(), names.iter().filter(|name| *name != "mod").cloned().collect()),
        other => (other.to_owned(), named_by(&child)),
    };
    children().map(each).collect()
}

fn check(folder: &Path) {
    let mut left = imports(folder);
    while let Some(free) =
        left.iter().find(|(_, uses)| uses.iter().all(|name| !left.contains_key(name)))
    {
        left.remove(&free.0.clone());
    }
    assert!(left.is_empty(), "there is a cycle in {}: {left:#?}", folder.display());
    let children = folder.read_dir().unwrap().map(|child| child.unwrap().path());
    children.filter(|child| child.is_dir()).for_each(|child| check(&child));
}

#[test]
fn the_worker_the_command_line_and_the_api_have_no_import_cycle() {
    for folder in ["src/worker", "src/cli", "src/web/api"] {
        check(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    }
}
