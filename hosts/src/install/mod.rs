//! `cell install-hooks` and `uninstall-hooks`: Creatura's part of other tools' settings.

mod format;
mod ours;
mod outline;
mod settings;
mod splice;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};
use creatura_board::session::IDLE_DEFAULT;
use creatura_front::output::complain;
use creatura_front::words::span;
use creatura_front::{Context, Outcome};
use creatura_ledger::Name;
use serde_json::{Value, json};

use self::format::Format;
use self::ours::{Calls, Part};
use self::settings::Change;
use crate::tool::{AgentTool, HookOptions, OnConflict};

const TOOLS: [AgentTool; 3] = [AgentTool::ClaudeCode, AgentTool::Codex, AgentTool::Hermes];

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
    let changed = change(tool, settings, Some(&calls), &calls)?;
    let is_disabled = hooks_file(tool, settings).is_some_and(|it| it["disableAllHooks"] == true);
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
    Ok(report(cx, &changed, Some("The hooks are installed already."), advice, None))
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
    let (mut changed, mut failures) = (Vec::new(), Vec::new());
    for tool in tool.or(by_name).map_or(TOOLS.to_vec(), |tool| vec![tool]) {
        let usual = calls(cx.home.path(), tool, &HookOptions::default(), None)?;
        match change(tool, settings, None, &usual) {
            Ok(files) => changed.extend(files),
            Err(why) => failures.push(format!("the hooks of {} stay: {why:#}", tool.name())),
        }
    }
    let failure = (!failures.is_empty()).then(|| failures.join("; "));
    let unchanged = failure.is_none().then_some("No hooks of Creatura's are there.");
    Ok(report(cx, &changed, unchanged, None, failure))
}

/// For each tool whose usual settings have Creatura's hooks: what is wrong with them, if anything.
pub fn installed() -> Vec<(AgentTool, Option<&'static str>)> {
    let found = |tool| {
        let file = hooks_file(tool, None)?;
        let programs =
            Vec::from_iter(ours::events(tool).map(|it| ours::program_in(&file["hooks"][it])));
        let is_gone = which::which(programs.iter().flatten().next()?).is_err();
        let flaw = programs.contains(&None).then_some("miss some of its events");
        Some((tool, is_gone.then_some("call a program that is gone").or(flaw)))
    };
    TOOLS.into_iter().filter_map(found).collect()
}

fn hooks_file(tool: AgentTool, given: Option<&Path>) -> Option<Value> {
    let path = places(tool, given).ok()?.0;
    Format::of(&path).read(&settings::read(&path).ok()??).ok()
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

/// Puts `calls` in place of any in the tool's files, all or none. Gives those that changed.
fn change(
    tool: AgentTool,
    given: Option<&Path>,
    calls: Option<&Calls>,
    usual: &Calls,
) -> Result<Vec<Change>> {
    let (hooks, servers) = places(tool, given)?;
    let mut changes = Vec::new();
    for path in [&hooks].into_iter().chain((servers != hooks).then_some(&servers)) {
        let part = Part { tool, has_hooks: *path == hooks, has_server: *path == servers };
        changes.extend(Change::plan(path, part, calls, usual).map_err(|why| {
            anyhow!(
                "can't use {}: {why:#}. Nothing was changed; mend it, and run this again",
                path.display()
            )
        })?);
    }
    settings::apply(&changes).map(|()| changes)
}

fn report(
    cx: &mut Context,
    changed: &[Change],
    unchanged: Option<&str>,
    advice: impl IntoIterator<Item = String>,
    failure: Option<String>,
) -> Outcome {
    let file = |Change { path, backup, .. }: &Change| json!({ "path": path.to_string_lossy(), "backup": backup.as_ref().map(|it| it.to_string_lossy()) });
    let mut lines =
        Vec::from_iter(changed.iter().map(|Change { path, backup, new, .. }| match backup {
            Some(backup) => format!("Changed {} (backup: {}).", path.display(), backup.display()),
            None if new.is_none() => format!("Removed {}.", path.display()),
            None => format!("Wrote {}.", path.display()),
        }));
    lines.extend(unchanged.filter(|_| changed.is_empty()).map(str::to_owned));
    lines.extend(advice);
    let mut json = json!({ "changed": Vec::from_iter(changed.iter().map(file)) });
    failure.iter().for_each(|why| json["error"] = json!(why));
    cx.out.result(&json, || lines);
    cx.out.flush();
    failure.inspect(|why| complain(why)).map_or(Outcome::Done, |_| Outcome::Failed)
}
