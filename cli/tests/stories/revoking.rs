use creatura_ledger::Timestamp;

use crate::harness::*;

fn address(vessel: &Vessel) -> String {
    vessel.status()["listen"][0].as_str().unwrap().to_owned()
}

#[test]
fn nothing_that_a_thief_feeds_an_unwitting_peer_outlives_the_revocation() {
    let laptop = Vessel::running("laptop");
    let (desk, server, lost) =
        (laptop.by_ticket("desk"), laptop.by_ticket("server"), laptop.by_ticket("lost"));
    lost.run("cell claim held-by-lost").ok();
    let earlier = Vessel::copy_of(&lost.home);
    lost.write(warnings("honest", 5)).ok();
    lost.run("cell sync").ok();
    laptop.run("cell claim held-by-lost").fails(3, "held by shell on lost");

    let asked = Ran::of(&mut laptop.command("cell revoke lost --reason stolen"), "n\n")
        .fails(1, "nothing was revoked");
    assert!(
        asked
            .err
            .lines()
            .any(|it| it.starts_with("shell")
                && it.split_whitespace().skip(2).take(2).eq(["7", "0"])),
        "{asked:?}"
    );
    laptop.run("cell revoke lost --reason stolen").fails(1, "--yes");
    Ran::of(&mut laptop.command("cell revoke lost --reason stolen"), "y\n").ok();
    laptop.run("down").ok();

    lost.write(warnings("thief-goes-on", 3)).ok();
    lost.run("cell release held-by-lost").ok();
    lost.write_at("shell", "thief-backdates", Timestamp::from_millis(1));
    lost.write_at("minted", "thief-mints", Timestamp::from_millis(1));
    earlier.write_at("shell", "thief-rewrites", Timestamp::from_millis(1));
    lost.run("cell claim grabbed --as minted --offline").ok();
    desk.up("");
    for thief in [&lost, &earlier] {
        thief.run(&format!("cell sync --peer {}", address(&desk))).ok();
    }
    server.up(&format!("--peer {}", address(&desk)));
    converge(&[&desk, &server]);
    assert_eq!(
        (server.ledger().matches("thief-").count(), &server.status()["forks"]),
        (6, &1.into())
    );

    laptop.up(&format!("--peer {}", address(&desk)));
    converge(&[&laptop, &desk, &server]);
    for vessel in [&laptop, &desk, &server] {
        assert_eq!(vessel.ledger(), laptop.ledger());
        assert!(vessel.row("grabbed").is_null() && vessel.row("held-by-lost")["state"] == "held");
        assert_eq!([&vessel.status()["forks"], &vessel.json("cell verify")["bad"]], [0, 0]);
    }
    assert_eq!(
        [laptop.ledger().matches("thief-").count(), laptop.ledger().matches("honest-").count()],
        [0, 5]
    );
    assert_eq!(laptop.entries("--cell @lost").len(), 8);
    laptop.run("cell evict held-by-lost").ok();
    desk.run("cell claim held-by-lost").ok();
}

#[test]
fn a_revoked_node_is_cut_off_says_so_and_can_join_anew() {
    let laptop = Vessel::running("laptop");
    let (desk, lost) = (laptop.by_ticket("desk"), laptop.by_ticket("lost"));
    desk.up("");
    lost.up("");
    let [kept, _] = ["kept", "dropped"]
        .map(|it| lost.json(&format!("cell warn {it} --evidence e"))["entry"].clone());
    converge(&[&laptop, &desk, &lost]);
    until("all are connected", || lost.peers().len() == 2);

    desk.run("cell revoke lost --reason r --yes").fails(1, "only the owner");
    laptop.run("cell revoke laptop --reason r --yes").fails(1, "can't revoke itself");
    laptop.run("cell revoke nobody --reason r --yes").fails(1, "no machine here is called");
    laptop
        .run("cell revoke lost --reason r --keep-through zz --yes")
        .fails(1, "exactly one id among");
    laptop
        .run(&format!("cell revoke lost --reason {} --yes", "x".repeat(1025)))
        .fails(1, "shorten it");
    laptop.run("cell revoke lost --reason r --drop-cell x --yes").fails(1, "not one of its cells");
    let asked = laptop.run("cell revoke lost --reason r --drop-cell shell").fails(1, "nothing was");
    assert!(
        asked
            .err
            .lines()
            .any(|it| it.starts_with("shell") && it.split_whitespace().skip(2).eq(["0", "2"])),
        "{asked:?}"
    );
    let revoked = laptop.json(&format!(
        "cell revoke lost --reason misplaced --keep-through {} --yes",
        &kept.as_str().unwrap()[..8]
    ));
    assert_eq!(revoked["void"], 1);
    until("its connections are closed", || {
        laptop.peers() == ["desk"] && desk.peers() == ["laptop"]
    });
    until("it knows", || lost.status()["revoked"].is_object());
    assert_eq!(lost.status()["revoked"]["reason"], "misplaced");
    assert!(lost.run("status").ok().contains("creatura cell leave"));
    assert!(std::fs::read_to_string(lost.home.join("node.log")).unwrap().contains("was revoked"));
    for line in ["cell claim job", "cell sync", &format!("cell join {}", laptop.ticket())] {
        lost.run(line).fails(1, "creatura cell leave");
    }
    assert!(desk.ledger().contains("kept") && !desk.ledger().contains("dropped"));

    lost.run("cell leave").ok();
    lost.run(&format!("cell join {} --name lost", laptop.ticket())).ok();
    lost.run("cell claim job").ok();
}

#[test]
fn the_founder_is_revoked_from_another_with_the_restored_key() {
    let laptop = Vessel::running("laptop");
    let (desk, backup) = (laptop.by_ticket("desk"), laptop.file("owner.age"));
    let with = |vessel: &Vessel, line: &str, passphrase: &str| {
        Ran::of(&mut vessel.command(line), passphrase)
    };
    let back_up = format!("cell owner-backup --out {backup}");
    with(&desk, &back_up, "words").fails(1, "only the owner");
    with(&laptop, &back_up, "\n").fails(1, "no passphrase");
    assert!(laptop.run("doctor").out.contains("has no backup"));
    with(&laptop, &back_up, "five random words are safe\r\n").ok();
    let checked = laptop.run("doctor").out;
    assert!(checked.contains("has its endorsement") && !checked.contains("has no backup"));
    let text = std::fs::read_to_string(&backup).unwrap();
    assert!(text.starts_with("-----BEGIN AGE"));
    std::fs::write(
        &backup,
        format!("\u{feff}my backup:\r\n{}\r\nkeep it safe", text.replace('\n', "\r\n  ")),
    )
    .unwrap();

    desk.up("");
    laptop.run("cell claim job --lease 1h").ok();
    converge(&[&laptop, &desk]);
    let (restore, spare) = (format!("cell owner-restore {backup}"), Vessel::empty("spare"));
    with(&spare, &restore, "five random words are safe").ok();
    spare.run("cell claim job").fails(3, "held by shell on laptop");
    with(&desk, &restore, "other words").fails(1, "passphrase does not open");
    with(&Vessel::founded("other"), &restore, "five random words are safe")
        .fails(1, "this home has another");
    Ran::of(desk.command(&restore).env("CREATURA_PASSPHRASE", "five random words are safe"), "")
        .ok();
    assert!(
        desk.run("cell revoke laptop --reason lost --yes").err.contains("It founded the fleet")
    );
    desk.run("cell claim job").fails(3, "held by shell on laptop");
    desk.run("cell evict job").ok();
    desk.run("cell claim job").ok();
    until("the founder knows", || !laptop.status()["revoked"].is_null());
    laptop.run("cell invite --local").fails(1, "was revoked");
    desk.by_ticket("third").run("cell claim job").fails(3, "held by shell on desk");

    let fresh = Vessel::empty("fresh");
    with(&fresh, &format!("{restore} --name fresh"), "five random words are safe").ok();
    // Its visit may be the first chance for desk to confirm its claim, which is one more entry.
    until("it has all", || {
        fresh.run(&format!("cell sync --peer {}", address(&desk))).ok();
        fresh.ledger() == desk.ledger()
    });
    assert_eq!(fresh.status()["owner"], true);
}

#[test]
fn a_revocation_that_was_cut_short_is_shown_until_it_is_finished() {
    use creatura_ledger::store::Store;
    let laptop = Vessel::founded("laptop");
    let lost = laptop.by_files("lost");
    let [me, node] = [&laptop, &lost]
        .map(|it| creatura_actors::Home::new(&it.home).unwrap().identity().unwrap());
    let store = Store::open(&laptop.store()).unwrap();
    let mut board = creatura_actors::node::open_board(store, &me, [0; 32]).unwrap();
    board
        .ban(me.owner_key().unwrap(), node.vessel(), "lost", creatura_actors::machine::now())
        .unwrap();
    drop(board);
    assert!(laptop.run("status").out.contains("was cut short, and has made nothing void"));
    laptop.run("cell revoke lost --reason lost --yes").ok();
    assert!(!laptop.run("status").out.contains("cut short"));
}
