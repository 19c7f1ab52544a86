//! A person's look at work that waits, and landing it on their word.

use anyhow::{Context as _, Result, bail, ensure};
use creatura_actors::client::ClaimRequest;
use creatura_actors::machine;
use creatura_board::tasks::TaskDetail;
use creatura_board::{Bid, Denial};
use creatura_front::words;
use pollster::FutureExt;

use crate::job::{self, Ended, News, Purpose};
use crate::scrutiny::{reason, scrutinise};
use crate::site::Site;
use crate::slot::Slot;
use crate::waiting::recorded;

/// A task's latest work, as this clone has it.
pub struct Change {
    /// Its last commit.
    pub commit: String,
    /// Where that has left the base.
    pub base: String,
    /// The task's branch.
    pub branch: String,
    /// Why it could not land by itself.
    pub concern: Option<String>,
    /// Why the remote was not heard, if it was not.
    pub unfetched: Option<String>,
}

impl Change {
    /// The commit that the ledger names, with whatever a person has since added on its branch.
    pub fn of(site: &Site, detail: &TaskDetail) -> Result<Self> {
        let (repository, task) = (&site.repository, &detail.task);
        let (git, key) = (&repository.git, &task.work.key);
        let claim =
            task.claim.as_ref().with_context(|| format!("nobody has worked on {key} yet"))?;
        let (mark, fetched) =
            (site.mark(&task.work, claim.cycle), repository.fetch(&site.runner()));
        let tip = repository
            .tip()
            .with_context(|| format!("this clone has no {}; fetch it", repository.base_name()))?;
        let commit = match recorded(detail).filter(|_| claim.ended.is_some()) {
            Some((by, commit)) if git.find(commit).is_none() => {
                bail!(
                    "this clone lacks {commit:.12}, which {} did not push; run this on that machine",
                    words::holder(by)
                )
            }
            Some((_, commit)) => repository.furthest(&mark, commit)?,
            None => repository
                .kept(&mark, &tip)?
                .with_context(|| format!("no attempt at {key} has left a change"))?,
        };
        let fork = git
            .ask(&["merge-base", &tip, &commit])
            .context("its work has no history in common with the base")?;
        // Once it has landed, it is the base's own.
        let is_landed = fork == commit && claim.head.proof.is_some();
        let base = if is_landed { git.find(&format!("{commit}^")).unwrap_or(fork) } else { fork };
        let concerns =
            scrutinise(git, &repository.recipe(&tip).unwrap_or_default(), &base, &commit)?;
        let concern = (!concerns.is_empty()).then(|| reason(&concerns));
        Ok(Self {
            commit,
            base,
            branch: mark.branch(),
            concern,
            unfetched: fetched.err().map(|why| format!("{why:#}")),
        })
    }

    /// As a patch, or as a summary. No driver that the change could name is run.
    pub fn diff(&self, site: &Site, is_summary: bool) -> Result<String> {
        let form = if is_summary { "--stat" } else { "--patch" };
        site.repository.git.ask(&[
            "diff-tree",
            "-r",
            "-M",
            form,
            "--no-ext-diff",
            "--no-textconv",
            &self.base,
            &self.commit,
        ])
    }

    /// Claims the task, and lands this as a worker would, though it be what no worker lands by itself.
    pub fn land(
        &self,
        site: &Site,
        detail: &TaskDetail,
        is_checked: bool,
        tell: &dyn Fn(News<'_>),
    ) -> Result<Result<Ended, Denial>> {
        ensure!(!site.client.is_job(), "a worker's job can't land work; a person must run this");
        let mut slot = Slot::take(&site.home, &site.repository)?;
        slot.rescue()?.iter().for_each(|it| tell(News::Step(it)));
        let client =
            site.client.speaking_as(site.client.cell.clone(), Some(machine::fresh_session()));
        let request =
            ClaimRequest::key(Bid { is_bare: true, ..Bid::new(detail.task.work.clone()) })
                .kept(true);
        let purpose = Purpose::Land { commit: self.commit.clone(), is_checked };
        let grant = client.ask(&request, None, |_| {}).block_on()?;
        Ok(grant.map(|grant| {
            job::run(site, &mut slot, &client.hold(grant, None, None), purpose, None, tell)
        }))
    }
}
