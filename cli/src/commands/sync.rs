//! `cell sync`.

use anyhow::{Result, bail};
use creatura_actors::api::GetStatus;
use creatura_ledger::Digest;
use creatura_mesh::p2p::{Address, Libp2p};
use creatura_mesh::{Synced, Target};
use serde_json::json;

use super::status::name_of;
use super::up::Settings;
use crate::output::{Bar, note};
use crate::{Context, Outcome, words};

/// A sync that reached somebody, or had nobody to reach.
struct Exchange {
    synced: Synced,
    digest: Digest,
    reached: Vec<String>,
    /// Each node that was not reached, and why.
    missed: Vec<(String, String)>,
}

pub(crate) fn sync(cx: &mut Context, peers: &[Address]) -> Result<Outcome> {
    let Exchange { synced: Synced { sent, received, .. }, digest, reached, missed } =
        exchange(cx, peers)?;
    for (who, why) in &missed {
        note(&format!("Can't sync with {who}: {why}"));
    }
    let line = if reached.is_empty() {
        "There is nobody to sync with: this is the fleet's only machine.".to_owned()
    } else {
        let (with, sent) = (reached.join(", "), words::entries(sent));
        format!("Synced with {with}: sent {sent}, received {received}. Digest {}.", digest.short())
    };
    let unreached: Vec<_> =
        missed.iter().map(|(who, why)| json!({ "peer": who, "problem": why })).collect();
    let json = json!({ "sent": sent, "received": received, "digest": digest, "reached": reached, "unreached": unreached });
    cx.out.result(&json, || vec![line]);
    // Some of a fleet is usually asleep, but a node that was named must answer.
    Ok(if peers.is_empty() || missed.is_empty() { Outcome::Done } else { Outcome::Failed })
}

/// Syncs with the fleet, and says how many entries that brought.
pub(super) fn fetch(cx: &Context) -> Result<u64> {
    Ok(exchange(cx, &[])?.synced.received)
}

fn exchange(cx: &Context, peers: &[Address]) -> Result<Exchange> {
    let driver = Libp2p::new(cx.home.identity()?.keys());
    let remembered = cx.home.settings::<Settings>()?.peers;
    let (bar, mut before) = (Bar::new("catching up"), None);
    let addresses = peers.iter().map(Address::to_string).collect();
    let (synced, digest) = cx.home.sync(addresses, remembered, driver, |report| {
        let done = report.received.saturating_sub(*before.get_or_insert(report.received));
        bar.show(done, done.saturating_add(report.missing));
    })?;
    drop(bar);

    let status = cx.home.call(GetStatus::new())?;
    let (mut reached, mut missed) = (Vec::new(), Vec::new());
    for leg in &synced.legs {
        let who = match &leg.target {
            Target::Vessel(id) => name_of(&status, *id),
            other => other.to_string(),
        };
        match &leg.problem {
            None => reached.push(who),
            Some(why) => missed.push((who, why.clone())),
        }
    }
    reached.sort();
    if reached.is_empty() && !missed.is_empty() {
        let causes: Vec<_> = missed.iter().map(|(who, why)| format!("{who} ({why})")).collect();
        bail!(
            "can't sync with {}; `creatura status` there shows its fleet, whether its node is up, and where it listens",
            causes.join(", nor with ")
        );
    }
    if reached.is_empty() && status.vessels.len() > 1 {
        bail!(
            "no other machine of the fleet is connected or has a known address; name one with --peer"
        );
    }
    Ok(Exchange { synced, digest, reached, missed })
}
