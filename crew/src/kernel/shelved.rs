//! A call of a service's tool. Its report is believed only as far as the service's contract shows.

use std::collections::btree_map::Entry;
use std::path::Path;
use std::time::{Duration, Instant};

use creatura_actors::creatura::Releases;
use creatura_actors::{Error, Result};
use creatura_agent::contract::{Admission, Contract, Hosted, Overseer, Permit, Workplace};
use creatura_agent::{Halt, Verdict};
use serde_json::{Map, Value};

use super::asks::AskRecord;
use super::{KernelState, lock};
use crate::servers::Outcome;
use crate::storage::services::{Shelved, read_contract};
use crate::text::clip;
use crate::wire::Effect;

/// How long the effect of a call that has no answer is looked for.
const AFTERMATH: Duration = Duration::from_secs(10);
const AFTERMATH_POLL: Duration = Duration::from_millis(300);

impl KernelState {
    pub(super) fn use_shelved(
        &self,
        job: &AskRecord,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<Effect> {
        let shelved = self.storage.shelved()?.remove(tool);
        let shelved = shelved.ok_or_else(|| err!("no service on the shelf has {tool}"))?;
        let Shelved { server, contract: path, .. } = &shelved;
        let (secrets, mut layers) = (self.storage.key_variables()?, lock(&job.layers));
        let contract = path.as_deref().map(read_contract).transpose()?;
        let mut layer =
            match (layers.entry(server.name.clone()), path.as_ref().zip(contract.clone())) {
                (_, None) => None,
                (Entry::Occupied(layer), _) => Some(layer.into_mut()),
                (Entry::Vacant(room), Some((path, contract))) => {
                    Some(room.insert(mount(path, contract, &secrets)?))
                }
            };

        // Nobody is asked about a call that would be refused, and the facts may change while they are.
        layer
            .iter_mut()
            .try_for_each(|layer| layer.offer(Vec::new()).map(drop))
            .map_err(Error::other)?;
        let is_release = contract.as_ref().is_some_and(|it| it.is_release(tool));
        let releases = Releases::new(
            self.storage.folder("releases")?,
            server.name.clone(),
            Box::new(|_, _| None),
        );
        let mut was_cut_off = false;
        if !shelved.is_trusted || is_release {
            if let Some(layer) = &mut layer {
                admit(layer, tool)?.into_iter().for_each(|permit| layer.withdraw(permit));
            }
            was_cut_off = is_release && releases.was_cut_off(tool)?;
            let doubt = if was_cut_off {
                "; its last call was cut off, and may have done part of its work"
            } else {
                ""
            };
            let change = change(&shelved, contract.as_ref()) + doubt;
            self.consent_to(job, tool, &arguments.clone().into(), change)?;
            if self.storage.shelved()?.get(tool).is_none_or(|now| now.server != *server) {
                bail!("{} has changed meanwhile, so nothing was done", server.name);
            }
        }
        let link = self.storage.servers.link(server, &secrets)?;
        if job.halt.is_pulled() {
            bail!("it was stopped");
        }
        let permit = layer.as_mut().map(|layer| admit(layer, tool)).transpose()?.flatten();
        if is_release {
            was_cut_off.then(|| releases.forget(tool)).transpose()?;
            releases.begin(tool).map_err(Error::other)?;
        }
        let effect = match (link.call(tool, arguments, &job.halt), layer.zip(permit)) {
            (outcome, Some((layer, permit))) => {
                judge(layer, permit, outcome).unwrap_or_else(|why| Effect::unknown(tool, &why))
            }
            (Outcome::Done(said), None) => Effect::unchecked(tool, &said),
            (Outcome::Failed(why), None) => return Err(Error::other(why)),
            (Outcome::Unknown(why), None) => Effect::unknown(tool, &why),
        };
        if effect.verdict.is_some() {
            releases.end(tool);
        }
        Ok(effect)
    }
}

/// Its releases are put to the person here, and so pass its own gate.
fn mount(path: &Path, mut contract: Contract, secrets: &[String]) -> Result<Hosted> {
    for tool in Vec::from_iter(contract.tools().map(|tool| tool.id.clone())) {
        contract.approve(&tool);
    }
    // A call that was cancelled is still judged, so the probes are never halted.
    let place =
        Workplace::new(contract, path.parent().unwrap_or(path), secrets.to_vec(), Halt::default());
    place.and_then(Hosted::new).map(Hosted::without_rounds).map_err(Error::other)
}

fn admit(layer: &mut Hosted, tool: &str) -> Result<Option<Permit>> {
    match layer.admit(tool).map_err(Error::other)? {
        Admission::Judged(permit) => Ok(Some(permit)),
        Admission::Unjudged => Ok(None),
        Admission::Refused(why) => bail!("it was not run, since {why}"),
    }
}

fn judge(layer: &mut Hosted, permit: Permit, outcome: Outcome) -> Result<Effect> {
    let start = Instant::now();
    while let Outcome::Unknown(why) = &outcome
        && !layer.has_landed(&permit).map_err(Error::other)?
    {
        if start.elapsed() >= AFTERMATH {
            bail!("{why}, and no effect shows yet");
        }
        std::thread::sleep(AFTERMATH_POLL);
    }
    let is_ok = matches!(outcome, Outcome::Done(_));
    let (Outcome::Done(said) | Outcome::Failed(said) | Outcome::Unknown(said)) = outcome;
    let act = layer.judge(permit, is_ok, &said).map_err(Error::other)?;
    let result = if is_ok && act.verdict == Verdict::Landed { &said } else { "" };
    Ok(Effect { verdict: Some(act.verdict), told: format!("{} {act}. {result}", act.tool.id) })
}

fn change(Shelved { function, server, .. }: &Shelved, contract: Option<&Contract>) -> String {
    let judged = contract.and_then(|it| it.tools().find(|tool| tool.id == function.name));
    let effect = match judged {
        Some(tool) if tool.is_release => {
            format!("it is hard to undo, and is to bring about {}", tool.grants.join(", "))
        }
        Some(tool) => format!("it is to bring about {}", tool.grants.join(", ")),
        None => "nothing checks its effect".to_owned(),
    };
    let about = Some(clip(&function.about, 300)).filter(|about| !about.is_empty());
    let about = about.map(|about| format!(", described there as {about:?}")).unwrap_or_default();
    format!("runs a tool of {}{about}; {effect}", server.name)
}
