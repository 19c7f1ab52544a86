//! A worker: it tries what it needs, shows itself on the board, and has its jobs take tasks.

mod hand;
mod reporting;
mod revisiting;
mod starting;

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use creatura_actors::client::{ClaimRequest, HeldClaim};
use creatura_actors::{block_on, machine};
use creatura_board::session::WORKER_PREFIX;
use creatura_board::{Bid, Closing, Work, WorkKey};
use pollster::FutureExt;

use self::hand::Slotted;
pub use self::reporting::{Event, EventKind};
use crate::job::{Route, Terms};
use crate::roster::Standing;
use crate::site::Site;
use crate::slot::Slot;
use crate::supervisor::{lock, supervise};

/// What a worker is to do.
pub struct Orders {
    /// Its agent, and the limits of each job.
    pub terms: Terms,
    /// It takes only tasks with all of these.
    pub labels: Vec<String>,
    /// Whether it ends once there is nothing to take, and no held task blocks another.
    pub until_empty: bool,
    /// Of its claims, unless that is the usual one.
    pub lease: Option<Duration>,
    /// A shell command that is run when a person is needed.
    pub notify: Option<String>,
}

/// A worker that has yet to start, or is running.
pub struct Worker {
    /// Its vessel and its clone.
    pub site: Site,
    orders: Orders,
    events: Sender<Event>,
    state: Mutex<State>,
    sweep: Mutex<revisiting::Sweep>,
    /// The claim that shows it on the board.
    presence: Mutex<Option<HeldClaim>>,
}

struct State {
    standing: Standing,
    /// How many jobs have ended.
    epoch: u64,
    /// Troubles in a row, and whether the base must be fetched before the next claim.
    troubles: u32,
    is_in_doubt: bool,
    /// The tasks at which, in a row, its agent has failed without changing anything.
    barren: Vec<WorkKey>,
    /// How often it has done so since those were too many.
    breakdowns: u32,
    /// The cause of the last pause of which a person was told.
    notified: Option<String>,
    /// Why it can't claim, as it last said.
    waiting: Option<String>,
}

impl Worker {
    /// Fails, having claimed nothing, if it could not do a task.
    pub fn new(site: Site, orders: Orders, events: Sender<Event>) -> Result<Arc<Self>> {
        let (repository, terms) = (&site.repository, &orders.terms);
        let route = match terms.route {
            Route::Review => "for review".to_owned(),
            Route::Land => format!("landing on {}", repository.base),
            Route::PullRequest => "by pull requests".to_owned(),
        };
        let labels = String::from_iter(orders.labels.iter().map(|label| format!(" [{label}]")));
        let jobs =
            if terms.jobs == 1 { "1 job".to_owned() } else { format!("{} jobs", terms.jobs) };
        let standing = Standing {
            process: machine::this_process(),
            folder: repository.root().to_string_lossy().into_owned(),
            about: format!("{jobs}, {route}{labels}"),
            since: machine::now(),
            jobs: vec![None; terms.jobs],
            pause: None,
            done: 0,
            review: 0,
            failed: 0,
        };
        let state = State {
            standing,
            epoch: 0,
            troubles: 0,
            is_in_doubt: false,
            barren: Vec::new(),
            breakdowns: 0,
            notified: None,
            waiting: None,
        };
        let worker = Self {
            site,
            orders,
            events,
            state: state.into(),
            sweep: Mutex::default(),
            presence: Mutex::default(),
        };
        worker.try_out()?;
        worker.publish()?;
        Ok(worker.into())
    }

    /// Works until there is no more to do, or its site's halt is pulled. It blocks.
    pub fn run(self: &Arc<Self>) -> Result<()> {
        let (home, repository) = (&self.site.home, &self.site.repository);
        let _mark = home.mark_worker()?;
        Slot::rescue_all(home, repository)?
            .iter()
            .for_each(|it| self.tell(EventKind::Note, None, it));
        let hands = (0..self.orders.terms.jobs)
            .map(|place| Ok(Slotted::new(self.clone(), place, Slot::take(home, repository)?)));
        let hands = hands.collect::<Result<Vec<_>>>()?;
        self.show_up()?;
        let outcome = block_on(supervise(hands, self.site.halt.clone()));
        if let Some(presence) = lock(&self.presence).take() {
            _ = presence.close(Closing::Leave("it has stopped".into())).block_on();
        }
        if self.orders.until_empty && self.state().breakdowns > 0 {
            anyhow::bail!("{}; mend that, and start it again", reporting::BROKEN);
        }
        outcome?
    }

    /// How it stands now.
    pub fn standing(&self) -> Standing {
        self.state().standing.clone()
    }

    /// Brings its entry in the [`crate::roster`] up to date.
    pub fn publish(&self) -> Result<()> {
        self.standing().publish(&self.site.home)
    }

    /// Nobody else can want this key, so it needs no witness.
    fn show_up(&self) -> Result<()> {
        let session = machine::fresh_session();
        let work = Work {
            key: format!("{WORKER_PREFIX}{}", session.as_str().trim_start_matches("run-"))
                .parse()?,
            repo: self.site.repo.clone(),
        };
        let request = ClaimRequest::key(Bid {
            goal: Some(self.standing().about),
            offline: true,
            ..Bid::new(work)
        });
        let client = self.site.client.speaking_as(self.site.client.cell.clone(), Some(session));
        *lock(&self.presence) = client.claim(request).block_on().ok().and_then(Result::ok);
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.standing().withdraw(&self.site.home);
    }
}
