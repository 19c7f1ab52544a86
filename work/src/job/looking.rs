//! Looking at the facts: what has changed, whether a person must see that, and what the checks say.

use anyhow::Result;
use creatura_board::payload::{Assurance, Proof};

use super::foreman::{CHANGED, CHECKED, CONFLICTED, FINISHED};
use super::{Job, News, Purpose};
use crate::checks::Trial;
use crate::git::is_id;
use crate::prompt::Miss;
use crate::runner::Exit;
use crate::scrutiny::scrutinise;

/// How the work was left. Checks that passed before say little of work that is half done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    Done,
    /// The agent failed by itself. The work is finished all the same if it has mended a check.
    Failed(Exit),
    /// It was cut short, so nothing is checked.
    Cut(Exit),
    /// It asks for a person.
    Asks,
}

impl Job<'_> {
    pub(super) fn forget(&mut self) {
        self.facts.clear();
        self.concerns.clear();
        (self.miss, self.proof) =
            (None, Proof { base: Some(self.base.clone()), ..Proof::default() });
    }

    /// Commits what is in the agent's tree, and reads all facts afresh.
    pub(super) fn look(&mut self, word: Word) -> Result<()> {
        self.forget();
        self.follow_redactions();
        let unfinished = match word {
            Word::Failed(exit) | Word::Cut(exit) => Some(Miss::Unfinished(exit.to_string())),
            Word::Done | Word::Asks => None,
        };
        self.slot.set_finished(word == Word::Done && !self.turns.is_half_done)?;
        let Some(saved) = self.slot.save()? else {
            (self.candidate, self.miss) = (None, unfinished.or(Some(Miss::Unchanged)));
            return Ok(());
        };
        let repository = &self.site.repository;
        let commit = match self.candidate.take().filter(|(_, content)| *content == saved.content) {
            Some((commit, _)) => commit,
            None => repository.commit(
                &self.examiner.runner,
                &saved.content,
                &self.base,
                &self.mark.message(self.detail.task.title()),
            )?,
        };
        self.candidate = Some((commit.clone(), saved.content));
        self.note(CHANGED);
        // A person who approves work has seen it all.
        if self.terms.is_some() {
            self.concerns = scrutinise(&repository.git, &self.recipe, &self.base, &commit)?;
            self.is_sent_back = self.repeats_a_rejection(&commit)?;
        }
        self.miss = unfinished;
        match word {
            Word::Cut(_) | Word::Asks => Ok(()),
            _ if self.slot.marked(&self.base, &commit)?.is_empty() => {
                self.check(&commit, word == Word::Done)
            }
            Word::Failed(_) => Ok(()),
            Word::Done => {
                self.stand_on(self.base.clone(), None)?;
                self.miss = Some(Miss::Unresolved(saved.commit));
                self.note(CONFLICTED);
                Ok(())
            }
        }
    }

    /// Whether `commit` makes just the change after which a person gave the task a fresh start.
    fn repeats_a_rejection(&self, commit: &str) -> Result<bool> {
        let (repository, own) = (&self.site.repository, self.held.claim());
        let mut earlier = self.detail.attempts.iter().rev().filter(|it| {
            it.cycle == own.cycle && it.offer.is_some() && it.offer != self.detail.task.offer
        });
        let rejected = earlier.find_map(|it| it.head.commit.as_deref().filter(|it| is_id(it)));
        rejected.map_or(Ok(false), |rejected| repository.has_patch(rejected, commit))
    }

    fn check(&mut self, commit: &str, says_done: bool) -> Result<()> {
        self.proof.assurance = says_done.then_some(Assurance::Claimed);
        if let Err(why) = self.site.repository.recipe_at(commit) {
            self.miss = Some(Miss::BadRecipe(format!("{why:#}")));
            return Ok(());
        } else if matches!(self.purpose, Purpose::Land { is_checked: false, .. }) {
            [FINISHED, CHECKED].into_iter().for_each(|fact| self.note(fact));
            return Ok(());
        }
        let (named, tell) = (&self.detail.task.fields.checks, self.tell);
        let trial = Trial {
            recipe: &self.recipe,
            named,
            base: &self.base,
            commit,
            seeks_mending: !says_done,
        };
        let findings = self.examiner.examine(&self.slot.checks, trial, &|name| {
            tell(News::Phase(&format!("checking {name}")))
        })?;
        if says_done || findings.has_mended {
            self.note(FINISHED);
            self.miss = None;
            // What such a change has let the checks say is worth no more than the agent's word.
            self.proof.assurance = Some(if self.concerns.is_empty() {
                findings.assurance()
            } else {
                Assurance::Claimed
            });
        }
        self.proof.checks = findings.runs;
        match findings.failures.is_empty() {
            true => self.note(CHECKED),
            false => self.miss = Some(Miss::Failures(findings.failures)),
        }
        Ok(())
    }
}
