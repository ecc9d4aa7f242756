//! Joins a Lua script to the modules that it uses.
//!
//! Each file in a topic's `lua/modules` has a scope of its own and returns a table. `use('name')` gives that
//! table. Redis keeps nothing between calls, so a module is run when a call first uses it, and a
//! call pays only for the features that it needs.

use std::collections::BTreeMap;

macro_rules! modules {
    ($($topic:ident: $($name:ident)*,)*) => {
        &[$($((
            stringify!($name),
            include_str!(concat!("../", stringify!($topic), "/lua/modules/", stringify!($name), ".lua")),
        ),)*)*]
    };
}

const MODULES: &[(&str, &str)] = modules! {
    ids: admission claims duplicates free_ids id_index ids names replacing,
    jobs: counts dead endings entry expiry find finish logs obey on_dead outcome promotion record replies requests revival scheduling stored transition waiters,
    keys: key_failures key_gate key_limit key_line key_state,
    limits: breaker declaration gate pacing queue rate,
    queues: autoscaling backlog group order sorting stream timers tombstone trimming walk,
    retention: archive expiries history memory outputs results retention,
    schedules: schedules,
    scripts: columns context entry_id isolate label position tables,
    workers: direct excess fence fetch owned pulse returns roster set_aside settle suspects token upstream wake,
    workflows: batches child_checks children clean_up follow_ups headroom inbox journal messages news reports retiring signals suspension workflow,
};

/// The modules that a source names.
fn imports(source: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("--"));
    code.flat_map(|line| line.split("use('").skip(1)).map(|rest| {
        let name = rest.split('\'').next().unwrap_or_default();
        *MODULES.iter().find(|module| module.0 == name).expect("a script uses only listed modules")
    })
}

pub(crate) fn link(flags: &str, main: &str) -> String {
    let (mut needed, mut unread) = (BTreeMap::new(), Vec::from_iter(imports(main)));
    while let Some((name, source)) = unread.pop() {
        if needed.insert(name, source).is_none() {
            unread.extend(imports(source));
        }
    }
    let (names, sources): (Vec<_>, Vec<_>) =
        needed.into_iter().map(|(name, source)| (name, with_room(name, source))).unzip();
    let body = format!(
        "{}end\nlocal loaded = {{ {} }}",
        branches(&sources, 1),
        "false, ".repeat(names.len())
    );
    // A call with very many arguments has them packed into its second, after an empty one.
    let script = format!(
        "#!lua flags={flags}
local ARGV = ARGV[1] == '' and cmsgpack.unpack(ARGV[2]) or ARGV
local use
do
local function run_module(module_number)
{body}
function use(number)
  local module = loaded[number]
  if not module then
    module = run_module(number)
    loaded[number] = module
  end
  return module
end
end
{main}"
    );
    with_numbers(&script, &names)
}

/// A table that grows is copied each time, so a module's own starts with room for its functions.
fn with_room(name: &str, source: &str) -> String {
    let functions = source.matches(&format!("\nfunction {name}.")).count();
    let room: String = (0..functions).map(|slot| format!(" _{slot} = nil,")).collect();
    let start = format!("\nlocal {name} = {{");
    source.replacen(&start, &format!("{start}{room}"), 1)
}

/// Lua would make a function for each module on every call, so they are branches of one, which finds a
/// module by halving. `first` is the number of the first.
fn branches(sources: &[String], first: usize) -> String {
    if sources.len() < 2 {
        return sources.concat();
    }
    let (low, high) = sources.split_at(sources.len() / 2);
    let middle = first + low.len();
    format!(
        "if module_number < {middle} then\n{}else\n{}end\n",
        branches(low, first),
        branches(high, middle)
    )
}

/// Turns `use('name')` into `use(7)`. `names` are sorted.
fn with_numbers(script: &str, names: &[&str]) -> String {
    let mut parts = script.split("use('");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |linked, part| {
        let (name, rest) = part.split_once('\'').unwrap_or_default();
        // Only a comment can name a module that is not linked.
        let number = names.binary_search(&name).map_or(0, |index| index + 1);
        linked + &format!("use({number}{rest}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_is_listed() {
        let topics = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store")).unwrap();
        let folders =
            topics.filter_map(|topic| topic.unwrap().path().join("lua/modules").read_dir().ok());
        assert_eq!(folders.flatten().count(), MODULES.len());
    }

    #[test]
    fn no_module_uses_itself_through_others() {
        fn visit(path: &mut Vec<&'static str>, done: &mut Vec<&'static str>, source: &str) {
            for (name, source) in imports(source) {
                assert!(!path.contains(&name), "{path:?} leads to {name} again");
                if !done.contains(&name) {
                    path.push(name);
                    visit(path, done, source);
                    done.extend(path.pop());
                }
            }
        }
        for (name, source) in MODULES {
            visit(&mut vec![name], &mut Vec::new(), source);
        }
    }

    #[test]
    fn a_script_gets_only_the_modules_that_it_can_reach() {
        let source = link("", "return use('fence')");
        assert!(source.contains("return group\n") && !source.contains("return dead\n"));
    }
}
