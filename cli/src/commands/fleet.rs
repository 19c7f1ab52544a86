//! `cell whoami` and `cell vessels`.

use anyhow::Result;
use creatura_actors::api::ReadFleet;
use creatura_ledger::{Hardware, Vessel};
use creatura_mesh::p2p::pinned;
use serde_json::json;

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
            "connected": fleet.connected.contains(&vessel.id),
            "joined": vessel.joined.to_string(),
            "last_entry": latest(vessel).map(|time| time.to_string()),
            "hardware": vessel.hello.as_ref().map(|hello| &hello.hardware),
            "listen": Vec::from_iter(addresses.map(|address| pinned(address, vessel.id))),
            "cells": Vec::from_iter(cells(vessel).iter().map(cell)),
        })
    };
    let as_row = |vessel: &Vessel| {
        let link = if fleet.connected.contains(&vessel.id) { "connected" } else { "not connected" };
        [
            vessel.name.to_string(),
            vessel.id.short(),
            if vessel.id == me { "this machine" } else { link }.to_owned(),
            latest(vessel).map_or("never".to_owned(), words::ago),
            vessel.hello.as_ref().map(|hello| hardware(&hello.hardware)).unwrap_or_default(),
            Vec::from_iter(cells(vessel).iter().map(|cell| cell.author.name.as_str())).join(", "),
        ]
    };
    let json = json!({ "vessels": Vec::from_iter(fleet.vessels.iter().map(as_json)) });
    cx.out.result(&json, || {
        table(
            ["VESSEL", "ID", "LINK", "WROTE", "HARDWARE", "CELLS"],
            fleet.vessels.iter().map(as_row),
        )
    });
    Ok(Outcome::Done)
}

pub(super) fn hardware(it: &Hardware) -> String {
    format!("{} {}, {} CPUs, {} GiB", it.os, it.arch, it.cpus, it.memory_gib)
}
