//! `cell revoke`.

use anyhow::{Result, ensure};
use creatura_actors::api::{
    Fleet, GetStatus, Obstacle, ReadFleet, RehearseRevocation, Revoke, WeighRevocation, hub_name,
};
use creatura_front::output::{agrees, note, table};
use creatura_front::{Context, Outcome, words};
use creatura_ledger::Author;
use creatura_ledger::fleet::{Keep, Kept, Vessel};
use creatura_mesh::Operation;
use pollster::FutureExt;
use serde_json::json;

use crate::args::Revocation;

/// Rows of the preview. A runner can have thousands of cells.
const CELLS_SHOWN_MAX: usize = 20;

pub(crate) fn revoke(cx: &mut Context, args: Revocation) -> Result<Outcome> {
    cx.home.owner_key()?;
    let find = || cx.call(ReadFleet::new())?.find(&args.vessel);
    // It may have joined through another copy of the owner's key.
    let node = find().or_else(|_| cx.client.tell().block_on().and_then(|_| find()))?;
    let missing = cx.call(RehearseRevocation::new(node))?;
    let fleet = cx.call(ReadFleet::new())?;
    let through = args.keep_through.iter().map(|entry| entry.trim().to_owned()).collect();
    let mut keep = Keep { through, nothing: args.keep_nothing, dropped: Vec::new() };
    for text in args.drop_cell.iter().map(|it| it.trim()) {
        let is_it = |it: &&Author| {
            it.vessel == node && (it.name.as_str() == text || it.cell.to_string().starts_with(text))
        };
        let cells = Vec::from_iter(fleet.cells.iter().map(|cell| &cell.author).filter(is_it));
        let named = Vec::from_iter(cells.iter().filter(|it| it.name.as_str() == text).copied());
        ensure!(
            !named.is_empty() || cells.len() == 1,
            "`{text}` is not one of its cells; `creatura cell vessels` lists them"
        );
        keep.dropped.extend(if named.is_empty() { cells } else { named }.iter().map(|it| it.cell));
    }
    let verdicts = cx.call(WeighRevocation::new(node, keep.clone()))?;
    let count =
        |cells: &[Kept]| cells.iter().fold((0, 0), |sum, it| (sum.0 + it.kept, sum.1 + it.void));
    let (mut kept, mut void) = count(&verdicts.cells);

    let vessel = fleet.vessels.iter().find(|machine| machine.id == node);
    let who = vessel.map_or_else(|| hub_name(node), |it| format!("{} ({})", it.name, node.short()));
    let was_revoked = vessel.is_some_and(|machine| machine.revoked.is_some())
        || fleet.hubs.iter().any(|(hub, revoked)| hub.vessel == node && revoked.is_some());
    let mut lines = Vec::new();
    if was_revoked && void == 0 && !cx.call(GetStatus::new())?.half_revoked.contains(&node) {
        lines.push(format!("{who} was already revoked."));
    } else {
        note(&format!("Revoking {who} can't be undone."));
        let preview = vessel.map(|vessel| preview(&fleet, vessel, &verdicts.cells));
        preview.iter().flatten().for_each(|line| note(line));
        if !missing.is_empty() {
            note(&format!("{}. Bring those back first if you can.", words::at_risk(&missing)));
        }
        let is_agreed = args.yes || agrees("Revoke it?");
        ensure!(is_agreed, "nothing was revoked; to go on, answer y or give --yes");
        match cx.call(Revoke::new(node, args.reason, keep, !missing.is_empty()))? {
            Ok(verdicts) => (kept, void) = count(&verdicts.cells),
            Err(obstacle) => {
                let why = match obstacle {
                    Obstacle::Missing(missing) => words::absences(&missing),
                    _ => "the ledger kept changing".to_owned(),
                };
                let message = format!(
                    "{who} is shut out, but nothing of its is void yet, since {why}; run this again"
                );
                cx.out.result(&json!({ "vessel": node, "error": message }), Vec::new);
                note(&message);
                return Ok(Outcome::Unwitnessed);
            }
        }
        let outcome =
            vessel.map(|_| format!(" Kept {}, and made {void} void.", words::entries(kept)));
        lines.push(format!("Revoked {who}.{}", outcome.unwrap_or_default()));
    }

    let runners = fleet.vessels.iter().filter(|it| it.runner && it.revoked.is_none());
    let runners = Vec::from_iter(runners.map(|machine| machine.name.as_str()));
    if vessel.is_none() && !runners.is_empty() {
        lines.push(format!(
            "A runner's secret that names this hub goes on using it. Revoke each, and invite it again: {}.",
            runners.join(", ")
        ));
    }

    let told = cx.client.run(Operation::Sync, Vec::new()).block_on()?;
    lines.extend((!told.reached.is_empty()).then(|| format!("Told {}.", told.reached.join(", "))));
    if told.reached.len() < told.status.others.len() + told.status.hubs.len() {
        lines.push("Any other machine or hub trusts it until it syncs with one that knows.".into());
    }
    let json = json!({ "vessel": node, "kept": kept, "void": void, "reached": told.reached, "unreached": super::sync::unreached(&told) });
    cx.out.result(&json, || lines);
    Ok(Outcome::Done)
}

fn preview(fleet: &Fleet, vessel: &Vessel, cells: &[Kept]) -> Vec<String> {
    let mut cells = Vec::from_iter(cells);
    cells.sort_by_key(|kept| std::cmp::Reverse((kept.void, kept.last)));
    let row = |kept: &&Kept| {
        let cell = format!("{} ({})", kept.author.name, kept.author.cell.short());
        let last = kept.last.map(|last| format!("{}, {}", last.place.id.short(), last.time));
        [cell, kept.kept.to_string(), kept.void.to_string(), last.unwrap_or_default()]
    };
    let rows = cells.iter().take(CELLS_SHOWN_MAX).map(row);
    let mut lines = match cells.len() {
        0 => vec!["This machine holds none of its entries.".to_owned()],
        _ => table(["CELL", "KEPT", "VOID", "LAST KEPT"], rows),
    };
    if cells.len() > CELLS_SHOWN_MAX {
        lines.push(format!("and {} more cells", cells.len() - CELLS_SHOWN_MAX));
    }
    lines.push(
        "Its claims end with their leases, within ten minutes. Whatever it wrote that neither this \
         machine nor a majority of witnesses holds becomes void. To keep less, give --keep-through or --drop-cell."
            .to_owned(),
    );
    if fleet.vessels.iter().all(|machine| machine.joined >= vessel.joined) {
        lines.push(
            "It founded the fleet, so it had the owner's key. If someone else can read its disk, \
             they can join again under a new key, and only a new fleet shuts them out."
                .to_owned(),
        );
    }
    lines
}
