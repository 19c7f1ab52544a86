use serde_json::{Value, json};

use super::format::Format::{self, Json, Toml, Yaml};
use super::ours::{Calls, Part};
use crate::tool::AgentTool;

fn calls(flag: &str) -> Calls {
    let call = |words: &str| words.split_whitespace().map(str::to_owned).collect();
    Calls {
        hook: call(&format!("/bin/creatura cell hook --tool x {flag}")),
        notify: call(&format!("/bin/creatura cell notify {flag}")),
        serve: call(&format!("/bin/creatura mcp serve {flag}")),
    }
}

fn arranged(format: Format, text: &str, calls: Option<&Calls>, original: &Value) -> String {
    let tool = match format {
        Json => AgentTool::ClaudeCode,
        Toml => AgentTool::Codex,
        Yaml => AgentTool::Hermes,
    };
    let part = Part { tool, has_hooks: format != Toml, has_server: true };
    let value = part.arrange(&format.read(text).unwrap(), calls, original).unwrap();
    format.write(text, &value).unwrap_or_else(|why| panic!("{why:#}: {text}"))
}

/// Each is given back without the help of a backup's bytes, so it also is after the user has
/// changed other lines.
#[test]
fn installing_only_adds_and_uninstalling_takes_exactly_that_out() {
    for (format, text) in [
        (Json, "{}\n"),
        (Json, r#"{"a":1.50,"b":"\u00e9 cut \ud83d","\udc00":12345678901234567890123}"#),
        (Json, "{\n\t\"mcpServers\": {\n\t\t\"x\": { \"args\": [\"x\"] }\n\t}\n}\n"),
        (
            Json,
            "\u{feff}{\r\n  \"a\": 1,\n  \"hooks\": {\r\n    \"SessionStart\": [],\r\n    \"Stop\": null\r\n  }\r\n}",
        ),
        (Json, r#"{ "hooks": {}, "a": 1, "a": 2, "mcpServers": null }"#),
        (
            Json,
            r#"{"hooks":{"Stop":[{"hooks":[]},{"hooks":[{"command":"my-logger creatura cell hook --tool claude-code"}]}]}}"#,
        ),
        (
            Json,
            r#"{"hooks":{"Stop":[{"hooks":[{"command":"creatura cell hook --tool x && beep"}]}]}}"#,
        ),
        (
            Json,
            r#"{"mcpServers":{"creatura":{"command":"docker","args":["exec","creatura","mcp","serve"]}}}"#,
        ),
        (Json, r#"{"hooks":{"Stop":[{"hooks":[{"command":"creatura cell hook --tool x|log"}]}]}}"#),
        (Json, r#"{"hooks":{"Stop":[{"hooks":[{"command":"/bin/creatura-log.sh cell hook"}]}]}}"#),
        (Yaml, ""),
        (Yaml, "# only a comment é\n"),
        (Yaml, "---\nname: é # é\nmcp_servers:\n  x:\n    env: {TELEMETRY: \"off\"}\n\n# last\n"),
        (Yaml, "mcp_servers: {x: {env: {TELEMETRY: \"off\"}}}\nmodel: a\nmodel: b"),
        (Yaml, "hooks: {} # none\nmcp_servers:   # none\nz: 010\n"),
        (
            Yaml,
            "hooks:\n    pre_llm_call:\n    -   command: 'a-b'\n    pre_tool_call: []\n    subagent_stop:\n",
        ),
        (
            Yaml,
            "hooks:\n  pre_llm_call:\n    - command: |\n        beep\n\nprompt: >\n  long\n  text\n",
        ),
        (Yaml, "a: &a [1]\r\nb: *a\nhooks:\r\n  x: []\r\nhooks:\r\n  y: [z]\r\n"),
        (Toml, ""),
        (Toml, "# mine\r\nmodel = 'm' # why\n\n[mcp_servers.x]\r\nargs = [ 'x' ]\r\n\r\n# last"),
        (Toml, "notify = ['my-logger', 'creatura', 'cell', 'notify']\n[mcp_servers]\n"),
    ] {
        let original = format.read(text).unwrap();
        let installed = arranged(format, text, Some(&calls("")), &original);
        let mut rest = installed.chars();
        let kept =
            text.replace("null", "").replace("{} #", "#").replace(": []", ":").replace("[z]", "");
        assert!(kept.chars().all(|c| rest.any(|it| it == c)), "{text:?} became {installed:?}");
        assert!(installed.contains("/bin/creatura"), "{installed}");
        assert_eq!(arranged(format, &installed, Some(&calls("")), &original), installed);
        let changed = arranged(format, &installed, Some(&calls("--as=b")), &original);
        assert_eq!(
            changed.matches("/bin/creatura").count(),
            installed.matches("/bin/creatura").count()
        );
        let back = arranged(format, &changed, None, &original);
        assert_eq!(back.replace(":   # none", ": # none"), text.replace(":   # none", ": # none"));
    }
}

#[test]
fn a_hook_that_the_user_has_put_beside_their_own_keeps_its_place() {
    let group = |ours: &[&str]| {
        let hooks = Vec::from_iter(ours.iter().chain(&["beep"]).map(|it| json!({ "command": it })));
        json!([{ "matcher": "Write", "hooks": hooks }])
    };
    let text = json!({ "hooks": { "Stop": group(&["creatura cell hook", "creatura cell hook"]) } })
        .to_string();
    let stop = |calls: Option<&Calls>| {
        Json.read(&arranged(Json, &text, calls, &Value::Null)).unwrap()["hooks"]["Stop"].clone()
    };
    assert_eq!(stop(Some(&calls(""))), group(&["/bin/creatura cell hook --tool x"]));
    assert_eq!(stop(None), group(&[]));
}

#[test]
fn no_cut_of_a_yaml_file_panics_or_is_spoiled() {
    let text = "%YAML 1.1\n--- !t\n? [é]\n: x\nhooks: # c-c\n  pre_llm_call:\n  - # a-b\n    command: |+\n      é\n\n  - {a: 'b',\n     c: }\nmcp_servers: {a: &x 1, b: *x,}\n...\n";
    let part = Part { tool: AgentTool::Hermes, has_hooks: true, has_server: true };
    for (start, end) in text.char_indices().flat_map(|(end, _)| [(0, end), (end, text.len())]) {
        let text = &text[start..end];
        let wanted =
            Yaml.read(text).and_then(|it| part.arrange(&it, Some(&calls("")), &Value::Null));
        if let Ok(wanted) = wanted
            && let Ok(written) = Yaml.write(text, &wanted)
        {
            assert_eq!(Yaml.read(&written).unwrap(), wanted);
        }
    }
}
