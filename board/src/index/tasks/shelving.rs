//! Keeping each task on its shelf, as it and its neighbours change.
//!
//! A task's filing is a function of its own rows, of whether its blockers are done, of its parent's
//! gate and of whether it has open parts. Whatever changes one of those files the others again, until
//! nothing changes. A gate counts its depth, so even a circle of parents comes to one rest.

use std::collections::BTreeSet;

use creatura_ledger::store::Result;

use super::shelves::{Backlog, DEPTH_MAX, Filing, Gate, Gist, Links, Rank, Shelf, label_bits};
use super::{Part, TaskRecord, TaskRecords, work_in};
use crate::index::Indexer;
use crate::index::places::spellings;
use crate::index::records::{KeyRecord, Records};
use crate::index::tables::Table;
use crate::payload::settings::{Fields, PRIORITY_MAX};
use crate::work::key::WorkId;
use crate::{Repo, Work};

impl Indexer<'_> {
    /// After a claim on `work` has begun or ended.
    pub(in crate::index) fn refile_key(&mut self, work: &Work) -> Result<()> {
        if !self.tables.has_any(&Part::Backlogs.key())? {
            return Ok(());
        }
        let mut due = BTreeSet::new();
        for id in spellings(self, work)?.iter().map(Work::id) {
            // A blocker need not be a task.
            match self.tables.has(&Part::Records.at(&id))? {
                true => _ = due.insert(id),
                false => due.extend(self.tables.keys(&Part::Waiters.at(&id), work_in)?),
            }
        }
        self.refile(due)
    }

    /// After these have become names of one repository, or have `parted`. Work that was done under
    /// one is done under all.
    pub(in crate::index) fn refile_repos(&mut self, names: &[Repo], parted: bool) -> Result<()> {
        let mut due = BTreeSet::new();
        for shelf in Shelf::OF_STATES.into_iter().filter(|shelf| parted || *shelf != Shelf::Done) {
            for name in names {
                due.extend(self.tables.keys(&shelf.key(Some(name)), work_in)?);
            }
        }
        self.refile(due)
    }

    pub(super) fn refile(&mut self, mut due: BTreeSet<WorkId>) -> Result<()> {
        while let Some(id) = due.pop_first() {
            let Some(mut record) = self.task_record(&id)? else { continue };
            let new =
                if record.first.is_some() { self.filing(&record)? } else { Filing::default() };
            let old = std::mem::replace(&mut record.filing, new.clone());
            if record.first.is_none() {
                self.tables.remove(Part::Records.at(&id))?;
            } else if old != new {
                self.tables.put(Part::Records.at(&id), &record);
            } else {
                continue;
            }
            self.shelve(record.work.repo.as_ref(), &old, &new)?;
            if (&old.links, old.is_ended) != (&new.links, new.is_ended) {
                self.relink(id, &old, &new)?;
                due.extend(old.links.parent.into_iter().chain(new.links.parent));
            }
            if (old.is_done, old.is_accepted) != (new.is_done, new.is_accepted)
                || old.shelves.is_empty()
                || record.first.is_none()
            {
                due.extend(self.tables.keys(&Part::Waiters.at(&id), work_in)?);
            }
            if (old.gate, old.is_accepted) != (new.gate, new.is_accepted) {
                due.extend(self.tables.keys(&Part::Parts.at(&id), work_in)?);
            }
        }
        Ok(())
    }

    fn filing(&self, record: &TaskRecord) -> Result<Filing> {
        let (id, is_accepted) = (record.work.id(), record.sheet.is_whole());
        let (proposed, mut key, mut is_claimed) =
            (self.proposed(&id)?, KeyRecord::default(), false);
        for name in spellings(self, &record.work)?.iter().map(Work::id) {
            key = key.and(self.key_record(&name)?);
            is_claimed |= self.tables.has_any(&Table::Active.at(&name))?;
        }
        let fields = record.fields(&proposed);
        let is_done = key.cycle() > fields.cycle;
        let (gate, is_lacking) = match is_accepted {
            true => self.gate(&fields, is_done)?,
            false => (Gate::default(), fields.added.is_none()),
        };
        let (is_ended, offer) = (is_done || fields.cancelled, record.offer());
        let has_open_parts = self.tables.has_any(&Part::Parts.at(&id).and(&[0]))?;
        let attempts = fields.attempts as usize;
        let shelf = match offer {
            _ if is_done => Shelf::Done,
            _ if fields.cancelled => Shelf::Cancelled,
            _ if is_claimed || fields.expires.is_some() => Shelf::Changing,
            None => Shelf::Proposed,
            Some(offer) if self.tables.has(&Part::Reviews.at(&id).and(&offer.0))? => Shelf::Review,
            Some(offer)
                if !fields.aside.is_empty() || self.failures(&id, offer, attempts) == attempts =>
            {
                Shelf::SetAside
            }
            _ if !gate.is_open || has_open_parts => Shelf::Blocked,
            _ if gate.until > fields.offered => Shelf::Deferred,
            _ => Shelf::Ready,
        };
        let is_amended = is_accepted && !proposed.0.is_empty();
        let shelves = [
            fields.added.map(|_| shelf),
            is_amended.then_some(Shelf::Amended),
            is_lacking.then_some(Shelf::Lacking),
        ];

        let queued = record.sheet.offered().or(proposed.offered());
        let seq = queued.and_then(|stamp| stamp.place()).map_or(0, |place| place.seq);
        let ended = match is_done {
            true => key.ended.map(|(_, (_, end), _)| end.time),
            false => record.sheet.latest().or(proposed.latest()).map(|stamp| stamp.time),
        };
        // What has ended goes last, and the latest of that first.
        let (priority, millis) = match ended.filter(|_| is_ended) {
            Some(time) => (PRIORITY_MAX + 1, u64::MAX - time.millis()),
            None => (fields.priority, fields.offered.max(gate.until).millis()),
        };
        let expires = fields.expires.filter(|_| !is_claimed);
        Ok(Filing {
            shelves: shelves.into_iter().flatten().collect(),
            rank: Rank { priority, millis, seq, work: id },
            gist: Gist { to: fields.to, expires, labels: label_bits(&fields.labels) },
            gate,
            is_accepted,
            is_done,
            is_ended,
            has_open_parts,
            links: if is_accepted { Links::of(&fields) } else { Links::default() },
        })
    }

    /// That of an accepted task, and whether it waits for something that is no accepted task.
    fn gate(&self, fields: &Fields, is_done: bool) -> Result<(Gate, bool)> {
        let (mut gate, mut is_lacking) = (Gate { is_open: true, ..Gate::default() }, false);
        if let Some(parent) = &fields.parent {
            let above = self.task_record(&parent.id())?.map(|it| it.filing).unwrap_or_default();
            (gate, is_lacking) =
                (Gate { depth: above.gate.depth + 1, ..above.gate }, !above.is_accepted);
        }
        if gate.depth > DEPTH_MAX {
            return Ok((Gate { depth: DEPTH_MAX + 1, ..Gate::default() }, false));
        } else if is_done {
            return Ok((gate, false));
        }
        gate.is_open &= !fields.cancelled;
        gate.until = gate.until.max(fields.defer.unwrap_or_default());
        for blocker in &fields.after {
            let filing = self.task_record(&blocker.id())?.map(|it| it.filing);
            let is_done = filing
                .as_ref()
                .map_or_else(|| self.cycle_of(blocker).map(|it| it > 0), |it| Ok(it.is_done))?;
            gate.is_open &= is_done;
            is_lacking |= !is_done && !filing.is_some_and(|it| it.is_accepted);
        }
        Ok((gate, is_lacking))
    }

    fn shelve(&mut self, repo: Option<&Repo>, old: &Filing, new: &Filing) -> Result<()> {
        if (&old.shelves, old.rank, old.gist) == (&new.shelves, new.rank, new.gist) {
            return Ok(());
        }
        let backlog = self.tables.get(&Backlog::key(repo))?;
        let mut backlog =
            backlog.unwrap_or(Backlog { repo: repo.cloned(), counts: Default::default() });
        for shelf in &old.shelves {
            self.tables.remove(old.rank.under(shelf.key(repo)))?;
            backlog.counts[*shelf as usize] -= 1;
        }
        for shelf in &new.shelves {
            self.tables.put(new.rank.under(shelf.key(repo)), &new.gist);
            backlog.counts[*shelf as usize] += 1;
        }
        match backlog.counts.iter().all(|count| *count == 0) {
            true => _ = self.tables.remove(Backlog::key(repo))?,
            false => self.tables.put(Backlog::key(repo), &backlog),
        }
        Ok(())
    }

    fn relink(&mut self, id: WorkId, old: &Filing, new: &Filing) -> Result<()> {
        let part = |it: &Filing| {
            it.links
                .parent
                .map(|parent| Part::Parts.at(&parent).and(&[it.is_ended.into()]).and(&id))
        };
        part(old).map(|row| self.tables.remove(row)).transpose()?;
        part(new).into_iter().for_each(|row| self.tables.put(row, &()));
        if old.links == new.links {
            return Ok(());
        }
        for blocker in &old.links.after {
            self.tables.remove(Part::Waiters.at(blocker).and(&id))?;
        }
        new.links.after.iter().for_each(|it| self.tables.put(Part::Waiters.at(it).and(&id), &()));
        self.note_circles(id, &new.links)
    }
}

impl Links {
    pub(crate) fn of(fields: &Fields) -> Self {
        Self {
            after: fields.after.iter().map(Work::id).collect(),
            parent: fields.parent.as_ref().map(Work::id),
        }
    }
}
