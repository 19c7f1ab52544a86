//! What one job's actor does: wait for a task, and see it through.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use creatura_actors::api::{ReadTasks, Terms};
use creatura_actors::client::{ClaimRequest, HeldClaim};
use creatura_actors::{Client, machine};
use creatura_board::Denial;
use creatura_board::tasks::{TaskQuery, TaskState, Wish};
use creatura_front::words;
use pollster::FutureExt;

use super::{EventKind, Worker};
use crate::job::{self, Fate, Purpose};
use crate::runner::Stopped;
use crate::site::{RETRY_PAUSE, needs_person};
use crate::slot::Slot;
use crate::supervisor::Hand;
use crate::{logs, spending};

/// A job that has crashed this often would do so again.
const CRASHES_MAX: u32 = 3;
const IDLE_POLL: Duration = Duration::from_millis(100);
/// Old logs are removed before the first job, and after this many.
const PRUNING_JOBS: u64 = 100;

pub(super) struct Slotted {
    worker: Arc<Worker>,
    /// Among its worker's jobs.
    place: usize,
    slot: Slot,
    /// It stays here through a crash.
    current: Option<(HeldClaim, Purpose)>,
}

impl Slotted {
    pub(super) fn new(worker: Arc<Worker>, place: usize, slot: Slot) -> Self {
        Self { worker, place, slot, current: None }
    }
}

impl Hand for Slotted {
    fn work(&mut self, crashes: u32) -> Result<bool> {
        let (worker, place) = (&*self.worker, self.place);
        if crashes > CRASHES_MAX && worker.site.halt.is_pulled() {
            return Ok(false);
        } else if crashes < CRASHES_MAX {
            self.slot.rescue()?.iter().for_each(|it| worker.tell(EventKind::Note, None, it));
        }
        if self.current.is_none() {
            self.current = match worker.take() {
                Err(why) if why.is::<Stopped>() => None,
                taken => taken?,
            };
        }
        let Some((held, purpose)) = self.current.clone() else { return Ok(false) };
        worker.began(place, &held, &purpose, crashes);
        let ended = match crashes < CRASHES_MAX {
            true => job::run(
                &worker.site,
                &mut self.slot,
                &held,
                purpose.clone(),
                Some(&worker.orders.terms),
                &|news| worker.hear(place, news),
            ),
            false => job::abandon(&worker.site, &held),
        };
        self.current = None;
        if worker.ended(place, &held, &purpose, &ended) % PRUNING_JOBS == 1 {
            logs::prune(&worker.site.home);
        }
        // So that a healthy worker gets the next attempt.
        if ended.end.fate == Fate::Failed {
            _ = worker.site.runner().pause(RETRY_PAUSE);
        }
        Ok(true)
    }
}

impl Worker {
    /// `None` once there is nothing left to do.
    fn take(&self) -> Result<Option<(HeldClaim, Purpose)>> {
        let (runner, client) = (self.site.runner(), self.fresh_client());
        let request = ClaimRequest {
            waits: !self.orders.until_empty,
            waits_for_witnesses: true,
            ..self.on_terms(ClaimRequest::task(None, self.wish()))
        };
        loop {
            runner.pause(Duration::ZERO)?;
            let epoch = self.state().epoch;
            if self.is_paused()? {
                runner.pause(IDLE_POLL)?;
                if self.is_over(epoch) && self.is_none_ready() {
                    return Ok(None);
                }
                continue;
            } else if let Some(held) = self.revisit(false)? {
                return Ok(Some((held, Purpose::Revisit)));
            }
            let goes_on = |span| {
                runner.pause(span).is_ok()
                    && self.state().standing.pause.is_none()
                    && !self.is_sweep_due()
            };
            let on_wait = |denial: &Denial| {
                self.waits(matches!(denial, Denial::Unwitnessed(_)).then(|| words::denial(denial)))
            };
            match client.ask_while(&request, Some(goes_on), on_wait).block_on() {
                Ok(Ok(grant)) => {
                    self.waits(None);
                    return Ok(Some((client.hold(grant, None, None), Purpose::Fresh)));
                }
                Ok(Err(denial @ Denial::Revoked(_))) => bail!("{}", words::denial(&denial)),
                Ok(Err(Denial::NoOffer(_))) if self.is_over(epoch) => {
                    let held = self.revisit(true)?;
                    return Ok(held.map(|held| (held, Purpose::Revisit)));
                }
                Ok(Err(_)) => runner.pause(IDLE_POLL)?,
                Err(error) if needs_person(&error) => return Err(error.into()),
                Err(error) => {
                    self.waits(Some(error.to_string()));
                    runner.pause(RETRY_PAUSE)?;
                }
            }
        }
    }

    /// Each job has a session of its own.
    pub(super) fn fresh_client(&self) -> Client {
        self.site.client.speaking_as(self.site.client.cell.clone(), Some(machine::fresh_session()))
    }

    pub(super) fn on_terms(&self, mut request: ClaimRequest) -> ClaimRequest {
        request.wanted.set_terms(Terms {
            lease_ms: self.orders.lease.map(|it| it.as_millis() as u64),
            ..Terms::default()
        });
        request.kept(true)
    }

    /// Whether it is to end with the tasks, and no job has been at one since `epoch`. That might give its task back.
    fn is_over(&self, epoch: u64) -> bool {
        let state = self.state();
        self.orders.until_empty
            && state.epoch == epoch
            && state.standing.jobs.iter().all(Option::is_none)
    }

    pub(super) fn query(&self, states: &[TaskState]) -> TaskQuery {
        let wish = self.wish();
        TaskQuery {
            within: wish.within(),
            labels: wish.labels,
            states: states.into(),
            ..TaskQuery::default()
        }
    }

    fn wish(&self) -> Wish {
        Wish { repo: self.site.repo.clone(), labels: self.orders.labels.clone(), is_strict: true }
    }

    fn is_none_ready(&self) -> bool {
        let query = TaskQuery { count_max: Some(1), ..self.query(&[TaskState::Ready]) };
        self.site
            .client
            .read(ReadTasks::new(query, None), 1)
            .block_on()
            .is_ok_and(|(tasks, _)| tasks.is_empty())
    }

    /// Ends a pause whose time is up, and begins one if the day's budget is spent, or the base is still out of reach.
    fn is_paused(&self) -> Result<bool> {
        let (pause, terms) = (self.standing().pause, &self.orders.terms);
        if pause.as_ref().is_some_and(|(until, _)| machine::now() < *until) {
            return Ok(true);
        } else if terms.agent.has_cost()
            && spending::add(&self.site.home, 0.0).unwrap_or_default() >= terms.daily_cost
        {
            self.pause(
                spending::until_tomorrow(),
                &format!("it has spent its ${} for the day (--daily-cost)", terms.daily_cost),
                None,
            );
            return Ok(true);
        }
        let is_in_doubt = self.state().is_in_doubt;
        let repository = &self.site.repository;
        match is_in_doubt
            .then(|| anyhow::Ok(repository.recipe(&repository.fetch(&self.site.runner())?)?))
        {
            Some(Err(why)) if why.is::<Stopped>() => return Err(why),
            Some(Err(why)) => self.trouble(format!("{why:#}")),
            _ => self.resume(pause),
        }
        Ok(self.state().standing.pause.is_some())
    }
}
