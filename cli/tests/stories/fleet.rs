use std::net::UdpSocket;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::harness::*;

fn three_agree(owner_flags: &str, other_flags: &str) -> [Vessel; 3] {
    let laptop = Vessel::empty("laptop");
    laptop.up(&format!("--name laptop {owner_flags}"));
    let (desk, server) = (laptop.by_ticket("desk"), laptop.by_files("server"));
    desk.up(other_flags);
    server.up(other_flags);
    let all = [&laptop, &desk, &server];
    for writer in all {
        let entry = writer.json(&format!("cell claim job-{}", writer.name))["claim"].to_string();
        until("it shows on the others with no sync", || {
            all.iter().all(|it| it.ledger().contains(&entry))
        });
    }
    converge(&all);
    assert!(all.iter().all(|it| it.ledger() == laptop.ledger()));
    assert!(all.iter().all(|it| it.json("cell board") == laptop.json("cell board")));
    assert_eq!(laptop.json("cell board")["claims"].as_array().unwrap().len(), 3);
    [laptop, desk, server]
}

#[test]
fn three_vessels_agree_and_outlive_the_one_they_joined_through() {
    let [laptop, desk, server] = three_agree("", "");
    laptop.kill();
    for vessel in [&desk, &server] {
        vessel.run("down").ok();
    }
    desk.run("cell release job-desk").ok();
    desk.up("");
    server.up("");
    converge(&[&desk, &server]);
    assert_eq!(server.peers(), ["desk"]);
}

#[test]
fn three_vessels_agree_over_tcp_alone() {
    let tcp = "--listen /ip4/127.0.0.1/tcp/0";
    for vessel in three_agree(tcp, tcp) {
        assert!(!vessel.status()["listen"].to_string().contains("quic"));
    }
}

#[test]
fn two_that_reach_each_other_only_through_the_third_agree() {
    let [_laptop, desk, server] =
        three_agree("--listen /ip4/127.0.0.1/udp/0/quic-v1", "--listen off");
    assert_eq!([desk.peers(), server.peers()], [["laptop"], ["laptop"]]);
}

#[test]
fn tcp_is_used_where_udp_goes_nowhere() {
    let laptop = Vessel::founded("laptop");
    let desk = laptop.by_files("desk");
    let address = laptop.up("--listen /ip4/127.0.0.1/tcp/0")["listen"][0].to_string();
    let port = address.split('/').nth(4).unwrap();
    let synced = desk.json(&format!("cell sync --peer localhost:{port}"));
    assert_eq!((&synced["sent"], &synced["digest"]), (&1.into(), &laptop.status()["digest"]));
}

#[test]
fn a_vessel_that_was_off_for_ten_thousand_entries_catches_up_by_itself() {
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_ticket("desk");
    assert_eq!(laptop.write(warnings("w", 10_000)).json()["written"], 10_000);
    desk.up("");
    converge(&[&laptop, &desk]);
    assert_eq!(desk.entries("--kind warning").len(), 10_000);
    for _with_a_node_then_without in 0..2 {
        let again = desk.json("cell sync");
        assert_eq!([&again["sent"], &again["received"]], [0, 0]);
        desk.run("down").ok();
    }
}

/// Waits for a write on each side to reach the other as a broadcast: a round would count it.
fn gossip_flows(a: &Vessel, b: &Vessel) {
    for (from, to) in [(a, b), (b, a)] {
        until("a broadcast arrives", || {
            let before = to.status()["fetched"].clone();
            let entry = from.json("cell heartbeat")["entry"].to_string();
            until("the entry arrives", || to.ledger().contains(&entry));
            to.status()["fetched"] == before
        });
    }
}

#[test]
fn a_vessel_killed_while_its_connection_lingers_sends_and_receives_again() {
    // Over QUIC nothing tells the survivor. Each side is killed in turn, so both ids get to be the higher.
    let quic = "--listen /ip4/127.0.0.1/udp/0/quic-v1";
    let laptop = Vessel::empty("laptop");
    laptop.up(quic);
    let desk = laptop.by_ticket("desk");
    desk.up(quic);
    for (victim, survivor) in [(&desk, &laptop), (&laptop, &desk)] {
        gossip_flows(victim, survivor);
        victim.kill();
        assert_eq!(survivor.peers().len(), 1);
        victim.up("");
    }
    gossip_flows(&laptop, &desk);
    assert_eq!(laptop.status()["forks"], 0);
}

#[test]
fn a_peer_that_was_unreachable_is_dialed_again() {
    let laptop = Vessel::empty("laptop");
    laptop.up(&format!("--listen 127.0.0.1:{}", steady_port()));
    let desk = laptop.by_ticket("desk");
    laptop.run("down").ok();
    desk.up("--listen off");
    until("the dial has failed", || {
        std::fs::read_to_string(desk.home.join("node.log")).unwrap().contains("out of reach")
    });
    desk.run("cell warn late --evidence e").ok();
    laptop.up("");
    until("it arrives", || laptop.ledger().contains("late"));
}

#[test]
fn a_sync_with_no_node_lets_other_commands_in_while_it_waits() {
    let laptop = Vessel::founded("laptop");
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let line = format!(
        "cell sync --peer /ip4/127.0.0.1/udp/{}/quic-v1",
        silent.local_addr().unwrap().port()
    );
    let sync = laptop.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    silent.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    silent.recv(&mut [0; 2000]).unwrap();
    let lock = std::fs::File::open(laptop.home.join("lock")).unwrap();
    until("the home is free", || lock.try_lock().is_ok());
    // A handshake that is sent again, while this test has the lock, shows that it still waits.
    silent.set_nonblocking(true).unwrap();
    while silent.recv(&mut [0; 2000]).is_ok() {}
    silent.set_nonblocking(false).unwrap();
    silent.recv(&mut [0; 2000]).unwrap();
    lock.unlock().unwrap();
    laptop.run("cell heartbeat").ok();
    let output = sync.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("can't sync with /ip4/127.0.0.1"));
}

#[test]
fn a_node_of_another_fleet_is_refused_and_counted() {
    let (ours, theirs) = (Vessel::running("ours"), Vessel::founded("theirs"));
    let address = ours.status()["listen"][0].as_str().unwrap().to_owned();
    theirs.run(&format!("cell sync --peer {address}")).fails(1, "another fleet");
    assert!(ours.status()["refused"]["frames"]["other-fleet"].as_u64().unwrap() >= 1);
    assert_eq!([&ours.status()["entries"], &theirs.status()["entries"]], [1, 1]);
}

#[test]
fn a_restored_backup_is_a_fork_that_everyone_sees_and_survives() {
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_ticket("desk");
    let backup = Vessel::copy_of(&desk.home);
    for (vessel, subject) in [(&desk, "first"), (&backup, "second"), (&backup, "third")] {
        vessel.run(&format!("cell warn {subject} --evidence e")).ok();
        vessel.run("cell sync").ok();
    }
    assert_eq!(backup.ledger(), laptop.ledger());
    assert_eq!(
        laptop.entries("--kind warning").iter().map(|it| &it["seq"]).collect::<Vec<_>>(),
        [0, 0, 1]
    );
    assert_eq!([&laptop.status()["forks"], &backup.status()["forks"]], [1, 1]);
    assert!(laptop.run("status").ok().contains("shell on desk has forked"));
    backup.run("cell dismiss-forks").fails(1, "owner");
    assert_eq!(laptop.json("cell dismiss-forks")["dismissed"], 1);
    backup.run("cell warn fourth --evidence e").ok();
    backup.run("cell sync").ok();
    assert_eq!([&laptop.status()["forks"], &backup.status()["forks"]], [0, 0]);
    // The other copy is still in use.
    desk.run("cell warn fifth --evidence e").ok();
    desk.run("cell sync").ok();
    assert_eq!(laptop.status()["forks"], 1);
}

#[test]
fn vessels_that_know_no_address_meet_by_mdns() {
    if !in_namespaces("-rn") {
        return;
    }
    let wire = "ip link set lo up && ip link add v0 type veth peer name v1 && ip addr add 192.0.2.1/24 dev v0 \
                && ip link set v0 up && ip link set v1 up";
    Ran::of(Command::new("sh").args(["-c", wire]), "").ok();
    let laptop = Vessel::founded("laptop");
    let desk = laptop.by_files("desk");
    assert!(
        laptop.up("--lan")["listen"][0]
            .as_str()
            .unwrap()
            .starts_with("/ip4/192.0.2.1/udp/7557/quic-v1")
    );
    desk.up("--lan");
    converge(&[&laptop, &desk]);
    let server = Vessel::empty("server");
    server.run(&format!("cell join {}", laptop.run("cell invite").ok())).ok();
    assert_eq!(server.json("cell vessels")["vessels"].as_array().unwrap().len(), 3);
}
