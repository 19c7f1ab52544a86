//! Each seat's job and each tool, by its effect.

use rustix::process::Signal;

use super::*;

#[test]
fn the_librarian_reads_the_weather_and_the_clock_and_is_refused_what_it_does_not_declare() {
    let (crew, model) = Crew::with_model();
    has(crew.call("librarian", "weather", json!({ "latitude": 48.5 })), "17.5");
    has(model.heads(), "/forecast?longitude=2&latitude=48.5");
    has(crew.call("librarian", "weather", json!({ "latitude": 480 })), "from -90 to 90");
    let before = creatura_actors::machine::now().to_string();
    let told = crew.call("librarian", "now", json!({}));
    let time = told.split(' ').next_back().unwrap().to_owned();
    assert!((before..=creatura_actors::machine::now().to_string()).contains(&time), "{told}");

    let watch = json!({ "name": "w", "metric": "parked", "op": ">", "threshold": 0 });
    has(
        crew.call("librarian", "add-watch", watch),
        "add \"tools:add-watch\" to this seat's capabilities",
    );
    assert_eq!(crew.json("crew watches")["watches"], json!([]));

    let before = model.asked().len();
    has(
        Ran::of(&mut asking(&crew, "librarian", "loop [\"now\", {}]"), "").fails(1, "").out,
        "3 rounds",
    );
    assert_eq!(model.asked().len() - before, 4);
}

#[test]
fn a_marker_wakes_the_critic_in_the_same_session() {
    let (crew, model) = Crew::with_model();
    crew.ask("echo", "an answer to weigh");
    has(crew.call("librarian", "mark", json!({ "kind": "whim", "note": "x" })), "no such kind");
    has(
        crew.call("librarian", "mark", json!({ "kind": "improvement", "note": "be zebra" })),
        "[critic]",
    );
    until("the critic is asked", || model.shown_to("critic").contains("be zebra"));
    has(model.shown_to("critic"), "an answer to weigh");
    let (markers, ask) = (crew.payloads("marker"), crew.payloads("ask").pop().unwrap());
    assert_eq!(
        (markers.len(), &ask["seat"], &ask["parent"]),
        (1, &json!("critic"), &markers[0]["id"])
    );
    assert!(!crew.ledger().contains("zebra"));
}

#[test]
fn the_grader_grades_the_sessions_answers_and_never_its_own() {
    let (crew, model) = Crew::with_model();
    has(crew.run("crew ask grader grade").fails(1, "").out, "never grade my own");
    assert!(model.asked().is_empty());
    crew.run("crew ask echo elsewhere --session other").ok();
    crew.ask("echo", "an answer to grade");
    crew.ask("grader", "grade");
    crew.ask("grader", "grade again");
    let posing = "crew ask planner hi --as kernel --session schedule:x";
    crew.run(posing).ok();
    assert!(!model.shown_to("planner").contains("asked_of_you_today"));
    let shown = model.shown_to("grader");
    assert!(
        shown.contains("an answer to grade")
            && !shown.contains("First words")
            && !shown.contains("elsewhere"),
        "{shown}"
    );
}

#[test]
fn mitl_reads_the_crews_documents_as_they_now_are_and_crew_reads_the_cards() {
    let (vessel, model) = (Vessel::empty("one"), Model::start());
    vessel.run("crew init mine").ok();
    let crew = Crew::on(vessel, "--manifest mine");
    crew.give(&model);
    std::fs::write(crew.file("mine/docs/new.md"), "Fridays are frozen.").unwrap();
    crew.ask("mitl", "what if we deploy?");
    has(model.shown_to("mitl"), "Fridays are frozen.");
    has(model.shown_to("mitl"), "policy/covenant-policy.v1.json");
    crew.ask("crew", "who is here?");
    has(model.shown_to("crew"), crew.seat("echo")["nature"].as_str().unwrap());
    crew.ask("planner", "ship it");
    has(model.shown_to("planner"), "what if we deploy?");
    has(model.shown_to("planner"), "numbered next steps");
}

#[test]
fn the_toolkeeper_shelves_a_server_and_proposes_to_retire_it_after_three_failed_checks() {
    let (crew, _model) = Crew::with_model();
    let script = crew.file("server.sh");
    std::fs::write(&script, format!("exec {BINARY} crew clock")).unwrap();
    let order = |it| crew.call_and_say(true, "toolkeeper", "services", it);
    let mine = || crew.json("crew services")["services"][1].take();
    order(json!({ "action": "retire", "name": "clock" }));
    has(crew.call("librarian", "now", json!({})), "no service on the shelf");
    order(json!({ "action": "register", "name": "mine", "command": [BINARY, "crew", "clock"] }));
    order(json!({ "action": "version", "name": "mine", "command": ["/bin/sh", script] }));
    assert_eq!((&mine()["version"], &mine()["tools"]), (&json!(2), &json!(["now"])));
    has(crew.call_and_say(true, "librarian", "now", json!({})), "Z");

    crew.json("crew services version mine -- /bin/sh server.sh");
    std::fs::write(&script, "exit 1").unwrap();
    crew.run("crew services add broken -- /bin/sh server.sh").fails(1, "does not answer");
    for strikes in 1..=3 {
        assert_eq!(crew.json("crew approve")["pending"], json!([]));
        crew.call("toolkeeper", "services", json!({ "action": "check" }));
        assert_eq!(mine()["strikes"], strikes);
    }
    crew.say(true, "retire");
    until("it is retired", || mine()["retired"] == true);
    order(json!({ "action": "restore", "name": "clock" }));
    std::fs::write(&script, format!("exec {BINARY} crew clock")).unwrap();
    has(crew.run("crew services add aaa -- /bin/sh server.sh").ok(), "aaa also offers now");
    std::fs::write(&script, "exit 1").unwrap();
    has(crew.call("librarian", "now", json!({})), "Z");
}

#[test]
fn a_red_watch_has_the_planner_choose_a_lever_which_waits_for_a_yes() {
    let (crew, model) = Crew::with_model();
    let watch = json!({ "name": "gone", "metric": "dormant", "op": ">", "threshold": 0 });
    crew.call_and_say(true, "monitor", "add-watch", watch);
    has(model.shown_to("monitor"), "\"alive\":10");
    signal(crew.pid_of("echo"), Signal::TERM);
    until("the planner is asked", || model.shown_to("planner").contains("restart-seats"));
    assert_eq!(
        (&crew.json("crew watches")["watches"][0]["red"], &crew.seat("echo")["state"]),
        (&json!(true), &json!("dormant"))
    );
    crew.say(true, "restart-seats");
    crew.await_seat("echo", "alive", 2);
}

#[test]
fn a_schedule_becomes_asks_with_its_notes_and_the_kernels_own_cannot_be_stopped() {
    let (vessel, model) = (with_files(&["planner"]), Model::start());
    edit(&vessel, "mine/templates/planner.v0.json", |it| {
        it["schedules"] = json!([{ "text": "look ahead", "every_s": 1 }])
    });
    let crew = Crew::on(vessel, "--manifest mine");
    crew.give(&model);
    until("it has notes", || model.shown_to("planner").contains("\"your_notes\":[\"First words"));
    crew.json("crew restart planner");
    let all = crew.json("crew schedules add planner tidy --every 1d")["schedules"].take();
    let kinds = Vec::from_iter(items(&all).iter().map(|it| it["kind"].as_str().unwrap()));
    assert_eq!(kinds, ["kernel", "kernel", "kernel", "kernel", "role", "human"]);
    let stopped = crew.json(&format!("crew schedules stop {}", all[4]["id"].as_str().unwrap()));
    assert_eq!(stopped["schedules"][4]["active"], false);
    has(crew.run("crew schedules").ok(), "  First words, and the rest.");
    let remove = |at: usize| {
        crew.run(&format!("--json crew schedules remove {}", all[at]["id"].as_str().unwrap()))
    };
    remove(4).fails(1, "stop it instead");
    assert_eq!(items(&remove(5).json()["schedules"]).len(), 5);
    crew.run("crew schedules stop leases").fails(1, "kernel's own");
}

#[test]
fn a_schedule_by_the_clock_is_due_at_its_time_in_this_machines_zone() {
    let (crew, model) = (Crew(with_files(&["planner"])), Model::start());
    edit(&crew, "mine/templates/planner.v0.json", |it| {
        it["schedules"] = json!([{ "text": "each second", "cron": "* * * * * *" }])
    });
    Ran::of(crew.command("crew up --detach --manifest mine").env("TZ", "<+05>-5"), "").ok();
    crew.give(&model);
    until("it is asked", || model.shown_to("planner").contains("each second"));
    crew.json("crew schedules add planner brief --at 9:30");
    let all = crew.json("crew schedules add planner brief --at 17:00")["schedules"].take();
    assert_eq!(all[5]["cron"], "30 9 * * *");
    has(all[5]["next"].as_str().unwrap(), "T04:30:00");
    has(all[6]["next"].as_str().unwrap(), "T12:00:00");
    for cron in ["mondays", "0 0 30 2 *"] {
        Ran::of(crew.command("crew schedules add planner x --cron").arg(cron), "")
            .fails(1, "gives no time");
    }
    crew.run("crew schedules add planner x --at 25:00").fails(2, "0:00 to 23:59");
}
