//! `cell whoami` and `cell vessels`, and finding a vessel by what the user calls it.

use anyhow::{Result, bail};
use creatura_actors::api::{Fleet, ReadFleet};
use creatura_ledger::{Activity, Contact, Hardware, Revoked, Vessel, VesselId};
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
    let (me, fleet) = (cx.home.identity()?.vessel(), cx.home.call(ReadFleet::new())?);
    let link = |id: VesselId, revoked: &Option<Revoked>| match revoked {
        Some(it) => format!("revoked: {}", it.reason),
        None if id == me => "this machine".to_owned(),
        None if fleet.vessels.iter().any(|it| it.id == id && it.runner) => "runner".to_owned(),
        None if fleet.connected.contains(&id) => "connected".to_owned(),
        None => "not connected".to_owned(),
    };
    let hub_row = |(hub, revoked): &(Contact, Option<Revoked>)| {
        [hub.vessel.short(), link(hub.vessel, revoked), hub.addresses.join(" ")]
    };
    let row = |(vessel, cells): (&Vessel, Vec<&Activity>)| {
        let mut names = Vec::from_iter(cells.iter().map(|cell| cell.author.name.as_str()));
        // Each of a runner's machines has its own cell of one name.
        names.dedup();
        [
            vessel.name.to_string(),
            vessel.id.short(),
            link(vessel.id, &vessel.revoked),
            cells.iter().map(|it| it.latest).max().map_or("never".to_owned(), words::ago),
            vessel.hello.as_ref().map(|hello| hardware(&hello.hardware)).unwrap_or_default(),
            names.join(", "),
        ]
    };
    cx.out.result(&json(&fleet, me), || {
        let header = ["VESSEL", "ID", "LINK", "WROTE", "HARDWARE", "CELLS"];
        let mut lines = table(header, with_cells(&fleet).map(row));
        if !fleet.hubs.is_empty() {
            lines.push(String::new());
            lines.extend(table(["HUB", "LINK", "ADDRESSES"], fleet.hubs.iter().map(hub_row)));
        }
        lines
    });
    Ok(Outcome::Done)
}

/// The vessels as they joined, each with its cells by name.
fn with_cells(fleet: &Fleet) -> impl Iterator<Item = (&Vessel, Vec<&Activity>)> {
    let (mut vessels, mut cells) = (Vec::from_iter(&fleet.vessels), Vec::from_iter(&fleet.cells));
    vessels.sort_by_key(|it| (it.joined, it.id));
    cells.sort_by_key(|it| (it.author.vessel, &it.author.name));
    vessels.into_iter().map(move |vessel| {
        let first = cells.partition_point(|it| it.author.vessel < vessel.id);
        (vessel, cells[first..cells.partition_point(|it| it.author.vessel <= vessel.id)].to_vec())
    })
}

pub(super) fn json(fleet: &Fleet, me: VesselId) -> Value {
    let cell = |it: &&Activity| json!({ "cell": it.author.cell, "name": it.author.name, "entries": it.entries });
    let vessel = |(vessel, cells): (&Vessel, Vec<&Activity>)| {
        let addresses = vessel.hello.iter().flat_map(|hello| &hello.addresses);
        json!({
            "vessel": vessel.id,
            "name": vessel.name,
            "this": vessel.id == me,
            "runner": vessel.runner,
            "revoked": vessel.revoked.as_ref().map(revoked_json),
            "connected": fleet.connected.contains(&vessel.id),
            "joined": vessel.joined.to_string(),
            "last_entry": cells.iter().map(|it| it.latest).max().map(|time| time.to_string()),
            "hardware": vessel.hello.as_ref().map(|hello| &hello.hardware),
            "listen": Vec::from_iter(addresses.map(|address| pinned(address, vessel.id))),
            "cells": Vec::from_iter(cells.iter().map(cell)),
        })
    };
    let hub = |(hub, revoked): &(Contact, Option<Revoked>)| {
        json!({
            "hub": hub.vessel,
            "addresses": hub.addresses,
            "connected": fleet.connected.contains(&hub.vessel),
            "revoked": revoked.as_ref().map(revoked_json),
        })
    };
    json!({
        "vessels": Vec::from_iter(with_cells(fleet).map(vessel)),
        "hubs": Vec::from_iter(fleet.hubs.iter().map(hub)),
    })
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
