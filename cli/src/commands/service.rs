//! `service install` and `uninstall`: a systemd user unit or a launchd agent for this home's node.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use creatura_front::files::{self, Readers};
use creatura_front::output::note;
use creatura_front::{Context, Outcome};
use creatura_ledger::Digest;
use plist::{Dictionary, Value};
use serde_json::json;

use crate::args::{Manager, Service, ServiceAction};

/// A service, and the commands that start and stop it.
struct Plan {
    path: PathBuf,
    text: String,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
}

pub(crate) fn service(cx: &mut Context, args: &Service) -> Result<Outcome> {
    let native = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
    let manager = args.manager.unwrap_or(native);
    let plan = plan(cx, manager)?;
    let (path, installing) = (plan.path.display(), args.action == ServiceAction::Install);
    let mut json = json!({ "path": plan.path.to_string_lossy(), "installed": installing });
    let lines = match (installing, args.print) {
        (true, true) => {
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
            let linger = (manager == Manager::Systemd).then(|| linger.to_owned());
            [format!("Installed {path}, and started it.")].into_iter().chain(linger).collect()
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
    if let Some(pid) = cx.home.stop_node()? {
        note(&format!("Stopped the node (pid {pid}), so that the service can take over."));
    }
    let started = start.iter().try_for_each(|command| run(command));
    started.context("the service is written, but did not start")
}

fn run(command: &[String]) -> Result<()> {
    let line = command.join(" ");
    let output = Command::new(&command[0]).args(&command[1..]).output();
    let output = output.with_context(|| format!("can't run `{line}`"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{line}` failed: {}", stderr.trim());
    Ok(())
}

fn plan(cx: &Context, manager: Manager) -> Result<Plan> {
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
                text: systemd_unit(&program, &home),
                start: vec![
                    command(&["systemctl", "--user", "daemon-reload"]),
                    command(&["systemctl", "--user", "enable", "--now", &unit]),
                ],
                stop: command(&["systemctl", "--user", "disable", "--now", &unit]),
            }
        }
        Manager::Launchd => {
            let path = user.join(format!("Library/LaunchAgents/{name}.plist"));
            let domain = format!("gui/{}", rustix::process::getuid().as_raw());
            Plan {
                text: launchd_agent(&name, &program, &home)?,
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

fn text(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_owned);
    text.with_context(|| {
        format!("a service can't name {}; use a path of plain text", path.display())
    })
}

/// It is restarted only after a failure, so that `creatura down` still stops it.
fn systemd_unit(program: &str, home: &str) -> String {
    let word = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
    };
    format!(
        "[Unit]\nDescription=Creatura node\n\n\
         [Service]\nExecStart={} --home {} up\nRestart=on-failure\nRestartSec=5\nNoNewPrivileges=yes\n\n\
         [Install]\nWantedBy=default.target\n",
        word(program),
        // Variables are expanded in arguments, but not in the program.
        word(home).replace('$', "$$")
    )
}

fn launchd_agent(label: &str, program: &str, home: &str) -> Result<String> {
    let arguments = [program, "--home", home, "up", "--log"].map(Value::from).to_vec();
    let agent = Dictionary::from_iter([
        ("Label", Value::from(label)),
        ("ProgramArguments", arguments.into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
    ]);
    let mut xml = Vec::new();
    let options = plist::XmlWriteOptions::default().indent(b' ', 2);
    Value::from(agent).to_writer_xml_with_options(&mut xml, &options)?;
    Ok(String::from_utf8(xml)? + "\n")
}
