//! `doctor`.

use anyhow::Result;
use creatura_actors::api::{CallWitnesses, GetStatus, ReadFleet, Status};
use creatura_front::claiming::ways_on;
use creatura_front::roll::Roll;
use creatura_front::{Context, Outcome, words};
use creatura_hosts::install;
use creatura_hosts::session::Sessions;
use creatura_ledger::{CLOCK_SKEW_MAX, Identity};
use creatura_mesh::{Operation, is_loopback};
use pollster::FutureExt;
use serde::Serialize;
use serde_json::json;

use super::verify;

/// With less free space than this, writes will soon fail.
const DISK_BYTES_WANTED: u64 = 100 << 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// Nothing is broken, but something may be wanted.
    Advice,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    /// What was found, and after it the remedy.
    text: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: &'static str, verdict: Verdict, text: impl ToString) {
        self.0.push(Finding { check, verdict, text: text.to_string() });
    }

    /// A check that can't be made is a problem, and its error has the remedy.
    fn run<T>(
        &mut self,
        check: &'static str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        work(self).map_err(|error| self.add(check, Verdict::Problem, format!("{error:#}"))).ok()
    }
}

pub(crate) fn doctor(cx: &mut Context) -> Result<Outcome> {
    let mut found = Findings::default();
    if let Some(me) = found.run("keys", |found| keys(cx, found))
        && let Some(status) = found.run("store", |found| store(cx, found))
    {
        found.run("clock", |found| clock(cx, &me, found));
        found.run("reach", |found| reach(cx, &status, found));
        found.run("witnesses", |found| witnesses(cx, found));
    }
    hooks(cx, &mut found);
    let ok = found.0.iter().all(|finding| finding.verdict != Verdict::Problem);
    let line = |it: &Finding| {
        format!("{:<9}{:<11}{}", json!(it.verdict).as_str().unwrap_or_default(), it.check, it.text)
    };
    cx.out.result(&json!({ "ok": ok, "checks": found.0 }), || found.0.iter().map(line).collect());
    Ok(if ok { Outcome::Done } else { Outcome::Failed })
}

fn keys(cx: &Context, found: &mut Findings) -> Result<Identity> {
    let me = cx.home.identity()?;
    found.add(
        "keys",
        Verdict::Ok,
        format!("{} has its endorsement for fleet {}", me.name(), me.fleet().short()),
    );
    for path in cx.home.exposed_keys() {
        let path = words::shell_word(&path.to_string_lossy());
        found.add(
            "keys",
            Verdict::Problem,
            format!("other users may read a private key; run `chmod 600 {path}`"),
        );
    }
    if me.owner_key().is_some() && !cx.home.is_backed_up() {
        let remedy = cx.command("cell owner-backup --out FILE");
        found.add(
            "keys",
            Verdict::Advice,
            format!(
                "the owner's key has no backup, and would be lost with this machine; run `{remedy}`"
            ),
        );
    }
    Ok(me)
}

fn store(cx: &Context, found: &mut Findings) -> Result<Status> {
    let disk = rustix::fs::statvfs(cx.home.path())?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free < DISK_BYTES_WANTED {
        found.add(
            "store",
            Verdict::Problem,
            format!("the disk has only {} left; free some space", words::size(free)),
        );
    }
    match verify::check(cx)? {
        (entries, 0) => {
            found.add("store", Verdict::Ok, format!("{}, all sound", words::entries(entries)))
        }
        (_, bad) => {
            let remedy = cx.command("cell verify --repair");
            found.add(
                "store",
                Verdict::Problem,
                format!("{bad} damaged or missing; run `{remedy}`"),
            );
        }
    }
    let status = cx.call(GetStatus::new())?;
    status.forks.iter().for_each(|fork| found.add("store", Verdict::Advice, words::fork(fork)));
    Ok(status)
}

/// Only the ledger is asked here. A peer with another clock says so under `reach`.
fn clock(cx: &Context, me: &Identity, found: &mut Findings) -> Result<()> {
    let (fleet, now) = (cx.call(ReadFleet::new())?, creatura_actors::machine::now());
    let trusted = |id| fleet.vessels.iter().any(|it| it.id == id && it.revoked.is_none());
    let newest =
        fleet.cells.iter().filter(|cell| trusted(cell.author.vessel)).max_by_key(|it| it.latest);
    match newest.filter(|cell| cell.latest.since(now) > CLOCK_SKEW_MAX) {
        None => found.add("clock", Verdict::Ok, format!("{now}, and no entry is from the future")),
        Some(cell) => {
            let (ahead, writer) = (words::span(cell.latest.since(now)), &cell.author.vessel_name);
            let theirs =
                (cell.author.vessel != me.vessel()).then(|| format!(" and that of {writer}"));
            let text = format!(
                "an entry from {writer} is dated {ahead} from now; check this machine's clock{}",
                theirs.unwrap_or_default()
            );
            found.add("clock", Verdict::Problem, text);
        }
    }
    Ok(())
}

fn reach(cx: &Context, before: &Status, found: &mut Findings) -> Result<()> {
    let done = cx.client.run(Operation::Sync, Vec::new()).block_on()?;
    let status = &done.status;
    match &before.node {
        None if status.runner => {}
        None => {
            let remedy = cx.command("up --detach");
            found.add(
                "reach",
                Verdict::Advice,
                format!(
                    "the node is not running, so entries move only on `cell sync`; run `{remedy}`"
                ),
            );
        }
        Some(node)
            if !status.others.is_empty()
                && status.hubs.is_empty()
                && node.listen.iter().all(|it| is_loopback(it)) =>
        {
            found.add("reach", Verdict::Advice, "other machines can't dial this one; start it with `--listen 0.0.0.0`, or add a hub");
        }
        Some(node) => {
            found.add("reach", Verdict::Ok, format!("the node is running, pid {}", node.pid))
        }
    }
    if !done.reached.is_empty() {
        found.add("reach", Verdict::Ok, format!("in step with {}", done.reached.join(", ")));
    }
    // Some of a fleet is usually asleep.
    let verdict = if done.reached.is_empty() { Verdict::Problem } else { Verdict::Advice };
    for (who, why) in &done.missed {
        found.add("reach", verdict, format!("can't sync with {who} ({why}); check that it is up, and that a firewall lets its port through"));
    }
    if done.synced.legs.is_empty() && !status.others.is_empty() {
        found.add(
            "reach",
            Verdict::Problem,
            "no other machine has a known address; give `up` one with --peer, or add a hub",
        );
    }
    Ok(())
}

fn witnesses(cx: &Context, found: &mut Findings) -> Result<()> {
    let (witnesses, status) = (cx.call(CallWitnesses::new())?, cx.call(GetStatus::new())?);
    let roll = Roll { status: &status, witnesses: &witnesses };
    let verdict = match roll.spare() {
        None => Verdict::Problem,
        Some(_) if witnesses.iter().any(|witness| witness.absence.is_some()) => Verdict::Advice,
        Some(_) => Verdict::Ok,
    };
    let (absences, ways) = (words::absences(&witnesses), ways_on(cx, &witnesses));
    let more = (verdict != Verdict::Ok).then(|| format!(". {absences}. {ways}"));
    found.add("witnesses", verdict, roll.summary() + &more.unwrap_or_default());
    for node in &status.half_revoked {
        let remedy = format!("creatura cell revoke {} --reason TEXT", node.short());
        let text = format!(
            "a revocation was cut short, and has made nothing void; run `{remedy}` on the owner's machine"
        );
        found.add("witnesses", Verdict::Problem, text);
    }
    Ok(())
}

fn hooks(cx: &Context, found: &mut Findings) {
    for (tool, is_sound) in install::installed() {
        let name = tool.name();
        if is_sound {
            found.add("hooks", Verdict::Ok, format!("installed for {name}"));
        } else {
            let remedy = cx.command(&format!("cell install-hooks --tool {name}"));
            found.add(
                "hooks",
                Verdict::Problem,
                format!("those of {name} call a program that is gone; run `{remedy}`"),
            );
        }
    }
    if let Err(why) = Sessions(cx.home.clone()).drain_events() {
        let count = Sessions(cx.home.clone()).waiting_events();
        found.add("hooks", Verdict::Problem, format!("{count} events wait to be recorded: {why}"));
    }
}
