//! `cell write`: JSON lines from standard input, flushed in batches.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use creatura_actors::client::ClaimRequest;
use creatura_actors::scope::Scope;
use creatura_board::{Act, Acted, Bid};
use creatura_front::{Context, Outcome, claiming, files, output, words};
use pollster::FutureExt;
use serde_json::{Map, Value, json};

const BATCH_LINES_MAX: usize = 2000;
const BATCH_BYTES_MAX: usize = 2 << 20;
/// A line from a slow writer waits this long for more to be batched with.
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

pub(crate) fn write(cx: &mut Context, scope: &Scope) -> Result<Outcome> {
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
    let Err(Halt { line, cause, outcome }) = write_batches(cx, scope, &lines, &mut written) else {
        let line = format!("Wrote {}.", words::entries(written));
        cx.out.result(&json!({ "written": written }), || vec![line]);
        return Ok(Outcome::Done);
    };
    let message = format!("line {line}: {cause}. Wrote {} before it.", words::entries(written));
    cx.out.result(&json!({ "written": written, "line": line, "error": message }), Vec::new);
    output::complain(&message);
    Ok(outcome)
}

fn write_batches(
    cx: &mut Context,
    scope: &Scope,
    lines: &Receiver<Line>,
    written: &mut u64,
) -> Result<(), Halt> {
    let outcome = Outcome::Failed;
    let failed = |line, error: anyhow::Error| Halt { line, cause: format!("{error:#}"), outcome };
    while let Ok(first) = lines.recv() {
        let deadline = Instant::now() + BATCH_TIME_MAX;
        let more = std::iter::from_fn(|| {
            lines.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
        });
        let (mut numbers, mut acts, mut bytes, mut bad) = (Vec::new(), Vec::new(), 0, None);
        for line in [first].into_iter().chain(more) {
            match line.act.and_then(|act| place(cx, scope, act)) {
                Ok(act) => acts.push(act),
                Err(error) => bad = Some(failed(line.number, error)),
            }
            numbers.push(line.number);
            bytes += line.bytes;
            if bad.is_some() || acts.len() >= BATCH_LINES_MAX || bytes >= BATCH_BYTES_MAX {
                break;
            }
        }
        let mut acted = Acted::default();
        let is_told = cx.client.say_all(&acts, &mut acted).block_on();
        *written += acted.entries.len() as u64;
        let next = acted.entries.len().min(numbers.len() - 1);
        if !is_told.map_err(|error| failed(numbers[next], error.into()))? {
            claiming::note_unsent(cx);
        }
        if let Some(denial) = &acted.denial {
            let cause = match &acts[next] {
                Act::Claim(bid) => claiming::explain(cx, &ClaimRequest::key(bid.clone()), denial),
                _ => claiming::explain_word(cx, denial),
            };
            return Err(Halt { line: numbers[next], cause, outcome: claiming::outcome_of(denial) });
        }
        bad.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// A key that names no repository belongs where it would on the command line.
fn place(cx: &Context, scope: &Scope, mut act: Act) -> Result<Act> {
    if let Act::Claim(Bid { work, .. })
    | Act::Progress { work, .. }
    | Act::Release { work, .. }
    | Act::Handoff { work, .. } = &mut act
        && work.repo.is_none()
    {
        *work = scope.work(work.key.clone())?;
    }
    Ok(match act {
        Act::Handoff { work, reason, review, .. } => cx.client.handoff(work, reason, review),
        Act::Warning { subject, evidence } => Act::warning(scope.repo()?, subject, evidence),
        other => other,
    })
}

fn parse(line: &str) -> Result<Act> {
    let mut fields: Map<String, Value> =
        files::json(line).and_then(serde_json::from_value).map_err(|error| {
            let at = error.column().max(1);
            anyhow!(
                "it is not one whole JSON object (see column {at}); write one object on each line"
            )
        })?;
    match fields.get("kind").and_then(Value::as_str).map(str::to_owned) {
        Some(kind) if KINDS.contains(&kind.as_str()) => {
            fields.retain(|_, value| !value.is_null());
            fields.iter_mut().try_for_each(|(name, value)| fit(name, value))?;
            Ok(serde_json::from_value(fields.into())?)
        }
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

/// Gives a field its type, or names it. serde's own error would not.
fn fit(name: &str, value: &mut Value) -> Result<()> {
    files::make_whole(value);
    let (fits, wanted) = match name {
        // An issue's number is a key.
        "key" if value.is_u64() => {
            *value = value.to_string().into();
            return Ok(());
        }
        "lease_ms" | "stall_ms" => {
            (value.is_u64(), "a whole number of milliseconds, such as 600000")
        }
        "again" | "delivered" | "offline" | "force" => {
            (value.is_boolean(), "true or false, with no quotes")
        }
        "key" | "repo" | "goal" | "text" | "evidence" | "reason" | "subject" => {
            (value.is_string(), "a string")
        }
        _ => return Ok(()),
    };
    ensure!(fits, "its `{name}` must be {wanted}");
    Ok(())
}

/// Refuses what would not come back from the ledger as it went in.
fn check(value: &Value, depth: usize) -> Result<()> {
    let mut inside = |item| check(item, depth - 1);
    let is_huge = |number: f64| number.abs() >= i64::MAX as f64;
    match value {
        Value::Array(_) | Value::Object(_) if depth == 0 => {
            bail!("it nests more than {DEPTH_MAX} levels deep")
        }
        Value::Array(items) => items.iter().try_for_each(&mut inside),
        Value::Object(fields) => fields.values().try_for_each(&mut inside),
        Value::Number(number) if number.is_f64() && number.as_f64().is_some_and(is_huge) => {
            bail!("{number} is too large to keep exactly; write it as a string")
        }
        _ => Ok(()),
    }
}
