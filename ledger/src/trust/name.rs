//! Names that people give to vessels, cells and sessions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const NAME_BYTES_MAX: usize = 128;

/// The name is empty, too long or holds a control character.
#[derive(Debug, thiserror::Error)]
#[error("a name is 1 to {NAME_BYTES_MAX} bytes of text with no control characters")]
pub struct BadName;

/// 1 to 128 bytes of text with no control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// This name with `-2`, `-3`, … at its end, shortened to make room.
    pub(crate) fn numbered(&self, number: usize) -> Self {
        let suffix = format!("-{number}");
        let stem = &self.0[..self.0.floor_char_boundary(NAME_BYTES_MAX - suffix.len())];
        Self(format!("{stem}{suffix}"))
    }
}

impl TryFrom<String> for Name {
    type Error = BadName;
    // Every replica must draw this line in the same place, so it uses no Unicode table that
    // can change: the set of control characters is fixed for good.
    fn try_from(text: String) -> Result<Self, BadName> {
        let fits = (1..=NAME_BYTES_MAX).contains(&text.len());
        if fits && !text.contains(char::is_control) { Ok(Self(text)) } else { Err(BadName) }
    }
}

impl FromStr for Name {
    type Err = BadName;
    fn from_str(text: &str) -> Result<Self, BadName> {
        text.trim().to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
