//! A contract's file and its claim, as `agent run`, `host` and `mcp proxy` all take them.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow, ensure};
use creatura_agent::contract::{BadContract, CONTRACT_BYTES_MAX, Contract};
use creatura_ledger::{Author, LEASE_WATCHED, Standing, WorkKey};

use super::claim::Request;
use super::work::Writer;
use crate::args::{Asking, Claiming};
use crate::output::note;
use crate::scope::Scope;
use crate::{Context, files};

/// Within the limit of a key, by which warnings are looked up.
const SUBJECT_BYTES_MAX: usize = 200;

/// Gives it with the name that agents know it by.
pub(super) fn read(
    file: &Path,
    approved: &[String],
    parse: fn(&str) -> Result<Contract, BadContract>,
) -> Result<(Contract, String)> {
    let (name, text) = (file.display(), files::read_text(file, CONTRACT_BYTES_MAX)?);
    let mut contract = parse(&text).map_err(|it| anyhow!("{name}:{}: {}", it.line, it.cause))?;
    let releases =
        Vec::from_iter(contract.tools().filter(|it| it.is_release).map(|it| it.id.clone()));
    for tool in approved {
        ensure!(
            releases.contains(tool),
            "{name} has no release named {tool}; it has [{}]",
            releases.join(", ")
        );
        contract.approve(tool);
    }
    let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = contract.name.clone().unwrap_or_else(stem);
    Ok((contract, name))
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."))
}

/// The claim that `claiming` asks for, if any, to last as long as this process.
pub(super) fn request(
    cx: &Context,
    claiming: &Claiming,
    contract: &Contract,
    name: &str,
) -> Result<Option<Request>> {
    let Some(key) = claiming.claim.clone() else { return Ok(None) };
    let cell = match claiming.cell.clone().and_then(|it| it.0) {
        Some(cell) => cell,
        None => name.parse().context("the file's name can't name an agent; give --as NAME")?,
    };
    let (session, scope) = (Some(creatura_actors::fresh_session()), Scope::new(claiming.global));
    let writer = Writer { cell, session, scope, process: None };
    let mut holding = claiming.holding.clone();
    holding.lease.get_or_insert(LEASE_WATCHED);
    let goal = Some(contract.task.text.clone());
    let asking = Asking { key, goal, path: Vec::new(), again: claiming.again, holding };
    let mut request = Request::for_key(cx, &writer, asking)?;
    request.call.process = creatura_actors::process(std::process::id());
    Ok(Some(request))
}

/// That of the warnings which agents on this contract share.
pub(super) fn subject(name: &str, own: &Standing) -> Result<WorkKey> {
    let place = own.work.repo.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    let subject = format!("contract:{name}{place}");
    Ok(subject[..subject.floor_char_boundary(SUBJECT_BYTES_MAX)].parse()?)
}

pub(super) fn heed(by: &Author, text: &str) {
    let (name, vessel) = (&by.name, &by.vessel_name);
    note(&format!("Heeding {name} on {vessel}: {text} (--heed 1ms ignores warnings)"));
}
