use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_damaged_store_is_reported_kept_and_refetched() {
    let harms: [fn(&Path); 4] = [
        |store| fs::remove_dir_all(store).unwrap(),
        |store| fs::write(store.join("log"), b"").unwrap(),
        |store| fs::write(store.join("log"), vec![0x5a; 1 << 20]).unwrap(),
        |store| {
            let mut bytes = fs::read(store.join("log")).unwrap();
            let middle = bytes.windows(9).enumerate().filter(|(_, it)| it == b"creaturaE").nth(77);
            let payload = middle.unwrap().0 + 300;
            bytes[payload] ^= 1;
            fs::write(store.join("log"), bytes).unwrap();
        },
    ];
    // The owner has no ticket to fall back on: it must remember where the others are.
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_ticket("desk");
    desk.up("");
    desk.write(warnings("precious", 200)).ok();
    laptop.run("cell heartbeat").ok();
    converge(&[&laptop, &desk]);
    laptop.run("down").ok();
    for (index, harm) in harms.into_iter().enumerate() {
        harm(&laptop.store());
        for line in ["cell verify", "cell ledger"] {
            laptop.run(line).fails(1, "verify --repair");
        }
        if index < 3 {
            for line in ["status", "cell claim k", "up --detach"] {
                laptop.run(line).fails(1, "is damaged");
            }
        }
        let repaired = laptop.json("cell verify --repair");
        assert!(repaired["received"].as_u64().unwrap() > 0, "{repaired}");
        assert_eq!(
            repaired["kept"].as_str().is_some_and(|kept| Path::new(kept).join("log").exists()),
            index > 0
        );
        assert_eq!(laptop.ledger(), desk.ledger());
    }
    laptop.run("cell heartbeat").ok();
    assert_eq!(laptop.status()["forks"], 0);
}

#[test]
fn a_repair_with_nobody_to_ask_saves_what_is_on_disk() {
    let laptop = Vessel::founded("laptop");
    laptop.write(warnings("w", 300)).ok();
    let before = laptop.ledger();
    assert!(laptop.json("cell verify --repair")["kept"].is_null());
    // The second time shows that a repaired store is as well protected as the first.
    for _ in 0..2 {
        let mut bytes = fs::read(laptop.store().join("log")).unwrap();
        bytes[..40].fill(0);
        fs::write(laptop.store().join("log"), bytes).unwrap();
        laptop.run("cell board").fails(1, "is damaged");
        assert_eq!(laptop.json("cell verify --repair")["saved"], 301);
        assert_eq!(laptop.ledger(), before);
    }
}

#[test]
fn a_lost_or_damaged_index_is_mended_by_the_next_command_with_a_node_or_without() {
    let laptop = Vessel::founded("laptop");
    for kind in ["claim", "release"] {
        let line = |n| format!("{}\n", json!({ "kind": kind, "key": format!("k{n}") }));
        laptop.write(String::from_iter((0..400).map(line))).ok();
    }
    let (board, index) = (laptop.json("cell board --all"), laptop.store().join("index"));
    let scramble = |share: usize| {
        // This is met only in use.
        let file = index.join(if share.is_multiple_of(3) { "db" } else { "leaves" });
        let mut bytes = fs::read(&file).unwrap();
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap();
        bytes[used * share / 8..][..used / 16].fill(0x55);
        fs::write(file, bytes).unwrap();
    };
    for (harm, with_node) in (0..8).flat_map(|harm| [(harm, false), (harm, true)]) {
        laptop.run("cell board").ok();
        match harm {
            0 => fs::remove_dir_all(&index).unwrap(),
            share => scramble(share),
        }
        if with_node {
            laptop.up("");
        }
        assert_eq!(laptop.json("cell board --all"), board);
        assert_eq!(laptop.json("cell verify")["bad"], 0);
        laptop.run("down");
    }
    // It is still the witness that it was.
    assert_eq!(laptop.json("cell claim new")["confirmed"], true);
}

#[test]
fn a_full_disk_fails_the_write_and_loses_nothing() {
    if !in_namespaces("-rm") {
        return;
    }
    let laptop = Vessel::empty("laptop");
    fs::create_dir(&laptop.home).unwrap();
    Ran::of(
        Command::new("mount").args(["-t", "tmpfs", "-o", "size=12m", "small"]).arg(&laptop.home),
        "",
    )
    .ok();
    laptop.run("cell init").ok();
    let filler = laptop.home.join("filler");
    for with_node in [false, true] {
        if with_node {
            laptop.up("");
        }
        let before = laptop.entries("").len() + 100;
        laptop.write(warnings("before", 100)).ok();
        assert!(fs::write(&filler, vec![1; 13 << 20]).is_err());
        for _ in 0..2 {
            // More than fits in what is left of the log's last page.
            laptop.write(warnings("refused", 100)).fails(1, "the disk is full");
            assert_eq!(laptop.entries("").len(), before);
        }
        fs::remove_file(&filler).unwrap();
        laptop.run("cell heartbeat").ok();
    }
    // And when it is the ledger that fills it.
    let before = laptop.status()["entries"].as_u64().unwrap();
    let written =
        laptop.write(warnings("flood", 60_000)).fails(1, "the disk is full").json()["written"]
            .clone();
    laptop.kill();
    let verified = laptop.json("cell verify");
    assert_eq!([&verified["entries"], &verified["bad"]], [before + written.as_u64().unwrap(), 0]);
    Ran::of(Command::new("umount").arg(&laptop.home), "").ok();
}
