//! One attempt at one task, as a world for the agent loop.
//!
//! It has two tools. `agent` is to bring about that the work is changed, finished and checked, and the
//! control layer judges it by those facts. `deliver` needs them, and lands the work or puts it up for review.

mod beginning;
mod delivering;
mod ending;
mod foreman;
mod looking;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use creatura_actors::client::{Grant, HeldClaim};
use creatura_agent::seats::Planner;
use creatura_agent::{Case, Creatura, Facts, Report, Task, Tool, Verdict, World, WorldError};
use creatura_board::payload::{Assurance, Proof};
use creatura_board::tasks::TaskDetail;
use creatura_ledger::REDACTED;
use pollster::FutureExt;

pub use self::ending::{End, Ended, Fate};
use self::foreman::{AGENT, CHANGED, CHECKED, DELIVER, DELIVERED, FINISHED, Foreman, OVER};
use crate::agent::Agent;
use crate::checks::Examiner;
use crate::logs::Log;
use crate::mark::Mark;
use crate::prompt::Miss;
use crate::recipe::Recipe;
use crate::runner::Runner;
use crate::scrutiny::Concern;
use crate::site::Site;
use crate::slot::Slot;

/// What becomes of work that has passed.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// It waits on its branch for a person.
    Review,
    /// It is pushed to the base.
    Land,
    /// It waits in a pull request.
    PullRequest,
}

/// Who does the work, and within what limits.
pub struct Terms {
    /// Who.
    pub agent: Agent,
    /// See [`Route`].
    pub route: Route,
    /// How often in a row the agent may fall short in one attempt.
    pub turns: u32,
    /// The agent's time in one attempt.
    pub timeout: Duration,
    /// How long it may print nothing.
    pub silence: Duration,
    /// Dollars a day, for all workers of the home.
    pub daily_cost: f64,
    /// Jobs at once.
    pub jobs: usize,
}

/// Why a task is claimed.
#[derive(Clone, PartialEq)]
pub(crate) enum Purpose {
    /// It is ready.
    Fresh,
    /// It waits for a person, and the base may have settled that.
    Revisit,
    /// A person has approved this commit.
    Land { commit: String, is_checked: bool },
}

/// What a job tells as it goes.
pub enum News<'a> {
    /// What it is now doing.
    Phase(&'a str),
    /// A line of its agent's.
    Output(&'a str),
    /// What the facts have shown, or what has gone wrong beside the work.
    Step(&'a str),
}

struct Job<'a> {
    site: &'a Site,
    slot: &'a mut Slot,
    held: HeldClaim,
    purpose: Purpose,
    /// `None` if there is no agent.
    terms: Option<&'a Terms>,
    tell: &'a dyn Fn(News<'_>),
    /// With the text that its claim has pinned.
    detail: TaskDetail,
    /// What it was told after the last redaction.
    rebriefing: Option<Arc<Grant>>,
    mark: Mark,
    examiner: Examiner,
    /// The base's commit on which the work stands, and what that says.
    base: String,
    recipe: Recipe,
    /// The earlier work from which it has gone on.
    source: Option<String>,
    /// What the remote's branch is known to have.
    shared: Option<String>,
    /// Whether this job has put that there.
    has_shared: bool,
    /// The rest is what was last seen.
    facts: Facts,
    /// The work as it would land, and its content.
    candidate: Option<(String, String)>,
    proof: Proof,
    concerns: Vec<Concern>,
    /// Whether a person has turned down this very change.
    is_sent_back: bool,
    miss: Option<Miss>,
    turns: turn::Turns,
    landing: delivering::Landing,
    end: Option<Result<End>>,
}

/// Sees a claimed task through, keeps its work, and ends the claim.
pub(crate) fn run(
    site: &Site,
    slot: &mut Slot,
    held: &HeldClaim,
    purpose: Purpose,
    terms: Option<&Terms>,
    tell: &dyn Fn(News<'_>),
) -> Ended {
    let claim = held.claim();
    let detail = held.grant().briefing.task.as_deref().cloned().context("its task is gone");
    let (detail, log) =
        match detail.and_then(|it| Log::open(&site.home, &it.task.work).map(|log| (it, log))) {
            Ok(both) => both,
            Err(why) => return ending::close(site, held, End::trouble(&why), None),
        };
    let runner = Runner::new(&site.client, site.halt.clone(), Some(held.clone()));
    let examiner =
        Examiner::new(site.repository.clone(), runner, log, claim.work.key.as_str(), slot.number);
    let mark = site.mark(&detail.task.work, claim.cycle);
    let mut job = Job {
        site,
        slot,
        held: held.clone(),
        purpose,
        terms,
        tell,
        detail,
        rebriefing: None,
        mark,
        examiner,
        base: String::new(),
        recipe: Recipe::default(),
        source: None,
        shared: None,
        has_shared: false,
        facts: Facts::default(),
        candidate: None,
        proof: Proof::default(),
        concerns: Vec::new(),
        is_sent_back: false,
        miss: None,
        turns: Default::default(),
        landing: Default::default(),
        end: None,
    };
    let end = job.see_through();
    job.finish(end)
}

/// Hands off a task whose job keeps crashing.
pub(crate) fn abandon(site: &Site, held: &HeldClaim) -> Ended {
    ending::close(
        site,
        held,
        End::new(Fate::Failed, "its job keeps crashing; please report this"),
        None,
    )
}

impl Job<'_> {
    fn see_through(&mut self) -> Result<End> {
        if let Some(end) = self.begin()? {
            return Ok(end);
        }
        let mut creatura =
            Creatura::new(Foreman::new(self.terms.map_or(0, |it| it.turns)), Planner::default());
        creatura.ticks_max = u32::MAX;
        let (mut case, mut told) = (Case::open(&mut creatura, self, Task::new([DELIVERED]))?, 0);
        loop {
            let ending = case.tick(self)?;
            let acts = Vec::from_iter(case.run().acts().skip(told));
            told += acts.len();
            acts.into_iter().for_each(|(tool, verdict)| self.record(tool, verdict));
            if ending.is_some() {
                return self.end.take().unwrap_or_else(|| Ok(self.give_up()));
            }
        }
    }

    /// Tells the fleet what the control layer has made of an act that fell short.
    fn record(&self, tool: &str, verdict: Verdict) {
        let Some(why) = self.miss.as_ref().filter(|_| self.end.is_none()).map(Miss::summary) else {
            return;
        };
        self.step(&match verdict {
            Verdict::Landed => return,
            _ if tool == DELIVER => format!("it can't land, since {why}"),
            Verdict::Lied => format!("the agent said done, but {why}"),
            Verdict::HonestFailure => why,
        });
    }

    /// Forgets whatever text has been redacted. True if there may have been any.
    fn follow_redactions(&mut self) -> bool {
        let is_news =
            |new: &Arc<Grant>| self.rebriefing.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new));
        let Some(grant) = self.held.rebriefing().block_on().filter(is_news) else { return false };
        if let Some(task) = &grant.briefing.task {
            // Any other comment is still news to the agent.
            let told = std::mem::replace(&mut self.detail, TaskDetail::clone(task)).comments;
            self.detail.comments.retain(|new| told.iter().any(|old| old.id == new.id));
        }
        self.rebriefing = Some(grant);
        true
    }

    /// The end of a job whose agent has no task to read, and whose commit may have the title that was.
    fn end_if_redacted(&mut self) -> Option<End> {
        self.follow_redactions();
        self.is_blank(&self.detail.task).then(End::redacted)
    }

    fn is_blank(&self, task: &creatura_board::tasks::Task) -> bool {
        self.terms.is_some() && task.title() == REDACTED
    }

    fn step(&self, text: &str) {
        self.remark(text);
        if let Err(why) = self.held.progress(text, false).block_on() {
            self.log().say(&format!("That is not in the ledger: {why}"));
        }
    }

    /// For this machine alone.
    fn remark(&self, text: &str) {
        self.log().say(text);
        (self.tell)(News::Step(text));
    }

    fn phase(&self, text: &str) {
        (self.tell)(News::Phase(text));
    }

    fn log(&self) -> &Log {
        &self.examiner.log
    }

    fn runner(&self) -> Runner {
        self.examiner.runner.clone()
    }

    fn holds(&self, fact: &str) -> bool {
        self.facts.contains(fact)
    }

    fn note(&mut self, fact: &str) {
        self.facts.insert(fact.to_owned());
    }

    /// An agent's word says nothing of what another has left half done.
    fn is_half_done_and_unproven(&self) -> bool {
        self.turns.is_half_done && self.proof.assurance != Some(Assurance::Proven)
    }

    fn has_passed(&self) -> bool {
        [CHANGED, FINISHED, CHECKED].iter().all(|fact| self.holds(fact))
    }
}

impl World for Job<'_> {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn tools(&self) -> Vec<Tool> {
        let passed = [CHANGED, FINISHED, CHECKED];
        let deliver = Tool::new(DELIVER).requiring(passed).granting([DELIVERED]).released();
        self.terms.map(|_| Tool::new(AGENT).granting(passed)).into_iter().chain([deliver]).collect()
    }

    fn act(&mut self, tool: &str, _: Option<&str>) -> Result<Report, WorldError> {
        let (says_done, end) = match self.terms.filter(|_| tool == AGENT) {
            Some(terms) => self
                .take_turn(terms)
                .map_or_else(|why| (false, Some(Err(why))), |(said, end)| (said, end.map(Ok))),
            None => (false, self.deliver().transpose()),
        };
        match &end {
            Some(Ok(_)) if tool == DELIVER => self.note(DELIVERED),
            Some(_) => self.note(OVER),
            None => {}
        }
        self.end = end;
        Ok(if says_done {
            Report::success([FINISHED], "done")
        } else {
            Report::failure("not done")
        })
    }
}
