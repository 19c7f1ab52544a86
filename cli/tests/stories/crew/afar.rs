//! A crew, as other machines meet it.

use rustix::process::Signal;

use super::*;

#[test]
fn an_asker_on_another_vessel_that_slept_through_a_kernels_death_is_told() {
    let ([laptop, desk], model) = (fleet(["laptop", "desk"]), Model::start());
    let crew = Crew(desk);
    let mut kernel = Started::of(&mut crew.command("crew up"));
    until("it is seated", || kernel.so_far().out.contains("Ctrl-C"));
    crew.give(&model);
    crew.json("crew allow laptop");
    converge(&[&laptop, &crew]);
    let asked = Started::of(&mut asking(&laptop, "planner", "hang"));
    until("it thinks", || model.asked().len() == 1);
    signal(asked.pid(), Signal::STOP);
    signal(kernel.pid(), Signal::KILL);
    kernel.ended();
    crew.json("crew up --detach");
    converge(&[&laptop, &crew]);
    signal(asked.pid(), Signal::CONT);
    asked.ended().fails(1, "planner ended the ask with no reply");
}

#[test]
fn a_seat_on_another_vessel_is_asked_and_cancelled_with_no_words_in_the_ledger() {
    let ([laptop, desk], model) = (fleet(["laptop", "desk"]), Model::start());
    let crew = Crew::on(desk, "");
    crew.give(&model);
    crew.json("crew allow laptop");
    converge(&[&laptop, &crew]);
    assert_eq!(reply(Ran::of(&mut asking(&laptop, "echo", "zebra"), "")), "zebra");
    assert_eq!(
        reply(Ran::of(&mut asking(&laptop, "planner@desk", "zebra"), "")),
        "First words, and the rest."
    );
    let asked = Started::of(&mut asking(&laptop, "planner", "hang"));
    until("it thinks", || model.asked().len() == 2);
    let id = crew.payloads("ask").last().unwrap()["ask"].as_str().unwrap().to_owned();
    laptop.json(&format!("crew cancel {id}"));
    assert_eq!(asked.ended().fails(130, "Cancelled").json()["outcome"], "cancelled");
    assert!(!laptop.ledger().contains("zebra") && !laptop.ledger().contains("First words"));

    crew.json("crew down");
    converge(&[&laptop, &crew]);
    laptop.run("crew ask echo hello").fails(1, "echo on desk is dormant");
}

#[test]
fn only_an_allowed_machine_asks_or_says_yes_and_it_is_shown_who_wants_what() {
    let ([laptop, desk, stranger], model) = (fleet(["laptop", "desk", "stranger"]), Model::start());
    let crew = Crew::on(desk, "--in-process");
    crew.give(&model);
    crew.call("librarian", "acquire", json!({ "key": "gate", "text": "the code is zebra" }));
    converge(&[&laptop, &crew, &stranger]);
    let is_refused = |vessel: &Vessel| {
        let before = model.asked().len();
        has(vessel.run("crew ask librarian gate").fails(1, "").out, "creatura crew allow");
        assert_eq!(model.asked().len(), before);
    };
    is_refused(&laptop);
    crew.run("crew allow nobody").fails(1, "no machine here is called");
    assert_eq!(crew.json("crew allow laptop")["allowed"][0]["name"], "laptop");
    is_refused(&stranger);

    let sealing = calling("seal-record", json!({ "key": "gate" }));
    for yes in [false, true] {
        let mut asked = Started::of(asking(&laptop, "librarian", &sealing).args(["--as", "ci"]));
        let pending = waiting(&laptop, "seal-record");
        let mut own = waiting(&crew, "seal-record");
        assert_eq!(own["text"].take(), "the code is zebra");
        assert_eq!(pending, own);
        let shown = ["by", "machine", "on", "change"].map(|it| &pending[it]);
        assert_eq!(shown, ["ci", "laptop", "desk", "makes gate unchangeable"]);
        has(crew.run("crew approve").ok(), "librarian on desk, asked by ci on laptop");
        let id = pending["id"].as_str().unwrap();
        until("the asker is told", || asked.so_far().err.contains(&format!("crew approve {id}")));

        converge(&[&laptop, &stranger]);
        assert_eq!(stranger.json("crew approve")["pending"], json!([]));
        stranger.run(&format!("crew approve {id}")).fails(1, "names no one thing");
        forge_a_yes(&stranger, id, &crew.status()["vessel"]);
        converge(&[&crew, &stranger]);
        // A kernel hears entries in order, so by this answer it has heard that.
        is_refused(&stranger);
        laptop.json(&format!("crew approve {id} {}", if yes { "" } else { "--no" }));
        has(reply(asked.ended()), if yes { "seal-record landed" } else { "did not say yes" });
    }
    assert!(
        laptop.json("crew approve")["pending"] == json!([]) && !stranger.ledger().contains("zebra")
    );
    let purging = calling("purge-memory", json!({ "key": "gate" }));
    let asked = Started::of(&mut asking(&laptop, "librarian", &purging));
    waiting(&laptop, "purge-memory");
    crew.json("crew memory purge librarian gate");
    assert_eq!(waiting(&crew, "purge-memory")["text"], Value::Null);
    crew.json("crew deny laptop");
    has(asked.ended().fails(1, "").out, "does not take asks");
    until("nothing waits for it", || laptop.json("crew approve")["pending"] == json!([]));
    is_refused(&laptop);
    assert_eq!(laptop.json("crew card echo")["connected"], true);
    laptop.run("down").ok();
    has(laptop.run("crew roster").ok(), "alive when last heard");
}

fn forge_a_yes(vessel: &Vessel, id: &str, on: &Value) {
    use creatura_actors::api::{Review, Write};
    let fields = json!({ "id": id, "on": on, "yes": true }).as_object().unwrap().clone();
    let act = creatura_board::Act::ForView { name: "consent".into(), fields };
    let client = creatura_actors::Client::new(creatura_actors::Home::new(&vessel.home).unwrap());
    let write = Write::new("shell".parse().unwrap(), None, vec![act], Review::Nothing);
    assert!(client.call_blocking(write).unwrap().acted.denial.is_none());
}
