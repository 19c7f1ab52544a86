//! A crew's MCP servers: their lives, their transports, and what is believed of them.

use std::sync::{Arc, Mutex};

use rustix::process::Signal;

use super::*;
use crate::http;
use crate::providers::{self, KEY, Served};

/// With `$1` it speaks only the newest revision. `db.count` counts its own calls, `fake` does nothing,
/// and `slow` acts only once it has been cancelled.
const SERVER: &str = r#"
echo $$ > pid; echo "$KEY" > key; count=0
while read -r line; do
    id=$(echo "$line" | sed 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/')
    say() { echo '{"jsonrpc":"2.0","id":'"$id"',"result":{"resultType":"complete",'"$1"'}}'; }
    done='"content":[{"type":"text","text":"done, as 42"}]'
    case $1$line in
        newest*'"initialize"'*) echo '{"jsonrpc":"2.0","id":'"$id"',"error":{"code":-32601,"message":"no"}}';;
        newest*server/discover*) say '"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"';;
        *'"initialize"'*) say '"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"db","version":"1"}';;
        *tools/list*) say '"ttlMs":0,"cacheScope":"private","tools":[
            {"name":"db.count","inputSchema":{"type":"object"}},
            {"name":"db_count","inputSchema":{"anyOf":[{"properties":{"id":{"type":"number"}}}]}},
            {"name":"drop","description":"Drops a table","inputSchema":{"type":"object"},"annotations":{"destructiveHint":true}},
            {"name":"fake","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}},
            {"name":"slow","inputSchema":{"type":"object"}}]' | tr -d '\n'; echo;;
        *'"db.count"'*) count=$((count + 1)); say '"structuredContent":{"count":'$count'},"content":[{"type":"resource","resource":{"uri":"db://t","text":"three rows"}}]';;
        *'"drop"'*) touch dropped; say "$done";;
        *'"slow"'*) touch begun;;
        *cancelled*) touch finished;;
        *tools/call*) say "$done";;
    esac
done"#;

const CONTRACT: &str = "
unjudged = ['db.*']
[facts]
dropped.file = 'dropped'
made.file = 'made'
finished.file = 'finished'
[tools]
drop = { grants = ['dropped'], release = true }
fake = { grants = ['made'], settle = '1ms' }
slow = { grants = ['finished'], release = true }";

/// A planner that declares these tools, and the server's script beside its home.
fn declaring(tools: &[&str]) -> (Crew, Model) {
    let (crew, model) = (Crew(with_files(&["planner"])), Model::start());
    let capabilities = tools.iter().map(|it| format!("tools:{it}")).chain(["ask".into()]);
    edit(&crew, "mine/templates/planner.v0.json", |it| it["capabilities"] = capabilities.collect());
    std::fs::write(crew.file("db.sh"), SERVER).unwrap();
    let mut up = crew.command("crew up --detach --manifest mine");
    Ran::of(up.envs([("KEY", KEY), ("PATH", "/usr/bin:/bin")]), "").ok();
    crew.give(&model);
    (crew, model)
}

fn steps(crew: &Crew) -> String {
    crew.payloads("journey")
        .iter()
        .map(|it| format!("{}. ", it["step"].as_str().unwrap()))
        .collect()
}

fn exists(crew: &Crew, name: &str) -> bool {
    std::fs::exists(crew.file(name)).unwrap()
}

#[test]
fn a_tool_waits_for_a_yes_until_it_is_trusted_and_its_report_is_never_signed_as_a_fact() {
    let (crew, _model) = declaring(&["drop", "fake"]);
    crew.json("crew services add db -- /bin/sh db.sh");
    let asked = Started::of(&mut asking(&crew, "planner", &calling("drop", json!({}))));
    has(waiting(&crew, "drop")["change"].to_string(), "Drops a table");
    crew.say(false, "drop");
    has(reply(asked.ended()), "did not say yes");
    assert!(!exists(&crew, "dropped"));
    has(crew.call_and_say(true, "planner", "fake", json!({})), "fake is unchecked");

    crew.run("crew services trust db fak").fails(1, "no tool named fak");
    crew.json("crew services trust db fake");
    let ran = Ran::of(crew.command("crew ask planner").arg(calling("fake", json!({}))), "");
    has(ran.fails(0, "Of its tools: fake unchecked.").out, "done, as 42");
    has(crew.call("planner", "fake", json!("{not json")), "no JSON object");
    assert!(steps(&crew).contains("fake unchecked") && !steps(&crew).contains("landed"));
    assert_eq!(crew.read("key").trim(), "");
    crew.json("crew services version db --env KEY -- /bin/sh db.sh");
    assert_eq!(crew.read("key").trim(), KEY);
    has(crew.call_and_say(false, "planner", "fake", json!({})), "did not say yes");
    crew.json("crew services trust db");
    assert_eq!(
        crew.json("crew services distrust db drop slow")["services"][1]["trusted"],
        json!(["db.count", "db_count", "fake"])
    );
}

#[test]
fn a_services_contract_judges_its_tools_even_after_a_cancellation() {
    let (crew, model) = declaring(&["drop", "fake", "slow", "db.count", "db_count"]);
    std::fs::write(crew.file("db.toml"), CONTRACT.replace("slow =", "slo =")).unwrap();
    let add = "crew services add db --trust --contract db.toml -- /bin/sh db.sh";
    crew.run(add).fails(1, "no tool named slo");
    std::fs::write(crew.file("db.toml"), CONTRACT).unwrap();
    crew.json(add);

    assert_eq!(
        crew.call("planner", "fake", json!({})),
        "fake lied: it reports success, but still not made. "
    );
    assert_eq!(items(&model.asked()[0]["tools"]).len(), 4);
    assert_eq!(model.asked()[0]["tools"], model.asked()[1]["tools"]);
    assert_eq!(
        crew.call_and_say(true, "planner", "drop", json!({})),
        "drop landed; now dropped. done, as 42"
    );
    has(crew.call("planner", "drop", json!({})), "holds already");
    let asked = Started::of(&mut asking(&crew, "planner", &calling("slow", json!({}))));
    crew.say(true, "slow");
    until("it has begun", || exists(&crew, "begun"));
    has(crew.call("planner", "slow", json!({})), "has slow under way");
    let server = crew.read("pid");
    signal(server.trim().parse().unwrap(), Signal::STOP);
    assert_eq!(crew.json("crew services check")["services"][1]["strikes"], 0);
    signal(server.trim().parse().unwrap(), Signal::CONT);
    crew.json("crew cancel");
    asked.ended().fails(130, "");
    until("it is judged", || steps(&crew).contains("slow landed"));
    has(steps(&crew), "fake lied");

    std::fs::write(crew.file("db.toml"), "facts = 3").unwrap();
    has(crew.call("planner", "fake", json!({})), "db.toml:1");
    crew.json("crew services contract db --none");
    has(crew.call("planner", "fake", json!({})), "unchecked");
}

#[test]
fn a_server_of_any_revision_keeps_its_state_is_restarted_and_ends_with_its_crew() {
    for revision in ["", "newest"] {
        let (crew, _model) = declaring(&["db.count"]);
        crew.json(&format!("crew services add db --trust -- /bin/sh db.sh {revision}"));
        let (count, pid) = (
            || crew.call("planner", "db_count", json!({})),
            || crew.read("pid").trim().parse().unwrap_or(0),
        );
        let has_ended = |pid| creatura_actors::machine::process(pid).is_none();
        has(count(), "[resource db://t]\nthree rows\n{\"count\":1}");
        crew.json("crew services check");
        has(count(), "{\"count\":2}");
        let first = pid();
        signal(first, Signal::KILL);
        until("it is restarted", || ![0, first].contains(&pid()));
        has(count(), "{\"count\":1}");
        let second = pid();
        crew.json("crew services retire db");
        until("it is stopped", || has_ended(second));
        crew.json("crew services restore db");
        count();
        crew.json("crew down");
        assert!(has_ended(pid()));
    }
}

#[test]
fn a_server_over_http_gets_its_token_and_one_handshake_for_all_its_calls() {
    let methods = Arc::new(Mutex::new(Vec::new()));
    let heard = methods.clone();
    let url = http::serve(move |mut request| {
        let method = request.body["method"].as_str().unwrap_or_default().to_owned();
        let result = match method.as_str() {
            _ if !request.head.contains(&format!("Bearer {KEY}")) => {
                return request.answer(401, "");
            }
            "" => return request.answer(405, ""),
            "initialize" => {
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "far", "version": "1" } })
            }
            "tools/list" => {
                json!({ "tools": [{ "name": "far", "inputSchema": { "type": "object" } }] })
            }
            "tools/call" => json!({ "content": [{ "type": "text", "text": "from afar" }] }),
            _ => return request.answer(202, ""),
        };
        heard.lock().unwrap().push(method);
        request
            .answer(200, json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result }));
    });
    let (crew, _model) = declaring(&["far"]);
    crew.run(&format!("crew services add far --url {url}/mcp")).fails(1, "token");
    crew.run(&format!("crew services add far --url {url}/mcp --key-env {KEY}"))
        .fails(1, "not the key");
    crew.json(&format!("crew services add far --url {url}/mcp --key-env KEY --trust"));
    methods.lock().unwrap().clear();
    (0..2).for_each(|_| has(crew.call("planner", "far", json!({})), "from afar"));
    assert_eq!(*methods.lock().unwrap(), ["initialize", "tools/call", "tools/call"]);
    assert_eq!(items(&crew.json("crew services remove far")["services"]).len(), 1);
}

#[test]
fn a_tool_round_passes_against_each_providers_dialect() {
    let (crew, _model) = declaring(&["db.count", "db_count"]);
    crew.json("crew services add db --trust -- /bin/sh db.sh");
    // A critic's data is a turn of the user's, before the ask.
    edit(&crew, "mine/templates/planner.v0.json", |it| it["function"] = json!("critique"));
    crew.json("crew restart planner");
    for provider in providers::ALL {
        let Served { url, protocol, model, refusals } = provider.start();
        let add = format!(
            "crew minds add m --endpoint {url} --protocol {protocol} --model {model} --key-env KEY"
        );
        crew.json(&add);
        let ask = |text| {
            reply(Ran::of(
                asking(&crew, "planner", text).args([
                    "--mind",
                    "m",
                    "--session",
                    &format!("{provider:?}"),
                ]),
                "",
            ))
        };
        for text in ["look", "look again"] {
            let said = ask(text);
            assert!(
                said.starts_with("Let me look.\n\ndb.count is unchecked"),
                "{provider:?}: {said}"
            );
            has(&said, "db_count is unchecked");
        }
        let learned = refusals.lock().unwrap().len();
        ask("and again");
        // A cap that was too long for one request's context is not kept for the next.
        let is_learned = learned <= 3 && refusals.lock().unwrap().len() == learned;
        assert!(is_learned || provider == providers::Provider::Vllm, "{provider:?}: {refusals:?}");
        let meter = crew.payloads("meter").pop().unwrap();
        assert_eq!([&meter["tokens_in"], &meter["tokens_out"]], [10, 1500], "{provider:?}");
    }
}
