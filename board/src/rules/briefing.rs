//! What a new holder should know: where the last one left off, and what others have warned of.

use creatura_ledger::store::Result;
use creatura_ledger::{Line, Order, Timestamp};
use serde::{Deserialize, Serialize};

use crate::index::places::has_history;
use crate::index::tables::{Key, Table};
use crate::index::{LINES_MAX, LOOK_BACK_MAX};
use crate::{
    Board, ClaimRef, ClaimState, ClaimView, Glob, Payload, Repo, TaskDetail, Warning, Work,
};

/// The state of a piece of work as its new holder finds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Briefing {
    /// The claim that held it last, unless that finished it.
    pub previous: Option<ClaimView>,
    /// The last steps that earlier holders took, oldest first.
    pub steps: Vec<Line>,
    /// The last warnings about the key and, if there was an earlier holder, those that mention
    /// the key, are about its paths, or came from that holder as it worked.
    pub warnings: Vec<Line>,
    /// Claims that may be on the same work: their keys are spelled almost alike, or are the same
    /// in what may be the same repository.
    pub near: Vec<ClaimView>,
    /// The task `issue-42`, if the claim is on `42` and nobody holds that task.
    pub namesake: Option<Work>,
    /// Its task, with the text that the claim has pinned.
    pub task: Option<Box<TaskDetail>>,
    /// How many entries were redacted by then. A later redaction may cover some of this text.
    pub redacted: u64,
}

impl Board {
    /// What the holder of `own` should know.
    pub fn briefing(&self, own: &ClaimView, now: Timestamp) -> Result<Briefing> {
        let (view, names) = (self.view(&own.work, now)?, self.names(own.work.repo.as_ref())?);
        let is_here = |repo: &Option<Repo>| repo.as_ref().is_none_or(|repo| names.contains(repo));
        // One that is live has not left the work. It has lost, and is about to yield.
        let has_held = |it: &ClaimView| {
            it.claim != own.claim && it.is_granted() && it.state == ClaimState::Open
        };
        let previous = match view.active.into_iter().find(has_held) {
            None => self.ended(&view.record, now)?.filter(|_| !view.record.is_done()),
            open => open,
        };
        let (mut steps, mut warnings, mut in_cycle) = (Vec::new(), Vec::new(), previous.is_some());
        for (order, payload) in self.latest(&own.work.key.trail())? {
            match payload {
                Payload::Release(report) if report.work == own.work => in_cycle = false,
                Payload::Progress(it) if in_cycle && it.work == own.work => {
                    steps.extend((it.claim != own.claim.place.id).then_some(order));
                }
                Payload::Warning(warning) if is_here(&warning.repo) => warnings.push(order),
                _ => {}
            }
        }
        if let Some(previous) = &previous {
            for (order, payload) in self.latest(&Table::Warnings.key())? {
                let Payload::Warning(warning) = payload else { continue };
                let is_about = concerns(&warning, own) || concerns(&warning, previous);
                if is_about && is_here(&warning.repo) || is_by(&warning, order, previous) {
                    warnings.push(order);
                }
            }
        }
        let steps = self.last_lines(steps)?;
        let near = self.near(own, &names, now)?;
        let task = self.pinned_task(own, now)?.map(Box::new);
        let is_number = task.is_none() && own.work.key.as_issue().is_some();
        let namesake = if is_number { self.find_task(&own.work)? } else { None };
        let namesake = namesake
            .filter(|it| it.key != own.work.key && near.iter().all(|held| held.work.key != it.key));
        let (warnings, redacted) = (self.last_lines(warnings)?, self.redacted_count()?);
        Ok(Briefing { previous, steps, warnings, near, namesake, task, redacted })
    }

    /// `names` are those of its repository.
    fn near(&self, own: &ClaimView, names: &[Repo], now: Timestamp) -> Result<Vec<ClaimView>> {
        let (alike, mut near) = (Table::Alike.at(&own.work.key.likeness()), Vec::new());
        let same = self.ids(&own.work)?;
        for row in self.tables.rows(alike.all()).take(LOOK_BACK_MAX) {
            let name = ClaimRef::ending(&row?.0)?;
            let other = if same.contains(&name.work) { None } else { self.claim(name, now)? };
            let Some(other) = other.filter(ClaimView::is_held) else { continue };
            let is_apart = match own.work.repo.as_ref().zip(other.work.repo.as_ref()) {
                Some((ours, theirs)) if !names.contains(theirs) => {
                    has_history(self, ours)? && has_history(self, theirs)?
                }
                _ => false,
            };
            near.extend((!is_apart && near.len() < LINES_MAX).then_some(other));
        }
        Ok(near)
    }

    /// The last 256 warnings, newest first.
    pub fn warnings(&self) -> Result<Vec<Line>> {
        self.latest(&Table::Warnings.key())?
            .iter()
            .map(|(order, _)| self.line(order.place))
            .collect()
    }

    fn latest(&self, list: &Key) -> Result<Vec<(Order, Payload)>> {
        let entries = self.listed_back(list).take(LOOK_BACK_MAX);
        entries.map(|entry| entry.map(|entry| (entry.order(), Payload::of(&entry)))).collect()
    }

    fn last_lines(&self, mut orders: Vec<Order>) -> Result<Vec<Line>> {
        orders.sort();
        orders.dedup();
        let last = &orders[orders.len().saturating_sub(LINES_MAX)..];
        last.iter().map(|order| self.line(order.place)).collect()
    }
}

fn concerns(warning: &Warning, claim: &ClaimView) -> bool {
    let key = claim.work.key.as_str().to_lowercase();
    let text = format!("{}\n{}", warning.subject, warning.evidence).to_lowercase();
    // So that issue-4 is not found in issue-42.
    let goes_on = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let is_whole = |(at, _): (usize, &str)| {
        !text[..at].ends_with(goes_on) && !text[at + key.len()..].starts_with(goes_on)
    };
    let subject = Glob::exactly(&warning.subject).ok();
    let mut globs = claim.paths.iter().flat_map(|paths| &paths.globs);
    text.match_indices(&key).any(is_whole)
        || subject.is_some_and(|subject| globs.any(|glob| glob.overlaps(&subject)))
}

fn is_by(warning: &Warning, order: Order, claim: &ClaimView) -> bool {
    claim.is_by(order.place.cell, warning.session.as_ref())
        && order > claim.claim
        && claim.ended.is_none_or(|end| order.time <= end)
}
