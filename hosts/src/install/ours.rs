//! Creatura's part of a tool's settings, and how it is told from the user's.

use std::path::Path;

use anyhow::{Context as _, Result};
use creatura_front::words::shell_word;
use serde_json::{Value, json};

use crate::tool::AgentTool;

const CODEX_EVENTS: &[&str] = &[
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "SubagentStop",
    "Stop",
    "SessionEnd",
];
const HERMES_EVENTS: &[&str] = &[
    "on_session_reset",
    "pre_llm_call",
    "pre_tool_call",
    "post_tool_call",
    "subagent_start",
    "subagent_stop",
    "on_session_end",
    "on_session_finalize",
];
/// The most that Codex allows a session's end.
const TIMEOUT_SECONDS: u32 = 3;
const SERVER: &str = "creatura";
/// The flags of a hook, each with whether it takes a value.
const FLAGS: [(&str, bool); 7] = [
    ("--home", true),
    ("--as", true),
    ("--session", true),
    ("--tool", true),
    ("--on-conflict", true),
    ("--idle", true),
    ("--share-text", false),
];

/// How a tool is to call this program. Each list begins with the program.
pub(super) struct Calls {
    pub(super) hook: Vec<String>,
    pub(super) notify: Vec<String>,
    pub(super) serve: Vec<String>,
}

/// What belongs in one of a tool's files.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) tool: AgentTool,
    pub(super) has_hooks: bool,
    pub(super) has_server: bool,
}

impl Part {
    /// `settings` with `calls` in place of any that were there. A table or a list that this empties
    /// becomes what it was in the `original`, from before any were installed, or else goes.
    pub(super) fn arrange(
        self,
        settings: &Value,
        calls: Option<&Calls>,
        original: &Value,
    ) -> Result<Value> {
        let mut settings = settings.clone();
        if self.has_hooks {
            let line = calls.map(|it| joined(&it.hook));
            change(&mut settings, "hooks", json!({}), original, |all| {
                let known =
                    Vec::from_iter(all.as_object().into_iter().flat_map(|it| it.keys().cloned()));
                for event in known
                    .iter()
                    .map(String::as_str)
                    .chain(events(self.tool).map(|it| -> &str { it }))
                {
                    let line = line.as_deref().filter(|_| events(self.tool).any(|it| it == event));
                    let place = |list: &mut Value| {
                        list.as_array_mut()
                            .into_iter()
                            .for_each(|list| self.place_hook(list, line));
                        Ok(())
                    };
                    if line.is_some() || all[event].is_array() {
                        change(all, event, json!([]), &original["hooks"], place)?;
                    }
                }
                Ok(())
            })?;
        }
        if !self.has_server {
            return Ok(settings);
        }
        let table = if self.tool == AgentTool::ClaudeCode { "mcpServers" } else { "mcp_servers" };
        change(&mut settings, table, json!({}), original, |all| {
            let words = [&all[SERVER]["command"]]
                .into_iter()
                .chain(all[SERVER]["args"].as_array().into_iter().flatten());
            let is_ours = is_call(words.filter_map(Value::as_str), ["mcp", "serve"]);
            match calls.map(|calls| &calls.serve) {
                Some(words) if is_ours || all[SERVER].is_null() => {
                    (all[SERVER]["command"], all[SERVER]["args"]) =
                        (json!(words[0]), json!(words[1..]));
                }
                None if is_ours => remove(all, SERVER),
                _ => {}
            }
            Ok(())
        })?;
        // Until its hooks are trusted, this is all that Codex calls.
        let words = settings["notify"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if self.tool == AgentTool::Codex
            && (is_call(words, ["cell", "notify"]) || settings.get("notify").is_none())
        {
            match calls {
                Some(calls) => settings["notify"] = json!(calls.notify),
                None => remove(&mut settings, "notify"),
            }
        }
        Ok(settings)
    }

    /// Leaves one hook of Creatura's in an event's `list`, which runs `line`; or with none, none. It
    /// keeps its place, by which Codex knows the hooks that the user trusts.
    fn place_hook(self, list: &mut Vec<Value>, mut line: Option<&str>) {
        let mut stays = |hook: &mut Value| {
            program_of(hook).is_none()
                || line.take().map(|line| hook["command"] = json!(line)).is_some()
        };
        list.retain_mut(|item| match item.get_mut("hooks").and_then(Value::as_array_mut) {
            Some(group) if !group.is_empty() => {
                group.retain_mut(&mut stays);
                !group.is_empty()
            }
            _ => stays(item),
        });
        list.extend(line.map(|line| match self.tool {
            AgentTool::Hermes => json!({ "command": line, "timeout": TIMEOUT_SECONDS }),
            _ => json!({ "hooks": [{ "type": "command", "command": line, "timeout": TIMEOUT_SECONDS }] }),
        }));
    }
}

pub(super) fn events(tool: AgentTool) -> impl Iterator<Item = &'static str> {
    let usual = if tool == AgentTool::Hermes { HERMES_EVENTS } else { CODEX_EVENTS };
    usual.iter().copied().chain((tool == AgentTool::ClaudeCode).then_some("PostToolUseFailure"))
}

/// The program of Creatura's hook in an event's `list`, if there is one.
pub(super) fn program_in(list: &Value) -> Option<String> {
    let items = list.as_array()?.iter();
    items
        .flat_map(|item| item["hooks"].as_array().into_iter().flatten().chain([item]))
        .find_map(program_of)
}

fn program_of(hook: &Value) -> Option<String> {
    let line = hook["command"].as_str()?;
    let words = shlex::split(line)?;
    // shlex takes `a|b` for one word.
    let is_one =
        !line.contains(['|', '&', ';', '<', '>', '(', '`', '\n']) || joined(&words) == line;
    (is_one && is_call(words.iter().map(String::as_str), ["cell", "hook"]))
        .then(|| words[0].clone())
}

fn joined(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|it| shell_word(it))).join(" ")
}

/// Whether the `words` run this program's `command`, and nothing else. A command line of the user's
/// that wraps it, or goes on after it, is theirs.
fn is_call<'a>(mut words: impl Iterator<Item = &'a str>, command: [&str; 2]) -> bool {
    let own = std::env::args_os().next().unwrap_or_default();
    let Some(program) = words.next().and_then(|word| Path::new(word).file_name()) else {
        return false;
    };
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        let (name, value) =
            word.split_once('=').map_or((word, None), |(name, it)| (name, Some(it)));
        match FLAGS.iter().find(|flag| flag.0 == name) {
            Some((_, true)) if value.is_none() => _ = words.next(),
            Some(_) => {}
            None => rest.push(word),
        }
    }
    let is_named = program == "creatura" || Path::new(&own).file_name() == Some(program);
    is_named && rest == command
}

/// Has `work` change the table or list at `key`, which is `empty` if there is none.
fn change(
    parent: &mut Value,
    key: &str,
    empty: Value,
    original: &Value,
    work: impl FnOnce(&mut Value) -> Result<()>,
) -> Result<()> {
    let old = Some(&parent[key]).filter(|old| !old.is_null()).unwrap_or(&empty);
    let fits = (old.is_object(), old.is_array()) == (empty.is_object(), empty.is_array());
    fits.then_some(()).with_context(|| {
        format!("its `{key}` is not a {}", if empty.is_array() { "list" } else { "table" })
    })?;
    let mut new = old.clone();
    work(&mut new)?;
    match original.get(key) {
        _ if new == *old => {}
        _ if new != empty => parent[key] = new,
        Some(before) if before.is_null() || *before == empty => parent[key] = before.clone(),
        _ => remove(parent, key),
    }
    Ok(())
}

fn remove(table: &mut Value, key: &str) {
    table.as_object_mut().map(|table| table.shift_remove(key));
}
