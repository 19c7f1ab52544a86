//! What a session should know of the others.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{RepoFile, Stake};
use crate::store::StoreError;
use crate::tables::Table;
use crate::work::act::Pen;
use crate::work::board::Reserved;
use crate::work::claims::holder_key;
use crate::{
    Briefing, ClaimRef, Footing, Identity, Ledger, Line, Name, Offered, Payload, Repo, Standing,
    State, Timestamp,
};

/// Of the fleet's active keys, how many a survey looks at.
const KEYS_MAX: usize = 10_000;
const OFFERS_MAX: usize = 1000;
/// Older warnings are no news.
const WARNING_AGE_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// What a session asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inquiry {
    /// Its cell.
    pub cell: Name,
    /// The session.
    pub session: Name,
    /// Where it works. The whole fleet's keys, warnings and offers count everywhere.
    pub repo: Option<Repo>,
    /// Whether it wants all that concerns that place, and not only [`Outlook::rivals`].
    pub surveys: bool,
    /// Claims that it believes to be held.
    pub known: Vec<ClaimRef>,
    /// Files that it means to edit.
    pub files: Vec<RepoFile>,
}

impl Inquiry {
    /// One that asks nothing yet.
    pub fn new(cell: Name, session: Name) -> Self {
        Self { cell, session, repo: None, surveys: false, known: Vec::new(), files: Vec::new() }
    }
}

/// The answer to an [`Inquiry`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outlook {
    /// Each of the files that another holds, with that claim.
    pub rivals: Vec<(RepoFile, Standing)>,
    /// The session's claims, but for those that have lost.
    pub own: Vec<Standing>,
    /// What it should know of each offer among those that is not yet known to it.
    pub briefings: Vec<Briefing>,
    /// Those that others hold there.
    pub others: Vec<Standing>,
    /// Its claims that have lost, and the known ones that have ended, each with the other's claim
    /// that has the work now.
    pub lost: Vec<(Standing, Option<Standing>)>,
    /// Others' known claims that are no longer held there.
    pub freed: Vec<Standing>,
    /// Others' recent warnings, newest first.
    pub warnings: Vec<Line>,
    /// The offers that it could take, oldest first.
    pub offers: Vec<Offered>,
}

impl Ledger {
    /// Answers a session.
    pub fn outlook(
        &self,
        me: &Identity,
        inquiry: &Inquiry,
        now: Timestamp,
    ) -> Result<Outlook, StoreError> {
        let (cell, mut reserved) = (me.cell(&inquiry.cell), Reserved::new());
        let (pen, mut outlook) =
            (Pen { cell: &cell, session: Some(&inquiry.session), now }, Outlook::default());
        outlook.rivals = self.rivals(pen, &inquiry.files, &mut reserved)?;
        if inquiry.surveys {
            self.survey(pen, inquiry, &mut outlook, &mut reserved)?;
        }
        Ok(outlook)
    }

    pub(super) fn rivals(
        &self,
        pen: Pen<'_>,
        files: &[RepoFile],
        reserved: &mut Reserved,
    ) -> Result<Vec<(RepoFile, Standing)>, StoreError> {
        let mut rivals = Vec::new();
        for file in files {
            let Some((work, paths)) = file.work().zip(file.paths()) else { continue };
            let mut claims = self.view(&work.id(), pen.now)?.active;
            claims.extend(self.overlapping(&work, Some(&paths), reserved, pen.now)?);
            // Two paths that differ only in case have one key.
            let has_it = |it: &Standing| {
                is_held(it) && it.paths.as_ref().is_some_and(|it| it.overlap(&paths).is_some())
            };
            let holder = claims.into_iter().filter(has_it).min_by_key(Standing::rank);
            rivals.extend(holder.filter(|it| !pen.owns(it)).map(|it| (file.clone(), it)));
        }
        Ok(rivals)
    }

    fn survey(
        &self,
        pen: Pen<'_>,
        Inquiry { repo, known, .. }: &Inquiry,
        outlook: &mut Outlook,
        reserved: &mut Reserved,
    ) -> Result<(), StoreError> {
        let mut doubtful = BTreeSet::from_iter(known.iter().copied());
        doubtful.extend(self.claims_under(&holder_key(
            Table::Losses,
            pen.cell.id(),
            pen.session,
        ))?);
        for claim in self.claims_of(pen)? {
            match self.field_of(pen, &claim, reserved)?.winner(&claim) {
                Some(_) => _ = doubtful.insert(claim.name()),
                None if claim.footing == Footing::Asking => {}
                None => outlook.own.push(claim),
            }
        }
        for taken in
            outlook.own.iter().filter(|it| it.offer.is_some() && !known.contains(&it.name()))
        {
            outlook.briefings.push(self.briefing(taken, pen.now)?);
        }
        let is_near = |it: &Standing| {
            let place = it.paths.as_ref().map(|it| &it.repo).or(it.work.repo.as_ref());
            place == repo.as_ref() || it.work.repo.is_none() && it.stake() == Stake::Task
        };
        let mut work = None;
        for _ in 0..KEYS_MAX {
            work = self.next_work(Table::Active, work)?;
            let Some(work) = work else { break };
            let holder = self.view(&work, pen.now)?.active.into_iter().next();
            outlook.others.extend(holder.filter(|it| is_held(it) && is_near(it) && !pen.owns(it)));
        }
        outlook.own.iter().chain(&outlook.others).for_each(|it| _ = doubtful.remove(&it.name()));
        for name in doubtful {
            match self.claim(name, pen.now)? {
                Some(claim) if pen.owns(&claim) => {
                    let field = self.field_of(pen, &claim, reserved)?;
                    let heir = field.live.into_iter().next().or(field.done);
                    outlook.lost.push((claim, heir.filter(|it| !pen.owns(it))));
                }
                claim => outlook.freed.extend(claim),
            }
        }
        outlook.warnings = self.warnings()?;
        outlook.warnings.retain(|line| match Payload::read(&line.kind, &line.payload) {
            Payload::Warning(it) => {
                let is_own =
                    line.author.cell == pen.cell.id() && it.session.as_ref() == pen.session;
                let is_recent = pen.now.since(line.order.time) < WARNING_AGE_MAX;
                is_recent && !is_own && (it.repo.is_none() || it.repo == *repo)
            }
            _ => false,
        });
        outlook.offers = self.takeable(pen.cell, repo.as_ref(), OFFERS_MAX, pen.now)?;
        Ok(())
    }
}

/// One that is still asking has been told nothing, and may yield.
fn is_held(claim: &Standing) -> bool {
    claim.state == State::Held && claim.footing > Footing::Asking
}
