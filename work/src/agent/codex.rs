//! `codex exec`, and its lines of JSON.

use std::ffi::OsString;

use creatura_front::output::clip;
use serde_json::Value;

use super::{Said, Transcript, text};
use crate::runner::Exit;

const RESULT_CHARS_MAX: usize = 2000;
/// It counts tokens and no money, so these stand in: dollars for a million that are new, cached and written.
const RATES: [f64; 3] = [5.0, 0.5, 30.0];
/// It says only in prose why a turn failed.
const UNAVAILABLE: &str = "usage limit|quota|rate limit|too many requests|status 401|status 402|status 403|status 404|status 5|\
    high demand|at capacity|stream disconnected|connection failed";

/// The sandbox is named each time, and before `resume`, which would refuse the flag and forget the last.
pub(super) fn flags(own: &[OsString], session: Option<&str>) -> Vec<OsString> {
    let chooses = |flag: &OsString| {
        ["--sandbox", "-s", "--dangerously-bypass-approvals", "--yolo"]
            .iter()
            .any(|it| flag.to_string_lossy().starts_with(it))
    };
    let sandbox = (!own.iter().any(chooses)).then_some("--sandbox=workspace-write");
    let first = ["exec", "--json"].into_iter().chain(sandbox).map(OsString::from);
    let last = session.into_iter().flat_map(|id| ["resume", id]).chain(["-"]).map(OsString::from);
    first.chain(own.iter().cloned()).chain(last).collect()
}

pub(super) fn hear(heard: &mut Transcript, event: &Value) -> Vec<String> {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("thread.started", _) => heard.note_session(&event["thread_id"]),
        ("item.started", "command_execution") => {
            return vec![format!("> {}", text(&item["command"]))];
        }
        ("item.completed", "command_execution") => {
            return vec![clip(text(&item["aggregated_output"]).trim_end(), RESULT_CHARS_MAX)];
        }
        ("item.completed", "file_change") => {
            let changes = item["changes"].as_array().into_iter().flatten();
            return changes
                .map(|it| format!("> {} {}", text(&it["kind"]), text(&it["path"])))
                .collect();
        }
        ("item.completed", "agent_message") => {
            text(&item["text"]).clone_into(&mut heard.last_words);
            return vec![heard.last_words.clone()];
        }
        ("turn.completed", _) => {
            let [all, cached, written] = ["input_tokens", "cached_input_tokens", "output_tokens"]
                .map(|it| event["usage"][it].as_f64().unwrap_or_default());
            heard.cost = Some(
                ((all - cached).max(0.0) * RATES[0] + cached * RATES[1] + written * RATES[2]) / 1e6,
            );
            heard.ending = Some(None);
        }
        ("turn.failed", _) => {
            let words = text(&event["error"]["message"]);
            let is_unavailable = UNAVAILABLE.split('|').any(|it| words.to_lowercase().contains(it));
            heard.ending = Some(Some(if is_unavailable {
                heard.unavailable(words)
            } else {
                Said::Failed(Exit::Code(1))
            }));
        }
        // It sends these as it retries, too.
        ("error", _) => return vec![text(&event["message"]).to_owned()],
        _ => {}
    }
    Vec::new()
}
