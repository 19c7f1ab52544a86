//! `cell share`, `files` and `fetch`.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use creatura_actors::api::{Fleet, GetStatus, ReadFiles, ReadFleet, hub_name};
use creatura_board::{Act, Shared};
use creatura_front::files::{self, Readers};
use creatura_front::output::{note, table};
use creatura_front::{Context, Outcome, words};
use creatura_ledger::files::{FILE_BYTES_MAX, SealError, seal, unseal};
use creatura_ledger::{Digest, VesselId};
use creatura_mesh::hello::Machine;
use creatura_mesh::{Operation, Target};
use pollster::FutureExt;
use serde_json::json;

pub(crate) fn share(cx: &mut Context, path: &Path, to: &[String]) -> Result<Outcome> {
    let fleet = cx.call(ReadFleet::new())?;
    let status = cx.call(GetStatus::new())?;
    if let Some(revoked) = &status.revoked {
        bail!(words::revoked(revoked));
    }
    let recipients = recipients(&fleet, to)?;
    let (artifact, size) =
        put(cx, path, &recipients).with_context(|| format!("can't share {}", path.display()))?;
    let ids = Vec::from_iter(recipients.iter().map(|machine| machine.id));
    let said = cx.client.say(Act::File { artifact, size, recipients: ids.clone() }).block_on()?;
    if let Some(denial) = &said.denial {
        bail!(words::denial(denial));
    }

    let mut json = json!({ "artifact": artifact, "entry": said.entry, "size": size, "recipients": ids, "hubs": [] });
    let mut lines = vec![
        format!("Sealed {} for {}.", path.display(), names(&fleet, &ids).join(", ")),
        format!("There, run: creatura cell fetch {} --out FILE", artifact.short()),
    ];
    let mut on_hubs = Vec::new();
    if !status.hubs.is_empty() {
        let hubs = status.hubs.iter().map(|hub| Target::Vessel(hub.vessel)).collect();
        let told = cx.client.run(Operation::Sync, hubs).block_on()?;
        let reached = Vec::from_iter(told.synced.reached().map(Target::Vessel));
        let mut missed = told.missed;
        if !reached.is_empty() {
            let stocked = cx.client.run(Operation::Stock(Some(artifact)), reached).block_on()?;
            on_hubs = stocked.reached;
            missed.extend(stocked.missed);
        }
        missed.iter().for_each(|(who, why)| note(&format!("Can't give it to {who}: {why}")));
    }
    ensure!(
        !(status.runner && on_hubs.is_empty()),
        "no hub took the file, so it is lost with this runner unless `creatura cell sync` delivers it"
    );
    json["hubs"] = json!(on_hubs);
    lines.push(match on_hubs.len() {
        0 => "No hub has it, so it can be fetched only while this machine's node is up.".to_owned(),
        _ => format!("It is on {}.", on_hubs.join(", ")),
    });
    cx.out.result(&json, || lines);
    Ok(Outcome::Done)
}

fn recipients<'a>(fleet: &'a Fleet, to: &[String]) -> Result<Vec<&'a Machine>> {
    if to.is_empty() {
        return Ok(fleet.vessels.iter().filter(|it| it.revoked.is_none() && !it.runner).collect());
    }
    let ids = to.iter().map(|text| fleet.find(text)).collect::<Result<BTreeSet<_>, _>>()?;
    let vessel = |id: VesselId| {
        let Some(vessel) = fleet.vessels.iter().find(|machine| machine.id == id) else {
            bail!("{} can't open files; name a machine", hub_name(id));
        };
        let name = &vessel.name;
        ensure!(vessel.revoked.is_none(), "{name} was revoked, so nothing is sealed for it");
        Ok(vessel)
    };
    ids.into_iter().map(vessel).collect()
}

fn put(cx: &Context, path: &Path, recipients: &[&Machine]) -> Result<(Digest, u64)> {
    let content = files::open(path)?;
    if let Some(file) = path.metadata().ok().filter(|_| !files::is_stdio(path)) {
        ensure!(!file.is_dir(), "it is a folder; pack it into one file first, as with `tar`");
        ensure!(file.len() <= FILE_BYTES_MAX, SealError::TooLarge);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let keys = Vec::from_iter(recipients.iter().map(|machine| machine.seal));
    tidy(cx);
    Ok(cx.home.file_store().put(|out| seal(&name, content, &keys, out))?)
}

/// Drops what interrupted commands left. A vessel's whole files never expire.
fn tidy(cx: &Context) {
    _ = cx.home.file_store().sweep(Duration::MAX, creatura_actors::machine::now());
}

pub(crate) fn list(cx: &mut Context) -> Result<Outcome> {
    let (me, file_store) = (cx.home.identity()?, cx.home.file_store());
    let fleet = cx.call(ReadFleet::new())?;
    let (mut json, mut rows) = (Vec::new(), Vec::new());
    for Shared { file, order, author, .. } in cx.call(ReadFiles::new())? {
        let sealed = file_store.open(file.artifact);
        let for_us = file.recipients.contains(&me.vessel());
        let here = sealed.is_some();
        let name = sealed.and_then(|sealed| unseal(me.keys(), sealed).ok()).map(|(name, _)| name);
        json.push(json!({
            "artifact": file.artifact,
            "name": name,
            "size": file.size,
            "time": order.time.to_string(),
            "entry": order.place.id,
            "cell": author.cell,
            "vessel": author.vessel,
            "recipients": file.recipients,
            "recipient": for_us,
            "here": here,
        }));
        let unnamed = if for_us { "(sealed until fetched)" } else { "(not for this machine)" };
        rows.push([
            file.artifact.short(),
            name.unwrap_or(unnamed.to_owned()),
            words::size(file.size),
            format!("{}@{}", author.name, author.vessel_name),
            words::ago(order.time),
            names(&fleet, &file.recipients).join(", "),
        ]);
    }
    let none = format!("No file is shared. Share one with: {}", cx.command("cell share FILE"));
    cx.out.result(&json!({ "files": json }), || match rows.is_empty() {
        true => vec![none],
        false => table(["ID", "NAME", "SIZE", "FROM", "SHARED", "FOR"], rows),
    });
    Ok(Outcome::Done)
}

pub(crate) fn fetch(cx: &mut Context, id: &str, out: &Path) -> Result<Outcome> {
    ensure!(!out.is_dir(), "{} is a folder; give --out the file to write", out.display());
    let (me, file_store) = (cx.home.identity()?, cx.home.file_store());
    let mut entries = find(cx, id)?;
    if entries.is_empty() {
        cx.client.run(Operation::Sync, Vec::new()).block_on()?;
        entries = find(cx, id)?;
    }
    // Anyone can write an entry that names these bytes, so the first one describes them.
    let Some(Shared { file, author, .. }) = entries.first() else {
        bail!("no shared file's id begins with `{id}`; `creatura cell files` lists them");
    };
    let (artifact, short) = (file.artifact, file.artifact.short());
    let sharer = &author.vessel_name;
    let not_for_us = || {
        let to = words::shell_word(me.name().as_str());
        anyhow!(
            "{short} was not sealed for this machine; on {sharer}, share it again with `--to {to}`"
        )
    };
    if !entries.iter().any(|shared| shared.file.recipients.contains(&me.vessel())) {
        return Err(not_for_us());
    }
    tidy(cx);
    if !file_store.check(artifact)? {
        let done =
            cx.client.run(Operation::Fetch { artifact, size: file.size }, Vec::new()).block_on()?;
        if done.reached.is_empty() {
            let causes = done.missed.iter().map(|(who, why)| format!(" from {who} ({why})"));
            let causes = Vec::from_iter(causes).join(", nor");
            let why = if causes.is_empty() { ", since no other node is in reach" } else { &causes };
            bail!(
                "can't fetch {short}{why}; nothing was written, so try again when the node of {sharer} is up, or share it afresh there"
            );
        }
    }
    let sealed = file_store.open(artifact);
    let sealed = sealed.context("the sealed file was removed as it arrived; run this again")?;
    let unopened = |error| anyhow!("can't open {short}: {error}; ask for it to be shared afresh");
    let (name, mut content) = unseal(me.keys(), sealed).map_err(|error| match error {
        SealError::NotForUs => not_for_us(),
        other => unopened(other),
    })?;
    let size = files::write(&cx.home, out, Readers::User, |file| {
        io::copy(&mut content, file).map_err(|error| match error.kind() {
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => unopened(SealError::Damaged),
            _ => error.into(),
        })
    })?;
    if !files::is_stdio(out) {
        let (amount, path) = (words::size(size), out.display());
        let line = format!("Wrote {amount} to {path}. {sharer} shared it as {name}.");
        let json = json!({ "artifact": artifact, "name": name, "size": size, "out": out.to_string_lossy() });
        cx.out.result(&json, || vec![line]);
    }
    Ok(Outcome::Done)
}

/// The entries of the one file whose id, or whose entry's id, begins so.
fn find(cx: &Context, id: &str) -> Result<Vec<Shared>> {
    let (mut found, id) = (cx.call(ReadFiles::new())?, id.trim().to_lowercase());
    let fits = |whole: String| whole.starts_with(&id);
    found.retain(|it| fits(it.file.artifact.to_string()) || fits(it.order.place.id.to_string()));
    let files = BTreeSet::from_iter(found.iter().map(|shared| shared.file.artifact)).len();
    ensure!(files <= 1, "`{id}` begins {files} ids; give more of it");
    Ok(found)
}

fn names(fleet: &Fleet, ids: &[VesselId]) -> Vec<String> {
    let name = |id: &VesselId| {
        let vessel = fleet.vessels.iter().find(|machine| machine.id == *id);
        vessel.map_or_else(|| id.short(), |machine| machine.name.to_string())
    };
    let mut names = Vec::from_iter(ids.iter().map(name));
    names.sort();
    names
}
