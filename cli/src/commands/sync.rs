//! `cell sync`.

use anyhow::Result;
use creatura_actors::api::GetStatus;
use creatura_actors::client::Exchange;
use creatura_front::output::note;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Timestamp;
use creatura_mesh::p2p::Address;
use creatura_mesh::{Operation, Synced, Target};
use pollster::FutureExt;
use serde_json::{Value, json};

use super::{hubs, witnesses};
use crate::args::{HubAddress, Pinning};

pub(crate) fn sync(
    cx: &mut Context,
    peers: &[Address],
    hubs: &[HubAddress],
    pinning: &Pinning,
) -> Result<Outcome> {
    let known = cx.call(GetStatus::new())?.hubs;
    let hubs = hubs
        .iter()
        .map(|hub| hubs::target(cx, hub, &known, (pinning, &[])))
        .collect::<Result<Vec<_>>>()?;
    let peers = peers.iter().map(|peer| Target::Address(peer.to_string()));
    let named = Vec::from_iter(peers.chain(hubs.clone()));
    let done = cx.client.sync(named.clone()).block_on()?;
    for (who, why) in &done.missed {
        note(&format!("Can't sync with {who}: {why}"));
    }
    witnesses::remark(cx, &done.status, &done.synced.heard());
    // A hub that was wiped, or was out of reach when a file was shared, gets it now.
    let reached_hubs = || done.synced.reached().filter(|id| done.status.is_hub(*id));
    let stocked =
        if named.is_empty() { reached_hubs().map(Target::Vessel).collect() } else { hubs };
    if !stocked.is_empty() && !cx.home.file_store().own(Timestamp::default(), 1).is_empty() {
        for (who, why) in cx.client.run(Operation::Stock(None), stocked).block_on()?.missed {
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
    let json = json!({ "sent": sent, "received": received, "digest": digest, "reached": reached, "unreached": unreached(&done) });
    cx.out.result(&json, || vec![line]);
    // Some of a fleet is usually asleep, but a node that was named must answer.
    Ok(if named.is_empty() || missed.is_empty() { Outcome::Done } else { Outcome::Failed })
}

/// Each node with which a sync failed, and why.
pub(super) fn unreached(done: &Exchange) -> Value {
    done.missed.iter().map(|(who, why)| json!({ "peer": who, "problem": why })).collect()
}
