//! Ids, keys' variables, and text that must fit.

use std::io::{BufRead, BufReader, Read};

use creatura_actors::{Result, machine};
use creatura_ledger::{Digest, Name};

pub(crate) const LAST_WORDS_CHARS_MAX: usize = 600;

pub(crate) fn fresh_id() -> Name {
    Digest(machine::random()).short().parse().expect("this is a name")
}

/// The word by which a variant with no fields is written in JSON.
pub(crate) fn word_for(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub(crate) fn clip(text: &str, chars_max: usize) -> String {
    text.chars().take(chars_max).collect()
}

/// Reads a process's output to its end, whatever that holds, and gives the last of it.
pub(crate) fn last_words(from: impl Read) -> String {
    let (mut from, mut last) = (BufReader::new(from), Vec::new());
    while let Ok(more @ [_, ..]) = from.fill_buf() {
        last.extend_from_slice(more);
        last.drain(..last.len().saturating_sub(LAST_WORDS_CHARS_MAX));
        from.consume(from.buffer().len());
    }
    Vec::from_iter(String::from_utf8_lossy(&last).split_whitespace()).join(" ")
}

/// The key that this variable holds.
pub(crate) fn key_in(variable: &str) -> Result<String> {
    match std::env::var(variable).unwrap_or_default().trim() {
        "" => bail!("its key's variable, {variable}, is not set where the crew was started"),
        key => Ok(key.to_owned()),
    }
}

/// A key must not be taken for its variable's name, which is stored and shown.
pub(crate) fn check_variable(name: Option<&str>) -> Result<()> {
    let is_plain = |c| matches!(c, 'A'..='Z' | '0'..='9' | '_');
    match name.is_none_or(|name| !name.is_empty() && name.chars().all(is_plain)) {
        true => Ok(()),
        false => {
            bail!("give the name, in capitals, of the variable that holds its key, and not the key")
        }
    }
}
