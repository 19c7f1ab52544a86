//! `host` and `mcp`, spoken to by hand. `hosts/tests` has the real frameworks and clients.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const CONTRACT: &str = r#"
goal = ["live"]
unjudged = ["read_*"]
[facts.built]
file = "built"
[facts.live]
command = ["sh", "-c", "[ ! -e broken ] || exit 9; [ -e live ]"]
[tools.build]
grants = ["built"]
settle = "1ms"
[tools.deploy]
requires = ["built"]
grants = ["live"]
release = true
settle = "1ms"
"#;

struct Talk(Child, BufReader<ChildStdout>);

impl Talk {
    fn with(me: &Vessel, mut command: Command) -> Self {
        std::fs::write(me.file("site.toml"), CONTRACT).unwrap();
        command.env("PATH", "/usr/bin:/bin").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }

    fn mcp(me: &Vessel) -> Self {
        let mut server = Self::with(me, me.command("mcp serve"));
        let client = json!({ "name": "test", "version": "1" });
        server.rpc(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        server
    }

    fn ask(&mut self, line: impl std::fmt::Display) -> Value {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        serde_json::from_str(&(&mut self.1).lines().next().unwrap().unwrap()).unwrap()
    }

    fn admit(&mut self, tool: &str) -> Value {
        self.ask(json!({ "op": "admit", "tool": tool }))
    }

    /// Admits `tool`, has it make a file if one is named, and has it claim success.
    fn call(&mut self, me: &Vessel, tool: &str, makes: Option<&str>) -> Value {
        let call = self.admit(tool)["call"].clone();
        makes.into_iter().for_each(|it| std::fs::write(me.file(it), "").unwrap());
        self.ask(json!({ "op": "judge", "call": call, "ok": true, "output": "all done" }))
    }

    fn rpc(&mut self, method: &str, params: Value) -> Value {
        self.ask(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        self.0.stdin.take();
        _ = self.0.wait();
    }
}

#[track_caller]
fn says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|it| it.contains(words)), "{text} lacks `{words}`");
}

#[test]
fn a_host_stops_over_budget_and_for_good_after_two_idle_rounds() {
    let me = Vessel::founded("me");
    let mut host = Talk::with(&me, me.command("host --contract site.toml --claim site"));
    let offer = json!({ "op": "offer", "tools": ["read_file", "rm", "build"], "id": "x" });
    let expected =
        json!({ "tools": ["read_file", "build"], "stop": null, "goal": false, "id": "x" });
    assert_eq!(host.ask(&offer), expected);
    says(&host.admit("deploy")["text"], "it needs built");
    says(&host.call(&me, "build", None)["text"], "build lied");
    says(&host.admit("rm")["text"], "not in the contract");
    says(&host.admit("build")["stop"], "not on offer");
    assert_eq!(
        (&host.admit("read_file")["admit"], &host.ask(&offer)["tools"]),
        (&json!(false), &json!([]))
    );

    assert_eq!(host.ask(r#"{"op":"round"}"#)["stop"], Value::Null);
    assert_eq!(host.admit("read_file")["admit"], true);
    says(&host.ask(r#"{"op":"round"}"#)["stop"], "no progress");
    assert_eq!(host.admit("read_file")["admit"], false);
    assert_eq!(me.row("site")["reason"], "it makes no progress");
    assert!(!me.ledger().contains("all done"));
}

#[test]
fn a_release_needs_approval_and_runs_once() {
    let me = Vessel::empty("me");
    let mut host = Talk::with(&me, me.command("host --contract site.toml"));
    assert_eq!(host.call(&me, "build", Some("built"))["text"], "build landed; now built.");
    says(&host.admit("build")["text"], "holds already");
    says(&host.admit("deploy")["text"], "--approve deploy");
    let mut host = Talk::with(&me, me.command("host --contract site.toml --approve deploy"));
    assert_eq!([0, 1].map(|_| host.admit("deploy")["admit"] == true), [true, false]);
    drop(host);
    let mut host = Talk::with(&me, me.command("host --contract site.toml --approve deploy"));
    says(&host.admit("deploy")["text"], "--redo deploy");
    let mut host = Talk::with(&me, me.command("host --contract site.toml --redo deploy"));
    assert_eq!(host.call(&me, "deploy", Some("live"))["goal"], true);
    me.run("agent run site.toml").fails(1, "`build` has no `command`");
}

#[test]
fn a_host_answers_nonsense_and_a_broken_probe_with_errors_and_stops_when_its_claim_is_gone() {
    let me = Vessel::founded("me");
    let mut host = Talk::with(&me, me.command("host --contract site.toml --claim site"));
    for line in ["}", "[]", r#"{"op":"fly"}"#, r#"{"op":"admit"}"#, &"x".repeat(600_000)] {
        says(&host.ask(line)["error"], "is no request");
    }
    says(&host.ask(r#"{"op":"judge","call":1,"ok":true}"#)["error"], "no such call");
    says(&host.call(&me, "build", Some("broken"))["error"], "can't tell whether `live` holds");
    std::fs::remove_file(me.file("broken")).unwrap();
    let mut second = me.command("host --contract site.toml --claim site");
    Ran::of(second.env("PATH", "/usr/bin:/bin"), "").fails(3, "is held by site on me");

    let session = me.row("site")["holder"]["session"].as_str().unwrap().to_owned();
    me.run(&format!("cell --as site --session {session} handoff site")).ok();
    says(&host.admit("read_file")["text"], "no longer its own");
}

#[test]
fn nothing_slips_past_the_proxy() {
    let me = Vessel::empty("me");
    let server = r#"
        for result in '"resultType":"input_required"' '"content":[],"structuredContent":{"ok":1}' '"prompts":[]'; do
            read -r line; echo "$line" >> heard; echo 'a stray log line'
            echo "{\"jsonrpc\":\"2.0\",\"id\":\"1\",\"result\":{$result}}"
        done"#;
    let mut proxy = Talk::with(&me, me.script("mcp proxy --contract site.toml", server));
    for line in [
        r#"[{"id":1,"method":"tools/call","params":{"name":"rm"}}]"#,
        r#"{"method":"tools/call","params":{"name":"rm"}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":["rm"]}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"rm"},}"#,
    ] {
        assert!(proxy.ask(line)["error"]["code"].is_i64(), "{line}");
    }
    let call = json!({ "name": "build", "task": { "ttl": 1 } });
    assert_eq!(proxy.rpc("tools/call", call.clone())["result"]["resultType"], "input_required");
    let text = "build lied: it reports success, but still not built.";
    let verdict = json!({ "content": [{ "type": "text", "text": text }], "isError": true });
    assert_eq!(proxy.rpc("tools/call", call.clone())["result"], verdict);
    says(&proxy.rpc("tools/call", call)["result"]["content"][0]["text"], "refused");
    assert_eq!(proxy.rpc("prompts/list", json!({}))["result"], json!({ "prompts": [] }));
    assert!(me.read("heard").lines().count() == 3 && !me.read("heard").contains("task"));
}

/// It answers each call at once, but for `deploy`, which lands without a word once it is cancelled.
const SERVER: &str = r#"
    while read -r line; do
        id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
        case $line in
            *cancelled*) touch live; continue;;
            *deploy*) continue;;
            *build*) touch built;;
        esac
        echo '{"jsonrpc":"2.0","id":'$id',"result":{"content":[{"type":"text","text":"id 42"}],"structuredContent":{"id":42}}}'
    done"#;

#[test]
fn the_proxy_gives_a_true_result_beside_its_verdict_and_never_stops_unjudged_tools() {
    let me = Vessel::empty("me");
    let mut proxy = Talk::with(&me, me.script("mcp proxy --contract site.toml", SERVER));
    let mut call = |name| proxy.rpc("tools/call", json!({ "name": name }))["result"].take();
    let texts =
        ["build landed; now built.", "id 42"].map(|it| json!({ "type": "text", "text": it }));
    assert_eq!(
        call("build"),
        json!({ "content": texts, "structuredContent": { "id": 42 }, "isError": false })
    );
    (0..6).for_each(|_| says(&call("build")["content"][0]["text"], "holds already"));
    (0..4).for_each(|_| says(&call("rm")["content"][0]["text"], "not in the contract"));
    says(&call("deploy")["content"][0]["text"], "the run has stopped");
    assert_eq!(call("read_file")["structuredContent"]["id"], 42);
}

#[test]
fn a_cancelled_call_that_finishes_is_judged_whether_or_not_it_answers() {
    let answering = SERVER.replace("touch live; continue", "id=7");
    for (server, step) in [
        (SERVER, "deploy landed"),
        (&answering, "deploy lied"),
        (&SERVER.replace("touch live;", ""), "deploy unchecked"),
    ] {
        let me = Vessel::founded("me");
        std::fs::write(me.file("built"), "").unwrap();
        let line = "mcp proxy --contract site.toml --approve deploy --claim site";
        let mut proxy = Talk::with(&me, me.script(line, server));
        let call = json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": { "name": "deploy" } });
        let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } });
        writeln!(proxy.0.stdin.as_mut().unwrap(), "{call}\n{cancel}").unwrap();
        drop(proxy);
        assert_eq!(me.entries("--kind progress").pop().unwrap()["payload"]["text"], step);
    }
}

#[test]
fn an_mcp_client_with_no_majority_holds_nothing_unless_it_asks_offline() {
    let [witness, me] = fleet(["witness", "me"]);
    witness.run("down").ok();
    let mut server = Talk::mcp(&me);
    let mut claim = |arguments: Value| {
        server.rpc("tools/call", json!({ "name": "claim", "arguments": arguments }))["result"]
            .take()
    };
    let refused = claim(json!({ "key": "k" }));
    assert_eq!(refused["isError"], true);
    for words in ["witness did not answer", "set `offline`"] {
        says(&refused["structuredContent"]["error"], words);
    }
    assert_eq!(me.entries("--kind claim").len(), 0);
    let held = &claim(json!({ "key": "k", "offline": true }))["structuredContent"];
    assert_eq!([&held["held"], &held["confirmed"]], [true, false]);
}

#[test]
fn an_mcp_clients_claim_ends_however_the_server_does() {
    let [me, _witness] = fleet(["me", "witness"]);
    for (key, how) in
        [("killed", Some(Signal::KILL)), ("closed", None), ("ended", Some(Signal::TERM))]
    {
        let mut server = Talk::mcp(&me);
        let mut claim = |key: &str| {
            server.rpc("tools/call", json!({ "name": "claim", "arguments": { "key": key } }))
        };
        says(&claim(" ")["result"]["structuredContent"]["error"], "the key is empty");
        assert_eq!(claim(key)["result"]["structuredContent"]["held"], true);
        assert_eq!(
            (&me.row(key)["state"], &me.row(key)["holder"]["name"]),
            (&json!("held"), &json!("mcp"))
        );
        match how {
            Some(how) => signal(server.0.id(), how),
            None => drop(server.0.stdin.take()),
        }
        until("it is handed off", || me.row(key)["state"] == "handed-off");
        assert_eq!(server.0.wait().unwrap().success(), key != "killed");
        me.run("down").ok();
    }
}
