//! `cell sync`, and the errands that other commands run on the network.

use std::sync::Arc;

use anyhow::{Result, bail};
use creatura_actors::api::{Call, Claim, Claimed, GetStatus, RunErrand, Status, Told};
use creatura_actors::creatura::Reach;
use creatura_actors::crew::Courier;
use creatura_actors::{Error, Home};
use creatura_ledger::{Digest, Identity, Timestamp};
use creatura_mesh::http::WithHttp;
use creatura_mesh::p2p::{Address, Libp2p};
use creatura_mesh::{Errand, Synced, Target};
use serde_json::{Value, json};

use super::hubs;
use super::status::name_of;
use super::up::Settings;
use super::witnesses;
use crate::args::HubAddress;
use crate::output::{Bar, note};
use crate::{Context, Outcome, words};

/// How an errand went.
pub(super) struct Exchange {
    pub(super) synced: Synced,
    digest: Digest,
    pub(super) reached: Vec<String>,
    /// Each node with which it failed, and why.
    pub(super) missed: Vec<(String, String)>,
    /// The vessel afterwards.
    pub(super) status: Status,
}

impl Exchange {
    pub(super) fn causes(&self) -> String {
        Vec::from_iter(self.missed.iter().map(|(who, why)| format!("{who} ({why})")))
            .join(", nor with ")
    }

    pub(super) fn missed_json(&self) -> Value {
        self.missed.iter().map(|(who, why)| json!({ "peer": who, "problem": why })).collect()
    }
}

pub(crate) fn sync(cx: &mut Context, peers: &[Address], hubs: &[HubAddress]) -> Result<Outcome> {
    let known = cx.home.call(GetStatus::new())?.hubs;
    let hubs = Vec::from_iter(hubs.iter().map(|hub| hubs::target(hub, &known)));
    let peers = peers.iter().map(|peer| Target::Address(peer.to_string()));
    let named = Vec::from_iter(peers.chain(hubs.clone()));
    let done = exchange(cx, named.clone())?;
    for (who, why) in &done.missed {
        note(&format!("Can't sync with {who}: {why}"));
    }
    witnesses::remark(cx, &done.status, &done.synced.heard());
    // A hub that was wiped, or was out of reach when a file was shared, gets it now.
    let stocked = if named.is_empty() {
        Vec::from_iter(
            done.synced
                .reached()
                .filter(|id| done.status.hubs.iter().any(|hub| hub.vessel == *id))
                .map(Target::Vessel),
        )
    } else {
        hubs
    };
    if !stocked.is_empty() && !cx.home.shelf().own(Timestamp::default(), 1).is_empty() {
        for (who, why) in run(cx, Errand::Stock(None), stocked)?.missed {
            note(&format!("Can't give {who} this machine's shared files: {why}"));
        }
    }

    let Exchange { synced: Synced { sent, received, .. }, digest, reached, missed, .. } = &done;
    let line = if reached.is_empty() {
        "There is nobody to sync with: this is the fleet's only machine.".to_owned()
    } else {
        let (with, sent) = (reached.join(", "), words::entries(*sent));
        format!("Synced with {with}: sent {sent}, received {received}. Digest {}.", digest.short())
    };
    let json = json!({ "sent": sent, "received": received, "digest": digest, "reached": reached, "unreached": done.missed_json() });
    cx.out.result(&json, || vec![line]);
    // Some of a fleet is usually asleep, but a node that was named must answer.
    Ok(if named.is_empty() || missed.is_empty() { Outcome::Done } else { Outcome::Failed })
}

/// Syncs with the fleet, and says how many entries that brought.
pub(super) fn fetch(cx: &Context) -> Result<u64> {
    Ok(exchange(cx, Vec::new())?.synced.received)
}

/// A sync that reached somebody, or had nobody to reach.
pub(super) fn exchange(cx: &Context, targets: Vec<Target>) -> Result<Exchange> {
    let done = run(cx, Errand::Sync, targets)?;
    if done.reached.is_empty() && !done.missed.is_empty() {
        let is_hub = |target: &Target| match target {
            Target::Vessel(id) => done.status.hubs.iter().any(|hub| hub.vessel == *id),
            other => matches!(other, Target::Hub(_)),
        };
        let remedy = if done.synced.legs.iter().all(|leg| is_hub(&leg.target)) {
            "check that the hub is up there, and that its --trust is this fleet's"
        } else {
            "`creatura status` there shows its fleet, whether its node is up, and where it listens"
        };
        bail!("can't sync with {}; {remedy}", done.causes());
    }
    if done.reached.is_empty() && !done.status.others.is_empty() {
        bail!(
            "no other machine of the fleet is connected or has a known address; name one with --peer, or a hub with --hub"
        );
    }
    Ok(done)
}

/// Fails only if this vessel can't run errands at all.
pub(super) fn run(cx: &Context, errand: Errand, targets: Vec<Target>) -> Result<Exchange> {
    let (remembered, driver) = means(&cx.home)?;
    let bar = Bar::new(if errand == Errand::Sync { "catching up" } else { "moving (KiB)" });
    let mut before = None;
    let mut call = RunErrand::new(errand, targets);
    call.keeps_witnesses = true;
    let (synced, digest) = cx.home.run(call, remembered, driver, |report| {
        if errand == Errand::Sync {
            let done = report.received.saturating_sub(*before.get_or_insert(report.received));
            bar.show(done, done.saturating_add(report.missing));
        } else if let Some((done, size)) = report.moving {
            bar.show(done >> 10, size >> 10);
        }
    })?;
    drop(bar);

    let status = cx.home.call(GetStatus::new())?;
    if let Some(revoked) = &status.revoked {
        bail!(words::revoked(revoked));
    }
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
    Ok(Exchange { synced, digest, reached, missed, status })
}

/// The way from a home to its witnesses.
pub(super) struct Witnesses(pub(super) Home);

impl Reach for Witnesses {
    fn claim(&self, call: Claim) -> Result<Claimed, Error> {
        let (remembered, driver) = means(&self.0)?;
        self.0.claim(call, remembered, driver)
    }

    fn tell(&self) -> Result<Told, Error> {
        let (remembered, driver) = means(&self.0)?;
        self.0.tell(remembered, driver)
    }
}

pub(super) fn claim(cx: &Context, call: Claim) -> Result<Claimed> {
    Ok(Witnesses(cx.home.clone()).claim(call)?)
}

/// One short round with the witnesses.
pub(super) fn tell(home: &Home) -> Result<Told> {
    Ok(Witnesses(home.clone()).tell()?)
}

/// Any other request that asks them.
pub(super) fn ask<C: Call + Clone>(cx: &Context, call: C) -> Result<C::Reply> {
    let (remembered, driver) = means(&cx.home)?;
    Ok(cx.home.ask(call, remembered, driver)?)
}

/// Runs a crew's errands. Whoever sends one looks afterwards for what it should have brought.
pub(super) fn courier(home: &Home) -> Courier {
    let home = home.clone();
    Arc::new(move |errand| {
        let (remembered, driver) = means(&home)?;
        home.run(errand, remembered, driver, |_| {}).map(drop)
    })
}

/// The addresses that the user gave, and the network, for when no node runs.
fn means(home: &Home) -> Result<(Vec<String>, WithHttp<Libp2p>), Error> {
    let me = home.identity()?;
    Ok((home.settings::<Settings>()?.peers, network(&me, Libp2p::new(me.keys().node()))))
}

/// A runner's machines share one key, so they would replace each other's libp2p connections.
pub(super) fn network(me: &Identity, libp2p: Libp2p) -> WithHttp<Libp2p> {
    WithHttp::new(me.fleet(), Some(libp2p).filter(|_| !me.is_runner()))
}
