//! Work that has passed: landing it on the base, or putting it before a person.
//!
//! A task lands once because of git alone. Its commit is pushed only on top of a base that was fetched
//! and found to lack its trailer, and without force. The claim on the base only spares checks that
//! another's push would waste.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use creatura_actors::api::Hold;
use creatura_actors::client::{ClaimRequest, HeldClaim};
use creatura_board::session::LANDING_PREFIX;
use creatura_board::tasks::TaskState;
use creatura_board::{Bid, ClaimView, Closing, Work};
use creatura_front::words;
use pollster::FutureExt;

use super::looking::Word;
use super::{End, Fate, Job, Route};
use crate::mark::Mark;
use crate::recipe::FILE;
use crate::runner::{Launch, Stopped};
use crate::scrutiny::{self, Risk};
use crate::site::{RETRY_PAUSE, insist};

/// Pushes that may lose to others', and that the remote may refuse though the base has not moved.
const PUSHES_MAX: u32 = 20;
const REFUSALS_MAX: u32 = 3;
/// From this return on, a job keeps its turn while its agent works, so that it can't lose for ever.
const RETURNS_YIELDED_MAX: u32 = 3;
/// So that a machine which dies as it lands holds nobody up for long.
const LEASE_MAX: Duration = Duration::from_secs(60);
const PULL_REQUEST_TIME_MAX: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Landing {
    /// The claim on the base.
    turn: Option<HeldClaim>,
    returns: u32,
    /// The commit on the base that has the work.
    pub(super) landed: Option<String>,
}

impl Job<'_> {
    /// `None` if the work goes back to the agent.
    pub(super) fn deliver(&mut self) -> Result<Option<End>> {
        if let Some(end) = self.end_if_redacted() {
            return Ok(Some(end));
        }
        let route = self.terms.map_or(Route::Land, |it| it.route);
        if route == Route::Land && self.reservation().is_none() {
            let end = self.land()?;
            self.landing.returns += 1;
            if end.is_none() && self.landing.returns < RETURNS_YIELDED_MAX {
                self.end_turn();
                self.site.client.tell().block_on()?;
            }
            return Ok(end);
        }
        let ready = format!("it is ready on {}", self.mark.branch());
        let mut end = End::new(Fate::Review, self.reservation().unwrap_or(ready));
        if route == Route::PullRequest && self.concerns.iter().all(|it| it.risk == Risk::Checks) {
            match self.open_pull_request() {
                Ok(url) if self.reservation().is_none() => end.why = format!("it is in {url}"),
                Ok(url) => end.why += &format!("; it is in {url}"),
                Err(why) if why.is::<Stopped>() => return Err(why),
                Err(why) => {
                    (end.why, end.detail) = (
                        format!("{}, and no pull request could be opened", end.why),
                        Some(format!("{why:#}")),
                    )
                }
            }
        }
        Ok(Some(end))
    }

    /// Why it must not land by itself.
    fn reservation(&self) -> Option<String> {
        match () {
            () if !self.concerns.is_empty() => Some(scrutiny::reason(&self.concerns)),
            () if self.is_sent_back => Some("it is just what a person has sent back".to_owned()),
            () if self.is_half_done_and_unproven() => {
                Some("its agent has added nothing to work that was left unfinished".to_owned())
            }
            () => (self.terms.is_some() && self.proof.checks.is_empty())
                .then(|| format!("nothing has checked it, since the base's {FILE} has no checks")),
        }
    }

    fn commit(&self) -> Result<String> {
        self.candidate.clone().map(|(commit, _)| commit).context("there is no work")
    }

    fn land(&mut self) -> Result<Option<End>> {
        let (repository, runner) = (&self.site.repository, self.runner());
        self.await_turn()?;
        let mut refusals = Vec::new();
        for _ in 0..PUSHES_MAX {
            self.phase("landing");
            let tip = repository.fetch(&runner)?;
            if tip != self.base {
                refusals.clear();
                if let Some(found) = repository.landed(&self.mark, Some(&self.base), &tip)? {
                    return self.confirm(found).map(Some);
                }
                self.stand_on(tip.clone(), Some(self.commit()?))?;
                if self.miss.is_some() {
                    return Ok(None);
                }
                self.look(Word::Done)?;
                match self.reservation() {
                    _ if self.candidate.is_none() && !self.is_conflicted() => {
                        return self.confirm(tip).map(Some);
                    }
                    _ if !self.has_passed() => return Ok(None),
                    Some(why) => return Ok(Some(End::new(Fate::Review, why))),
                    None => self.phase("landing"),
                }
            } else if refusals.len() >= REFUSALS_MAX as usize {
                let why = match &repository.remote {
                    Some(remote) => format!(
                        "{remote} refuses a push to {}; if that takes only pull requests, work with --pr",
                        repository.base
                    ),
                    None => format!(
                        "{} can't be moved on, as when uncommitted changes are in the way",
                        repository.base
                    ),
                };
                return Ok(Some(End { detail: refusals.pop(), ..End::new(Fate::Review, why) }));
            }
            if let Some(why) = self.objection()? {
                return Ok(Some(End::new(Fate::Later, why)));
            }
            let commit = self.commit()?;
            let Some(complaint) = repository.advance(&runner, &commit)? else {
                let end =
                    End::new(Fate::Done, format!("landed on {} as {commit:.12}", repository.base));
                self.landing.landed = Some(commit);
                return Ok(Some(end));
            };
            self.log().say(&format!("The base was not moved: {complaint}"));
            runner.pause(RETRY_PAUSE * refusals.len() as u32)?;
            refusals.push(complaint);
        }
        Ok(Some(End::new(Fate::Later, "the base keeps moving")))
    }

    fn await_turn(&mut self) -> Result<()> {
        if self.landing.turn.as_ref().is_some_and(|it| it.stop().is_none()) {
            return Ok(());
        }
        self.end_turn();
        self.phase("waiting to land");
        let (claim, client, runner) = (self.held.claim(), self.held.client(), self.runner());
        let work = Work {
            key: format!("{LANDING_PREFIX}{:.200}", self.site.repository.base).parse()?,
            repo: self.site.repo.clone(),
        };
        let (lease_ms, goal) = (
            Some(claim.lease.min(LEASE_MAX).as_millis() as u64),
            Some(format!("landing {}", claim.work.key)),
        );
        let request =
            ClaimRequest::key(Bid { lease_ms, goal, again: true, guarded: true, ..Bid::new(work) });
        let request = ClaimRequest { waits: true, ..request };
        match insist(&runner, || {
            client.ask_while(&request, Some(|span| runner.pause(span).is_ok()), |_| {}).block_on()
        })? {
            Ok(grant) => self.landing.turn = Some(client.hold(grant, None, None)),
            Err(_) if runner.is_stopped() => bail!(Stopped),
            Err(denial) => bail!("can't claim the base: {}", words::denial(&denial)),
        }
        Ok(())
    }

    /// The witnesses hear of it with the next round.
    pub(super) fn end_turn(&mut self) {
        if let Some(turn) = self.landing.turn.take() {
            super::ending::end_claim(
                self.site,
                &turn,
                Closing::Leave("its turn is over".into()),
                Default::default(),
            )
            .ok();
        }
    }

    /// Its own claim as this vessel now has it, unless it must stop.
    pub(super) fn own(&self) -> Result<ClaimView> {
        let ClaimView { holder, session, work, .. } = self.held.claim();
        let hold = Hold::new(holder.name.clone(), session.clone(), work.clone());
        let own = insist(&self.examiner.runner, || self.site.client.call_blocking(hold.clone()))?;
        Ok(own.ok().filter(|it| it.recall.is_none()).ok_or(Stopped)?)
    }

    /// Why the task, as a majority has it now, is not to land.
    fn objection(&self) -> Result<Option<String>> {
        self.site.catch_up(&self.examiner.runner)?;
        self.own()?;
        let now = self.site.task(&self.examiner.runner, &self.detail.task.work)?;
        let blocker = now.blockers.iter().find(|it| it.state != Some(TaskState::Done));
        Ok(match now.task.unheld {
            TaskState::Cancelled => Some("it was cancelled".to_owned()),
            _ if let Some(blocker) = blocker => {
                Some(format!("it now waits for {}", blocker.work.key))
            }
            _ if self.is_blank(&now.task) => Some("its text was redacted".to_owned()),
            _ if now.task.is_edited_since_claim() => Some("it was edited meanwhile".to_owned()),
            TaskState::Ready | TaskState::Review | TaskState::SetAside => None,
            other => Some(format!("it is now {}", words::tasks::state(other))),
        })
    }

    /// Gives its address. A branch that has one already keeps that.
    fn open_pull_request(&mut self) -> Result<String> {
        self.phase("opening a pull request");
        self.share(&self.commit()?)?;
        let (repository, task) = (&self.site.repository, &self.detail.task);
        let checks = words::tasks::checks(&self.head(None)).map(|it| format!("Checks: {it}."));
        let parts = [task.fields.body.clone()]
            .into_iter()
            .chain(checks)
            .chain(self.reservation().map(|it| format!("Look closely: {it}.")));
        let body = Vec::from_iter(parts.filter(|it| !it.is_empty()).chain([self.mark.trailers()]))
            .join("\n\n");
        let mut gh = Command::new("gh");
        gh.current_dir(repository.root()).args([
            "pr",
            "create",
            "--base",
            &repository.base,
            "--head",
            &self.mark.branch(),
        ]);
        gh.args(["--title", &Mark::subject(task.title()), "--body-file", "-"])
            .env("GH_PROMPT_DISABLED", "1");
        let ran = self
            .runner()
            .run_quietly(Launch { input: body, ..Launch::new(gh, PULL_REQUEST_TIME_MAX) })?;
        let url =
            ran.tail.split_whitespace().rfind(|it| it.starts_with("http") && it.contains("/pull/"));
        match url {
            Some(url) if ran.is_success() || ran.tail.contains("already exists") => {
                Ok(url.to_owned())
            }
            None if ran.is_success() => Ok("a pull request".to_owned()),
            _ => bail!("gh says: {}", ran.complaint()),
        }
    }
}
