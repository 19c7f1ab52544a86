//! `service install` and `uninstall`: a systemd user unit or a launchd agent for this home's node,
//! and if asked its crew.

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
use plist::{Dictionary, Value};
use serde_json::json;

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
        let remedy = "no service manager answers, so start the node with `creatura up --detach`";
        return Err(error.context(remedy));
    }
    _ = existed.then(|| run(&plan.stop));
    let crew = CrewClient::new(cx.home.clone());
    if plan.has_crew
        && let Some(pid) = crew.down()?
    {
        note(&format!("Stopped the crew (pid {pid}), so that the service can take over."));
    }
    if let Some(pid) = cx.home.stop_node()? {
        note(&format!("Stopped the node (pid {pid}), so that the service can take over."));
    }
    let started = start.iter().try_for_each(|command| run(command));
    started.context("the service is written, but did not start")?;
    // A manager says yes once it has run the program, whatever becomes of that.
    let deadline = Instant::now() + START_TIME_MAX;
    let serves = || {
        cx.home.node_pid().is_some()
            && cx.call(GetStatus::new()).is_ok_and(|it| it.node.is_some())
            && (!plan.has_crew || crew.is_up())
    };
    cx.home.waiting_for(
        || "the service's node to start".to_owned(),
        || {
            while !serves() {
                ensure!(
                    Instant::now() < deadline,
                    "the service is written, but its node has not started; `{}` shows why",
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
    let user = std::env::home_dir().context("there is no home folder; set HOME")?;
    let (program, home) = (text(&creatura_front::this_program()?)?, text(cx.home.path())?);
    // Each home gets a service of its own.
    let name = match cx.home.path() == user.join(".creatura") {
        true => "creatura".to_owned(),
        false => format!("creatura-{}", Digest::of("creatura service", &[home.as_bytes()]).short()),
    };
    let command = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
    Ok(match manager {
        Manager::Systemd => {
            let unit = format!("{name}.service");
            let config = dirs::config_dir().unwrap_or(user.join(".config"));
            Plan {
                path: config.join("systemd/user").join(&unit),
                text: systemd_unit(&program, &home, up, &variables),
                has_crew,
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
            let log = if has_crew { cx.home.path().join("crew.log") } else { cx.home.log_path() };
            let domain = format!("gui/{}", rustix::process::getuid().as_raw());
            Plan {
                text: launchd_agent(&name, &program, &home, up, variables)?,
                has_crew,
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

/// It is restarted only after a failure, so that `creatura down` still stops it.
fn systemd_unit(program: &str, home: &str, up: &[&str], variables: &[(String, String)]) -> String {
    let word = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
    };
    let set = |(name, value): &(String, String)| {
        format!("Environment={}\n", word(&format!("{name}={value}")))
    };
    let (variables, up) = (String::from_iter(variables.iter().map(set)), up.join(" "));
    format!(
        "[Unit]\nDescription=Creatura node\n\n\
         [Service]\nExecStart={} --home {} {up}\n{variables}Restart=on-failure\nRestartSec=5\nNoNewPrivileges=yes\n\n\
         [Install]\nWantedBy=default.target\n",
        word(program),
        // Variables are expanded in arguments, but not in the program.
        word(home).replace('$', "$$")
    )
}

fn launchd_agent(
    label: &str,
    program: &str,
    home: &str,
    up: &[&str],
    variables: Vec<(String, String)>,
) -> Result<String> {
    let arguments = Vec::from_iter(
        [&[program, "--home", home], up, &["--log"]].concat().into_iter().map(Value::from),
    );
    let agent = Dictionary::from_iter([
        ("Label", Value::from(label)),
        ("ProgramArguments", arguments.into()),
        ("EnvironmentVariables", Dictionary::from_iter(variables).into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
    ]);
    let mut xml = Vec::new();
    let options = plist::XmlWriteOptions::default().indent(b' ', 2);
    Value::from(agent).to_writer_xml_with_options(&mut xml, &options)?;
    Ok(String::from_utf8(xml)? + "\n")
}
