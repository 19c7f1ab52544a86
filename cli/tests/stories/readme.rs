use std::process::Command;

use crate::harness::*;

/// A script stands in for the agent, and for the repository's tests. `deploy/tour` runs the other blocks too.
#[test]
fn the_readmes_commands_land_a_task_and_a_second_machine_sees_that() {
    let blocks = include_str!("../../../README.md")
        .split("```sh\n")
        .map(|it| it.split("```").next().unwrap());
    let stand_in = |line: &str| match line.split('#').next().unwrap() {
        line if line.contains("--agent") => {
            line.replace("--agent claude-code", "") + " -- sh -c 'touch $CREATURA_KEY'"
        }
        line if line.contains("revoke") => format!("{line} --yes"),
        line if line.contains("init") => {
            format!("{line}; printf '[checks]\\ntest = \"true\"' > creatura.toml")
        }
        line => line.to_owned(),
    };
    let lines = Vec::from_iter(blocks.skip(2).take(3).flat_map(str::lines).map(stand_in));

    let (mut first, mut second) = (Vessel::empty("first"), Vessel::empty("second"));
    let user = first.file("");
    (first.home, second.home) = (first.file(".creatura").into(), first.file(".creatura-2").into());
    let start = format!(
        "mkdir bin; ln -s {BINARY} bin/creatura; git config --global user.name me; git config --global user.email me
         git init -q --bare -b main remote; git clone -q remote clone; cd clone; git symbolic-ref HEAD refs/heads/main"
    );
    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .env("HOME", &user)
        .env("PATH", format!("{user}/bin:/usr/bin:/bin"))
        .current_dir(&user);
    let printed = Ran::of(shell.args(["-ec", &format!("{start}\n{}", lines.join("\n"))]), "").ok();
    assert!(printed.contains("a/dates b/dates"), "{printed}");
    assert!(printed.contains("dates is done (checked)"), "{printed}");
    let tasks = second.json("task list --state done")["tasks"].take();
    assert!(tasks.as_array().unwrap().iter().any(|it| it["key"] == "dates"), "{tasks}");
}
