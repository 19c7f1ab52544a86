//! The backlog.

pub(crate) mod agents;
mod moving;

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

impl Vessel {
    /// The keys that a listing gives.
    #[track_caller]
    pub(crate) fn keys(&self, line: &str) -> Vec<String> {
        let listed = self.json(&format!("task {line}"));
        listed["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["key"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    fn task(&self, key: &str) -> Value {
        self.json(&format!("task show {key}"))
    }

    #[track_caller]
    fn add(&self, lines: &[&str]) {
        lines.iter().for_each(|line| _ = self.run(&format!("task add title --key {line}")).ok());
    }
}

#[test]
fn a_task_is_added_found_edited_taken_closed_and_reopened() {
    let me = Vessel::founded("me");
    let made = Ran::of(
        &mut me.command("--json task add Sweep --body - -p P3 -l chore,Hall"),
        "\u{feff}one\r\ntwo\r\n",
    )
    .json();
    assert_eq!(
        [&made["title"], &made["state"], &made["body"], &made["labels"]],
        [&json!("Sweep"), &json!("ready"), &json!("one\ntwo"), &json!(["Hall", "chore"])]
    );
    let sweep = made["key"].as_str().unwrap();
    me.add(&[
        "dates -p 1",
        "importer --after dates",
        "later --defer 2d",
        "release --after importer",
        "notes --parent release",
    ]);
    assert_eq!(me.keys("ready"), ["dates", sweep]);
    for (filter, expected) in [
        ("--state blocked", &["importer", "release", "notes"][..]),
        ("--state deferred,ready -p 1,2", &["dates", "later"]),
        ("--label hall", &[sweep]),
        ("--text TWO", &[sweep]),
        ("--holder me", &[]),
        ("-n 1", &["dates"]),
    ] {
        assert_eq!(me.keys(&format!("list {filter}")), expected, "{filter}");
    }
    assert_eq!(me.task("notes")["why"], json!(["is part of release, and that waits for importer"]));
    me.run("task edit dates --after notes").fails(1, "dates → notes → release → importer → dates");
    me.run("task edit dates").fails(2, "nothing was given");
    me.run("task add x --defer soonish").fails(2, "is no time");
    me.run("task next importer").fails(3, "waits for dates");
    assert_eq!(me.json("task edit later --clear defer --title Now")["state"], "ready");

    assert_eq!(me.json("task next --as codex")["task"]["key"], "dates");
    assert_eq!(me.keys("list --holder codex@me"), ["dates"]);
    me.run("task close dates").fails(3, "held by codex on me");
    assert_eq!(me.json("task close dates --as codex --evidence PR-57")["state"], "done");
    me.run("task close dates").fails(3, "dates is done");
    me.run("cell claim dates").fails(3, "dates is done");
    assert_eq!(me.task("importer")["blockers"][0]["result"]["evidence"], "PR-57");
    me.run("task cancel importer --reason moot").ok();
    assert_eq!(
        me.task("release")["why"],
        json!(["has 1 open part", "waits for importer, which was cancelled"])
    );
    me.run("task wait notes").fails(3, "which was cancelled");
    me.run("task wait later --timeout 50ms").fails(124, "later is ready");
    assert_eq!(me.keys("list --all")[4..], ["importer", "dates"]);
    assert_eq!(me.json("task reopen importer")["state"], "ready");
    let log = me.run("task log importer").ok();
    assert!(
        ["added; title: title; after: dates", "Cancelled: moot", "not cancelled"]
            .iter()
            .all(|it| log.contains(it)),
        "{log}"
    );

    let graph = me.run("task graph release").ok();
    assert_eq!(
        graph,
        "dates (done)  title\nimporter (ready)  title  ← dates\nrelease (blocked)  title  ← importer\n│ notes (blocked)  title\n"
    );
    assert_eq!(
        me.json("task graph")["links"],
        json!([{ "from": "release", "kind": "after", "to": "importer" }, { "from": "notes", "kind": "parent", "to": "release" }])
    );
}

#[test]
fn a_tasks_text_stays_text_in_a_terminal_and_in_a_graph() {
    let me = Vessel::founded("me");
    let text = "\u{1b}[2J\"]; t9 <b>\u{202e}\nnext";
    Ran::of(me.command("task add --key k --label").args([text, text, "--body", text]), "").ok();
    Ran::of(me.command("task comment k").arg(text), "").ok();
    for line in [
        "task list",
        "task show k",
        "task log k",
        "task graph",
        "cell board",
        "task export",
        "task next",
    ] {
        assert!(!me.run(line).ok().contains(['\u{1b}', '\u{202e}']), "{line}");
    }
    assert!(me.run("task graph --format dot").ok().contains(r#"[2J\"]; t9"#));
    assert!(me.run("task graph --format mermaid").ok().contains("#34;#93;#59; t9 #60;b#62;"));
}

#[test]
fn the_board_ends_with_what_waits() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.add(&["flaky --max-attempts 1", "unclear", "next", "last --after next"]);
    Ran::of(&mut laptop.script("task next flaky", "exit 7"), "").fails(7, "");
    Ran::of(
        &mut laptop.script("task next unclear", "$C cell handoff unclear --review --reason which?"),
        "",
    )
    .ok();
    desk.add(&["idea"]);
    converge(&[&laptop, &desk]);
    let expected = "Nothing is held now (--all shows finished work).\n\nReady (1):\n  next  title\n\
        Blocked (1):\n  last  title; waits for next\n\
        Set aside (1):\n  flaky  title; has failed 1 of 1 attempts, the last with: exit status 7\n\
        Waiting for a person (2):\n  unclear  title; needs a person: which?\n  idea  title; is proposed by shell on desk\n";
    assert_eq!(desk.run("cell board").ok(), expected);
    assert_eq!(desk.json("cell board")["tasks"]["review"], 1);
}

#[test]
fn only_the_owner_and_those_it_allows_put_work_before_workers() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    assert!(desk.run("task add idea --key idea").ok().contains("No worker gets it"));
    desk.run("task accept idea").fails(1, "only the owner");
    desk.run("task allow desk").fails(1, "only the owner");
    desk.run("task next").fails(3, "nothing to take");
    desk.run("task next idea").fails(3, "is proposed");
    converge(&[&laptop, &desk]);
    let seen = laptop.task("idea")["proposal"]["id"].as_str().unwrap().to_owned();
    desk.run("task edit idea --body more").ok();
    converge(&[&laptop, &desk]);
    laptop.run(&format!("task accept idea --seen {seen}")).fails(1, "no longer the one");
    assert!(laptop.run("task accept --all").ok().contains("  title: idea\n  body: more\n"));

    laptop.run("task allow desk").ok();
    converge(&[&laptop, &desk]);
    assert_eq!(desk.json("task add x --key allowed")["state"], "ready");
    laptop.run("task allow --off desk").ok();
    converge(&[&laptop, &desk]);
    desk.add(&["no-more"]);
    let server = Vessel::empty("server");
    server
        .run(&format!("cell join {} --name server", laptop.run("cell invite --local --tasks").ok()))
        .ok();
    server.add(&["invited"]);
    server.run("cell sync").ok();
    converge(&[&laptop, &desk]);
    assert_eq!(laptop.keys("ready"), ["idea", "allowed", "invited"]);
    assert_eq!(desk.json("task allow")["allowed"][1]["name"], "server");
}

#[test]
fn a_command_gets_its_task_and_what_earlier_holders_did_and_can_only_propose() {
    let me = Vessel::running("me");
    let git = "git init -q -b fix . && git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m first && git rev-parse HEAD";
    let commit = Ran::of(Command::new("sh").args(["-c", git]).current_dir(me.file("")), "").ok();
    me.add(&["job --body details --path src"]);
    Ran::of(&mut me.script("task next", "$C cell progress job half; exit 1"), "").fails(1, "");
    me.run("task comment job careful").ok();
    me.add(&["other"]);
    let script = "cp $CREATURA_TASK got; echo $CREATURA_TASK > path; $C task add x --key found; \
        env -i HOME=$HOME CREATURA_HOME=$CREATURA_HOME $C task add x --key hidden; ! $C task accept found && ! $C cell offer x";
    Ran::of(&mut me.script("cell take job", script), "").ok();
    let got: Value = serde_json::from_str(&me.read("got")).unwrap();
    assert_eq!(
        [&got["body"], &got["comments"][0]["text"], &got["steps"][0]["payload"]["text"]],
        ["details", "careful", "half"]
    );
    let earlier = &got["attempts"][0];
    assert_eq!(
        [&earlier["reason"], &earlier["branch"], &earlier["commit"]],
        ["exit status 1", "fix", commit.trim()]
    );
    assert_eq!(
        (&me.row("job")["commit"], &me.row("job")["paths"]),
        (&json!(commit.trim()), &json!(["src/**"]))
    );
    assert!(!std::path::Path::new(me.read("path").trim()).exists());
    assert_eq!(me.keys("list --state proposed"), ["found", "hidden"]);
    assert_eq!(me.json("task close other")["claim"]["branch"], "fix");
}

#[test]
fn three_vessels_drain_a_graph_in_order_and_each_task_once() {
    let vessels = fleet(["laptop", "desk", "server"]);
    let blockers =
        |number: usize| [number / 2, number * 2 / 3].into_iter().filter(move |it| *it < number);
    for number in 0..40 {
        vessels[0].add(&[&format!(
            "t{number}{}",
            String::from_iter(blockers(number).map(|it| format!(" --after t{it}")))
        )]);
    }
    converge(&vessels.each_ref());
    let waiting = Started::of(&mut vessels[2].command("task wait t39 t20"));
    let script = format!("echo $CREATURA_KEY >> {}", vessels[0].file("log"));
    let workers = Vec::from_iter(
        vessels
            .iter()
            .chain(&vessels)
            .map(|it| Started::of(&mut it.script("task next --loop --until-empty", &script))),
    );
    workers.into_iter().chain([waiting]).for_each(|it| _ = it.ended().ok());
    let log = vessels[0].read("log");
    let place = |number: usize| log.lines().position(|it| it == format!("t{number}")).unwrap();
    assert_eq!(log.lines().count(), 40);
    assert!((0..40).all(|number| blockers(number).all(|it| place(it) < place(number))), "{log}");
}

#[test]
fn a_worker_that_is_to_stop_when_none_are_left_waits_for_a_blocker_that_is_held() {
    let me = Vessel::running("me");
    me.add(&["first", "second --after first"]);
    me.run("task next").ok();
    let mut worker =
        Started::of(&mut me.script("task next --loop --until-empty", "echo $CREATURA_KEY"));
    until("it waits", || worker.so_far().err.contains("until a task that is held"));
    me.run("task close first").ok();
    assert_eq!(worker.ended().ok(), "second\n");
}

#[test]
fn machines_that_edit_apart_end_with_the_same_tasks_and_are_shown_their_circle() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.run("task allow desk").ok();
    laptop.add(&["a", "b"]);
    converge(&[&laptop, &desk]);
    [&laptop, &desk].iter().for_each(|it| _ = it.run("down").ok());
    for (vessel, link) in [(&laptop, "a --after b"), (&desk, "b --after a")] {
        assert!(
            vessel.run(&format!("task edit {link}")).err.contains("No other machine has heard")
        );
        vessel.run(&format!("task add {0} --key both --label {0}", vessel.name)).ok();
    }
    laptop.up("");
    desk.run("cell sync").ok();
    assert_eq!(laptop.json("task list"), desk.json("task list"));
    assert_eq!(desk.task("both")["labels"], json!(["desk", "laptop"]));
    assert!(desk.run("task log both").ok().contains("its title lost to an edit"));
    assert_eq!(desk.json("task ready")["circles"], json!([["a", "b"]]));
    assert!(desk.run("doctor").fails(1, "").out.contains("a → b → a"));
}

#[test]
#[cfg(target_os = "linux")]
fn one_guard_serves_jobs_until_one_leaves_a_process_which_no_later_failure_ends() {
    let me = Vessel::running("me");
    me.add(&["a", "b", "daemon", "fails --max-attempts 1", "last"]);
    let script = r#"echo $PPID >> guards
        case $CREATURA_KEY in
        daemon) sleep 60 <&- >&- 2>&- & echo $! > daemon;;
        fails) exit 1;;
        esac"#;
    Ran::of(&mut me.script("task next --loop --until-empty", script), "");
    let (guards, daemon) = (me.read("guards"), me.read("daemon").trim().parse().unwrap());
    let lives = creatura_actors::machine::process(daemon).is_some();
    lives.then(|| signal(daemon, rustix::process::Signal::KILL));
    let guards = Vec::from_iter(guards.lines());
    assert_eq!(Vec::from_iter(guards.chunk_by(|a, b| a == b).map(<[_]>::len)), [3, 1, 1]);
    assert!(lives);
}
