//! `doctor`, `service`, and the files in `deploy/`. No real service manager is ever asked to act.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::harness::*;

/// Has systemd check a unit, and find nothing to say of it.
pub(crate) fn verify_unit(folder: &Vessel, text: &str) {
    let path = folder.file("checked.service");
    fs::write(&path, text).unwrap();
    match Command::new("systemd-analyze").args(["verify", "--man=no", &path]).output() {
        Ok(output) => assert!(
            output.status.success()
                && !String::from_utf8_lossy(&output.stderr).contains("checked.service"),
            "{output:?}"
        ),
        Err(_) => crate::harness::skip("a check: it needs `systemd-analyze`"),
    }
}

fn arguments(agent: &str) -> Vec<String> {
    let agent = plist::Value::from_reader_xml(agent.as_bytes()).unwrap().into_dictionary().unwrap();
    assert!(agent["Label"].as_string().is_some() && agent["RunAtLoad"].as_boolean().unwrap());
    agent["ProgramArguments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_string().unwrap().to_owned())
        .collect()
}

#[test]
fn the_files_in_deploy_parse() {
    let unit = include_str!("../../../deploy/creatura-hub.service");
    verify_unit(&Vessel::empty("folder"), &unit.replace("/usr/local/bin/creatura-hub", BINARY));
    assert_eq!(arguments(include_str!("../../../deploy/creatura.plist"))[1..], ["up", "--log"]);
}

#[test]
fn a_homes_path_stays_text_in_a_service() {
    let mut laptop = Vessel::empty("laptop");
    laptop.home = laptop.file("a b\"%h$HOME<&>").into();
    let agent = laptop.run("service install --print --for launchd").ok();
    assert_eq!(arguments(&agent)[1..], ["--home", laptop.home.to_str().unwrap(), "up", "--log"]);
    let unit = laptop.run("service install --print --for systemd").ok();
    assert!(unit.contains("a b\\\"%%h$$HOME<&>\" up\n"), "{unit}");
    verify_unit(&laptop, &unit);
    assert_eq!(
        fs::read_dir(laptop.file(""))
            .unwrap()
            .filter(|it| it.as_ref().unwrap().path().is_dir())
            .count(),
        0
    );
    laptop.home = laptop.file("a\nExecStartPre=x").into();
    laptop.run("service install --print").fails(1, "plain text");
}

#[test]
fn a_service_gets_the_proxy_and_the_certificates_of_its_shell() {
    let laptop = Vessel::empty("laptop");
    let print = |manager: &str| {
        let mut command = laptop.command(&format!("service install --print --for {manager}"));
        command
            .env("https_proxy", "http://me:50%25@127.0.0.1:3128")
            .env("SSL_CERT_FILE", "ca.pem")
            .env("OTHER", "x");
        Ran::of(&mut command, "").ok()
    };
    let (unit, agent) = (print("systemd"), print("launchd"));
    assert!(
        unit.contains("\nEnvironment=\"https_proxy=http://me:50%%25@127.0.0.1:3128\"\n"),
        "{unit}"
    );
    verify_unit(&laptop, &unit);
    assert!([unit, agent].iter().all(|it| it.contains(&laptop.file("ca.pem"))
        && it.contains("3128")
        && !it.contains("OTHER")));
    assert!(laptop.run("service install --print --for launchd").err.contains("Local Network"));
}

#[test]
fn a_service_is_installed_and_removed_through_its_manager() {
    let laptop = Vessel::running("laptop");
    let (bin, calls) = (laptop.file("bin"), laptop.file("calls"));
    let service = |action: &str| {
        Ran::of(laptop.command(&format!("--json service {action}")).env("PATH", &bin), "")
    };
    let path = service("install --print").json()["path"].as_str().unwrap().to_owned();
    assert!(path.starts_with(&laptop.file("")));
    service("install").fails(1, "no service manager answers");
    assert!(laptop.pid().is_some() && !Path::new(&path).exists());

    fs::create_dir(&bin).unwrap();
    let manager = |start: &str| {
        let script = format!(
            "printf '#!/bin/sh\\necho \"$*\" >> {calls}\\ncase $* in *enable*|bootstrap*) {start};; esac' | tee systemctl > launchctl; chmod +x *"
        );
        Ran::of(Command::new("sh").args(["-c", &script]).current_dir(&bin), "").ok();
    };
    manager("");
    service("install").fails(1, "its node has not started");
    assert!(laptop.pid().is_none());
    [&path, &calls].iter().for_each(|file| fs::remove_file(file).unwrap());
    manager(&format!("{BINARY} up --detach"));
    service("install").ok();
    assert!(laptop.pid().is_some() && Path::new(&path).exists());
    service("uninstall").ok();
    assert!(!Path::new(&path).exists());
    let calls = fs::read_to_string(calls).unwrap();
    let expected = if cfg!(target_os = "macos") {
        ["print", "bootstrap", "bootout"]
    } else {
        ["daemon-reload", "enable --now", "disable --now"]
    };
    assert!(
        calls.lines().count() == 3
            && calls.lines().zip(expected).all(|(call, it)| call.contains(it)),
        "{calls}"
    );
}

#[test]
fn doctor_gives_each_problem_its_remedy() {
    let finds = |vessel: &Vessel, remedy: &str| {
        let ran = vessel.run("doctor");
        assert!(
            ran.code == Some(1)
                && ran.out.lines().any(|it| it.starts_with("problem") && it.contains(remedy)),
            "{ran:?}"
        );
    };
    finds(&Vessel::empty("empty"), "creatura up");
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_ticket("desk");
    assert_eq!(desk.json("doctor")["ok"], true);

    fs::set_permissions(desk.home.join("vessel.key"), Permissions::from_mode(0o644)).unwrap();
    finds(&desk, "chmod 600");
    laptop.run("down").ok();
    finds(&desk, "can't sync with laptop");
    desk.write_at(
        "shell",
        "early",
        creatura_actors::machine::now().after(std::time::Duration::from_secs(3600)),
    );
    finds(&desk, "this machine's clock");
    fs::remove_file(desk.store().join("log")).unwrap();
    finds(&desk, "verify --repair");
}

#[test]
fn a_service_can_run_the_crew_with_its_keys_which_are_never_printed() {
    let laptop = Vessel::founded("laptop");
    laptop.json("crew minds add m --endpoint http://127.0.0.1:9/v1 --key-env THE_KEY");
    let (bin, start) = (laptop.file("bin"), format!("{BINARY} crew up --detach --in-process"));
    let service = |flags: &str| {
        let mut command = laptop.command(&format!("service install --crew {flags}"));
        Ran::of(command.env("THE_KEY", "sk-4f9a").env("PATH", &bin), "").fails(0, "THE_KEY").out
    };
    let (unit, agent) = (service("--print --for systemd"), service("--print --for launchd"));
    assert!(
        unit.contains("\" crew up\n") && unit.contains("THE_KEY") && unit.contains(&bin),
        "{unit}"
    );
    verify_unit(&laptop, &unit);
    assert_eq!(arguments(&agent)[3..], ["crew", "up", "--log"]);
    assert!(!unit.contains("sk-4f9a") && !agent.contains("sk-4f9a"));

    let script = format!(
        "mkdir bin; cd bin; printf '#!/bin/sh\\ncase $* in *enable*|bootstrap*) {start};; esac' | tee systemctl > launchctl; chmod +x *"
    );
    Ran::of(Command::new("sh").args(["-c", &script]).current_dir(laptop.file("")), "").ok();
    let installed: serde_json::Value = serde_json::from_str(&service("--json")).unwrap();
    let path = Path::new(installed["path"].as_str().unwrap());
    assert!(fs::read_to_string(path).unwrap().contains("sk-4f9a"));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    assert_eq!(laptop.run("crew ask echo hello").ok(), "hello\n");
}
