use std::process::Command;

use serde_json::json;

use crate::harness::*;

fn shell(vessel: &Vessel, script: &str) {
    let mut shell = Command::new("sh");
    shell
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir(vessel.file(""))
        .args(["-ec", script]);
    Ran::of(&mut shell, "").ok();
}

fn inside(vessel: &Vessel, folder: &str, line: &str) -> Ran {
    Ran::of(vessel.command(line).current_dir(vessel.file(folder)), "")
}

#[test]
fn keys_and_paths_belong_to_a_repository_however_it_was_cloned() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    shell(
        &laptop,
        "git init -q shop; mkdir -p shop/src/auth 'shop/app/[id]'; git -C shop remote add origin https://me:hunter2@example.org/acme/shop.git",
    );
    shell(
        &desk,
        "git init -q shop; git -C shop remote add origin git@example.org:acme/shop; git init -q blog; git -C blog -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m first; git -C blog worktree add -q ../draft",
    );

    inside(&laptop, "shop/src", "cell claim a --path src/auth --path app/[id] --path *.{md,txt}")
        .ok();
    assert_eq!(desk.row("a")["paths"], json!(["src/auth/**", r"app/\[id\]/**", "*.md", "*.txt"]));
    inside(&desk, "shop", "cell claim A").fails(3, "held by shell on laptop");
    inside(&desk, "shop", "cell claim b --path **/login.rs")
        .fails(3, "src/auth/** is reserved: a is held by shell on laptop");
    inside(&desk, "shop", "cell claim b --path src/author.rs").ok();
    inside(&desk, "shop", "cell claim a --global").ok();
    desk.run("cell claim a").fails(3, "held by shell on desk");
    inside(&desk, "blog", "cell claim a --path src").ok();
    inside(&desk, "draft", "cell claim c --path src/x.rs --as other").fails(3, "is reserved");
    assert_eq!(
        inside(&desk, "shop", "cell ledger --key a --kind claim --global").ok().lines().count(),
        1
    );

    let mut run = desk.script("cell run r", "cd ../blog && $C cell progress r elsewhere");
    Ran::of(run.current_dir(desk.file("shop")), "").ok();
    assert!(!desk.ledger().contains("hunter2"));

    shell(
        &desk,
        "git init -q aliased; git -C aliased remote add origin work:acme/shop; printf '#!/bin/sh\\necho hostname example.org' > ssh; chmod +x ssh",
    );
    let (mut aliased, path) = (desk.command("cell claim a"), desk.file("") + ":/usr/bin:/bin");
    Ran::of(aliased.current_dir(desk.file("aliased")).env("PATH", path), "").fails(3, "on laptop");

    let before = desk.entries("--kind claim").len();
    for (glob, why) in
        [("src/[a", "unmatched"), ("../x", "work tree's root"), ("/etc", "work tree's root")]
    {
        inside(&desk, "shop", &format!("cell claim z --path {glob}")).fails(2, why);
    }
    desk.run("cell claim z --path src").fails(1, "git work tree");
    assert_eq!(desk.entries("--kind claim").len(), before);
}
