//! The name of a piece of work.

use std::fmt;
use std::str::FromStr;

use caseless::Caseless;
use creatura_ledger::Digest;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

use crate::Repo;

const KEY_BYTES_MAX: usize = 256;
/// Words that people put before a number, or leave out.
const FILLERS: [&str; 6] = ["issue", "issues", "gh", "bug", "ticket", "task"];

/// The text can't be a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadKey {
    /// There is nothing but blank space.
    #[error("the key is empty; name the work, such as issue-42")]
    Empty,
    /// It has this many bytes.
    #[error("the key is {0} bytes long and the limit is {KEY_BYTES_MAX}; put details in the goal")]
    TooLong(usize),
}

/// What a claim is on, such as `issue-42`. It is shown as typed, but keys that differ only in
/// surrounding space, letter case or Unicode form are one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WorkKey(String);

impl WorkKey {
    /// The key as it was typed.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The hash of its compatibility caseless form (Unicode 3.13, D146).
    pub fn hash(&self) -> [u8; 16] {
        short_hash("creatura work key", fold(&self.0))
    }

    /// A hash that is the same for keys which a person would take for one, such as `issue-50`,
    /// `#50` and an issue's URL.
    pub(crate) fn likeness(&self) -> [u8; 16] {
        let folded = fold(&self.0);
        let name = folded.rsplit("/issues/").next().unwrap_or_default();
        let letters = Vec::from_iter(name.chars());
        let sort = |c: &char| (c.is_alphanumeric(), c.is_numeric());
        let words = letters.chunk_by(|a, b| sort(a) == sort(b)).filter(|word| sort(&word[0]).0);
        let zeros =
            |word: &[char]| word[..word.len() - 1].iter().take_while(|c| **c == '0').count();
        let words = words.map(|word| String::from_iter(&word[zeros(word)..]));
        let words = Vec::from_iter(words.filter(|word| !FILLERS.contains(&word.as_str())));
        short_hash("creatura likeness", if words.is_empty() { folded } else { words.join(" ") })
    }
}

/// `text` without the differences that a person does not mean.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        let visible = text.chars().filter(|c| !is_invisible(*c));
        visible.nfd().default_case_fold().nfkd().default_case_fold().nfkd().collect()
    }
}

/// Soft hyphens, zero-width spaces and joiners, and marks of direction: pasted text brings them.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

impl PartialEq for WorkKey {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || fold(&self.0) == fold(&other.0)
    }
}

impl Eq for WorkKey {}

impl std::hash::Hash for WorkKey {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        fold(&self.0).hash(state);
    }
}

impl FromStr for WorkKey {
    type Err = BadKey;
    fn from_str(text: &str) -> Result<Self, BadKey> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || is_invisible(c));
        match text.len() {
            0 => Err(BadKey::Empty),
            1..=KEY_BYTES_MAX => Ok(Self(text.to_owned())),
            bytes => Err(BadKey::TooLong(bytes)),
        }
    }
}

impl TryFrom<String> for WorkKey {
    type Error = BadKey;
    fn try_from(text: String) -> Result<Self, BadKey> {
        text.parse()
    }
}

impl fmt::Display for WorkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a piece of work is filed under.
pub(crate) type WorkId = [u8; 16];

/// A piece of work: a key, in one repository or in the whole fleet. Text parses as the latter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Work {
    /// Its key.
    pub key: WorkKey,
    /// The repository to which the key belongs.
    #[serde(default)]
    pub repo: Option<Repo>,
}

impl Serialize for Work {
    /// Only a format with names can leave a field out.
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let has_repo = self.repo.is_some() || !out.is_human_readable();
        let mut fields = out.serialize_struct("Work", 1 + usize::from(has_repo))?;
        fields.serialize_field("key", &self.key)?;
        if has_repo {
            fields.serialize_field("repo", &self.repo)?;
        }
        fields.end()
    }
}

impl Work {
    pub(crate) fn id(&self) -> WorkId {
        let Some(repo) = &self.repo else { return self.key.hash() };
        short_hash("creatura work", [&self.key.hash(), repo.as_str().as_bytes()].concat())
    }

    /// The same key, outside any repository.
    pub(crate) fn global(&self) -> Self {
        Self { key: self.key.clone(), repo: None }
    }
}

impl FromStr for Work {
    type Err = BadKey;
    fn from_str(text: &str) -> Result<Self, BadKey> {
        Ok(Self { key: text.parse()?, repo: None })
    }
}

pub(crate) fn short_hash(context: &str, bytes: impl AsRef<[u8]>) -> [u8; 16] {
    let hash = Digest::of(context, &[bytes.as_ref()]).0;
    std::array::from_fn(|i| hash[i])
}
