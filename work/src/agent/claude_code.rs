//! `claude -p`, and its stream of JSON.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_actors::machine::now;
use creatura_front::output::clip;
use creatura_ledger::Timestamp;
use serde_json::Value;

use super::{Said, Transcript, text};
use crate::recipe::Recipe;
use crate::runner::Exit;

const CALL_CHARS_MAX: usize = 300;
const RESULT_CHARS_MAX: usize = 2000;
const UNAVAILABLE: [&str; 4] =
    ["rate_limit", "billing_error", "authentication_failed", "server_error"];

/// It may edit its tree and run the repository's own commands, besides what the user's settings allow.
pub(super) fn flags(recipe: &Recipe, session: Option<&str>, dollars: f64) -> Vec<String> {
    let fixed = [
        "-p",
        "--output-format=stream-json",
        "--verbose",
        "--permission-mode=acceptEdits",
        "--allowedTools=mcp__creatura",
    ];
    // It splits its rules at brackets, and takes a star for anything.
    let commands = BTreeSet::from_iter(
        recipe.commands().filter(|it| !it.contains(['(', ')']) && !it.starts_with('*')),
    );
    let rules = commands.into_iter().map(|it| format!("--allowedTools=Bash({it}),Bash({it} *)"));
    let more = [format!("--max-budget-usd={:.4}", dollars.max(0.0001))]
        .into_iter()
        .chain(session.map(|id| format!("--resume={id}")));
    fixed.into_iter().map(str::to_owned).chain(rules).chain(more).collect()
}

/// By what `claude auth status` prints.
pub(super) fn is_logged_out(status: &str) -> bool {
    serde_json::from_str::<Value>(status)
        .is_ok_and(|it| it["loggedIn"] == false && it["apiProvider"] == "firstParty")
}

pub(super) fn hear(heard: &mut Transcript, event: &Value) -> Vec<String> {
    match text(&event["type"]) {
        "rate_limit_event" if event["rate_limit_info"]["status"] == "rejected" => {
            let resets = event["rate_limit_info"]["resetsAt"]
                .as_u64()
                .map(|it| Timestamp::from_millis(it.saturating_mul(1000)));
            heard.resets = resets.map(|it| it.since(now())).filter(|it| *it > Duration::ZERO);
            heard.error = Some(UNAVAILABLE[0].to_owned());
        }
        "assistant" | "user" => {
            heard.error = event["error"].as_str().map(str::to_owned).or(heard.error.take());
            return event["message"]["content"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(readable)
                .collect();
        }
        "result" => {
            heard.note_session(&event["session_id"]);
            heard.cost = event["total_cost_usd"].as_f64();
            text(&event["result"]).clone_into(&mut heard.last_words);
            heard.ending = Some(failure(heard, event));
        }
        _ => {}
    }
    Vec::new()
}

/// A failure of its API has the subtype `success`.
fn failure(heard: &Transcript, result: &Value) -> Option<Said> {
    let words = text(&result["result"]);
    let is_unavailable = match result["api_error_status"].as_u64() {
        _ if heard.error.as_deref().is_some_and(|it| UNAVAILABLE.contains(&it)) => true,
        Some(status) => matches!(status, 401..=404 | 429 | 500..),
        None => words.starts_with("API Error") && words.to_lowercase().contains("connect"),
    };
    match text(&result["subtype"]) {
        "error_max_budget_usd" => Some(Said::Spent),
        "success" if result["is_error"] != true => None,
        _ if is_unavailable => Some(heard.unavailable(words)),
        _ => Some(Said::Failed(Exit::Code(1))),
    }
}

fn readable(block: &Value) -> Option<String> {
    Some(match text(&block["type"]) {
        "text" => text(&block["text"]).to_owned(),
        "tool_use" => {
            let main = ["command", "file_path", "pattern"]
                .iter()
                .find_map(|name| block["input"][name].as_str());
            format!(
                "> {} {}",
                text(&block["name"]),
                clip(&main.map_or(block["input"].to_string(), str::to_owned), CALL_CHARS_MAX)
            )
        }
        "tool_result" => clip(
            block["content"].as_str().or(block["content"][0]["text"].as_str())?,
            RESULT_CHARS_MAX,
        ),
        _ => return None,
    })
}
