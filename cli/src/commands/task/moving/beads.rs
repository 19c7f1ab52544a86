//! The `issues.jsonl` of beads.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use creatura_board::tasks::{FOREVER, Incoming, PRIORITY_DEFAULT, PRIORITY_MAX, Setting};
use creatura_board::{Repo, Work};

use super::record::{Left, Record, incoming};

/// The types of issue that `bd ready` never lists.
const NOT_WORK: [&str; 7] =
    ["merge-request", "gate", "molecule", "message", "agent", "role", "rig"];

/// A link that needs the rest of the file: the place of its task, its type, and its target.
type Link = (usize, String, Work);

pub(super) fn read(
    records: impl Iterator<Item = Result<Record>>,
    repo: Option<Repo>,
    left: &mut Left,
) -> Result<Vec<Incoming>> {
    let (mut tasks, mut links, mut pinned) = (Vec::new(), Vec::<Link>::new(), HashSet::new());
    for record in records {
        let mut record = record?;
        let kind = record.text("_type")?;
        if !["", "issue"].contains(&kind.as_str()) {
            left.add(format!("a record of type `{kind}`"), &record.place);
            continue;
        }
        let (id, status) = (record.text("id")?, record.text("status")?.trim().to_lowercase());
        let work = record.work(&id, &repo)?;
        if status == "tombstone" {
            left.add("a deleted issue", &id);
            continue;
        }
        for mut link in record.records("dependencies")? {
            // `bd show` gives the targets themselves.
            let [target, kind] = if link.has("depends_on_id") {
                ["depends_on_id", "type"]
            } else {
                ["id", "dependency_type"]
            };
            let (target, kind) = (link.text(target)?, link.text(kind)?);
            let is_any =
                kind == "waits-for" && link.get("metadata").to_string().contains("any-children");
            is_any.then(|| left.add("waiting for any child; it waits for all", &id));
            links.push((tasks.len(), kind, link.work(&target, &repo)?));
        }
        pinned.extend((status == "pinned").then(|| work.clone()));
        tasks.push(task(&mut record, work, &status)?);
        record.leave(&id, left);
    }

    let (there, mut parts) = (
        HashSet::<_>::from_iter(tasks.iter().map(|it| it.work.clone())),
        HashMap::<_, Vec<_>>::new(),
    );
    for (at, _, parent) in links.iter().filter(|link| link.1 == "parent-child") {
        parts.entry(parent.clone()).or_default().push(tasks[*at].work.clone());
    }
    // Of two parents, one that is in the file goes first.
    links.sort_by_key(|link| !there.contains(&link.2));
    for (at, kind, target) in links {
        let Incoming { work, set, .. } = &mut tasks[at];
        let is_first = |field| set.iter().all(|it: &Setting| it.field() != field);
        match kind.as_str() {
            "blocks" | "conditional-blocks" | "" if pinned.contains(&target) => {
                left.add("a blocker that is pinned, and so blocks nothing", work.key.as_str())
            }
            "blocks" | "conditional-blocks" | "" => set.push(Setting::After(target, true)),
            "waits-for" => set.extend(
                parts.get(&target).into_iter().flatten().map(|it| Setting::After(it.clone(), true)),
            ),
            "parent-child" if is_first("parent") => set.push(Setting::Parent(Some(target))),
            "discovered-from" if is_first("found_in") => set.push(Setting::FoundIn(Some(target))),
            "parent-child" | "discovered-from" => {
                left.add(format!("a second link of type `{kind}`"), work.key.as_str())
            }
            _ => left.add(format!("a link of type `{kind}`"), work.key.as_str()),
        }
    }
    Ok(tasks)
}

fn task(record: &mut Record, work: Work, status: &str) -> Result<Incoming> {
    let mut task = incoming(work, record.time("created_at")?);
    let mut body = vec![record.text("description")?];
    for (field, heading) in [("design", "Design"), ("notes", "Notes")] {
        body.extend(
            Some(record.text(field)?)
                .filter(|it| !it.is_empty())
                .map(|text| format!("## {heading}\n\n{text}")),
        );
    }
    let (title, kind, until) =
        (record.text("title")?, record.text("issue_type")?, record.time("defer_until")?);
    task.set.extend((!title.is_empty()).then_some(Setting::Title(title)));
    task.set.extend([
        Setting::Body(body.join("\n\n").trim_start_matches('\n').to_owned()),
        Setting::Acceptance(record.text("acceptance_criteria")?),
        Setting::Source(record.text("external_ref")?),
        Setting::Defer(until.or((status == "deferred").then_some(FOREVER))),
    ]);
    let priority = Some(record.text("priority")?)
        .filter(|it| !it.is_empty())
        .map_or(Ok(PRIORITY_DEFAULT.into()), |it| it.parse::<f64>());
    match priority {
        Ok(it) if it.fract() == 0.0 && (0.0..=f64::from(PRIORITY_MAX)).contains(&it) => {
            task.set.push(Setting::Priority(it as u8))
        }
        _ => bail!("`priority` in {} is not from 0 to {PRIORITY_MAX}", record.place),
    }
    let labels = record
        .list("labels")?
        .into_iter()
        .map(|it| it.as_str().map_or(it.to_string(), str::to_owned));
    task.set.extend(
        labels
            .chain(Some(kind.clone()).filter(|it| !["", "task"].contains(&it.as_str())))
            .map(|it| Setting::Label(it, true)),
    );

    let flags = ["pinned", "ephemeral"].map(|flag| (record.take(flag) == true).then_some(flag));
    let aside = match (status, flags.into_iter().flatten().next()) {
        ("closed", _) => {
            task.done = Some(
                Some(record.text("close_reason")?)
                    .filter(|it| !it.is_empty())
                    .unwrap_or("closed in beads".into()),
            );
            None
        }
        _ if NOT_WORK.contains(&kind.as_str()) => {
            Some(format!("is of type {kind} in beads, which is no work"))
        }
        (_, Some(flag)) => Some(format!("is {flag} in beads")),
        ("open" | "deferred" | "", _) => None,
        _ => Some(format!("is {status} in beads")),
    };
    task.set.extend(aside.map(Setting::Aside));
    for mut comment in record.records("comments")? {
        task.comments.push((
            Some(comment.text("author")?).filter(|it| !it.is_empty()),
            comment.time("created_at")?,
            comment.text("text")?,
        ));
    }
    Ok(task)
}
