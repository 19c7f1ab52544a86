use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

/// With its temporary folders in `tmp` beside the home.
fn command(me: &Vessel, line: &str) -> std::process::Command {
    std::fs::create_dir_all(me.file("tmp")).unwrap();
    let mut command = me.command(&format!("convoy {line}"));
    command.env("TMPDIR", me.file("tmp"));
    command
}

fn json(me: &Vessel, line: &str) -> Value {
    serde_json::from_str(&Ran::of(&mut command(me, &format!("{line} --json")), "").ok()).unwrap()
}

/// The measures but for message counts, and the digest of all entries.
fn outcome(me: &Vessel, flags: &str) -> (Value, Value) {
    let mut run = json(me, &format!("run {flags}"));
    run["measures"].as_object_mut().unwrap().retain(|name, _| !name.starts_with("messages"));
    (run["measures"].take(), run["digest"].take())
}

fn pids(said: &str) -> Vec<u32> {
    let list = said.split_once("are processes ").and_then(|it| it.1.split_once('.'));
    list.map_or(Vec::new(), |it| it.0.split(", ").map(|it| it.parse().unwrap()).collect())
}

fn lives(pid: &u32) -> bool {
    creatura_actors::machine::process(*pid).is_some()
}

fn left_behind(me: &Vessel) -> usize {
    std::fs::read_dir(me.file("tmp")).unwrap().count()
}

#[test]
fn every_lossless_mesh_gives_the_measures_and_the_very_entries_of_radio() {
    let me = Vessel::empty("me");
    // Seed 0 strands a truck, and in K a broken one is taken over.
    for run in [
        "J --seed 0",
        "W --seed 0",
        "W --seed 7",
        "K --seed 2",
        "swift",
        "forged-warning",
        "false-warning",
    ] {
        let radio = outcome(&me, &format!("--arm {run}"));
        assert!(radio.0["ledgersIdentical"] == true && radio.1.is_string());
        for mesh in ["turmoil", "real", "real --hub"] {
            assert_eq!(
                outcome(&me, &format!("--arm {run} --mesh {mesh}")),
                radio,
                "{run} on {mesh}"
            );
        }
    }
    assert!(left_behind(&me) == 0 && !me.home.exists());
}

#[test]
fn the_real_protocol_repairs_what_the_radio_loses() {
    let me = Vessel::empty("me");
    let [radio, turmoil] = ["radio", "turmoil"]
        .map(|it| json(&me, &format!("battery --arms D --seeds 0..10 --mesh {it}")));
    let (radio, turmoil) = (&radio["arms"]["D"], &turmoil["arms"]["D"]);
    assert!(turmoil["wastedTrips"].as_u64() < radio["wastedTrips"].as_u64(), "{turmoil} {radio}");
    let share =
        turmoil["messagesLost"].as_f64().unwrap() / turmoil["messagesSent"].as_f64().unwrap();
    assert!((0.25..0.35).contains(&share) && turmoil["ledgersIdentical"] == 10, "{turmoil}");

    let replays = [(); 2]
        .map(|()| Ran::of(&mut command(&me, "run --arm D --mesh turmoil --replay -"), "").ok());
    assert!(replays[0] == replays[1] && replays[0].contains("\"delayed\""));
}

#[test]
fn a_real_run_tells_its_story_and_leaves_no_process_however_it_ends() {
    let me = Vessel::empty("me");
    let ran = Ran::of(&mut command(&me, "run --mesh real"), "");
    assert!(pids(&ran.err).len() == 3 && !pids(&ran.err).iter().any(lives));
    assert!(ran.ok().contains(" 19  Truck 1 is out of fuel at South crossing"));

    for (how, code) in [(Signal::INT, 130), (Signal::KILL, -1)] {
        let mut world = Started::of(&mut command(&me, "run --mesh real --pace 60s"));
        until("the run has begun", || world.so_far().out.contains("floods at tick"));
        let trucks = pids(&world.so_far().err);
        assert!(trucks.iter().all(lives) && left_behind(&me) == 1);
        signal(world.pid(), how);
        assert_eq!(world.ended().code, Some(code));
        until("the trucks have ended", || !trucks.iter().any(lives));
        assert!(how == Signal::KILL || left_behind(&me) == 0);
    }
}

#[test]
fn a_world_beyond_loopback_admits_only_trucks_with_its_secret() {
    if !in_namespaces("-rn") {
        return;
    }
    Ran::of(std::process::Command::new("ip").args(["link", "set", "lo", "up"]), "").ok();
    let me = Vessel::empty("me");
    let mut world = Started::of(&mut command(&me, "world --listen 0.0.0.0"));
    until("the world waits", || world.so_far().err.ends_with('\n'));
    let secret = world.so_far().err.split_whitespace().last().unwrap().to_owned();
    for flags in ["truck", "truck --secret guess"] {
        Ran::of(&mut command(&me, flags), "").fails(1, "only trucks that have its secret");
    }
    let _truck = Started::of(&mut command(&me, &format!("truck --secret {secret}")));
    until("it has come", || world.so_far().err.contains("has come"));
}

#[test]
fn a_truck_that_is_killed_has_broken_down_and_its_claim_is_taken_over() {
    let me = Vessel::empty("me");
    let mut world = Started::of(&mut command(&me, "world --listen 127.0.0.1:0 --replay run.jsonl"));
    until("the world waits", || world.so_far().err.ends_with('\n'));
    let address = world.so_far().err.split_whitespace().last().unwrap().to_owned();
    let truck = |flags: &str, at: &str| {
        Started::of(&mut command(&me, &format!("truck --world {at} {flags}")))
    };
    let quitter = truck("--number 1", &address);
    until("one has come", || world.so_far().err.contains("has come"));
    drop(quitter);
    let others = [truck("--number 1 --keep one", &address), truck("--number 3", &address)];
    until("two have come", || world.so_far().err.matches("has come").count() == 3);
    truck("--number 3", &address).ended().fails(1, "that truck is taken");

    // Truck 2 calls through this test, which kills it when its turn of tick 8 comes.
    let between = TcpListener::bind("127.0.0.1:0").unwrap();
    let victim = truck("", &between.local_addr().unwrap().to_string());
    let (near, far) = (between.accept().unwrap().0, TcpStream::connect(&address).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| _ = std::io::copy(&mut &near, &mut &far));
        let lines = BufReader::new(&far).lines().map(Result::unwrap);
        lines
            .take_while(|it| !it.contains("\"tick\":8"))
            .for_each(|it| writeln!(&near, "{it}").unwrap());
        signal(victim.pid(), Signal::KILL);
    });
    drop(far);

    let story = world.ended().ok();
    for part in [
        "  8  Truck 2 breaks down: its process has ended",
        "over from Truck 2",
        "All 30 units",
        "are identical",
    ] {
        assert!(story.contains(part), "{story}");
    }
    others.into_iter().for_each(|it| assert!(it.ended().ok().contains("All 30 units")));
    let kept = me.run("--home one cell ledger --kind confirm").ok();
    assert!(kept.contains("truck-"), "{kept}");
    me.run("--home one cell verify").ok();
    me.run("convoy view run.jsonl --out run.html").ok();
    assert!(me.read("run.html").contains("its process has ended"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let me = Vessel::founded("me");
    for (line, why) in [
        ("run --arm F", "the arms are A, B"),
        ("run --loss 30", "from 0 to 1"),
        ("run --arm D --mesh real", "--mesh turmoil"),
        ("battery --hub", "--hub needs --mesh real"),
        ("battery --seeds 0..999999", "at most 100000"),
        ("run --arm S", "--endpoint"),
        ("run --weights w", "for arm N"),
    ] {
        me.run(&format!("convoy {line}")).fails(2, why);
    }
    me.run("convoy run --replay home/vessel.key").fails(1, "part of this home");
    me.run(&format!("convoy truck --world 127.0.0.1:{}", steady_port()))
        .fails(1, "start `creatura convoy world`");

    me.run("convoy run --replay run.jsonl").ok();
    me.run("convoy run --arm N --weights run.jsonl").fails(1, "train them again");
    me.run("convoy view run.jsonl --out ./run.jsonl").fails(1, "the replay itself");
    let text = me.read("run.jsonl");
    std::fs::write(me.file("saved.jsonl"), format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")))
        .unwrap();
    assert_eq!(me.run("convoy view saved.jsonl --out -").ok(), me.run("convoy view --out -").ok());
    std::fs::write(me.file("cut.jsonl"), &text[..text.find("\"tick\":3,").unwrap()]).unwrap();
    me.run("convoy view cut.jsonl --out page.html").fails(1, "cut.jsonl: line 5: it is damaged");
}
