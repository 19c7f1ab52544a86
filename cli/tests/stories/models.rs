//! The model seat, against a scripted server on loopback, in both protocols.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::agents::{agent, example};
use crate::harness::*;

const KEY: &str = "sk-test-4f9a";
const SEATS: [&str; 2] = ["openai", "anthropic"];

/// Each one's head and body.
type Requests = Arc<Mutex<Vec<(String, Value)>>>;

enum Reply {
    Call(Value),
    Text(&'static str),
    /// With the request's headers as its body, as some servers do.
    Status(u16),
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
        _ => unreachable!(),
    }
}

/// Gives the flags that reach it, and what it is sent.
fn serve(seat: &'static str, script: Vec<Reply>) -> (String, Requests) {
    let (server, requests) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let url = format!("http://{}/v1", server.local_addr().unwrap());
    let seen = requests.clone();
    std::thread::spawn(move || {
        for (reply, stream) in script.into_iter().zip(server.incoming()) {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")).unwrap();
            let mut request = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut request).unwrap();
            seen.lock().unwrap().push((head.clone(), serde_json::from_slice(&request).unwrap()));
            let (status, text) = match reply {
                Reply::Drop => continue,
                Reply::Hang => {
                    _ = stream.read(&mut [0]);
                    continue;
                }
                Reply::Status(status) => (status, head),
                reply => (200, body(seat, &reply).to_string()),
            };
            let headers = "content-type: application/json\r\nretry-after: 0\r\nconnection: close";
            write!(
                stream.get_mut(),
                "HTTP/1.1 {status} X\r\n{headers}\r\ncontent-length: {}\r\n\r\n{text}",
                text.len()
            )
            .unwrap();
        }
    });
    (format!("--json --seat {seat} --endpoint {url} --model m --key-env KEY"), requests)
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
            head.starts_with(path) && head.contains(KEY) && last["max_tokens"] == 300,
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
        let (flags, requests) = serve(
            seat,
            vec![Reply::Status(401), Reply::Status(401), choose("note"), noting, recall],
        );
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
        assert_eq!(requests.lock().unwrap()[0].1["max_tokens"], 4096);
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
