//! Joining, dying, stopping and being asked.

use rustix::process::Signal;

use super::*;

fn has_ended(pid: u32) -> bool {
    creatura_actors::machine::process(pid).is_none()
}

#[test]
fn ten_seats_come_up_on_a_fresh_home_echo_answers_and_down_leaves_nothing() {
    let crew = Crew::up("");
    let seats = crew.json("crew roster")["seats"].take();
    let names =
        Vec::from_iter(items(&seats).iter().map(|it| it["name"].as_str().unwrap())).join(" ");
    assert_eq!(
        names,
        "crew critic echo grader librarian mitl monitor planner stablekeeper toolkeeper"
    );
    assert!(items(&seats).iter().all(|it| it["state"] == "alive" && it["life"] == 1));
    let pids = std::collections::BTreeSet::from_iter(
        items(&seats).iter().map(|it| it["pid"].as_u64().unwrap() as u32),
    );
    assert_eq!(pids.len(), 10);
    assert_eq!(crew.seat("crew")["template"], crew.seat("monitor")["template"]);
    assert_eq!(crew.seat("monitor")["function"], "workspace:monitor");

    let words = "  zebra\n\u{1b}[2J ü ";
    assert_eq!(crew.ask("echo", words), words);
    assert_eq!(crew.run("crew ask echo two words").ok(), "two words\n");
    assert_eq!(Ran::of(&mut crew.command("crew ask echo -"), "a\n\u{1b}b").ok(), "a\n\\u{1b}b\n");
    assert!(!crew.ledger().contains("zebra"));
    assert_eq!(crew.payloads("journey")[1]["step"], "replied");
    let unminded = crew.run("crew ask planner hello").fails(1, "");
    has(unminded.out, "crew minds add");
    crew.run("crew ask nobody hello").fails(1, "no seat is named nobody");
    crew.run("crew up --detach").fails(1, "running here already");

    crew.json("crew down");
    assert!(pids.into_iter().all(has_ended) && crew.pid().is_none());
    assert!(items(&crew.json("crew roster")["seats"]).iter().all(|it| it["state"] == "dormant"));
    crew.run("crew ask echo hello").fails(1, "crew up");
}

#[test]
fn a_killed_body_returns_as_the_same_cell_until_a_third_kill_parks_it() {
    let crew = Crew::on(with_files(&["echo", "planner"]), "--manifest mine");
    let cell = crew.seat("echo")["cell"].take();
    for (state, life) in [("alive", 2), ("alive", 3), ("parked", 3)] {
        signal(crew.pid_of("echo"), Signal::KILL);
        crew.await_seat("echo", state, life);
    }
    assert_eq!(crew.payloads("park")[0]["deaths"], 3);
    crew.run("crew ask echo hello").fails(1, "crew restart echo");
    signal(crew.pid_of("planner"), Signal::TERM);
    crew.await_seat("planner", "dormant", 1);

    crew.json("crew down");
    crew.json("crew up --detach --manifest mine");
    assert_eq!(crew.seat("echo")["state"], "parked");
    let back = crew.json("crew restart echo");
    assert_eq!((&back["cell"], &back["life"]), (&cell, &json!(4)));
    edit(&crew, "mine/templates/echo.v0.json", |it| it["name"] = json!("other"));
    crew.run("crew restart echo").fails(1, "now name it other");
    edit(&crew, "mine/templates/echo.v0.json", |it| it["graph"] = json!(7));
    crew.run("crew restart echo").fails(1, "`graph`");
    assert_eq!(crew.ask("echo", "again"), "again");
}

#[test]
fn a_suspended_body_reads_dormant_when_its_lease_lapses_and_alive_when_it_renews() {
    let crew = Crew::on(with_files(&["echo"]), "--manifest mine");
    let pid = crew.pid_of("echo");
    signal(pid, Signal::STOP);
    crew.await_seat("echo", "dormant", 1);
    signal(pid, Signal::CONT);
    crew.await_seat("echo", "alive", 1);
}

#[test]
fn bodies_end_with_a_kernel_that_is_killed_and_a_node_of_its_own_stays() {
    let vessel = with_files(&["echo", "planner"]);
    vessel.up("");
    let crew = Crew(vessel);
    for ending in [Signal::KILL, Signal::INT] {
        let mut kernel = Started::of(&mut crew.command("crew up --manifest mine"));
        until("it is seated", || kernel.so_far().out.contains("Ctrl-C"));
        let pids = ["echo", "planner"].map(|it| crew.pid_of(it));
        signal(kernel.pid(), ending);
        assert_eq!(kernel.ended().code == Some(0), ending == Signal::INT);
        until("the bodies have ended", || pids.into_iter().all(has_ended));
        assert_eq!(crew.payloads("presence").last().unwrap()["state"], "dormant");
        assert!(crew.pid().is_some());
    }
}

#[test]
fn the_ask_of_a_killed_kernel_is_ended_once_by_the_next() {
    let (crew, model) = (Crew(with_files(&["echo", "planner"])), Model::start());
    crew.up("");
    let mut kernel = Started::of(&mut crew.command("crew up --manifest mine"));
    until("it is seated", || kernel.so_far().out.contains("Ctrl-C"));
    crew.give(&model);
    crew.ask("echo", "hello");
    let mut asked = Started::of(&mut crew.command("crew ask planner hang"));
    until("words come", || asked.so_far().out.contains("First words"));
    signal(kernel.pid(), Signal::KILL);
    kernel.ended();
    for _ in 0..2 {
        crew.json("crew up --detach --manifest mine");
        crew.json("crew down");
    }
    let mut failed = crew.payloads("journey");
    failed.retain(|it| it["step"] == "failed");
    assert_eq!(
        Vec::from_iter(failed.iter().map(|it| &it["ask"])),
        [&crew.payloads("ask")[1]["ask"]]
    );
}

#[test]
fn in_process_seats_the_same_crew_with_no_children() {
    let crew = Crew::up("--in-process");
    let seats = crew.json("crew roster")["seats"].take();
    assert_eq!(items(&seats).iter().filter(|it| it["pid"] == crew.pid().unwrap()).count(), 10);
    assert_eq!(crew.ask("echo", "hello"), "hello");
    assert_eq!(crew.json("crew restart echo")["life"], 2);
}

#[test]
fn a_body_that_is_refused_at_birth_is_not_restarted() {
    let vessel = with_files(&["echo", "planner"]);
    edit(&vessel, "mine/templates/planner.v0.json", |it| {
        it["placement"] = json!({ "secrets_with": ["VAULT"] })
    });
    let crew = Crew::on(vessel, "--manifest mine");
    has(crew.seat("planner")["why"].to_string(), "VAULT");
    std::fs::remove_dir_all(crew.file("mine/policy")).unwrap();
    signal(crew.pid_of("echo"), Signal::KILL);
    crew.await_seat("echo", "refused", 1);
    let states =
        Vec::from_iter(crew.payloads("presence").into_iter().map(|mut it| it["state"].take()));
    assert_eq!(states, ["refused", "dormant", "refused"]);
    crew.run("crew restart echo").fails(1, "covenant-policy");
}

#[test]
fn a_stranger_waits_for_the_owners_yes_and_every_refusal_reads_the_same() {
    let crew = Crew::on(with_files(&["planner"]), "--manifest mine");
    let body = |name: &str| {
        crew.command(&format!("crew body --template mine/templates/{name}.v0.json --policy mine/policy/covenant-policy.v1.json"))
    };
    let taken = Ran::of(&mut body("planner"), "").fails(1, "join refused");
    let stranger = Started::of(&mut body("echo"));
    crew.say(false, "join the crew");
    assert_eq!(stranger.ended().fails(1, "join refused").err, taken.err);
    has(std::fs::read_to_string(crew.home.join("crew.log")).unwrap(), "did not say yes");

    let stranger = Started::of(&mut body("echo"));
    crew.say(true, "join the crew");
    until("it has joined", || crew.payloads("join").len() == 2);
    assert_eq!(crew.ask("echo", "hello"), "hello");
    drop(stranger);
    crew.await_seat("echo", "dormant", 1);
    let _known = Started::of(&mut body("echo"));
    crew.await_seat("echo", "alive", 2);
}

#[test]
fn a_reply_streams_and_a_cancellation_is_on_the_record() {
    let (crew, _model) = Crew::with_model();
    for (count, by_signal) in [(1, true), (2, false)] {
        let mut asked = Started::of(&mut crew.command("crew ask planner hang"));
        until("words come", || asked.so_far().out.contains("First words"));
        if by_signal {
            signal(asked.pid(), Signal::INT);
        } else {
            assert_eq!(items(&crew.json("crew cancel planner")["cancelled"]).len(), 1);
        }
        asked.ended().fails(130, "Cancelled");
        until("it ends so", || crew.payloads("journey").last().unwrap()["step"] == "cancelled");
        assert_eq!(crew.payloads("cancel").len(), count);
    }
    let mut asked = Started::of(&mut crew.command("crew ask planner hang"));
    until("words come", || asked.so_far().out.contains("First words"));
    signal(crew.pid_of("planner"), Signal::KILL);
    has(asked.ended().fails(1, "").out, "stopped before it had answered");
}

#[test]
fn a_cancellation_stops_the_model_and_is_answered_while_the_node_is_frozen() {
    let vessel = with_files(&["planner"]);
    vessel.up("");
    let (crew, model) = (Crew::on(vessel, "--manifest mine"), Model::start());
    crew.give(&model);
    let mut asked = Started::of(&mut crew.command("crew ask planner hang"));
    until("words come", || asked.so_far().out.contains("First words"));
    let node = crew.pid().unwrap();
    signal(node, Signal::STOP);
    Started::of(&mut crew.command("crew cancel")).ended().ok();
    until("the model is left", || model.ended.load(std::sync::atomic::Ordering::SeqCst) == 1);
    asked.ended().fails(130, "Cancelled");
    signal(node, Signal::CONT);
    until("it is on the record", || {
        crew.payloads("journey").last().unwrap()["step"] == "cancelled"
    });
    assert_eq!(crew.payloads("cancel").len(), 1);
}

#[test]
fn a_bare_start_has_the_last_manifest_and_a_seat_that_leaves_it_leaves_the_roster() {
    let crew = Crew::on(with_files(&["echo", "planner"]), "--manifest mine");
    let again = |flags: &str| {
        crew.json("crew down");
        Ran::of(crew.command(&format!("crew up --detach {flags}")).current_dir("/"), "").ok();
        let seats = crew.json("crew roster")["seats"].take();
        Vec::from_iter(
            items(&seats)
                .iter()
                .map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["life"])),
        )
    };
    assert_eq!(again(""), ["echo 2", "planner 2"]);
    edit(&crew, "mine/crew.v0.json", |it| _ = it["seats"].as_array_mut().unwrap().pop());
    assert_eq!(again(""), ["echo 3"]);
    crew.run("crew ask planner hello").fails(1, "no seat is named planner");
    crew.json("crew down");
    std::fs::remove_dir_all(crew.file("mine")).unwrap();
    crew.run("crew up --detach").fails(1, "--built-in");
    assert!(again("--built-in --in-process").contains(&"planner 3".to_owned()));
    assert_eq!(again("--in-process").len(), 10);
}
