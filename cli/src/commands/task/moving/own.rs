//! Creatura's own export: a heading, and then a line for each task. It is not signed, so any fleet
//! can read it.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use creatura_actors::api::{ReadFleet, ReadTasks};
use creatura_actors::scope::Scope;
use creatura_board::Work;
use creatura_board::tasks::{Hindrance, Incoming, Setting, Task, TaskQuery, TaskState};
use creatura_board::work::Paths;
use creatura_front::editing::{instant, read_task};
use creatura_front::files::{self, Readers};
use creatura_front::output::{json_text, note};
use creatura_front::words::tasks::{author, count, why};
use creatura_front::{Context, Outcome};
use creatura_ledger::Timestamp;
use pollster::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::{Left, Record, incoming};

/// The field of the first line, which holds the version.
pub(super) const HEADING: &str = "creatura-tasks";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Exported {
    #[serde(flatten)]
    work: Work,
    state: TaskState,
    accepted: bool,
    title: Option<String>,
    body: String,
    acceptance: String,
    priority: u8,
    labels: Vec<String>,
    #[serde(default)]
    checks: Vec<String>,
    paths: Option<Paths>,
    after: Vec<Work>,
    parent: Option<Work>,
    found_in: Option<Work>,
    /// A machine's name.
    to: Option<String>,
    added: Option<String>,
    defer: Option<String>,
    expires: Option<String>,
    max_attempts: u32,
    source: String,
    /// Why it is set aside or in review, since its claims stay behind.
    aside: String,
    evidence: Option<String>,
    comments: Vec<Comment>,
}

#[derive(Serialize, Deserialize)]
struct Comment {
    by: String,
    time: String,
    text: String,
}

pub(crate) fn export(cx: &mut Context, scope: &Scope, path: &Path, yes: bool) -> Result<Outcome> {
    files::check_free(path, yes, Some(&format!("{{\"{HEADING}\"")))?;
    let query = TaskQuery {
        within: scope.within()?,
        states: TaskState::ALL.into(),
        ..TaskQuery::default()
    };
    let (tasks, _) = cx.client.read(ReadTasks::new(query, None), usize::MAX).block_on()?;
    let (vessels, total) = (cx.call(ReadFleet::new())?.vessels, tasks.len());
    let amended = tasks.iter().filter(|it| it.offer.is_some() && it.proposal.is_some()).count();
    files::write(&cx.home, path, Readers::User, |file| {
        writeln!(file, "{}", json!({ HEADING: VERSION, "tasks": total }))?;
        for task in tasks {
            let to = vessels
                .iter()
                .find(|it| Some(it.id) == task.fields.to)
                .map(|it| it.name.to_string());
            writeln!(file, "{}", json_text(&exported(cx, task, to)?))?;
        }
        Ok(())
    })?;
    if amended > 0 {
        note(&format!("The edits that are only proposed for {} are left out.", count(amended)));
    }
    if !files::is_stdio(path) {
        cx.out.result(&json!({ "tasks": total, "out": path }), || {
            vec![format!("Wrote {} to {}.", count(total), path.display())]
        });
    }
    Ok(Outcome::Done)
}

fn exported(cx: &Context, task: Task, to: Option<String>) -> Result<Exported> {
    let remarks = if task.comments > 0 {
        read_task(cx, task.work.clone(), usize::MAX)?.comments
    } else {
        Vec::new()
    };
    let comments = remarks.into_iter().map(|it| Comment {
        by: it.by.unwrap_or(author(&it.author)),
        time: it.time.to_string(),
        text: it.text,
    });
    let is_stuck = task.unheld == TaskState::Review || task.hindrances.contains(&Hindrance::Failed);
    let aside = if is_stuck { why(&task).join("; it ") } else { task.fields.aside.clone() };
    let (fields, text) = (task.fields, |time: Option<Timestamp>| time.map(|it| it.to_string()));
    Ok(Exported {
        work: task.work,
        state: task.state,
        accepted: task.offer.is_some(),
        title: fields.title,
        body: fields.body,
        acceptance: fields.acceptance,
        priority: fields.priority,
        labels: fields.labels,
        checks: fields.checks,
        paths: fields.paths,
        after: fields.after,
        parent: fields.parent,
        found_in: fields.found_in,
        to,
        added: text(fields.added),
        defer: text(fields.defer),
        expires: text(fields.expires),
        max_attempts: fields.attempts,
        source: fields.source,
        aside,
        evidence: task.claim.and_then(|it| it.closing).filter(|_| task.state == TaskState::Done),
        comments: comments.collect(),
    })
}

pub(super) fn read(
    cx: &Context,
    records: impl Iterator<Item = Result<Record>>,
    left: &mut Left,
) -> Result<Vec<Incoming>> {
    let (vessels, mut tasks, mut total) = (cx.call(ReadFleet::new())?.vessels, Vec::new(), 0);
    for record in records {
        let record = record?;
        if record.has(HEADING) {
            ensure!(
                *record.get(HEADING) == VERSION,
                "it is from a later version of Creatura; upgrade this one"
            );
            total += record.get("tasks").as_u64().unwrap_or_default().min(u32::MAX.into());
            continue;
        }
        let (place, it) = (record.place.clone(), record.parse::<Exported>()?);
        let time = |text: Option<&String>| {
            text.map(|it| instant(it).with_context(|| format!("a time in {place} is not RFC 3339")))
                .transpose()
        };
        let mut task = incoming(it.work, time(it.added.as_ref())?);
        let to = vessels.iter().find(|vessel| {
            vessel.revoked.is_none() && it.to.as_deref() == Some(vessel.name.as_str())
        });
        let lacking = it.to.filter(|_| to.is_none() && !it.state.is_ended());
        lacking.iter().for_each(|name| {
            left.add(format!("its machine {name}, so it is set aside"), task.work.key.as_str())
        });
        task.set.extend(it.title.map(Setting::Title));
        task.set.extend([
            Setting::Body(it.body),
            Setting::Acceptance(it.acceptance),
            Setting::Priority(it.priority),
            Setting::Paths(it.paths),
            Setting::Parent(it.parent),
            Setting::FoundIn(it.found_in),
            Setting::To(to.map(|vessel| vessel.id)),
            Setting::Defer(time(it.defer.as_ref())?),
            Setting::Expires(time(it.expires.as_ref())?),
            Setting::Attempts(it.max_attempts),
            Setting::Source(it.source),
            Setting::Aside(lacking.map_or(it.aside, |name| {
                format!("was for {name}, which is no machine of this fleet")
            })),
            Setting::Cancelled(it.state == TaskState::Cancelled),
        ]);
        task.set.extend(it.labels.into_iter().map(|label| Setting::Label(label, true)));
        task.set.extend(it.checks.into_iter().map(|name| Setting::Check(name, true)));
        task.set.extend(it.after.into_iter().map(|work| Setting::After(work, true)));
        task.done = (it.state == TaskState::Done).then(|| it.evidence.unwrap_or_default());
        task.is_proposal = !it.accepted;
        for comment in it.comments {
            task.comments.push((Some(comment.by), time(Some(&comment.time))?, comment.text));
        }
        tasks.push(task);
    }
    ensure!(
        tasks.len() as u64 >= total,
        "it has {} of the {total} tasks that its first line names; if that is meant, correct the line",
        tasks.len()
    );
    Ok(tasks)
}
