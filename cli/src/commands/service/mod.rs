//! `service install` and `uninstall`: a systemd user unit or a launchd agent for this home's node,
//! and if asked its crew; or for a worker.

mod units;
mod worker;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use creatura_actors::api::GetStatus;
use creatura_crew::{CrewClient, Manifest, Start};
use creatura_front::files::{self, Readers};
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use creatura_ledger::Digest;
use creatura_work::roster;
use serde_json::json;

use self::units::{launchd_agent, systemd_unit};
use self::worker::WorkerService;
use crate::args::{Manager, Service, ServiceAction};

/// What a node needs to reach a hub as this shell does. Each may also be in lower case.
const VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];
const START_TIME_MAX: Duration = Duration::from_secs(10);
/// Apple's TN3179: a launchd agent is not exempt, as a program run from Terminal is.
pub(super) const LOCAL_NETWORK: &str = "From macOS 15, a service reaches machines on your LAN only if \
creatura is allowed in System Settings, under Privacy & Security, Local Network.";

/// A service, and the commands that start and stop it.
struct Plan {
    path: PathBuf,
    text: String,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
    /// The command that shows why it failed.
    log: String,
    has_crew: bool,
    /// The clone, if it is a worker's.
    clone: Option<String>,
}

/// What a service runs.
struct Run {
    program: String,
    home: String,
    arguments: Vec<String>,
    /// A worker's.
    folder: Option<String>,
    variables: Vec<(String, String)>,
}

pub(crate) fn service(cx: &mut Context, args: &Service) -> Result<Outcome> {
    let native = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
    let manager = args.manager.unwrap_or(native);
    let plan = plan(cx, manager, args)?;
    let (path, installing) = (plan.path.display(), args.action == ServiceAction::Install);
    let mut json = json!({ "path": plan.path.to_string_lossy(), "installed": installing });
    let lines = match (installing, args.print) {
        (true, true) => {
            (manager == Manager::Launchd).then(|| note(LOCAL_NETWORK));
            note(&format!("This would go in {path}:"));
            (json["installed"], json["text"]) = (json!(plan.path.exists()), json!(plan.text));
            plan.text.lines().map(str::to_owned).collect()
        }
        (false, true) => {
            json["installed"] = json!(plan.path.exists());
            vec![format!("This would run `{}`, and remove {path}.", plan.stop.join(" "))]
        }
        (true, false) => {
            install(cx, &plan)?;
            let linger = "To keep it running while you are logged out, run: loginctl enable-linger";
            let advice = if manager == Manager::Systemd { linger } else { LOCAL_NETWORK };
            vec![format!("Installed {path}, and started it."), advice.to_owned()]
        }
        (false, false) if !plan.path.exists() => vec![format!("There is no service at {path}.")],
        (false, false) => {
            // A manager that does not know the service must not keep its file from being removed.
            let stopped = run(&plan.stop).inspect_err(|error| note(&format!("{error:#}")));
            std::fs::remove_file(&plan.path).with_context(|| format!("can't remove {path}"))?;
            let also = if stopped.is_ok() { ", and stopped it" } else { "" };
            vec![format!("Removed {path}{also}.")]
        }
    };
    cx.out.result(&json, || lines);
    Ok(Outcome::Done)
}

fn install(cx: &Context, plan: &Plan) -> Result<()> {
    // Otherwise the service would found a fleet without a word.
    cx.home.identity()?;
    let existed = plan.path.exists();
    let folder = plan.path.parent().unwrap_or(&plan.path);
    std::fs::create_dir_all(folder).with_context(|| format!("can't make {}", folder.display()))?;
    files::write(&cx.home, &plan.path, Readers::User, |file| {
        Ok(file.write_all(plan.text.as_bytes())?)
    })?;
    let (check, start) = plan.start.split_first().expect("there is a command to ask first");
    // The node that is running stops only once the manager has shown that it is there.
    if let Err(error) = run(check) {
        _ = (!existed).then(|| std::fs::remove_file(&plan.path));
        let way = if plan.clone.is_some() {
            "the worker with `creatura work --detach`"
        } else {
            "the node with `creatura up --detach`"
        };
        let remedy = format!("no service manager answers, so start {way}");
        return Err(error.context(remedy));
    }
    _ = existed.then(|| run(&plan.stop));
    let crew = CrewClient::new(cx.home.clone());
    if plan.has_crew
        && let Some(pid) = crew.down()?
    {
        note(&format!("Stopped the crew (pid {pid}), so that the service can take over."));
    }
    let workers = || {
        Vec::from_iter(
            roster::running(&cx.home)
                .into_iter()
                .filter(|it| Some(&it.folder) == plan.clone.as_ref()),
        )
    };
    let before = workers();
    roster::stop(&before)?;
    before.iter().for_each(|it| {
        note(&format!(
            "Stopped the worker (pid {}), so that the service can take over.",
            it.process.pid
        ))
    });
    if plan.clone.is_none()
        && let Some(pid) = cx.home.stop_node()?
    {
        note(&format!("Stopped the node (pid {pid}), so that the service can take over."));
    }
    let started = start.iter().try_for_each(|command| run(command));
    started.context("the service is written, but did not start")?;
    // A manager says yes once it has run the program, whatever becomes of that.
    let deadline = Instant::now() + START_TIME_MAX;
    let what = if plan.clone.is_some() { "worker" } else { "node" };
    let serves = || {
        if plan.clone.is_some() {
            return !workers().is_empty();
        }
        cx.home.node_pid().is_some()
            && cx.call(GetStatus::new()).is_ok_and(|it| it.node.is_some())
            && (!plan.has_crew || crew.is_up())
    };
    cx.home.waiting_for(
        || format!("the service's {what} to start"),
        || {
            while !serves() {
                ensure!(
                    Instant::now() < deadline,
                    "the service is written, but its {what} has not started; `{}` shows why",
                    plan.log
                );
                std::thread::sleep(Duration::from_millis(50));
            }
            Ok(())
        },
    )
}

fn run(command: &[String]) -> Result<()> {
    let line = command.join(" ");
    let output = Command::new(&command[0]).args(&command[1..]).output();
    let output = output.with_context(|| format!("can't run `{line}`"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{line}` failed: {}", stderr.trim());
    Ok(())
}

fn plan(cx: &Context, manager: Manager, args: &Service) -> Result<Plan> {
    let (has_crew, mut variables) = (args.crew, variables()?);
    if has_crew && args.action == ServiceAction::Install {
        variables.extend(crew_variables(cx, args.print)?);
    }
    let up: &[&str] = if has_crew { &["crew", "up"] } else { &["up"] };
    let worker = args
        .work
        .then(|| WorkerService::here(cx, args.action == ServiceAction::Install))
        .transpose()?;
    let user = std::env::home_dir().context("there is no home folder; set HOME")?;
    let (program, home) = (text(&creatura_front::this_program()?)?, text(cx.home.path())?);
    // Each home gets a service of its own.
    let name = match cx.home.path() == user.join(".creatura") {
        true => "creatura".to_owned(),
        false => format!("creatura-{}", Digest::of("creatura service", &[home.as_bytes()]).short()),
    };
    let command = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
    let mut run = Run { program, home, arguments: command(up), folder: None, variables };
    let name = worker.as_ref().map_or(name.clone(), |it| format!("{name}-work-{}", it.name));
    let (clone, start) = worker.map(|it| (it.root, it.start)).unzip();
    if let Some(start) = start.flatten() {
        (run.arguments, run.folder) = (start.arguments, Some(text(start.folder.as_ref())?));
        run.variables.extend(worker::variables(args.print));
    }
    Ok(match manager {
        Manager::Systemd => {
            let unit = format!("{name}.service");
            let config = dirs::config_dir().unwrap_or(user.join(".config"));
            Plan {
                path: config.join("systemd/user").join(&unit),
                text: systemd_unit(&run),
                has_crew,
                clone,
                log: format!("journalctl --user -u {unit}"),
                start: vec![
                    command(&["systemctl", "--user", "daemon-reload"]),
                    command(&["systemctl", "--user", "enable", "--now", &unit]),
                ],
                stop: command(&["systemctl", "--user", "disable", "--now", &unit]),
            }
        }
        Manager::Launchd => {
            let path = user.join(format!("Library/LaunchAgents/{name}.plist"));
            let log = match () {
                () if has_crew => cx.home.path().join("crew.log"),
                () if args.work => cx.home.path().join(super::worker::LOG),
                () => cx.home.log_path(),
            };
            let domain = format!("gui/{}", rustix::process::getuid().as_raw());
            Plan {
                text: launchd_agent(&name, run)?,
                has_crew,
                clone,
                log: format!("tail {}", creatura_front::words::shell_word(&text(&log)?)),
                start: vec![
                    command(&["launchctl", "print", &domain]),
                    command(&["launchctl", "bootstrap", &domain, &text(&path)?]),
                ],
                stop: command(&["launchctl", "bootout", &format!("{domain}/{name}")]),
                path,
            }
        }
    })
}

fn variables() -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for name in VARIABLES.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]) {
        let Some(mut value) = std::env::var_os(&name).filter(|it| !it.is_empty()) else { continue };
        if name.starts_with("SSL_") {
            // A service starts in another folder.
            let paths = std::env::split_paths(&value).filter_map(|it| std::path::absolute(it).ok());
            value = std::env::join_paths(paths)?;
        }
        let value = text(value.as_ref())
            .ok()
            .with_context(|| format!("a service can't be given {name}; make it plain text"))?;
        found.push((name, value));
    }
    Ok(found)
}

/// What its servers, minds and seats need of this shell. With `hides`, keys are left out.
fn crew_variables(cx: &Context, hides: bool) -> Result<Vec<(String, String)>> {
    let manifest = Start::last(&cx.home)?.manifest.map(|path| Manifest::read(&path)).transpose()?;
    let mut secrets = BTreeSet::from_iter(CrewClient::new(cx.home.clone()).key_variables()?);
    secrets.extend(manifest.iter().flat_map(Manifest::secrets).cloned());
    let value =
        |name: &str| text(std::env::var_os(name).filter(|it| !it.is_empty())?.as_ref()).ok();
    let mut found =
        Vec::from_iter(["PATH", "TZ"].iter().filter_map(|it| Some((it.to_string(), value(it)?))));
    for name in secrets {
        let Some(secret) = value(&name) else {
            note(&format!(
                "{name} is not set here, so the crew will lack it. Set it, and install again."
            ));
            continue;
        };
        note(&format!(
            "The value of {name} goes into the service's file, which only you can read."
        ));
        found.push((name, if hides { "(not shown)".to_owned() } else { secret }));
    }
    Ok(found)
}

fn text(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_owned);
    text.with_context(|| {
        format!("a service can't name {}; use a path of plain text", path.display())
    })
}
