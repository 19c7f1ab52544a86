//! `cell whoami` and `cell vessels`.

use anyhow::Result;
use creatura_actors::api::ReadFleet;
use creatura_front::answers::FleetAnswer;
use creatura_front::output::table;
use creatura_front::{Context, Outcome, words};
use creatura_ledger::fleet::Activity;
use creatura_ledger::trust::Contact;
use creatura_ledger::{Revoked, VesselId};
use creatura_mesh::hello::Machine;
use serde_json::json;

pub(crate) fn whoami(cx: &mut Context) -> Result<Outcome> {
    let me = cx.home.identity()?;
    let (cell, owner) = (me.cell(&cx.client.cell).id(), me.owner_key().is_some());
    let json = json!({
        "cell": cell,
        "name": cx.client.cell,
        "session": cx.client.session,
        "vessel": me.vessel(),
        "vessel_name": me.name(),
        "fleet": me.fleet(),
        "owner": owner,
        "home": cx.home.path().to_string_lossy(),
    });
    let mut lines = vec![format!("cell     {} ({})", cx.client.cell, cell.short())];
    lines.extend(cx.client.session.iter().map(|session| format!("session  {session}")));
    lines.push(format!("vessel   {} ({})", me.name(), me.vessel().short()));
    let key_here = if owner { ", whose owner key is here" } else { "" };
    lines.push(format!("fleet    {}{key_here}", me.fleet().short()));
    lines.push(format!("home     {}", cx.home.path().display()));
    cx.out.result(&json, || lines);
    Ok(Outcome::Done)
}

pub(crate) fn vessels(cx: &mut Context) -> Result<Outcome> {
    let (me, fleet) = (cx.home.identity()?.vessel(), cx.call(ReadFleet::new())?);
    let link = |id: VesselId, revoked: &Option<Revoked>| match revoked {
        Some(revoked) => format!("revoked: {}", revoked.reason),
        None if id == me => "this machine".to_owned(),
        None if fleet.vessels.iter().any(|it| it.id == id && it.runner) => "runner".to_owned(),
        None if fleet.connected.contains(&id) => "connected".to_owned(),
        None => "not connected".to_owned(),
    };
    let hub_row = |(hub, revoked): &(Contact, Option<Revoked>)| {
        [hub.vessel.short(), link(hub.vessel, revoked), hub.addresses.join(" ")]
    };
    let row = |(vessel, cells): (&Machine, Vec<&Activity>)| {
        let mut names = Vec::from_iter(cells.iter().map(|cell| cell.author.name.as_str()));
        // Each of a runner's machines has its own cell of one name.
        names.dedup();
        [
            vessel.name.to_string(),
            vessel.id.short(),
            link(vessel.id, &vessel.revoked),
            cells.iter().map(|cell| cell.latest).max().map_or("never".to_owned(), words::ago),
            vessel.hello.as_ref().map(|hello| words::hardware(&hello.hardware)).unwrap_or_default(),
            names.join(", "),
        ]
    };
    cx.out.result(&FleetAnswer::new(&fleet, me), || {
        let header = ["VESSEL", "ID", "LINK", "WROTE", "HARDWARE", "CELLS"];
        let mut lines = table(header, fleet.with_cells().map(row));
        if !fleet.hubs.is_empty() {
            lines.push(String::new());
            lines.extend(table(["HUB", "LINK", "ADDRESSES"], fleet.hubs.iter().map(hub_row)));
        }
        lines
    });
    Ok(Outcome::Done)
}
