//! No folder of `src` has an import cycle among its files and folders. They may all use what its `mod.rs` defines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// A module or an item, from the crate's root.
type ItemPath = Vec<String>;

/// The paths in a `use` tree such as `a::{b, c::{d, e}}`.
fn flatten(tree: &str) -> Vec<ItemPath> {
    let (mut paths, mut path, mut depths) = (Vec::new(), ItemPath::new(), vec![0]);
    for token in Regex::new(r"as \w+|\w+|[{},]").unwrap().find_iter(tree).map(|it| it.as_str()) {
        match token {
            "{" => depths.push(path.len()),
            "," | "}" => {
                let depth = depths[depths.len() - 1];
                paths.extend((path.len() > depth).then(|| path.clone()));
                depths.truncate(depths.len() - usize::from(token == "}"));
                path.truncate(depths[depths.len() - 1]);
            }
            alias if alias.starts_with("as ") => {}
            name => path.push(name.to_owned()),
        }
    }
    paths.into_iter().chain(Some(path).filter(|path| !path.is_empty())).collect()
}

/// What a file names, apart from its tests and comments.
fn named_by(file: &Path, module: &[String]) -> Vec<ItemPath> {
    let source = std::fs::read_to_string(file).unwrap();
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let paths = Regex::new(r"\buse (\w+::[^;]+);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let trees = paths.captures_iter(&code).map(|found| found.get(1).or(found.get(2)).unwrap());
    let from_root = |path: ItemPath| match path.iter().take_while(|part| *part == "super").count() {
        0 if path[0] == "crate" => path[1..].to_vec(),
        0 => [module, &path[usize::from(path[0] == "self")..]].concat(),
        levels => [&module[..module.len() - levels], &path[levels..]].concat(),
    };
    trees.flat_map(|tree| flatten(tree.as_str())).map(from_root).collect()
}

/// Each module of `src`, and what it names.
fn read_modules() -> BTreeMap<ItemPath, Vec<ItemPath>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|file| file.unwrap().into_path());
    let read = |file: std::path::PathBuf| {
        let name = file.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?;
        let module: ItemPath = name.trim_end_matches("/mod").split('/').map(Into::into).collect();
        (name != "lib" && module[0] != "bin").then(|| (module.clone(), named_by(&file, &module)))
    };
    files.filter_map(read).collect()
}

/// The child of `folder` that a path leads to, also if the folder's own file passes it on.
fn child_of(
    folder: &[String],
    path: &[String],
    all: &BTreeMap<ItemPath, Vec<ItemPath>>,
) -> Option<String> {
    let name = path.strip_prefix(folder)?.first()?;
    let is_in_child = |path: &&[String]| {
        path.strip_prefix(folder)
            .is_some_and(|rest| !rest.is_empty() && all.contains_key(&path[..=folder.len()]))
    };
    let passed_on = all.get(folder).into_iter().flatten().filter(|it| it.last() == Some(name));
    let mut paths = [path].into_iter().chain(passed_on.map(Vec::as_slice));
    paths.find(is_in_child).map(|path| path[folder.len()].clone())
}

#[test]
fn no_folder_has_an_import_cycle() {
    let all = read_modules();
    let (modules, mut cycles) = (BTreeSet::from_iter(all.keys()), BTreeMap::new());
    assert!(modules.len() > 200);
    for folder in BTreeSet::from_iter(modules.iter().map(|module| &module[..module.len() - 1])) {
        let mut uses: BTreeSet<(String, String)> = BTreeSet::new();
        for (module, named) in &all {
            let Some(from) = child_of(folder, module, &all) else { continue };
            let used = named.iter().filter_map(|path| child_of(folder, path, &all));
            uses.extend(used.map(|to| (from.clone(), to)));
        }
        uses.retain(|(from, to)| from != to);
        loop {
            let before = uses.clone();
            uses.retain(|(from, to)| {
                before.iter().any(|other| other.0 == *to) && before.iter().any(|it| it.1 == *from)
            });
            if uses == before {
                break;
            }
        }
        cycles.extend((!uses.is_empty()).then(|| (folder.join("/"), uses)));
    }
    assert!(cycles.is_empty(), "{cycles:?}");
}
