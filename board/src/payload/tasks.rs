//! The entries of which a task is made.

use creatura_ledger::{ArticleId, EntryId, Name, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use super::settings::Setting;
use crate::Work;

/// "This task has these values." The first one makes the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// The task.
    #[serde(flatten)]
    pub work: Work,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// One above that of each edit which gave the task a value then. The highest wins a field.
    pub number: u64,
    /// The values.
    #[serde(deserialize_with = "known_settings")]
    pub set: Vec<Setting>,
    /// The edits whose values it replaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<EntryId>,
    /// The owner's word that its vessel may put work before workers. With none, it is a proposal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowance: Option<ArticleId>,
    /// The proposals that it answers. Of those, it has repeated what it accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settles: Vec<EntryId>,
    /// If it is from an import: how the task stood in the other tracker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
}

/// How a task stood where it was imported from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Imported {
    /// It was done.
    Done,
    /// It was not.
    #[serde(other)]
    Open,
}

/// A remark on a task, from any cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    /// The task.
    #[serde(flatten)]
    pub work: Work,
    /// The writer's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// What it says.
    pub text: String,
    /// If it is imported: who is said to have written it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// And when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
}

/// Skips those of a later release.
fn known_settings<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Setting>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Read {
        Known(Setting),
        Unknown(IgnoredAny),
    }
    let known = |read| if let Read::Known(setting) = read { Some(setting) } else { None };
    Ok(Vec::<Read>::deserialize(from)?.into_iter().filter_map(known).collect())
}
