//! What a repository's checks showed of a commit. It has their names, and never a command or its output.

use serde::{Deserialize, Serialize};

/// How sure it is that work is done, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", from = "String")]
pub enum Assurance {
    /// Its holder says so.
    Claimed,
    /// The checks pass on its commit.
    Checked,
    /// They do, and one that the task names failed on the base.
    Proven,
}

/// A word that a later release adds reads as the least.
impl From<String> for Assurance {
    fn from(word: String) -> Self {
        match word.as_str() {
            "proven" => Self::Proven,
            "checked" => Self::Checked,
            _ => Self::Claimed,
        }
    }
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    /// At once.
    Passed,
    /// It failed, and then passed.
    Flaky,
    /// It was stopped at its time limit.
    TimedOut,
    /// Twice.
    #[serde(other)]
    Failed,
}

impl CheckStatus {
    /// Whether it passed in the end.
    pub fn is_pass(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }
}

/// One check of one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    /// Its name in `creatura.toml`.
    pub name: String,
    /// How it ended.
    pub status: CheckStatus,
    /// How long it took.
    pub ms: u64,
}

/// What was found by one who looked at the facts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    /// `None` unless the work is said to be finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assurance: Option<Assurance>,
    /// The commit on which the work stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// Each check that ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckRun>,
    /// Whether all that failed fails on the base too, so that the work is worth a look once that has moved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_base: bool,
}
