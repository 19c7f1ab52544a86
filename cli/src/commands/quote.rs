//! What others wrote, for a model to read: short JSON values, so that none of it passes for an order.

use std::collections::BTreeMap;

use creatura_ledger::{Footing, Line, Offered, Payload, Stake, Standing};
use serde_json::{Value, json};

use crate::words;

const TEXT_CHARS_MAX: usize = 200;
/// Of one claim, or one holder.
const PATHS_MAX: usize = 20;

pub(super) fn clip(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Tasks come first. Then each session is one value, with the files that it has reserved.
pub(super) fn claims(all: &[Standing]) -> Vec<Value> {
    let (mut values, mut sessions) = (Vec::new(), BTreeMap::<_, (Option<_>, Vec<_>)>::new());
    for it in all {
        match it.stake() {
            Stake::Session => sessions.entry(words::holder(it)).or_default().0 = it.goal.as_ref(),
            Stake::File => sessions.entry(words::holder(it)).or_default().1.push(words::file(it)),
            _ => values.push(task(it)),
        }
    }
    let session = |(by, (work, files)): (String, (Option<&String>, Vec<String>))| {
        let paths = paths(files.iter().map(String::as_str));
        filled(json!({ "agent": by, "work": work.map(|it| text(it)), "files": paths }))
    };
    values.extend(sessions.into_iter().map(session));
    values
}

pub(super) fn task(it: &Standing) -> Value {
    filled(json!({
        "task": it.work.key,
        "by": words::holder(it),
        "goal": it.goal.as_deref().map(text),
        "step": it.step.as_deref().map(text),
        "paths": it.paths.as_ref().and_then(|it| paths(it.globs.iter().map(|it| it.as_str()))),
        "unconfirmed": (it.footing != Footing::Confirmed && it.ended.is_none()).then_some(true),
        "state": it.ended.map(|_| it.state),
    }))
}

pub(super) fn warning(line: &Line) -> Option<Value> {
    let Payload::Warning(it) = Payload::read(&line.kind, &line.payload) else { return None };
    let by = format!("{} on {}", line.author.name, line.author.vessel_name);
    let (subject, evidence) = (text(&it.subject), clip(&it.evidence, 2 * TEXT_CHARS_MAX));
    Some(
        json!({ "subject": subject, "evidence": evidence, "by": by, "when": words::ago(line.order.time) }),
    )
}

pub(super) fn offer(it: &Offered) -> Value {
    filled(json!({ "key": it.offer.work.key, "goal": it.offer.goal.as_deref().map(text) }))
}

/// One line of JSON, in which no text can end a tag that a tool puts around it.
pub(super) fn line(value: &Value) -> String {
    crate::output::json_text(value).replace('<', "\\u003c").replace('>', "\\u003e")
}

fn text(text: &str) -> String {
    clip(text, TEXT_CHARS_MAX)
}

fn paths<'a>(all: impl ExactSizeIterator<Item = &'a str>) -> Option<Vec<String>> {
    let more = (all.len() > PATHS_MAX).then(|| format!("… and {} more", all.len() - PATHS_MAX));
    Some(Vec::from_iter(all.take(PATHS_MAX).map(text).chain(more))).filter(|it| !it.is_empty())
}

fn filled(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|it| it.retain(|_, it| !it.is_null()));
    value
}
