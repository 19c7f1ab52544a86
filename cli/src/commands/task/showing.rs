//! `task show` and `log`.

use anyhow::Result;
use creatura_actors::api::{ReadFleet, ReadHistory};
use creatura_board::tasks::{Event, Kin, Objection, PROPOSAL_DIGITS, Proposal, TaskDetail};
use creatura_board::{ClaimView, Work};
use creatura_front::answers::{DetailAnswer, EventAnswer};
use creatura_front::editing::read_task;
use creatura_front::output::clip;
use creatura_front::words::tasks::{author, commenter, head, stands, state};
use creatura_front::{Context, Outcome, words};
use serde_json::json;

const COMMENTS_MAX: usize = 200;
const TITLE_CHARS_MAX: usize = 72;
const EVENT_CHARS_MAX: usize = 400;

pub(super) fn show(cx: &mut Context, work: Work) -> Result<Outcome> {
    let detail = read_task(cx, work, COMMENTS_MAX)?;
    let (task, fields) = (&detail.task, &detail.task.fields);
    let mut facts = vec![
        format!("priority {}", fields.priority),
        format!("added {} ago", words::tasks::age(task)),
    ];
    facts.extend(
        (!fields.labels.is_empty()).then(|| format!("labels: {}", fields.labels.join(", "))),
    );
    facts.extend(
        (!fields.checks.is_empty()).then(|| format!("checks: {}", fields.checks.join(", "))),
    );
    facts.extend(fields.paths.as_ref().map(|it| format!("paths: {}", words::paths(it))));
    facts.extend(fields.parent.as_ref().map(|it| format!("part of {}", it.key)));
    facts.extend(fields.found_in.as_ref().map(|it| format!("found in {}", it.key)));
    if fields.to.is_some() {
        let vessels = cx.call(ReadFleet::new())?.vessels.into_iter();
        facts.extend(
            vessels.filter(|it| Some(it.id) == fields.to).map(|it| format!("for {}", it.name)),
        );
    }
    facts.extend(fields.expires.map(|time| format!("expires {time}")));
    facts.extend(
        (task.failures > 0).then(|| format!("failed {} of {}", task.failures, fields.attempts)),
    );
    facts.extend((!fields.source.is_empty()).then(|| format!("from {}", fields.source)));

    let mut lines = vec![
        format!("{}: {}", words::work(&task.work), task.title()),
        format!("{}.", stands(task)),
        facts.join("; "),
    ];
    lines.extend(
        task.is_edited_since_claim().then(|| "It was edited after its holder took it.".to_owned()),
    );
    lines.extend(texts(&detail));
    lines.extend(section("After:", detail.blockers.iter().map(kin)));
    lines.extend(section("Parts:", detail.parts.iter().map(kin)));
    lines.extend(section("Blocks:", detail.waiters.iter().map(kin)));
    lines.extend(section(
        "Attempts:",
        detail.attempts.iter().map(|it| format!("  {}", attempt(it))),
    ));
    lines.extend(comments(&detail));
    if let Some(it) = task.proposal.as_ref().filter(|_| !task.state.is_ended()) {
        if task.offer.is_some() {
            lines
                .extend(section(&format!("An edit, {}:", proposers(it)), proposal(it).into_iter()));
        }
        let (key, id) =
            (words::shell_word(task.work.key.as_str()), &it.id.to_string()[..PROPOSAL_DIGITS]);
        lines.extend([
            String::new(),
            format!(
                "To accept exactly this: {}",
                cx.command(&format!("task accept {key} --seen {id}"))
            ),
        ]);
    }
    cx.out.result(&DetailAnswer::from(&detail), || lines);
    Ok(Outcome::Done)
}

pub(super) fn log(cx: &mut Context, work: Work) -> Result<Outcome> {
    let events = cx.call(ReadHistory::new(work.clone()))?.ok_or(Objection::NoTask(work))?;
    let line = |event: &Event| {
        let (line, text) = (&event.line, words::tasks::event(event, EVENT_CHARS_MAX));
        let by = format!("{}@{}", line.author.name, line.author.vessel_name);
        format!("{}  {by:<20}  {:<8}  {text}", line.order.time, line.kind)
    };
    let json = json!({ "entries": Vec::from_iter(events.iter().map(EventAnswer::from)) });
    cx.out.result(&json, || match events.is_empty() {
        true => vec!["The owner offered it, and nothing has happened since.".to_owned()],
        false => events.iter().map(line).collect(),
    });
    Ok(Outcome::Done)
}

/// What a claim's answer says of its task, besides the title.
pub(crate) fn for_holder(detail: &TaskDetail) -> Vec<String> {
    [texts(detail), section("After:", detail.blockers.iter().map(kin)), comments(detail)].concat()
}

pub(super) fn proposers(proposal: &Proposal) -> String {
    format!("proposed by {}", Vec::from_iter(proposal.by.iter().map(author)).join(" and "))
}

/// All that it says. A text's later lines stand further in, so that none passes for a field.
pub(super) fn proposal(proposal: &Proposal) -> Vec<String> {
    let lines = |said: &String| {
        let (first, rest) = said.split_once('\n').unwrap_or((said, ""));
        Vec::from_iter([format!("  {first}")].into_iter().chain(indented(rest, 4)))
    };
    words::tasks::settings(&proposal.set, usize::MAX).iter().flat_map(lines).collect()
}

fn texts(TaskDetail { task, .. }: &TaskDetail) -> Vec<String> {
    let mut lines = Vec::from_iter((!task.fields.body.is_empty()).then(String::new));
    lines.extend(indented(&task.fields.body, 2));
    lines.extend(section("Done when:", indented(&task.fields.acceptance, 2)));
    lines
}

fn comments(detail: &TaskDetail) -> Vec<String> {
    let earlier = detail.task.comments.saturating_sub(detail.comments.len());
    let head = if earlier > 0 {
        format!("Comments, after {earlier} others:")
    } else {
        "Comments:".to_owned()
    };
    let lines = detail.comments.iter().flat_map(|it| {
        [format!("  {}, {}:", commenter(it), words::ago(it.time))]
            .into_iter()
            .chain(indented(&it.text, 4))
    });
    section(&head, lines)
}

fn kin(kin: &Kin) -> String {
    let title =
        kin.title.as_ref().map(|it| format!("  {}", clip(it, TITLE_CHARS_MAX))).unwrap_or_default();
    let result = kin.result.as_ref().map(|it| format!("; {}", attempt(it))).unwrap_or_default();
    format!("  {} ({}){title}{result}", kin.work.key, kin.state.map_or("no task".into(), state))
}

fn attempt(claim: &ClaimView) -> String {
    let when =
        claim.ended.map_or_else(|| format!("last heard {}", words::heard(claim)), words::ago);
    let at = head(&claim.head).map(|it| format!(", on {it}")).unwrap_or_default();
    let words =
        Vec::from_iter(claim.step.iter().chain(&claim.closing).map(String::as_str)).join(" → ");
    let found = words::tasks::checks(&claim.head).map(|it| format!(" ({it})")).unwrap_or_default();
    format!(
        "{}, {} {when}{at}{}{words}{found}",
        words::short_holder(claim),
        words::tasks::assured(claim.state, claim.assurance()),
        if words.is_empty() { "" } else { ": " }
    )
}

fn indented(text: &str, depth: usize) -> impl Iterator<Item = String> {
    text.lines().map(move |line| {
        format!("{:depth$}{}", "", line.replace('\t', "    ")).trim_end().to_owned()
    })
}

/// Nothing, if it has no lines.
fn section(head: &str, lines: impl Iterator<Item = String>) -> Vec<String> {
    let lines = Vec::from_iter([String::new(), head.to_owned()].into_iter().chain(lines));
    if lines.len() > 2 { lines } else { Vec::new() }
}
