//! `chaos list`, `show` and `run`. They use no home, and no real network.

use std::num::NonZero;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use bytesize::ByteSize;
use creatura_actors::{Error, ErrorKind};
use creatura_chaos::{LinkKind, Measure, Progress, Run, SCENARIO_BYTES_MAX, Scenario, Summary};
use creatura_front::output::{Bar, Output, table};
use creatura_front::{Outcome, files, words};
use serde_json::{Value, json};

use crate::args::{ChaosCommand, Link, Trial};

/// Failures that are listed for people. JSON has more.
const FAILURES_SHOWN_MAX: usize = 10;

pub(crate) fn chaos(out: &mut Output, command: ChaosCommand) -> Result<Outcome> {
    crate::logging::for_command();
    match command {
        ChaosCommand::List => list(out),
        ChaosCommand::Show { name } => {
            let text = Scenario::text(&name)
                .with_context(|| format!("no scenario is named {name}; {}", names()))?;
            let json = json!({ "name": name, "toml": text });
            out.result(&json, || text.lines().map(Into::into).collect());
        }
        ChaosCommand::Run(trial) => return run(out, &trial),
    }
    Ok(Outcome::Done)
}

fn names() -> String {
    format!("the names are {}", Vec::from_iter(Scenario::names()).join(", "))
}

fn list(out: &mut Output) {
    let all = || Scenario::names().filter_map(|name| Some((name, Scenario::named(name)?)));
    let json = all().map(|(name, scenario)| {
json!({ "name": name, "about": scenario.about, "faults": Vec::from_iter(scenario.faults()) })
});
    let rows = all().map(|(name, scenario)| [name.into(), scenario.about]);
    out.result(&json!({ "scenarios": Vec::from_iter(json) }), || {
        table(["SCENARIO", "ABOUT"], rows)
    });
}

fn read(given: &str) -> Result<Scenario> {
    if let Some(scenario) = Scenario::named(given) {
        return Ok(scenario);
    }
    let path = Path::new(given);
    // Not stdin, which no command could replay.
    ensure!(path.exists(), "{given} is neither a scenario nor a file; {}", names());
    let text = files::read_text(path, SCENARIO_BYTES_MAX)?;
    text.parse().with_context(|| format!("can't use {given}"))
}

fn run(out: &mut Output, trial: &Trial) -> Result<Outcome> {
    let mut scenario = read(&trial.scenario)?;
    if scenario.faults().next().is_none() {
        creatura_front::output::note(&format!(
            "{} has no [faults], so nothing will go wrong in these runs.",
            trial.scenario
        ));
    }
    if let Some(nodes) = trial.nodes {
        scenario
            .check_nodes(nodes)
            .map_err(|why| Error::new(ErrorKind::Misuse, why.to_string()))?;
        scenario = scenario.with_nodes(nodes);
    }
    scenario.link = if trial.link == Link::Quic { LinkKind::Quic } else { LinkKind::Frames };
    let jobs =
        trial.jobs.or(std::thread::available_parallelism().ok()).unwrap_or(NonZero::<usize>::MIN);

    let (bar, started, mut timelines) = (Bar::new("seeds"), Instant::now(), Vec::new());
    let mut failures = 0;
    let watch = |Progress { elapsed, copies, wanted }| {
        if !trial.timeline {
            bar.rename(format!("at {:.1} s, copies of entries", elapsed.as_secs_f64()));
            bar.show(copies, wanted);
        }
    };
    let summary = scenario.run_all(trial.seeds.clone(), jobs, watch, |run| {
        if !trial.timeline {
            // So that a long run can be stopped once it has found something.
            if run.violation.is_some() {
                failures += 1;
                bar.rename(format!("seeds ({failures} failed, the last {})", run.seed));
            }
            bar.show(run.seed - trial.seeds.start + 1, trial.seeds.end - trial.seeds.start);
        } else if out.json {
            timelines
                .push(json!({ "seed": run.seed, "trace": run.trace, "plan": run.plan, "timeline": run.timeline }));
        } else {
            timeline(run).iter().for_each(|line| out.line(line));
            out.flush();
        }
    });
    drop(bar);

    let seconds = started.elapsed().as_secs_f64();
    let failed = summary.failed.iter().map(|run| {
        let (check, what) = run.violation.as_ref().map(|it| (it.check, &it.what)).unzip();
        json!({ "seed": run.seed, "check": check, "what": what, "replay": replay(trial, run), "plan": run.plan, "timeline": run.timeline })
    });
    let ms = |it: Measure<Duration>| (it.usual.as_millis() as u64, it.most.as_millis() as u64);
    let ((mean, most), (typical, slowest)) = (ms(summary.settled), ms(summary.spread));
    let mut json = json!({
        "scenario": trial.scenario,
        "link": scenario.link,
        "passed": summary.passes(),
        "runs": summary.runs,
        "failures": summary.failures,
        "trace": summary.trace,
        "failed": Vec::from_iter(failed),
        "struck": summary.struck,
        "unstruck": summary.unstruck(),
        "entries": summary.entries,
        "commands": summary.commands,
        "settled_ms": { "mean": mean, "max": most },
        "spread_ms": { "typical": typical, "max": slowest },
        "bytes_per_entry": { "mean": summary.bytes_per_entry.usual, "max": summary.bytes_per_entry.most },
        "took_ms": (seconds * 1000.0) as u64,
    });
    if trial.timeline {
        json["timelines"] = Value::from(timelines);
    }
    out.result(&json, || report(trial, &summary, seconds));
    Ok(if summary.passes() { Outcome::Done } else { Outcome::Failed })
}

fn timeline(run: &Run) -> Vec<String> {
    let head = format!("Seed {}: {}", run.seed, run.plan);
    [&[head][..], &run.timeline, &[String::new()]].concat()
}

/// The one command that runs this seed again.
fn replay(trial: &Trial, run: &Run) -> String {
    let nodes = trial.nodes.map(|it| format!(" --nodes {it}")).unwrap_or_default();
    let link = if trial.link == Link::Quic { " --link quic" } else { "" };
    let (program, scenario) = (words::program(), words::shell_word(&trial.scenario));
    format!("{program} chaos run --scenario {scenario} --seeds {}{nodes}{link}", run.seed)
}

fn report(trial: &Trial, summary: &Summary, seconds: f64) -> Vec<String> {
    let Summary { runs, failures, failed, struck, entries, commands, trace, .. } = summary;
    let mut lines = failed.first().filter(|_| !trial.timeline).map(timeline).unwrap_or_default();
    if !struck.is_empty() {
        let rows = struck.iter().map(|(fault, count)| [fault.to_string(), count.to_string()]);
        lines.extend(table(["FAULT", "STRUCK"], rows).into_iter().chain([String::new()]));
    }
    let violations = failed.iter().filter_map(|run| Some((run, run.violation.as_ref()?)));
    for (run, violation) in violations.take(FAILURES_SHOWN_MAX) {
        lines.push(format!("Seed {} fails {}: {}", run.seed, violation.check, violation.what));
        lines.push(format!("  {}", replay(trial, run)));
    }
    if failures < runs {
        let Summary { settled, spread, bytes_per_entry: bytes, .. } = summary;
        let [mean, most, typical, slowest] =
            [settled.usual, settled.most, spread.usual, spread.most].map(|span| span.as_secs_f64());
        let [usual, highest] = [bytes.usual, bytes.most].map(ByteSize);
        lines.push(format!("In simulated time, a typical entry reached the last machine in {typical:.1} s, and the slowest in {slowest:.1} s."));
        lines.push(format!(
            "Once faults had ended, all agreed in {mean:.1} s on average, and {most:.1} s at most."
        ));
        lines.push(format!("For each entry, each machine sent {usual} on average, and {highest} in the costliest run."));
    }
    if *commands > 0 {
        lines.push(format!("Commands that were checked for a second winner: {commands}."));
    }
    lines.push(format!("Trace {trace}"));
    let unstruck = Vec::from_iter(summary.unstruck().iter().map(ToString::to_string));
    let seeds = if *runs == 1 { "seed" } else { "seeds" };
    let ran = format!("{runs} {seeds} with {}, in {seconds:.1} s", words::entries(*entries));
    lines.push(match () {
        () if *failures > 0 => format!("FAILED: {failures} of {ran}."),
        () if unstruck.is_empty() => format!("Passed: {ran}."),
        () => format!(
            "FAILED: every check held, but {} never struck; run more seeds, or give the scenario the machines and work that it needs.",
            unstruck.join(" and ")
        ),
    });
    lines
}
