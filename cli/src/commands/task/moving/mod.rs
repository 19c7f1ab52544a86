//! `task import` and `export`. Each format has a file that turns its records into [`Incoming`] tasks.

mod beads;
mod github;
mod own;
mod record;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use creatura_actors::scope::Scope;
use creatura_board::Work;
use creatura_board::tasks::{Incoming, Setting, Unplaced};
use creatura_front::claiming::{explain_change, refuse};
use creatura_front::output::Bar;
use creatura_front::words::tasks::count;
use creatura_front::{Context, Outcome, files};
use pollster::FutureExt;
use serde_json::{Value, json};

pub(super) use self::own::export;
use self::record::{Left, Record};
use super::note_if_unheard;

const FILE_BYTES_MAX: usize = 512 << 20;
/// Tasks that a person is told of for each thing that had no place.
const NAMED_MAX: usize = 3;
/// Parents that are followed up from a task.
const DEPTH_MAX: usize = 64;
const FORMATS: &str = "a beads issues.jsonl, the JSON of `gh issue list --json number,title,…`, or a `creatura task export`";

pub(super) fn import(
    cx: &mut Context,
    scope: &Scope,
    path: &Path,
    accept: bool,
) -> Result<Outcome> {
    let (text, mut left) = (files::read_text(path, FILE_BYTES_MAX)?, Left::default());
    let failed = || format!("nothing was imported from {}", path.display());
    let (format, tasks) = read(cx, scope, &text, &mut left).with_context(failed)?;
    let mut tasks = arrange(tasks, &mut left);
    drop(text);
    tasks.iter_mut().for_each(|task| task.is_proposal &= !accept);

    let ([mut added, mut changed, mut unchanged, mut proposed, mut refused], bar) =
        ([0; 5], Bar::new("importing"));
    let importing = cx.client.import_tasks(&tasks, |task, intake| {
        let is_refused = intake.left.iter().any(|it| matches!(it, Unplaced::Task(_)));
        *match (intake.is_new, intake.is_written) {
            _ if is_refused => &mut refused,
            (true, _) => &mut added,
            (_, true) => &mut changed,
            _ => &mut unchanged,
        } += 1;
        proposed += usize::from(intake.is_proposal);
        intake.left.iter().for_each(|it| left.add(unplaced(it), task.work.key.as_str()));
        bar.show((added + changed + unchanged + refused) as u64, tasks.len() as u64);
    });
    let denial = importing.block_on()?;
    drop(bar);
    let listed = left
        .0
        .iter()
        .map(|(what, keys)| json!({ "what": what, "count": keys.len(), "keys": keys }));
    let json = json!({
        "format": format, "added": added, "changed": changed, "unchanged": unchanged, "refused": refused,
        "proposed": proposed, "left": Vec::from_iter(listed),
    });
    if let Some(denial) = denial {
        return refuse(
            cx,
            &denial,
            json,
            &format!("{}; importing again goes on from here", explain_change(&denial)),
        );
    }
    let mut lines = vec![format!(
        "Read {} ({format}): {added} added, {changed} changed, {unchanged} unchanged.",
        count(tasks.len())
    )];
    lines.extend((proposed > 0).then(|| {
        let [list, accept] =
            ["task list --state proposed", "task accept KEY"].map(|it| cx.command(it));
        format!(
            "For {}, that is only proposed: see `{list}`, and then `{accept}` or --all.",
            count(proposed)
        )
    }));
    lines.extend((!left.0.is_empty()).then(|| "What has no place here:".to_owned()));
    for (what, keys) in &left.0 {
        let more = if keys.len() > NAMED_MAX { ", …" } else { "" };
        lines.push(format!(
            "  {:>6} × {what} ({}{more})",
            keys.len(),
            keys[..keys.len().min(NAMED_MAX)].join(", ")
        ));
    }
    cx.out.result(&json, || lines);
    if added + changed > 0 {
        note_if_unheard(cx)?;
    }
    Ok(if refused > 0 { Outcome::Failed } else { Outcome::Done })
}

/// The name of the format, and its tasks.
fn read(
    cx: &Context,
    scope: &Scope,
    text: &str,
    left: &mut Left,
) -> Result<(&'static str, Vec<Incoming>)> {
    ensure!(text.len() <= FILE_BYTES_MAX, "it is over {} MiB; split it", FILE_BYTES_MAX >> 20);
    let text = text.trim_start_matches('\u{feff}');
    ensure!(!text.trim().is_empty(), "it is empty; give {FORMATS}");
    let mut records = records(text)?.peekable();
    let has = |record: Option<&Result<Record>>, field| {
        record.is_some_and(|it| it.as_ref().is_ok_and(|it| it.has(field)))
    };
    Ok(match records.peek() {
        None => ("an empty list", Vec::new()),
        first if has(first, own::HEADING) => ("creatura", own::read(cx, records, left)?),
        first if has(first, "number") => ("github", github::read(records, scope.repo()?, left)?),
        first if has(first, "creatura-ledger") => {
            bail!("it is a whole ledger; `creatura cell import` reads that")
        }
        Some(Ok(first)) if !first.has("_type") && !first.get("id").is_string() => {
            bail!("its first record has no `id` or `number`; give {FORMATS}")
        }
        _ => ("beads", beads::read(records, scope.repo()?, left)?),
    })
}

/// The objects of one JSON array, or of JSON lines.
fn records(text: &str) -> Result<Box<dyn Iterator<Item = Result<Record>> + '_>> {
    let parse = |text, place: &str| {
        files::json(text).map_err(|why| match text.starts_with("<<<<<<<") {
            true => anyhow!("{place} begins a conflict of git's; resolve that first"),
            false => anyhow!("{place} is not JSON ({why}); give {FORMATS}"),
        })
    };
    if text.trim_start().starts_with('[')
        || text.trim_start().lines().next().is_some_and(|it| it.trim() == "{")
    {
        let all = match parse(text, "it")? {
            Value::Array(all) => all,
            one => vec![one],
        };
        return Ok(Box::new(
            all.into_iter()
                .zip(1..)
                .map(|(it, number)| Record::new(it, format!("record {number}"))),
        ));
    }
    let lines = text
        .split('\n')
        .flat_map(|it| it.trim_end_matches('\r').split('\r'))
        .map(|it| it.trim_start_matches('\u{feff}').trim());
    Ok(Box::new(lines.zip(1..).filter(|(line, _)| !line.is_empty()).map(move |(line, number)| {
        let place = format!("line {number}");
        Record::new(parse(line, &place)?, place)
    })))
}

/// Keeps the last of each key, marks the links that lead out of the file, and puts parts first.
fn arrange(all: Vec<Incoming>, left: &mut Left) -> Vec<Incoming> {
    let (mut tasks, mut works) = (Vec::new(), HashSet::new());
    for task in all.into_iter().rev() {
        match works.insert(task.work.clone()) {
            true => tasks.push(task),
            false => {
                left.add("a record whose id comes again later in the file", task.work.key.as_str())
            }
        }
    }
    tasks.reverse();
    for task in &mut tasks {
        task.outside = task
            .set
            .iter()
            .filter_map(Setting::link)
            .filter(|it| !works.contains(it))
            .cloned()
            .collect();
    }
    parts_first(&mut tasks, |task| {
        (
            &task.work,
            task.set.iter().find(|it| matches!(it, Setting::Parent(_))).and_then(Setting::link),
        )
    });
    tasks
}

/// A part whose parent has yet to come is blocked, but a parent whose parts have would be ready.
pub(super) fn parts_first<T>(tasks: &mut Vec<T>, family: fn(&T) -> (&Work, Option<&Work>)) {
    let parents = HashMap::<_, _>::from_iter(tasks.iter().map(family));
    let depth = |task| {
        std::iter::successors(family(task).1, |it| *parents.get(it)?).take(DEPTH_MAX).count()
    };
    let (depths, mut levels) =
        (Vec::from_iter(tasks.iter().map(depth)), BTreeMap::<_, Vec<T>>::new());
    tasks
        .drain(..)
        .zip(depths)
        .for_each(|(task, depth)| levels.entry(depth).or_default().push(task));
    tasks.extend(levels.into_values().rev().flatten());
}

fn unplaced(what: &Unplaced) -> String {
    match what {
        Unplaced::Link => "a link to a task that is neither in the file nor here".to_owned(),
        Unplaced::Circle => "a link that would make a circle, or is past a limit".to_owned(),
        Unplaced::Label => "a label that is empty, or past a limit".to_owned(),
        Unplaced::Text => "the end of a long text, which became a comment".to_owned(),
        Unplaced::End => {
            "its being done, since it is held here, or was added here and --accept is not given"
                .to_owned()
        }
        Unplaced::Task(denial) => format!("the whole task, since {}", explain_change(denial)),
    }
}
