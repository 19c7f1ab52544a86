//! Changing a YAML file and keeping its comments: only the entries that changed are written anew.
//!
//! It knows block mappings by their indentation, and no more of YAML. Its caller reads the result back.

use anyhow::Result;
use serde_json::{Value, json};

/// `text`, which holds `old`, made to hold `new`. Both are objects.
pub(super) fn splice(text: &str, old: &Value, new: &Value) -> Result<String> {
    let lines = Vec::from_iter(text.lines().filter(|it| it.trim_end() != "{}"));
    let depth = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let is_content = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let indent = lines.iter().find(|it| is_content(it)).map_or(0, |it| depth(it));
    let key = |line: &str| {
        let (key, _) =
            line.split_once(':').filter(|_| depth(line) == indent && is_content(line))?;
        Some(key.trim().trim_matches(['"', '\'']).to_owned()).filter(|it| old.get(it).is_some())
    };
    let joined = |lines: &[&str]| String::from_iter(lines.iter().flat_map(|it| [it, "\n"]));
    let entry = |name: &str, value: &Value| {
        let text = serde_norway::to_string(&json!({ name: value }))?;
        anyhow::Ok(String::from_iter(text.lines().map(|it| format!("{:indent$}{it}\n", ""))))
    };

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
            value => {
                out.extend(
                    body.iter()
                        .filter(|it| it.trim_start().starts_with('#'))
                        .flat_map(|it| [it, "\n"]),
                );
                out.extend(value.map(|it| entry(&name, it)).transpose()?);
            }
        }
        out += &joined(tail);
    }
    for (name, value) in
        new.as_object().into_iter().flatten().filter(|(it, _)| old.get(it).is_none())
    {
        out += &entry(name, value)?;
    }
    Ok(out)
}
