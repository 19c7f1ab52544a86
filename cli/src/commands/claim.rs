//! `cell claim`, and the asking that `run` and `take` share with it.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use creatura_actors::api::{Claim, Claimed, GetStatus, ReadFleet, Terms, Wanted};
use creatura_actors::now;
use creatura_ledger::{Bid, Briefing, Denial, Footing, Process, Standing, State, WorkKey};
use serde_json::{Value, json};

use super::board::{claim_json, holder_json};
use super::status::name_of;
use super::work::{Writer, refuse, standing_in};
use super::{fleet, ledger, sync};
use crate::args::{Asking, Holding};
use crate::output::note;
use crate::{Context, Outcome, words};

/// How often one who waits asks a running node again, and how often it asks the fleet itself.
const POLL_NODE: Duration = Duration::from_millis(200);
const POLL_FLEET: Duration = Duration::from_secs(1);

pub(crate) fn claim(cx: &mut Context, writer: &Writer, asking: Asking) -> Result<Outcome> {
    let request = Request::for_key(cx, writer, asking)?;
    once(cx, &request)
}

/// Asks, and prints the answer.
pub(super) fn once(cx: &mut Context, request: &Request) -> Result<Outcome> {
    let claimed = request.wait(cx)?;
    let own = match &claimed.outcome {
        Ok(own) => own,
        Err(denial) => return request.refuse(cx, denial),
    };
    cx.out.result(&granted_json(own, &claimed.briefing), || {
        let sure = if own.footing == Footing::Confirmed { "confirmed" } else { "unconfirmed" };
        let (work, by) = (words::work(&own.work), words::holder(own));
        let first = format!("{work} is yours ({by}; {sure}, generation {}).", own.generation);
        let goal =
            own.goal.as_ref().filter(|_| own.offer.is_some()).map(|it| format!("Goal: {it}"));
        let paths =
            own.paths.as_ref().map(|it| format!("Reserved, from the root: {}", words::paths(it)));
        [first]
            .into_iter()
            .chain(goal)
            .chain(paths)
            .chain(briefing_lines(&claimed.briefing))
            .collect()
    });
    cx.out.flush();
    caution(own, &claimed);
    if let Some(process) = request.call.process.filter(|_| !claimed.watched) {
        let (pid, up) = (process.pid, cx.command("up --detach"));
        note(&format!(
            "Nothing heartbeats for process {pid}: that needs a node that can see it ({up})."
        ));
    }
    Ok(Outcome::Done)
}

/// A claim to be made.
pub(super) struct Request {
    pub(super) call: Claim,
    waits: bool,
    /// The process that `--pid` named.
    pub(super) agent: Option<Process>,
}

impl Request {
    pub(super) fn for_key(cx: &Context, writer: &Writer, asking: Asking) -> Result<Self> {
        let mut bid = Bid::new(writer.scope.work(asking.key)?);
        (bid.goal, bid.paths, bid.again) =
            (asking.goal, writer.scope.paths(&asking.path)?, asking.again);
        Self::new(cx, writer, asking.holding, |terms| {
            (bid.lease_ms, bid.stall_ms) = (terms.lease_ms, terms.stall_ms);
            (bid.witness, bid.force) = (terms.witness, terms.force);
            Wanted::Key(Box::new(bid))
        })
    }

    pub(super) fn for_offer(
        cx: &Context,
        writer: &Writer,
        key: Option<WorkKey>,
        holding: Holding,
    ) -> Result<Self> {
        let repo = writer.scope.repo()?;
        Self::new(cx, writer, holding, |terms| Wanted::Offer { key, repo, terms })
    }

    fn new(
        cx: &Context,
        writer: &Writer,
        holding: Holding,
        wanted: impl FnOnce(Terms) -> Wanted,
    ) -> Result<Self> {
        let (mut terms, millis) = (Terms::default(), |it: Duration| it.as_millis() as u64);
        (terms.lease_ms, terms.stall_ms) = (holding.lease.map(millis), holding.stall.map(millis));
        terms.force = holding.force;
        if let Some(name) = &holding.witness {
            let fleet = cx.home.call(ReadFleet::new())?;
            terms.witness = Some(fleet::find(&fleet, name)?);
        }
        let find = |pid| {
            creatura_actors::process(pid).with_context(|| {
                format!("there is no process {pid}; give --pid that of the agent at work")
            })
        };
        let process = holding.pid.map(|pid| find(pid.get())).transpose()?;
        let (cell, session) = (writer.cell.clone(), writer.session.clone());
        Ok(Self {
            call: Claim::new(cell, session, wanted(terms), process.or(writer.process), false),
            waits: holding.wait,
            agent: process,
        })
    }

    /// [`Request::ask`], for one who has nothing else to attend to.
    pub(super) fn wait(&self, cx: &Context) -> Result<Claimed> {
        self.ask(cx, |span| {
            std::thread::sleep(span);
            true
        })
    }

    /// Gives the first answer that waiting would not change. `pause` says whether to go on.
    pub(super) fn ask(
        &self,
        cx: &Context,
        mut pause: impl FnMut(Duration) -> bool,
    ) -> Result<Claimed> {
        let mut call = self.call.clone();
        loop {
            let claimed = sync::claim(cx, call.clone())?;
            let Some(denial) =
                claimed.outcome.as_ref().err().filter(|it| self.waits && may_pass(it))
            else {
                return Ok(claimed);
            };
            if !std::mem::replace(&mut call.polling, true) {
                note(&format!("Waiting: {}", self.explain(cx, denial)));
            }
            if !pause(if cx.home.node_pid().is_some() { POLL_NODE } else { POLL_FLEET }) {
                return Ok(claimed);
            }
            if let Some(gone) = self.agent.filter(|it| has_ended(*it)) {
                bail!("process {} has ended", gone.pid);
            }
        }
    }

    pub(super) fn refuse(&self, cx: &mut Context, denial: &Denial) -> Result<Outcome> {
        let (key, repo) = match &self.call.wanted {
            Wanted::Key(bid) => (Some(&bid.work.key), &bid.work.repo),
            Wanted::Offer { key, repo, .. } => (key.as_ref(), repo),
            _ => (None, &None),
        };
        let rival = standing_in(denial);
        let json = json!({
            "claim": null,
            "key": key,
            "repo": repo,
            "held": false,
            "state": rival.map(|it| it.state),
            "confirmed": rival.is_some_and(|it| it.footing == Footing::Confirmed),
            "generation": rival.map(|it| it.generation),
            "holder": rival.map(holder_json),
            "rival": rival.map(claim_json),
        });
        let message = self.explain(cx, denial);
        refuse(cx, denial, json, &message)
    }

    pub(super) fn explain(&self, cx: &Context, denial: &Denial) -> String {
        let said = words::denial(denial);
        let rival = match denial {
            Denial::Taken(rival) => rival,
            Denial::Unwitnessed(Some(node)) => {
                let name = cx.home.call(GetStatus::new()).map(|it| name_of(&it, *node));
                return name.map_or(said, |name| words::unwitnessed(&name));
            }
            _ => return said,
        };
        let reserved = match (&self.call.wanted, &rival.paths) {
            (Wanted::Key(bid), Some(theirs)) if bid.work != rival.work => {
                bid.paths.as_ref().and_then(|mine| theirs.overlap(mine))
            }
            _ => None,
        };
        let reserved = reserved.map(|glob| format!("{glob} is reserved: ")).unwrap_or_default();
        let remedy = match rival.state {
            State::Open => {
                "; a takeover needs a witness and none answered, so try again in reach of \
                the fleet, or use --force if you know that the holder is gone"
                    .to_owned()
            }
            // Silence counts from when this machine heard, which is later than the message shows.
            _ if now().since(rival.last_entry) > rival.lease / 2 => {
                let left = rival.heard.after(rival.lease).since(now());
                format!("; if it stays silent, this machine can take over in {}", words::span(left))
            }
            _ => String::new(),
        };
        format!("{reserved}{said}{remedy}")
    }
}

pub(super) fn has_ended(it: Process) -> bool {
    creatura_actors::process(it.pid) != Some(it)
}

fn may_pass(denial: &Denial) -> bool {
    use Denial::{Contested, Lost, NoOffer, Taken, Unwitnessed};
    matches!(denial, Taken(_) | Lost(_) | NoOffer(_) | Unwitnessed(_) | Contested)
}

pub(super) fn granted_json(own: &Standing, briefing: &Briefing) -> Value {
    let lines = |lines: &[_]| json!(Vec::from_iter(lines.iter().map(ledger::json)));
    json!({
        "claim": own.claim.place.id,
        "key": own.work.key,
        "repo": own.work.repo,
        "held": true,
        "state": own.state,
        "confirmed": own.footing == Footing::Confirmed,
        "generation": own.generation,
        "holder": holder_json(own),
        "goal": own.goal,
        "paths": own.paths.as_ref().map(|it| &it.globs),
        "lease_ms": own.lease.as_millis() as u64,
        "previous": briefing.previous.as_ref().map(claim_json),
        "steps": lines(&briefing.steps),
        "warnings": lines(&briefing.warnings),
    })
}

/// Says so if the claim is unconfirmed.
pub(super) fn caution(own: &Standing, claimed: &Claimed) {
    if own.footing != Footing::Confirmed {
        let why =
            if claimed.witnesses.is_empty() { "no witness answered" } else { "it has a rival" };
        note(&format!(
            "The claim on {} is unconfirmed: {why}. It is confirmed or lost when this machine next syncs.",
            own.work.key
        ));
    }
}

pub(super) fn briefing_lines(briefing: &Briefing) -> Vec<String> {
    let previous = briefing.previous.iter().map(|it| {
        let how = it.closing.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let goal = it.goal.as_ref().map(|goal| format!(" Its goal: {goal}")).unwrap_or_default();
        format!(
            "Held before by {} (last heard {}){how}.{goal}",
            words::holder(it),
            words::heard(it)
        )
    });
    let said = [("step", &briefing.steps), ("warning", &briefing.warnings)].map(|(kind, lines)| {
        lines.iter().map(move |line| {
            format!("  {kind}, {}: {}", words::ago(line.order.time), ledger::what(line))
        })
    });
    previous.chain(said.into_iter().flatten()).collect()
}
