//! Changing a YAML file and keeping its comments: only the entries that changed are written anew.
//!
//! It knows block mappings and lists by their indentation, and no more of YAML. Its caller reads the result back.

use anyhow::Result;
use serde_json::{Value, json};

/// `text`, which holds `old`, made to hold `new`. Both are objects.
pub(super) fn splice(text: &str, old: &Value, new: &Value) -> Result<String> {
    let lines = Vec::from_iter(text.lines().filter(|line| line.trim_end() != "{}"));
    let indent = lines.iter().find(|line| is_content(line)).map_or(0, |it| depth(it));
    let key = |line: &str| {
        let (key, _) =
            line.split_once(':').filter(|_| depth(line) == indent && is_content(line))?;
        Some(key.trim().trim_matches(['"', '\'']).to_owned()).filter(|it| old.get(it).is_some())
    };
    let entry = |name: &str, value: &Value| written(&json!({ name: value }), indent);

    let mut out = String::new();
    for block in lines.chunk_by(|_, next| key(next).is_none()) {
        let Some(name) = key(block[0]).filter(|it| old.get(it) != new.get(it)) else {
            out += &joined(block);
            continue;
        };
        // Comments at its end are about what follows.
        let (body, tail) =
            block.split_at(block.iter().rposition(|it| is_content(it)).unwrap_or(0) + 1);
        let is_block = body[0].split(" #").next().is_some_and(|it| it.trim_end().ends_with(':'));
        match new.get(&name) {
            Some(value) if is_block && value.is_object() && old[&name].is_object() => {
                out += &(joined(&body[..1]) + &splice(&joined(&body[1..]), &old[&name], value)?);
            }
            Some(Value::Array(list)) if is_block && old[&name].is_array() => {
                out += &(joined(&body[..1]) + &splice_list(&body[1..], &old[&name], list)?);
            }
            value => {
                let comments = body.iter().filter(|line| line.trim_start().starts_with('#'));
                out.extend(comments.flat_map(|line| [line, "\n"]));
                out.extend(value.map(|value| entry(&name, value)).transpose()?);
            }
        }
        out += &joined(tail);
    }
    let entries = new.as_object().into_iter().flatten();
    for (name, value) in entries.filter(|(name, _)| old.get(name).is_none()) {
        out += &entry(name, value)?;
    }
    Ok(out)
}

/// The lines of a list that holds `old`, made to hold `new`.
fn splice_list(lines: &[&str], old: &Value, new: &[Value]) -> Result<String> {
    let (comments, items) = lines.split_at(lines.iter().position(|it| is_content(it)).unwrap_or(0));
    let indent = items.first().map_or(0, |it| depth(it));
    let items = items.chunk_by(|_, next| depth(next) != indent || !is_content(next));
    let mut kept = Vec::from_iter(old.as_array().into_iter().flatten().zip(items));
    let mut out = joined(comments);
    for value in new {
        out += &match kept.iter().position(|(it, _)| *it == value) {
            Some(index) => joined(kept.remove(index).1),
            None => written(&json!([value]), indent)?,
        };
    }
    Ok(out)
}

fn depth(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn joined(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

fn written(value: &Value, indent: usize) -> Result<String> {
    Ok(serde_norway::to_string(value)?.lines().map(|it| format!("{:indent$}{it}\n", "")).collect())
}
