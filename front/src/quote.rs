//! What others wrote, for a model to read: short JSON values, so that none of it passes for an order.

use std::collections::BTreeMap;

use creatura_board::session::ClaimKind;
use creatura_board::tasks::{Kin, Remark, Task, TaskDetail, TaskState};
use creatura_board::{Certainty, ClaimView, Payload};
use creatura_ledger::Line;
use serde_json::{Value, json};

use crate::output::{clip, json_text};
use crate::words;

const TEXT_CHARS_MAX: usize = 200;
const COMMENT_CHARS_MAX: usize = 1000;
/// Blockers or parts of one task.
const KIN_MAX: usize = 50;
/// Of one claim, or one holder.
const PATHS_MAX: usize = 20;

/// Tasks come first. Then each session is one value, with the files that it has reserved.
pub fn claims(all: &[ClaimView]) -> Vec<Value> {
    let (mut values, mut sessions) = (Vec::new(), BTreeMap::<_, (Option<_>, Vec<_>)>::new());
    for claim in all {
        let by = words::holder(claim);
        match claim.kind() {
            ClaimKind::Session => sessions.entry(by).or_default().0 = claim.goal.as_ref(),
            ClaimKind::File => sessions.entry(by).or_default().1.push(words::file(claim)),
            ClaimKind::Task => values.push(task(claim)),
            ClaimKind::Worker | ClaimKind::Landing => {}
        }
    }
    let session = |(by, (work, files)): (String, (Option<&String>, Vec<String>))| {
        let paths = paths(files.iter().map(String::as_str));
        without_nulls(json!({ "agent": by, "work": work.map(|work| text(work)), "files": paths }))
    };
    values.extend(sessions.into_iter().map(session));
    values
}

/// A claim on work that its holder named.
pub fn task(claim: &ClaimView) -> Value {
    without_nulls(json!({
        "task": claim.work.key,
        "by": words::holder(claim),
        "goal": claim.goal.as_deref().map(text),
        "step": claim.step.as_deref().map(text),
        "paths": claim.paths.as_ref().and_then(|it| paths(it.globs.iter().map(|it| it.as_str()))),
        "unconfirmed": (claim.certainty != Certainty::Confirmed && claim.ended.is_none()).then_some(true),
        "state": claim.ended.map(|_| claim.state),
    }))
}

/// `None` if the entry is no warning.
pub fn warning(line: &Line) -> Option<Value> {
    let Payload::Warning(warning) = Payload::read(&line.kind, &line.payload) else { return None };
    let by = format!("{} on {}", line.author.name, line.author.vessel_name);
    let (subject, evidence) = (text(&warning.subject), clip(&warning.evidence, 2 * TEXT_CHARS_MAX));
    let when = words::ago(line.order.time);
    Some(json!({ "subject": subject, "evidence": evidence, "by": by, "when": when }))
}

/// A task by its key and title alone.
pub fn offer(task: &Task) -> Value {
    without_nulls(json!({ "key": task.work.key, "goal": task.fields.title.as_deref().map(text) }))
}

/// A task in a list.
pub fn listed(task: &Task) -> Value {
    let why = words::tasks::why(task);
    without_empties(json!({
        "key": task.work.key,
        "title": text(task.title()),
        "state": task.state,
        "assurance": task.assurance(),
        "priority": task.fields.priority,
        "labels": paths(task.fields.labels.iter().map(String::as_str)),
        "why": paths(why.iter().map(String::as_str)),
        "holder": task.claim.as_ref().filter(|_| task.state == TaskState::Held).map(words::holder),
    }))
}

/// What a task asks, with up to `chars_max` of each text.
pub fn text_of(task: &Task, chars_max: usize) -> Value {
    let [body, acceptance] =
        [&task.fields.body, &task.fields.acceptance].map(|it| clip(it, chars_max));
    without_empties(
        json!({ "key": task.work.key, "title": text(task.title()), "body": body, "acceptance": acceptance }),
    )
}

/// All of a task but its comments. An edit that is only proposed is left out.
pub fn detail(detail: &TaskDetail) -> Value {
    let (task, fields) = (&detail.task, &detail.task.fields);
    let ended = |claim: &ClaimView| {
        let (how, head) = (claim.closing.as_deref().map(text), words::tasks::head(&claim.head));
        json!({ "by": words::holder(claim), "ended": how, "step": claim.step.as_deref().map(text), "at": head.as_deref().map(text) })
    };
    let kin = |all: &[Kin]| {
        let one = |it: &Kin| {
            let result = it.result.as_ref().map(ended).map(without_empties);
            without_empties(
                json!({ "key": it.work.key, "title": it.title.as_deref().map(text), "state": it.state, "result": result }),
            )
        };
        Vec::from_iter(all.iter().take(KIN_MAX).map(one))
    };
    let mut value = listed(task);
    value.as_object_mut().expect("a task is an object").extend(
        [
            ("title", json!(task.title())),
            ("body", json!(fields.body)),
            ("acceptance", json!(fields.acceptance)),
            (
                "paths",
                json!(
                    fields
                        .paths
                        .as_ref()
                        .and_then(|it| paths(it.globs.iter().map(|it| it.as_str())))
                ),
            ),
            ("checks", json!(fields.checks)),
            ("parent", json!(fields.parent.as_ref().map(|it| &it.key))),
            ("after", json!(kin(&detail.blockers))),
            ("parts", json!(kin(&detail.parts))),
            ("attempts", detail.attempts.iter().map(ended).map(without_empties).collect()),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );
    without_empties(value)
}

/// A remark on a task.
pub fn comment(remark: &Remark) -> Value {
    let (by, when) = (text(&words::tasks::commenter(remark)), words::ago(remark.time));
    json!({ "on": remark.key, "comment": clip(&remark.text, COMMENT_CHARS_MAX), "by": by, "when": when })
}

fn without_empties(mut value: Value) -> Value {
    value
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|_, value| *value != "" && *value != json!([])));
    without_nulls(value)
}

/// One line of JSON, in which no text can end a tag that a tool puts around it.
pub fn line(value: &Value) -> String {
    json_text(value).replace('<', "\\u003c").replace('>', "\\u003e")
}

fn text(text: &str) -> String {
    clip(text, TEXT_CHARS_MAX)
}

fn paths<'a>(all: impl ExactSizeIterator<Item = &'a str>) -> Option<Vec<String>> {
    let more = (all.len() > PATHS_MAX).then(|| format!("… and {} more", all.len() - PATHS_MAX));
    Some(Vec::from_iter(all.take(PATHS_MAX).map(text).chain(more))).filter(|it| !it.is_empty())
}

/// The object, without its members that are null.
pub fn without_nulls(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    value
}
