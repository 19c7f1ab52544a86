//! `cell share`, `files` and `fetch`.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use creatura_actors::api::{Fleet, GetStatus, ReadFiles, ReadFleet, hub_name};
use creatura_board::payload::SealedFile;
use creatura_board::{Act, Shared};
use creatura_front::files::{self, Readers};
use creatura_front::output::{note, table};
use creatura_front::{Context, Outcome, words};
use creatura_ledger::files::{FILE_BYTES_MAX, SealError, seal, unseal};
use creatura_ledger::{Blob, Digest, Identity, VesselId};
use creatura_mesh::hello::Machine;
use creatura_mesh::{Operation, Target};
use pollster::FutureExt;
use serde_json::json;

/// Enough for a hundred recipients.
const LABEL_BYTES_MAX: usize = 12 << 10;

pub(crate) fn share(cx: &mut Context, path: &Path, to: &[String]) -> Result<Outcome> {
    let fleet = cx.call(ReadFleet::new())?;
    let status = cx.call(GetStatus::new())?;
    if let Some(revoked) = &status.revoked {
        bail!(words::revoked(revoked));
    }
    // A runner's key is on every machine that has its secret.
    let recipients = recipients(&fleet, to, (!status.runner).then_some(status.vessel))?;
    let ((artifact, size), label) =
        put(cx, path, &recipients).with_context(|| format!("can't share {}", path.display()))?;
    let ids = Vec::from_iter(recipients.iter().map(|machine| machine.id));
    let said =
        cx.client.say(Act::File { artifact, size, recipients: ids.clone(), label }).block_on()?;
    if let Some(denial) = &said.denial {
        bail!(words::denial(denial));
    }

    let mut json = json!({ "artifact": artifact, "entry": said.entry, "size": size, "recipients": ids, "hubs": [] });
    let mut lines = vec![
        format!("Sealed {} for {}.", path.display(), names(&fleet, &ids).join(", ")),
        format!("There, run: creatura cell fetch {}", artifact.short()),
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

fn recipients<'a>(
    fleet: &'a Fleet,
    to: &[String],
    sender: Option<VesselId>,
) -> Result<Vec<&'a Machine>> {
    if to.is_empty() {
        return Ok(fleet.vessels.iter().filter(|it| it.revoked.is_none() && !it.runner).collect());
    }
    let ids = to
        .iter()
        .map(|text| fleet.find(text))
        .chain(sender.map(Ok))
        .collect::<Result<BTreeSet<_>, _>>()?;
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

/// Gives its hash and size, and its name as sealed for the entry.
fn put(
    cx: &Context,
    path: &Path,
    recipients: &[&Machine],
) -> Result<((Digest, u64), Option<Blob>)> {
    let content = files::open(path)?;
    if let Some(file) = path.metadata().ok().filter(|_| !files::is_stdio(path)) {
        ensure!(!file.is_dir(), "it is a folder; pack it into one file first, as with `tar`");
        ensure!(file.len() <= FILE_BYTES_MAX, SealError::TooLarge);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let keys = Vec::from_iter(recipients.iter().map(|machine| machine.seal));
    tidy(cx);
    let mut label = Vec::new();
    seal(&name, io::empty(), &keys, &mut label)?;
    let label = (label.len() <= LABEL_BYTES_MAX).then(|| label.into());
    Ok((cx.home.file_store().put(|out| seal(&name, content, &keys, out))?, label))
}

/// The name inside its seal if the file is here, and otherwise that in its entry.
fn name_of(cx: &Context, me: &Identity, file: &SealedFile) -> Option<String> {
    let whole = cx.home.file_store().open(file.artifact).and_then(|it| unseal(me.keys(), it).ok());
    whole.map(|it| it.0).or_else(|| Some(unseal(me.keys(), &file.label.as_ref()?[..]).ok()?.0))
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
        let for_us = file.recipients.contains(&me.vessel());
        let (here, name) = (file_store.open(file.artifact).is_some(), name_of(cx, &me, &file));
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

pub(crate) fn fetch(cx: &mut Context, id: &str, out: Option<&Path>) -> Result<Outcome> {
    if let Some(folder) = out.filter(|out| out.is_dir()) {
        bail!("{} is a folder; give --out the file to write", folder.display());
    }
    let (me, file_store) = (cx.home.identity()?, cx.home.file_store());
    let mut entries = find(cx, &me, id)?;
    // A name may have been shared again since.
    if entries.first().is_none_or(|shared| !has_id(shared, id)) {
        cx.client.run(Operation::Sync, Vec::new()).block_on()?;
        entries = find(cx, &me, id)?;
    }
    // Anyone can write an entry that names these bytes, so the first one describes them.
    let Some(Shared { file, author, .. }) = entries.first() else {
        bail!(
            "no file for this machine is called `{id}`, and no shared file's id begins with `{id}`; `creatura cell files` lists them"
        );
    };
    let (artifact, short) = (file.artifact, file.artifact.short());
    let sharer = &author.vessel_name;
    let fleet = cx.call(ReadFleet::new())?;
    let is_there = |it: &&Machine| it.revoked.is_none() && !it.runner && it.id != me.vessel();
    let may_have = |it: &&Machine| it.id == author.vessel || file.recipients.contains(&it.id);
    let sources = Vec::from_iter(fleet.vessels.iter().filter(is_there).filter(may_have));
    let source =
        sources.iter().find(|it| it.id == author.vessel).or(sources.first()).map(|it| &it.name);
    let gone = "no other machine that could have it is left in the fleet";
    let not_for_us = || {
        let to = words::shell_word(me.name().as_str());
        let remedy =
            source.map_or(gone.into(), |it| format!("on {it}, share it again with `--to {to}`"));
        anyhow!("{short} was not sealed for this machine; {remedy}")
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
            let remedy = source.map_or(format!("and {gone}"), |it| {
                format!("so try again when the node of {it} is up, or share it afresh there")
            });
            bail!("can't fetch {short}{why}; nothing was written, {remedy}");
        }
    }
    let sealed = file_store.open(artifact);
    let sealed = sealed.context("the sealed file was removed as it arrived; run this again")?;
    let unopened = |error| anyhow!("can't open {short}: {error}; ask for it to be shared afresh");
    let (name, mut content) = unseal(me.keys(), sealed).map_err(|error| match error {
        SealError::NotForUs => not_for_us(),
        other => unopened(other),
    })?;
    let out = &out.map_or_else(|| unused_path(&name), |out| Ok(out.to_owned()))?;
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

/// The sharer chose the `name`, so it may be no path and no hidden file, and may replace nothing.
fn unused_path(name: &str) -> Result<PathBuf> {
    let is_plain = !name.is_empty()
        && !name.starts_with(['.', '-'])
        && !name.contains(|c: char| c == '/' || c.is_control());
    ensure!(is_plain, "it was shared as `{name}`; give --out the file to write");
    let is_free = Path::new(name).symlink_metadata().is_err();
    ensure!(is_free, "{name} is here already; to replace it, or for another name, give --out");
    Ok(name.into())
}

fn has_id(shared: &Shared, start: &str) -> bool {
    let ids = [shared.file.artifact.to_string(), shared.order.place.id.to_string()];
    ids.iter().any(|id| id.starts_with(&start.trim().to_lowercase()))
}

/// The entries of the one file whose id, or whose entry's id, begins with `text`. If that is a name,
/// those of the last file that one machine has shared by it.
fn find(cx: &Context, me: &Identity, text: &str) -> Result<Vec<Shared>> {
    let (by_id, rest): (Vec<_>, _) =
        cx.call(ReadFiles::new())?.into_iter().partition(|it| has_id(it, text));
    let files = BTreeSet::from_iter(by_id.iter().map(|shared| shared.file.artifact)).len();
    let mut named = rest;
    // Eight digits are an id as it is printed, and no name takes their place.
    named.retain(|it| {
        (files == 0 || text.len() < 8) && name_of(cx, me, &it.file).as_deref() == Some(text)
    });
    let Some(last) = named.last() else {
        ensure!(files <= 1, "`{text}` begins {files} ids; give more of it");
        return Ok(by_id);
    };
    let is_one_sharer = named.iter().all(|it| it.author.vessel == last.author.vessel);
    ensure!(
        is_one_sharer,
        "several machines have shared a `{text}`; give its id, from `creatura cell files`"
    );
    Ok(vec![last.clone()])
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
