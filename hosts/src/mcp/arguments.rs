//! What each of `mcp serve`'s tools is given. A model reads these comments.

use creatura_board::WorkKey;
use creatura_board::tasks::TaskState;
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
    /// The task needs a person, so give it to no other agent until one has looked.
    #[serde(default)]
    pub(super) review: bool,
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
    /// The task; without it, the best that is ready.
    pub(super) key: Option<Key>,
    /// Without a key: only a task with all of these labels.
    #[serde(default)]
    pub(super) labels: Vec<String>,
    /// Only if the user asks: with no majority of witnesses in reach, take it unconfirmed.
    #[serde(default)]
    pub(super) offline: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListTasks {
    /// Only those in this state. Without it, all that are not done or cancelled.
    #[schemars(with = "Option<String>", extend("enum" = TaskState::ALL))]
    pub(super) state: Option<TaskState>,
    /// Only those with all of these labels.
    #[serde(default)]
    pub(super) labels: Vec<String>,
    /// Only those of this priority.
    pub(super) priority: Option<u8>,
    /// Only those that this agent or machine holds.
    pub(super) holder: Option<String>,
    /// Only those with each of these words.
    pub(super) text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ShowTask {
    pub(super) key: Key,
    /// Add its edits, claims and steps.
    #[serde(default)]
    pub(super) history: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AddTasks {
    /// All are added, or none. One may name another's `key`.
    pub(super) tasks: Vec<NewTask>,
    /// Each waits until the one before it is done.
    #[serde(default)]
    pub(super) in_order: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct NewTask {
    /// What is to be done, in one line.
    pub(super) title: String,
    /// A short name; without it, one is made. Adding a key again changes that task.
    pub(super) key: Option<Key>,
    /// All that another agent needs, since it can't see this conversation.
    pub(super) body: Option<String>,
    /// How to tell that it is done.
    pub(super) acceptance: Option<String>,
    /// From 0, the most urgent, to 4. Without it, 2.
    pub(super) priority: Option<u8>,
    #[serde(default)]
    pub(super) labels: Vec<String>,
    /// The names of checks in creatura.toml that its work must pass, such as one that fails today.
    #[serde(default)]
    pub(super) checks: Vec<String>,
    /// Files, folders or globs that its holder reserves.
    pub(super) paths: Option<Vec<String>>,
    /// The keys of tasks that must be done first.
    #[serde(default)]
    pub(super) after: Vec<Key>,
    /// The key of the task of which this is a part. That one waits for its parts.
    pub(super) parent: Option<String>,
    /// The key of the task in which you found this. It blocks nothing.
    pub(super) found_in: Option<String>,
    /// Not before this: 3d, 2027-01-31 or forever.
    pub(super) defer: Option<String>,
    /// The only machine that may take it.
    pub(super) to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UpdateTask {
    pub(super) key: Key,
    /// A remark, which its holder hears of. With `close`, what shows that it is done.
    pub(super) comment: Option<String>,
    /// `close` marks it done if the repository's checks pass, `cancel` drops it, and `reopen` gives it a fresh start.
    pub(super) action: Option<Action>,
    pub(super) title: Option<String>,
    pub(super) body: Option<String>,
    pub(super) acceptance: Option<String>,
    /// From 0, the most urgent, to 4.
    pub(super) priority: Option<u8>,
    #[serde(default)]
    pub(super) add_labels: Vec<String>,
    #[serde(default)]
    pub(super) remove_labels: Vec<String>,
    /// The keys of more tasks that must be done first.
    #[serde(default)]
    pub(super) add_after: Vec<Key>,
    #[serde(default)]
    pub(super) remove_after: Vec<Key>,
    /// Replaces those that its holder reserves.
    pub(super) paths: Option<Vec<String>>,
    /// A task's key, or "" for none.
    pub(super) parent: Option<String>,
    /// Not before this: 3d, 2027-01-31, forever, or "" for now.
    pub(super) defer: Option<String>,
    /// A machine's name, or "" for any.
    pub(super) to: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Action {
    Close,
    Cancel,
    Reopen,
}
