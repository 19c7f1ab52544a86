//! Before the agent starts: whether there is anything to do, and the work from which it goes on.

use anyhow::Result;
use creatura_board::ClaimView;
use creatura_board::payload::Assurance;

use super::foreman::CONFLICTED;
use super::looking::Word;
use super::{End, Fate, Job, News, Purpose};
use crate::checks::Trial;
use crate::prompt::Miss;
use crate::scrutiny::{Risk, scrutinise};
use crate::waiting::{Prospect, prospect};

impl Job<'_> {
    /// Gives an end if there is nothing for the loop to do.
    pub(super) fn begin(&mut self) -> Result<Option<End>> {
        let (site, claim) = (self.site, self.held.claim().clone());
        let (repository, task) = (&site.repository, self.detail.task.clone());
        self.log().say(&format!(
            "Generation {} of {}, in slot {}.",
            claim.generation, claim.work.key, self.slot.number
        ));
        self.phase("fetching");
        let tip = repository.fetch(&self.runner())?;
        self.shared =
            repository.tracking(&self.mark.branch()).and_then(|name| repository.git.find(&name));
        (self.recipe, self.base) = (repository.recipe(&tip)?, tip.clone());
        // Only an earlier holder can have landed it, or left work.
        let is_first = claim.generation <= 1;
        let prospect = if is_first { None } else { prospect(site, &self.detail, None, &tip)? };
        self.source = match (prospect, &self.purpose) {
            (Some(Prospect::Merged(found)), _) => return self.confirm(found).map(Some),
            (_, Purpose::Land { commit, .. }) => Some(commit.clone()),
            (Some(Prospect::Unblocked(commit)), Purpose::Revisit) => Some(commit),
            (None, Purpose::Revisit) => {
                return Ok(Some(End::new(Fate::Later, "it still waits for a person")));
            }
            (_, Purpose::Fresh) if is_first => None,
            (_, Purpose::Fresh) => self.carried()?,
        };
        if let Some(end) = self.end_if_redacted() {
            return Ok(Some(end));
        } else if let Err(why) = self.recipe.checks_for(&task.fields.checks) {
            return Ok(Some(End::new(Fate::Review, why)));
        }
        if self.purpose == Purpose::Fresh && task.failures > 0 {
            self.step(&format!(
                "attempt {} of {}",
                task.failures.saturating_add(1),
                task.fields.attempts
            ));
        }
        self.turns.is_half_done = match &self.source {
            Some(source) if self.purpose == Purpose::Fresh => !self.is_finished(source)?,
            _ => false,
        };
        self.phase("checking out");
        self.stand_on(tip, self.source.clone())?;
        if self.purpose != Purpose::Fresh && self.miss.is_none() {
            self.look(Word::Done)?;
            if self.candidate.is_none() {
                return self.confirm(self.base.clone()).map(Some);
            } else if self.miss.as_ref().is_some_and(Miss::is_the_bases) {
                return Ok(Some(self.give_up()));
            }
        }
        Ok(None)
    }

    /// Whether an agent saw `commit` through. A worker that was killed has not told the ledger.
    fn is_finished(&self, commit: &str) -> Result<bool> {
        let says_so = |it: &ClaimView| {
            it.head.commit.as_deref() == Some(commit)
                && it.head.proof.iter().any(|it| it.assurance.is_some())
        };
        let message = format!("\n\n{}", self.mark.kept_message(true));
        Ok(self.detail.attempts.iter().any(says_so)
            || self
                .site
                .repository
                .git
                .bytes(&["cat-file", "commit", commit], &[])?
                .ends_with(message.as_bytes()))
    }

    /// The last attempt's work, unless an agent should not start from it.
    fn carried(&self) -> Result<Option<String>> {
        let repository = &self.site.repository;
        let Some(commit) = repository.kept(&self.mark, &self.base)? else { return Ok(None) };
        let Ok(fork) = repository.git.ask(&["merge-base", &self.base, &commit]) else {
            return Ok(None);
        };
        let concerns = scrutinise(&repository.git, &self.recipe, &fork, &commit)?;
        // After a fresh start, a person has seen such changes, and has not taken them.
        let last = self.detail.attempts.iter().rev().find_map(|it| it.offer);
        let is_barred =
            concerns.iter().any(|it| it.risk == Risk::Agents || last != self.held.claim().offer);
        self.log().say(&match is_barred {
            true => format!(
                "It starts afresh, and not from {commit}, since {}.",
                crate::scrutiny::reason(&concerns)
            ),
            false => format!("It goes on from {commit}."),
        });
        Ok((!is_barred).then_some(commit))
    }

    /// Makes the agent's tree hold `base` with the changes of `work`. Whatever was seen no longer holds.
    pub(super) fn stand_on(&mut self, base: String, work: Option<String>) -> Result<()> {
        self.recipe = self.site.repository.recipe(&base)?;
        let mark = self.terms.map(|_| &self.mark);
        self.slot.begin(&self.examiner.runner, mark, &base, &self.recipe)?;
        (self.base, self.candidate, self.turns.is_set_up) = (base, None, false);
        self.forget();
        let conflicts = work
            .map(|work| self.slot.merge(&work, !self.turns.is_half_done))
            .transpose()?
            .unwrap_or_default();
        if !conflicts.is_empty() {
            self.miss = Some(Miss::Conflict(conflicts));
            self.note(CONFLICTED);
        }
        Ok(())
    }

    /// The work is on the base as `found`, however it got there. The checks say how sure that is.
    pub(super) fn confirm(&mut self, found: String) -> Result<End> {
        let repository = &self.site.repository;
        let is_own = repository.landed(&self.mark, None, &found)?.as_ref() == Some(&found);
        let base =
            repository.git.find(&format!("{found}^")).filter(|_| is_own).unwrap_or(found.clone());
        let (recipe, named, tell) = (
            repository.recipe(&base).unwrap_or_default(),
            self.detail.task.fields.checks.clone(),
            self.tell,
        );
        self.forget();
        self.proof.assurance = Some(Assurance::Claimed);
        if recipe.checks_for(&named).is_ok() {
            let trial = Trial {
                recipe: &recipe,
                named: &named,
                base: &base,
                commit: &found,
                seeks_mending: false,
            };
            let findings = self.examiner.examine(&self.slot.checks, trial, &|name| {
                tell(News::Phase(&format!("checking {name}")))
            })?;
            (self.proof.assurance, self.proof.checks) = (Some(findings.assurance()), findings.runs);
        }
        self.proof.base = Some(base);
        let end = End::new(Fate::Done, format!("it is on {} at {found:.12}", repository.base));
        self.landing.landed = Some(found);
        Ok(end)
    }
}
