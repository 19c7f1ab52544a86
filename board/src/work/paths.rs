//! The paths that a claim reserves, and whether two claims could mean the same file.
//!
//! Two machines have different files, so overlap is decided from the globs alone: it is whether
//! any path at all would match both.

use std::fmt;
use std::str::Chars;

use serde::{Deserialize, Deserializer, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::overlap::{Comparer, Letter, Piece};
use crate::Repo;

const GLOB_BYTES_MAX: usize = 1024;
const GLOBS_MAX: usize = 256;
const GLOBS_BYTES_MAX: usize = 8 << 10;

/// The text can't be reserved.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadGlob {
    /// There is nothing in it.
    #[error("the glob is empty; name paths such as 'src/auth/**'")]
    Empty,
    /// It begins with `/`, or has a `..`.
    #[error("globs start at the work tree's root and stay inside it, as 'src/auth/**' does")]
    Outside,
    /// This character opens something that does not close, or the reverse.
    #[error("a `{0}` is unmatched; if it is part of a name, write `\\{0}`")]
    Unmatched(char),
    /// It begins with `!`.
    #[error("a glob can't leave paths out; if the `!` is part of a name, write `\\!`")]
    Negated,
    /// A range in brackets ends before it begins.
    #[error("a range in `[…]` runs backwards")]
    Backwards,
    /// There is too much of it.
    #[error(
        "a claim can have {GLOBS_MAX} globs of {GLOB_BYTES_MAX} bytes, and {GLOBS_BYTES_MAX} bytes \
         in all; reserve whole folders"
    )]
    TooLarge,
}

/// A pattern of paths from a work tree's root: `*`, `?`, `[a-z]`, `**` and `\` as in `.gitignore`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob {
    text: String,
    parts: Vec<Piece<Vec<Piece<Letter>>>>,
}

impl Glob {
    /// The globs that typed text stands for, one for each choice in its `{a,b}`.
    pub fn expand(text: &str) -> Result<Vec<Self>, BadGlob> {
        if text.len() > GLOB_BYTES_MAX {
            return Err(BadGlob::TooLarge);
        } else if text.starts_with('!') {
            return Err(BadGlob::Negated);
        } else if text.starts_with("~/") {
            return Err(BadGlob::Outside);
        }
        let (mut open, mut globs) = (vec![text.trim().nfc().collect::<String>()], Vec::new());
        while let Some(text) = open.pop() {
            match choices(&text)? {
                Some(choices) => open.extend(choices.into_iter().rev()),
                None => globs.push(text.try_into()?),
            }
            if open.len() + globs.len() > GLOBS_MAX {
                return Err(BadGlob::TooLarge);
            }
        }
        Ok(globs)
    }

    /// The glob that matches this path and no other.
    pub fn exactly(path: &str) -> Result<Self, BadGlob> {
        let escaped = |c: char| "*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c]);
        path.nfc().flat_map(escaped).collect::<String>().try_into()
    }

    /// What it matches, and everything inside that.
    pub fn and_below(self) -> Result<Self, BadGlob> {
        if self.parts.last() == Some(&Piece::Many) {
            return Ok(self);
        }
        format!("{}/**", self.text).try_into()
    }

    /// The glob as text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether some path would match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        Comparer::new().overlap(&self.parts, &other.parts)
    }

    /// The names with which every path that it matches begins.
    pub(crate) fn stem(&self) -> impl Iterator<Item = String> {
        let plain = |piece: &Piece<Letter>| match piece {
            Piece::One(Letter::Is(c)) => Some(*c),
            _ => None,
        };
        self.parts.iter().map_while(move |part| match part {
            Piece::One(name) => name.iter().map(plain).collect(),
            Piece::Many => None,
        })
    }

    /// The same pattern inside `folder`, which is a path from the root.
    pub fn under(self, folder: &str) -> Result<Self, BadGlob> {
        if folder.is_empty() {
            return Ok(self);
        }
        format!("{}/{}", Self::exactly(folder)?.text, self.text).try_into()
    }
}

/// `text` with each choice in its first braces; `None` if it has none.
fn choices(text: &str) -> Result<Option<Vec<String>>, BadGlob> {
    let (mut cuts, mut depth, mut chars) = (Vec::new(), 0, text.char_indices());
    while let Some((at, c)) = chars.next() {
        match (c, depth) {
            ('\\', _) => _ = chars.next(),
            ('}', 0) => return Err(BadGlob::Unmatched('}')),
            ('{', 0) | (',' | '}', 1) => cuts.push(at),
            _ => {}
        }
        depth += i32::from(c == '{') - i32::from(c == '}');
        if c == '}' && depth == 0 {
            let (before, after) = (&text[..cuts[0]], &text[at + 1..]);
            let choice = |cut: &[usize]| [before, &text[cut[0] + 1..cut[1]], after].concat();
            return Ok(Some(cuts.windows(2).map(choice).collect()));
        }
    }
    if depth == 0 { Ok(None) } else { Err(BadGlob::Unmatched('{')) }
}

impl TryFrom<String> for Glob {
    type Error = BadGlob;
    fn try_from(text: String) -> Result<Self, BadGlob> {
        let names = Vec::from_iter(text.split('/').filter(|name| !matches!(*name, "" | ".")));
        if text.len() > GLOB_BYTES_MAX {
            return Err(BadGlob::TooLarge);
        } else if text.is_empty() {
            return Err(BadGlob::Empty);
        } else if text.starts_with('/') || names.contains(&"..") {
            return Err(BadGlob::Outside);
        }
        let names = if names.is_empty() { vec!["**"] } else { names };
        let part = |it: &&str| if *it == "**" { Ok(Piece::Many) } else { name(it).map(Piece::One) };
        Ok(Self { parts: names.iter().map(part).collect::<Result<_, _>>()?, text: names.join("/") })
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.text
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn name(text: &str) -> Result<Vec<Piece<Letter>>, BadGlob> {
    let (mut pieces, mut chars) = (Vec::new(), text.chars());
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '*' => Piece::Many,
            '?' => Piece::One(Letter::Among(vec![(0, u32::MAX)])),
            '[' => Piece::One(class(&mut chars)?),
            '\\' => Piece::One(Letter::Is(chars.next().ok_or(BadGlob::Unmatched('\\'))?)),
            c => Piece::One(Letter::Is(c)),
        });
    }
    Ok(pieces)
}

/// Reads what follows a `[`. A `]` that comes first stands for itself.
fn class(chars: &mut Chars<'_>) -> Result<Letter, BadGlob> {
    let inverted = chars.as_str().starts_with(['!', '^']) && chars.next().is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || !chars.as_str().starts_with(']') {
        let first = chars.next().ok_or(BadGlob::Unmatched('['))?;
        let is_range = chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]");
        let last = if is_range { chars.nth(1).ok_or(BadGlob::Unmatched('['))? } else { first };
        if last < first {
            return Err(BadGlob::Backwards);
        }
        ranges.push((u32::from(first), u32::from(last)));
    }
    chars.next();
    if inverted {
        ranges.sort();
        let (mut gaps, mut next) = (Vec::new(), 0);
        for (first, last) in ranges {
            gaps.extend((next < first).then(|| (next, first - 1)));
            next = next.max(last + 1);
        }
        gaps.push((next, u32::MAX));
        ranges = gaps;
    }
    Ok(Letter::Among(ranges))
}

/// Paths in one repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Paths {
    /// The repository.
    pub repo: Repo,
    /// What is reserved in it.
    pub globs: Vec<Glob>,
}

#[derive(Deserialize)]
struct Unchecked {
    repo: Repo,
    globs: Vec<Glob>,
}

impl TryFrom<Unchecked> for Paths {
    type Error = BadGlob;
    fn try_from(Unchecked { repo, globs }: Unchecked) -> Result<Self, BadGlob> {
        Self::new(repo, globs)
    }
}

impl Paths {
    /// Fails if there are more than a claim can have.
    pub fn new(repo: Repo, globs: Vec<Glob>) -> Result<Self, BadGlob> {
        let bytes: usize = globs.iter().map(|glob| glob.text.len()).sum();
        let fits = globs.len() <= GLOBS_MAX && bytes <= GLOBS_BYTES_MAX;
        if fits { Ok(Self { repo, globs }) } else { Err(BadGlob::TooLarge) }
    }

    /// Reads a claim's paths. Globs that only a later release can read may mean any path.
    pub(crate) fn at_least<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Self>, D::Error> {
        let mut paths = serde_json::Value::deserialize(from)?;
        Ok(Self::deserialize(&paths).ok().or_else(|| {
            *paths.get_mut("globs")? = ["**"].into();
            Self::deserialize(&paths).ok()
        }))
    }

    /// The first of these globs that overlaps one of `other`'s, taking both to be of one repository.
    /// Globs that are too intricate to compare in a few milliseconds are taken to overlap.
    pub fn overlap(&self, other: &Self) -> Option<&Glob> {
        let comparer = Comparer::new();
        let meets =
            |glob: &&Glob| other.globs.iter().any(|it| comparer.overlap(&it.parts, &glob.parts));
        self.globs.iter().find(meets)
    }
}
