//! The model seat, against a scripted server on loopback, in both protocols.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::agents::{agent, example};
use crate::harness::*;
use crate::http;
use crate::providers::{self, KEY, Served};

const SEATS: [&str; 2] = ["openai", "anthropic"];

/// Each one's head and body.
type Requests = Arc<Mutex<Vec<(String, Value)>>>;

enum Reply {
    Call(Value),
    Text(&'static str),
    /// With the request's headers as its body, as some servers do.
    Status(u16),
    /// A 200 with this `error`.
    Error(Value),
    Drop,
    Hang,
}

fn choose(tool: &str) -> Reply {
    Reply::Call(json!({ "tool": tool, "why": "it helps" }))
}

fn body(seat: &str, reply: &Reply) -> Value {
    let openai = |message| json!({ "model": "m", "choices": [{ "message": message }], "usage": { "prompt_tokens": 10, "completion_tokens": 3 } });
    let anthropic = |block| json!({ "model": "m", "content": [block], "usage": { "input_tokens": 10, "output_tokens": 3 } });
    match (seat, reply) {
        ("openai", Reply::Call(it)) => openai(
            json!({ "tool_calls": [{ "id": "1", "type": "function", "function": { "name": "choose", "arguments": it.to_string() } }] }),
        ),
        ("openai", Reply::Text(text)) => openai(json!({ "content": text })),
        (_, Reply::Call(it)) => {
            anthropic(json!({ "type": "tool_use", "id": "1", "name": "choose", "input": it }))
        }
        (_, Reply::Text(text)) => anthropic(json!({ "type": "text", "text": text })),
        (_, Reply::Error(error)) => json!({ "error": error }),
        _ => unreachable!(),
    }
}

/// Gives the flags that reach it, and what it is sent.
fn serve(seat: &'static str, script: Vec<Reply>) -> (String, Requests) {
    let (requests, script) = (Requests::default(), Mutex::new(script.into_iter()));
    let seen = requests.clone();
    let url = http::serve(move |mut request| {
        seen.lock().unwrap().push((request.head.clone(), request.body.clone()));
        let reply = script.lock().unwrap().next();
        match reply.unwrap_or(Reply::Drop) {
            Reply::Drop => {}
            Reply::Hang => request.hang(),
            Reply::Status(status) => request.answer(status, request.head.clone()),
            reply => request.answer(200, body(seat, &reply)),
        }
    });
    (format!("--json --seat {seat} --endpoint {url}/v1 --model m --key-env KEY"), requests)
}

#[test]
fn a_hidden_tool_nonsense_a_429_and_a_hang_each_cost_at_most_a_tick() {
    for seat in SEATS {
        let user = Vessel::empty("user");
        let (flags, requests) = serve(
            seat,
            vec![
                Reply::Status(429),
                choose("build"),
                Reply::Text("I am a teapot {"),
                Reply::Hang,
                Reply::Drop,
                Reply::Text("Sure!\n```json\n{\"tool\": \"test\", \"why\": \"next\"}\n```"),
                choose("publish"),
                choose("publish"),
                choose("publish-by-copy"),
            ],
        );
        let ran =
            Ran::of(example(&user, &format!("{flags} --model-timeout 5s")).env("KEY", KEY), "");
        let (json, out) = (ran.json(), ran.ok());
        for saying in ["names no tool", "no answer in 5s", "named publish, which is not on offer"] {
            assert!(out.contains(saying), "{seat}: {out}");
        }
        assert_eq!((&json["ticks"], out.matches("\"lied\"").count()), (&7.into(), 1));
        let counts = ["calls", "failed", "invalid", "prompt_tokens", "completion_tokens"]
            .map(|it| json["seat"][it].clone());
        assert_eq!(counts, [9, 3, 2, 60, 18], "{seat}");

        let requests = requests.lock().unwrap();
        let (head, last) = requests.last().unwrap();
        let path =
            if seat == "openai" { "POST /v1/chat/completions " } else { "POST /v1/messages " };
        assert!(
            head.starts_with(path) && head.contains(KEY) && last["max_tokens"] == 8192,
            "{head}{last}"
        );
        let offered = last["tools"].to_string();
        assert!(offered.contains("\"publish-by-copy\"") && !offered.contains("\"publish\""));
        assert!(
            last.to_string().contains("publish lied")
                && !last.to_string().contains("Published 1.2")
        );
    }
}

#[test]
fn the_key_reaches_no_log_and_no_tool_and_a_payload_no_shell() {
    let contract = "goal = ['noted']\n[facts.noted]\nfile = 'notes'\n[tools.note]\ngrants = ['noted']\n\
        payload = 'the notes'\ncommand = ['sh', '-c', 'cat > notes; env > env; echo sk-test-4f9a; exit 1']";
    // It never answers, so a request that went there would fail.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", silent.local_addr().unwrap());
    let content = "$(touch owned); `touch owned`\n";
    for seat in SEATS {
        let user = Vessel::empty("user");
        let noting = Reply::Call(json!({ "tool": "note", "why": KEY, "content": content }));
        let recall = Reply::Text("{\"protocol\": \"OpenAI\", \"window\": 1}");
        let (flags, _) = serve(seat, vec![Reply::Status(401), choose("note"), noting, recall]);
        let mut command =
            agent(&user, contract, &format!("{flags} --trace trace --extension biology"));
        let ran = Ran::of(
            command.envs([("KEY", KEY), ("RUST_LOG", "debug"), ("HTTP_PROXY", &proxy)]),
            "",
        );
        let all = [&ran.out[..], &ran.err, &user.read("trace"), &user.read("env")].concat();
        assert!(
            all.contains("answered 401")
                && all.contains("gave note no content")
                && !all.contains(KEY),
            "{all}"
        );
        assert!(all.contains(&format!("it recalls {} of 3", u8::from(seat == "openai"))));
        assert_eq!((ran.code, user.read("notes")), (Some(0), content.to_owned()));
        assert!(!std::fs::exists(user.file("owned")).unwrap());
    }
}

#[test]
fn no_model_is_called_unless_it_is_named() {
    let user = Vessel::empty("user");
    user.run("bench run --world flood --design plain --seat openai").fails(2, "--endpoint");
    user.run("bench run --world flood --design plain --endpoint x --model m").fails(1, "--seat");
    user.run("bench run --world flood --design plain --seat openai --endpoint x --model m")
        .fails(1, "URL");
}

#[test]
fn a_model_drives_the_convoy_and_what_is_not_listed_becomes_a_wait() {
    for (seat, mesh) in SEATS.into_iter().zip(["radio", "real"]) {
        let moves = ["load", "fly", "wait", "drive:r12:alba", "unload:alba", "wait", "unload:alba"];
        let (flags, requests) =
            serve(seat, moves.into_iter().chain(["wait"; 173]).map(choose).collect());
        let mut command = Vessel::empty("me").command("");
        command.current_dir("/").env("KEY", KEY);
        command.args(format!("convoy run --arm S --mesh {mesh} {flags}").split_whitespace());
        let run: Value = serde_json::from_str(&Ran::of(&mut command, "").ok()).unwrap();
        assert_eq!(run["measures"]["delivered"], 6);
        let bill = ["calls", "invalid", "promptTokens", "provider"].map(|it| &run["seat"][it]);
        assert_eq!(json!(bill), json!([180, 2, 1800, seat]));
        assert!(requests.lock().unwrap()[0].1.to_string().contains("r12 depot-alba"));
    }
    let (me, (flags, _)) =
        (Vessel::empty("me"), serve("openai", (0..7).map(|_| Reply::Status(404)).collect()));
    let mut command = me.command(&format!("convoy run --arm S {flags}"));
    let ran =
        Ran::of(command.env("KEY", KEY), "").fails(1, "keeps failing: the endpoint answered 404");
    assert!(!ran.err.contains(KEY));
}

const ONE_STEP: &str = "goal = ['done']\n[facts.done]\nfile = 'x'\n[tools.work]\ngrants = ['done']\ncommand = ['touch', 'x']";

#[test]
fn an_agent_runs_against_each_providers_dialect_and_a_cut_off_is_named() {
    for provider in providers::ALL {
        let Served { url, protocol, model, refusals } = provider.start();
        let flags =
            format!("--json --seat {protocol} --endpoint {url} --model {model} --key-env KEY");
        let user = Vessel::empty("user");
        let two_steps = format!(
            "{ONE_STEP}\nrequires = ['ready']\n[facts.ready]\nfile = 'y'\n[tools.prepare]\ngrants = ['ready']\ncommand = ['touch', 'y']"
        );
        let run = |more| {
            Ran::of(agent(&user, &two_steps, &format!("{flags} {more}")).env("KEY", KEY), "")
        };

        let ran = run("--max-tokens 300").fails(1, "").json();
        assert_eq!(ran["reason"], "seat-failed", "{provider:?}");
        assert!(ran["notes"][0].as_str().unwrap().contains("cut off at 300 tokens"), "{ran}");
        refusals.lock().unwrap().clear();
        let ran = run("").json();
        let refusals = refusals.lock().unwrap();
        assert_eq!(
            (&ran["outcome"], &ran["ticks"]),
            (&json!("real"), &json!(2)),
            "{provider:?}: {ran}"
        );
        assert_eq!(ran["seat"]["calls"], 2 + refusals.len());
        let most = if provider == providers::Provider::Vllm { 4 } else { 2 };
        assert!(refusals.len() <= most && ran["seat"]["completion_tokens"] == 3000, "{refusals:?}");
    }
}

#[test]
fn a_model_that_keeps_failing_is_named_as_the_cause_under_every_design() {
    for design in ["plain", "colony", "hybrid", "map-keeper", "orienting"] {
        let user = Vessel::founded("user");
        let quota =
            || Reply::Error(json!({ "code": "insufficient_quota", "message": "pay first" }));
        let (flags, _) = serve("openai", (0..9).map(|_| quota()).collect());
        let flags = format!("{} --design {design} --claim k", flags.replace("--json", ""));
        let story = Ran::of(agent(&user, ONE_STEP, &flags).env("KEY", KEY), "").fails(1, "").out;
        let last = story.split_once("\nLast, ").expect(&story).1;
        assert!(last.contains("pay first") && !story.contains("no way"), "{story}");
        assert!(!last.contains("failed 0") && last.contains("of no use 0"), "{story}");
        assert_eq!(user.row("k")["reason"], "its seat keeps failing");
    }
}

#[test]
fn an_overload_is_waited_out_aloud_until_the_patience_ends() {
    let overload = || {
        let within = Reply::Error(json!({ "type": "overloaded_error" }));
        vec![
            Reply::Status(529),
            Reply::Status(503),
            within,
            Reply::Status(429),
            Reply::Status(529),
            choose("work"),
        ]
    };
    let user = Vessel::empty("user");
    let (flags, requests) = serve("anthropic", overload());
    let impatient = format!("{flags} --model-patience 1ms --design plain");
    let ran = Ran::of(agent(&user, ONE_STEP, &impatient).env("KEY", KEY), "").fails(1, "");
    assert_eq!((&ran.json()["reason"], requests.lock().unwrap().len()), (&json!("seat-failed"), 3));

    // Its waits come to over fifteen seconds.
    let (flags, _) = serve("anthropic", overload());
    let ran =
        Ran::of(agent(&user, ONE_STEP, &flags).env("KEY", KEY), "").fails(0, "Waiting 8s for m");
    assert_eq!((&ran.json()["ticks"], &ran.json()["seat"]["failed"]), (&json!(1), &json!(5)));
}

#[test]
fn an_answer_that_ends_in_a_failure_is_none() {
    let call = body("openai", &choose("work"))["choices"][0]["message"].take();
    for (seat, answer, saying) in [
        (
            "openai",
            json!({ "choices": [{ "message": call, "finish_reason": "content_filter" }] }),
            "`content_filter`",
        ),
        (
            "openai",
            json!({ "choices": [{ "message": call, "error": { "message": "upstream" } }] }),
            "upstream",
        ),
        ("anthropic", json!({ "content": [], "stop_reason": "refusal" }), "`refusal`"),
        (
            "responses",
            json!({ "output": [], "incomplete_details": { "reason": "content_filter" } }),
            "`content_filter`",
        ),
        ("openai", json!([1, { "choices": 2 }]), "not of its protocol"),
    ] {
        let url = http::serve(move |mut request| request.answer(200, &answer));
        let flags = format!("--json --seat {seat} --endpoint {url} --model m --ticks 1");
        let ran = Ran::of(&mut agent(&Vessel::empty("user"), ONE_STEP, &flags), "").fails(1, "");
        assert!(ran.out.contains(saying) && ran.json()["seat"]["failed"] != 0, "{ran:?}");
    }
}

#[test]
fn a_model_is_told_who_it_is_under_any_design() {
    let (user, (flags, requests)) = (Vessel::empty("user"), serve("openai", vec![choose("work")]));
    let who = "--role porter --principal ops --commitment tidy --commitment brief --scope staging";
    Ran::of(agent(&user, ONE_STEP, &format!("{flags} {who}")).env("KEY", KEY), "").ok();
    let shown = requests.lock().unwrap()[0].1["messages"][1]["content"].take();
    let you = serde_json::from_str::<Value>(shown.as_str().unwrap()).unwrap()["you"].take();
    let told = ["role", "principal", "commitments", "scope"].map(|it| &you[it]);
    assert_eq!(json!(told), json!(["porter", "ops", ["tidy", "brief"], "staging"]));
}
