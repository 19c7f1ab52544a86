use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_damaged_store_is_reported_kept_and_refetched() {
    let harms: [fn(&Path); 4] = [
        |store| fs::remove_dir_all(store).unwrap(),
        |store| fs::write(store.join("db"), b"").unwrap(),
        |store| fs::write(store.join("db"), vec![0x5a; 1 << 20]).unwrap(),
        |store| {
            let mut bytes = fs::read(store.join("db")).unwrap();
            let marks = Vec::from_iter(
                (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"precious-77")),
            );
            marks.into_iter().for_each(|at| bytes[at] = b'X');
            fs::write(store.join("db"), bytes).unwrap();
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
            repaired["kept"].as_str().is_some_and(|kept| Path::new(kept).join("db").exists()),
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
        fs::write(laptop.store().join("db"), b"").unwrap();
        laptop.run("cell board").fails(1, "is damaged");
        assert_eq!(laptop.json("cell verify --repair")["saved"], 301);
        assert_eq!(laptop.ledger(), before);
    }
}

#[test]
fn damage_to_an_index_is_found_and_stops_a_node_that_meets_it() {
    let sound = Vessel::founded("laptop");
    // In two writes, so that the indexes are not bundled, and lie on many pages.
    for kind in ["claim", "release"] {
        let line = |n| format!("{}\n", json!({ "kind": kind, "key": format!("k{n}") }));
        sound.write(String::from_iter((0..400).map(line))).ok();
    }
    let later = json!({ "kind": "x-later", "text": "x".repeat(2000) });
    sound.write(format!("{later}\n").repeat(500)).ok();
    let board = sound.json("cell board --all");
    let cell = board["claims"][0]["holder"]["cell"].as_str().unwrap();
    let cell: creatura_ledger::Digest = cell.parse().unwrap();
    let harmed = |n| {
        let copy = Vessel::copy_of(&sound.home);
        // A claim's rows have this hash before its cell, and no entry does.
        let hash = creatura_ledger::Digest::of("creatura work key", &[format!("k{n}").as_bytes()]);
        let mark = [&hash.0[4..16], &cell.0[..4]].concat();
        let mut bytes = fs::read(copy.store().join("db")).unwrap();
        let is_it = |at: &usize| bytes[*at..].starts_with(&mark);
        Vec::from_iter((0..bytes.len()).filter(is_it)).into_iter().for_each(|at| bytes[at] ^= 1);
        fs::write(copy.store().join("db"), bytes).unwrap();
        copy.run("cell verify").fails(1, "is damaged");
        copy
    };
    // Where a page lies is up to sled, which meets those near its log's end as it opens.
    let laptop =
        (0..400).step_by(10).map(harmed).find(|it| it.run("up --detach").code == Some(0)).unwrap();
    laptop.run("cell board --all").fails(1, "is damaged");
    until("the node stops", || laptop.pid().is_none());
    laptop.run("cell verify --repair").ok();
    assert_eq!(laptop.json("cell board --all"), board);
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
            laptop.run("cell claim k").fails(1, "the disk is full");
            assert_eq!(laptop.entries("").len(), before);
        }
        fs::remove_file(&filler).unwrap();
        laptop.run("cell heartbeat").ok();
    }
    // And when it is the ledger that fills it.
    let before = laptop.status()["entries"].as_u64().unwrap();
    let written =
        laptop.write(warnings("flood", 30_000)).fails(1, "the disk is full").json()["written"]
            .clone();
    laptop.kill();
    let verified = laptop.json("cell verify");
    assert_eq!([&verified["entries"], &verified["bad"]], [before + written.as_u64().unwrap(), 0]);
    Ran::of(Command::new("umount").arg(&laptop.home), "").ok();
}
