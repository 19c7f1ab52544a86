//! Whose session an event, a command or an MCP call is, and what it is told.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::hooks::{Agent, board};

impl Agent {
    /// Starts an MCP server as its child.
    fn serves(&mut self) {
        self.runs("mkfifo ../in$$ ../out$$; $C mcp serve <../in$$ >../out$$ & exec 7>../in$$ 8<../out$$; server=$!");
        let client = json!({ "name": "test", "version": "1" });
        self.asks(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        self.runs(r#"echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&7"#);
    }

    fn asks(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let answer =
            self.runs(&format!(r#"echo '{request}' >&7; read -r line <&8; printf %s "$line""#));
        serde_json::from_str::<Value>(&answer).expect(&answer)["result"].take()
    }

    fn uses(&mut self, tool: &str, arguments: Value, meta: Value) -> Value {
        self.asks("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": meta }))["structuredContent"].take()
    }

    fn on(&mut self, id: &str) -> &mut Self {
        self.id = id.into();
        self
    }

    /// Runs `script` as its shell tool, and gives what its model is told afterwards.
    fn shell(&mut self, script: &str) -> String {
        let call = json!({ "tool_name": "Bash", "tool_input": { "command": script } });
        assert_eq!(self.calls(call.clone()), None);
        self.runs(script);
        let said = self.sends("PostToolUse", call);
        said["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
    }

    /// Why it may not stop yet.
    fn stops(&mut self) -> Option<String> {
        let said = self.sends("Stop", json!({ "stop_hook_active": false }));
        said["reason"].as_str().filter(|_| said["decision"] == "block").map(str::to_owned)
    }
}

fn session_of(me: &Vessel, key: &str) -> Value {
    let row = me.row(key);
    if row["state"] == "held" { row["holder"]["session"].clone() } else { Value::Null }
}

#[test]
fn the_threads_of_one_codex_daemon_are_as_many_holders() {
    let me = Vessel::running("me");
    let mut daemon = Agent::new(&me, "a", "--tool codex");
    daemon.serves();
    daemon.on("a").prompt("go");
    daemon.on("b").prompt("go");
    let mut claims = |id: &str, key: &str| {
        daemon.uses("claim", json!({ "key": key }), json!({ "threadId": id }))["held"].clone()
    };
    assert_eq!(
        [claims("a", "k"), claims("b", "k"), claims("unheard-of", "k"), claims("a", "k")],
        [true, false, false, true]
    );
    assert!(
        daemon
            .runs("CODEX_THREAD_ID=new $C cell claim k 2>&1")
            .contains("is held by codex on me, session a")
    );

    daemon.on("b").runs("CODEX_THREAD_ID=b $C cell claim theirs");
    daemon.on("a2").sends("SessionStart", json!({ "source": "clear" }));
    daemon.runs("CODEX_THREAD_ID=a2 $C cell claim new");
    daemon.on("a").sends("SessionEnd", json!({ "reason": "other" }));
    assert_eq!(
        ["k", "theirs", "new"].map(|key| session_of(&me, key)),
        [Value::Null, json!("b"), json!("a2")]
    );
    assert!(daemon.runs("CODEX_THREAD_ID=b $C cell progress theirs on").contains("Recorded"));
}

#[test]
fn the_late_end_of_a_cleared_thread_leaves_its_successor_its_work() {
    let me = Vessel::running("me");
    let mut codex = Agent::new(&me, "a", "--tool codex");
    codex.prompt("go");
    codex.runs("$C cell claim k");
    codex.on("a2").sends("SessionStart", json!({ "source": "clear" }));
    codex.on("a").sends("SessionEnd", json!({ "reason": "other" }));
    assert!(codex.runs("CODEX_THREAD_ID=a2 $C cell progress k on").contains("Recorded"));
    codex.on("a2").sends("SessionEnd", json!({ "reason": "other" }));
    assert_eq!(session_of(&me, "k"), Value::Null);
}

#[test]
fn two_sessions_of_a_gateway_that_claim_at_once_over_mcp_get_one_yes() {
    let me = Vessel::running("me");
    let mut gateway = Agent::new(&me, "", "--tool hermes");
    gateway.serves();
    for id in ["a", "b"] {
        gateway.on(id).sends("pre_llm_call", json!({}));
    }
    for id in ["a", "b"] {
        gateway.on(id).sends(
            "pre_tool_call",
            json!({ "tool_name": "mcp__creatura__claim", "tool_input": { "key": "k" } }),
        );
    }
    assert_eq!(
        [(); 2].map(|()| gateway.uses("claim", json!({ "key": "k" }), json!({}))["held"].clone()),
        [true, false]
    );
}

#[test]
fn a_patch_is_read_as_its_tool_reads_it() {
    let me = Vessel::running("me");
    let mut codex = Agent::new(&me, "s", "--tool codex --on-conflict refuse");
    codex.runs("$C cell --as other claim theirs --path gate.rs");
    for (tool, patch) in [
        ("apply_patch", "*** Begin Patch\n \t*** Update File: gate.rs \r\n@@"),
        ("apply_patch", "*** Update File: a.rs\n  *** Move to: gate.rs"),
        ("Bash", "apply_patch <<END\n***Delete  File:gate.rs\nEND"),
    ] {
        assert!(
            codex.calls(json!({ "tool_name": tool, "tool_input": { "command": patch } })).is_some(),
            "{patch}"
        );
    }
    let quoted = json!({ "command": "*** Add File: notes.md\n+*** Update File: gate.rs" });
    assert_eq!(codex.calls(json!({ "tool_name": "apply_patch", "tool_input": quoted })), None);
}

#[test]
fn a_branch_keeps_its_work_and_a_switch_to_another_conversation_gives_it_back() {
    let me = Vessel::running("me");
    let mut agent = Agent::new(&me, "s1", "--on-conflict refuse");
    assert_eq!(agent.edit("gate.rs"), None);
    agent.runs("$C cell claim k");
    agent.sends("SessionEnd", json!({ "reason": "resume" }));
    agent.on("s2").sends("SessionStart", json!({ "source": "fork" }));
    assert_eq!(agent.edit("gate.rs"), None);
    assert!(agent.prompt("go on").contains("Yours now") && me.entries("--kind handoff").is_empty());

    agent.sends("SessionEnd", json!({ "reason": "resume" }));
    agent.on("other").sends("SessionStart", json!({ "source": "resume" }));
    assert!(board(&me).is_empty());
}

#[test]
fn subagents_with_one_id_in_two_sessions_are_two() {
    let me = Vessel::running("me");
    let [mut first, mut second] = ["s1", "s2"].map(|id| Agent::new(&me, id, ""));
    let input = json!({ "file_path": me.file("shop/gate.rs") });
    let write = json!({ "agent_id": "one", "tool_name": "Write", "tool_input": input });
    assert_eq!(first.calls(write.clone()), None);
    assert!(second.calls(write).unwrap().contains("session s1"));
}

#[test]
fn subagents_share_their_sessions_work_and_are_kept_off_each_others() {
    let me = Vessel::running("me");
    let mut agent = Agent::new(&me, "s", "");
    assert_eq!(agent.edit("handed-over.rs"), None);
    let file = me.file("shop/gate.rs");
    let write = |id: Option<&str>, path: &str| json!({ "agent_id": id, "tool_name": "Write", "tool_input": { "file_path": path } });
    assert_eq!(agent.calls(write(Some("one"), &me.file("shop/handed-over.rs"))), None);
    assert_eq!(agent.calls(write(Some("one"), &file)), None);
    for other in [Some("two"), None] {
        assert!(agent.calls(write(other, &file)).unwrap().contains("subagent one"));
    }
    assert_eq!(agent.calls(write(Some("one"), &file)), None);
    assert_eq!(agent.edit("beside.rs"), None);
    assert!(
        agent.calls(write(Some("one"), &me.file("shop/beside.rs"))).unwrap().contains("main agent")
    );

    let by_mcp = json!({ "agent_id": "one", "tool_name": "mcp__creatura__claim", "tool_input": { "key": "k" } });
    let by_shell = json!({ "agent_id": "two", "tool_name": "Bash", "tool_input": { "command": "cd x && creatura cell claim K" } });
    assert_eq!(agent.calls(by_mcp), None);
    assert!(agent.calls(by_shell.clone()).unwrap().contains("another agent has the task"));
    agent.sends("SubagentStop", json!({ "agent_id": "one" }));
    assert_eq!([agent.calls(by_shell), agent.calls(write(Some("three"), &file))], [None, None]);
    assert!(board(&me).iter().all(|row| row["holder"]["session"] == "s") && board(&me).len() == 4);
}

#[test]
fn an_agent_that_stops_with_a_task_is_asked_once_and_its_clean_exit_is_no_failure() {
    let me = Vessel::running("me");
    me.run("cell offer job --max-attempts 2").ok();
    let failures = || me.json("cell offers")["offers"][0]["failures"].clone();
    let mut agent = Agent::new(&me, "s1", "");
    agent.prompt("go");
    assert_eq!(agent.stops(), None);
    agent.runs("$C cell take job");
    assert_eq!(
        agent.sends("Stop", json!({ "background_tasks": [{ "type": "subagent" }] })),
        Value::Null
    );
    let asked = agent.stops().unwrap();
    assert!(asked.contains(r#"{"task":"job""#) && asked.contains("cell handoff KEY"), "{asked}");
    assert_eq!(agent.stops(), None);
    assert_eq!(agent.edit("more.rs"), None);
    assert!(agent.stops().is_some());
    agent.sends("SessionEnd", json!({ "reason": "prompt_input_exit" }));
    assert_eq!((failures(), session_of(&me, "job")), (json!(0), Value::Null));
    drop(agent);

    let resume = || {
        let mut agent = Agent::new(&me, "s1", "");
        agent.sends("SessionStart", json!({ "source": "resume" }));
        (agent.prompt("go on"), agent)
    };
    let (told, agent) = resume();
    assert!(told.contains("Yours now") && session_of(&me, "job") == "s1", "{told}");
    drop(agent);
    until("its death counts", || failures() == 1);
    me.run("cell take job").ok();
    assert!(resume().0.contains(r#"{"lost":"job","to":"shell on me"}"#));
}

#[test]
fn a_frozen_node_lets_no_edit_past_what_it_last_knew() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    let mut holder = Agent::new(&laptop, "s1", "");
    let (mut strict, mut mild) =
        (Agent::new(&desk, "s2", "--on-conflict refuse"), Agent::new(&desk, "s3", ""));
    assert_eq!([holder.edit("gate.rs"), strict.edit("own.rs")], [None, None]);
    holder.runs("$C cell claim gone --path old.rs; $C cell release gone");
    converge(&[&laptop, &desk]);
    signal(desk.pid().unwrap(), Signal::STOP);
    assert!((0..2).all(|_| strict.edit("gate.rs").unwrap().contains("claude-code on laptop")));
    assert!(mild.edit("gate.rs").is_some());
    for path in ["own.rs", "old.rs"] {
        let event = json!({ "hook_event_name": "PreToolUse", "session_id": "s2", "tool_name": "Write", "tool_input": { "file_path": path } });
        let said = strict.runs(&format!("echo '{event}' | $C cell hook --on-conflict refuse 2>&1"));
        assert!(said.contains("in time") && !said.contains("deny"), "{said}");
    }
}

#[test]
fn an_edit_by_a_shell_command_is_found_reserved_and_told_to_both() {
    let me = Vessel::running("me");
    let (mut first, mut second) = (Agent::new(&me, "s1", ""), Agent::new(&me, "s2", ""));
    let commit = "git -c user.name=t -c user.email=t@example.org commit -qam x";
    first.runs(&format!("touch gate.rs gone.rs kept.rs; echo target > .gitignore; git add .; {commit}; touch older.rs"));
    first.prompt("go");
    assert_eq!(first.edit("gate.rs"), None);

    // The other agent edits its own file while this command runs.
    let call = json!({ "tool_name": "Bash", "tool_input": {} });
    second.calls(call.clone());
    assert_eq!(first.edit("gate.rs"), None);
    first.runs("echo mine > gate.rs");
    first.sends(
        "PostToolUse",
        json!({ "tool_name": "Write", "tool_input": { "file_path": "gate.rs" } }),
    );
    assert_eq!(second.sends("PostToolUse", call), Value::Null);

    let told = second.shell("echo x > gate.rs; echo x > 'new é.rs'; rm gone.rs; touch target");
    assert!(told.contains(r#"{"file":"gate.rs","by":"claude-code on me, session s1"}"#), "{told}");
    assert!(first.prompt("go").contains("edited it, though it was reserved"));
    assert_eq!(second.shell(&format!("echo x > kept.rs; {commit}")), "");
    let mut files = Vec::from_iter(
        board(&me)
            .into_iter()
            .filter(|it| it["holder"]["session"] == "s2" && it["stake"] == "file"),
    );
    files.sort_by_key(|row| row["key"].to_string());
    assert_eq!(
        Vec::from_iter(files.iter().map(|row| &row["key"])),
        ["file:gone.rs", "file:kept.rs", "file:new é.rs"]
    );

    // With no event after the command, the turn's end finds it.
    first.calls(json!({ "tool_name": "Bash", "tool_input": {} }));
    first.runs("echo y > kept.rs");
    assert!(first.stops().unwrap().contains(r#""file":"kept.rs""#));
}

#[test]
fn release_over_mcp_must_say_whether_the_work_is_done_and_retries_cost_no_threads() {
    let me = Vessel::running("me");
    let mut client = Agent::new(&me, "", "");
    client.serves();
    let tools = client.asks("tools/list", json!({}));
    let release =
        tools["tools"].as_array().unwrap().iter().find(|it| it["name"] == "release").unwrap();
    assert_eq!(release["inputSchema"]["required"], json!(["key", "done"]));
    assert_eq!(release["inputSchema"]["properties"]["key"]["type"], "string");
    let mut state_after = |tool, arguments| {
        (
            client.uses(tool, arguments, json!({})).get("error").is_some(),
            me.row("50")["state"].clone(),
        )
    };
    assert_eq!(state_after("claim", json!({ "key": 50 })), (false, json!("held")));
    assert_eq!(
        state_after("release", json!({ "key": "50", "evidence": "giving up" })),
        (true, json!("held"))
    );
    assert_eq!(
        state_after("release", json!({ "key": "50", "done": false })),
        (false, json!("handed-off"))
    );
    state_after("claim", json!({ "key": "50" }));
    assert_eq!(
        state_after("release", json!({ "key": "50", "done": true })),
        (false, json!("done"))
    );

    for n in 0..200 {
        assert_eq!(
            client.uses("claim", json!({ "key": format!("k{}", n % 50) }), json!({}))["held"],
            true
        );
    }
    let list = if cfg!(target_os = "linux") { "ls /proc/$server/task" } else { "ps -M $server" };
    assert!(client.runs(list).lines().count() < 15);
}

#[test]
fn what_a_session_remembers_does_not_grow_with_the_number_of_others() {
    let me = Vessel::running("me");
    let size_beside = |others: std::ops::Range<u32>| {
        let claim = |n| format!("{{\"kind\":\"claim\",\"key\":\"k{n}\"}}\n");
        me.write(String::from_iter(others.map(claim))).ok();
        let mut agent = Agent::new(&me, "s", "");
        agent.prompt("go");
        me.run("cell claim newest --again").ok();
        assert!(agent.prompt("go").contains("newest") && agent.prompt("go").is_empty());
        me.run("cell release newest").ok();
        assert!(agent.prompt("go").contains("No longer held by others"));
        let told = std::fs::read_dir(me.home.join("sessions/told")).unwrap();
        told.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>()
    };
    let (few, many) = (size_beside(0..100), size_beside(100..500));
    assert!(many < few + few / 10, "{few} {many}");
}

#[test]
#[cfg(target_os = "linux")]
fn an_event_of_60_mb_is_read_in_under_250() {
    let me = Vessel::running("me");
    let big = |piece: &str| piece.repeat(60_000_000 / piece.len());
    for (tool, input) in [
        ("Write", format!(r#"{{"content":"{}","file_path":"a"}}"#, big(r"cut \ud83d\n"))),
        ("mcp__x__y", format!(r#"{{"rows":[{}0]}}"#, big("0,"))),
        ("mcp__x__y", format!(r#"{{{}"b":0}}"#, big(r#""a":0,"#))),
        ("apply_patch", format!(r#"{{"command":"{}"}}"#, big(r"*** Add File: a\n"))),
    ] {
        let event = format!(
            r#"{{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"{tool}","tool_input":{input}}}"#
        );
        let mut hook = std::process::Command::new("/bin/sh");
        hook.env_clear().env("CREATURA_HOME", &me.home).current_dir(me.file(""));
        hook.args(["-c", r#"ulimit -d 244000; exec "$0" cell hook --tool codex"#, BINARY]);
        let ran = Ran::of(&mut hook, event).fails(0, "");
        assert!(ran.err.is_empty() || ran.err.contains("in time"), "{ran:?}");
    }
}
