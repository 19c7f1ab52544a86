//! What a seat remembers, and what is left of it after a purge.

use super::*;

#[test]
fn the_librarian_acquires_recalls_seals_and_purges() {
    let (crew, model) = Crew::of(&["librarian"]);
    let recalled = || {
        crew.run("crew ask librarian gate --session other").ok();
        model.shown_to("librarian")
    };
    let (acquire, key) = (
        |text| crew.call("librarian", "acquire", json!({ "key": "gate", "text": text })),
        json!({ "key": "gate" }),
    );
    acquire("the code is zebra");
    crew.json("crew down");
    crew.json("crew up --detach");
    has(recalled(), "the code is zebra");

    has(crew.call_and_say(false, "librarian", "seal-record", key.clone()), "did not say yes");
    let sealing =
        Started::of(&mut asking(&crew, "librarian", &calling("seal-record", key.clone())));
    until("it waits", || crew.json("crew approve")["pending"] != json!([]));
    let replacing = calling("acquire", json!({ "key": "gate", "text": "the code is okapi" }));
    for yes in [false, true] {
        let asked = Started::of(&mut asking(&crew, "librarian", &replacing));
        assert_eq!(waiting(&crew, "acquire")["text"], "the code is zebra");
        crew.say(yes, "acquire");
        has(reply(asked.ended()), if yes { "acquire landed" } else { "did not say yes" });
    }
    crew.say(true, "seal-record");
    has(reply(sealing.ended()), "has changed meanwhile");
    crew.call_and_say(true, "librarian", "seal-record", key.clone());
    has(acquire("the code is tapir"), "is sealed");
    has(recalled(), "the code is okapi");

    crew.call_and_say(
        true,
        "librarian",
        "purge-memory",
        json!({ "key": "gate", "text": "the code is okapi" }),
    );
    has(acquire("the code is tapir"), "or purged");
    has(recalled(), "\"purged\":\"sha256:");
    Ran::of(Command::new("grep").args(["-rq", "okapi"]).arg(&crew.home), "").fails(1, "");
}

#[test]
fn a_purge_takes_every_kept_ask_that_saw_the_record_or_saw_one_that_did() {
    let (crew, model) = Crew::of(&["librarian", "critic", "echo", "planner"]);
    crew.run("crew ask librarian before --session earlier").ok();
    crew.ask("librarian", "the code is a striped horse");
    crew.call("librarian", "acquire", json!({ "key": "gate", "text": "the code is zebra" }));
    for line in [
        "librarian striped --session a",
        "critic striped --session a",
        "critic striped --session a",
        "echo apart --session b",
    ] {
        crew.run(&format!("crew ask {line}")).ok();
    }
    crew.call("librarian", "mark", json!({ "kind": "improvement", "note": "striped" }));
    until("the critic has answered", || {
        items(&crew.json("crew replies critic")["replies"]).len() == 3
    });
    let mut hanging = Started::of(&mut crew.command("crew ask librarian hang"));
    until("words come", || hanging.so_far().out.contains("First words"));

    assert_eq!(
        crew.json("crew memory purge librarian gate"),
        json!({ "seat": "librarian", "purged": ["gate"], "asks": 7 })
    );
    crew.json("crew cancel");
    hanging.ended();
    let kept = crew.json("crew replies --last 99")["replies"].take();
    assert_eq!(Vec::from_iter(items(&kept).iter().map(|it| &it["text"])), ["before", "apart"]);
    crew.run("crew ask librarian again --session a").ok();
    assert!(!model.shown_to("librarian").contains("striped"));
    Ran::of(Command::new("grep").args(["-rqE", "zebra|striped"]).arg(&crew.home), "").fails(1, "");
}

/// The files are those that the released format has.
#[test]
fn with_no_model_and_no_crew_a_person_reads_and_purges_what_an_earlier_release_kept() {
    let crew = Crew::on(with_files(&["librarian", "echo"]), "--manifest mine");
    crew.json("crew down");
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/crew");
    Ran::of(Command::new("cp").args(["-R", stored]).arg(&crew.home), "").ok();

    let record = serde_json::from_str::<Value>(&crew.run("crew memory export librarian").ok())
        .unwrap()["records"][0]
        .take();
    assert_eq!([&record["key"], &record["text"]], ["gate", "the code is zebra"]);
    has(crew.run("crew memory").ok(), "gate  kept");
    has(crew.run("crew replies echo").ok(), "  > hello\n  hello\n");
    let minds = crew.json("crew minds");
    assert_eq!((&minds["budgets"]["*"], &minds["assignments"]["*"]), (&json!(2.0), &json!("old")));
    let tidy = crew.json("crew schedules")["schedules"][5].take();
    assert_eq!((&tidy["text"], &tidy["every_s"]), (&json!("tidy"), &json!(86_400)));
    assert_eq!(crew.json("crew services")["services"][0]["tools"], json!(["now"]));

    crew.run("crew memory purge librarian gait").fails(1, "keeps nothing under gait");
    crew.run("crew memory list libarian").fails(1, "no seat of this machine");
    crew.json("crew memory purge librarian --all");
    assert_eq!(crew.json("crew memory")["records"][0]["text"], Value::Null);
    Ran::of(Command::new("grep").args(["-rq", "zebra"]).arg(&crew.home), "").fails(1, "");
    let minds = crew.json("crew minds remove old");
    assert_eq!((&minds["minds"], &minds["assignments"]), (&json!([]), &json!({})));

    let model = Model::start();
    crew.json("crew up --detach");
    crew.give(&model);
    has(crew.call("librarian", "now", json!({})), "Z");
}
