//! Which task a key means, and which links it may have.

use creatura_ledger::store::Result;

use super::objection::{Objection, Staged};
use crate::index::tables::{self, Table};
use crate::index::tasks::circles::{ARRIVAL_STEPS_MAX, CIRCLES_MAX, Graph};
use crate::index::tasks::shelves::{DEPTH_MAX, Links, Shelf};
use crate::index::tasks::{Part, TaskRecords, work_in};
use crate::payload::settings::{Fields, Setting};
use crate::work::key::WorkId;
use crate::{Board, Repo, Work, WorkKey};

use super::listing::Within;

/// Links that are followed from one that is only proposed. Accepting it follows them all.
const PROPOSAL_STEPS_MAX: usize = 4096;

impl WorkKey {
    /// `issue-42`, if this is `42` or `#42`.
    pub(crate) fn as_issue(&self) -> Option<Self> {
        let number = self.as_str().trim_start_matches('#').parse::<u64>().ok()?;
        format!("issue-{number}").parse().ok()
    }
}

impl Board {
    /// The task that a person means by `work`. Outside any repository, that may be in the only one
    /// which has the key. `42` may be `issue-42`.
    pub fn find_task(&self, work: &Work) -> Result<Option<Work>> {
        for key in [work.key.clone()].into_iter().chain(work.key.as_issue()) {
            if let Some(record) =
                self.record_for(&Work { key: key.clone(), repo: work.repo.clone() })?
            {
                return Ok(Some(record.work));
            }
            let mut found = Vec::new();
            for backlog in
                self.backlogs(&Within::Everywhere)?.into_iter().filter(|_| work.repo.is_none())
            {
                found.extend(self.record_of(&Work { key: key.clone(), repo: backlog.repo })?);
            }
            if let [only] = &found[..] {
                return Ok(Some(only.work.clone()));
            }
        }
        Ok(None)
    }

    pub(super) fn require_task(&self, work: &Work) -> Staged<Work> {
        Ok(self.find_task(work)?.ok_or_else(|| Objection::NoTask(work.clone()))?)
    }

    /// Gives each link in `set` the work that its key means for a task in `repo` that `has` those
    /// fields. One that is not there yet may be `coming`.
    pub(super) fn resolve_links(
        &self,
        set: &mut [Setting],
        repo: &Option<Repo>,
        has: &Fields,
        coming: &[Work],
    ) -> Staged<()> {
        for setting in set {
            if let Setting::After(typed, false) = setting {
                let meant = self.find_task(&Work { key: typed.key.clone(), repo: repo.clone() })?;
                let is_meant = |it: &&Work| it.key == typed.key || meant.as_ref() == Some(it);
                let blocker = has.after.iter().find(is_meant).or(meant.as_ref());
                *typed = blocker.ok_or_else(|| Objection::NoTask(typed.clone()))?.clone();
            }
            let needs_task = matches!(setting, Setting::Parent(_));
            let Some(link) = setting.link_mut() else { continue };
            let typed = self.filed(Work { key: link.key.clone(), repo: repo.clone() })?;
            let found = self.find_task(&typed)?.filter(|it| repo.is_some() || it.repo.is_none());
            *link = match found {
                _ if coming.contains(&typed) => typed,
                Some(task) => task,
                None if !needs_task && self.tables.has_any(&Table::Claims.at(&typed.id()))? => {
                    typed
                }
                None => return Err(Objection::NoTask(typed).into()),
            };
        }
        Ok(())
    }

    /// Refuses the links in `fields` for `work` if they make a circle, or put it too deep.
    pub(super) fn check_links(&self, work: &Work, fields: &Fields, counts: bool) -> Staged<()> {
        let links = Links::of(fields);
        let graph =
            Graph { but: Some((work.id(), &links)), has_proposals: !counts, ..Graph::new(self) };
        if let Some(circle) =
            graph.circle(work.id(), if counts { usize::MAX } else { PROPOSAL_STEPS_MAX })?
        {
            return Err(Objection::Circle(
                [vec![work.key.clone()], self.keys_of(&circle[1..])?].concat(),
            )
            .into());
        }
        let parent = links.parent.map(|it| self.task_record(&it)).transpose()?.flatten();
        match parent.is_some_and(|it| it.filing.gate.depth >= DEPTH_MAX) {
            true => Err(Objection::Limit(format!("{DEPTH_MAX} tasks above it")).into()),
            false => Ok(()),
        }
    }

    /// The circles that machines have made by linking at once, which keep tasks from ever being ready.
    /// In each, a task waits for the next. Unless it `searches` all that is blocked, it may miss a long one.
    pub fn circles(&self, within: &Within, searches: bool) -> Result<Vec<Vec<WorkKey>>> {
        let (graph, backlogs, mut found) = (Graph::new(self), self.backlogs(within)?, Vec::new());
        if searches {
            let shelves = backlogs
                .iter()
                .map(|it| self.tables.keys(&Shelf::Blocked.key(it.repo.as_ref()), work_in));
            found = graph.circles(shelves.collect::<Result<Vec<_>>>()?.concat())?;
        } else {
            for row in self.tables.rows(Part::Circled.key().all()).take(CIRCLES_MAX) {
                found.extend(graph.circle(work_in(&row?.0)?, ARRIVAL_STEPS_MAX)?);
            }
        }
        let mut circles = Vec::<Vec<WorkKey>>::new();
        for circle in found {
            let records =
                circle.iter().map(|work| self.task_record(work)?.ok_or_else(tables::dangling));
            let records = records.collect::<Result<Vec<_>>>()?;
            let is_here = records
                .iter()
                .any(|it| backlogs.iter().any(|backlog| backlog.repo == it.work.repo));
            let is_live = records.iter().all(|it| !it.filing.is_done)
                && records.iter().any(|it| !it.filing.is_ended);
            let mut keys = Vec::from_iter(records.into_iter().map(|it| it.work.key));
            let first = (0..keys.len()).min_by_key(|at| keys[*at].as_str()).unwrap_or_default();
            keys.rotate_left(first);
            circles.extend((is_here && is_live && !circles.contains(&keys)).then_some(keys));
        }
        circles.sort_by(|a, b| a[0].as_str().cmp(b[0].as_str()));
        Ok(circles)
    }

    fn keys_of(&self, works: &[WorkId]) -> Result<Vec<WorkKey>> {
        let records = works.iter().filter_map(|work| self.task_record(work).transpose());
        records.map(|record| Ok(record?.work.key)).collect()
    }
}
