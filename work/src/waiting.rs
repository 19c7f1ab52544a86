//! Work that waits for a person, and whether the base has since settled the matter.

use anyhow::Result;
use creatura_board::ClaimView;
use creatura_board::tasks::{TaskDetail, TaskState};

use crate::git::is_id;
use crate::site::Site;

/// Why work that waits is worth a job.
pub(crate) enum Prospect {
    /// It is on the base, as this commit.
    Merged(String),
    /// Only a red base held this commit up, and the base has moved.
    Unblocked(String),
}

/// The claim that says where a task's latest work is, and that commit.
pub(crate) fn recorded(detail: &TaskDetail) -> Option<(&ClaimView, &str)> {
    let cycle = detail.task.claim.as_ref()?.cycle;
    // One that took no offer, and has no commit, only had a look.
    let has_worked = |it: &&ClaimView| it.offer.is_some() || it.head.commit.is_some();
    let last = detail.attempts.iter().rev().filter(|it| it.cycle == cycle).find(has_worked)?;
    Some((last, last.head.commit.as_deref().filter(|it| is_id(it))?))
}

/// By the base's commit `tip`. Its trailer is not looked for in what `known` has.
pub(crate) fn prospect(
    site: &Site,
    detail: &TaskDetail,
    known: Option<&str>,
    tip: &str,
) -> Result<Option<Prospect>> {
    let (repository, task) = (&site.repository, &detail.task);
    let Some(claim) = &task.claim else { return Ok(None) };
    let mark = site.mark(&task.work, claim.cycle);
    if let Some(found) = repository.landed(&mark, known, tip)? {
        return Ok(Some(Prospect::Merged(found)));
    }
    let here = recorded(detail).filter(|(_, commit)| {
        task.unheld == TaskState::Review && repository.git.find(commit).is_some()
    });
    let Some((proof, commit)) =
        here.and_then(|(claim, commit)| Some((claim.head.proof.as_ref()?, commit)))
    else {
        return Ok(None);
    };
    Ok(match () {
        () if proof.base.as_deref() == Some(tip) => None,
        () if repository.has_change(commit, tip)? => Some(Prospect::Merged(tip.to_owned())),
        // A person who has added to it is to land it.
        () => (proof.awaits_base && repository.furthest(&mark, commit)? == commit)
            .then(|| Prospect::Unblocked(commit.to_owned())),
    })
}
