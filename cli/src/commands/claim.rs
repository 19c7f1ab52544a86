//! `cell claim`, and the asking that `run` and `take` share with it.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use creatura_actors::api::{Claim, Claimed, ReadFleet, Terms, Wait, Wanted};
use creatura_actors::creatura::Post;
use creatura_actors::{Stop, now, this_process};
use creatura_ledger::{Bid, Briefing, Denial, Footing, Process, Standing, State, WorkKey};
use serde_json::{Value, json};

use super::board::{claim_json, holder_json};
use super::work::{Writer, refuse, standing_in};
use super::{fleet, ledger, sync};
use crate::args::{Asking, Holding};
use crate::output::note;
use crate::{Context, Outcome, words};

/// The least time between two requests of one who waits. A running node keeps each for longer than
/// the first, and answers as soon as the work is free.
const POLL_NODE: Duration = Duration::from_millis(200);
const POLL_FLEET: Duration = Duration::from_millis(500);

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
    /// Whether it waits for the witnesses, even if not for the work.
    pub(super) outlasts_witnesses: bool,
    names_witness: bool,
    /// The process that `--pid` named.
    pub(super) agent: Option<Process>,
}

impl Request {
    pub(super) fn for_key(cx: &Context, writer: &Writer, asking: Asking) -> Result<Self> {
        let mut bid = Bid::new(writer.scope.work(asking.key)?);
        (bid.goal, bid.paths, bid.again) =
            (asking.goal, writer.scope.paths(&asking.path)?, asking.again);
        Self::new(cx, writer, asking.holding, |terms| Wanted::Key(terms.apply(bid).into()))
    }

    pub(super) fn for_bid(writer: &Writer, mut bid: Bid) -> Self {
        let names_witness = bid.witness.is_some();
        bid.guarded = false;
        let call = Claim::new(writer.cell.clone(), writer.session.clone(), Wanted::Key(bid.into()));
        Self { call, waits: false, outlasts_witnesses: false, names_witness, agent: None }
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
        (terms.offline, terms.force) = (holding.offline, holding.force);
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
        let mut call = Claim::new(writer.cell.clone(), writer.session.clone(), wanted(terms));
        (call.process, call.wait) = (process.or(writer.process), holding.wait.then(Wait::default));
        let (waits, names_witness) = (holding.wait, holding.witness.is_some());
        Ok(Self { call, waits, outlasts_witnesses: waits, names_witness, agent: process })
    }

    /// This process will run commands under the claim, and it is this that the node watches.
    pub(super) fn guard(&mut self) {
        self.call.process = Some(this_process());
        match &mut self.call.wanted {
            Wanted::Key(bid) => bid.guarded = true,
            Wanted::Offer { terms, .. } => terms.guarded = true,
            _ => {}
        }
    }

    /// Begins to keep a claim that was granted, and says on standard error what its holder should know.
    pub(super) fn hold(
        &self,
        cx: &Context,
        own: &Standing,
        claimed: &Claimed,
        timeout: Option<Duration>,
    ) -> Post {
        caution(own, claimed);
        briefing_lines(&claimed.briefing).iter().for_each(|line| note(line));
        let reach = sync::Witnesses(cx.home.clone());
        Post::new(cx.home.clone(), (own.clone(), claimed.term), reach, timeout, self.agent)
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
        let (mut call, mut said) = (self.call.clone(), None);
        loop {
            let (asked, claimed) = (Instant::now(), sync::claim(cx, call.clone())?);
            let waits = |denial: &&Denial| match denial {
                Denial::Unwitnessed(_) => self.outlasts_witnesses,
                other => self.waits && other.may_pass(),
            };
            let Some(denial) = claimed.outcome.as_ref().err().filter(waits) else {
                return Ok(claimed);
            };
            let is_short = matches!(denial, Denial::Unwitnessed(_));
            if said.replace(is_short) != Some(is_short) {
                let why = if is_short { words::denial(denial) } else { self.explain(cx, denial) };
                note(&format!("Waiting: {why}"));
            }
            let was_polling = call.wait.is_some_and(|it| it.is_polling);
            call.wait = call.wait.map(|_| Wait { is_polling: true, turn: claimed.turn });
            let least = match cx.home.node_pid() {
                Some(_) if !is_short => POLL_NODE * u32::from(was_polling),
                _ => POLL_FLEET,
            };
            if !pause(least.saturating_sub(asked.elapsed())) {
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
            Denial::Unwitnessed(witnesses) => {
                let is_runner = cx.home.identity().is_ok_and(|me| me.is_runner());
                let ways = words::ways_on(cx, witnesses);
                let offline = match () {
                    () if is_runner => " A runner can't work --offline.",
                    () if self.names_witness => "",
                    () => " To work unconfirmed, and risk that another does too, add --offline.",
                };
                return format!(
                    "nothing was claimed, since {said}. {ways} To keep trying, add --wait.{offline}"
                );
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
            State::Open => "; a takeover needs a majority of witnesses, so try again in reach of \
                the fleet, or use --force if you know that the holder is gone"
                .to_owned(),
            // Silence counts from when this machine heard, which is later than the message shows.
            _ if now().since(rival.last_entry) > rival.lease / 2 => {
                let left = rival.opens.since(now());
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

/// Why a holder had to stop.
pub(super) fn explain_stop(cx: &Context, post: &Post, stop: &Stop) -> String {
    let own = post.standing();
    let (key, lease) = (&own.work.key, humantime::format_duration(own.lease));
    match stop {
        Stop::Lost(denial) => words::denial(denial),
        Stop::Recalled(it) if it.is_eviction => format!("{key} was taken back: {}", it.reason),
        Stop::Recalled(it) => format!("{key} was handed off: {}", it.reason),
        Stop::Ended => format!("its claim on {key} was ended from outside"),
        Stop::Lapsed => {
            let why = match post.trouble() {
                Some(Ok(denial)) => words::denial(&denial),
                Some(Err(error)) => error.to_string(),
                None => "no answer came in time: the witnesses, the node or this process were frozen or too slow".to_owned(),
            };
            let witnesses = cx.command("witnesses");
            format!(
                "the lease of {lease} on {key} could not be renewed, since {why}; see `{witnesses}`, or give a longer --lease"
            )
        }
        Stop::Stalled => {
            let stall = humantime::format_duration(own.stall.unwrap_or_default());
            format!("{key} stalled: the witnesses heard of no `progress --delivered` for {stall}")
        }
        Stop::TimedOut => format!("{key} has had all of its --timeout"),
        Stop::Orphaned(pid) => format!("process {pid} has ended"),
    }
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
fn caution(own: &Standing, claimed: &Claimed) {
    if own.footing != Footing::Confirmed {
        let why = if claimed.witnesses.is_empty() {
            "no witness answered"
        } else {
            "no majority of witnesses agreed"
        };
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
