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
    assert_eq!(model.asked().len(), 2);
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
    has(crew.run("crew ask planner ramble --mind free").ok(), "Cut off at 8192 tokens");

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

#[test]
fn one_ask_stops_near_the_budget_even_if_its_mind_ignores_the_cap() {
    let (crew, model) = Crew::of(&["planner", "critic", "librarian"]);
    crew.json(&format!("crew minds add scripted --endpoint {} --price-out 5000", model.url));
    has(crew.ask("planner", "ramble"), "Cut off at 200 tokens. My budget pays for no more");
    has(crew.ask("critic", "gush"), "Cut off at 200 tokens");
    crew.json(&format!("crew minds add scripted --endpoint {} --price-in 5000", model.url));
    has(crew.run("crew ask librarian hello").fails(1, "").out, "too little left for this");
    let purses = crew.json("crew minds")["purses"].take();
    let spent = Vec::from_iter(items(&purses).iter().map(|it| it["spent"].as_f64().unwrap()));
    assert!(spent[0] < 1.6 && spent[1..] == [0.0, 1.0], "{purses}");
    assert!(items(&purses).iter().all(|it| it["drained"] == true) && model.asked().len() == 2);
}

#[test]
fn a_mind_with_no_price_has_a_daily_limit_in_tokens_and_needs_no_place_in_the_template() {
    let (vessel, model) = (with_files(&["planner"]), Model::start());
    edit(&vessel, "mine/templates/planner.v0.json", |it| {
        _ = it.as_object_mut().unwrap().remove("mind")
    });
    let crew = Crew::on(vessel, "--manifest mine");
    crew.json(&format!("crew minds add another --endpoint {}", model.url));
    crew.json(&format!("crew minds add free --endpoint {} --max-tokens 30000", model.url));
    crew.json("crew minds assign planner free");
    assert_eq!(crew.ask("planner", "gorge"), "First words, and the rest.");
    assert_eq!(
        [&model.asked()[0]["model"], &model.asked()[0]["max_tokens"]],
        [&json!("free"), &json!(30_000)]
    );
    has(crew.run("crew ask planner hello").fails(1, "").out, "spent my budget of tokens");
    assert_eq!(crew.json("crew minds refill planner")["purses"][0]["tokens_left"], 2_000_000);
    crew.ask("planner", "hello");
    crew.json("crew minds budget * --tokens 0");
    crew.run("crew ask planner hello").fails(1, "");
}

#[test]
fn an_overloaded_mind_is_tried_again_and_one_that_is_down_leaves_the_ask_to_the_next() {
    let ((crew, model), spare) = (Crew::of(&["librarian"]), Model::start());
    for status in [429, 503, 529] {
        model.statuses.lock().unwrap().push(status);
        assert_eq!(crew.ask("librarian", "hello"), "First words, and the rest.");
    }
    crew.json(&format!("crew minds add spare --endpoint {} --price-in 9", spare.url));
    model.statuses.lock().unwrap().extend([500, 200, 401]);
    has(crew.run("crew ask librarian hello --mind scripted").fails(1, "").out, "answered 401");
    has(crew.run("crew ask librarian hello --mind scripted").fails(1, "").out, "answered 500");
    crew.run("crew ask librarian hello --mind scripted").ok();
    model.statuses.lock().unwrap().push(400);
    has(crew.run("crew ask librarian hello").fails(1, "").out, "declined this");
    assert!(spare.asked().is_empty());

    // It goes down in the middle of an ask, and the next mind is told what has been done.
    crew.call("librarian", "acquire", json!({ "key": "k", "text": "t" }));
    let asked = Started::of(&mut asking(
        &crew,
        "librarian",
        &calling("seal-record", json!({ "key": "k" })),
    ));
    waiting(&crew, "seal-record");
    model.statuses.lock().unwrap().extend([500, 500]);
    crew.say(true, "seal-record");
    has(
        reply(asked.ended()),
        "Answered by spare, since scripted is not available: the endpoint answered 500",
    );
    has(spare.shown_to("librarian"), "seal-record landed");
    assert!(!spare.asked()[0].to_string().contains("tool_calls"));
}
