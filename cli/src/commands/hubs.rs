//! `cell add-hub`.

use anyhow::{Result, bail, ensure};
use creatura_actors::api::{Announce, GetStatus};
use creatura_front::output::{agrees, note};
use creatura_front::roll::Roll;
use creatura_front::{Context, Outcome};
use creatura_ledger::VesselId;
use creatura_ledger::trust::Contact;
use creatura_mesh::{Leg, Operation, Target, UNKNOWN_HUB, is_loopback};
use pollster::FutureExt;
use serde_json::json;

use crate::args::{HubAddress, Pinning};

pub(crate) fn add(
    cx: &mut Context,
    given: &[HubAddress],
    pinning: &Pinning,
    replace: bool,
) -> Result<Outcome> {
    cx.home.owner_key()?;
    let known = cx.call(GetStatus::new())?.hubs;
    let mut keys = Vec::new();
    for address in given {
        let target = target(cx, address, &known, (pinning, &keys))?;
        let done = cx.client.run(Operation::Sync, vec![target.clone()]).block_on()?;
        let Some(key) = done.synced.reached().next() else {
            let remedy = match target {
                Target::Vessel(old) => format!("if the hub there has a new key, revoke the old one first with `creatura cell revoke {} --reason TEXT`", old.short()),
                Target::HubWithKey(..) => "check that `creatura-hub` is up there, and that this is the key that it printed".to_owned(),
                _ => "check that `creatura-hub` is up there, with this fleet's `cell owner-key` as its --trust".to_owned(),
            };
            bail!("can't sync with {}; {remedy}", done.causes());
        };
        keys.push(key);
    }
    let key = keys[0];
    let is_one_hub = keys.iter().all(|other| *other == key);
    ensure!(is_one_hub, "these are the addresses of different hubs; add one hub at a time");

    let old = known.into_iter().filter(|hub| hub.vessel == key && !replace);
    let old = old.flat_map(|hub| hub.addresses);
    let mut addresses = Vec::from_iter(old.chain(given.iter().flat_map(announced)));
    addresses.sort();
    addresses.dedup();
    cx.call(Announce::new(Contact { vessel: key, addresses: addresses.clone() }))?;
    let told = cx.client.run(Operation::Sync, Vec::new()).block_on()?;

    let mut lines = vec![format!("Announced the hub with key {key}, at:")];
    lines.extend(addresses.iter().map(|address| format!("  {address}")));
    lines.push(format!("Witnesses: {}.", Roll::of(&told.status).names()));
    let was_reached = |id| told.synced.reached().any(|node| node == id);
    let missed = told.status.others.iter().filter(|(id, _)| !was_reached(*id));
    let missed = Vec::from_iter(missed.map(|(_, name)| name.as_str()));
    if !missed.is_empty() {
        lines.push(format!(
            "Not reached just now: {}. A machine learns of the hub at its next sync with one that knows, or with `creatura cell sync --hub ADDRESS`.",
            missed.join(", ")
        ));
    }
    if addresses.iter().all(|address| is_loopback(address)) {
        lines.push("Only this machine can dial a loopback address.".to_owned());
    }
    let json = json!({ "hub": key, "addresses": addresses, "reached": told.reached });
    cx.out.result(&json, || lines);
    Ok(Outcome::Done)
}

/// At an address that the owner announced, only the announced key will do, unless the user names
/// another. Any other hub is told nothing before the user has `agreed` to its key.
pub(super) fn target(
    cx: &Context,
    address: &HubAddress,
    known: &[Contact],
    (pinning, agreed): (&Pinning, &[VesselId]),
) -> Result<Target> {
    let with = |key| Target::HubWithKey(address.to_string(), key);
    let named = if let HubAddress::Direct(address) = address { address.node() } else { None };
    if let Some(key) = pinning.key {
        return Ok(with(key));
    }
    let forms = announced(address);
    let is_it = |hub: &&Contact| {
        named.is_none_or(|it| it == hub.vessel) && hub.addresses.iter().any(|it| forms.contains(it))
    };
    if let Some(target) =
        known.iter().find(is_it).map(|hub| Target::Vessel(hub.vessel)).or(named.map(with))
    {
        return Ok(target);
    }
    let unknown = Target::Hub(address.to_string());
    let legs = cx.client.run(Operation::Sync, vec![unknown.clone()]).block_on()?.synced.legs;
    let Some(Leg { target: Target::Vessel(key), .. }) =
        legs.into_iter().find(|leg| leg.problem.as_deref() == Some(UNKNOWN_HUB))
    else {
        return Ok(unknown);
    };
    if !pinning.yes && !agreed.contains(&key) {
        note(&format!(
            "The hub at {address} has the key {key}. Compare that with what `creatura-hub` printed."
        ));
        ensure!(
            agrees("Give it the ledger?"),
            "the hub was told nothing; to go on, answer y, or give --key or --yes"
        );
    }
    Ok(with(key))
}

fn announced(address: &HubAddress) -> Vec<String> {
    match address {
        HubAddress::Url(url) => vec![url.clone()],
        HubAddress::Direct(address) => address.multiaddrs(),
    }
}
