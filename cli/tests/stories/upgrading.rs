use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

/// As a package manager does it: a link moves to the new version, and the old one is deleted.
#[test]
fn hooks_a_service_a_node_and_a_crew_outlast_the_binary_that_set_them_up() {
    let me = Vessel::empty("me");
    let (old, link) = (me.file("old"), me.file("creatura"));
    // By another process, since a child of this one could inherit the file while it is open to write.
    Ran::of(Command::new("cp").args([BINARY, &old]), "").ok();
    symlink(&old, &link).unwrap();
    let shell = |line: &str, input: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("HOME", me.file("")).env("CREATURA_HOME", &me.home);
        Ran::of(shell.current_dir(me.file("")).args(["-c", line]), input).ok()
    };
    shell(
        "./creatura up --detach && ./creatura crew up --detach && ./creatura cell install-hooks",
        "",
    );
    let (service, node) = (shell("./creatura service install --print", ""), me.pid());
    fs::remove_file(&old).and(fs::remove_file(&link)).and(symlink(BINARY, &link)).unwrap();

    let restarted = me.run("crew restart echo");
    me.run("crew down").ok();
    restarted.ok();
    assert!(service.contains(&link) && !service.contains(&old), "{service}");
    let settings: Value = serde_json::from_str(&me.read(".claude/settings.json")).unwrap();
    let hook = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"].as_str().unwrap();
    shell(hook, r#"{"hook_event_name":"UserPromptSubmit","session_id":"s","prompt":"go"}"#);
    until("the hook's claim shows", || me.entries("").iter().any(|it| it["name"] == "claude-code"));
    assert_eq!(me.pid(), node);
}
