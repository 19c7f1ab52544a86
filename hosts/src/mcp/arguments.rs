//! What each of `mcp serve`'s tools is given. A model reads these comments.

use creatura_board::WorkKey;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::Value;

/// The task's name.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Key(#[schemars(with = "String")] Value);

impl Key {
    /// Models write an issue's number as a number.
    pub(super) fn parse(&self) -> anyhow::Result<WorkKey> {
        Ok(match &self.0 {
            Value::String(key) => key.parse()?,
            Value::Number(number) => number.to_string().parse()?,
            _ => anyhow::bail!("`key` must be a string, such as issue-N"),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Claim {
    /// The task's name, as others would spell it, such as issue-N.
    pub(super) key: Key,
    /// What you mean to do.
    pub(super) goal: Option<String>,
    /// Files, folders or globs to reserve, from the repository's root.
    #[serde(default)]
    pub(super) paths: Vec<String>,
    /// Claim it though it is done.
    #[serde(default)]
    pub(super) again: bool,
    /// The key is the whole fleet's, and not this repository's.
    #[serde(default)]
    pub(super) global: bool,
    /// Only if the user asks: with no majority of witnesses in reach, claim it unconfirmed.
    #[serde(default)]
    pub(super) offline: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Progress {
    pub(super) key: Key,
    /// The step.
    pub(super) text: String,
    /// Whether it delivered something.
    #[serde(default)]
    pub(super) delivered: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Release {
    pub(super) key: Key,
    /// True only if the work is finished, so that nobody is to do it again. False gives it back unfinished.
    #[schemars(required)]
    pub(super) done: Option<bool>,
    /// What shows that it is finished, or else where you stopped.
    pub(super) evidence: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Handoff {
    pub(super) key: Key,
    pub(super) reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Warn {
    /// What it is about.
    pub(super) subject: String,
    /// What you saw.
    pub(super) evidence: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Take {
    /// The offer; without it, the next that can be won.
    pub(super) key: Option<Key>,
    /// Only if the user asks: with no majority of witnesses in reach, take it unconfirmed.
    #[serde(default)]
    pub(super) offline: bool,
}
