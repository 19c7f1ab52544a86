//! A contract's parameters, its dry run, and what the critic makes of it.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::agents::{agent, example, run, small};
use crate::harness::*;
use crate::http;

fn with_version(fact: &str, tool: &str) -> String {
    format!("{}[params]\nversion = {{ about = 'what ships' }}\n", small(fact, tool))
}

#[test]
fn a_parameter_stays_data_in_an_argument_a_script_and_a_url() {
    let (user, paths) = (Vessel::empty("user"), Arc::new(Mutex::new(String::new())));
    let seen = paths.clone();
    let url = http::serve(move |mut request| {
        seen.lock().unwrap().clone_from(&request.head);
        request.answer(404, "");
    });
    let tool = r#"command = ['sh', '-c', 'printf %s "$1|$PARAM_VERSION|$2" > out', 'sh', '{version}', '{other}']"#;
    let fact = format!(
        "file = 'out'\ncontains = '{{version}}'\n[facts.page]\nhttp = '{url}/v/{{version}}?x=1'"
    );
    let value = "1; touch owned $(touch owned) '\"`touch owned` {version}/../#";
    Ran::of(
        agent(
            &user,
            &with_version(&fact, tool).replace("about =", "text = true, about ="),
            "--set",
        )
        .arg(format!("version={value}")),
        "",
    )
    .ok();
    assert_eq!(user.read("out"), format!("{value}|{value}|{{other}}"));
    assert!(!std::fs::exists(user.file("owned")).unwrap());
    let head = paths.lock().unwrap();
    assert!(head.starts_with("GET /v/1%3B%20touch") && head.contains("%2F..%2F%23?x=1 "), "{head}");
}

#[test]
fn a_parameter_that_could_become_code_or_an_option_is_refused_before_anything_runs() {
    let user = Vessel::empty("user");
    for (command, setting, saying) in [
        (
            "'sh', '-c', 'echo {version}'",
            "version=1.2",
            "job.toml:6: `version` would be run as code here; a script can read it as \"$PARAM_VERSION\"",
        ),
        ("'env', '/bin/bash', '-ec', 'echo {version}'", "version=1.2", "as code"),
        ("'bash', '-c', '--', '{version}'", "version=1.2", "as code"),
        ("'bash', '-c', '-x', '{version}'", "version=1.2", "as code"),
        (
            "'python3', '-c', '{version}'",
            "version=exit()",
            "only letters, digits and `._+-:/@,` here",
        ),
        ("'make', '{version}'", "version=CC=id", "unless the contract gives it `text = true`"),
        ("'{version}'", "version=reboot", "as code"),
        ("'psql', '-c', 'drop table t{version}'", "version=1;drop", "only letters, digits"),
        ("'ssh', 'host', 'deploy', '{version}'", "version=1;id", "only letters, digits"),
        ("'rm', '{version}'", "version=-rf", "as an option"),
        ("'true'", "version=", "takes 1 to 4096 bytes"),
        ("'true'", "verison=1", "no parameter is named `verison`; `[params]` has [version]"),
    ] {
        let contract =
            with_version("command = ['touch', 'ran']", &format!("command = [{command}]"));
        run(agent(&user, &contract, &format!("--set {setting}"))).fails(1, saying);
    }
    let contract = with_version("command = ['touch', 'ran']", "command = ['true']");
    run(agent(&user, &contract, ""))
        .fails(1, "`version` (what ships) has no value; give --set version=VALUE");
    run(agent(&user, &contract, "--set version")).fails(2, "NAME=VALUE");
    assert!(!std::fs::exists(user.file("ran")).unwrap());
}

#[test]
fn a_dry_run_probes_and_shows_the_plan_and_changes_nothing() {
    let user = Vessel::empty("user");
    let fact = "command = ['sh', '-c', 'echo >> probed; cat tags 2>/dev/null; true']\ncontains = 'v{version}'";
    let contract = with_version(
        fact,
        "release = true\ncommand = ['sh', '-c', 'echo $0 >> tags', 'v{version}']",
    )
    .replace("about =", "default = '1.2', about =");
    let dry = |flags: &str| {
        run(agent(&user, &contract, &format!("--dry-run --claim k --record r {flags}")))
    };
    let step = json!({ "tool": "work", "command": ["sh", "-c", "echo $0 >> tags", "v1.2"], "grants": ["done"], "release": true, "needs_approval": true, "cut_off": false });
    assert_eq!(
        dry("--json").json(),
        json!({ "goal": false, "facts": { "done": false }, "plan": [step] })
    );
    assert!(dry("--approve work").ok().contains("1  work: sh -c 'echo $0 >> tags' v1.2"));
    assert_eq!([user.read("probed"), user.read("tags"), user.read("r")], ["\n\n", "", ""]);

    run(agent(&user, &contract, "--approve work")).ok();
    assert!(dry("").ok().contains("nothing would run"));
    assert_eq!(dry("--json --set version=1.3").json()["goal"], false);
    let stuck =
        small("file = 'x'\n[facts.key]\nfile = 'key'", "requires = ['key']\ncommand = ['true']");
    assert!(
        run(agent(&user, &stuck, "--dry-run"))
            .fails(1, "")
            .out
            .contains("Not key: no tool grants it.")
    );
}

#[test]
fn the_critic_logs_all_that_it_finds_and_speaks_only_while_it_is_on() {
    for (switch, withheld) in [("on", Value::Null), ("off", json!("switched-off"))] {
        let user = Vessel::empty("user");
        let story = run(example(&user, &format!("--critic {switch} --critic-log log"))).ok();
        assert_eq!(story.contains("critic: at tick 3, publish claimed success"), switch == "on");
        let log = Vec::from_iter(
            user.read("log").lines().map(|it| serde_json::from_str::<Value>(it).unwrap()),
        );
        let flag = json!({ "tick": 3, "subject": "publish", "finding": "contradicted", "fact": "published", "holds": false, "withheld": withheld, "upheld": true });
        assert_eq!((log.len(), &log[2]), (5, &flag));
    }
}
