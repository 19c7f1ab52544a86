//! `crew ask` and `crew cancel`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context as _, Result, bail};
use creatura_actors::api::{ReadFleet, ReadLines};
use creatura_agent::Halt;
use creatura_crew::{Ask, CrewClient, CrewEntry, Fate, Heard, Pending, Presence};
use creatura_front::output::{agrees, note};
use creatura_front::{Context, Outcome, words};
use creatura_ledger::{Author, Filter, Line, Name};
use pollster::FutureExt;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{approve, roster};
use crate::args::Question;

const TEXT_BYTES_MAX: usize = 64 << 10;
/// As a shell gives for Ctrl-C.
const CANCELLED: u8 = 130;

pub(super) fn ask(cx: &mut Context, client: &CrewClient, question: Question) -> Result<Outcome> {
    let mut text = question.text.join(" ");
    if text == "-" {
        text.clear();
        let read = io::stdin().take(TEXT_BYTES_MAX as u64 + 1).read_to_string(&mut text);
        read.context("can't read the ask as UTF-8 text of up to 64 KiB")?;
    }
    if text.len() > TEXT_BYTES_MAX {
        bail!("an ask has up to 64 KiB; shorten it");
    }
    cx.client.refresh().block_on()?;
    let status = roster::find(cx, client, &question.name)?.status;
    let Author { name: seat, vessel, vessel_name: machine, .. } = status.author;
    let is_own = vessel == cx.home.identity()?.vessel();
    if !is_own {
        if status.state != Presence::Alive {
            bail!("{seat} on {machine} is {}; start it there", words::label(status.state));
        }
        if !status.is_connected && cx.call(ReadFleet::new())?.hubs.is_empty() {
            note(&format!("{machine} is not connected just now. It has a minute to take this up."));
        }
    }
    let mut ask = Ask::new(seat.clone(), question.asker.cell(), text);
    ask.session = question.session.to_string();
    (ask.mind, ask.class) = (question.mind, question.class);

    let (halt, mut signals) = (Halt::default(), Signals::new([SIGINT, SIGTERM])?);
    let on_signal = halt.clone();
    std::thread::spawn(move || {
        for _ in &mut signals {
            if on_signal.is_pulled() {
                std::process::exit(CANCELLED.into());
            }
            on_signal.pull();
        }
    });
    let (id, by, approve) = (ask.id.clone(), ask.by.clone(), cx.command("crew approve"));
    let (out, mut journey) = (&mut cx.out, Vec::new());
    let hear = &mut |heard| match heard {
        Heard::Words(words) if !out.json => out.stream(&words),
        Heard::Step(step) => journey.push(step),
        Heard::Waiting(pending) => {
            out.end_stream();
            put_to_person(client, pending, &by, &approve);
        }
        _ => {}
    };
    let ending = match is_own {
        true => client.ask(ask, &halt, hear),
        false => client.ask_afar(ask, vessel, &halt, hear),
    };
    out.end_stream();
    // The model may say what it likes of its tools, so the person is told what was found.
    let doubts =
        journey.iter().filter(|step| step.ends_with(" lied") || step.ends_with(" unchecked"));
    if let doubts @ [_, ..] = &Vec::from_iter(doubts.map(String::as_str))[..]
        && !out.json
    {
        note(&format!("Of its tools: {}.", doubts.join(", ")));
    }
    let ending = ending?;
    let json = json!({ "ask": id, "seat": seat, "outcome": ending.outcome, "reply": ending.reply, "journey": journey });
    out.result(&json, Vec::new);
    Ok(match ending.outcome {
        Fate::Replied => Outcome::Done,
        Fate::Cancelled => {
            note("Cancelled.");
            Outcome::Code(CANCELLED)
        }
        _ => Outcome::Failed,
    })
}

/// The answer may come from another terminal instead, so nothing waits for this one.
fn put_to_person(client: &CrewClient, pending: Pending, by: &Name, approve: &str) {
    approve::lines(&pending).iter().for_each(|line| note(line));
    let id = pending.id;
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return note(&format!("It waits for `{approve} {id}`, or that with --no."));
    }
    let (client, by) = (client.clone(), by.clone());
    std::thread::spawn(move || client.settle(id.as_str(), agrees("Allow it?"), &by));
}

pub(super) fn cancel(
    cx: &mut Context,
    client: &CrewClient,
    which: Option<String>,
    by: Name,
) -> Result<Outcome> {
    let mut ids = match client.is_up() || which.is_none() {
        true => client.cancel(which.clone(), by.clone())?,
        false => Vec::new(),
    };
    if let Some(which) = which.filter(|_| ids.is_empty()) {
        let Some(id) = which.parse().ok().filter(|name| is_under_way(cx, name)) else {
            bail!("`{which}` names no ask that is under way, nor a seat here that has one");
        };
        client.cancel_afar(Name::clone(&id), &by)?;
        cx.client.tell().block_on()?;
        ids.push(id);
    }
    cx.out.result(&json!({ "cancelled": ids }), || match ids.is_empty() {
        true => vec!["No ask was under way.".into()],
        false => ids.iter().map(|id| format!("Cancelled {id}.")).collect(),
    });
    Ok(Outcome::Done)
}

/// By the ledger, for an ask that another machine has.
fn is_under_way(cx: &Context, ask: &Name) -> bool {
    let filter = Filter { list: Some(CrewEntry::journey_of(ask)), ..Filter::default() };
    let lines = cx.call(ReadLines::new(filter, None)).map(|page| page.lines).unwrap_or_default();
    let is_end = |line: &Line| matches!(CrewEntry::read(&line.kind, &line.payload), Some(CrewEntry::Journey { step, .. }) if Fate::is_named_by(&step));
    !lines.is_empty() && !lines.iter().any(is_end)
}
