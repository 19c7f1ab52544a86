//! Turning a [`Goal`] into a round of the protocol, and its outcome into [`Answers`].

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_board::Board;
use creatura_board::quorum::{Poll, Quorum, Tally};
use creatura_ledger::fleet::Incarnation;
use creatura_ledger::store::Result;
use creatura_ledger::{VesselId, Witness};
use creatura_mesh::{Enough, Now, Operation, Protocol, SyncId, Synced, Target};

use super::Parts;
use crate::claiming::{Answers, Goal};

/// How long a vessel waits for others to hear what it needs nobody's word on.
const COURTESY_TIME: Duration = Duration::from_millis(300);
/// How many of its peers a node then asks. Gossip reaches the rest.
const COURTESY_PEERS_MAX: usize = 4;

/// What the keeper lends for one step.
pub(super) struct StepContext<'a> {
    pub(super) parts: &'a Parts,
    pub(super) protocol: &'a mut Protocol,
    pub(super) board: &'a mut Board,
    pub(super) now: Now,
}

/// How things stood as a round began.
pub(super) struct RoundStart {
    quorum: Quorum,
    uptime: Duration,
    own: Option<Incarnation>,
}

impl StepContext<'_> {
    pub(super) fn round_start(&self) -> Result<RoundStart> {
        let (quorum, own) = (self.board.quorum()?, self.board.incarnation());
        Ok(RoundStart { quorum, uptime: self.board.uptime(), own })
    }

    /// Starts a round. One with no node asks the whole fleet, since it has no other way to hear
    /// that the witnesses have changed.
    pub(super) fn start(&mut self, goal: Goal) -> Result<(SyncId, RoundStart)> {
        let (me, stays) = (self.parts.me.vessel(), self.parts.mesh.background);
        let round_start = self.round_start()?;
        let (quorum, own) = (round_start.quorum.clone(), self.board.present(me, &[])?);
        let (mut targets, mut patience) = (self.protocol.fleet(), self.parts.witness_time);
        let with_own = move |heard: &[Witness]| [heard, &own].concat();
        let seats = Vec::from_iter(quorum.nodes().into_iter().map(Target::Vessel));
        let enough: Enough = match goal {
            Goal::Majority(also) if self.board.suffices(me, also)? => {
                if stays {
                    let peers = self.protocol.report().in_step.into_iter().take(COURTESY_PEERS_MAX);
                    targets = peers.map(|witness| Target::Vessel(witness.node)).collect();
                }
                patience = patience.min(COURTESY_TIME);
                Box::new(|heard| !heard.is_empty())
            }
            Goal::Majority(_) if !quorum.sets().any(|set| set.is_settled) => {
                Box::new(|heard| !heard.is_empty())
            }
            Goal::Majority(also) => {
                targets.retain(|target| !stays || !matches!(target, Target::Vessel(_)));
                targets.extend(seats.into_iter().chain(also.map(Target::Vessel)));
                Box::new(move |heard| {
                    let present = with_own(heard);
                    quorum.is_met(&present)
                        && also.is_none_or(|id| present.iter().any(|witness| witness.node == id))
                })
            }
            Goal::Sets(sets) => {
                targets.extend(seats);
                Box::new(move |heard| {
                    !sets.is_empty() && sets.iter().all(|set| set.is_met(&with_own(heard)))
                })
            }
            Goal::Without(node) => {
                // What only a witness has confirmed is worth having, even if that is the one to go.
                targets.remove(&Target::Vessel(node));
                targets.extend(seats);
                Box::new(move |heard| {
                    let others = with_own(heard).into_iter().filter(|witness| witness.node != node);
                    quorum.is_met(&Vec::from_iter(others))
                })
            }
        };
        let operation = Operation::Witness { patience };
        let id = self.protocol.start_until(self.board, operation, targets, enough, self.now);
        Ok((id, round_start))
    }

    /// Starts a short round with just `nodes`.
    pub(super) fn start_telling(&mut self, nodes: &[Witness]) -> SyncId {
        let targets = BTreeSet::from_iter(nodes.iter().map(|witness| Target::Vessel(witness.node)));
        let operation = Operation::Witness { patience: COURTESY_TIME };
        self.protocol.start_until(self.board, operation, targets, Box::new(|_| false), self.now)
    }

    pub(super) fn answers(&self, start: RoundStart, synced: &Synced) -> Answers {
        let problems = synced.legs.iter().filter_map(|leg| match (&leg.target, &leg.problem) {
            (Target::Vessel(id), Some(why)) => Some((*id, why.clone())),
            _ => None,
        });
        // A round counts on this store, and asks too few if that has since been found to have gone back.
        let quorum =
            if start.own == self.board.incarnation() { start.quorum } else { Quorum::default() };
        let poll = Poll { quorum, heard: synced.heard(), problems: problems.collect() };
        Answers { poll, began: start.uptime, resident: self.resident() }
    }

    /// What a round with the connected nodes would bring, if all stayed as it is.
    pub(super) fn outlook(&self) -> Result<Answers> {
        let poll = Poll { heard: self.protocol.report().in_step, ..self.board.poll()? };
        Ok(Answers { poll, began: self.board.uptime(), resident: self.resident() })
    }

    /// Whether it is in step with a majority, and with the node that is `also` needed.
    pub(super) fn is_current(&self, also: Option<VesselId>) -> Result<bool> {
        let (me, report) = (self.parts.me.vessel(), self.protocol.report());
        let poll = Poll { heard: report.in_step, ..self.board.poll()? };
        Ok(report.missing == 0 && self.board.tally(me, &poll, also)? == Tally::Majority)
    }

    fn resident(&self) -> Vec<Witness> {
        let own = self.board.incarnation().filter(|_| self.parts.mesh.background);
        let own = own.map(|incarnation| Witness { node: self.parts.me.vessel(), incarnation });
        own.into_iter().chain(self.protocol.report().in_step).collect()
    }
}
