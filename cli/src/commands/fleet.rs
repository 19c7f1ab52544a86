//! `cell whoami` and `cell vessels`, and finding a vessel by what the user calls it.

use anyhow::{Result, bail};
use creatura_actors::api::{Fleet, ReadFleet};
use creatura_ledger::{Contact, Hardware, Revoked, Vessel, VesselId};
use creatura_mesh::p2p::pinned;
use serde_json::{Value, json};

use super::work::Writer;
use crate::output::table;
use crate::{Context, Outcome, words};

pub(crate) fn whoami(cx: &mut Context, writer: &Writer) -> Result<Outcome> {
    let me = cx.home.identity()?;
    let (cell, owner) = (me.cell(&writer.cell).id(), me.owner_key().is_some());
    let json = json!({
        "cell": cell,
        "name": writer.cell,
        "session": writer.session,
        "vessel": me.vessel(),
        "vessel_name": me.name(),
        "fleet": me.fleet(),
        "owner": owner,
        "home": cx.home.path().to_string_lossy(),
    });
    let mut lines = vec![format!("cell     {} ({})", writer.cell, cell.short())];
    lines.extend(writer.session.iter().map(|session| format!("session  {session}")));
    lines.push(format!("vessel   {} ({})", me.name(), me.vessel().short()));
    lines.push(format!(
        "fleet    {}{}",
        me.fleet().short(),
        if owner { ", whose owner key is here" } else { "" }
    ));
    lines.push(format!("home     {}", cx.home.path().display()));
    cx.out.result(&json, || lines);
    Ok(Outcome::Done)
}

pub(crate) fn vessels(cx: &mut Context) -> Result<Outcome> {
    let me = cx.home.identity()?.vessel();
    let mut fleet = cx.home.call(ReadFleet::new())?;
    fleet.vessels.sort_by_key(|vessel| (vessel.joined, vessel.id));
    fleet
        .cells
        .sort_by(|a, b| (a.author.vessel, &a.author.name).cmp(&(b.author.vessel, &b.author.name)));
    let cells = |vessel: &Vessel| {
        let first = fleet.cells.partition_point(|cell| cell.author.vessel < vessel.id);
        &fleet.cells[first..fleet.cells.partition_point(|cell| cell.author.vessel <= vessel.id)]
    };
    let latest = |vessel: &Vessel| cells(vessel).iter().map(|cell| cell.latest).max();
    let as_json = |vessel: &Vessel| {
        let addresses = vessel.hello.iter().flat_map(|hello| &hello.addresses);
        let cell = |it: &creatura_ledger::Activity| json!({ "cell": it.author.cell, "name": it.author.name, "entries": it.entries });
        json!({
            "vessel": vessel.id,
            "name": vessel.name,
            "this": vessel.id == me,
            "runner": vessel.runner,
            "revoked": vessel.revoked.as_ref().map(revoked_json),
            "connected": fleet.connected.contains(&vessel.id),
            "joined": vessel.joined.to_string(),
            "last_entry": latest(vessel).map(|time| time.to_string()),
            "hardware": vessel.hello.as_ref().map(|hello| &hello.hardware),
            "listen": Vec::from_iter(addresses.map(|address| pinned(address, vessel.id))),
            "cells": Vec::from_iter(cells(vessel).iter().map(cell)),
        })
    };
    let link = |id: VesselId, revoked: &Option<Revoked>| match revoked {
        Some(it) => format!("revoked: {}", it.reason),
        None if id == me => "this machine".to_owned(),
        None if fleet.vessels.iter().any(|it| it.id == id && it.runner) => "runner".to_owned(),
        None if fleet.connected.contains(&id) => "connected".to_owned(),
        None => "not connected".to_owned(),
    };
    let hub_json = |(hub, revoked): &(Contact, Option<Revoked>)| {
        json!({
            "hub": hub.vessel,
            "addresses": hub.addresses,
            "connected": fleet.connected.contains(&hub.vessel),
            "revoked": revoked.as_ref().map(revoked_json),
        })
    };
    let hub_row = |(hub, revoked): &(Contact, Option<Revoked>)| {
        [hub.vessel.short(), link(hub.vessel, revoked), hub.addresses.join(" ")]
    };
    let as_row = |vessel: &Vessel| {
        let mut names = Vec::from_iter(cells(vessel).iter().map(|cell| cell.author.name.as_str()));
        // Each of a runner's machines has its own cell of one name.
        names.dedup();
        [
            vessel.name.to_string(),
            vessel.id.short(),
            link(vessel.id, &vessel.revoked),
            latest(vessel).map_or("never".to_owned(), words::ago),
            vessel.hello.as_ref().map(|hello| hardware(&hello.hardware)).unwrap_or_default(),
            names.join(", "),
        ]
    };
    let json = json!({
        "vessels": Vec::from_iter(fleet.vessels.iter().map(as_json)),
        "hubs": Vec::from_iter(fleet.hubs.iter().map(hub_json)),
    });
    cx.out.result(&json, || {
        let mut lines = table(
            ["VESSEL", "ID", "LINK", "WROTE", "HARDWARE", "CELLS"],
            fleet.vessels.iter().map(as_row),
        );
        if !fleet.hubs.is_empty() {
            lines.push(String::new());
            lines.extend(table(["HUB", "LINK", "ADDRESSES"], fleet.hubs.iter().map(hub_row)));
        }
        lines
    });
    Ok(Outcome::Done)
}

pub(super) fn revoked_json(it: &Revoked) -> Value {
    json!({ "time": it.time.to_string(), "reason": it.reason })
}

/// The one vessel of this name, or else the one vessel or hub whose id begins so.
pub(super) fn find(fleet: &Fleet, text: &str) -> Result<VesselId> {
    let text = text.trim();
    let named = fleet.vessels.iter().filter(|it| it.name.as_str() == text);
    let mut found = Vec::from_iter(named.map(|it| it.id));
    if found.is_empty() && !text.is_empty() {
        let ids =
            fleet.vessels.iter().map(|it| it.id).chain(fleet.hubs.iter().map(|(it, _)| it.vessel));
        found.extend(ids.filter(|id| id.to_string().starts_with(&text.to_lowercase())));
    }
    match found[..] {
        [one] => Ok(one),
        [] => bail!("no machine here is called `{text}`; `creatura cell vessels` lists them"),
        _ => bail!(
            "`{text}` could be {}; give one of these ids, which `creatura cell vessels` tells apart",
            Vec::from_iter(found.iter().map(|it| it.short())).join(" or ")
        ),
    }
}

pub(super) fn hardware(it: &Hardware) -> String {
    format!("{} {}, {} CPUs, {} GiB", it.os, it.arch, it.cpus, it.memory_gib)
}
