//! Asking for work, waiting for it, and taking it from another.

use std::time::Duration;

use creatura_board::lease::{GRACE_MAX, LEASE_WATCHED, Term};
use creatura_board::tasks::Wish;
use creatura_board::{Bid, Briefing, ClaimState, ClaimView, Denial, Process, Repo, Work, WorkKey};
use creatura_ledger::Timestamp;

use super::{Client, HeldClaim, Signals};
use crate::api::{Claim, Claimed, Evict, ReadKey, Terms, Wait, Wanted};
use crate::{Result, bail, machine, runtime};

/// The least time between two requests of one who waits. A running node keeps each for longer than
/// the first, and answers as soon as the work is free.
const POLL_NODE: Duration = Duration::from_millis(200);
const POLL_FLEET: Duration = Duration::from_millis(500);
/// Long enough for a guard to hear, even with no node, and to stop its command.
const STOP_TIME_MAX: Duration = GRACE_MAX.saturating_add(Duration::from_secs(4));
const POLL_STOP: Duration = Duration::from_millis(100);

/// A claim to be made.
#[derive(Clone, Debug)]
pub struct ClaimRequest {
    /// The work, and the terms.
    pub wanted: Wanted,
    /// The process for which it works. The claim ends when that does.
    pub agent: Option<Process>,
    /// Whether to wait for work that is held, and for witnesses.
    pub waits: bool,
    /// Whether to wait for witnesses, and for held tasks that block others, even if not for work.
    pub waits_for_witnesses: bool,
}

/// A yes.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The claim.
    pub claim: ClaimView,
    /// Where the last holder stopped, and what others have warned of.
    pub briefing: Briefing,
    /// Whether any other node answered.
    pub is_heard: bool,
    /// Whether a node heartbeats for the claim's process.
    pub is_watched: bool,
    /// Until when nobody can take it over, unless it is renewed.
    pub term: Term,
}

/// A holder that was told to stop.
#[derive(Clone, Debug)]
pub struct Evicted {
    /// Its claim.
    pub claim: ClaimView,
    /// If its command has not been stopped yet: when the work is free at the latest.
    pub opens: Option<Timestamp>,
}

impl ClaimRequest {
    /// For one key.
    pub fn key(bid: Bid) -> Self {
        Self::new(Wanted::Key(bid.into()))
    }

    /// For the task of `key`, or else for the best that is ready, in `repo` or in no repository.
    pub fn offer(key: Option<WorkKey>, repo: Option<Repo>) -> Self {
        Self::task(key, Wish { repo, labels: Vec::new(), is_strict: false })
    }

    /// The same for one who has more to `wish`.
    pub fn task(key: Option<WorkKey>, wish: Wish) -> Self {
        Self::new(Wanted::Offer { key, wish, terms: Terms::default() })
    }

    fn new(wanted: Wanted) -> Self {
        Self { wanted, agent: None, waits: false, waits_for_witnesses: false }
    }

    /// For a holder that renews its claim, and that `guards` any command under it.
    pub fn kept(mut self, guards: bool) -> Self {
        let terms = self.wanted.terms();
        let lease_ms = terms.lease_ms.or(Some(LEASE_WATCHED.as_millis() as u64));
        self.wanted.set_terms(Terms { lease_ms, guarded: terms.guarded || guards, ..terms });
        self
    }
}

impl Client {
    /// Claims work, and keeps the claim alive until it is closed or this process ends.
    pub async fn claim(&self, request: ClaimRequest) -> Result<Result<HeldClaim, Denial>> {
        let (client, request) = (self.in_this_process(), request.kept(false));
        let grant = client.ask(&request, None, |_| {}).await?;
        Ok(grant.map(|grant| client.hold(grant, None, request.agent)))
    }

    /// The same client, with its claims ending when this process does.
    pub fn in_this_process(&self) -> Self {
        Self { process: Some(machine::this_process()), ..self.clone() }
    }

    /// Claims work, and leaves the claim to its lease or to the node. It gives the first answer that
    /// waiting would not change, or the last before one of `signals`. `on_wait` is told each new
    /// reason to wait.
    pub async fn ask(
        &self,
        request: &ClaimRequest,
        signals: Option<&mut Signals>,
        on_wait: impl FnMut(&Denial),
    ) -> Result<Result<Grant, Denial>> {
        let pause = signals.map(|signals| move |span| signals.pause(span).is_none());
        self.ask_while(request, pause, on_wait).await
    }

    /// The same for one who waits in its own way. `pause` blocks for that long, and says whether to go on.
    pub async fn ask_while(
        &self,
        request: &ClaimRequest,
        mut pause: Option<impl FnMut(Duration) -> bool>,
        mut on_wait: impl FnMut(&Denial),
    ) -> Result<Result<Grant, Denial>> {
        let wanted = match &request.wanted {
            Wanted::Key(bid) => vec![Some(&bid.work)],
            Wanted::Offer { .. } => vec![None],
            Wanted::Renewal(..) => Vec::new(),
        };
        self.refuse_a_second_task(wanted).await?;
        let mut call = Claim::new(self.cell.clone(), self.session.clone(), request.wanted.clone());
        // A process that keeps the claim itself also watches the agent.
        let own = self.process.filter(|process| process.pid == std::process::id());
        call.process = own.or(request.agent).or(self.process);
        call.wait = request.waits.then(Wait::default);
        let (mut last_was_short, mut broken_by, began) = (None, None, machine::now());
        loop {
            let asked = self.connection.uptime();
            let is_waiting = request.waits && last_was_short.is_some() && broken_by.is_none();
            let Claimed { outcome, term, turn, briefing, witnesses, watched, .. } =
                match self.call(call.clone()).await {
                    Err(why)
                        if is_waiting
                            && why.kind() == crate::ErrorKind::Interrupted
                            && matches!(call.wanted, Wanted::Key(_)) =>
                    {
                        call.wait = call.wait.map(|wait| Wait { is_polling: false, ..wait });
                        broken_by = Some(why);
                        continue;
                    }
                    answer => answer?,
                };
            let denial = match outcome {
                Ok(claim) => {
                    let (is_heard, is_watched) = (!witnesses.is_empty(), watched);
                    return Ok(Ok(Grant { claim, briefing, is_heard, is_watched, term }));
                }
                Err(denial) => denial,
            };
            // The request that was broken off may have won, and can't be waited for.
            let is_own = |it: &ClaimView| {
                it.holder.name == self.cell && it.session == self.session && it.claim.time >= began
            };
            if let Some(why) = broken_by.take().filter(|_| denial.claim().is_some_and(is_own)) {
                return Err(why);
            }
            let is_short = matches!(denial, Denial::Unwitnessed(_));
            let goes_on = request.waits_for_witnesses && (is_short || denial == Denial::Awaited);
            if !(request.waits && denial.may_pass() || goes_on) {
                return Ok(Err(denial));
            } else if last_was_short.replace(is_short) != Some(is_short) {
                on_wait(&denial);
            }
            let was_polling = call.wait.is_some_and(|wait| wait.is_polling);
            call.wait = (request.waits || !is_short).then_some(Wait { is_polling: true, turn });
            let node_waits = self.has_node() && !is_short;
            let least = if node_waits { POLL_NODE * u32::from(was_polling) } else { POLL_FLEET };
            let span = (asked + least).saturating_sub(self.connection.uptime());
            match pause.as_mut().map(|pause| pause(span)) {
                Some(false) => return Ok(Err(denial)),
                Some(true) => {}
                None => runtime::sleep(span).await,
            }
            if let Some(gone) = request.agent.filter(|agent| machine::has_ended(*agent)) {
                bail!("process {} has ended", gone.pid);
            }
        }
    }

    /// Ends whoever's claim on `work`, and waits a little for its command to be stopped. Needs the
    /// owner's key, and a majority, which may know of a later holder.
    pub async fn evict(
        &self,
        work: Work,
        reason: Option<String>,
    ) -> Result<Result<Evicted, Denial>> {
        if let Some(shortfall) = self.tell().await?.shortfall {
            return Ok(Err(shortfall));
        }
        let claim = match self.call(Evict::new(work, reason)).await? {
            Ok(claim) => claim,
            Err(denial) => return Ok(Err(denial)),
        };
        let opens = async || {
            self.tell().await?;
            let now = self.call(ReadKey::new(claim.work.clone())).await?.map(|row| row.standing);
            let held = now.filter(|now| now.claim == claim.claim && now.state == ClaimState::Held);
            Ok(held.map(|held| held.opens))
        };
        let opens = self.await_stop(opens).await?;
        Ok(Ok(Evicted { claim, opens }))
    }

    /// Waits for as long as a guard may need, until `remains` gives nothing. Gives what it last did.
    pub(super) async fn await_stop<T>(
        &self,
        remains: impl AsyncFn() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let deadline = self.connection.uptime() + STOP_TIME_MAX;
        loop {
            match remains().await? {
                Some(_) if self.connection.uptime() <= deadline => runtime::sleep(POLL_STOP).await,
                last => return Ok(last),
            }
        }
    }
}
