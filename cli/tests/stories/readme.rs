use std::process::{Command, Stdio};

use crate::harness::*;

/// The debug build stands in for the release build that `cargo run --release` would make.
#[test]
fn the_readmes_commands_end_with_two_nodes_showing_one_board() {
    let mut blocks = include_str!("../../../README.md")
        .split("```sh\n")
        .skip(1)
        .map(|it| it.split_once("```").unwrap().0);
    let (start, rest) = (blocks.next().unwrap(), blocks.next().unwrap());

    let (mut first, mut second) = (Vessel::empty("first"), Vessel::empty("second"));
    let (user, clone) = (first.file("user"), first.file("clone"));
    (first.home, second.home) =
        (format!("{user}/.creatura").into(), format!("{user}/.creatura-2").into());
    std::fs::create_dir_all(format!("{clone}/target/release")).unwrap();
    std::os::unix::fs::symlink(BINARY, format!("{clone}/target/release/creatura")).unwrap();
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell
            .env_clear()
            .envs([("HOME", &user[..]), ("PATH", "/usr/bin:/bin")])
            .current_dir(&clone)
            .args(["-ec", script]);
        shell
    };

    let start = start
        .lines()
        .next()
        .unwrap()
        .replace("cargo run --release --", "exec target/release/creatura");
    let mut node = shell(&start).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("the node serves", || first.run("status").out.contains("running, pid"));
    let printed = Ran::of(&mut shell(rest), "").ok();
    assert_eq!(printed.matches("fix the login bug\n").count(), 2, "{printed}");
    assert_eq!(first.json("cell board"), second.json("cell board"));
    assert!(first.pid().is_some() && second.pid().is_some());
    first.run("down").ok();
    assert!(node.wait().unwrap().success());
}
