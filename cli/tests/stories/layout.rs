//! The rules of `docs/architecture.md` about what may depend on what, and the groups of `--help`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::Vessel;

type Graph = BTreeMap<String, BTreeSet<String>>;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const NETWORK: &str = "tokio libp2p quinn hyper reqwest web";

fn reached(graph: &Graph, start: &str) -> BTreeSet<String> {
    let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(node) = next.pop() {
        let targets = graph.get(node).into_iter().flatten();
        next.extend(targets.filter(|target| seen.insert((*target).clone())).map(String::as_str));
    }
    seen
}

/// Each crate of the workspace by its folder, with what it always depends on.
fn crates() -> Graph {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(ROOT).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |of: &Value| match of["name"].as_str().unwrap() {
        "creatura" => "cli".to_owned(),
        name => name.trim_start_matches("creatura-").to_owned(),
    };
    let needs = |package: &Value| {
        let all = package["dependencies"].as_array().unwrap().iter();
        all.filter(|need| need["kind"].is_null() && need["optional"] == false).map(name).collect()
    };
    metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|package| (name(package), needs(package)))
        .collect()
}

#[test]
fn no_crate_depends_on_what_it_must_not_know() {
    let crates = crates();
    for (name, unknown) in [
        ("ledger", format!("board mesh agent {NETWORK}")),
        ("board", format!("mesh agent actors crew scenarios {NETWORK}")),
        ("mesh", "board actors".into()),
        ("hub", "board actors".into()),
        ("agent", "ledger mesh".into()),
        ("actors", "clap comfy-table sse-stream rmcp crew front hosts".into()),
        ("crew", "clap front hosts".into()),
        ("work", "clap crew hosts".into()),
        ("hosts", "crew".into()),
    ] {
        let reached = reached(&crates, name);
        assert!(reached.contains("serde"), "{name} is no crate");
        assert_eq!(unknown.split(' ').find(|other| reached.contains(*other)), None, "in {name}");
    }
}

/// The code of a file, or of a folder's files, each with how far below `path` its module is.
fn code(path: &Path, depth: usize) -> Vec<(usize, String)> {
    if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "interleavings") {
        return Vec::new();
    } else if path.is_dir() {
        return listing(path).flat_map(|inner| code(&inner, depth + 1)).collect();
    } else if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    vec![(depth - usize::from(path.ends_with("mod.rs")), Vec::from_iter(lines).join("\n"))]
}

fn listing(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path())
}

fn word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The first name of each path that follows `prefix`: `a` and `c` for `crate::{a::b, c}`.
fn named<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.push(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// Which of a folder's modules use which. A name that the root passes on is its definer's.
fn modules(folder: &Path, prefix: &str) -> Graph {
    let mut sources = BTreeMap::<String, Vec<(usize, String)>>::new();
    for path in listing(folder) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        sources.entry(name).or_default().extend(code(&path, 1));
    }
    sources.retain(|name, _| !["lib", "main", "mod"].contains(&name.as_str()));
    let mut homes = BTreeMap::<&str, BTreeSet<&String>>::new();
    for (module, (_, code)) in
        sources.iter().flat_map(|(name, files)| files.iter().map(move |file| (name, file)))
    {
        for kind in ["struct", "enum", "trait", "type", "const", "static", "fn"] {
            let names = named(code, &format!("\npub {kind} "));
            names.into_iter().for_each(|name| _ = homes.entry(name).or_default().insert(module));
        }
    }
    let home = |name: &str| match homes.get(name) {
        _ if sources.contains_key(name) => Some(name.to_owned()),
        found => found.filter(|all| all.len() == 1).map(|all| (*all.first().unwrap()).clone()),
    };
    let used = |(depth, code): &(usize, String)| {
        let names = [named(code, prefix), named(code, &format!(" {}", "super::".repeat(*depth)))];
        Vec::from_iter(names.concat().into_iter().filter_map(home))
    };
    let others = |(name, files): (&String, &Vec<_>)| {
        (name.clone(), files.iter().flat_map(used).filter(|other| other != name).collect())
    };
    sources.iter().map(others).collect()
}

#[test]
fn no_top_level_modules_and_no_commands_depend_on_each_other_in_a_circle() {
    let folders = crates().into_keys().map(|name| (format!("{name}/src"), "crate::"));
    let mut edges = 0;
    for (folder, prefix) in folders.chain([("cli/src/commands".into(), "crate::commands::")]) {
        let graph = modules(&Path::new(ROOT).join(&folder), prefix);
        let circle =
            Vec::from_iter(graph.keys().filter(|name| reached(&graph, name).contains(*name)));
        assert!(circle.is_empty(), "in {folder}, {circle:?} depend on each other: {graph:?}");
        edges += graph.values().map(BTreeSet::len).sum::<usize>();
    }
    assert!(edges > 200, "only {edges} uses were found");
}

#[test]
fn help_lists_every_command_in_a_group_and_the_everyday_ones_first() {
    let laptop = Vessel::founded("laptop");
    let script = laptop.run("completions bash").ok();
    for (line, parent, first) in [
        ("--help", "creatura", "task"),
        ("task --help", "creatura__subcmd__task", "add"),
        ("cell --help", "creatura__subcmd__cell", "claim"),
    ] {
        let help = laptop.run(line).ok();
        let groups = help.split("\nOptions:").next().unwrap().lines();
        let rows = groups.filter_map(|row| row.strip_prefix("  ")?.split(' ').next());
        let mut listed = Vec::from_iter(rows.filter(|name| !name.is_empty()));
        assert_eq!(listed[0], first);
        let cases = script.lines().filter_map(|row| {
            row.trim().strip_prefix(parent)?.strip_prefix(',')?.strip_suffix(')')
        });
        let mut all = Vec::from_iter(cases.filter(|name| !["help", "manual"].contains(name)));
        all.sort();
        listed.sort();
        assert_eq!(listed, all);
    }
}
