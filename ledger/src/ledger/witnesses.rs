//! The witness sets that this ledger holds, its own incarnation, and the tally of a round.

use std::time::Duration;

use crate::store::StoreError;
use crate::tables::{self, Table};
use crate::trust::charter::Content;
use crate::work::offers::json;
use crate::{
    Absence, Article, ArticleId, Attendance, CellId, Identity, Incarnation, Ledger, OwnerKey, Poll,
    Quorum, Roll, Tally, Timestamp, VesselId, Witness, WitnessSet,
};

impl Ledger {
    /// Gives a new store its incarnation, and a new one to a store whose files were copied. Until
    /// this has succeeded once, such a store is no witness. `chance` must be random.
    pub fn incarnate(&mut self, chance: u64) -> Result<(), StoreError> {
        if self.incarnation.is_some() || self.format < super::FORMAT {
            return Ok(());
        }
        self.reincarnate(chance, self.tables.has(&Table::Incarnation.key())?)
    }

    /// Takes a new incarnation, since a peer has proved that this store once held more.
    pub fn admit_rollback(&mut self, chance: u64) -> Result<(), StoreError> {
        self.reincarnate(chance, true)
    }

    fn reincarnate(&mut self, chance: u64, is_copy: bool) -> Result<(), StoreError> {
        let incarnation = Incarnation { number: chance.max(1), is_copy };
        self.incarnation = None;
        self.transact(Timestamp::default(), |ledger| {
            ledger.stage_incarnation(incarnation);
            // These are the original's to look after.
            let local = [Table::Watches, Table::Asked, Table::Terms];
            local.into_iter().try_for_each(|table| ledger.tables.clear(&table.key()))
        })?;
        self.incarnation = Some(incarnation);
        Ok(())
    }

    pub(super) fn stage_incarnation(&mut self, incarnation: Incarnation) {
        self.tables.put(Table::Incarnation.key(), &(incarnation, self.tables.site()));
    }

    pub(super) fn stored_incarnation(&self) -> Result<Option<Incarnation>, StoreError> {
        let stored = self.tables.get::<(Incarnation, u64)>(&Table::Incarnation.key())?;
        Ok(stored.filter(|(_, site)| *site == self.tables.site()).map(|(it, _)| it))
    }

    /// See [`Ledger::incarnate`].
    pub fn incarnation(&self) -> Option<Incarnation> {
        self.incarnation
    }

    /// The witness sets in force.
    pub fn quorum(&self) -> Result<Quorum, StoreError> {
        let mut sets: Vec<(ArticleId, WitnessSet)> = Vec::new();
        for row in self.tables.rows(Table::Witnesses.key().all()) {
            let (key, set) = row?;
            sets.push((ArticleId(tables::id_in(&key)?), tables::value(&set)?));
        }
        sets.sort_by_key(|(id, set)| (set.number, *id));
        Ok(Quorum(sets))
    }

    /// Who counts for the vessel `me`: itself and those that it `heard`, unless they are revoked.
    pub fn present(&self, me: VesselId, heard: &[Witness]) -> Result<Vec<Witness>, StoreError> {
        let own = self.incarnation.map(|incarnation| Witness { node: me, incarnation });
        let mut present = Vec::new();
        for witness in heard.iter().copied().filter(|it| it.node != me).chain(own) {
            present.extend(self.revoked(witness.node)?.is_none().then_some(witness));
        }
        Ok(present)
    }

    /// What `poll` proves to the vessel `me`, which may have needed one node `also`. No claim is
    /// confirmed and no lease renewed by any other rule.
    pub fn tally(
        &self,
        me: VesselId,
        poll: &Poll,
        also: Option<VesselId>,
    ) -> Result<Tally, StoreError> {
        if poll.quorum != self.quorum()? {
            return Ok(Tally::Changed);
        }
        let present = self.present(me, &poll.heard)?;
        let has_also = also.is_none_or(|node| present.iter().any(|it| it.node == node));
        Ok(if has_also && poll.quorum.is_met(&present) { Tally::Majority } else { Tally::Short })
    }

    /// A poll that nobody has answered yet.
    pub fn poll(&self) -> Result<Poll, StoreError> {
        Ok(Poll { quorum: self.quorum()?, ..Poll::default() })
    }

    /// Whether the vessel `me` is a majority by itself.
    pub fn suffices(&self, me: VesselId, also: Option<VesselId>) -> Result<bool, StoreError> {
        Ok(self.tally(me, &self.poll()?, also)? == Tally::Majority)
    }

    /// How each of `nodes` stood in `poll`, as a witness for the vessel `me`.
    pub fn attendance(
        &self,
        me: VesselId,
        poll: &Poll,
        nodes: impl IntoIterator<Item = VesselId>,
    ) -> Result<Vec<Attendance>, StoreError> {
        let present = self.present(me, &poll.heard)?;
        let seats = Vec::from_iter(poll.quorum.sets().flat_map(|set| &set.members));
        let attend = |node: VesselId| {
            let problem = poll.problems.iter().find(|(it, _)| *it == node);
            let absence = match present.iter().find(|it| it.node == node) {
                _ if self.revoked(node)?.is_some() => Some(Absence::Revoked),
                None => Some(Absence::Silent(problem.map_or("no answer", |it| &it.1).to_owned())),
                Some(it) if seats.contains(&it) || seats.iter().all(|it| it.node != node) => None,
                Some(it) if it.incarnation.is_copy => Some(Absence::Copied),
                Some(_) => Some(Absence::Wiped),
            };
            Ok(Attendance { node, name: self.vessel_name(node)?, absence })
        };
        nodes.into_iter().map(attend).collect()
    }

    /// Makes the founder of a new fleet its only witness.
    pub fn found_witnesses(&mut self, owner: &OwnerKey, me: VesselId) -> Result<(), StoreError> {
        self.write_first_set(owner, self.present(me, &[])?)
    }

    pub(crate) fn write_first_set(
        &mut self,
        owner: &OwnerKey,
        members: Vec<Witness>,
    ) -> Result<(), StoreError> {
        let (is_chosen, calls_roll, retires) = Default::default();
        self.write_set(
            owner,
            WitnessSet { number: 1, members, is_chosen, is_settled: true, calls_roll, retires },
        )
    }

    /// Puts a set in force beside the present ones, and gives it.
    pub fn propose_witnesses(
        &mut self,
        owner: &OwnerKey,
        mut members: Vec<Witness>,
        is_chosen: bool,
        calls_roll: bool,
    ) -> Result<WitnessSet, StoreError> {
        members.sort();
        let quorum = self.quorum()?;
        let last = quorum.sets().next_back();
        let is_it = |it: &&WitnessSet| {
            !it.is_settled
                && it.members == members
                && it.is_chosen == is_chosen
                && it.calls_roll >= calls_roll
        };
        if let Some(proposed) = last.filter(is_it) {
            return Ok(proposed.clone());
        }
        let number = last.map_or(1, |it| it.number.saturating_add(1));
        let set = WitnessSet {
            number,
            members,
            is_chosen,
            is_settled: false,
            calls_roll,
            retires: Vec::new(),
        };
        self.write_set(owner, set.clone()).map(|()| set)
    }

    /// Leaves `proposed` as the only set in force.
    pub fn settle_witnesses(
        &mut self,
        owner: &OwnerKey,
        proposed: WitnessSet,
    ) -> Result<(), StoreError> {
        let retires = self.quorum()?.0.into_iter().map(|(id, _)| id).collect();
        self.write_set(
            owner,
            WitnessSet { is_settled: true, calls_roll: false, retires, ..proposed },
        )
    }

    fn write_set(&mut self, owner: &OwnerKey, set: WitnessSet) -> Result<(), StoreError> {
        let article = Article::new(owner, Content::Witnesses(set));
        self.transact(Timestamp::default(), |ledger| ledger.insert_article(&article).map(drop))
    }

    pub(super) fn note_witnesses(
        &mut self,
        id: ArticleId,
        set: &WitnessSet,
    ) -> Result<(), StoreError> {
        if !self.tables.has(&Table::Retired.at(&id.0))? {
            self.tables.put(Table::Witnesses.at(&id.0), set);
        }
        for old in &set.retires {
            self.tables.put(Table::Retired.at(&old.0), &());
            self.tables.remove(Table::Witnesses.at(&old.0))?;
        }
        Ok(())
    }

    /// Whether `it` is a copy of a store that sits, which may still be confirming claims.
    pub fn is_usurper(&self, it: Witness) -> Result<bool, StoreError> {
        let is_its_seat = |seat: &Witness| seat.node == it.node && *seat != it;
        let quorum = self.quorum()?;
        let mut seats = quorum.sets().filter(|set| set.is_settled).flat_map(|set| &set.members);
        Ok(it.incarnation.is_copy && seats.any(is_its_seat))
    }

    /// Whether `vessel` has answered the roll that the newest set calls.
    pub fn has_answered_roll(&self, vessel: VesselId) -> Result<bool, StoreError> {
        let Some((set, _)) = self.quorum()?.0.pop() else { return Ok(false) };
        self.tables.has(&Table::Roll.at(&set.0).and(&vessel.0))
    }

    /// The proposed set whose roll `me` has yet to answer.
    pub fn roll_call(&self, me: &Identity) -> Result<Option<WitnessSet>, StoreError> {
        let called = self.quorum()?.0.pop().filter(|(_, set)| set.calls_roll && !me.is_runner());
        let (Some((_, set)), [own]) = (called, &self.present(me.vessel(), &[])?[..]) else {
            return Ok(None);
        };
        Ok((!self.has_answered_roll(own.node)? && !self.is_usurper(*own)?).then_some(set))
    }

    /// Says that `me` has given all that it holds to a majority of the set that calls the roll,
    /// if `poll` did that. So machines that are never up together can replace a lost witness.
    pub fn answer_roll(
        &mut self,
        me: &Identity,
        poll: &Poll,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let (Some(set), Some((id, _))) = (self.roll_call(me)?, poll.quorum.0.last()) else {
            return Ok(());
        };
        if poll.quorum != self.quorum()? || !set.is_met(&self.present(me.vessel(), &poll.heard)?) {
            return Ok(());
        }
        let (cell, payload) = (me.node_cell(), json(&Roll { set: *id }));
        self.transact(now, |ledger| ledger.append(&cell, now, "roll", payload).map(drop))
    }

    pub(super) fn note_roll(&mut self, cell: CellId, roll: &Roll) -> Result<(), StoreError> {
        let key = Table::Roll.at(&roll.set.0).and(&self.author(cell)?.vessel.0);
        self.tables.put(key, &());
        Ok(())
    }

    /// Notes which witnesses are not among `present`, and gives how long each has been missed. That
    /// time begins anew when its node comes back with another store.
    pub fn note_absences(
        &mut self,
        present: &[Witness],
        now: Timestamp,
    ) -> Result<Vec<(Witness, Duration)>, StoreError> {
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
            self.transact(now, |ledger| {
                ledger.tables.put(Table::Missed.key(), &missed);
                Ok(())
            })?;
        }
        Ok(missed.into_iter().map(|(seat, _, since)| (seat, now.since(since))).collect())
    }
}
