//! Input as people give it, and messages that are true.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

fn shell(me: &Vessel, script: &str) -> Ran {
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", "/usr/bin:/bin").env("C", BINARY).env("CREATURA_HOME", &me.home);
    Ran::of(shell.current_dir(me.file("")).args(["-c", script]), "")
}

#[test]
fn a_script_with_no_first_line_is_run_by_the_shell() {
    let me = Vessel::founded("me");
    let script = r#"echo 'echo "ran $1 $CREATURA_KEY"; touch live' > job; chmod +x job"#;
    assert_eq!(shell(&me, &format!("{script}; $C cell run k -- ./job 'a b'")).ok(), "ran a b k\n");
    let contract = "goal = ['live']\n[facts.live]\nfile = 'live'\n[tools.job]\ncommand = ['./job']\ngrants = ['live']\n";
    std::fs::write(me.file("c.toml"), contract).unwrap();
    shell(&me, "rm live; $C agent run c.toml").ok();
}

#[test]
fn write_takes_any_whole_number_and_names_the_field_that_it_cannot() {
    let me = Vessel::founded("me");
    me.write(r#"{"kind":"claim","key":42,"lease_ms":600000.0,"stall_ms":6e4,"again":null,"goal":"cut \ud83d"}"#).ok();
    let row = me.row("42");
    assert_eq!(
        [&row["lease_ms"], &row["stall_ms"], &row["goal"]],
        [&json!(600_000), &json!(60_000), &json!("cut \u{fffd}")]
    );
    for (field, value) in [
        ("lease_ms", json!(0.5)),
        ("stall_ms", json!("10m")),
        ("again", json!("yes")),
        ("goal", json!([])),
    ] {
        me.write(json!({ "kind": "claim", "key": "k", field: value }).to_string())
            .fails(1, &format!("line 1: its `{field}` must be"));
    }
}

#[test]
fn a_scenario_that_tests_nothing_says_so() {
    let me = Vessel::empty("me");
    shell(&me, "echo '# nothing' > s.toml; $C chaos run --scenario s.toml").fails(1, "it is empty");
    shell(&me, "echo 'nodes = 2.0' > s.toml; $C chaos run --scenario s.toml --seeds 0")
        .fails(0, "has no [faults]");
}

#[test]
fn a_deleted_folder_is_named_as_the_cause_and_a_remedy_names_its_home() {
    let me = Vessel::founded("me");
    shell(&me, "mkdir d; cd d; rmdir ../d; $C cell run k -- true")
        .fails(1, "the current folder has been deleted");
    me.run("--home other cell board").fails(1, &format!("--home {}`)", me.file("other")));
}

#[test]
fn a_takeover_is_no_conflict_and_a_table_does_not_repeat_long_names() {
    let me = Vessel::running("me");
    let claim =
        "$C cell --as claude-code --session 5d1c0a42-7c0e-46e8-b906-6ee3bad924c0 claim issue-42";
    let clone =
        "git init -q .; git remote add origin https://git.example.com/acme-corporation/storefront";
    shell(
        &me,
        &format!(
            "{clone}; $C cell claim issue-42 --stall 1ms; {claim} --wait --goal 'fix the login bug'"
        ),
    )
    .ok();
    let board = me.run("cell board").ok();
    let lines = Vec::from_iter(board.lines());
    assert_eq!(lines[0], "In git.example.com/acme-corporation/storefront:");
    assert!(lines[2].starts_with("issue-42  held   claude-code on me (…d924c0)"), "{board}");
    assert_eq!(lines[3..], ["issue-42 was taken over from shell on me."]);
    assert!(lines.iter().all(|line| line.chars().count() <= 80), "{board}");
}

#[test]
fn a_file_is_fetched_by_its_name_and_no_remedy_names_a_machine_that_is_gone() {
    let [laptop, desk, lost] = fleet(["laptop", "desk", "lost"]);
    shell(&laptop, "echo old > notes.txt; $C cell share notes.txt; echo new > notes.txt; $C cell share notes.txt --to desk").ok();
    assert_eq!(laptop.run("cell fetch notes.txt --out -").ok(), "new\n");
    desk.run("cell fetch notes.txt").ok();
    assert_eq!(desk.read("notes.txt"), "new\n");
    desk.run("cell fetch notes.txt").fails(1, "is here already");
    assert!(!desk.ledger().contains("notes.txt"));

    shell(&lost, "echo x | tee .profile > last.txt; $C cell share .profile; $C cell share last.txt --to desk").ok();
    desk.run("cell fetch .profile").fails(1, "give --out");
    converge(&[&laptop, &desk, &lost]);
    lost.kill();
    laptop.run("cell revoke lost --reason stolen --yes").ok();
    converge(&[&laptop, &desk]);
    desk.run("cell fetch last.txt").fails(1, "no other machine that could have it is left");
}
