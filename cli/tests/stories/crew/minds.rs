//! The gateway, the meter and the stablekeeper.

use super::*;

#[test]
fn each_request_is_metered_and_a_drained_budget_stops_the_calls_until_a_refill() {
    let (crew, model) = Crew::with_model();
    crew.json("crew minds budget planner 0.003");
    assert_eq!(crew.ask("planner", "zebra"), "First words, and the rest.");
    let at_once = [(); 6].map(|()| Started::of(&mut asking(&crew, "planner", "zebra")));
    assert_eq!(at_once.map(Started::ended).iter().filter(|it| it.code == Some(0)).count(), 1);
    has(crew.run("crew ask planner zebra").fails(1, "").out, "spent my budget");
    assert_eq!((model.asked().len(), &model.asked()[0]["max_tokens"]), (2, &json!(1024)));
    let meter = crew.payloads("meter");
    assert_eq!(
        (meter.len(), &meter[0]["tokens_in"], &meter[0]["dollars"]),
        (2, &json!(1000), &json!(0.002))
    );
    assert!(!crew.ledger().contains("zebra"));
    crew.ask("critic", "another seat has its own purse");

    let refill = json!({ "action": "refill", "seat": "planner" });
    has(crew.call_and_say(false, "stablekeeper", "minds", refill.clone()), "did not say yes");
    crew.run("crew ask planner zebra").fails(1, "");
    crew.json(&format!("crew minds add free --endpoint {}", model.url));
    has(crew.run("crew ask planner ramble --mind free").ok(), "Cut off at 1024 tokens");

    let waiting = || items(&crew.json("crew approve")["pending"]).len();
    crew.json("crew minds check");
    until("a refill is proposed", || waiting() == 1);
    crew.json("crew minds refill planner");
    assert_eq!(waiting(), 0);
    crew.call_and_say(true, "stablekeeper", "minds", refill);
    crew.ask("planner", "zebra");
}

#[test]
fn the_stablekeeper_changes_minds_and_proposes_to_follow_a_change_of_terms() {
    let (crew, model) = Crew::with_model();
    let order = |it| crew.call_and_say(true, "stablekeeper", "minds", it);
    order(json!({ "action": "register", "name": "spare", "endpoint": model.url }));
    order(json!({ "action": "assign", "seat": "planner", "name": "spare" }));
    crew.ask("planner", "hello");
    assert_eq!(model.asked().last().unwrap()["model"], "spare");
    order(json!({ "action": "retire", "name": "spare" }));
    has(crew.ask("planner", "hello"), "Answered by scripted, since spare is not available");
    has(crew.run("crew ask planner hello --mind spare").fails(1, "").out, "not available");
    order(json!({ "action": "restore", "name": "spare" }));
    crew.run("crew ask planner hello --mind spare").ok();
    order(json!({ "action": "unassign", "seat": "planner" }));
    assert_eq!(crew.json("crew minds")["assignments"], json!({ "*": "scripted" }));

    *model.listing.lock().unwrap() =
        json!({ "id": "scripted", "pricing": { "prompt": "0.000003" } });
    has(crew.call("stablekeeper", "minds", json!({ "action": "check" })), "now lists $3 in");
    until("that is proposed", || crew.json("crew approve")["pending"] != json!([]));
    *model.listing.lock().unwrap() = json!({ "id": "scripted", "pricing": { "prompt": "0" } });
    crew.json("crew minds check");
    crew.say(true, "\"price_in\":3.0");
    until("that is refused", || {
        std::fs::read_to_string(crew.home.join("crew.log")).unwrap().contains("changed again")
    });
    *model.listing.lock().unwrap() =
        json!({ "id": "scripted", "pricing": { "prompt": "0.000003" } });
    crew.json("crew minds check");
    crew.say(true, "\"price_in\":3.0");
    until("the price is followed", || crew.json("crew minds")["minds"][0]["price_in"] == 3.0);
    let soon = creatura_actors::machine::now()
        .after(std::time::Duration::from_secs(20 * 86_400))
        .to_string();
    crew.json(&format!("crew minds add spare --endpoint {} --expires {}", model.url, &soon[..10]));
    has(crew.run("crew minds check").ok(), "spare ends on");
    has(
        crew.run(&format!("crew minds add old --endpoint {} --expires 2020-01-01", model.url)).ok(),
        "expired",
    );
    crew.json(&format!("crew minds add keyless --endpoint {} --key-env UNSET", model.url));
    crew.json("crew minds retire scripted");
    has(crew.ask("planner", "hello"), "Answered by spare");
}

#[test]
fn a_key_goes_to_its_endpoint_alone_and_an_unreachable_mind_invents_nothing() {
    let (crew, model) = (Crew(with_files(&["planner"])), Model::start());
    Ran::of(crew.command("crew up --detach --manifest mine").env("THE_KEY", "sk-4f9a"), "").ok();
    crew.json(&format!("crew minds add claude-haiku-4-5-20251001 --endpoint {} --protocol anthropic --key-env THE_KEY", model.url));
    assert_eq!(crew.ask("planner", "hello"), "In another tongue.");
    has(model.heads(), "x-api-key: sk-4f9a");
    assert_eq!(crew.payloads("meter")[0]["tokens_out"], 3);
    let body = crew.json("crew restart planner")["pid"].take();
    let environment = std::fs::read_to_string(format!("/proc/{body}/environ")).unwrap_or_default();
    assert!(
        !environment.contains("sk-4f9a") && !crew.run("crew minds --json").ok().contains("sk-4f9a")
    );

    crew.json(&format!("crew minds add gone --endpoint http://127.0.0.1:{}/v1", steady_port()));
    has(
        crew.run("crew ask planner hello --mind gone").fails(1, "").out,
        "crew minds assign planner",
    );
    assert_eq!(crew.payloads("meter").len(), 1);
    crew.run(&format!("crew minds add odd --endpoint {} --key-env gsk_4f9a", model.url))
        .fails(1, "not the key");
    crew.run("crew minds add odd --endpoint nowhere").fails(1, "http");
}
