//! The end of an attempt: keeping its work where the next can find it, and ending its claim.

use std::time::Duration;

use anyhow::Result;
use creatura_actors::claiming::Stop;
use creatura_actors::client::HeldClaim;
use creatura_board::payload::Proof;
use creatura_board::{Closing, Head};
use pollster::FutureExt;

use super::foreman::FINISHED;
use super::{Job, Purpose};
use crate::prompt::Miss;
use crate::repository::Trouble;
use crate::runner::Stopped;
use crate::scrutiny::{self, Risk, scrutinise};
use crate::site::{Site, insist};
use crate::waiting::recorded;

/// For a push of work that is kept, and for one while the worker stops.
const SHARING_TIMES_MAX: [Duration; 2] = [Duration::from_secs(120), Duration::from_secs(20)];

/// What becomes of the task. Only `Failed` uses up an attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Its work is on the base.
    Done,
    /// It waits for a person.
    Review,
    /// The attempt has failed.
    Failed,
    /// It goes back as it was.
    Later,
    /// The same, since the agent's model can't be had, for this long if that is known.
    Unavailable(Option<Duration>),
    /// The same, since something on this machine does not work.
    Trouble,
}

/// How an attempt ended, and why.
#[derive(Clone, Debug)]
pub struct End {
    /// See [`Fate`].
    pub fate: Fate,
    /// In this program's words.
    pub why: String,
    /// The agent's own, which go to the ledger with those.
    pub words: Option<String>,
    /// What a command has said, which stays on this machine.
    pub detail: Option<String>,
}

/// An attempt that is over.
pub struct Ended {
    /// See [`End`].
    pub end: End,
    /// Where its work is, and what the checks showed.
    pub head: Head,
    /// Whether the agent failed by itself and changed nothing, as a broken one does.
    pub(crate) is_barren: bool,
    /// The last that a failed agent or check has printed, which stays on this machine.
    pub(crate) last_line: Option<String>,
    /// Why the ledger does not have that, if it does not.
    pub unrecorded: Option<String>,
}

impl End {
    pub(super) fn new(fate: Fate, why: impl Into<String>) -> Self {
        Self { fate, why: why.into(), words: None, detail: None }
    }

    pub(super) fn saying(self, words: Option<String>) -> Self {
        Self { words: words.filter(|it| !it.is_empty()), ..self }
    }

    pub(super) fn redacted() -> Self {
        Self::new(Fate::Review, "its text was redacted; write it again, and reopen it")
    }

    pub(super) fn trouble(error: &anyhow::Error) -> Self {
        Self {
            detail: Some(format!("{error:#}")),
            ..Self::new(Fate::Trouble, "its worker can't go on")
        }
    }

    /// All that the ledger gets.
    pub fn reason(&self) -> String {
        self.words.as_ref().map_or(self.why.clone(), |words| format!("{}: {words}", self.why))
    }
}

/// A worker that is stopping asks only once, since its node ends the claims of a process that has gone.
pub(super) fn end_claim(site: &Site, held: &HeldClaim, closing: Closing, head: Head) -> Result<()> {
    insist(&site.runner(), || held.end_at(closing.clone(), head.clone()).block_on()).map(drop)
}

pub(super) fn close(site: &Site, held: &HeldClaim, end: End, head: Option<Head>) -> Ended {
    let closing = match end.fate {
        Fate::Done => Closing::Release(end.reason()),
        Fate::Review => Closing::Review(end.reason()),
        Fate::Failed => Closing::Handoff(end.reason()),
        Fate::Later | Fate::Unavailable(_) | Fate::Trouble => Closing::Leave(end.reason()),
    };
    let head = head.unwrap_or(Head { proof: Some(Box::default()), ..Head::default() });
    let unrecorded =
        end_claim(site, held, closing, head.clone()).err().map(|why| format!("{why:#}"));
    _ = site.client.tell().block_on();
    Ended { end, head, is_barren: false, last_line: None, unrecorded }
}

impl Job<'_> {
    /// The end of work that the loop has given up on.
    pub(super) fn give_up(&mut self) -> End {
        let why = self.miss.as_ref().map_or("it was not done".to_owned(), Miss::summary);
        match &self.miss {
            _ if !self.concerns.is_empty() => {
                End::new(Fate::Review, format!("{}; and {why}", scrutiny::reason(&self.concerns)))
            }
            Some(miss)
                if miss.is_the_bases() && self.holds(FINISHED) && !self.turns.is_half_done =>
            {
                self.proof.awaits_base = true;
                End::new(Fate::Review, format!("{why}; it is tried again when the base has moved"))
            }
            Some(miss) if miss.is_conflict() || miss.is_the_bases() && self.holds(FINISHED) => {
                End::new(Fate::Review, why)
            }
            _ => End::new(Fate::Failed, why),
        }
    }

    fn explain(&self, error: &anyhow::Error) -> End {
        let stop = self.held.stop();
        match () {
            () if self.site.halt.is_pulled() => End::new(Fate::Later, "its worker was stopped"),
            () if let Some(Stop::Recalled(recall)) = &stop => {
                End::new(Fate::Failed, &recall.reason)
            }
            () if let Some(stop) = &stop => End::new(Fate::Later, stop.reason()),
            () if error.is::<Stopped>() => End::new(Fate::Failed, "it was taken back"),
            () if error.is::<Trouble>() || error.is::<std::io::Error>() => End::trouble(error),
            () => End {
                detail: Some(format!("{error:#}")),
                ..End::new(Fate::Failed, "its job failed, and `task logs` on its machine says why")
            },
        }
    }

    pub(super) fn head(&self, commit: Option<String>) -> Head {
        let branch = match &self.landing.landed {
            Some(_) => Some(self.site.repository.base.clone()),
            None => commit.as_ref().map(|_| self.mark.branch()),
        };
        let proof = Proof {
            base: self.proof.base.clone().filter(|it| !it.is_empty()),
            assurance: (self.proof.assurance)
                .filter(|_| !self.is_half_done_and_unproven() || self.landing.landed.is_some()),
            ..self.proof.clone()
        };
        Head { branch, commit, proof: Some(proof.into()) }
    }

    /// Saves the work and shares it, so that another machine could go on from here.
    pub(super) fn keep_going(&mut self) {
        let saved = self.slot.save().map(|it| it.filter(|_| self.purpose == Purpose::Fresh));
        if let Err(why) = saved.and_then(|it| it.map_or(Ok(()), |it| self.share(&it.commit))) {
            self.log().say(&format!("The work so far is not shared: {why:#}"));
        }
    }

    /// Puts `commit` on the remote, unless another holder may be at the task.
    pub(super) fn share(&mut self, commit: &str) -> Result<()> {
        let repository = &self.site.repository;
        let is_lost = matches!(self.held.stop(), Some(Stop::Lost(_) | Stop::Lapsed | Stop::Ended));
        if is_lost || repository.remote.is_none() || self.shared.as_deref() == Some(commit) {
            return Ok(());
        }
        let is_halted = self.site.halt.is_pulled();
        let runner = if is_halted { self.site.last_runner() } else { self.site.runner() };
        let is_withheld = scrutinise(&repository.git, &self.recipe, &self.base, commit)?
            .iter()
            .any(|it| it.risk != Risk::Checks);
        let name = if is_withheld { self.mark.withheld_ref() } else { self.mark.branch_ref() };
        repository.share(
            &runner,
            &name,
            Some(commit),
            self.shared.as_deref(),
            SHARING_TIMES_MAX[usize::from(is_halted)],
        )?;
        if !is_withheld {
            (self.shared, self.has_shared) = (Some(commit.to_owned()), true);
        }
        Ok(())
    }

    pub(super) fn finish(mut self, end: Result<End>) -> Ended {
        self.end_turn();
        let mut end = end.unwrap_or_else(|error| self.explain(&error));
        let is_barren = self.candidate.is_none() && matches!(self.miss, Some(Miss::Unfinished(_)));
        let tail = match &self.miss {
            Some(Miss::Failures(all)) => all.first().map(|it| &it.tail),
            Some(Miss::Unfinished(_)) => Some(&self.turns.tail),
            _ => None,
        };
        let tail = tail.filter(|_| matches!(end.fate, Fate::Review | Fate::Failed));
        let last_line =
            tail.and_then(|it| it.lines().rfind(|it| !it.trim().is_empty())).map(str::to_owned);
        let detail = end.detail.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        self.log().say(&format!("{:?}: {}{detail}", end.fate, end.reason()));
        let is_judged = self.terms.is_some() && matches!(end.fate, Fate::Review | Fate::Failed);
        if end.fate == Fate::Done {
            let ended =
                close(self.site, &self.held, end, Some(self.head(self.landing.landed.clone())));
            self.tidy()
                .unwrap_or_else(|why| self.log().say(&format!("Its branch is left: {why:#}")));
            return ended;
        } else if self.purpose != Purpose::Fresh && !is_judged {
            return self.put_back(end);
        } else if self.purpose != Purpose::Fresh {
            end.fate = Fate::Review;
        }
        self.phase("keeping the work");
        let commit = self.keep(end.fate == Fate::Review).unwrap_or_else(|why| {
            self.remark(&format!("its work is not saved yet: {why:#}"));
            None
        });
        Ended { is_barren, last_line, ..close(self.site, &self.held, end, Some(self.head(commit))) }
    }

    /// Gives the commit that has the work. For a person, that is the one which would land.
    fn keep(&mut self, is_for_review: bool) -> Result<Option<String>> {
        if !self.slot.is_in_use() {
            return Ok(None);
        }
        let (saved, is_for_review) =
            (self.slot.save()?, is_for_review && self.end_if_redacted().is_none());
        let candidate = self
            .candidate
            .clone()
            .filter(|(_, content)| saved.as_ref().is_some_and(|it| it.content == *content));
        if candidate.is_none() {
            self.forget();
        }
        let commit =
            candidate.filter(|_| is_for_review).map(|it| it.0).or(saved.map(|it| it.commit));
        self.slot.leave(commit.as_deref())?;
        if let Some(Err(why)) = commit.as_ref().map(|it| self.share(it)) {
            self.remark(&format!("its work is only on this machine: {why:#}"));
        }
        Ok(commit)
    }

    /// Leaves a task that was waiting as it was found.
    fn put_back(self, end: End) -> Ended {
        if self.slot.is_in_use() {
            let left = self.slot.save().and_then(|_| self.slot.leave(self.source.as_deref()));
            left.unwrap_or_else(|why| self.log().say(&format!("{why:#}")));
        }
        let earlier =
            recorded(&self.detail).map(|(claim, _)| claim).or(self.detail.attempts.last());
        let why = match end.fate {
            Fate::Review | Fate::Failed => format!("it could not be landed, since {}", end.why),
            _ => earlier.and_then(|it| it.closing.clone()).unwrap_or(end.why.clone()),
        };
        let head = earlier.map(|it| Head {
            proof: Some(it.head.proof.clone().unwrap_or_default()),
            ..it.head.clone()
        });
        let closed = close(self.site, &self.held, End::new(Fate::Later, why), head);
        Ended { end, head: self.head(None), ..closed }
    }

    /// Removes the task's refs, but none that has a commit which this job has not seen land.
    fn tidy(&mut self) -> Result<()> {
        let (repository, mut spent) = (&self.site.repository, Vec::from_iter(self.source.clone()));
        spent.extend(
            self.landing
                .landed
                .clone()
                .into_iter()
                .chain(recorded(&self.detail).map(|it| it.1.to_owned())),
        );
        let was_at_work = self.slot.is_in_use() && self.terms.is_some();
        if was_at_work {
            // A fresh attempt has gone on from the latest work, whoever's that was.
            spent.extend(
                self.shared.clone().filter(|_| self.has_shared || self.purpose == Purpose::Fresh),
            );
            spent.extend(repository.git.find(&self.mark.saved_ref()));
        }
        self.slot.leave(self.landing.landed.as_deref())?;
        for (name, removal) in [
            (self.mark.branch_ref(), ["branch", "-D", &self.mark.branch()]),
            (self.mark.saved_ref(), ["update-ref", "-d", &self.mark.saved_ref()]),
        ] {
            if repository.git.find(&name).is_some_and(|it| spent.contains(&it)) {
                let _lock = repository.lock(&self.site.last_runner())?;
                repository.git.ask(&removal)?;
            }
        }
        if repository.git.find(&self.mark.fetched_ref()).is_some() {
            let (runner, name) = (self.site.last_runner(), self.mark.withheld_ref());
            repository.share(&runner, &name, None, None, SHARING_TIMES_MAX[1])?;
        }
        match self.shared.as_ref().filter(|it| spent.contains(it)) {
            Some(shared) => repository.share(
                &self.site.last_runner(),
                &self.mark.branch_ref(),
                None,
                Some(shared),
                SHARING_TIMES_MAX[1],
            ),
            None => Ok(()),
        }
    }
}
