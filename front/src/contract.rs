//! A contract's file and its claim, as `agent run`, `host` and `mcp proxy` all take them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use creatura_actors::api::Wanted;
use creatura_actors::client::{ClaimRequest, HeldClaim, Signals};
use creatura_actors::creatura::{Asking, Releases, SharedWarnings};
use creatura_actors::machine;
use creatura_agent::contract::{CONTRACT_BYTES_MAX, Contract, Runner};
use creatura_ledger::Name;

use crate::context::{Context, Outcome};
use crate::output::note;
use crate::{claiming, files};

/// The claim under which a contract is to be worked.
pub struct Claiming {
    /// Its goal is the contract's.
    pub request: ClaimRequest,
    /// The agent that writes, unless that is the contract's name.
    pub cell: Option<Name>,
}

/// What the person says of a contract, besides its file.
#[derive(Clone, Default)]
pub struct Terms {
    /// The releases that may run.
    pub approved: Vec<String>,
    /// Those that may even if their last run was cut off.
    pub redone: Vec<String>,
    /// Its parameters.
    pub values: Vec<(String, String)>,
}

/// Reads one, and gives it with the name that agents know it by.
pub fn read(file: &Path, runner: Runner, terms: &Terms) -> Result<(Contract, String)> {
    let (name, text) = (file.display(), files::read_text(file, CONTRACT_BYTES_MAX)?);
    let contract = Contract::read(&text, runner, &terms.values);
    let mut contract = contract.map_err(|it| anyhow!("{name}:{}: {}", it.line, it.cause))?;
    let releases = contract.tools().filter(|tool| tool.is_release);
    let listed = Vec::from_iter(releases.map(|tool| tool.id.as_str())).join(", ");
    for tool in terms.approved.iter().chain(&terms.redone) {
        ensure!(
            contract.approve(tool),
            "{name} has no tool named {tool}; its releases are [{listed}]"
        );
    }
    let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = contract.name.clone().unwrap_or_else(stem);
    Ok((contract, name))
}

/// Those of the contract in `file`, which runs with the same values share.
pub fn releases(
    (file, contract): (&Path, &Contract),
    terms: &Terms,
    held: Option<HeldClaim>,
    asking: Asking,
) -> Result<Releases> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir);
    let folder = folder.context("there is no home folder; set HOME")?.join("creatura/releases");
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    let work = format!("{} {}", file.display(), serde_json::json!(contract.variables()));
    let mut releases = Releases::new(folder, work, asking);
    (releases.held, releases.redo) = (held, terms.redone.clone());
    Ok(releases)
}

/// Where a contract's commands run.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|path| *path != Path::new("")).unwrap_or(Path::new("."))
}

/// Claims for as long as this process lasts, or prints the refusal. With `signals`, the process
/// guards the contract's commands too.
pub fn hold(
    cx: &mut Context,
    Claiming { request, cell }: Claiming,
    (contract, name): (&Contract, &str),
    signals: Option<&mut Signals>,
) -> Result<Result<HeldClaim, Outcome>> {
    let cell = cell
        .map_or_else(|| name.parse(), Ok)
        .context("the file's name can't name an agent; give --as NAME")?;
    cx.client = cx.client.speaking_as(cell, Some(machine::fresh_session())).in_this_process();
    let mut request = request.kept(signals.is_some());
    if let Wanted::Key(bid) = &mut request.wanted {
        bid.goal = Some(contract.task.text.clone());
    }
    let grant = claiming::ask(cx, &request, signals)?.inspect(claiming::note_grant);
    Ok(grant.map(|grant| cx.client.hold(grant, None, request.agent)))
}

/// The warnings about the contract of this `name`. Each that is heeded is said.
pub fn warnings(held: &HeldClaim, name: &str, age_max: Duration) -> SharedWarnings {
    SharedWarnings::new(held.clone(), name, age_max, |by, text| {
        let who = format!("{} on {}", by.name, by.vessel_name);
        note(&format!("Heeding {who}: {text} (--heed 1ms ignores warnings)"));
    })
}
