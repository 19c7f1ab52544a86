//! `init`, what is tried before the first claim, and the demo.

use super::*;

#[test]
fn a_worker_that_could_not_do_a_task_claims_nothing_and_says_why() {
    let shop = Shop::new();
    shop.add("one");
    shop.program("codex", "echo cannot find node >&2; exit 1");
    shop.program("claude", r#"echo '{"loggedIn":false,"apiProvider":"firstParty"}'"#);
    shop.run("work").fails(2, "--agent claude-code");
    shop.run("work -- ./nothing").fails(127, "not found");
    shop.run("work ./agent").fails(2, "goes after `--`");
    shop.sh(
        "printf '#!/bin/sh\r\n' > ../crlf; echo '#!/bin/none' > ../odd; chmod +x ../crlf ../odd",
    );
    shop.run("work -- ../crlf").fails(127, "Windows line endings");
    shop.run("work -- ../odd").fails(127, "names /bin/none");
    shop.run("work --agent codex").fails(1, "does not start: cannot find node");
    shop.run("work --agent claude-code --detach").fails(1, "not logged in");
    shop.vessel.run("work -- /bin/sh").fails(1, "no git work tree");
    for (change, said) in [
        ("echo 'base = \"trunk\"' > creatura.toml", "origin has no branch trunk"),
        ("echo '[checks' > creatura.toml", "line 1"),
        (
            "printf '[checks]\\ntest = \"no-such-tool x\"' > creatura.toml; git commit -qam x; git push -q",
            "runs no-such-tool",
        ),
        (
            "git rm -q --cached creatura.toml; git commit -qm x; git push -q",
            "commit and push yours",
        ),
    ] {
        shop.sh(change);
        shop.run("work --until-empty -- true").fails(1, said);
    }
    assert!(shop.entries("--kind claim").is_empty());
}

#[test]
fn a_broken_agent_ends_its_worker_before_the_backlog_and_the_fleets_own_tasks_are_left() {
    let shop = Shop::new();
    ["fleets --global -p 0", "a", "b", "c", "d"].iter().for_each(|it| shop.add(it));
    shop.sh("echo >> creatura.toml");
    let ran = shop.run("work --until-empty --turns 1 -- sh lost.sh");
    for part in [
        "`task logs` ends with",
        "lost.sh",
        "differs from that of origin/main",
        "leaves the 1 that",
    ] {
        has(&ran.out, part);
    }
    ran.fails(1, "fails at every task");
    assert_eq!(
        ["fleets --global", "a", "d"].map(|it| shop.stands(it)),
        ["ready null 0", "ready null 1", "ready null 0"]
    );
    assert!(!shop.ledger().contains("lost.sh"));
}

#[test]
fn init_writes_the_checks_of_the_project_that_it_finds() {
    let shop = Shop::on(Vessel::founded("laptop"), RECIPE, "");
    shop.run("init").fails(1, "--yes");
    for (files, lines) in [
        (
            "touch Cargo.toml go.mod .env",
            &[
                "test = \"cargo test --workspace\"",
                "go-test = \"go test ./...\"",
                "copy = [\".env\"]",
            ][..],
        ),
        (
            r#"echo '{"scripts":{"test":"jest","lint":"x"},"dependencies":{}}' > package.json; touch package-lock.json"#,
            &["setup = \"npm ci\"", "test = \"npm test\"", "lint = \"npm run lint\""],
        ),
        ("touch tests/test_a.py", &["test = \"python3 -m pytest\""]),
        ("true", &["# test = \"./run-tests\""]),
        (
            "printf 'X := 1\\nall check:\\n\\ttrue\\n' > Makefile",
            &["base = \"main\"", "check = \"make check\""],
        ),
    ] {
        shop.sh(&format!("git clean -qfd; {files}; cd tests; $C init --yes"));
        lines.iter().for_each(|line| has(shop.read("shop/creatura.toml"), &format!("\n{line}\n")));
    }
    shop.program("make", "true");
    shop.sh("git add -A; git commit -qm init; git push -q");
    shop.add("one");
    shop.drain("--land", HONEST);
    assert_eq!(shop.task("one")["claim"]["checks"][0]["name"], "check");
}

#[test]
fn the_demo_proves_five_tasks_through_a_lie_and_a_kill_and_leaves_nothing() {
    let user = Vessel::empty("user");
    let mut demo = user.command("demo");
    let printed = Ran::of(demo.env("PATH", "/usr/bin:/bin").env("TMPDIR", user.file("")), "").ok();
    for part in [
        "sum: the agent said done, but nothing has changed",
        "discount: the agent said done, but `test` fails",
        "killed with -9",
        ", then ",
        "5 commits landed",
    ] {
        has(&printed, part);
    }
    assert_eq!(
        (printed.matches("is done (proven)").count(), fs::read_dir(user.file("")).unwrap().count()),
        (5, 0)
    );
}

#[test]
fn a_check_that_the_base_lacks_and_a_number_that_means_a_task_are_remarked_on_at_once() {
    let shop = Shop::new();
    assert_eq!(shop.run("task add Title --key issue-7 --check test").fails(0, "").err, "");
    shop.run("task add Title --check tset").fails(0, "A worker would put it in review");
    shop.run("cell claim 7").fails(0, "there is a task issue-7");
}
