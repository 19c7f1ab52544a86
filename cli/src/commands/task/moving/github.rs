//! The JSON of `gh issue list`. It has only the fields that were asked for, and anyone may have written it.

use anyhow::{Result, ensure};
use creatura_board::Repo;
use creatura_board::tasks::{Incoming, Setting};
use serde_json::Value;

use super::record::{Left, Record, incoming};

/// Each field of the file, and that of a task which it gives.
const FIELDS: [(&str, &str); 6] = [
    ("body", "body"),
    ("url", "source"),
    ("labels", "label"),
    ("state", "cancelled"),
    ("parent", "parent"),
    ("blockedBy", "after"),
];

pub(super) fn read(
    records: impl Iterator<Item = Result<Record>>,
    repo: Option<Repo>,
    left: &mut Left,
) -> Result<Vec<Incoming>> {
    records.map(|record| task(record?, &repo, left)).collect()
}

fn task(mut record: Record, repo: &Option<Repo>, left: &mut Left) -> Result<Incoming> {
    ensure!(
        record.get("number").is_u64() && record.has("title"),
        "{} lacks a `title`, or a `number` that is a whole number; name both in gh's --json",
        record.place
    );
    let key = format!("issue-{}", record.text("number")?);
    let mut task = incoming(record.work(&key, repo)?, record.time("createdAt")?);
    task.unsaid =
        FIELDS.iter().filter(|(field, _)| !record.has(field)).map(|it| it.1.to_owned()).collect();
    task.is_proposal = true;
    let (url, parent, blockers) =
        (record.text("url")?, record.take("parent"), record.take("blockedBy"));
    let home = |url: &str| url.rsplit_once("/issues/").map(|(home, _)| home.to_lowercase());
    let blockers = blockers["nodes"].as_array().or(blockers.as_array()).into_iter().flatten();
    for (other, is_parent) in blockers
        .map(|it| (it, false))
        .chain([(&parent, true)])
        .filter(|(it, _)| it["number"].is_u64())
    {
        let work = record.work(&format!("issue-{}", other["number"]), repo)?;
        match other["url"].as_str().and_then(home).zip(home(&url)) {
            Some((theirs, ours)) if theirs != ours => {
                left.add("a link to an issue of another repository", &key)
            }
            _ => task.set.push(if is_parent {
                Setting::Parent(Some(work))
            } else {
                Setting::After(work, true)
            }),
        }
    }
    let name =
        |label: Value| label["name"].as_str().or(label.as_str()).unwrap_or_default().to_owned();
    task.set
        .extend(record.list("labels")?.into_iter().map(|label| Setting::Label(name(label), true)));
    task.set.extend([
        Setting::Title(record.text("title")?),
        Setting::Body(record.text("body")?),
        Setting::Source(url),
    ]);
    let (state, reason) =
        (record.text("state")?.to_uppercase(), record.text("stateReason")?.to_uppercase());
    let is_dropped = state == "CLOSED" && ["NOT_PLANNED", "DUPLICATE"].contains(&reason.as_str());
    task.done = (["CLOSED", "MERGED"].contains(&state.as_str()) && !is_dropped)
        .then(|| "closed on GitHub".to_owned());
    task.set.push(Setting::Cancelled(is_dropped));
    task.set.retain(|it| task.unsaid.iter().all(|field| field != it.field()));
    // GitHub's own API gives only their number.
    if record.get("comments").is_array() {
        for mut comment in record.records("comments")? {
            let by = comment.get("author")["login"].as_str().unwrap_or("ghost").to_owned();
            task.comments.push((Some(by), comment.time("createdAt")?, comment.text("body")?));
        }
    }
    record.leave(&key, left);
    Ok(task)
}
