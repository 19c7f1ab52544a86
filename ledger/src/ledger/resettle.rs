//! Carrying out a revocation, in steps of a bounded size.
//!
//! A revocation names tips, and *reaches* them and all that they lead back to by hash. Each entry
//! of a revoked vessel belongs in one of three tables:
//!
//! | reached by | table | in the ledger | relayed |
//! |---|---|---|---|
//! | every revocation of its vessel | `Entries` | yes | yes |
//! | some of them | `Proofs` | no | yes, since it may link a tip to a trusted entry |
//! | none | `Aside` | no | no |
//!
//! A **walk** marks what a tip reaches, and moves entries up. Once no walk is left, a **sweep** moves
//! the rest down, newest first, and then shows the views what stays. Reach only grows as entries
//! arrive, so the outcome does not depend on their order. Between two steps the ledger is as if a
//! part of the revocation had yet to arrive. Each step is logged, so a replay takes the same ones.

use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::store::{Record, Result};
use crate::tables::{self, Key, Table};
use crate::{CellId, Digest, Ledger, Place, Timestamp, VesselId};

const DECREE_BYTES: usize = 16;

/// Stands for one revocation of one vessel, which may have taken several articles.
#[derive(Clone, Copy)]
pub(super) struct Decree([u8; DECREE_BYTES]);

impl Decree {
    /// The vessel is part of it, so a tip in another vessel's cell counts for nothing.
    pub(super) fn new(vessel: VesselId, decree: Digest) -> Self {
        let both = Digest::of("creatura reach", &[&vessel.0, &decree.0]);
        Self(std::array::from_fn(|at| both.0[at]))
    }

    fn row(self, table: Table, place: Place) -> Key {
        table.at(&self.0).place(place)
    }

    /// Its mark on the entry that is filed at `filing`.
    fn mark(self, filing: &[u8]) -> Key {
        Table::Reached.at(&self.0).and(&filing[1..])
    }
}

/// How far the sweep of a vessel has come.
#[derive(Default, Serialize, Deserialize)]
struct Sweep {
    pass: Pass,
    cell: Option<CellId>,
    /// The filing of the last entry that it has passed in that cell.
    before: Option<Key>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Pass {
    #[default]
    Voiding,
    Keeping,
    /// Only the views have something left to do.
    Tidying,
}

impl Ledger {
    /// Whether a revocation is still being carried out. See [`Ledger::resettle`].
    pub fn is_resettling(&self) -> Result<bool> {
        Ok(self.is_walking()? || self.tables.has_any(&Table::Sweeps.key())?)
    }

    /// Whether entries that a revocation trusts may still be set aside.
    pub fn hides_entries(&self) -> Result<bool> {
        let has_any = |table: Table| self.tables.has_any(&table.key());
        Ok(self.is_walking()? && (has_any(Table::Aside)? || has_any(Table::Proofs)?))
    }

    pub(super) fn is_walking(&self) -> Result<bool> {
        self.tables.has_any(&Table::Walks.key())
    }

    /// Takes the next step, if there is one. True if another remains.
    pub fn resettle(&mut self, now: Timestamp) -> Result<bool> {
        if !self.is_resettling()? {
            return Ok(false);
        }
        self.tables.store.check_room()?;
        self.transact(now, |ledger| ledger.stage_step(ledger.step_entries))?;
        self.is_resettling()
    }

    /// Takes every step that is left, for a caller that holds up nobody.
    pub fn resettle_all(&mut self, now: Timestamp) -> Result<()> {
        while self.resettle(now)? {}
        Ok(())
    }

    /// A step long enough to reach each of the entries that have just `come`, and then to learn
    /// which entry is awaited next.
    pub(super) fn stage_step_past(&mut self, come: usize) -> Result<()> {
        self.stage_step(self.step_entries + 2 * come)
    }

    pub(super) fn stage_step(&mut self, entries: usize) -> Result<()> {
        let entries = u16::try_from(entries.max(1)).unwrap_or(u16::MAX);
        let position = self.tables.log(&Record::Step(entries));
        self.step(entries.into(), position)
    }

    pub(super) fn step(&mut self, entries: usize, position: u64) -> Result<()> {
        self.stage_cursors(|cursors| cursors.upheavals += 1);
        self.derive(|ledger| {
            let mut budget = entries;
            ledger.walk(&mut budget)?;
            let arrivals = ledger.arrivals + ledger.staged.arrivals;
            ledger.tables.put(Table::LastStep.key(), &(position, arrivals));
            let mut sweeps = ledger.tables.pairs(&Table::Sweeps.key(), tables::id_in)?;
            if ledger.is_walking()? || sweeps.is_empty() {
                return Ok(());
            }
            for (vessel, sweep) in &mut sweeps {
                ledger.sweep(VesselId(*vessel), sweep, &mut budget)?;
            }
            let mut is_untidy = false;
            for view in ledger.views.clone() {
                is_untidy |= (view.tidy)(ledger, entries)?;
            }
            for (vessel, sweep) in sweeps {
                match sweep.pass == Pass::Tidying && !is_untidy {
                    true => _ = ledger.tables.remove(Table::Sweeps.at(&vessel))?,
                    false => ledger.tables.put(Table::Sweeps.at(&vessel), &sweep),
                }
            }
            Ok(())
        })
    }

    /// Has later steps carry out a revocation, or one article of it.
    pub(super) fn begin_resettling(&mut self, vessel: VesselId, decree: Decree, tips: &[Place]) {
        tips.iter().for_each(|tip| self.begin_walk(decree, *tip));
        self.tables.put(Table::Sweeps.at(&vessel.0), &Sweep::default());
    }

    pub(super) fn begin_walk(&mut self, decree: Decree, from: Place) {
        self.tables.put(decree.row(Table::Walks, from), &());
    }

    /// Files a new entry of a revoked vessel. If it was awaited, a walk goes on from it.
    pub(super) fn set_aside(&mut self, entry: &Entry, decrees: &[Decree]) -> Result<()> {
        self.tables.put(Table::Aside.filing(entry), &());
        for decree in decrees {
            if self.tables.remove(decree.row(Table::Awaited, entry.place()))? {
                self.begin_walk(*decree, entry.place());
            }
        }
        Ok(())
    }

    /// The revocations of a vessel.
    pub(super) fn decrees(&self, vessel: VesselId) -> Result<Vec<Decree>> {
        let decree = |key: &[u8]| Ok(Decree::new(vessel, Digest(tables::id_in(key)?)));
        self.tables.keys(&Table::Revocations.at(&vessel.0), decree)
    }

    /// Whether any revocation of its vessel is known to lead back to this place.
    pub(super) fn is_reached(&self, place: Place) -> Result<bool> {
        let decrees = self.decrees(self.vessel_of(place.cell)?)?;
        for decree in &decrees {
            for table in [Table::Awaited, Table::Walks] {
                if self.tables.has(&decree.row(table, place))? {
                    return Ok(true);
                }
            }
        }
        let held = if decrees.is_empty() { None } else { self.locate(place)? };
        let Some((table, entry)) = held else { return Ok(false) };
        Ok(self.table_for(&decrees, table.filing(&entry).as_ref())? != Table::Aside)
    }

    /// Whether a revocation of its vessel makes this entry not worth asking for.
    pub(super) fn is_void(&self, place: Place) -> Result<bool> {
        let Some((cell, _)) = self.cell(place.cell)? else { return Ok(false) };
        Ok(self.is_cut(cell.vessel)? && !self.is_reached(place)? && !self.is_walking()?)
    }

    /// Up to `count` of the places before this one that a revocation reaches, and that are not here.
    pub(super) fn awaited(&self, place: Place, count: usize) -> Result<Vec<Place>> {
        let decrees = self.decrees(self.vessel_of(place.cell)?)?.into_iter();
        let lists = decrees.map(|it| {
            Table::Awaited.at(&it.0).and(&place.cell.0).below(place.seq.saturating_add(1))
        });
        let rows = lists.flat_map(|range| self.tables.rows_back(range)).take(count);
        rows.map(|row| tables::place_in(&row?.0)).collect()
    }

    fn walk(&mut self, budget: &mut usize) -> Result<()> {
        let rows = self.tables.rows(Table::Walks.key().all()).take(*budget);
        for (key, _) in rows.collect::<Result<Vec<_>>>()? {
            let decree = key[1..].first_chunk().map(|it| Decree(*it));
            let (decree, from) = (decree.ok_or_else(tables::dangling)?, tables::place_in(&key)?);
            if *budget == 0 {
                break;
            }
            self.tables.remove(decree.row(Table::Walks, from))?;
            let mut next = Some(from);
            while let Some(place) = next.take_if(|_| *budget > 0) {
                *budget -= 1;
                next = self.reach(decree, place)?;
            }
            next.into_iter().for_each(|place| self.begin_walk(decree, place));
        }
        Ok(())
    }

    /// Marks one place, and gives the next that the walk must mark.
    fn reach(&mut self, decree: Decree, place: Place) -> Result<Option<Place>> {
        let Some((from, entry)) = self.locate(place)? else {
            self.tables.put(decree.row(Table::Awaited, place), &());
            return Ok(None);
        };
        let filing = from.filing(&entry);
        if self.tables.has(&decree.mark(filing.as_ref()))? {
            return Ok(None);
        }
        self.tables.put(decree.mark(filing.as_ref()), &());
        if from == Table::Entries {
            return Ok(entry.parent());
        }
        let to = self.table_for(&self.decrees(self.vessel_of(place.cell)?)?, filing.as_ref())?;
        let (parent, run) = (entry.parent(), &[entry]);
        self.tables.remove(filing)?;
        if to == Table::Entries {
            self.file(&run[0])?;
            self.count_in_chain(run)?;
        } else {
            self.tables.put(to.filing(&run[0]), &());
        }
        if from == Table::Aside && to != Table::Aside {
            self.link(run)?;
        }
        Ok(parent)
    }

    fn sweep(&mut self, vessel: VesselId, sweep: &mut Sweep, budget: &mut usize) -> Result<()> {
        let decrees = self.decrees(vessel)?;
        while *budget > 0 && sweep.pass != Pass::Tidying {
            let range = sweep.cell.map(|it| Table::Entries.at(&it.0).before(sweep.before.take()));
            let rows = range.into_iter().flat_map(|range| self.tables.rows_back(range));
            let rows = rows.take(*budget).collect::<Result<Vec<_>>>()?;
            for (filing, _) in &rows {
                match sweep.pass {
                    Pass::Voiding => self.void(filing, self.table_for(&decrees, filing)?)?,
                    _ => self.keep(&self.entry_in(filing)?)?,
                }
                sweep.before = Some(filing.clone().into());
            }
            *budget -= rows.len();
            if *budget == 0 {
                break;
            }
            (sweep.cell, sweep.before) = (self.cell_after(vessel, sweep.cell)?, None);
            match (sweep.cell, sweep.pass) {
                (None, Pass::Voiding) => sweep.pass = Pass::Keeping,
                (None, _) => sweep.pass = Pass::Tidying,
                (Some(cell), Pass::Keeping) => {
                    self.change_chain(cell, |it| it.latest = Timestamp::default())?
                }
                _ => {}
            }
            *budget -= 1;
        }
        Ok(())
    }

    /// Moves an entry of the ledger `to` the table in which it belongs, if that is another.
    fn void(&mut self, filing: &[u8], to: Table) -> Result<()> {
        if to == Table::Entries {
            return Ok(());
        }
        let entry = self.entry_in(filing)?;
        self.unfile(&entry)?;
        self.tables.put(to.filing(&entry), &());
        if to == Table::Aside {
            self.unlink(&entry)?;
        }
        self.tell_of(&entry, |view| view.take_back)
    }

    fn keep(&mut self, entry: &Entry) -> Result<()> {
        self.change_chain(entry.cell(), |it| it.latest = it.latest.max(entry.header.time))?;
        self.tell_of(entry, |view| view.keep)
    }

    fn table_for(&self, decrees: &[Decree], filing: &[u8]) -> Result<Table> {
        let mut reached = 0;
        for decree in decrees {
            reached += usize::from(self.tables.has(&decree.mark(filing))?);
        }
        Ok(match reached {
            _ if reached == decrees.len() => Table::Entries,
            0 => Table::Aside,
            _ => Table::Proofs,
        })
    }
}
