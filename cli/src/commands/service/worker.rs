//! The service that runs one clone's worker.

use anyhow::Result;
use creatura_actors::scope::current_folder;
use creatura_front::Context;
use creatura_front::output::note;
use creatura_work::repository::Repository;

use super::text;
use crate::commands::worker::LastStart;

/// What git and the checks need of this shell.
const PLAIN: [&str; 6] = ["PATH", "TZ", "LANG", "SSH_AUTH_SOCK", "CLAUDE_CONFIG_DIR", "CODEX_HOME"];
/// How those begin that an agent tool or `gh` may need.
const SECRET: [&str; 7] = [
    "ANTHROPIC_",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_",
    "OPENAI_",
    "CODEX_API_KEY",
    "GH_TOKEN",
    "GITHUB_TOKEN",
];

pub(super) struct WorkerService {
    /// Tells it from other clones'.
    pub(super) name: String,
    /// `None` if it is only to be removed.
    pub(super) start: Option<LastStart>,
    pub(super) root: String,
}

impl WorkerService {
    pub(super) fn here(cx: &Context, is_installed: bool) -> Result<Self> {
        let repository = Repository::open(&current_folder()?)?;
        let start = is_installed.then(|| LastStart::read(&cx.home, &repository)).transpose()?;
        Ok(Self { name: repository.name(), start, root: text(repository.root())? })
    }
}

/// With `hides`, keys are left out.
pub(super) fn variables(hides: bool) -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, text(value.as_ref()).ok()?)));
    let wanted = |(name, value): (String, String)| {
        if PLAIN.contains(&&*name) {
            return Some((name, value));
        }
        SECRET.iter().any(|start| name.starts_with(start)).then(|| {
            note(&format!(
                "The value of {name} goes into the service's file, which only you can read."
            ));
            (name, if hides { "(not shown)".to_owned() } else { value })
        })
    };
    all.filter_map(wanted).collect()
}
