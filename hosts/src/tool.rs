//! The agent tools that have hooks, and how a user wants those to behave.

use std::time::Duration;

use clap::ValueEnum;

/// A tool whose events are understood.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[expect(missing_docs, reason = "clap would print them")]
pub enum AgentTool {
    ClaudeCode,
    Codex,
    Hermes,
    Generic,
}

impl AgentTool {
    /// As `--tool` has it.
    pub fn name(self) -> &'static str {
        ["claude-code", "codex", "hermes", "generic"][self as usize]
    }
}

/// What becomes of an edit to a file that another has reserved.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OnConflict {
    /// Stop the first try with a warning, and let the next through
    Warn,
    /// Stop every try
    Refuse,
}

/// The user's choices for a tool's hooks.
#[derive(Default)]
pub struct HookOptions {
    /// A warning, unless given.
    pub on_conflict: Option<OnConflict>,
    /// Whether the starts of prompts and replies go into the ledger.
    pub share_text: bool,
    /// After how long an idle session's reservations lapse.
    pub idle: Option<Duration>,
}
