//! `creatura demo`: three machines drain a small graph of tasks, while one agent lies and one is killed.
//!
//! It runs the real commands, as processes of their own, in a temporary folder.

mod stage;

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use creatura_actors::client::Signals;
use creatura_front::Outcome;
use creatura_front::output::{Output, table};
use creatura_front::words::program;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::stage::{MACHINES, Stage};

const TIME_MAX: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(50);
/// Each task's key, title, blockers, and what must then hold.
const TASKS: [(&str, &str, &[&str], &str); 5] = [
    ("sum", "Add two prices", &[], r#"[ "$(sum 2 3)" = 5 ]"#),
    ("greet", "Greet the customer", &[], r#"[ "$(greet Ada)" = "Hello, Ada" ]"#),
    ("discount", "Take a tenth off", &[], r#"[ "$(discount 100)" = 90 ]"#),
    ("tax", "Add the tax", &["sum"], r#"[ "$(tax 100)" = 120 ]"#),
    (
        "receipt",
        "Print the receipt",
        &["greet", "discount", "tax"],
        r#"[ "$(receipt Ada 100)" = "Hello, Ada: 108" ]"#,
    ),
];
/// The task in the midst of which its worker is killed.
const DOOMED: &str = "tax";
const RECIPE: &str = "base = \"main\"\n\n[checks]\nsyntax = 'for file in lib/*.sh; do sh -n \"$file\" || exit; done'\n\n\
    [task-checks]\ntest = 'sh \"tests/$CREATURA_KEY.sh\"'\n";

pub(crate) fn demo(out: &mut Output, keep: bool) -> Result<Outcome> {
    let (began, mut signals) = (Instant::now(), Signals::new().context("can't catch signals")?);
    let say = |out: &mut Output, line: &str| {
        (!out.json).then(|| out.line(line));
        out.flush();
    };
    say(
        out,
        "Three machines share a backlog and a git repository, all in a temporary folder. Their agents are scripts.",
    );
    let tests = TASKS.map(|(key, .., holds)| {
        (
            format!("tests/{key}.sh"),
            format!("for file in lib/*.sh; do . \"./$file\"; done\n{holds}\n"),
        )
    });
    let files = [("creatura.toml", RECIPE), ("lib/shop.sh", "SHOP=demo\n")]
        .map(|(name, text)| (name.to_owned(), text.to_owned()));
    let mut stage = Stage::new(keep, &[&files[..], &tests].concat())?;
    say(out, "");
    for (key, title, after, _) in TASKS {
        let line = ["task", "add", title, "--key", key, "--check", "test"]
            .into_iter()
            .chain(after.iter().flat_map(|it| ["--after", it]));
        stage.ask(MACHINES[0], &Vec::from_iter(line))?;
        say(
            out,
            &format!(
                "  {key:<9} {title}{}",
                if after.is_empty() {
                    String::new()
                } else {
                    format!(", after {}", after.join(", "))
                }
            ),
        );
    }
    stage.converge()?;
    say(out, "");
    say(out, "Each runs `creatura work --land`:");
    let (sender, events) = mpsc::channel();
    MACHINES.into_iter().try_for_each(|machine| stage.start_worker(machine, sender.clone()))?;

    let (mut holder, mut is_killed, mut left) =
        (None, false, BTreeSet::from_iter(TASKS.map(|it| it.0)));
    while !left.is_empty() {
        if let Some(signal) = signals.pause(POLL) {
            return Ok(Outcome::Code(128 + signal as u8));
        }
        ensure!(
            began.elapsed() < TIME_MAX,
            "the demo has not ended in time; `--keep` leaves its folder, with the logs"
        );
        for (machine, event) in events.try_iter() {
            let (kind, key) = (
                event["event"].as_str().unwrap_or_default(),
                event["key"].as_str().unwrap_or_default(),
            );
            ensure!(
                !["set-aside", "review", ""].contains(&kind),
                "the worker on {machine} has not done as it should: {event}"
            );
            say(out, &format!("  {machine:<7} {}", event["text"].as_str().unwrap_or_default()));
            holder = if (kind, key) == ("started", DOOMED) { Some(machine) } else { holder };
            (kind == "done").then(|| left.remove(key));
        }
        if let Some(machine) = holder.filter(|_| !is_killed && stage.has_branch(DOOMED)) {
            let pid = stage.ask(machine, &["work", "status"])?["workers"][0]["pid"]
                .as_i64()
                .and_then(|it| Pid::from_raw(it.try_into().ok()?));
            kill_process(pid.context("its worker has gone")?, Signal::KILL)?;
            say(
                out,
                &format!(
                    "  {machine:<7} Its worker is killed with -9, halfway through {DOOMED}. Another goes on from its commit."
                ),
            );
            is_killed = true;
        }
    }
    stage.converge()?;
    report(out, &stage, began.elapsed(), keep)
}

fn report(out: &mut Output, stage: &Stage, took: Duration, keep: bool) -> Result<Outcome> {
    let tasks = TASKS
        .iter()
        .map(|it| stage.ask(MACHINES[0], &["task", "show", it.0]))
        .collect::<Result<Vec<_>>>()?;
    let commits = Vec::from_iter(stage.log()?.lines().map(str::to_owned));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let row = |it: &Value| {
        let attempts = it["attempts"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| text(&it["holder"]["vessel_name"]));
        [
            text(&it["key"]),
            text(&it["state"]),
            text(&it["assurance"]),
            Vec::from_iter(attempts).join(", then "),
            format!("{:.12}", text(&it["claim"]["commit"])),
        ]
    };
    let mut lines = vec![String::new()];
    lines.extend(table(["TASK", "STATE", "ASSURANCE", "BY", "COMMIT"], tasks.iter().map(row)));
    lines.push(String::new());
    lines.push(format!(
        "Every agent said \"All tests pass\". The checks decided, and {} commits landed in {} s.",
        commits.len(),
        took.as_secs()
    ));
    lines.push(
        "Proven means that a task's test failed before its commit, and passes on it.".to_owned(),
    );
    lines.extend(keep.then(|| format!("All is kept in {}.", stage.path().display())));
    lines.push(format!("For your own repository, run `{} init` in it.", program()));
    out.result(&json!({ "tasks": tasks, "commits": commits, "seconds": took.as_secs_f64(), "folder": keep.then(|| stage.path().to_string_lossy()) }), || lines);
    Ok(Outcome::Done)
}
