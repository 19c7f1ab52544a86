//! Two homes and a hub's data in store format 2, as commit `967d6a2` left them, with that release's
//! own printouts of the ledger and the board.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::*;
use crate::relay::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn home(name: &str) -> Vessel {
    let vessel = Vessel::copy_of(&fixture(name));
    Ran::of(Command::new("chmod").args(["-R", "go="]).arg(&vessel.home), "").ok();
    vessel
}

fn hub() -> Hub {
    let folder = tempfile::tempdir().unwrap();
    for (from, to) in [("hub", "data"), ("hub.key", "hub.key"), ("owner.pub", "owner.pub")] {
        Ran::of(Command::new("cp").arg("-R").args([fixture(from), folder.path().join(to)]), "")
            .ok();
    }
    Ran::of(Command::new("chmod").args(["-R", "go="]).arg(folder.path()), "").ok();
    Hub::in_folder(folder, "")
}

#[test]
fn a_home_opens_with_every_entry_and_the_same_board() {
    let board: Value = serde_json::from_str(&text("board.json")).unwrap();
    for vessel in ["laptop", "desk"].map(home) {
        assert_eq!(vessel.ledger(), text("ledger.jsonl"));
        assert_eq!(vessel.json("cell verify")["bad"], 0);
        for then in board["claims"].as_array().unwrap() {
            let row = vessel.row(then["key"].as_str().unwrap());
            for field in ["claim", "holder", "generation", "confirmed", "evidence", "reason"] {
                assert_eq!(row[field], then[field], "{field} of {then}");
            }
        }
        assert_eq!(vessel.json("cell offers")["offers"][0]["key"], "queued");
        assert_eq!(vessel.keys("ready"), ["queued"]);
    }
}

#[test]
fn a_fleet_goes_on_through_its_hub_once_the_owner_has_upgraded() {
    let (hub, laptop, desk) = (hub(), home("laptop"), home("desk"));
    desk.run("cell claim new").fails(4, "has not been upgraded");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    desk.run(&format!("cell sync --yes --hub {}", hub.url)).ok();
    assert_eq!(desk.json("cell claim new")["confirmed"], true);
    laptop.run("cell claim held").fails(3, "held by codex on desk");
    laptop.run("cell claim shipped").fails(3, "is done");
    assert_eq!(laptop.json("cell claim by-lost")["generation"], 2);
    assert_eq!(laptop.json("witnesses")["number"], 1);

    let artifact = &desk.entries("--kind file")[0]["payload"]["artifact"];
    desk.run(&format!("cell fetch {} --out got", artifact.as_str().unwrap())).ok();
    assert_eq!(desk.read("got"), "sealed\n");
}

#[test]
fn text_from_before_encryption_is_erased_unless_a_verdict_rests_on_it() {
    let (hub, laptop, desk) = (hub(), home("laptop"), home("desk"));
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let kept = laptop.run("cell redact --key held --yes --json").fails(1, "They stay").json();
    assert_eq!((kept["kept"].as_array().unwrap().len(), &kept["redacted"][0]), (2, &Value::Null));
    laptop.run("cell redact --key queued --yes").fails(1, "title stays");
    laptop.run("cell redact --key w17 --yes").ok();
    desk.run(&format!("cell sync --yes --hub {}", hub.url)).ok();
    for folder in [&laptop.home, &desk.home, &hub.file("data")] {
        let found = |it| Ran::of(Command::new("grep").args(["-rlF", it]).arg(folder), "").out;
        assert_eq!((found("\"w17\""), found("\"w18\"").is_empty()), (String::new(), false));
    }
    assert_eq!((desk.ledger(), &desk.json("cell verify")["bad"]), (laptop.ledger(), &0.into()));
    assert_eq!(desk.row("held")["goal"], "still at it");
}

#[test]
fn the_hubs_data_and_the_export_each_hold_the_whole_ledger() {
    let hub = hub();
    for line in [
        format!("cell sync --yes --hub {}", hub.url),
        format!("cell import {}", fixture("export.jsonl").display()),
    ] {
        let desk = home("desk");
        fs::remove_dir_all(desk.store()).unwrap();
        desk.run("cell verify --repair");
        desk.run(&line).ok();
        assert_eq!(desk.ledger(), text("ledger.jsonl"));
    }
}

#[test]
fn a_request_of_that_release_is_told_to_upgrade() {
    let hub = hub();
    let headers = ["Endorsement", "Time", "Signature"].map(|it| format!("X-Creatura-{it}: 1\r\n"));
    let head = format!("POST /v1/sync HTTP/1.1\r\nhost: hub\r\n{}", headers.concat());
    assert!(Message { head, body: Vec::new() }.send(&hub.url).unwrap().head.contains(" 426 "));

    let older = Proxy::before(&hub, |mut answer| {
        answer.body[0] = 1;
        Some(answer)
    });
    home("desk").run(&format!("cell sync --yes --hub {}", older.url)).fails(1, "upgrade");
}

#[test]
fn an_upgrade_that_is_killed_at_any_point_goes_on_from_there() {
    let finished = home("laptop");
    finished.run("cell board").ok();
    let (log, mark) =
        (fs::read(finished.store().join("log")).unwrap(), finished.store().join("mark"));
    assert!(!finished.store().join("db").exists());
    // Half written; whole, with none of the old files removed yet; and with some of them removed.
    for (name, length, removed) in
        [("log.new", log.len() / 2, 0), ("log", log.len(), 0), ("log", log.len(), 2)]
    {
        let laptop = home("laptop");
        fs::write(laptop.store().join(name), &log[..length]).unwrap();
        fs::copy(&mark, laptop.store().join("mark")).unwrap();
        ["db", "conf"][..removed]
            .iter()
            .for_each(|it| fs::remove_file(laptop.store().join(it)).unwrap());
        assert_eq!(laptop.ledger(), text("ledger.jsonl"));
        assert!(
            ["db", "writes", "spare", "log.new"].iter().all(|it| !laptop.store().join(it).exists())
        );
    }
}

#[test]
fn an_upgrade_on_a_full_disk_waits_for_room_and_loses_nothing() {
    if !in_namespaces("-rm") {
        return;
    }
    let (old, laptop) = (home("laptop"), Vessel::empty("laptop"));
    fs::create_dir(&laptop.home).unwrap();
    let mount = ["-t", "tmpfs", "-o", "size=2m,mode=700", "small"];
    Ran::of(Command::new("mount").args(mount).arg(&laptop.home), "").ok();
    Ran::of(Command::new("cp").arg("-a").args([old.home.join("."), laptop.home.clone()]), "").ok();
    let filler = laptop.home.join("filler");
    assert!(fs::write(&filler, vec![1; 3 << 20]).is_err());
    // Room comes a page at a time, so the upgrade fails at each of its writes.
    let (file, mut refusals) = (fs::File::options().write(true).open(&filler).unwrap(), 0);
    while let Some(ran) = Some(laptop.run("cell board")).filter(|ran| ran.code != Some(0)) {
        ran.fails(1, "the disk is full");
        file.set_len(file.metadata().unwrap().len() - 4096).unwrap();
        refusals += 1;
    }
    assert!(refusals > 2);
    assert_eq!(laptop.ledger(), text("ledger.jsonl"));
    drop(file);
    Ran::of(Command::new("umount").arg(&laptop.home), "").ok();
}

#[test]
fn a_damaged_store_of_that_release_is_repaired_from_its_own_files() {
    let laptop = home("laptop");
    fs::write(laptop.store().join("writes"), 9999u64.to_be_bytes()).unwrap();
    laptop.run("cell board").fails(1, "writes are gone");
    laptop.run("cell verify --repair");
    assert_eq!(laptop.ledger(), text("ledger.jsonl"));
}
