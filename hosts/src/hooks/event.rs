//! Each tool's events, as one kind of thing. Fields that are not needed are ignored.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use creatura_front::files;
use serde_json::Value;

use crate::session::Kinship;
use crate::tool::AgentTool;

/// The lines by which a patch, as Codex and Hermes write them, names its files.
const PATCH_HEADS: [&str; 5] =
    ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:", "*** Move File:"];

/// After a turn, Hermes may review it under the same id. Only its prompt tells that from the agent.
const HERMES_REVIEW: &str = "You can only call memory and skill management tools.";

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    Start,
    Prompt,
    /// A tool is about to be used, whether or not it edits.
    Edit,
    Turn,
    End,
    /// It only says who the session is.
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct Event {
    pub(super) kind: Kind,
    /// The tool's id for the session, and for that of which it is a subagent.
    pub(super) session: String,
    pub(super) parent: Option<String>,
    pub(super) kinship: Kinship,
    /// Whether no prompt may follow a start.
    pub(super) is_mid_turn: bool,
    pub(super) folder: PathBuf,
    pub(super) pid: Option<u32>,
    /// The prompt, or the turn's last message.
    pub(super) text: String,
    pub(super) turn: Option<String>,
    pub(super) files: Vec<String>,
    /// What tells one edit of them from another.
    pub(super) call: String,
}

impl Event {
    pub(super) fn read(tool: AgentTool, text: &str) -> Result<Self> {
        let value: Value = files::json(text.trim_start_matches('\u{feff}'))
            .context("the event is not one JSON object")?;
        let mut event = match tool {
            AgentTool::Generic => generic(&value)?,
            AgentTool::Hermes => hermes(&value),
            AgentTool::Codex if value["type"] == "agent-turn-complete" => notification(&value),
            AgentTool::ClaudeCode | AgentTool::Codex => claude_code(&value),
        };
        if event.session.trim().is_empty() {
            bail!("the event names no session; check that --tool {} is right", tool.name());
        }
        if !event.files.is_empty() {
            event.call = value.get("tool_input").unwrap_or(&value["text"]).to_string();
        }
        event.folder = std::path::absolute(text_of(&value["cwd"]).unwrap_or(".".into()))?;
        Ok(event)
    }
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().filter(|it| !it.is_empty()).map(str::to_owned)
}

/// Codex's hooks have the same shape.
fn claude_code(value: &Value) -> Event {
    let (input, is_subagent) = (&value["tool_input"], text_of(&value["agent_id"]).is_some());
    let text = text_of(&value["prompt"]).or_else(|| text_of(&value["last_assistant_message"]));
    Event {
        kind: match value["hook_event_name"].as_str().unwrap_or_default() {
            "PreToolUse" => Kind::Edit,
            _ if is_subagent => Kind::Other,
            "SessionStart" => Kind::Start,
            "UserPromptSubmit" => Kind::Prompt,
            "Stop" => Kind::Turn,
            "SessionEnd" if value["reason"] != "clear" => Kind::End,
            _ => Kind::Other,
        },
        session: text_of(&value["session_id"]).unwrap_or_default(),
        kinship: match value["source"].as_str() {
            Some("resume") => Kinship::Resumed,
            Some("clear" | "compact") => Kinship::Last,
            _ if is_subagent => Kinship::Last,
            _ => Kinship::None,
        },
        is_mid_turn: value["source"] == "compact",
        text: text.unwrap_or_default(),
        turn: text_of(&value["turn_id"]),
        files: match value["tool_name"].as_str().unwrap_or_default() {
            "Edit" | "MultiEdit" | "Write" => text_of(&input["file_path"]).into_iter().collect(),
            "NotebookEdit" => text_of(&input["notebook_path"]).into_iter().collect(),
            "apply_patch" => patched(&input["command"]),
            _ => Vec::new(),
        },
        ..Event::default()
    }
}

fn notification(value: &Value) -> Event {
    Event {
        kind: Kind::Turn,
        session: text_of(&value["thread-id"]).unwrap_or_default(),
        text: text_of(&value["last-assistant-message"]).unwrap_or_default(),
        turn: text_of(&value["turn-id"]),
        ..Event::default()
    }
}

/// It reads no answer to a start, so all is told at the first prompt.
fn hermes(value: &Value) -> Event {
    let (name, input, extra) = (&value["hook_event_name"], &value["tool_input"], &value["extra"]);
    let is_review = extra["user_message"].as_str().is_some_and(|it| it.contains(HERMES_REVIEW));
    let kind = match name.as_str().unwrap_or_default() {
        "on_session_reset" => Kind::Start,
        "pre_llm_call" if !is_review => Kind::Prompt,
        "pre_tool_call" => Kind::Edit,
        "on_session_end" => Kind::Turn,
        // That is `/new`, and a reset follows.
        "on_session_finalize" if extra["reason"] != "session_boundary" => Kind::End,
        _ => Kind::Other,
    };
    let child = text_of(&extra["child_session_id"]).filter(|_| name == "subagent_start");
    let edits = value["tool_name"] == "write_file" || value["tool_name"] == "patch";
    let files = text_of(&input["path"]).into_iter().chain(patched(&input["patch"]));
    Event {
        kind,
        parent: child.as_ref().and(text_of(&value["session_id"])),
        session: child.or_else(|| text_of(&value["session_id"])).unwrap_or_default(),
        kinship: match kind {
            Kind::Start if extra["platform"] == "cli" => Kinship::Last,
            // Compression gives a session a new id in mid-turn, with no event.
            Kind::Edit | Kind::Turn => Kinship::Only,
            _ => Kinship::None,
        },
        text: text_of(&extra["user_message"]).unwrap_or_default(),
        files: files.filter(|_| edits).collect(),
        ..Event::default()
    }
}

fn generic(value: &Value) -> Result<Event> {
    let is_text = |field: &Value| field.is_string() || field.is_null();
    let files = value["files"].as_array();
    let pid = value["pid"].as_u64().and_then(|pid| pid.try_into().ok());
    if !["session", "parent", "cwd", "text"].iter().all(|field| is_text(&value[field]))
        || !value["files"].is_null() && !files.is_some_and(|it| it.iter().all(Value::is_string))
        || value.get("file").or(value.get("path")).is_some()
        || !value["pid"].is_null() && pid.is_none()
    {
        bail!(
            "`session`, `parent`, `cwd` and `text` are strings, `files` is a list of them, and `pid` is a number"
        );
    }
    Ok(Event {
        kind: match value["event"].as_str().unwrap_or_default() {
            "start" => Kind::Start,
            "prompt" => Kind::Prompt,
            "edit" => Kind::Edit,
            "turn" => Kind::Turn,
            "end" => Kind::End,
            _ => bail!("its \"event\" must be start, prompt, edit, turn or end"),
        },
        session: text_of(&value["session"]).unwrap_or_default(),
        parent: text_of(&value["parent"]),
        pid,
        text: text_of(&value["text"]).unwrap_or_default(),
        files: files.into_iter().flatten().filter_map(text_of).collect(),
        ..Event::default()
    })
}

fn patched(patch: &Value) -> Vec<String> {
    let named = |line: &str| {
        let rest = PATCH_HEADS.iter().find_map(|head| line.strip_prefix(head));
        Vec::from_iter(rest.into_iter().flat_map(|it| it.split(" -> ")).map(|it| it.trim().into()))
    };
    patch.as_str().unwrap_or_default().lines().flat_map(named).collect()
}
