//! Which of a vessel's claims need a look, so that one with thousands pays only for those that
//! something has happened to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{CellId, Filter, Identity, Line, Name, Timestamp, VesselId};

use crate::index::places::neighbours;
use crate::index::records::{Records, held_key};
use crate::index::tables::Table;
use crate::payload::session_in;
use crate::rules::tend::{Outlook, Tended};
use crate::{Board, ClaimRef, Payload};

/// Claims that one step looks at: a few milliseconds' worth.
pub(crate) const CLAIMS_AT_ONCE_MAX: usize = 128;
/// With more new entries than this, every claim gets a look.
const NEWS_MAX: u64 = 256;

/// What a running node remembers between two calls of [`Board::tend_agenda`].
#[derive(Default)]
pub struct Agenda {
    /// The counts of arrivals and of articles that it has taken in.
    seen: Option<(u64, u64)>,
    /// Those that a new entry is about, which go first, and the others that are due.
    touched: BTreeSet<ClaimRef>,
    due: BTreeSet<ClaimRef>,
    /// Those to which the clock alone may bring work.
    doubtful: BTreeSet<ClaimRef>,
    /// By holder: the uptime from which a sign of life makes a new term worth a round.
    renewals: BTreeMap<(CellId, Option<Name>), Duration>,
}

impl Agenda {
    /// Whether claims are still waiting for their look.
    pub fn has_more(&self) -> bool {
        !self.touched.is_empty() || !self.due.is_empty()
    }

    /// How many are in doubt.
    pub fn doubts(&self) -> usize {
        self.doubtful.len()
    }
}

impl Board {
    /// As [`Board::tend_claims`], for the next of those that need it. If very many are in doubt, it
    /// `revisits` them only when told to.
    pub fn tend_agenda(
        &mut self,
        me: &Identity,
        kept: &mut Agenda,
        revisits: bool,
        attended: &[ClaimRef],
        now: Timestamp,
    ) -> Result<Tended> {
        // After a failure it starts afresh.
        let mut agenda = std::mem::take(kept);
        self.take_news(&mut agenda, me.vessel())?;
        if revisits || agenda.due.is_empty() && agenda.doubts() <= CLAIMS_AT_ONCE_MAX {
            agenda.due.append(&mut agenda.doubtful);
        }
        let next =
            std::iter::from_fn(|| agenda.touched.pop_first().or_else(|| agenda.due.pop_first()));
        let mut claims = BTreeSet::from_iter(next.take(CLAIMS_AT_ONCE_MAX));
        claims.extend(self.claims_under(&Table::Asked.key())?);
        let tended = self.tend(me, claims, attended, now, |claim, outlook| {
            agenda.doubtful.remove(&claim);
            match outlook {
                Outlook::Quiet => {}
                Outlook::InDoubt => _ = agenda.doubtful.insert(claim),
                Outlook::RenewableFrom(session, from) => {
                    let known = agenda.renewals.entry((claim.cell, session)).or_insert(from);
                    *known = from.min(*known);
                }
            }
        })?;
        *kept = agenda;
        Ok(tended)
    }

    /// The same for a command with no node: those that were left asking, and the first of the rest.
    pub fn tend_briefly(
        &mut self,
        me: &Identity,
        attended: &[ClaimRef],
        now: Timestamp,
    ) -> Result<Tended> {
        let mut claims = BTreeSet::from_iter(self.claims_under(&Table::Asked.key())?);
        for row in
            self.tables.rows(Table::Holders.at(&me.vessel().0).all()).take(CLAIMS_AT_ONCE_MAX)
        {
            claims.insert(ClaimRef::ending(&row?.0)?);
        }
        self.tend(me, claims, attended, now, |_, _| {})
    }

    fn take_news(&self, agenda: &mut Agenda, me: VesselId) -> Result<()> {
        let (end, articles) = (self.arrival_count(), self.upheavals());
        let seen = agenda.seen.replace((end, articles));
        let mut from =
            seen.filter(|seen| seen.1 == articles && end - seen.0 <= NEWS_MAX).map(|it| it.0);
        while let Some(next) = from.filter(|from| *from < end) {
            let (lines, next) = self.arrivals(&Filter::default(), next)?;
            // Any claim may turn out to have a rival under another name.
            from = lines.iter().all(|line| line.kind != "repository").then_some(next);
            lines.iter().try_for_each(|line| self.take_line(agenda, me, line))?;
        }
        if from.is_none() {
            agenda.due.extend(self.claims_under(&Table::Holders.at(&me.0))?);
        }
        Ok(())
    }

    fn take_line(&self, agenda: &mut Agenda, me: VesselId, line: &Line) -> Result<()> {
        let (payload, mut claims) = (Payload::read(&line.kind, &line.payload), BTreeSet::new());
        for work in payload.works() {
            for id in self.ids(work)? {
                claims.extend(self.claims_under(&Table::Active.at(&id))?);
            }
        }
        if let Payload::Claim(claim) = &payload
            && let Some(paths) = &claim.paths
        {
            claims.extend(neighbours(self, paths)?);
        }
        for claim in claims {
            let is_own = self.claim_record(claim)?.terms.is_some_and(|terms| terms.vessel == me);
            agenda.touched.extend(is_own.then_some(claim));
        }
        let holder = (line.author.cell, session_in(&line.payload));
        let Some(from) = agenda.renewals.get(&holder) else { return Ok(()) };
        let held = held_key(me, holder.0, holder.1.as_ref());
        if *from <= self.uptime() || !self.tables.has_any(&held)? {
            agenda.renewals.remove(&holder);
            agenda.due.extend(self.claims_under(&held)?);
        }
        Ok(())
    }
}
