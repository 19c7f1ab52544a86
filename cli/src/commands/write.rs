//! `cell write`: JSON lines from standard input, flushed in batches.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use creatura_actors::api::Review;
use creatura_ledger::{Act, Acted, Bid};
use serde_json::{Map, Value, json};

use super::claim::Request;
use super::sync;
use super::work::{Writer, explain, hint_unsent, outcome_of};
use crate::{Context, Outcome, files, output, words};

const BATCH_LINES_MAX: usize = 2000;
const BATCH_BYTES_MAX: usize = 2 << 20;
/// A line from a slow writer waits this long for company.
const BATCH_TIME_MAX: Duration = Duration::from_millis(50);
/// An entry has to pass through JSON readers that stop at 128 levels.
const DEPTH_MAX: usize = 64;
const KINDS: [&str; 6] = ["claim", "progress", "release", "handoff", "heartbeat", "warning"];

struct Line {
    number: u64,
    bytes: usize,
    act: Result<Act>,
}

/// Where and why writing stopped.
struct Halt {
    line: u64,
    cause: String,
    outcome: Outcome,
}

pub(crate) fn write(cx: &mut Context, writer: &Writer) -> Result<Outcome> {
    cx.home.identity()?;
    let (sender, lines) = mpsc::sync_channel(256);
    std::thread::spawn(move || {
        files::lines(std::io::stdin()).all(|(number, text)| {
            let bytes = text.as_ref().map_or(0, String::len);
            let act = text.map_err(Into::into).and_then(|text| parse(&text));
            sender.send(Line { number, bytes, act }).is_ok()
        })
    });
    let mut written = 0;
    let Err(Halt { line, cause, outcome }) = pour(cx, writer, &lines, &mut written) else {
        cx.out.result(&json!({ "written": written }), || {
            vec![format!("Wrote {}.", words::entries(written))]
        });
        return Ok(Outcome::Done);
    };
    let message = format!("line {line}: {cause}. Wrote {} before it.", words::entries(written));
    cx.out.result(&json!({ "written": written, "line": line, "error": message }), Vec::new);
    output::complain(&message);
    Ok(outcome)
}

fn pour(
    cx: &mut Context,
    writer: &Writer,
    lines: &Receiver<Line>,
    written: &mut u64,
) -> Result<(), Halt> {
    let failed = |line, error: anyhow::Error| Halt {
        line,
        cause: format!("{error:#}"),
        outcome: Outcome::Failed,
    };
    while let Ok(first) = lines.recv() {
        let deadline = Instant::now() + BATCH_TIME_MAX;
        let more = std::iter::from_fn(|| {
            lines.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
        });
        let (mut numbers, mut acts, mut bytes, mut bad) = (Vec::new(), Vec::new(), 0, None);
        for line in [first].into_iter().chain(more) {
            match line.act.and_then(|act| place(writer, act)) {
                Ok(act) => acts.push(act),
                Err(error) => bad = Some(failed(line.number, error)),
            }
            numbers.push(line.number);
            bytes += line.bytes;
            if bad.is_some() || acts.len() >= BATCH_LINES_MAX || bytes >= BATCH_BYTES_MAX {
                break;
            }
        }
        let (before, count) = (*written, acts.len());
        let releases = acts.iter().any(|it| matches!(it, Act::Release { .. }));
        let outcome = write_batch(cx, writer, acts, written);
        let line = numbers[((*written - before) as usize).min(count.saturating_sub(1))];
        if releases && !sync::tell(&cx.home).is_ok_and(|it| it.shortfall.is_none()) {
            hint_unsent(cx);
        }
        if let Some((outcome, cause)) = outcome.map_err(|error| failed(line, error))? {
            return Err(Halt { line, cause, outcome });
        }
        bad.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Gives the refusal that stopped it, if any. All goes in one request, until a claim turns out to
/// need witnesses. From then on each claim is a request of its own.
fn write_batch(
    cx: &Context,
    writer: &Writer,
    acts: Vec<Act>,
    written: &mut u64,
) -> Result<Option<(Outcome, String)>> {
    let (mut rest, mut asks_witnesses) = (&acts[..], false);
    while let Some(first) = rest.first() {
        let (count, refusal) = match first {
            Act::Claim(bid) if asks_witnesses => {
                let request = Request::for_bid(writer, bid.clone());
                let denial = request.wait(cx)?.outcome.err();
                let refusal = denial.map(|it| (outcome_of(&it), request.explain(cx, &it)));
                (usize::from(refusal.is_none()), refusal)
            }
            _ => {
                let claim =
                    rest.iter().position(|it| asks_witnesses && matches!(it, Act::Claim(_)));
                let part = rest[..claim.unwrap_or(rest.len())].to_vec();
                let Acted { entries, denial, .. } = writer.write(cx, part, Review::Nothing)?.acted;
                (entries.len(), denial.map(|it| (outcome_of(&it), explain(cx, &it))))
            }
        };
        *written += count as u64;
        if refusal.is_some() {
            return Ok(refusal);
        }
        (rest, asks_witnesses) = (&rest[count..], true);
    }
    Ok(None)
}

/// A key that names no repository belongs where it would on the command line.
fn place(writer: &Writer, mut act: Act) -> Result<Act> {
    if let Act::Claim(Bid { work, .. })
    | Act::Progress { work, .. }
    | Act::Release { work, .. }
    | Act::Handoff { work, .. } = &mut act
        && work.repo.is_none()
    {
        *work = writer.scope.work(work.key.clone())?;
    }
    Ok(match act {
        Act::Handoff { work, reason } => writer.handoff(work, reason),
        other => other,
    })
}

fn parse(line: &str) -> Result<Act> {
    let mut fields: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
        anyhow!(
            "it is not one whole JSON object (see column {}); write one object on each line",
            error.column()
        )
    })?;
    match fields.get("kind").and_then(Value::as_str).map(str::to_owned) {
        Some(kind) if KINDS.contains(&kind.as_str()) => Ok(serde_json::from_value(fields.into())?),
        Some(name) if name.starts_with("x-") => {
            fields.remove("kind");
            fields.values().try_for_each(|value| check(value, DEPTH_MAX))?;
            Ok(Act::Custom { name, fields })
        }
        _ => bail!(
            "its \"kind\" must be {}, or one of your own that begins with x-",
            KINDS.join(", ")
        ),
    }
}

/// Refuses what would not come back from the ledger as it went in.
fn check(value: &Value, depth: usize) -> Result<()> {
    let mut inside = |item| check(item, depth - 1);
    match value {
        Value::Array(_) | Value::Object(_) if depth == 0 => {
            bail!("it nests more than {DEPTH_MAX} levels deep")
        }
        Value::Array(items) => items.iter().try_for_each(&mut inside),
        Value::Object(fields) => fields.values().try_for_each(&mut inside),
        Value::Number(number)
            if number.is_f64() && number.as_f64().map(f64::abs) >= Some(i64::MAX as f64) =>
        {
            bail!("{number} is too large to keep exactly; write it as a string")
        }
        _ => Ok(()),
    }
}
