//! What a shell script runs, by its text.

use super::{end_of, name_of};
use crate::patterns::Patterns;

const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
/// Commands that only pass on what they are given.
const PASSERS: [&str; 4] = ["tee", "tail", "head", "cat"];

/// The commands of a shell script, and none of any other. One whose output the script reads is left
/// out, since that is being tested.
pub(super) fn commands(path: &str, text: &str) -> Vec<String> {
    let is_shell = match text.lines().next().and_then(|it| it.strip_prefix("#!")) {
        Some(first) => first.split([' ', '/']).any(|it| SHELLS.contains(&it)),
        None => is_named_for_a_shell(path) || !name_of(path).contains('.'),
    };
    let text = text.replace("\\\n", " ").replace("||", ";");
    let lines = text.lines().filter(|it| is_shell && !it.trim_start().starts_with('#'));
    let parts = lines.flat_map(|line| {
        let line = without_substitutions(line.split(" #").next().unwrap_or(line));
        Vec::from_iter(line.replace(">&", "<").split(['&', ';']).map(str::to_owned))
    });
    let passes_on = |stage: &&str| stage.split_whitespace().take(1).any(|it| PASSERS.contains(&it));
    let is_kept_in_a_file = |command: &&str| {
        let file = command.replace("2>", "").rsplit_once('>').map(|it| it.1.to_lowercase());
        file.is_some_and(|it| !it.contains("/dev/") && !it.contains("log"))
    };
    let judge = |part: String| {
        part.rsplit('|')
            .find(|it| !passes_on(it))
            .filter(|it| !is_kept_in_a_file(it))
            .map(str::to_owned)
    };
    parts.filter_map(judge).collect()
}

/// The shell scripts among `files` over which `command` loops, if it is the head of a loop.
pub(super) fn looped<'a>(command: &str, files: impl Iterator<Item = &'a str>) -> Vec<String> {
    let list = command.trim_start().strip_prefix("for ").and_then(|it| it.split_once(" in "));
    let words = list.map_or("", |it| it.1).split([' ', '"']).filter(|it| is_named_for_a_shell(it));
    let ends = Vec::from_iter(words.filter_map(end_of).map(|it| format!("**/{it}")));
    let Some(patterns) = Patterns::new(&ends).ok().filter(|_| !ends.is_empty()) else {
        return Vec::new();
    };
    files.filter(|it| patterns.has(it)).filter_map(|it| shlex::try_join(["sh", it]).ok()).collect()
}

pub(super) fn is_named_for_a_shell(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|it| SHELLS.contains(&it.1))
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
