//! A worker's standing: live in its terminal, and for `work status`.

use anyhow::Result;
use creatura_actors::machine::now;
use creatura_front::{Context, Outcome, words};
use creatura_work::roster::{self, JobStanding, Standing};
use serde_json::json;

pub(super) fn counts(it: &Standing) -> String {
    format!("{} done, {} for review; failed attempts: {}", it.done, it.review, it.failed)
}

fn headline(it: &Standing) -> String {
    let pause = it
        .pause
        .as_ref()
        .map(|(until, why)| format!("; paused for {}: {why}", words::span(until.since(now()))));
    format!("{}; {}{}", it.about, counts(it), pause.unwrap_or_default())
}

fn row(job: Option<&JobStanding>) -> String {
    let Some(JobStanding { key, since, phase, output }) = job else { return "  idle".to_owned() };
    format!(
        "  {key}  {}  {phase}{}{output}",
        words::span(now().since(*since)),
        if output.is_empty() { "" } else { ": " }
    )
}

pub(super) fn panel(it: &Standing, is_stopping: bool) -> Vec<String> {
    let end = if is_stopping {
        "Stopping, and keeping the work…"
    } else {
        "Ctrl-C stops it, and keeps the work."
    };
    [format!("{}. {end}", headline(it))]
        .into_iter()
        .chain(it.jobs.iter().map(|job| row(job.as_ref())))
        .collect()
}

pub(super) fn status(cx: &mut Context) -> Result<Outcome> {
    let (workers, spent, mut lines) =
        (roster::running(&cx.home), roster::spent_today(&cx.home)?, Vec::new());
    for it in &workers {
        lines.push(format!(
            "In {} (pid {}, for {}): {}.",
            it.folder,
            it.process.pid,
            words::span(now().since(it.since)),
            headline(it)
        ));
        lines.extend(it.jobs.iter().map(|job| row(job.as_ref())));
    }
    lines.extend(workers.is_empty().then(|| {
        format!(
            "No worker is running here. In a clone, start one with: {}",
            cx.command("work --agent claude-code")
        )
    }));
    lines.extend((spent > 0.0).then(|| format!("Agents have cost about ${spent:.2} today.")));
    let answer = |it: &Standing| {
        let jobs = it.jobs.iter().flatten().map(
            |job| json!({ "key": job.key, "phase": job.phase, "since": job.since.to_string() }),
        );
        json!({
            "pid": it.process.pid, "folder": it.folder, "about": it.about, "since": it.since.to_string(), "jobs": Vec::from_iter(jobs),
            "paused": it.pause.as_ref().map(|(until, why)| json!({ "until": until.to_string(), "why": why })),
            "done": it.done, "review": it.review, "failed": it.failed,
        })
    };
    cx.out.result(
        &json!({ "workers": Vec::from_iter(workers.iter().map(answer)), "spent_today": spent }),
        || lines,
    );
    Ok(Outcome::Done)
}
