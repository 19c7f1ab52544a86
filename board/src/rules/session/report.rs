//! What a session should know of the others.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_ledger::store::Result;
use creatura_ledger::{Identity, Line, Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::{ClaimKind, Connected, RepoFile};
use crate::index::COMMENTS_TOLD_MAX;
use crate::index::records::Records;
use crate::index::tables::Table;
use crate::rules::act::Writer;
use crate::{
    Board, Briefing, Certainty, ClaimRef, ClaimState, ClaimView, Payload, Remark, Repo, Task,
    TaskState, Wish, Work, WorkKey,
};

/// Of the fleet's active keys, how many a survey looks at.
const KEYS_MAX: usize = 10_000;
/// Older warnings are no news.
const WARNING_AGE_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a vessel that is out of touch spares the files of a holder whose lease seems to be over.
const DOUBT_TIME_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// How much a session asks to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extent {
    /// Only [`SessionReport::rivals`].
    Files,
    /// [`SessionReport::own`] and [`SessionReport::comments`] too.
    Own,
    /// All that concerns its place.
    All,
}

/// What a session asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionQuery {
    /// Its cell.
    pub cell: Name,
    /// The session.
    pub session: Name,
    /// Where it works. The whole fleet's keys, warnings and tasks count everywhere.
    pub repo: Option<Repo>,
    /// How much it wants.
    pub extent: Extent,
    /// Claims that it believes to be held.
    pub known: Vec<ClaimRef>,
    /// Files that it means to edit.
    pub files: Vec<RepoFile>,
    /// How many ready tasks it wants to know of.
    pub ready_max: usize,
    /// Words that may be the keys of tasks.
    pub names: Vec<WorkKey>,
}

impl SessionQuery {
    /// One that asks nothing yet.
    pub fn new(cell: Name, session: Name) -> Self {
        Self {
            cell,
            session,
            repo: None,
            extent: Extent::Files,
            known: Vec::new(),
            files: Vec::new(),
            ready_max: 0,
            names: Vec::new(),
        }
    }
}

/// The answer to a [`SessionQuery`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionReport {
    /// Each of the files that another holds, with that claim.
    pub rivals: Vec<(RepoFile, ClaimView)>,
    /// The session's claims, but for those that have lost.
    pub own: Vec<ClaimView>,
    /// What it should know of each task among those that is not yet known to it.
    pub briefings: Vec<Briefing>,
    /// Those that others hold there.
    pub others: Vec<ClaimView>,
    /// Its claims that have lost, and the known ones that have ended, each with the other's claim
    /// that has the work now.
    pub lost: Vec<(ClaimView, Option<ClaimView>)>,
    /// The tasks among those that were given back because it had gone, and are free.
    pub left: Vec<ClaimView>,
    /// Others' known claims that are no longer held there.
    pub freed: Vec<ClaimView>,
    /// Others' recent warnings, newest first.
    pub warnings: Vec<Line>,
    /// Others' last comments on the tasks that it holds.
    pub comments: Vec<Remark>,
    /// The best tasks that it could take.
    pub ready: Vec<Task>,
    /// Those that it could take among the ones that it named.
    pub named: Vec<Task>,
}

impl Board {
    /// Answers a session.
    pub fn report_to(
        &self,
        me: &Identity,
        query: &SessionQuery,
        vessel: Connected,
        now: Timestamp,
    ) -> Result<SessionReport> {
        let cell = me.cell(&query.cell);
        let writer = Writer { cell: &cell, session: Some(&query.session), now };
        let rivals = self.file_holders(writer, &query.files, vessel)?;
        let mut report = SessionReport { rivals, ..SessionReport::default() };
        if query.extent == Extent::Files {
            return Ok(report);
        }
        let mut doubtful = BTreeSet::from_iter(query.known.iter().copied());
        for claim in self.claims_of(&cell, writer.session, now)? {
            match self.rivals_of(writer, &claim)?.winner(&claim) {
                Some(_) => _ = doubtful.insert(claim.name()),
                None if claim.certainty == Certainty::Asking => {}
                None => report.own.push(claim),
            }
        }
        for own in report.own.iter().filter(|claim| claim.kind() == ClaimKind::Task) {
            let is_own =
                |it: &Remark| it.author.cell == cell.id() && it.session.as_ref() == writer.session;
            report.comments.extend(
                self.remarks(&own.work, COMMENTS_TOLD_MAX)?.into_iter().filter(|it| !is_own(it)),
            );
        }
        if query.extent == Extent::All {
            self.survey(writer, query, doubtful, &mut report)?;
        }
        Ok(report)
    }

    pub(super) fn file_holders(
        &self,
        writer: Writer,
        files: &[RepoFile],
        vessel: Connected,
    ) -> Result<Vec<(RepoFile, ClaimView)>> {
        let may_be_unheard = |it: &ClaimView| {
            let is_recent = writer.now.since(it.opens) < DOUBT_TIME_MAX;
            !vessel.is_in_touch
                && it.holder.vessel != writer.cell.vessel
                && it.is_granted()
                && is_recent
        };
        let mut rivals = Vec::new();
        for file in files {
            let Some((work, paths)) = file.work().zip(file.paths()) else { continue };
            let mut claims = self.view(&work, writer.now)?.active;
            claims.extend(self.overlapping(&work, Some(&paths), writer.now)?);
            // Two paths that differ only in case have one key.
            let has_it = |it: &ClaimView| {
                (it.is_held() || may_be_unheard(it))
                    && it.paths.as_ref().is_some_and(|it| it.overlap(&paths).is_some())
            };
            let holder = claims.into_iter().filter(has_it).min_by_key(ClaimView::rank);
            rivals.extend(holder.filter(|claim| !writer.owns(claim)).map(|it| (file.clone(), it)));
        }
        Ok(rivals)
    }

    fn survey(
        &self,
        writer: Writer,
        SessionQuery { repo, known, ready_max, names: keys, .. }: &SessionQuery,
        mut doubtful: BTreeSet<ClaimRef>,
        report: &mut SessionReport,
    ) -> Result<()> {
        let (names, losses) =
            (self.names(repo.as_ref())?, self.claims_under(&writer.key(Table::Losses))?);
        doubtful.extend(&losses);
        let is_news = |claim: &&ClaimView| {
            (claim.offer.is_some() || !claim.edits.is_empty()) && !known.contains(&claim.name())
        };
        for taken in report.own.iter().filter(is_news) {
            report.briefings.push(self.briefing(taken, writer.now)?);
        }
        let is_near = |claim: &ClaimView| {
            let place = claim.paths.as_ref().map(|paths| &paths.repo).or(claim.work.repo.as_ref());
            let is_here = place.map_or(repo.is_none(), |place| names.contains(place));
            match claim.kind() {
                ClaimKind::Task => is_here || claim.work.repo.is_none(),
                ClaimKind::Session | ClaimKind::File => is_here,
                ClaimKind::Worker | ClaimKind::Landing => false,
            }
        };
        let mut work = None;
        for _ in 0..KEYS_MAX {
            work = self.next_work(Table::Active, work)?;
            let Some(work) = work else { break };
            let holder = self.view_of([work].into(), writer.now)?.active.into_iter().next();
            let other = holder.filter(|it| it.is_held() && is_near(it) && !writer.owns(it));
            report.others.extend(other);
        }
        report.own.iter().chain(&report.others).for_each(|it| _ = doubtful.remove(&it.name()));
        for name in doubtful {
            match self.claim(name, writer.now)? {
                Some(claim) if writer.owns(&claim) => {
                    let rivals = self.rivals_of(writer, &claim)?;
                    let heir = rivals.live.into_iter().next().or(rivals.done);
                    let is_left = losses.contains(&name)
                        && claim.state == ClaimState::HandedOff
                        && claim.recall.is_none()
                        && self.claim_record(name)?.lost.is_none();
                    report.left.extend((is_left && heir.is_none()).then(|| claim.clone()));
                    report.lost.push((claim, heir.filter(|claim| !writer.owns(claim))));
                }
                claim => report.freed.extend(claim),
            }
        }
        report.warnings = self.warnings()?;
        report.warnings.retain(|line| match Payload::read(&line.kind, &line.payload) {
            Payload::Warning(warning) => {
                let is_own = line.author.cell == writer.cell.id()
                    && warning.session.as_ref() == writer.session;
                let is_recent = writer.now.since(line.order.time) < WARNING_AGE_MAX;
                is_recent && !is_own && warning.repo.is_none_or(|repo| names.contains(&repo))
            }
            _ => false,
        });
        let wish = Wish { repo: repo.clone(), labels: Vec::new(), is_strict: false };
        report.ready = self.takeable(writer.cell, &wish, *ready_max, false, writer.now)?;
        let places = Vec::from_iter(names.iter().cloned().map(Some).chain([None]));
        for key in keys.iter().filter(|_| !report.ready.is_empty()) {
            for repo in &places {
                let record = self.record_of(&Work { key: key.clone(), repo: repo.clone() })?;
                let task = record.map(|it| self.task_of(&it, writer.now)).transpose()?.flatten();
                if let Some(task) = task.filter(|it| it.state == TaskState::Ready)
                    && self.is_free_to(writer.cell, &task, writer.now)?
                {
                    report.named.push(task);
                }
            }
        }
        Ok(())
    }
}
