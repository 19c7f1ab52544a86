//! One turn of the agent's.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result};
use creatura_actors::api::ReadTask;
use creatura_actors::client::{TASK_VARIABLE, variables};
use creatura_actors::files;
use creatura_board::payload::EndKind;
use creatura_board::tasks::{Remark, TaskState};
use creatura_front::answers::task_file;
use creatura_front::words;
use tempfile::TempPath;

use super::foreman::{FINISHED, IDLE};
use super::looking::Word;
use super::{End, Fate, Job, News, Terms};
use crate::agent::{Agent, Said, Transcript};
use crate::checks::failing;
use crate::prompt::{self, Brief};
use crate::runner::{Exit, Launch, Watcher};
use crate::scrutiny::{self, Risk};
use crate::spending;

/// Names the file that has the prompt.
const PROMPT_VARIABLE: &str = "CREATURA_PROMPT";
/// How often a turn looks whether the agent has committed, and whether the task is still wanted.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// Work is saved and shared this often besides.
const SAVE_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// The least that a turn is given of what is left for the day.
const SHARE_DOLLARS_MIN: f64 = 1.0;

/// What lasts from one turn to the next.
#[derive(Default)]
pub(super) struct Turns {
    count: u32,
    took: Duration,
    /// The agent's session, and what that has cost so far.
    session: Option<(String, f64)>,
    pub(super) is_set_up: bool,
    /// Whether the last agent to change the work did not see it through.
    pub(super) is_half_done: bool,
    /// The last that the agent has printed.
    pub(super) tail: String,
}

impl Job<'_> {
    /// Gives whether the agent says that it is done, and the attempt's end if this is that.
    pub(super) fn take_turn(&mut self, terms: &Terms) -> Result<(bool, Option<End>)> {
        let before = match &self.candidate {
            None if self.source.is_some() => self.slot.save()?.map(|it| it.content),
            candidate => candidate.clone().map(|it| it.1),
        };
        if self.turns.count > 0 {
            self.keep_going();
        }
        let said = match self.run_agent(terms)? {
            Ok(said) => said,
            Err(end) => return Ok((false, Some(end))),
        };
        let asked = self.own()?.intent.filter(|it| it.wish != EndKind::Release).map(|it| it.report);
        let said = match asked {
            Some(asked) if asked.review.is_some() => {
                Said::NeedsPerson(asked.reason.unwrap_or_default())
            }
            Some(asked) => {
                return Ok((
                    false,
                    Some(End::new(Fate::Failed, "the agent gave it back").saying(asked.reason)),
                ));
            }
            None => said,
        };
        let says_done = matches!(said, Said::Done | Said::NothingToChange(_));
        // Before the checks, during which the worker may die.
        if says_done && self.turns.is_half_done {
            self.turns.is_half_done = self.slot.save()?.is_none_or(|it| Some(it.content) == before);
        }
        self.look(match &said {
            Said::Done | Said::NothingToChange(_) => Word::Done,
            Said::Failed(exit) => Word::Failed(*exit),
            Said::Cut(exit) => Word::Cut(*exit),
            Said::NeedsPerson(_) | Said::Unavailable(..) | Said::Spent => Word::Asks,
        })?;
        let is_idle = self.candidate.as_ref().is_none_or(|it| Some(&it.1) == before.as_ref());
        if is_idle {
            self.note(IDLE);
        } else {
            self.turns.is_half_done = !self.holds(FINISHED) && !says_done;
        }
        let end = match said {
            Said::NeedsPerson(words) => {
                End::new(Fate::Review, "the agent asks").saying(Some(words))
            }
            Said::NothingToChange(words) if is_idle && !self.is_conflicted() => {
                End::new(Fate::Review, "the agent finds nothing to change").saying(Some(words))
            }
            _ if self.concerns.iter().any(|it| it.risk == Risk::Agents) => {
                End::new(Fate::Review, scrutiny::reason(&self.concerns))
            }
            Said::Unavailable(why, span) => End {
                detail: Some(why),
                ..End::new(Fate::Unavailable(span), "its agent is out of quota, or out of reach")
            },
            Said::Spent => {
                End::new(Fate::Later, "its agent has spent its share of the day's budget")
            }
            Said::Cut(Exit::TimedOut) => End::new(
                Fate::Failed,
                format!("the agent timed out after {}", words::span(terms.timeout)),
            ),
            Said::Cut(Exit::Silent) => End::new(
                Fate::Failed,
                format!("the agent was silent for {}", words::span(terms.silence)),
            ),
            _ => return Ok((says_done, None)),
        };
        Ok((says_done && self.holds(FINISHED), Some(end)))
    }

    pub(super) fn is_conflicted(&self) -> bool {
        self.miss.as_ref().is_some_and(prompt::Miss::is_conflict)
    }

    fn run_agent(&mut self, terms: &Terms) -> Result<Result<Said, End>> {
        let left = terms.daily_cost - spending::add(&self.site.home, 0.0)?;
        if terms.agent.has_cost() && left <= 0.0 {
            return Ok(Err(End::new(Fate::Later, "the day's budget is spent")));
        }
        self.slot.set_finished(false)?;
        self.set_up()?;
        if let Some(end) = self.end_if_redacted() {
            return Ok(Err(end));
        }
        self.turns.count += 1;
        let (session, paid) = self.turns.session.take().unzip();
        let comments = self.new_comments()?;
        let prompt = self.prompt(session.is_some().then_some(&comments))?;
        let prompt_file = TempPath::try_from_path(self.log().beside("prompt.md"))?;
        let task_file = fs::write(&prompt_file, &prompt)
            .and_then(|()| self.held.lend(self.log().beside("task.json"), task_file))
            .with_context(|| format!("can't write {}", prompt_file.display()))?;

        let dollars = (left / terms.jobs as f64).max(left.min(SHARE_DOLLARS_MIN));
        let launch = terms.agent.launch(
            &self.recipe,
            session.as_deref(),
            dollars,
            terms.timeout.saturating_sub(self.turns.took),
        );
        let mut launch = Launch { input: prompt, silence: terms.silence, ..launch };
        self.examiner.place(&mut launch.command, &self.slot.agent.path);
        launch
            .command
            .envs(variables(self.held.claim()))
            .env("CREATURA_HOME", self.site.home.path());
        launch.command.env(PROMPT_VARIABLE, &prompt_file).env(TASK_VARIABLE, task_file.path());
        self.log().say(&format!("Turn {} of {}.", self.turns.count, terms.agent.name()));
        self.phase(&format!("agent, turn {}", self.turns.count));

        let (runner, began, moved) = (self.runner(), Instant::now(), self.slot.last_move());
        let mut watch = Watch {
            job: self,
            agent: &terms.agent,
            prompt_file: &prompt_file,
            heard: Transcript::default(),
            looked: began,
            saved: began,
            moved,
            end: None,
        };
        let ran = runner.run(launch, &mut watch);
        let Watch { heard, end, .. } = watch;
        self.turns.took += began.elapsed();
        // A session that is resumed reports all that it has ever cost.
        let total = heard.cost.unwrap_or(paid.unwrap_or_default());
        spending::add(
            &self.site.home,
            total - paid.filter(|paid| *paid <= total).unwrap_or_default(),
        )?;
        if let Some(end) = end {
            return Ok(Err(end));
        }
        let said = terms.agent.said(&heard, ran?.exit);
        self.turns.session = heard.session.filter(|_| said == Said::Done).map(|id| (id, total));
        Ok(Ok(said))
    }

    fn set_up(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.turns.is_set_up, true) {
            return Ok(());
        }
        self.phase("setting up");
        let (examiner, recipe) = (&self.examiner, &self.recipe);
        let failure = match recipe.setup {
            Some(_) => self.slot.set_up(|tree| examiner.furnish(tree, recipe))?,
            None => examiner.furnish(&self.slot.agent, recipe)?,
        };
        // The task may be to mend that.
        if let Some(failure) = failure {
            self.remark(&format!("{} in the agent's tree", failing(&[failure])));
        }
        Ok(())
    }

    fn new_comments(&mut self) -> Result<Vec<Remark>> {
        let mut comments = Vec::new();
        if self.turns.count > 1 {
            comments = self.site.task(&self.examiner.runner, &self.detail.task.work)?.comments;
            comments.retain(|new| self.detail.comments.iter().all(|old| old.id != new.id));
            self.detail.comments.extend(comments.clone());
        }
        Ok(comments)
    }

    /// A session that is resumed needs only the `news`.
    fn prompt(&self, news: Option<&[Remark]>) -> Result<String> {
        let checks =
            self.recipe.checks_for(&self.detail.task.fields.checks).map_err(anyhow::Error::msg)?;
        Ok(match (&self.miss, news) {
            (Some(miss), Some(comments)) => prompt::news(miss, comments),
            (miss, _) => {
                let is_carried = self.source.is_some() && self.turns.count == 1;
                Brief {
                    detail: &self.detail,
                    briefing: &self.rebriefing.as_deref().unwrap_or(self.held.grant()).briefing,
                    checks: &checks,
                    is_carried,
                    miss: miss.as_ref(),
                }
                .text()
            }
        })
    }
}

struct Watch<'a, 'b> {
    job: &'a mut Job<'b>,
    agent: &'a Agent,
    prompt_file: &'a Path,
    heard: Transcript,
    looked: Instant,
    saved: Instant,
    moved: Option<SystemTime>,
    end: Option<End>,
}

impl Watcher for Watch<'_, '_> {
    fn hear(&mut self, line: &str) {
        for text in self.agent.hear(&mut self.heard, line) {
            self.job.log().line(&text);
            if let Some(last) = text.lines().rfind(|it| !it.trim().is_empty()) {
                (self.job.tell)(News::Output(last));
                last.clone_into(&mut self.job.turns.tail);
            }
        }
    }

    fn goes_on(&mut self) -> bool {
        if self.looked.elapsed() < LOOK_INTERVAL {
            return true;
        }
        let (moved, job) = (self.job.slot.last_move(), &mut *self.job);
        if std::mem::replace(&mut self.moved, moved) != moved
            || self.saved.elapsed() >= SAVE_INTERVAL
        {
            job.keep_going();
            self.saved = Instant::now();
        }
        if job.follow_redactions() {
            let write = |it: &mut fs::File| anyhow::Ok(it.write_all(job.prompt(None)?.as_bytes())?);
            _ = files::replace(self.prompt_file, 0o600, write)
                .or_else(|_| fs::remove_file(self.prompt_file));
        }
        let task = job
            .site
            .client
            .call_blocking(ReadTask::new(job.detail.task.work.clone(), 0))
            .ok()
            .flatten();
        self.end = task
            .filter(|it| it.task.unheld == TaskState::Cancelled)
            .map(|_| End::new(Fate::Later, "it was cancelled"))
            .or_else(|| job.is_blank(&job.detail.task).then(End::redacted));
        self.looked = Instant::now();
        self.end.is_none()
    }
}
