//! The witness sets that this ledger holds, and the tally of a round.

use std::time::Duration;

use creatura_ledger::fleet::Incarnation;
use creatura_ledger::store::Result;
use creatura_ledger::{ArticleId, Identity, OwnerKey, Timestamp, VesselId, Witness, codec};

use crate::index::tables::{self, Table};
use crate::payload::articles::{WITNESSES, json};
use crate::{Absence, Attendance, Board, Poll, Quorum, Roll, Tally, WITNESS_COUNTS, WitnessSet};

impl Board {
    /// The witness sets in force.
    pub fn quorum(&self) -> Result<Quorum> {
        let read_id = |key: &[u8]| tables::id_in(key).map(ArticleId);
        let mut sets = self.tables.pairs::<_, WitnessSet>(&Table::Witnesses.key(), read_id)?;
        sets.sort_by_key(|(id, set)| (set.number, *id));
        Ok(Quorum(sets))
    }

    /// Who counts for the vessel `me`: itself and those that it `heard`, unless they are revoked.
    pub fn present(&self, me: VesselId, heard: &[Witness]) -> Result<Vec<Witness>> {
        let own = self.incarnation().map(|incarnation| Witness { node: me, incarnation });
        let mut present = Vec::new();
        for witness in heard.iter().copied().filter(|witness| witness.node != me).chain(own) {
            present.extend(self.revoked(witness.node)?.is_none().then_some(witness));
        }
        Ok(present)
    }

    /// What `poll` proves to the vessel `me`, which may have needed one node `also`. No claim is
    /// confirmed and no lease renewed by any other rule.
    pub fn tally(&self, me: VesselId, poll: &Poll, also: Option<VesselId>) -> Result<Tally> {
        if poll.quorum != self.quorum()? {
            return Ok(Tally::Changed);
        }
        let present = self.present(me, &poll.heard)?;
        let has_also = also.is_none_or(|node| present.iter().any(|witness| witness.node == node));
        Ok(if has_also && poll.quorum.is_met(&present) { Tally::Majority } else { Tally::Short })
    }

    /// A poll that nobody has answered yet.
    pub fn poll(&self) -> Result<Poll> {
        Ok(Poll { quorum: self.quorum()?, ..Poll::default() })
    }

    /// Whether the vessel `me` is a majority by itself.
    pub fn suffices(&self, me: VesselId, also: Option<VesselId>) -> Result<bool> {
        Ok(self.tally(me, &self.poll()?, also)? == Tally::Majority)
    }

    /// How each of `nodes` stood in `poll`, as a witness for the vessel `me`.
    pub fn attendance(
        &self,
        me: VesselId,
        poll: &Poll,
        nodes: impl IntoIterator<Item = VesselId>,
    ) -> Result<Vec<Attendance>> {
        let present = self.present(me, &poll.heard)?;
        let seats = Vec::from_iter(poll.quorum.sets().flat_map(|set| &set.members));
        let attend = |node: VesselId| {
            let problem = poll.problems.iter().find(|(it, _)| *it == node);
            let absence = match present.iter().find(|witness| witness.node == node) {
                _ if self.revoked(node)?.is_some() => Some(Absence::Revoked),
                None => Some(Absence::Silent(problem.map_or("no answer", |it| &it.1).to_owned())),
                Some(it) if seats.contains(&it) || seats.iter().all(|it| it.node != node) => None,
                Some(witness) if witness.incarnation.is_copy => Some(Absence::Copied),
                Some(_) => Some(Absence::Wiped),
            };
            Ok(Attendance { node, name: self.vessel_name(node)?, absence })
        };
        nodes.into_iter().map(attend).collect()
    }

    /// How many witness sets it has ever held.
    pub fn set_count(&self) -> usize {
        let count = |table: Table| self.tables.rows(table.key().all()).count();
        count(Table::Witnesses) + count(Table::Retired)
    }

    /// Makes the founder of a new fleet its only witness.
    pub fn found_witnesses(&mut self, owner: &OwnerKey, me: VesselId) -> Result<()> {
        self.write_first_set(owner, self.present(me, &[])?)
    }

    /// Gives a fleet from before witness sets its first, if `me` is its owner: its hubs, or else
    /// its oldest vessel. Every copy of the owner's key picks the same, so none makes a rival set.
    pub fn adopt_witnesses(&mut self, me: &Identity) -> Result<()> {
        let owner = me.owner_key().filter(|_| self.incarnation() == Some(Incarnation::MIGRATED));
        let Some(owner) = owner else { return Ok(()) };
        if self.quorum()?.sets().next().is_some() {
            return Ok(());
        }
        let mut nodes = Vec::from_iter(self.live_hubs()?.into_iter().map(|contact| contact.vessel));
        if nodes.is_empty() {
            let vessels = self.vessels()?.into_iter().filter(|vessel| vessel.revoked.is_none());
            nodes.extend(vessels.min_by_key(|it| (it.runner, it.joined, it.id)).map(|it| it.id));
        }
        let Some(count) = WITNESS_COUNTS.into_iter().rfind(|it| *it <= nodes.len()) else {
            return Ok(());
        };
        let seat = |node| Witness { node, incarnation: Incarnation::MIGRATED };
        self.write_first_set(owner, nodes.into_iter().take(count).map(seat).collect())
    }

    pub(crate) fn write_first_set(&mut self, owner: &OwnerKey, seats: Vec<Witness>) -> Result<()> {
        let set = WitnessSet { number: 1, members: seats, is_settled: true, ..Default::default() };
        self.write_set(owner, set)
    }

    /// Puts a set in force beside the present ones, and gives it.
    pub fn propose_witnesses(
        &mut self,
        owner: &OwnerKey,
        mut members: Vec<Witness>,
        is_chosen: bool,
        calls_roll: bool,
    ) -> Result<WitnessSet> {
        members.sort();
        let quorum = self.quorum()?;
        let last = quorum.sets().next_back();
        let proposed = last.filter(|set| !set.is_settled && set.calls_roll >= calls_roll);
        let is_same = |set: &&WitnessSet| set.members == members && set.is_chosen == is_chosen;
        if let Some(proposed) = proposed.filter(is_same) {
            return Ok(proposed.clone());
        }
        let number = last.map_or(1, |set| set.number.saturating_add(1));
        let set = WitnessSet { number, members, is_chosen, calls_roll, ..Default::default() };
        self.write_set(owner, set.clone()).map(|()| set)
    }

    /// Leaves `proposed` as the only set in force.
    pub fn settle_witnesses(&mut self, owner: &OwnerKey, proposed: WitnessSet) -> Result<()> {
        let retires = self.quorum()?.0.into_iter().map(|(id, _)| id).collect();
        let set = WitnessSet { is_settled: true, calls_roll: false, retires, ..proposed };
        self.write_set(owner, set)
    }

    fn write_set(&mut self, owner: &OwnerKey, set: WitnessSet) -> Result<()> {
        self.decree(owner, WITNESSES, codec::encode(&set))
    }

    /// Whether `witness` is a copy of a store that sits, which may still be confirming claims.
    pub fn is_usurper(&self, witness: Witness) -> Result<bool> {
        let quorum = self.quorum()?;
        let mut seats = quorum.sets().filter(|set| set.is_settled).flat_map(|set| &set.members);
        Ok(witness.incarnation.is_copy && seats.any(|seat| seat.is_replaced(&[witness])))
    }

    /// Whether `vessel` has answered the roll that the newest set calls.
    pub fn has_answered_roll(&self, vessel: VesselId) -> Result<bool> {
        let Some((set, _)) = self.quorum()?.0.pop() else { return Ok(false) };
        self.tables.has(&Table::Roll.at(&set.0).and(&vessel.0))
    }

    /// The proposed set whose roll `me` has yet to answer.
    pub fn roll_call(&self, me: &Identity) -> Result<Option<WitnessSet>> {
        let called = self.quorum()?.0.pop().filter(|(_, set)| set.calls_roll && !me.is_runner());
        let (Some((_, set)), [own]) = (called, &self.present(me.vessel(), &[])?[..]) else {
            return Ok(None);
        };
        Ok((!self.has_answered_roll(own.node)? && !self.is_usurper(*own)?).then_some(set))
    }

    /// Says that `me` has given all that it holds to a majority of the set that calls the roll,
    /// if `poll` did that. So machines that are never up together can replace a lost witness.
    pub fn answer_roll(&mut self, me: &Identity, poll: &Poll, now: Timestamp) -> Result<()> {
        let (Some(set), Some((id, _))) = (self.roll_call(me)?, poll.quorum.0.last()) else {
            return Ok(());
        };
        if poll.quorum != self.quorum()? || !set.is_met(&self.present(me.vessel(), &poll.heard)?) {
            return Ok(());
        }
        let (cell, payload) = (me.node_cell(), json(&Roll { set: *id }));
        self.append(&cell, now, "roll", payload).map(drop)
    }

    /// Notes which witnesses are not among `present`, and gives how long each has been missed. That
    /// time begins anew when its node comes back with another store.
    pub fn note_absences(
        &mut self,
        present: &[Witness],
        now: Timestamp,
    ) -> Result<Vec<(Witness, Duration)>> {
        let quorum = self.quorum()?;
        let seats = quorum.sets().flat_map(|set| set.members.iter().copied());
        let known: Vec<(Witness, Option<Witness>, Timestamp)> =
            self.tables.get(&Table::Missed.key())?.unwrap_or_default();
        let note = |seat: Witness| {
            let instead = present.iter().find(|it| it.node == seat.node).copied();
            let before = known.iter().find(|it| (it.0, it.1) == (seat, instead));
            (seat, instead, before.map_or(now, |it| it.2.min(now)))
        };
        let missed = Vec::from_iter(seats.filter(|it| !present.contains(it)).map(note));
        if missed != known {
            self.transact(now, |board| {
                board.tables.put(Table::Missed.key(), &missed);
                Ok(())
            })?;
        }
        Ok(missed.into_iter().map(|(seat, _, since)| (seat, now.since(since))).collect())
    }
}
