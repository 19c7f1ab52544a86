//! Each tool's events, as one kind of thing. Fields that are not needed are never built, since a
//! tool's input or result may be huge.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use creatura_actors::scope::current_folder;
use creatura_board::WorkKey;
use creatura_ledger::Digest;
use serde_json::value::RawValue;

use crate::raw::{self, Member};
use crate::session::{Call, Kinship};
use crate::tool::AgentTool;

/// The lines by which a patch, as Codex and Hermes write them, names its files.
const PATCH_HEADS: [&str; 5] = ["AddFile", "UpdateFile", "DeleteFile", "Moveto", "MoveFile"];
/// After a turn, Hermes may review it under the same id. Only its prompt tells that from the agent.
const HERMES_REVIEW: &str = "You can only call memory and skill management tools.";
/// Of one object.
const FIELDS_MAX: usize = 256;
/// Of one edit, and of the list that names them.
const FILES_MAX: usize = 1000;
const FILES_BYTES_MAX: usize = 4 << 20;
/// Of an id, a path, or a line of a patch that names one.
const WORD_BYTES_MAX: usize = 32 << 10;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    Start,
    Prompt,
    /// A tool is about to be used, whether or not it edits.
    Edit,
    /// It has been.
    Done,
    Turn,
    End,
    /// It only says who the session is.
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct Event {
    pub(super) kind: Kind,
    /// What the tool calls it.
    pub(super) name: String,
    /// The tool's id for the session, and for that of which it is a subagent.
    pub(super) session: String,
    pub(super) parent: Option<String>,
    pub(super) kinship: Kinship,
    /// Whether no prompt may follow a start.
    pub(super) is_mid_turn: bool,
    /// Whether the agent can be kept from stopping, and has nothing left running.
    pub(super) may_go_on: bool,
    pub(super) folder: PathBuf,
    pub(super) pid: Option<u32>,
    /// The prompt, or the turn's last message.
    pub(super) text: String,
    pub(super) turn: Option<String>,
    pub(super) call: Call,
}

#[derive(Default)]
struct Object<'a>(Vec<Member<'a>>);

impl<'a> Object<'a> {
    /// `None` if it is missing or null.
    fn get(&self, name: &str) -> Option<&'a RawValue> {
        let found = self.0.iter().rfind(|(key, _)| key.get().trim_matches('"') == name);
        found.map(|(_, value)| *value).filter(|value| value.get() != "null")
    }

    fn json(&self, name: &str) -> &'a str {
        self.get(name).map_or("", RawValue::get)
    }

    fn object(&self, name: &str) -> Self {
        Self(raw::members(self.json(name), FIELDS_MAX).unwrap_or_default())
    }

    fn text(&self, name: &str) -> String {
        self.get(name).and_then(raw::text).unwrap_or_default()
    }

    fn word(&self, name: &str) -> Option<String> {
        word(self.get(name)?)
    }
}

fn word(json: &RawValue) -> Option<String> {
    Some(json)
        .filter(|it| it.get().len() <= WORD_BYTES_MAX)
        .and_then(raw::text)
        .filter(|it| !it.is_empty())
}

impl Event {
    pub(super) fn read(tool: AgentTool, text: &str) -> Result<Self> {
        let fields = raw::members(text.trim_start_matches('\u{feff}'), FIELDS_MAX);
        let fields = Object(fields.context("the event is not one JSON object")?);
        let mut event = match tool {
            AgentTool::Generic => generic(&fields)?,
            AgentTool::Hermes => hermes(&fields),
            AgentTool::Codex if fields.json("type") == r#""agent-turn-complete""# => {
                notification(&fields)
            }
            AgentTool::ClaudeCode | AgentTool::Codex => claude_code(&fields, tool),
        };
        if event.session.trim().is_empty() {
            bail!("the event names no session; check that --tool {} is right", tool.name());
        }
        let input =
            fields.get("tool_input").or(fields.get("text")).filter(|_| event.kind == Kind::Edit);
        event.call.input =
            input.map(|input| Digest::of("creatura call", &[input.get().as_bytes()]));
        event.folder = PathBuf::from(fields.word("cwd").unwrap_or_default());
        if event.folder.is_relative() {
            event.folder = current_folder()?.join(&event.folder);
        }
        Ok(event)
    }
}

/// Codex's hooks have the same shape.
fn claude_code(fields: &Object<'_>, tool: AgentTool) -> Event {
    let [name, source, reason] =
        ["hook_event_name", "source", "reason"].map(|it| fields.word(it).unwrap_or_default());
    let (session, subagent) = (fields.word("session_id"), fields.word("agent_id"));
    let (input, called) =
        (fields.object("tool_input"), fields.word("tool_name").unwrap_or_default());
    let mut call = call_of(&called, &input, &["Bash", "PowerShell"]);
    call.files = match &*called {
        "Edit" | "MultiEdit" | "Write" => Vec::from_iter(input.word("file_path")),
        "NotebookEdit" => Vec::from_iter(input.word("notebook_path")),
        // Codex also takes a patch that is given to a command of that name.
        "apply_patch" | "Bash" if tool == AgentTool::Codex => {
            let command = input.text("command");
            if called != "Bash" || command.trim_start().starts_with("apply_patch") {
                patched(&command)
            } else {
                Vec::new()
            }
        }
        _ => Vec::new(),
    };
    Event {
        kind: match &*name {
            "PreToolUse" => Kind::Edit,
            "PostToolUse" | "PostToolUseFailure" => Kind::Done,
            "SessionStart" => Kind::Start,
            "UserPromptSubmit" => Kind::Prompt,
            "Stop" => Kind::Turn,
            "SubagentStop" if subagent.is_some() => Kind::End,
            // Its process goes on, and the start that follows says as whom.
            "SessionEnd" if !["clear", "resume"].contains(&&*reason) => Kind::End,
            _ => Kind::Other,
        },
        kinship: match (&*source, tool) {
            ("resume", AgentTool::Codex) => Kinship::Resumed,
            ("resume", _) => Kinship::Switched,
            ("clear" | "compact" | "fork", AgentTool::Codex) => Kinship::Only,
            ("clear" | "compact" | "fork", _) => Kinship::Last,
            _ => Kinship::None,
        },
        parent: session.clone().filter(|_| subagent.is_some()),
        session: subagent.or(session).unwrap_or_default(),
        is_mid_turn: source == "compact",
        may_go_on: fields.json("stop_hook_active") != "true"
            && !fields.json("background_tasks").contains("subagent"),
        text: fields.text(if name == "Stop" { "last_assistant_message" } else { "prompt" }),
        turn: fields.word("turn_id").or_else(|| fields.word("prompt_id")),
        name,
        call,
        ..Event::default()
    }
}

fn notification(fields: &Object<'_>) -> Event {
    Event {
        kind: Kind::Turn,
        session: fields.word("thread-id").unwrap_or_default(),
        text: fields.text("last-assistant-message"),
        turn: fields.word("turn-id"),
        ..Event::default()
    }
}

/// It reads no answer to a start, so all is told at the first prompt.
fn hermes(fields: &Object<'_>) -> Event {
    let [name, called] =
        ["hook_event_name", "tool_name"].map(|it| fields.word(it).unwrap_or_default());
    let (input, extra) = (fields.object("tool_input"), fields.object("extra"));
    let text = extra.text("user_message");
    let kind = match &*name {
        "on_session_reset" => Kind::Start,
        "pre_llm_call" if !text.contains(HERMES_REVIEW) => Kind::Prompt,
        "pre_tool_call" => Kind::Edit,
        "post_tool_call" => Kind::Done,
        "on_session_end" => Kind::Turn,
        "subagent_stop" if extra.get("child_session_id").is_some() => Kind::End,
        // That is `/new`, and a reset follows.
        "on_session_finalize" if extra.json("reason") != r#""session_boundary""# => Kind::End,
        _ => Kind::Other,
    };
    let child = extra.word("child_session_id").filter(|_| name.starts_with("subagent_"));
    let mut call = call_of(&called, &input, &["terminal", "execute_code"]);
    if ["write_file", "patch"].contains(&&*called) {
        call.files = input.word("path").into_iter().chain(patched(&input.text("patch"))).collect();
    }
    Event {
        kind,
        parent: child.as_ref().and(fields.word("session_id")),
        session: child.or_else(|| fields.word("session_id")).unwrap_or_default(),
        kinship: match kind {
            Kind::Start if extra.json("platform") == r#""cli""# => Kinship::Last,
            // Compression gives a session a new id in mid-turn, with no event.
            Kind::Edit | Kind::Done | Kind::Turn => Kinship::Only,
            _ => Kinship::None,
        },
        text,
        call,
        ..Event::default()
    }
}

fn generic(fields: &Object<'_>) -> Result<Event> {
    let is_text = |name| fields.json(name).bytes().next().is_none_or(|first| first == b'"');
    ensure!(
        fields.json("files").len() <= FILES_BYTES_MAX,
        "its `files` take over 4 MiB; name fewer"
    );
    let files = fields
        .get("files")
        .map_or(Ok(Vec::new()), |it| serde_json::from_str::<Vec<&RawValue>>(it.get()));
    let files = files.ok().filter(|files| files.iter().all(|file| file.get().starts_with('"')));
    let pid = fields.json("pid").parse::<f64>().ok().map(|pid| pid as u32).filter(|pid| *pid > 0);
    let is_sound = ["session", "parent", "cwd", "text"].into_iter().all(is_text)
        && fields.get("file").or(fields.get("path")).is_none()
        && ["", "true", "false"].contains(&fields.json("shell"))
        && fields.get("pid").is_some() == pid.is_some();
    let Some(files) = files.filter(|_| is_sound) else {
        bail!(
            "`session`, `parent`, `cwd` and `text` are strings, `files` is a list of them, `pid` is a number, and `shell` is true or false"
        );
    };
    let files = files.into_iter().filter_map(word).take(FILES_MAX).collect();
    Ok(Event {
        kind: match &*fields.word("event").unwrap_or_default() {
            "start" => Kind::Start,
            "prompt" => Kind::Prompt,
            "edit" => Kind::Edit,
            "done" => Kind::Done,
            "turn" => Kind::Turn,
            "end" => Kind::End,
            _ => bail!("its \"event\" must be start, prompt, edit, done, turn or end"),
        },
        session: fields.word("session").unwrap_or_default(),
        parent: fields.word("parent"),
        may_go_on: true,
        pid,
        text: fields.text("text"),
        call: Call { files, is_shell: fields.json("shell") == "true", ..Call::default() },
        ..Event::default()
    })
}

/// What can be told of the call of any tool. Those of another MCP server may edit as `shells` do.
fn call_of(tool: &str, input: &Object<'_>, shells: &[&str]) -> Call {
    let own = tool.strip_prefix("mcp__creatura__");
    let is_shell = shells.contains(&tool) || tool.starts_with("mcp__") && own.is_none();
    let by_mcp = matches!(own, Some("claim" | "take"));
    let key = match by_mcp {
        true => input.word("key"),
        false => input.word("command").and_then(|line| claimed_by(&line)),
    };
    Call {
        is_shell,
        claims: key.and_then(|key| key.parse::<WorkKey>().ok()),
        claims_by_mcp: by_mcp,
        ..Call::default()
    }
}

/// The key in a `cell claim KEY` or `cell take KEY`.
fn claimed_by(command: &str) -> Option<String> {
    let words = shlex::split(command)?;
    let is_claim = |it: &&[String]| it[0] == "cell" && ["claim", "take"].contains(&&*it[1]);
    let key = words.windows(3).find(is_claim)?[2].trim_end_matches(';');
    (!key.starts_with('-')).then(|| key.to_owned())
}

/// Their parsers overlook space around and inside a header.
fn patched(patch: &str) -> Vec<String> {
    let named = |line: &str| {
        let (head, paths) = line.trim().strip_prefix("***")?.split_once(':')?;
        let head = head.replace(char::is_whitespace, "");
        let paths = paths
            .splitn(if head == "MoveFile" { 2 } else { 1 }, "->")
            .map(|it| it.trim().to_owned());
        PATCH_HEADS.contains(&&*head).then(|| Vec::from_iter(paths))
    };
    patch
        .lines()
        .filter(|line| line.len() <= WORD_BYTES_MAX)
        .filter_map(named)
        .flatten()
        .take(FILES_MAX)
        .collect()
}
