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
        let it: Value = files::json(text.trim_start_matches('\u{feff}'))
            .context("the event is not one JSON object")?;
        let mut event = match tool {
            AgentTool::Generic => generic(&it)?,
            AgentTool::Hermes => hermes(&it),
            AgentTool::Codex if it["type"] == "agent-turn-complete" => notification(&it),
            AgentTool::ClaudeCode | AgentTool::Codex => claude_code(&it),
        };
        if event.session.trim().is_empty() {
            bail!("the event names no session; check that --tool {} is right", tool.name());
        }
        if !event.files.is_empty() {
            event.call = it.get("tool_input").unwrap_or(&it["text"]).to_string();
        }
        event.folder = std::path::absolute(word(&it["cwd"]).unwrap_or(".".into()))?;
        Ok(event)
    }
}

fn word(value: &Value) -> Option<String> {
    value.as_str().filter(|it| !it.is_empty()).map(str::to_owned)
}

/// Codex's hooks have the same shape.
fn claude_code(value: &Value) -> Event {
    let (input, is_subagent) = (&value["tool_input"], word(&value["agent_id"]).is_some());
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
        session: word(&value["session_id"]).unwrap_or_default(),
        kinship: match value["source"].as_str() {
            Some("resume") => Kinship::Resumed,
            Some("clear" | "compact") => Kinship::Last,
            _ if is_subagent => Kinship::Last,
            _ => Kinship::None,
        },
        is_mid_turn: value["source"] == "compact",
        text: word(&value["prompt"])
            .or_else(|| word(&value["last_assistant_message"]))
            .unwrap_or_default(),
        turn: word(&value["turn_id"]),
        files: match value["tool_name"].as_str().unwrap_or_default() {
            "Edit" | "MultiEdit" | "Write" => word(&input["file_path"]).into_iter().collect(),
            "NotebookEdit" => word(&input["notebook_path"]).into_iter().collect(),
            "apply_patch" => patched(&input["command"]),
            _ => Vec::new(),
        },
        ..Event::default()
    }
}

fn notification(it: &Value) -> Event {
    Event {
        kind: Kind::Turn,
        session: word(&it["thread-id"]).unwrap_or_default(),
        text: word(&it["last-assistant-message"]).unwrap_or_default(),
        turn: word(&it["turn-id"]),
        ..Event::default()
    }
}

/// It reads no answer to a start, so all is told at the first prompt.
fn hermes(it: &Value) -> Event {
    let (name, input, extra) = (&it["hook_event_name"], &it["tool_input"], &it["extra"]);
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
    let child = word(&extra["child_session_id"]).filter(|_| name == "subagent_start");
    let edits = it["tool_name"] == "write_file" || it["tool_name"] == "patch";
    let files = word(&input["path"]).into_iter().chain(patched(&input["patch"]));
    Event {
        kind,
        parent: child.as_ref().and(word(&it["session_id"])),
        session: child.or_else(|| word(&it["session_id"])).unwrap_or_default(),
        kinship: match kind {
            Kind::Start if extra["platform"] == "cli" => Kinship::Last,
            // Compression gives a session a new id in mid-turn, with no event.
            Kind::Edit | Kind::Turn => Kinship::Only,
            _ => Kinship::None,
        },
        text: word(&extra["user_message"]).unwrap_or_default(),
        files: files.filter(|_| edits).collect(),
        ..Event::default()
    }
}

fn generic(it: &Value) -> Result<Event> {
    let is_text = |it: &Value| it.is_string() || it.is_null();
    let (files, pid) =
        (it["files"].as_array(), it["pid"].as_u64().and_then(|it| it.try_into().ok()));
    if !["session", "parent", "cwd", "text"].iter().all(|field| is_text(&it[field]))
        || !it["files"].is_null() && !files.is_some_and(|it| it.iter().all(Value::is_string))
        || it.get("file").or(it.get("path")).is_some()
        || !it["pid"].is_null() && pid.is_none()
    {
        bail!(
            "`session`, `parent`, `cwd` and `text` are strings, `files` is a list of them, and `pid` is a number"
        );
    }
    Ok(Event {
        kind: match it["event"].as_str().unwrap_or_default() {
            "start" => Kind::Start,
            "prompt" => Kind::Prompt,
            "edit" => Kind::Edit,
            "turn" => Kind::Turn,
            "end" => Kind::End,
            _ => bail!("its \"event\" must be start, prompt, edit, turn or end"),
        },
        session: word(&it["session"]).unwrap_or_default(),
        parent: word(&it["parent"]),
        pid,
        text: word(&it["text"]).unwrap_or_default(),
        files: files.into_iter().flatten().filter_map(word).collect(),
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
