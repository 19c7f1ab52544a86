//! Tasks, put as a person would say them.

use creatura_actors::machine::now;
use creatura_board::payload::{Assurance, CheckRun, CheckStatus, Edit};
use creatura_board::tasks::{Event, FOREVER, Hindrance, Remark, Setting, Task, TaskState, circle};
use creatura_board::{Head, Payload, Work, WorkKey};
use creatura_ledger::{Author, Timestamp};

use super::{entry, holder, label, paths, span};
use crate::output::clip;

/// `set aside`, to follow "is".
pub fn state(state: TaskState) -> String {
    if state == TaskState::Review { "in review".to_owned() } else { label(state).replace('-', " ") }
}

/// `1 task`, or `3 tasks`.
pub fn count(count: usize) -> String {
    if count == 1 { "1 task".to_owned() } else { format!("{count} tasks") }
}

/// `codex on desk`.
pub fn author(author: &Author) -> String {
    format!("{} on {}", author.name, author.vessel_name)
}

/// Anyone can say that a comment is another's, so its entry's writer is always named.
pub fn commenter(remark: &Remark) -> String {
    let writer = author(&remark.author);
    remark.by.as_ref().map_or(writer.clone(), |by| format!("{by} (imported by {writer})"))
}

/// `main at 1a2b3c4d5e6f`.
pub fn head(head: &Head) -> Option<String> {
    let commit = head.commit.as_ref().map(|commit| format!("{commit:.12}"));
    Some(Vec::from_iter(head.branch.iter().cloned().chain(commit)).join(" at "))
        .filter(|it| !it.is_empty())
}

/// `done, checked`: a state, with how sure it is that the work is finished.
pub fn assured(state: impl serde::Serialize, assurance: Option<Assurance>) -> String {
    label(state) + &assurance.map(|it| format!(", {}", label(it))).unwrap_or_default()
}

/// `test passed in 12 s, lint failed in 3 s`, if any check ran.
pub fn checks(head: &Head) -> Option<String> {
    let said = |run: &CheckRun| {
        let status = match run.status {
            CheckStatus::Passed => "passed",
            CheckStatus::Flaky => "is flaky, and passed",
            CheckStatus::TimedOut => "timed out",
            CheckStatus::Failed => "failed",
        };
        format!("{} {status} in {}", run.name, span(std::time::Duration::from_millis(run.ms)))
    };
    Some(Vec::from_iter(head.proof.as_ref()?.checks.iter().map(said)).join(", "))
        .filter(|it| !it.is_empty())
}

fn until(time: Timestamp) -> String {
    if time == FOREVER {
        "until further notice".to_owned()
    } else {
        format!("until {:.19}Z", time.to_string())
    }
}

/// Why no worker gets it.
pub fn why(task: &Task) -> Vec<String> {
    let closing = || task.claim.as_ref().and_then(|claim| claim.closing.as_ref());
    let which = |it: Option<TaskState>| match it {
        Some(TaskState::Ready | TaskState::Held | TaskState::Blocked) => String::new(),
        Some(TaskState::Cancelled) => ", which was cancelled".to_owned(),
        Some(other) => format!(", which is {}", state(other)),
        None => ", which is no task here".to_owned(),
    };
    let said = |hindrance: &Hindrance| match hindrance {
        Hindrance::Blocker { key, state, of: None } => format!("waits for {key}{}", which(*state)),
        Hindrance::Blocker { key, state, of: Some(above) } => {
            format!("is part of {above}, and that waits for {key}{}", which(*state))
        }
        Hindrance::Above(key, state) => format!("is part of {key}{}", which(*state)),
        Hindrance::Depth => "is in a circle of parents, or too deep".to_owned(),
        Hindrance::Parts(1) => "has 1 open part".to_owned(),
        Hindrance::Parts(count) => format!("has {count} open parts"),
        Hindrance::Until(time) => format!("is deferred {}", until(*time)),
        Hindrance::Failed => {
            let last = closing().map(|it| format!(", the last with: {it}")).unwrap_or_default();
            format!("has failed {} of {} attempts{last}", task.failures, task.fields.attempts)
        }
        Hindrance::Expired => "has expired".to_owned(),
        Hindrance::Aside => task.fields.aside.clone(),
    };
    match task.unheld {
        TaskState::Review => vec![format!(
            "needs a person{}",
            closing().map(|it| format!(": {it}")).unwrap_or_default()
        )],
        TaskState::Proposed => {
            let by = task.proposal.iter().flat_map(|it| &it.by).map(author);
            vec![format!("is proposed by {}", Vec::from_iter(by).join(" and "))]
        }
        _ => task.hindrances.iter().map(said).collect(),
    }
}

/// How it stands, as a sentence that begins with its key and has no full stop.
pub fn stands(task: &Task) -> String {
    let (key, why) = (&task.work.key, why(task).join("; it "));
    match (task.state, &task.claim) {
        (TaskState::Held, Some(claim)) => super::stands(claim),
        (TaskState::Done, Some(claim)) => {
            format!(
                "{key} is {} (released by {})",
                assured(task.state, task.assurance()),
                holder(claim)
            )
        }
        (TaskState::Proposed | TaskState::Deferred, _) => format!("{key} {why}"),
        (it, _) if why.is_empty() => format!("{key} is {}", state(it)),
        (it, _) => format!("{key} is {}: it {why}", state(it)),
    }
}

/// Why a task could not be taken or cancelled.
pub(super) fn unavailable(task: &Task) -> String {
    let key = super::shell_word(task.work.key.as_str());
    match task.state {
        TaskState::Ready => format!("{} is for another machine", task.work.key),
        TaskState::Cancelled => format!(
            "{} was withdrawn (cancelled); `creatura task reopen {key}` brings it back",
            task.work.key
        ),
        TaskState::SetAside | TaskState::Review => {
            format!("{}; `creatura task reopen {key}` gives it a fresh start", stands(task))
        }
        TaskState::Proposed => {
            format!("{}, so no worker gets it before `creatura task accept {key}`", stands(task))
        }
        _ => stands(task),
    }
}

/// What each setting says, with up to `chars_max` of each text.
pub fn settings(set: &[Setting], chars_max: usize) -> Vec<String> {
    let is_fresh = set.iter().any(|it| matches!(it, Setting::Offered(_)));
    let value = |name: &str, value: Option<String>| {
        value.map_or(format!("no {name}"), |it| format!("{name}: {it}"))
    };
    let text = |name: &str, text: &String| {
        value(name, Some(clip(text, chars_max)).filter(|it| !it.is_empty()))
    };
    let key = |work: &Option<Work>| work.as_ref().map(|it| it.key.to_string());
    let said = |setting: &Setting| {
        Some(match setting {
            Setting::Offered(_) => "a fresh start".to_owned(),
            Setting::Cycle(1..) if !is_fresh => "to be done again".to_owned(),
            Setting::Added(_) | Setting::Cycle(_) => return None,
            Setting::Title(it)
            | Setting::Body(it)
            | Setting::Acceptance(it)
            | Setting::Source(it) => text(setting.field(), it),
            Setting::Aside(it) if it.is_empty() => "not set aside".to_owned(),
            Setting::Aside(it) => text("set aside", it),
            Setting::Priority(it) => format!("priority: {it}"),
            Setting::Label(it, true) => format!("label: {it}"),
            Setting::Label(it, false) => format!("no label {it}"),
            Setting::Check(it, true) => format!("check: {it}"),
            Setting::Check(it, false) => format!("no check {it}"),
            Setting::Paths(it) => value("paths", it.as_ref().map(paths)),
            Setting::To(it) => {
                it.map_or("for any machine".to_owned(), |it| format!("for machine {}", it.short()))
            }
            Setting::Defer(it) => {
                it.map_or("not deferred".to_owned(), |it| format!("deferred {}", until(it)))
            }
            Setting::Expires(it) => value("expiry", it.map(|it| it.to_string())),
            Setting::Attempts(it) => format!("attempts: {it}"),
            Setting::After(it, true) => format!("after: {}", it.key),
            Setting::After(it, false) => format!("not after {}", it.key),
            Setting::Parent(it) => value("parent", key(it)),
            Setting::FoundIn(it) => value("found in", key(it)),
            Setting::Cancelled(is) => if *is { "cancelled" } else { "not cancelled" }.to_owned(),
        })
    };
    let mut set = Vec::from_iter(set);
    set.sort_by_key(|it| !matches!(it, Setting::Title(_)));
    set.into_iter().filter_map(said).collect()
}

/// What an entry of a task's history says, with up to `chars_max` of each text.
pub fn event(event: &Event, chars_max: usize) -> String {
    let said = match Payload::read(&event.line.kind, &event.line.payload) {
        Payload::Task(edit) => edit_said(&edit, chars_max),
        Payload::Comment(comment) => clip(&comment.text, chars_max),
        _ => clip(&entry(&event.line), chars_max),
    };
    match event.is_answered {
        Some(true) => format!("proposed, and answered since: {said}"),
        Some(false) => format!("proposed: {said}"),
        None if event.lost.is_empty() => said,
        None => format!(
            "{said} (its {} lost to an edit that was made at the same time)",
            event.lost.join(" and ")
        ),
    }
}

pub(super) fn edit_said(edit: &Edit, chars_max: usize) -> String {
    let is_first = edit.set.iter().any(|it| matches!(it, Setting::Added(_)));
    let start = match () {
        () if edit.imported.is_some() => Some("imported"),
        () if !edit.settles.is_empty() => {
            Some(if edit.set.is_empty() { "turned a proposal down" } else { "accepted" })
        }
        () => is_first.then_some("added"),
    };
    Vec::from_iter(start.map(str::to_owned).into_iter().chain(settings(&edit.set, chars_max)))
        .join("; ")
}

/// What a circle means, and what to do.
pub fn circle_found(keys: &[WorkKey]) -> String {
    format!(
        "These wait for each other, so none will be ready: {}. Take one link out with `creatura task edit KEY --not-after KEY` or `--clear parent`.",
        circle(keys)
    )
}

/// How long ago it was added.
pub fn age(task: &Task) -> String {
    span(now().since(task.fields.added.unwrap_or_default()))
}
