use serde_json::json;

use super::*;

fn agent(kind: Kind, arguments: &[&str]) -> Agent {
    Agent { kind, program: "agent".into(), arguments: arguments.iter().map(Into::into).collect() }
}

fn said(kind: Kind, lines: &[Value], code: i32) -> Said {
    let (agent, mut heard) = (agent(kind, &[]), Transcript::default());
    for line in lines {
        agent.hear(&mut heard, &line.as_str().map_or(line.to_string(), str::to_owned));
    }
    agent.said(&heard, Exit::Code(code))
}

fn result(words: &str, is_error: bool, status: Option<u16>) -> Value {
    json!({ "type": "result", "subtype": "success", "is_error": is_error, "result": words, "api_error_status": status })
}

#[test]
fn claude_codes_success_with_an_error_is_none_and_only_its_apis_trouble_is_no_failure() {
    let claude = |lines: &[Value]| said(Kind::ClaudeCode, lines, 0);
    assert_eq!(claude(&[result("ok", false, None)]), Said::Done);
    assert_eq!(
        claude(&[result("Prompt is too long", true, Some(400))]),
        Said::Failed(Exit::Code(1))
    );
    assert_eq!(claude(&[json!({ "type": "system" })]), Said::Failed(Exit::Code(0)));
    assert_eq!(said(Kind::ClaudeCode, &[], 143), Said::Cut(Exit::Code(143)));
    assert!(matches!(claude(&[result("limit", true, Some(429))]), Said::Unavailable(_, None)));
    let billing = json!({ "type": "assistant", "error": "billing_error" });
    assert!(matches!(claude(&[billing, result("low", true, Some(400))]), Said::Unavailable(..)));
    let resets = creatura_actors::machine::now().millis() / 1000 + 7200;
    let limit = json!({ "type": "rate_limit_event", "rate_limit_info": { "status": "rejected", "resetsAt": resets } });
    let waits = claude(&[limit, result("limit", true, None)]);
    assert!(matches!(waits, Said::Unavailable(_, Some(span)) if span.as_secs() > 3600));
}

#[test]
fn codexs_retries_are_no_failure_and_its_limit_is_known_by_its_words() {
    let failed = |words| json!({ "type": "turn.failed", "error": { "message": words } });
    let retry = json!({ "type": "error", "message": "Reconnecting... 1/5 (rate limit)" });
    assert_eq!(said(Kind::Codex, &[retry, json!({ "type": "turn.completed" })], 0), Said::Done);
    assert!(matches!(
        said(Kind::Codex, &[failed("You’ve hit your usage limit.")], 1),
        Said::Unavailable(..)
    ));
    assert_eq!(said(Kind::Codex, &[failed("it ran out of room")], 1), Said::Failed(Exit::Code(1)));
}

#[test]
fn a_person_is_asked_for_only_at_the_start_of_a_line_of_the_last_words() {
    let claude = |words| said(Kind::ClaudeCode, &[result(words, false, None)], 0);
    assert_eq!(
        claude("I looked.\n\n**NEEDS A PERSON:** which one?"),
        Said::NeedsPerson("which one?".into())
    );
    assert_eq!(claude("I did not need to say NEEDS A PERSON: at all"), Said::Done);
    let command = |lines: [&str; 2]| said(Kind::Command, &lines.map(Value::from), 0);
    assert_eq!(
        command(["NOTHING TO CHANGE: it is so", ""]),
        Said::NothingToChange("it is so".into())
    );
    assert_eq!(command(["NOTHING TO CHANGE: a file says", "done"]), Said::Done);
}

#[test]
fn permissions_are_given_with_each_turn_and_switched_off_only_by_the_user() {
    let recipe = Recipe::parse(b"[checks]\ntest = 'make a && make b'").unwrap();
    let line = |kind, own: &[&str]| {
        let command = agent(kind, own).launch(&recipe, Some("id"), 1.0, Duration::MAX).command;
        assert!(command.get_envs().any(|it| it == ("CLAUDECODE".as_ref(), None)));
        Vec::from_iter(command.get_args().map(|it| it.to_str().unwrap().to_owned())).join(" ")
    };
    assert_eq!(line(Kind::Codex, &[]), "exec --json --sandbox=workspace-write resume id -");
    assert_eq!(line(Kind::Codex, &["-s", "read-only"]), "exec --json -s read-only resume id -");
    let claude = line(Kind::ClaudeCode, &[]);
    assert!(
        claude.contains("acceptEdits")
            && claude.contains("Bash(make b),")
            && claude.contains("--resume=id")
    );
    assert!(
        !claude.contains("bypass") && !claude.contains("dangerous") && !claude.contains("--bare")
    );
}
