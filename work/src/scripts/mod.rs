//! The files that a repository's checks run, as near as can be told without running them.

mod shell;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use self::shell::{is_named_for_a_shell, looped};
use crate::git::Git;
use crate::recipe::Recipe;

/// Words after which a file is a script.
const INTERPRETERS: &str = "sh bash zsh dash python python3 node tsx bun ruby perl php lua run";
/// Those after which `-f` names one.
const FILE_READERS: [&str; 3] = ["make", "awk", "sed"];
const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
/// Folders that hold a repository's tools, and not its product.
const TOOL_FOLDERS: [&str; 8] =
    ["ci", "check", "checks", "script", "scripts", "tools", "hack", "qa"];
/// Shell scripts that are read.
const SCRIPTS_MAX: usize = 256;

/// What a command does with one of its words.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    /// If it is a file, it is run only if it is executable.
    Named,
    Interpreted,
    /// It runs in the caller's own shell, which it can end.
    Sourced,
}

/// What the checks use.
pub(crate) struct Scripts {
    /// The words of their commands.
    pub(crate) named: Vec<(String, Use)>,
    pub(crate) helpers: BTreeSet<String>,
}

/// With those of the make targets, package scripts and shell scripts that they lead to, unless `protect` says what counts.
pub(crate) fn of(git: &Git, recipe: &Recipe, base: &str) -> Scripts {
    let words = |commands: &[String]| Vec::from_iter(commands.iter().flat_map(|it| files_of(it)));
    let commands = Vec::from_iter(recipe.commands().map(str::to_owned));
    if recipe.protect.is_some() {
        return Scripts { named: words(&commands), helpers: BTreeSet::new() };
    }
    let read = |name: &str| git.ask(&["cat-file", "blob", &format!("{base}:{name}")]).ok();
    let rows = git.list(&["ls-tree", "-r", "-z", "--full-tree", base]).unwrap_or_default();
    let rows = rows.iter().filter_map(|row| row.split_once('\t'));
    let files = Vec::from_iter(rows.map(|(about, path)| (path, about.starts_with("100755"))));
    let named = words(&followed(commands, &files, read));
    Scripts { helpers: helpers(&named, &files).into_iter().map(str::to_owned).collect(), named }
}

/// `commands`, and all that they lead to. Each of `files` comes with whether it is executable.
fn followed(
    mut commands: Vec<String>,
    files: &[(&str, bool)],
    read: impl Fn(&str) -> Option<String>,
) -> Vec<String> {
    let (mut seen, mut makefile, mut package) = (BTreeSet::new(), None, None);
    let (mut unread, mut reads) = (BTreeMap::<_, Vec<_>>::new(), 0..SCRIPTS_MAX);
    files.iter().for_each(|it| unread.entry(name_of(it.0)).or_default().push(*it));
    while let Some(command) = commands.pop() {
        commands.extend(looped(&command, unread.values().flatten().map(|it| it.0)));
        let named = files_of(&command);
        for (word, _) in &named {
            let Some(namesakes) = unread.get_mut(name_of(word)) else { continue };
            let scripts = namesakes.extract_if(.., |it| is_run(&named, it.0, it.1));
            for ((path, _), _) in scripts.zip(&mut reads) {
                commands.extend(read(path).iter().flat_map(|text| shell::commands(path, text)));
            }
        }
        let mut words = command.split_whitespace().map(|it| it.trim_start_matches(['@', '+']));
        let Some(tool) =
            words.find(|it| ["make", "$(MAKE)"].contains(it) || PACKAGE_MANAGERS.contains(it))
        else {
            seen.insert(command);
            continue;
        };
        let names = Vec::from_iter(words.filter(|it| !it.starts_with('-')));
        let more: Vec<String> = if PACKAGE_MANAGERS.contains(&tool) {
            let json = || read("package.json").and_then(|it| creatura_front::files::json(&it).ok());
            let scripts = &package.get_or_insert_with(|| json().unwrap_or_default())["scripts"];
            let all =
                names.iter().flat_map(|name| ["pre", "", "post"].map(|it| format!("{it}{name}")));
            all.filter_map(|name| Some(scripts[name].as_str()?.to_owned())).collect()
        } else {
            let text = || ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(&read);
            rules(makefile.get_or_insert_with(|| text().unwrap_or_default()), &names)
        };
        if seen.insert(command.clone()) {
            commands
                .extend(more.iter().flat_map(|it| it.split(['&', ';', '|'])).map(str::to_owned));
        }
    }
    seen.into_iter().collect()
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The commands of those targets, or with none of the first; and `make` of what they need.
fn rules(makefile: &str, targets: &[&str]) -> Vec<String> {
    let (mut commands, mut is_meant, mut is_first) = (Vec::new(), false, true);
    for line in makefile.lines() {
        if let Some(command) = line.strip_prefix('\t') {
            commands.extend(is_meant.then(|| command.trim_start_matches(['@', '-']).to_owned()));
        } else if let Some((names, needs)) = line
            .split_once(':')
            .filter(|it| !it.1.starts_with('=') && !it.0.starts_with(['.', '#']))
        {
            is_meant = std::mem::take(&mut is_first) && targets.is_empty()
                || names.split_whitespace().any(|it| targets.contains(&it));
            commands
                .extend((is_meant && !needs.trim().is_empty()).then(|| format!("make {needs}")));
        }
    }
    commands
}

/// Each word of a command as a path.
fn files_of(command: &str) -> Vec<(String, Use)> {
    let words = shlex::split(command).unwrap_or_default().into_iter().filter(|it| it.contains(' '));
    let mut files = Vec::from_iter(words.map(|it| (it, Use::Interpreted)));
    let (mut how, mut reads_files) = (Use::Named, false);
    for word in command.split([' ', '\t', '\'', '"', '(', ')', '`']).filter(|it| !it.is_empty()) {
        files.push((word.to_owned(), how));
        reads_files |= FILE_READERS.contains(&name_of(word));
        how = match word {
            "." | "source" => Use::Sourced,
            "-f" if reads_files => Use::Interpreted,
            _ if INTERPRETERS.split(' ').any(|it| it == name_of(word)) => Use::Interpreted,
            _ if word.starts_with('-') || word == "pipefail" => how,
            _ => Use::Named,
        };
    }
    files
}

pub(crate) fn is_run(files: &[(String, Use)], path: &str, is_executable: bool) -> bool {
    files.iter().any(|(word, how)| (*how != Use::Named || is_executable) && names(word, path))
}

/// The helpers of the scripts that `named` runs in a folder of tools: all else there, and in its `lib`.
/// A script may import them or read their output, which is also how it uses the code under test.
fn helpers<'a>(named: &[(String, Use)], files: &[(&'a str, bool)]) -> BTreeSet<&'a str> {
    let folder_of = |path: &'a str| {
        let folder = path.rsplit_once('/')?.0;
        Some(folder.strip_suffix("/lib").unwrap_or(folder))
            .filter(|it| TOOL_FOLDERS.contains(&name_of(it)))
    };
    let tools = Vec::from_iter(files.iter().filter_map(|it| Some((folder_of(it.0)?, it.0, it.1))));
    let used =
        BTreeSet::from_iter(tools.iter().filter(|it| is_run(named, it.1, it.2)).map(|it| it.0));
    tools.iter().filter(|it| used.contains(it.0)).map(|it| it.1).collect()
}

/// By its name alone, which spares most new files the search.
pub(crate) fn may_be_sourced(path: &str) -> bool {
    is_named_for_a_shell(path)
        || path.ends_with(".env")
        || !name_of(path).trim_start_matches('.').contains('.')
}

/// Even a new one could then make a check pass.
pub(crate) fn is_sourced(files: &[(String, Use)], path: &str) -> bool {
    files.iter().any(|(word, how)| *how == Use::Sourced && names(word, path))
}

/// A check may change its folder first, so the ends of paths are compared.
fn names(word: &str, path: &str) -> bool {
    end_of(word).is_some_and(|end| Path::new(path).ends_with(end))
}

fn end_of(word: &str) -> Option<String> {
    let mut parts = Vec::from_iter(
        word.rsplit('/').take_while(|it| !["", ".", ".."].contains(it) && !it.starts_with('$')),
    );
    parts.reverse();
    (!parts.is_empty()).then(|| parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checks_script_is_told_from_the_files_that_it_reads() {
        for (command, path, is_executable, runs) in [
            ("A=1 ./ci/run x", "ci/run", true, true),
            ("./check.sh", "web/check.sh", true, true),
            ("timeout 60 /bin/sh -e verify.sh", "verify.sh", false, true),
            ("uv run python $PWD/tools/a.py", "tools/a.py", false, true),
            ("sh -c 'env ../all'", "all", true, true),
            ("sh 'my checks.sh'", "my checks.sh", false, true),
            ("grep -q fixed ./app.txt", "app.txt", false, false),
            ("python3 -m mypy app.py", "app.py", false, false),
            ("sh check.sh", "recheck.sh", true, false),
        ] {
            assert_eq!(is_run(&files_of(command), path, is_executable), runs, "{command}");
        }
    }

    #[test]
    fn what_lies_beside_a_checks_script_in_a_folder_of_tools_is_its_helper() {
        let all = [
            "ci/run.py",
            "ci/compare.py",
            "ci/lib/io.py",
            "ci/bot/main.py",
            "tools/a.py",
            "src/b.py",
            "src/c.py",
        ];
        let named = files_of("python ci/run.py tools/a.py && python src/b.py");
        let found = helpers(&named, &all.map(|it| (it, false)));
        assert_eq!(Vec::from_iter(found), ["ci/compare.py", "ci/lib/io.py", "ci/run.py"]);
    }

    #[test]
    fn make_targets_and_package_scripts_are_followed_and_no_others() {
        let read = |name: &str| {
            match name {
            "Makefile" => Some(".PHONY: test\nall: test\nrun:\n\tpython app.py\ntest: lint all\n\t@sh check.sh\nlint:\n\tnpm run lint\n".into()),
            "package.json" => Some(r#"{"scripts":{"start":"node app.js","prelint":"node pre.js","lint":"tsc && npm test","test":"node verify.js"}}"#.into()),
            _ => None,
        }
        };
        let files = Vec::from_iter(
            followed(vec!["make".into()], &[], read).iter().flat_map(|it| files_of(it)),
        );
        let paths = ["check.sh", "pre.js", "verify.js", "app.py", "app.js"];
        assert_eq!(paths.map(|it| is_run(&files, it, false)), [true, true, true, false, false]);
    }

    #[test]
    fn what_a_shell_script_runs_is_followed_unless_it_reads_the_output() {
        for (script, runs) in [
            ("sh \"$(dirname \"$0\")/inner.sh\" 2>&1 | tee log", true),
            ("./all || \\\n bash -euo pipefail ci/inner.sh", true),
            ("sh ci/inner.sh 2>&1 | tail -20", true),
            ("sh ci/inner.sh >test.log 2>err  # lint | unit", true),
            ("for it in \"$root\"/ci/*.sh; do sh $it; done", true),
            ("sh middle.sh", true),
            ("# sh ci/inner.sh", false),
            ("[ -f ci/inner.sh ] && node other.js", false),
            ("[ \"$(sh ci/inner.sh 2)\" = 4 ]", false),
            ("sh ci/inner.sh | grep ok", false),
            ("sh ci/inner.sh >out; diff out expected", false),
        ] {
            let read = |name: &str| match name {
                "all" => Some(format!("#!/usr/bin/env bash\n{script}")),
                "ci/inner.sh" => None,
                _ => Some(". ci/inner.sh".to_owned()),
            };
            let all = ["all", "middle.sh", "other.js", "ci/inner.sh"].map(|it| (it, it == "all"));
            let commands = followed(vec!["./all".into()], &all, read);
            let files = Vec::from_iter(commands.iter().flat_map(|it| files_of(it)));
            assert_eq!(is_run(&files, "ci/inner.sh", false), runs, "{script}");
            assert_eq!(is_sourced(&files, "ci/inner.sh"), script == "sh middle.sh");
        }
    }
}
