use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use crate::harness::*;

#[test]
fn work_is_claimed_stepped_given_back_and_done() {
    for laptop in [Vessel::founded("laptop"), Vessel::running("laptop")] {
        let claim = laptop.json("cell claim Issue-42 --goal login --as codex");
        assert_eq!(
            [&claim["held"], &claim["generation"], &claim["holder"]["name"]],
            [&json!(true), &json!(1), &json!("codex")]
        );
        assert_eq!(claim["holder"]["cell"], laptop.json("cell whoami --as codex")["cell"]);
        let rival = laptop
            .run("cell claim issue-42 --json")
            .fails(3, "Issue-42 is held by codex on laptop")
            .json();
        assert_eq!((&rival["held"], &rival["holder"]), (&json!(false), &claim["holder"]));
        laptop.run("cell claim issue-42 --as codex").fails(3, "is held by");
        laptop.run("cell progress issue-42 mine").fails(3, "is held by");
        laptop.run("cell release other").fails(3, "nobody holds other");

        laptop.run("cell progress issue-42 halfway --delivered --as codex").ok();
        assert!(laptop.run("cell board").ok().contains("login → halfway"));
        laptop.run("cell handoff issue-42 --reason stuck --as codex").ok();
        assert_eq!(laptop.json("cell board")["claims"], json!([]));
        assert_eq!(laptop.json("cell board --all")["claims"][0]["state"], "handed-off");

        let first = laptop.json("cell claim issue-42 --session s");
        assert_eq!(laptop.json("cell claim issue-42 --session s"), first);
        Ran::of(
            laptop
                .command("cell release issue-42 --evidence merged")
                .env("CREATURA_SESSION", "s")
                .env("CREATURA_CELL", ""),
            "",
        )
        .ok();
        laptop.run("cell claim issue-42").fails(3, "--again");
        assert_eq!(laptop.json("cell claim issue-42 --again --lease 1ms")["generation"], 3);
        until("the lease runs out", || laptop.json("cell board")["claims"][0]["state"] == "open");

        let kinds: Vec<_> =
            laptop.entries("--key ISSUE-42").iter().map(|it| it["kind"].clone()).collect();
        assert_eq!(kinds, ["claim", "progress", "handoff", "claim", "release", "claim"]);
        assert_eq!(laptop.entries("--cell codex@laptop --kind claim").len(), 1);
        assert_eq!(
            laptop
                .entries(&format!("--cell {}", &claim["holder"]["cell"].as_str().unwrap()[..9]))
                .len(),
            3
        );
        laptop.run("cell ledger --cell nobody").fails(1, "no cell `nobody`");
    }
}

#[test]
fn the_board_and_the_ledger_can_be_followed() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    laptop.run("cell warn k --evidence before").ok();
    let mut board = Started::of(&mut desk.command("cell board --watch --json"));
    let mut path = Started::of(&mut desk.command("cell ledger --follow --json --key k"));
    until("both have begun", || !board.so_far().out.is_empty() && !path.so_far().out.is_empty());
    laptop.run("cell claim k --lease 1s").ok();
    laptop.run("cell claim other").ok();
    until("the board shows the lease run out", || board.so_far().out.contains(r#""open""#));
    laptop.run("cell release k").ok();
    until("the release is printed", || path.so_far().out.contains("release"));
    assert_eq!(path.so_far().out, desk.run("cell ledger --json --key k").ok());

    let (_, closed) = std::io::pipe().unwrap();
    let mut quiet = desk.command("cell ledger --follow --key none").stdout(closed).spawn().unwrap();
    until("it sees that nobody reads", || quiet.try_wait().unwrap().is_some());
}

#[test]
fn bad_arguments_write_nothing() {
    let laptop = Vessel::founded("laptop");
    Ran::of(laptop.command("cell claim").arg(" "), "").fails(2, "the key is empty");
    laptop.run(&format!("cell claim {}", "k".repeat(257))).fails(2, "the limit is 256");
    laptop.run("cell claim k --lease soon").fails(2, "such as 90s");
    laptop
        .run(&format!("cell warn s --evidence {}", "e".repeat(66_000)))
        .fails(1, "the limit is 65536");
    laptop.run("cell progress k --delivred").fails(2, "no such flag");
    laptop.run("board").fails(2, "`creatura cell board`");
    let key = laptop.home.join("owner.key");
    laptop.run(&format!("cell export --out {}", key.display())).fails(1, "part of this home");
    assert_eq!(laptop.status()["entries"], 1);
    assert_eq!(laptop.json("cell claim brief --lease 5M")["lease_ms"], 300_000);
    Ran::of(laptop.command("cell claim k").args(["--goal", "--force is broken"]), "").ok();
    Ran::of(laptop.command("cell progress k").args(["--delivered", "- a bullet"]), "").ok();
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let laptop = Vessel::founded("laptop");
    let nasty = "a\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}z";
    let mut printed = Vec::new();
    for (line, flag) in [
        ("cell claim", "--goal"),
        ("cell claim", "--goal"),
        ("cell progress", "--"),
        ("cell warn", "--evidence"),
    ] {
        let ran = Ran::of(laptop.command(line).args([nasty, flag, nasty]), "");
        printed.extend([ran.out, ran.err]);
    }
    printed.push(laptop.write(json!({ "kind": "heartbeat", nasty: 1 }).to_string()).err);
    printed.extend(
        ["cell board", "cell ledger", "cell board --json", "cell ledger --json"]
            .map(|line| laptop.run(line).ok()),
    );
    for text in printed {
        assert!(
            !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{text:?}"
        );
    }
    assert_eq!(laptop.run("cell ledger").ok().lines().count(), 4);
    assert_eq!(laptop.entries("--kind warning")[0]["payload"]["evidence"], nasty);
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_exit_code() {
    let laptop = Vessel::founded("laptop");
    laptop.write(warnings("w", 1500)).ok();
    for line in ["cell ledger", "cell ledger --json", "cell export --out -"] {
        let mut child =
            laptop.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut head = child.stdout.take().unwrap();
        head.read_exact(&mut [0; 10]).unwrap();
        // A reader that dawdles holds nobody up.
        laptop.run("cell heartbeat").ok();
        drop(head);
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{line}");
    }
    laptop.run("cell claim k").ok();
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(
        laptop
            .command("cell claim k --json")
            .stdout(closed)
            .stderr(Stdio::null())
            .status()
            .unwrap()
            .code(),
        Some(3)
    );
}

#[test]
fn a_key_that_begins_as_a_crews_ask_does_has_its_own_history() {
    let laptop = Vessel::founded("laptop");
    laptop.run("cell claim ask:review").ok();
    assert_eq!(laptop.entries("--key ask:review").len(), 1);
}
