//! The files that a repository's checks run, as near as can be told without running them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::git::Git;
use crate::recipe::Recipe;

/// Words after which a file is a script.
const INTERPRETERS: &str =
    "sh bash zsh dash . source python python3 node tsx bun ruby perl php lua run -f";
const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];

const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
/// Shell scripts that are read.
const SCRIPTS_MAX: usize = 256;

/// With those of the make targets, package scripts and shell scripts that they lead to, unless `protect` says what counts.
pub(crate) fn of(git: &Git, recipe: &Recipe, base: &str) -> Vec<(String, bool)> {
    let mut commands = Vec::from_iter(recipe.commands().map(str::to_owned));
    if recipe.protect.is_none() {
        let read = |name: &str| git.ask(&["cat-file", "blob", &format!("{base}:{name}")]).ok();
        let rows = git.list(&["ls-tree", "-r", "-z", "--full-tree", base]).unwrap_or_default();
        let rows = rows.iter().filter_map(|row| row.split_once('\t'));
        let files = rows.map(|(about, path)| (path, about.starts_with("100755")));
        commands = followed(commands, files.collect(), read);
    }
    commands.iter().flat_map(|it| files_of(it)).collect()
}

/// `commands`, and all that they lead to. Each of `files` comes with whether it is executable.
fn followed(
    mut commands: Vec<String>,
    files: Vec<(&str, bool)>,
    read: impl Fn(&str) -> Option<String>,
) -> Vec<String> {
    let (mut seen, mut makefile, mut package) = (BTreeSet::new(), None, None);
    let (mut unread, mut reads) = (BTreeMap::<_, Vec<_>>::new(), 0..SCRIPTS_MAX);
    files.into_iter().for_each(|it| unread.entry(name_of(it.0)).or_default().push(it));
    while let Some(command) = commands.pop() {
        let named = files_of(&command);
        for (word, _) in &named {
            let Some(namesakes) = unread.get_mut(name_of(word)) else { continue };
            let scripts = namesakes.extract_if(.., |it| is_run(&named, it.0, it.1));
            for ((path, _), _) in scripts.zip(&mut reads) {
                commands.extend(read(path).iter().flat_map(|text| shell_commands(path, text)));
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

/// The commands of a shell script, and none of any other. One whose output the script reads is left
/// out, since that is being tested.
fn shell_commands(path: &str, text: &str) -> Vec<String> {
    let is_shell = match text.lines().next().and_then(|it| it.strip_prefix("#!")) {
        Some(first) => first.split([' ', '/']).any(|it| SHELLS.contains(&it)),
        None => name_of(path).rsplit_once('.').is_none_or(|it| SHELLS.contains(&it.1)),
    };
    let text = text.replace("\\\n", " ").replace("||", ";");
    let lines = text.lines().filter(|it| is_shell && !it.trim_start().starts_with('#'));
    let parts = lines.flat_map(|line| {
        let line = without_substitutions(line).replace(">&", ">");
        Vec::from_iter(line.split(['&', ';']).map(str::to_owned))
    });
    let is_passed_on = |stage: &&str| stage.trim_start().starts_with("tee ");
    parts.filter_map(|it| it.rsplit('|').find(|it| !is_passed_on(it)).map(str::to_owned)).collect()
}

/// `line`, with a variable for each `$(…)`.
fn without_substitutions(line: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0_usize);
    for letter in line.chars() {
        match letter {
            '(' if depth > 0 || plain.ends_with('$') => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    plain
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

/// Each word of a command as a path, and whether an interpreter is given it.
fn files_of(command: &str) -> Vec<(String, bool)> {
    let words = shlex::split(command).unwrap_or_default().into_iter().filter(|it| it.contains(' '));
    let (mut files, mut is_script) = (Vec::from_iter(words.map(|it| (it, true))), false);
    for word in command.split([' ', '\t', '\'', '"', '(', ')', '`']).filter(|it| !it.is_empty()) {
        let is_interpreter = INTERPRETERS.split(' ').any(|it| it == name_of(word));
        files.push((word.to_owned(), is_script));
        is_script = is_interpreter || is_script && word.starts_with('-');
    }
    files
}

/// A check may change its folder first, so the ends of paths are compared.
pub(crate) fn is_run(files: &[(String, bool)], path: &str, is_executable: bool) -> bool {
    files.iter().filter(|it| it.1 || is_executable).any(|(word, _)| {
        let mut parts = Vec::from_iter(
            word.rsplit('/').take_while(|it| !["", ".", ".."].contains(it) && !it.starts_with('$')),
        );
        parts.reverse();
        !parts.is_empty() && Path::new(path).ends_with(parts.join("/"))
    })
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
    fn make_targets_and_package_scripts_are_followed_and_no_others() {
        let read = |name: &str| {
            match name {
            "Makefile" => Some(".PHONY: test\nall: test\nrun:\n\tpython app.py\ntest: lint all\n\t@sh check.sh\nlint:\n\tnpm run lint\n".into()),
            "package.json" => Some(r#"{"scripts":{"start":"node app.js","prelint":"node pre.js","lint":"tsc && npm test","test":"node verify.js"}}"#.into()),
            _ => None,
        }
        };
        let files = Vec::from_iter(
            followed(vec!["make".into()], Vec::new(), read).iter().flat_map(|it| files_of(it)),
        );
        let paths = ["check.sh", "pre.js", "verify.js", "app.py", "app.js"];
        assert_eq!(paths.map(|it| is_run(&files, it, false)), [true, true, true, false, false]);
    }

    #[test]
    fn what_a_shell_script_runs_is_followed_unless_it_reads_the_output() {
        let all = [
            (
                "ci/all",
                "#!/usr/bin/env bash\n# sh old.sh\nsh \"$(dirname \"$0\")/lint.sh\" 2>&1 | tee log\nci/all || \\\n node verify.js",
                true,
            ),
            (
                "ci/lint.sh",
                "[ \"$(python sum.py 2)\" = 4 ] && sh app.sh | grep ok; . ./lib.sh",
                true,
            ),
            ("verify.js", "sh other.sh", true),
            ("lib.sh", "", true),
            ("old.sh", "", false),
            ("sum.py", "", false),
            ("app.sh", "", false),
            ("other.sh", "", false),
        ];
        let read = |name: &str| all.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let commands =
            followed(vec!["ci/all".into()], all.map(|it| (it.0, it.0 == "ci/all")).into(), read);
        let files = Vec::from_iter(commands.iter().flat_map(|it| files_of(it)));
        for (path, _, runs) in all {
            assert_eq!(is_run(&files, path, path == "ci/all"), runs, "{path}");
        }
    }
}
