//! What a hub, a revoked machine and a disk can give away.

use std::path::Path;
use std::process::Command;

use creatura_actors::Home;
use creatura_actors::node::open_board;
use creatura_board::WorkKey;
use creatura_ledger::store::{MemoryDisk, Store};
use creatura_ledger::sync::RawEntry;
use creatura_ledger::{Filter, Identity, OwnerKey, Timestamp, codec};

use crate::harness::*;
use crate::hooks::Agent;
use crate::relay::*;

const SECRET: &str = "hunter2-the-password";

fn files_under(path: &Path) -> Vec<std::path::PathBuf> {
    match std::fs::read_dir(path) {
        Ok(all) => all.flat_map(|it| files_under(&it.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
    }
}

fn has(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|it| it == part)
}

fn identity(vessel: &Vessel) -> Identity {
    Home::new(&vessel.home).unwrap().identity().unwrap()
}

/// The files in which the secret lies, as it is or in any entry that the owner's key opens.
fn hiding_places(folder: &Path, owner: &OwnerKey) -> Vec<std::path::PathBuf> {
    let hides = |path: &std::path::PathBuf| {
        let bytes = std::fs::read(path).unwrap_or_default();
        let starts = (3..bytes.len())
            .filter(|at| bytes[*at..].starts_with(b"creaturaE"))
            .flat_map(|at| [at - 1, at - 3]);
        let mut payloads =
            starts.filter_map(|at| codec::decode_start::<RawEntry>(&bytes[at..])?.read(owner));
        has(&bytes, SECRET.as_bytes()) || payloads.any(|it| has(&it, SECRET.as_bytes()))
    };
    files_under(folder).into_iter().filter(hides).collect()
}

#[test]
fn nothing_that_was_written_is_in_a_hubs_files_or_its_traffic() {
    let laptop = Vessel::founded("laptop");
    let git = "git init -q -b xyzzy-branch && git remote add origin git@example.org:xyzzy/repo";
    Ran::of(Command::new("sh").args(["-c", git]).current_dir(laptop.file("")), "").ok();
    let mut hub = Hub::for_fleet(&laptop, "");
    let proxy = Proxy::before(&hub, Some);
    laptop.run(&format!("cell add-hub --yes {}", proxy.url)).ok();
    laptop.up("--listen off");
    let (desk, token) =
        (laptop.by_ticket("desk"), laptop.json("cell invite --runner ci --tasks")["token"].take());
    std::fs::write(laptop.file("xyzzy-file"), "xyzzy").unwrap();
    for line in [
        "task add xyzzy-title --key xyzzy-task --body xyzzy-body --label xyzzy --path xyzzy/path",
        "task comment xyzzy-task xyzzy-comment",
        "cell decline xyzzy-task --reason xyzzy",
        "cell claim xyzzy-key --goal xyzzy-goal --path xyzzy/src",
        "cell progress xyzzy-key xyzzy-step",
        "cell heartbeat",
        "cell evict xyzzy-key --reason xyzzy-eviction",
        "cell claim xyzzy-key",
        "cell handoff xyzzy-key --reason xyzzy-reason",
        "cell warn xyzzy-subject --evidence xyzzy-evidence",
        "cell share xyzzy-file",
        "task allow desk",
        "task allow desk --off",
        "cell redact --key xyzzy-task --yes",
    ] {
        laptop.run(line).ok();
    }
    Ran::of(
        &mut laptop.script("cell run xyzzy-run", "$C cell release xyzzy-run --evidence xyzzy"),
        "",
    )
    .ok();
    laptop.write(r#"{"kind":"x-own","xyzzy":"xyzzy"}"#).ok();
    Agent::new(&laptop, "xyzzy-session", "--share-text").prompt("xyzzy-prompt");
    desk.run("cell claim xyzzy-void").ok();
    laptop.run("cell revoke desk --reason xyzzy-theft --keep-nothing --yes").ok();
    laptop.run("cell sync").ok();
    let runner = Vessel::empty("runner");
    let mut run = runner.script("cell run xyzzy-job", "true");
    Ran::of(run.env("CREATURA_RUNNER", token.as_str().unwrap()), "").ok();
    laptop.run("cell sync").ok();
    assert!(
        ["xyzzy-job", "xyzzy-goal", "xyzzy/repo", "xyzzy-prompt"]
            .iter()
            .all(|it| laptop.ledger().contains(it))
    );
    assert!(laptop.run("cell vessels --json").ok().contains("xyzzy-theft"));

    hub.kill();
    let traffic = proxy.take();
    assert!(traffic.iter().any(|(request, _)| request.head.contains("/v1/join")));
    let mut seen =
        Vec::from_iter(traffic.into_iter().map(|(it, _)| [it.head.as_bytes(), &it.body].concat()));
    seen.extend(files_under(&hub.file("")).iter().map(|it| std::fs::read(it).unwrap()));
    // Its index is compressed.
    let store =
        files_under(&hub.file("data")).into_iter().find(|it| it.ends_with("ledger/log")).unwrap();
    let ledger = creatura_ledger::Ledger::open(
        Store::open(store.parent().unwrap()).unwrap(),
        identity(&laptop).owner(),
    )
    .unwrap();
    let all = (std::ops::Bound::Unbounded, std::ops::Bound::Unbounded);
    seen.extend(
        ledger.tables.rows(all).map(|row| row.map(|(key, value)| [key, value].concat()).unwrap()),
    );
    // Nor can it try a guess at a key.
    let trails =
        ["xyzzy-key", "xyzzy-job", "xyzzy-void"].map(|it| it.parse::<WorkKey>().unwrap().trail());
    for part in trails.iter().map(|it| &it.as_ref()[1..]).chain([&b"xyzzy"[..]]) {
        assert!(!seen.iter().any(|bytes| has(bytes, part)), "{part:?}");
    }
}

#[test]
fn a_revoked_machine_with_the_hubs_disk_reads_nothing_that_was_written_since() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let (lost, desk) = (laptop.by_files("lost"), laptop.by_files("desk"));
    let token = laptop.json("cell invite --runner ci")["token"].take();
    desk.run("cell claim before").ok();
    laptop.run("cell revoke lost --reason stolen --yes").ok();
    let (later, runner) = (laptop.by_files("later"), Vessel::empty("runner"));
    for vessel in [&laptop, &desk, &later] {
        vessel.run(&format!("cell claim after-{}", vessel.name)).ok();
    }
    Ran::of(
        runner
            .command("cell warn after-runner --evidence e")
            .env("CREATURA_RUNNER", token.as_str().unwrap()),
        "",
    )
    .ok();
    lost.run("cell sync").fails(1, "stolen");

    let read_by = |vessel: &Vessel| {
        let mut board =
            open_board(MemoryDisk::default().open(), &identity(vessel), [0; 32]).unwrap();
        board.salvage(&files_under(&hub.file("data")), Timestamp::default()).unwrap();
        let lines = board.lines(&Filter::default(), None).unwrap().lines;
        let count = |part: &[u8]| {
            lines
                .iter()
                .filter(|it| ["claim", "warning"].contains(&&*it.kind) && has(&it.payload, part))
                .count()
        };
        (count(b"before"), count(b"after"))
    };
    assert_eq!([read_by(&lost), read_by(&later)], [(1, 0), (1, 4)]);
}

#[test]
fn a_redacted_secret_is_on_no_disk_and_an_old_export_does_not_bring_it_back() {
    let laptop = Vessel::running("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let (desk, off) = (laptop.by_files("desk"), laptop.by_files("off"));
    laptop.run(&format!("task add use-{SECRET} --key job --body {SECRET}")).ok();
    desk.run("cell sync").ok();
    for line in [
        "task next",
        "cell progress job SECRET",
        "task comment job SECRET",
        "cell warn ci --evidence SECRET",
        "cell warn other --evidence harmless",
        "cell sync",
    ] {
        desk.run(&line.replace("SECRET", SECRET)).ok();
    }
    for line in ["cell sync", "cell export --out old", "cell verify --repair"] {
        off.run(line).ok();
    }
    // A repair keeps the store that it has replaced.
    let home = Home::new(&off.home).unwrap();
    home.repair(&home.lock().unwrap()).unwrap().unwrap();
    let (owner, data) = (identity(&laptop).owner_key().unwrap().clone(), hub.file("data"));
    let places = [&laptop.home, &desk.home, &off.home, &data];
    laptop.run("cell sync").ok();
    laptop.run("task export --out tasks").ok();
    assert!(places.iter().all(|it| !hiding_places(it, &owner).is_empty()));

    desk.run("cell redact --key job --yes").fails(1, "only the owner");
    laptop.run("cell redact --key job").fails(1, SECRET).fails(1, "nothing was erased");
    laptop.run("cell redact zz --yes").fails(1, "no entry's id");
    let warning = laptop.entries("--kind warning")[0]["id"].as_str().unwrap()[..8].to_owned();
    assert_eq!(laptop.json("cell redact --key job --yes")["redacted"].as_array().unwrap().len(), 3);
    Ran::of(&mut laptop.command(&format!("cell redact {warning}")), "y\n").ok();
    for vessel in [&desk, &off] {
        vessel.run("cell sync").ok();
    }
    for vessel in [&laptop, &off] {
        vessel.run(&format!("cell import {}", off.file("old"))).ok();
    }
    assert_eq!(laptop.json("task import tasks")["unchanged"], 1);
    let later = laptop.by_files("later");
    later.run("cell sync").ok();
    for folder in places.into_iter().chain([&later.home]) {
        assert_eq!(hiding_places(folder, &owner), Vec::<std::path::PathBuf>::new());
    }
    for vessel in [&laptop, &desk, &off, &later] {
        assert_eq!(vessel.json("cell verify")["bad"], 0);
        let task = vessel.json("task show job");
        assert_eq!(
            [&task["title"], &task["state"], &task["claim"]["step"]],
            ["[redacted]", "held", "[redacted]"]
        );
        assert!(vessel.ledger().contains("harmless"));
    }
    desk.run("cell release job").ok();
}

#[test]
fn a_hub_is_told_nothing_until_its_key_is_agreed() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "");
    for line in ["add-hub", "sync --hub"] {
        for way in [&hub.address, &hub.url] {
            laptop.run(&format!("cell {line} {way}")).fails(1, &hub.key).fails(1, "--key or --yes");
        }
    }
    assert!(hub.get("/metrics").contains("requests_served_total 0\n"));
    laptop.up("");
    laptop.run(&format!("cell add-hub {}", hub.address)).fails(1, &hub.key);
    Ran::of(&mut laptop.command(&format!("cell add-hub {} {}", hub.address, hub.url)), "y\n").ok();
    laptop.run(&format!("cell sync --hub {}", hub.url)).ok();
}

#[test]
fn two_machines_that_listen_nowhere_form_a_fleet_by_a_ticket_through_their_hub() {
    for way in [|hub: &Hub| hub.address.clone(), |hub: &Hub| hub.url.clone()] {
        let (laptop, desk, late) =
            (Vessel::founded("laptop"), Vessel::empty("desk"), Vessel::empty("late"));
        let hub = Hub::for_fleet(&laptop, "");
        laptop.run(&format!("cell add-hub --yes {}", way(&hub))).ok();
        laptop.up("--listen off");
        laptop.run("task add shared --key k").ok();
        let ticket = laptop.run("cell invite").ok();
        desk.run(&format!("cell join {ticket} --name desk")).ok();
        assert_eq!(desk.json("task next")["goal"], "shared");
        late.run(&format!("cell join {ticket}")).fails(1, "already used");
    }
}

#[test]
fn a_runner_past_its_quota_writes_no_more_and_can_be_revoked() {
    let laptop = Vessel::founded("laptop");
    let hub = Hub::for_fleet(&laptop, "--entry-quota 50KB");
    laptop.run(&format!("cell add-hub --yes {}", hub.url)).ok();
    let token = laptop.json("cell invite --runner ci")["token"].take();
    let flood = || {
        let runner = Vessel::empty("runner");
        Ran::of(
            runner.command("cell write").env("CREATURA_RUNNER", token.as_str().unwrap()),
            warnings("flood", 200),
        )
    };
    flood();
    laptop.run("cell sync").ok();
    let count = laptop.status()["entries"].take();
    flood().fails(1, "--entry-quota");
    laptop.run("cell sync").ok();
    assert_eq!(laptop.status()["entries"], count);

    // Nor does the owner's own quota hold a ban back.
    laptop.write(warnings("own", 400)).ok();
    laptop.run("cell sync");
    laptop.run("cell warn more --evidence e").ok();
    laptop.run("cell sync").fails(1, "--entry-quota");
    laptop.run("cell revoke ci --reason stolen --yes");
    flood().fails(1, "revoked");
}

#[test]
fn a_key_or_a_backup_replaces_no_file_unasked() {
    let me = Vessel::founded("me");
    for command in ["cell owner-key", "cell owner-backup", "cell export", "task export"] {
        std::fs::write(me.file("kept"), "mine").unwrap();
        let run = |flags| Ran::of(&mut me.command(&format!("{command} --out kept {flags}")), "y\n");
        run("").fails(1, "--yes");
        assert_eq!(me.read("kept"), "mine");
        run("--yes").ok();
        assert_ne!(me.read("kept"), "mine");
    }
}

#[test]
fn a_machine_that_has_not_heard_of_a_redaction_does_not_copy_the_title_into_its_claim() {
    let laptop = Vessel::founded("laptop");
    let desk = laptop.by_files("desk");
    let carry = |from: &Vessel, to: &Vessel| {
        Ran::of(&mut to.command("cell import -"), from.run("cell export --out -").ok()).ok()
    };
    laptop.run(&format!("task add {SECRET} --key job")).ok();
    carry(&laptop, &desk);
    laptop.run("cell redact --key job --yes").ok();
    assert_eq!(desk.json("task next --offline")["goal"], SECRET);
    carry(&desk, &laptop);
    assert_eq!(laptop.row("job")["goal"], "[redacted]");
    assert!(!laptop.ledger().contains(SECRET));
}

#[test]
fn an_owner_that_is_restored_writes_nothing_under_the_key_of_its_backup() {
    let (laptop, new) = (Vessel::running("laptop"), Vessel::empty("new"));
    let lost = laptop.by_files("lost");
    Ran::of(&mut laptop.command("cell owner-backup --out owner.age"), "five long random words\n")
        .ok();
    laptop.run("cell revoke lost --reason stolen --yes").ok();
    let restore = format!("cell owner-restore {}", laptop.file("owner.age"));
    Ran::of(&mut new.command(&restore), "five long random words\n").ok();
    new.run(&format!("cell warn {SECRET} --evidence e")).ok();
    Ran::of(&mut lost.command("cell import -"), new.run("cell export --out -").ok()).ok();
    assert!(new.ledger().contains(SECRET) && !lost.ledger().contains(SECRET));
}

#[test]
fn a_key_that_several_repositories_have_is_not_redacted_in_all() {
    let me = Vessel::founded("me");
    me.write(r#"{"kind":"claim","key":"k","repo":"example.org/a","goal":"a"}"#).ok();
    me.run("cell claim k --goal b").ok();
    me.run("cell redact --key k --yes").fails(1, "several repositories");
    assert_eq!(
        me.json("cell --global redact --key k --yes")["redacted"].as_array().unwrap().len(),
        1
    );
}
