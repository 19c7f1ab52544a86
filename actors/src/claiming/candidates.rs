//! Who should be the witnesses, and who must answer when the present ones can't.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_board::Board;
use creatura_board::quorum::{WITNESS_COUNTS, WitnessSet};
use creatura_ledger::store::Result;
use creatura_ledger::{VesselId, Witness};
use creatura_mesh::hello::{self, Machine};
use creatura_mesh::is_loopback;

/// A witness that has been missed for this long is replaced.
const ABSENCE_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// How the fleet looks from the owner's vessel, after a round.
pub(super) struct Candidates<'a> {
    pub(super) board: &'a Board,
    pub(super) me: VesselId,
    /// Those that answered, and this vessel.
    pub(super) present: &'a [Witness],
}

impl Candidates<'_> {
    /// The store with which `node` answered.
    pub(super) fn find(&self, node: VesselId) -> Option<Witness> {
        self.present.iter().find(|witness| witness.node == node).copied()
    }

    /// The set that the owner's vessel picks by itself; empty if it can seat nobody. `resident`
    /// run a node, and `missed` are the members of `sitting` that did not answer.
    pub(super) fn pick(
        &self,
        sitting: &[Witness],
        resident: &[Witness],
        missed: &[(Witness, Duration)],
    ) -> Result<Vec<Witness>> {
        let is_gone =
            |it: &Witness| missed.iter().any(|(seat, away)| seat == it && *away >= ABSENCE_MAX);
        let stays = |seat: &Witness| self.find(seat.node).or((!is_gone(seat)).then_some(*seat));
        let mut candidates = Vec::from_iter(sitting.iter().filter_map(stays));
        candidates.sort_by_key(|it| (!self.present.contains(it), it.node != self.me));
        let sits = |node| sitting.iter().any(|witness| witness.node == node);
        candidates.extend(resident.iter().filter(|it| self.present.contains(it) && !sits(it.node)));

        let (hubs, vessels) = (self.board.live_hubs()?, hello::machines(self.board)?);
        if hubs.is_empty() {
            let vessel =
                |it: Witness| Some((it, vessels.iter().find(|vessel| vessel.id == it.node)?));
            let mut machines = Vec::from_iter(candidates.drain(..).filter_map(vessel));
            machines.retain(|(witness, vessel)| {
                is_member(vessel) && (sits(witness.node) || can_be_dialed(vessel))
            });
            let hardware =
                |it: &Machine| it.hello.as_ref().map(|it| it.hardware.clone()).unwrap_or_default();
            if machines.iter().any(|(_, machine)| !hardware(machine).battery) {
                machines.retain(|(_, machine)| !hardware(machine).battery);
            }
            let mut seen = BTreeSet::new();
            machines.retain(|(_, it)| hardware(it).machine.is_none_or(|it| seen.insert(it)));
            candidates.extend(machines.iter().map(|(witness, _)| *witness));
            candidates.extend(self.find(self.me).filter(|_| machines.is_empty()));
        } else {
            candidates.retain(|witness| hubs.iter().any(|hub| hub.vessel == witness.node));
        }
        candidates
            .truncate(WITNESS_COUNTS.into_iter().rfind(|it| *it <= candidates.len()).unwrap_or(0));
        Ok(candidates)
    }

    /// Whether so many of a set's members are revoked or wiped that it can never answer again.
    pub(super) fn is_lost(&self, set: &WitnessSet) -> Result<bool> {
        let mut revoked = Vec::new();
        for &Witness { node, .. } in &set.members {
            revoked.extend(self.board.revoked(node)?.map(|_| node));
        }
        Ok(set.is_lost(|it| it.is_replaced(self.present) || revoked.contains(&it.node)))
    }

    /// Whether the fleet has runners, which can't be dialed.
    pub(super) fn has_runners(&self) -> Result<bool> {
        Ok(self.board.vessels()?.iter().any(|vessel| vessel.runner && vessel.revoked.is_none()))
    }

    /// With no majority of the `old` sets, every claim is still on its writer's disk. This gives
    /// the vessels, `but` one, that may hold a claim which nobody else has heard of.
    pub(super) fn missing(
        &self,
        old: &[WitnessSet],
        but: Option<VesselId>,
    ) -> Result<Vec<VesselId>> {
        let mut vessels = self.board.vessels()?;
        // Until a revocation is finished, the owner has not agreed to go on without that one.
        let banned = self.board.half_revoked()?;
        vessels
            .retain(|it| (it.revoked.is_none() || banned.contains(&it.id)) && Some(it.id) != but);
        let (mut missing, mut serves_runners) = (Vec::new(), true);
        for set in old {
            let has_hub =
                set.members.iter().any(|it| vessels.iter().all(|vessel| vessel.id != it.node));
            serves_runners &= has_hub && !self.is_lost(set)?;
        }
        for vessel in &vessels {
            let has_answered = match self.find(vessel.id) {
                _ if vessel.runner => old.is_empty() || !serves_runners,
                // Nobody else relies on the original of a fleet's only machine.
                Some(witness) => vessels.len() == 1 || !self.board.is_usurper(witness)?,
                None => self.board.has_answered_roll(vessel.id)?,
            };
            missing.extend((!has_answered).then_some(vessel.id));
        }
        Ok(missing)
    }
}

fn is_member(vessel: &Machine) -> bool {
    vessel.revoked.is_none() && !vessel.runner
}

fn can_be_dialed(vessel: &Machine) -> bool {
    vessel.hello.iter().flat_map(|hello| &hello.addresses).any(|it| !is_loopback(it))
}

#[cfg(test)]
mod tests;
