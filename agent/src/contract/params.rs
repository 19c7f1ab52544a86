//! A contract's parameters. A value is data wherever it goes.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Programs that take a script after `-c`.
const SHELLS: [&str; 9] = ["sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh"];
/// Programs that hand their arguments to a shell.
const RELAYS: [&str; 8] = ["adb", "parallel", "rsh", "screen", "ssh", "su", "tmux", "watch"];
/// After these, interpreters take a program's text.
const CODE_FLAGS: [&str; 5] = ["-c", "-e", "-E", "--command", "--eval"];
/// With letters and digits, what can't end a word or a quotation in any language.
const INERT: &str = "._+-:/@,";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b':').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default)]
pub(super) struct Params {
    pub(super) values: BTreeMap<String, String>,
    /// Those that the contract lets be any text, as a whole argument.
    pub(super) texts: BTreeSet<String>,
}

impl Params {
    /// As every command gets them.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        self.values.iter().map(|(name, value)| (variable(name), value.clone())).collect()
    }

    /// Other braces stay, and so do any that a value has.
    pub(super) fn fill(&self, text: &str) -> String {
        self.fill_with(text, str::to_owned)
    }

    pub(super) fn fill_url(&self, url: &str) -> String {
        match self.whole(url) {
            true => self.fill(url),
            false => self.fill_with(url, |value| utf8_percent_encode(value, ESCAPED).to_string()),
        }
    }

    /// Fails if a value could be read as code, or as an option.
    pub(super) fn fill_command(&self, words: &[String]) -> Result<Vec<String>, String> {
        for (at, word) in words.iter().enumerate() {
            let follows = |programs: &[&str]| {
                words[..at].iter().any(|it| programs.contains(&it.rsplit('/').next().unwrap_or(it)))
            };
            let mut flags = words[..at].iter().rev().take_while(|it| it.starts_with('-'));
            let is_script = follows(&SHELLS)
                && flags.clone().any(|it| !it.starts_with("--") && it.contains('c'));
            let takes_text = self.whole(word)
                && !follows(&RELAYS)
                && !flags.any(|it| CODE_FLAGS.contains(&it.as_str()));
            for (name, value) in self.values.iter().filter(|(name, _)| word.contains(&braced(name)))
            {
                let is_inert = value.chars().all(|c| c.is_alphanumeric() || INERT.contains(c));
                let why = if at == 0 || is_script {
                    "would be run as code here".to_owned()
                } else if value.starts_with('-') && word.starts_with(&braced(name)) {
                    "begins with `-`, and would be read as an option here".to_owned()
                } else if !is_inert && !takes_text {
                    format!("may have only letters, digits and `{INERT}` here")
                } else if !is_inert && !self.texts.contains(name) {
                    format!(
                        "may have only letters, digits and `{INERT}` in a command, unless the contract gives it `text = true`"
                    )
                } else {
                    continue;
                };
                let variable = variable(name);
                return Err(format!("`{name}` {why}; a script can read it as \"${variable}\""));
            }
        }
        Ok(words.iter().map(|word| self.fill(word)).collect())
    }

    fn whole(&self, word: &str) -> bool {
        self.values.keys().any(|name| word == braced(name))
    }

    fn fill_with(&self, text: &str, written: fn(&str) -> String) -> String {
        let mut pieces = text.split('{');
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |all, piece| {
            match piece
                .split_once('}')
                .and_then(|(name, rest)| Some((self.values.get(name)?, rest)))
            {
                Some((value, rest)) => all + &written(value) + rest,
                None => all + "{" + piece,
            }
        })
    }
}

fn braced(name: &str) -> String {
    format!("{{{name}}}")
}

fn variable(name: &str) -> String {
    format!("PARAM_{}", name.to_uppercase())
}
