//! Checking the work tree of one who closes a task by hand.

use std::path::Path;

use anyhow::Result;
use creatura_actors::git::root_of;
use creatura_actors::scope::Scope;
use creatura_actors::{Client, git};
use creatura_board::Head;
use creatura_board::payload::{Assurance, Proof};
use creatura_board::tasks::{Task, TaskState};

use crate::checks::{Examiner, Trial, failing};
use crate::git::is_id;
use crate::logs::Log;
use crate::recipe::FILE;
use crate::repository::Repository;
use crate::scrutiny::{reason, scrutinise};
use crate::site::Site;
use crate::slot::Slot;
use crate::tree::Snapshot;

/// What the checks say of closing a task.
pub enum Verdict {
    /// None applies.
    Unchecked,
    /// None fails. With why that counts for no more than a claim, if it does not.
    Passed(Head, Option<String>),
    /// What is wrong, and the end of each failure's output.
    Failed(String, Vec<String>),
}

/// Why a worker could not run the checks that `task` names, by what the clone at `scope` has of its base.
pub fn unknown_check(scope: &Scope, task: &Task) -> Option<String> {
    let named = Some(&task.fields.checks).filter(|it| !it.is_empty())?;
    scope.repo().ok().filter(|repo| *repo == task.work.repo)?;
    let repository = Repository::open(&scope.folder().ok()?).ok()?;
    repository.recipe(&repository.tip()?).ok()?.checks_for(named).err()
}

/// Runs the base's checks on a clean checkout of all that is in the work tree at `scope`, committed or not.
pub fn examine(
    client: &Client,
    scope: &Scope,
    task: &Task,
    on_check: &dyn Fn(&str),
) -> Result<Verdict> {
    // Another's task is not to be closed at all, and under a command that only says what the end should be.
    let holder = task.claim.as_ref().filter(|_| task.state == TaskState::Held);
    let is_others = holder.is_some_and(|it| {
        it.is_guarded || it.holder.name != client.cell || it.session != client.session
    });
    let folder = scope.folder()?;
    let (Some(home), Some(root)) = (client.home(), root_of(&folder).map(Path::to_owned)) else {
        return Ok(Verdict::Unchecked);
    };
    if is_others
        || task.state == TaskState::Done
        || task.work.repo.is_none() && task.fields.checks.is_empty()
    {
        return Ok(Verdict::Unchecked);
    }
    let repository = match Repository::open(&root) {
        Err(_) if !root.join(FILE).exists() => return Ok(Verdict::Unchecked),
        opened => opened?,
    };
    let Some(tip) = repository.tip().or_else(|| repository.git.find("HEAD")) else {
        return Ok(Verdict::Unchecked);
    };
    let (recipe, named) = (repository.recipe(&tip)?, &task.fields.checks);
    match recipe.checks_for(named) {
        Ok(checks) if checks.is_empty() => return Ok(Verdict::Unchecked),
        Ok(_) => {}
        Err(why) => return Ok(Verdict::Failed(why, Vec::new())),
    }
    let site = Site::new(client, home, scope, repository)?;
    let (head, base) = work_in(&site, &root, task, &recipe.copy, &tip)?;
    let (repository, commit) = (&site.repository, head.commit.clone().unwrap_or(tip));
    // With no work of the person's own, the checks would pass for a worker's that they have not seen.
    let waiting = task
        .claim
        .as_ref()
        .filter(|it| task.state == TaskState::Review && it.is_guarded && it.head.proof.is_some());
    if let Some(work) = waiting.and_then(|it| it.head.commit.as_deref()).filter(|it| is_id(it))
        && commit == base
        && !repository.has_change(work, &commit)?
    {
        return Ok(Verdict::Failed(
            "its work has not landed, and waits for `task land` or `task reject`".into(),
            Vec::new(),
        ));
    }
    let slot = Slot::take(home, repository)?;
    let mut examiner = Examiner::new(
        repository.clone(),
        site.runner(),
        Log::open(home, &task.work)?,
        task.work.key.as_str(),
        slot.number,
    );
    let findings = examiner.examine(
        &slot.checks,
        Trial { recipe: &recipe, named, base: &base, commit: &commit, seeks_mending: false },
        on_check,
    )?;
    if !findings.failures.is_empty() {
        return Ok(Verdict::Failed(
            failing(&findings.failures),
            findings.failures.into_iter().map(|it| it.tail).collect(),
        ));
    }
    let concerns = scrutinise(&repository.git, &recipe, &base, &commit)?;
    let doubt = (!concerns.is_empty()).then(|| reason(&concerns));
    let assurance = Some(if doubt.is_some() { Assurance::Claimed } else { findings.assurance() });
    let proof = Proof { assurance, base: Some(base), checks: findings.runs, awaits_base: false };
    Ok(Verdict::Passed(Head { proof: Some(proof.into()), ..head }, doubt))
}

/// Where the tree stands, and where that has left the base. What is not committed becomes a commit that only a ref has.
fn work_in(
    site: &Site,
    root: &Path,
    task: &Task,
    copied: &[String],
    tip: &str,
) -> Result<(Head, String)> {
    let (git, head) = (&site.repository.writer().0, git::head_at(root));
    let last = head.commit.clone().unwrap_or(tip.to_owned());
    let snapshot = Snapshot::of(git)?;
    snapshot.restore(copied, &last)?;
    let (content, mut commit) = (snapshot.content()?, last.clone());
    if content != git.ask(&["rev-parse", &format!("{last}^{{tree}}")])? {
        let mark = site.mark(&task.work, task.claim.as_ref().map_or(0, |it| it.cycle));
        commit = git.ask(&[
            "commit-tree",
            "--no-gpg-sign",
            "-p",
            &last,
            "-m",
            "A work tree, as it was checked",
            &content,
        ])?;
        git.ask(&["update-ref", &mark.checked_ref(), &commit])?;
    }
    Ok((
        Head { commit: Some(commit), ..head },
        git.ask(&["merge-base", tip, &last]).unwrap_or(last),
    ))
}
