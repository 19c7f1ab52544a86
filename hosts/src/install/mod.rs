//! `cell install-hooks` and `uninstall-hooks`: Creatura's part of other tools' settings.

mod settings;
mod yaml;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use creatura_board::session::IDLE_DEFAULT;
use creatura_front::words::{shell_word, span};
use creatura_front::{Context, Outcome};
use creatura_ledger::Name;
use serde_json::{Value, json};

use self::settings::Settings;
use crate::tool::{AgentTool, HookOptions, OnConflict};

const TOOLS: [AgentTool; 3] = [AgentTool::ClaudeCode, AgentTool::Codex, AgentTool::Hermes];
const EVENTS: &[&str] = &["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd"];
const HERMES_EVENTS: &[&str] = &[
    "on_session_reset",
    "pre_llm_call",
    "pre_tool_call",
    "subagent_start",
    "on_session_end",
    "on_session_finalize",
];
/// The most that Codex allows a session's end.
const TIMEOUT_SECONDS: u32 = 3;
const SERVER: &str = "creatura";

/// How a tool is to call this program. Each list begins with the program.
struct Calls {
    hook: Vec<String>,
    notify: Vec<String>,
    serve: Vec<String>,
}

/// Puts the hooks and the MCP server into the settings of `tool`: the user's own, or `settings`.
pub fn install(
    cx: &mut Context,
    tool: Option<AgentTool>,
    settings: Option<&Path>,
    options: &HookOptions,
    cell: Option<Name>,
) -> Result<Outcome> {
    let tool = tool.unwrap_or(AgentTool::ClaudeCode);
    let calls = calls(cx.home.path(), tool, options, cell)?;
    let edited = edit(tool, settings, Some(&calls))?;
    let is_disabled = edited[0].value["disableAllHooks"] == true;
    let changed = save(edited)?;
    let refuses = options.on_conflict == Some(OnConflict::Refuse);
    let manner = format!(
        "An edit to another's file is {}, reservations lapse after {} idle, and prompts {} the ledger.",
        if refuses { "refused" } else { "first stopped with a warning" },
        span(options.idle.unwrap_or(IDLE_DEFAULT)),
        if options.share_text { "go into" } else { "stay out of" },
    );
    let next = match tool {
        _ if is_disabled => "No hook runs until you take `disableAllHooks` out of that file.",
        AgentTool::Codex => {
            "Codex skips new hooks until you trust them: start it, and type /hooks."
        }
        AgentTool::Hermes => "Hermes asks you to allow each hook when it next starts.",
        _ => "Sessions that start from now on join the ledger.",
    };
    let up = cx.home.node_pid().is_none().then(|| {
        format!("Other machines see them only while the node runs: {}", cx.command("up --detach"))
    });
    let advice = [manner, next.to_owned()].into_iter().chain(up);
    report(cx, &changed, "The hooks are installed already.", advice)
}

/// Takes them out again; with no `tool`, from every tool.
pub fn uninstall(
    cx: &mut Context,
    tool: Option<AgentTool>,
    settings: Option<&Path>,
) -> Result<Outcome> {
    let by_name = settings.map(|path| match path.extension() {
        Some(ending) if ending == "yaml" || ending == "yml" => AgentTool::Hermes,
        _ if path.ends_with("hooks.json") => AgentTool::Codex,
        _ => AgentTool::ClaudeCode,
    });
    let mut edited = Vec::new();
    for tool in tool.or(by_name).map_or(TOOLS.to_vec(), |tool| vec![tool]) {
        edited.extend(edit(tool, settings, None)?);
    }
    report(cx, &save(edited)?, "No hooks of Creatura's are there.", None)
}

/// For each tool whose usual settings have Creatura's hooks: whether their program is still there.
pub fn installed() -> Vec<(AgentTool, bool)> {
    let found = |tool| {
        let file = Settings::open(&places(tool, None).ok()?.0).ok()?;
        let events =
            file.value["hooks"].as_object()?.values().filter_map(Value::as_array).flatten();
        let mut hooks =
            events.flat_map(|value| value["hooks"].as_array().into_iter().flatten().chain([value]));
        let words = shlex::split(hooks.find(|value| is_ours(value))?["command"].as_str()?)?;
        Some((tool, which::which(words.first()?).is_ok()))
    };
    TOOLS.into_iter().filter_map(found).collect()
}

fn calls(home: &Path, tool: AgentTool, options: &HookOptions, cell: Option<Name>) -> Result<Calls> {
    let text = |path: &Path| {
        let text = path.to_str().map(str::to_owned);
        text.context("a path here is not UTF-8, which settings can't hold")
    };
    let mut start = vec![text(&creatura_front::this_program()?)?];
    // A tool may pass no variables on.
    if std::env::home_dir().is_none_or(|path| path.join(".creatura") != home) {
        start.extend(["--home".into(), text(home)?]);
    }
    let refuses = options.on_conflict == Some(OnConflict::Refuse);
    let idle = options.idle.map(humantime::format_duration);
    let flags = [
        cell.map(|cell| format!("--as={cell}")),
        refuses.then(|| "--on-conflict=refuse".into()),
        options.share_text.then(|| "--share-text".into()),
        idle.map(|idle| format!("--idle={idle}").replace(' ', "")),
    ];
    let call = |words: &[&str], flags: &[Option<String>]| {
        let words = words.iter().map(|word| (*word).to_owned());
        start.iter().cloned().chain(words).chain(flags.iter().flatten().cloned()).collect()
    };
    Ok(Calls {
        hook: call(&["cell", "hook", "--tool", tool.name()], &flags),
        notify: call(&["cell", "notify"], &flags),
        serve: call(&["mcp", "serve"], &[]),
    })
}

/// The file of a tool's hooks, and that of its MCP servers.
fn places(tool: AgentTool, given: Option<&Path>) -> Result<(PathBuf, PathBuf)> {
    let (variable, folder, name) = match tool {
        AgentTool::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
        AgentTool::Codex => ("CODEX_HOME", ".codex", "hooks.json"),
        AgentTool::Hermes => ("HERMES_HOME", ".hermes", "config.yaml"),
        AgentTool::Generic => bail!(
            "a generic tool has no settings that Creatura knows; have it run `creatura cell hook --tool generic`"
        ),
    };
    let set = std::env::var_os(variable).filter(|folder| !folder.is_empty());
    let usual = set.clone().map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(folder)));
    let hooks = given.map(Path::to_owned).or_else(|| Some(usual.as_ref()?.join(name)));
    let hooks =
        std::path::absolute(hooks.context("there is no home folder; give --settings FILE")?)?;
    let beside = hooks.parent().unwrap_or(&hooks);
    let servers = match tool {
        AgentTool::Hermes => hooks.clone(),
        AgentTool::Codex if hooks.extension().is_some_and(|ending| ending == "toml") => {
            bail!("Codex's hooks go in the hooks.json beside that file; name that")
        }
        AgentTool::Codex => beside.join("config.toml"),
        _ if Some(beside) == usual.as_deref() && set.is_some() => beside.join(".claude.json"),
        _ if Some(beside) == usual.as_deref() => beside.with_file_name(".claude.json"),
        _ if beside.ends_with(".claude") => beside.with_file_name(".mcp.json"),
        _ => beside.join(".mcp.json"),
    };
    Ok((hooks, servers))
}

/// The tool's files with `calls` in place of any that were there. Nothing is written yet.
fn edit(tool: AgentTool, given: Option<&Path>, calls: Option<&Calls>) -> Result<Vec<Settings>> {
    let (hooks, servers) = places(tool, given)?;
    let mut files = vec![Settings::open(&hooks)?];
    files.extend((servers != hooks).then(|| Settings::open(&servers)).transpose()?);

    let line = |calls: &Calls| Vec::from_iter(calls.hook.iter().map(|it| shell_word(it))).join(" ");
    let events = if tool == AgentTool::Hermes { HERMES_EVENTS } else { EVENTS };
    let hook = calls.map(line).map(|line| match tool {
        AgentTool::Hermes => json!({ "command": line, "timeout": TIMEOUT_SECONDS }),
        _ => {
            json!({ "hooks": [{ "type": "command", "command": line, "timeout": TIMEOUT_SECONDS }] })
        }
    });
    files[0].change("hooks", |all| {
        let known = Vec::from_iter(all.keys().cloned());
        for event in known.iter().map(String::as_str).chain(events.iter().copied()) {
            let wanted = hook.clone().filter(|_| events.contains(&event));
            let (old, mut place) = (all.get(event).filter(|value| !value.is_null()), None);
            let Some(mut list) = old.map_or(Some(Vec::new()), |it| it.as_array().cloned()) else {
                anyhow::ensure!(wanted.is_none(), "its hooks for {event} are not a list");
                continue;
            };
            for index in (0..list.len()).rev() {
                if is_emptied(&mut list[index]) {
                    place = Some(index);
                    list.remove(index);
                }
            }
            wanted.into_iter().for_each(|value| list.insert(place.unwrap_or(list.len()), value));
            if !list.is_empty() {
                all.insert(event.into(), list.into());
            } else if place.is_some() {
                all.shift_remove(event);
            }
        }
        Ok(())
    })?;

    let file = files.last_mut().expect("there is one");
    let table = if tool == AgentTool::ClaudeCode { "mcpServers" } else { "mcp_servers" };
    file.change(table, |all| {
        match calls.map(|calls| &calls.serve) {
            Some(words) => {
                let server = all.entry(SERVER).or_insert(json!({})).as_object_mut();
                let server = server.context("its `creatura` server is not a table")?;
                server.insert("command".into(), json!(words[0]));
                server.insert("args".into(), json!(words[1..]));
            }
            None => _ = all.shift_remove(SERVER),
        }
        Ok(())
    })?;
    // Until its hooks are trusted, this is all that Codex calls. A user's own is left alone.
    let is_notify = |pair: &[Value]| pair[0] == "cell" && pair[1] == "notify";
    let is_ours = |call: &Value| call.as_array().is_some_and(|it| it.windows(2).any(is_notify));
    if tool == AgentTool::Codex && file.value.get("notify").is_none_or(is_ours) {
        file.set("notify", calls.map(|calls| json!(calls.notify)));
    }
    Ok(files)
}

/// Takes Creatura's hooks out of one item of an event's list, and says whether the item should go.
fn is_emptied(item: &mut Value) -> bool {
    let Some(group) = item.get_mut("hooks").and_then(Value::as_array_mut) else {
        return is_ours(item);
    };
    group.extract_if(.., |hook| is_ours(hook)).count() > 0 && group.is_empty()
}

/// A user's own command line that goes on to call Creatura is theirs.
fn is_ours(hook: &Value) -> bool {
    let words = hook["command"].as_str().and_then(shlex::split).unwrap_or_default();
    let name = words.first().and_then(|it| Path::new(it).file_name()?.to_str());
    let is_plain = |word: &String| !word.contains(['|', ';', '>']) && !word.ends_with('&');
    (name.is_some_and(|name| name.starts_with("creatura")) || words.iter().any(|it| it == "--tool"))
        && words.windows(2).any(|it| it == ["cell", "hook"])
        && words.iter().skip(3).all(is_plain)
}

/// Gives each file that changed, with its backup.
fn save(files: Vec<Settings>) -> Result<Vec<(PathBuf, Option<PathBuf>)>> {
    let texts = files.iter().map(Settings::new_text).collect::<Result<Vec<_>>>()?;
    let changed = files.into_iter().zip(texts).filter_map(|(file, text)| Some((file, text?)));
    changed.map(|(file, text)| Ok((file.path.clone(), file.replace(&text)?))).collect()
}

fn report(
    cx: &mut Context,
    changed: &[(PathBuf, Option<PathBuf>)],
    unchanged: &str,
    advice: impl IntoIterator<Item = String>,
) -> Result<Outcome> {
    let file = |(path, backup): &(PathBuf, Option<PathBuf>)| json!({ "path": path.to_string_lossy(), "backup": backup.as_ref().map(|backup| backup.to_string_lossy()) });
    let mut lines = Vec::from_iter(changed.iter().map(|(path, backup)| match backup {
        Some(backup) => format!("Changed {} (backup: {}).", path.display(), backup.display()),
        None => format!("Wrote {}.", path.display()),
    }));
    lines.extend(changed.is_empty().then(|| unchanged.to_owned()));
    lines.extend(advice);
    cx.out.result(&json!({ "changed": Vec::from_iter(changed.iter().map(file)) }), || lines);
    Ok(Outcome::Done)
}
