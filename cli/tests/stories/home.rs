use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::harness::*;

#[track_caller]
fn assert_unbroken(vessel: &Vessel, cell: &str, count: usize) {
    let seqs: Vec<_> = vessel
        .entries(&format!("--cell {cell}"))
        .iter()
        .map(|it| it["seq"].as_u64().unwrap())
        .collect();
    assert_eq!(seqs, Vec::from_iter(0..count as u64));
    assert_eq!([&vessel.status()["forks"], &vessel.json("cell verify")["bad"]], [0, 0]);
}

#[test]
fn twenty_commands_at_once_leave_no_gap_or_fork() {
    let laptop = Vessel::founded("laptop");
    for (round, meanwhile) in ["status", "up --detach", "status", "down"].into_iter().enumerate() {
        std::thread::scope(|scope| {
            for number in 0..20 {
                let laptop = &laptop;
                scope.spawn(move || laptop.run(&format!("cell warn w{number} --evidence e")).ok());
            }
            laptop.run(meanwhile).ok();
        });
        assert_unbroken(&laptop, "shell", 20 * (round + 1));
    }
}

#[test]
fn every_acknowledged_entry_survives_fifty_kills() {
    let laptop = Vessel::founded("laptop");
    let acknowledged = Mutex::new(Vec::new());
    for round in 0..100 {
        // Fifty times the node is killed, and fifty times a command that has the store itself.
        let with_node = round % 2 == 0;
        if with_node {
            laptop.up("");
        }
        let mut flood = laptop
            .command("cell write --as flood")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut input = flood.stdin.take().unwrap();
        let (stop, enough) =
            (AtomicBool::new(false), acknowledged.lock().unwrap().len() + 1 + round % 3);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                (0..8).try_for_each(|_| {
                    input
                        .write_all(warnings("flood", 10).as_bytes())
                        .map(|()| std::thread::yield_now())
                })
            });
            for _ in 0..2 {
                scope.spawn(|| {
                    while !stop.load(Ordering::Relaxed) {
                        let ran = laptop.run("cell heartbeat --json");
                        if ran.code == Some(0) {
                            acknowledged.lock().unwrap().push(ran.json()["entry"].to_string());
                        } else {
                            ran.fails(1, "may or may not have been done");
                        }
                    }
                });
            }
            until("writes are under way", || acknowledged.lock().unwrap().len() >= enough);
            stop.store(true, Ordering::Relaxed);
            laptop.kill();
            flood.kill().unwrap();
        });
        flood.wait().unwrap();
    }
    let ledger = laptop.run("cell ledger --json --cell shell").ok();
    assert!(acknowledged.into_inner().unwrap().iter().all(|id| ledger.contains(id)));
    assert_unbroken(&laptop, "shell", ledger.lines().count());
}

#[test]
fn a_second_up_names_the_first_and_a_killed_node_is_no_obstacle() {
    let laptop = Vessel::running("laptop");
    let pid = laptop.status()["pid"].to_string();
    laptop.run("up").fails(1, &format!("pid {pid}"));
    laptop.run("up --detach").fails(1, &format!("pid {pid}"));
    laptop.kill();
    assert_eq!(laptop.status()["running"], false);
    assert_eq!(laptop.json("down")["stopped"], false);
    assert_eq!(laptop.up("")["running"], true);
    assert_eq!(laptop.json("down")["stopped"], true);
    assert_eq!(laptop.pid(), None);
}

#[test]
fn up_returns_only_once_it_listens_and_a_deleted_home_ends_its_node() {
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_ticket("desk");
    for _ in 0..10 {
        assert_eq!(desk.up("")["listen"].as_array().unwrap().len(), 2);
        desk.run("down").ok();
    }
    let lock = fs::File::open(laptop.home.join("lock")).unwrap();
    fs::remove_dir_all(&laptop.home).unwrap();
    until("the node has gone", || lock.try_lock().is_ok());
}

#[test]
fn a_port_that_is_taken_is_refused_on_either_transport() {
    let (laptop, other) = (Vessel::running("laptop"), Vessel::empty("other"));
    for address in laptop.status()["listen"].as_array().unwrap() {
        other
            .run(&format!("up --detach --listen {}", address.as_str().unwrap()))
            .fails(1, "another port");
    }
    other.run("up --listen nonsense").fails(2, "expected IP");
    // A start that failed is not remembered.
    assert!(other.up("")["listen"][0].as_str().unwrap().starts_with("/ip4/127.0.0.1/"));
}

#[test]
fn a_node_in_the_foreground_says_what_to_try_and_stops_on_a_signal() {
    let laptop = Vessel::empty("laptop");
    let node = laptop.command("up").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until("it serves", || laptop.run("status").out.contains("running, pid"));
    signal(node.id(), Signal::INT);
    let output = node.wait_with_output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && said.contains("task add") && said.contains("cell invite"),
        "{said}"
    );
}

#[test]
fn an_empty_home_says_how_to_begin_and_stays_empty() {
    let vessel = Vessel::empty("new");
    for line in [
        "status",
        "cell board",
        "cell claim k",
        "cell sync",
        "cell write",
        "cell leave",
        "cell verify --repair",
    ] {
        vessel.run(line).fails(1, "belongs to no fleet yet");
    }
    assert!(vessel.run("status --json").json()["error"].is_string() && !vessel.home.exists());
}

#[test]
fn secrets_are_private_and_the_machine_id_stays_home() {
    let laptop = Vessel::running("laptop");
    for (name, mode) in
        [("", 0o700), ("vessel.key", 0o600), ("owner.key", 0o600), ("node.sock", 0o600)]
    {
        assert_eq!(
            fs::metadata(laptop.home.join(name)).unwrap().permissions().mode() & 0o777,
            mode,
            "{name}"
        );
    }
    let hardware =
        |vessel: &Vessel| vessel.entries("--kind hello")[0]["payload"]["hardware"].clone();
    let (ours, same_fleet, other_fleet) =
        (hardware(&laptop), laptop.by_files("desk"), Vessel::founded("other"));
    assert!(ours["cpus"].as_u64().unwrap() > 0 && ours == hardware(&same_fleet));
    if !ours["machine"].is_null() {
        assert_ne!(ours["machine"], hardware(&other_fleet)["machine"]);
    }
}

#[test]
fn a_home_too_deep_for_a_socket_works() {
    let mut laptop = Vessel::empty("laptop");
    laptop.home = laptop.home.join("deep ".repeat(30));
    laptop.up("");
    assert_eq!(laptop.status()["running"], true);
    laptop.run("down").ok();
}

#[test]
fn a_detached_nodes_log_is_rotated_and_follows_rust_log() {
    let laptop = Vessel::running("laptop");
    let desk = laptop.by_ticket("desk");
    fs::write(desk.home.join("node.log"), vec![b'\n'; 6 << 20]).unwrap();
    Ran::of(desk.command("up --detach").env("RUST_LOG", "creatura=debug"), "").ok();
    let span = format!("peer{{id={}}}", &laptop.status()["vessel"].as_str().unwrap()[..8]);
    let is_round = |line: &str| line.contains(&span) && line.contains("round ended");
    until("a round is logged", || {
        fs::read_to_string(desk.home.join("node.log")).unwrap().lines().any(is_round)
    });
    assert!(
        fs::metadata(desk.home.join("node.log")).unwrap().len() < 1 << 20
            && desk.home.join("node.log.1").exists()
    );
}

#[test]
fn a_node_and_a_command_of_different_versions_say_so() {
    let laptop = Vessel::running("laptop");
    let mut stream = UnixStream::connect(laptop.home.join("node.sock")).unwrap();
    stream.write_all(b"{\"Teleport\":{}}\n").unwrap();
    let answer = BufReader::new(stream).lines().nth(1).unwrap().unwrap();
    assert!(answer.contains("creatura down"), "{answer}");

    fs::remove_file(laptop.home.join("node.sock")).unwrap();
    let listener = UnixListener::bind(laptop.home.join("node.sock")).unwrap();
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"{\"api\":99,\"pid\":7}\n"));
    laptop.run("cell heartbeat").fails(1, "another version");
}
