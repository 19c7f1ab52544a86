//! `doctor`.

use anyhow::{Result, bail};
use creatura_actors::api::{CallWitnesses, GetStatus, ReadCircles, ReadFleet, Status};
use creatura_board::tasks::Within;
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

use self::Verdict::{Advice, Problem, Sound};
use super::verify;

/// With less free space than this, writes will soon fail.
const DISK_BYTES_WANTED: u64 = 100 << 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    #[serde(rename = "ok")]
    Sound,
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
struct Findings {
    all: Vec<Finding>,
    /// The one that is being made.
    check: &'static str,
}

impl Findings {
    fn add(&mut self, verdict: Verdict, text: impl ToString) {
        self.all.push(Finding { check: self.check, verdict, text: text.to_string() });
    }

    /// A check that can't be made is a problem, and its error has the remedy.
    fn run<T>(&mut self, check: &'static str, work: impl Fn(&mut Self) -> Result<T>) -> Option<T> {
        self.check = check;
        work(self).map_err(|error| self.add(Problem, format!("{error:#}"))).ok()
    }
}

pub(crate) fn doctor(cx: &mut Context) -> Result<Outcome> {
    let mut found = Findings::default();
    if let Some(me) = found.run("keys", |found| keys(cx, found))
        && let Some(status) = found.run("store", |found| store(cx, found))
    {
        found.run("clock", |found| clock(cx, &me, found));
        found.run("reach", |found| reach(cx, &status, found));
        found.run("privacy", |found| privacy(cx, found));
        found.run("witnesses", |found| witnesses(cx, found));
        found.run("tasks", |found| tasks(cx, found));
    }
    found.run("hooks", |found| hooks(cx, found));
    let ok = found.all.iter().all(|finding| finding.verdict != Problem);
    let line = |it: &Finding| {
        format!("{:<9}{:<11}{}", json!(it.verdict).as_str().unwrap_or_default(), it.check, it.text)
    };
    let json = json!({ "ok": ok, "checks": found.all });
    cx.out.result(&json, || found.all.iter().map(line).collect());
    Ok(if ok { Outcome::Done } else { Outcome::Failed })
}

fn keys(cx: &Context, found: &mut Findings) -> Result<Identity> {
    let me = cx.home.identity()?;
    found.add(Sound, format!("{} has its endorsement for fleet {}", me.name(), me.fleet().short()));
    for path in cx.home.exposed_keys() {
        let path = words::shell_word(&path.to_string_lossy());
        found.add(Problem, format!("other users may read a private key; run `chmod 600 {path}`"));
    }
    if me.owner_key().is_some() && !cx.home.is_backed_up() {
        let remedy = cx.command("cell owner-backup --out FILE");
        let why = "the owner's key has no backup, and would be lost with this machine";
        found.add(Advice, format!("{why}; run `{remedy}`"));
    }
    Ok(me)
}

fn privacy(cx: &Context, found: &mut Findings) -> Result<()> {
    let status = cx.call(GetStatus::new())?;
    let troubles = super::status::privacy(&status);
    troubles.iter().for_each(|trouble| found.add(Problem, trouble));
    if troubles.is_empty() {
        found.add(Sound, "what is written here is encrypted under the fleet's key");
    }
    Ok(())
}

fn tasks(cx: &Context, found: &mut Findings) -> Result<()> {
    let circles = cx.call(ReadCircles::new(Within::Everywhere, true))?;
    circles.iter().for_each(|keys| found.add(Problem, words::tasks::circle_found(keys)));
    if circles.is_empty() {
        found.add(Sound, "none wait for each other in a circle");
    }
    Ok(())
}

fn store(cx: &Context, found: &mut Findings) -> Result<Status> {
    let disk = rustix::fs::statvfs(cx.home.path())?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free < DISK_BYTES_WANTED {
        let left = words::size(free);
        found.add(Problem, format!("the disk has only {left} left; free some space"));
    }
    match verify::check(cx)? {
        (entries, 0) => found.add(Sound, format!("{}, all sound", words::entries(entries))),
        (_, bad) => {
            let remedy = cx.command("cell verify --repair");
            found.add(Problem, format!("{bad} damaged or missing; run `{remedy}`"));
        }
    }
    let status = cx.call(GetStatus::new())?;
    status.forks.iter().for_each(|fork| found.add(Advice, words::fork(fork)));
    Ok(status)
}

/// Only the ledger is asked here. A peer with another clock says so under `reach`.
fn clock(cx: &Context, me: &Identity, found: &mut Findings) -> Result<()> {
    let (fleet, now) = (cx.call(ReadFleet::new())?, creatura_actors::machine::now());
    let trusted = |id| fleet.vessels.iter().any(|it| it.id == id && it.revoked.is_none());
    let newest =
        fleet.cells.iter().filter(|cell| trusted(cell.author.vessel)).max_by_key(|it| it.latest);
    match newest.filter(|cell| cell.latest.since(now) > CLOCK_SKEW_MAX) {
        None => found.add(Sound, format!("{now}, and no entry is from the future")),
        Some(cell) => {
            let (ahead, writer) = (words::span(cell.latest.since(now)), &cell.author.vessel_name);
            let mut text = format!(
                "an entry from {writer} is dated {ahead} from now; check this machine's clock"
            );
            if cell.author.vessel != me.vessel() {
                text += &format!(" and that of {writer}");
            }
            found.add(Problem, text);
        }
    }
    Ok(())
}

fn reach(cx: &Context, before: &Status, found: &mut Findings) -> Result<()> {
    let done = cx.client.run(Operation::Sync, Vec::new()).block_on()?;
    let status = &done.status;
    let needs_open_port = !status.others.is_empty() && status.hubs.is_empty();
    match &before.node {
        None if status.runner => {}
        None => {
            let remedy = cx.command("up --detach");
            let why = "the node is not running, so entries move only on `cell sync`";
            found.add(Advice, format!("{why}; run `{remedy}`"));
        }
        Some(node) if needs_open_port && node.listen.iter().all(|address| is_loopback(address)) => {
            found.add(Advice, "other machines can't dial this one; start it with `--listen 0.0.0.0`, or add a hub");
        }
        Some(node) => found.add(Sound, format!("the node is running, pid {}", node.pid)),
    }
    if !done.reached.is_empty() {
        found.add(Sound, format!("in step with {}", done.reached.join(", ")));
    }
    // Some of a fleet is usually asleep.
    let verdict = if done.reached.is_empty() { Problem } else { Advice };
    for (who, why) in &done.missed {
        found.add(verdict, format!("can't sync with {who} ({why}); check that it is up, and that a firewall lets its port through"));
    }
    if cfg!(target_os = "macos") && verdict == Problem && !done.missed.is_empty() {
        found.add(Advice, super::service::LOCAL_NETWORK);
    }
    if done.synced.legs.is_empty() && !status.others.is_empty() {
        let text = "no other machine has a known address; give `up` one with --peer, or add a hub";
        found.add(Problem, text);
    }
    Ok(())
}

fn witnesses(cx: &Context, found: &mut Findings) -> Result<()> {
    let (witnesses, status) = (cx.call(CallWitnesses::new())?, cx.call(GetStatus::new())?);
    let roll = Roll { status: &status, witnesses: &witnesses };
    let verdict = match roll.spare() {
        None => Problem,
        Some(_) if witnesses.iter().any(|witness| witness.absence.is_some()) => Advice,
        Some(_) => Sound,
    };
    let (absences, ways) = (words::absences(&witnesses), ways_on(cx, &witnesses));
    let more = (verdict != Sound).then(|| format!(". {absences}. {ways}"));
    found.add(verdict, roll.summary() + &more.unwrap_or_default());
    status.half_revoked.iter().for_each(|node| found.add(Problem, words::half_revoked(*node)));
    Ok(())
}

fn hooks(cx: &Context, found: &mut Findings) -> Result<()> {
    for (tool, flaw) in install::installed() {
        let name = tool.name();
        let remedy = cx.command(&format!("cell install-hooks --tool {name}"));
        match flaw {
            None => found.add(Sound, format!("installed for {name}")),
            Some(flaw) => found.add(Problem, format!("those of {name} {flaw}; run `{remedy}`")),
        }
    }
    let sessions = Sessions(cx.home.clone());
    if let Err(why) = sessions.drain_events() {
        bail!("{} events wait to be recorded: {why}", sessions.waiting_events());
    }
    Ok(())
}
