//! The other machines that may ask this crew, and say yes for it.

use std::collections::BTreeSet;

use creatura_actors::Result;
use creatura_actors::api::ReadFleet;
use creatura_ledger::VesselId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Storage;
use crate::entries::call;

const FILE: &str = "allowed";
/// An entry names them all.
const ALLOWED_MAX: usize = 100;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(super) enum AllowOrder {
    Allow { vessels: Vec<String> },
    Deny { vessels: Vec<String> },
}

impl Storage {
    /// By id, so that no later machine gains by taking a name.
    pub(crate) fn allowed(&self) -> Result<BTreeSet<VesselId>> {
        self.load(FILE)
    }

    pub(super) fn allow(&self, order: AllowOrder) -> Result<Value> {
        let (fleet, me) = (call(&self.home, ReadFleet::new())?, self.home.identity()?.vessel());
        let (AllowOrder::Allow { vessels } | AllowOrder::Deny { vessels }) = &order;
        let all = self.change(FILE, |all: &mut BTreeSet<VesselId>| {
            for name in vessels {
                let id = fleet.find(name)?;
                let machine = fleet.vessels.iter().find(|machine| machine.id == id);
                match order {
                    AllowOrder::Deny { .. } if id == me => {
                        bail!("{name} is this machine, which may always ask")
                    }
                    AllowOrder::Deny { .. } => _ = all.remove(&id),
                    _ if machine.is_none_or(|it| it.revoked.is_some()) => {
                        bail!("{name} is a hub, or is revoked")
                    }
                    _ => all.extend((id != me).then_some(id)),
                }
            }
            all.retain(|id| fleet.vessels.iter().any(|it| it.id == *id && it.revoked.is_none()));
            match all.len() <= ALLOWED_MAX {
                true => Ok(all.clone()),
                false => bail!("up to {ALLOWED_MAX} machines can be allowed; deny some"),
            }
        })?;
        let machines = fleet.vessels.iter().filter(|machine| all.contains(&machine.id));
        let rows = machines.map(|machine| json!({ "name": machine.name, "vessel": machine.id }));
        Ok(json!({ "allowed": Vec::from_iter(rows) }))
    }
}
