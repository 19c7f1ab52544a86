//! The keeper's work that waits on the network or the clock: errands, claims, and the care of
//! claims. Each goes one step further whenever its round ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use creatura_ledger::store::StoreError;
use creatura_ledger::{ClaimRef, Ledger, Name};
use creatura_mesh::{Errand, Now, Protocol, SyncId, Synced, Target};

use super::Parts;
use super::keeper::Reply;
use crate::Error;
use crate::api::{Claim, Response, RunErrand};
use crate::claiming::{Claimant, Step, Steward};

/// Rounds in one errand: each but the last may have led to verdicts, which must be sent too.
const PASSES_MAX: u32 = 3;
/// Claims that one round settles.
const SETTLED_MAX: usize = 4096;

/// What the keeper lends for one step.
pub(super) struct Turn<'a> {
    pub(super) protocol: &'a mut Protocol,
    pub(super) ledger: &'a mut Ledger,
    pub(super) now: Now,
}

pub(super) struct Waiting {
    parts: Arc<Parts>,
    /// A node that only visits has none.
    steward: Option<Steward>,
    errands: BTreeMap<SyncId, Running>,
    /// Claimants whose rounds are under way, and those whose rounds are to begin.
    claimants: BTreeMap<SyncId, (Claimant, Reply)>,
    paused: Vec<(Duration, Claimant, Reply)>,
}

/// An errand. Any round can settle the claims that were written before it began.
struct Running {
    call: RunErrand,
    /// `None` for the steward's own.
    reply: Option<Reply>,
    unsettled: Vec<(Name, ClaimRef)>,
    passes: u32,
    so_far: Option<Synced>,
}

impl Waiting {
    pub(super) fn new(parts: Arc<Parts>) -> Self {
        Self {
            steward: (parts.mesh.background && parts.tends_claims).then(Steward::new),
            parts,
            errands: BTreeMap::new(),
            claimants: BTreeMap::new(),
            paused: Vec::new(),
        }
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let pauses = self.paused.iter().map(|(at, ..)| *at);
        pauses.chain(self.steward.as_ref().and_then(Steward::timeout)).min()
    }

    pub(super) fn run(&mut self, turn: &mut Turn<'_>, call: RunErrand, reply: Reply) {
        let unsettled = if call.errand.is_round() { self.tend(turn) } else { Vec::new() };
        self.start(turn, Running { call, reply: Some(reply), unsettled, passes: 0, so_far: None });
    }

    pub(super) fn claim(
        &mut self,
        turn: &mut Turn<'_>,
        mut call: Claim,
        chance: u64,
        reply: Reply,
    ) {
        let stays = self.steward.is_some();
        if !stays {
            self.tend(turn);
        }
        // The caller may be in a container, where that number means another process.
        call.process = call.process.filter(|it| (self.parts.lives)(*it) == Some(true));
        let mut claimant = Claimant::new(call, &self.parts.me, stays, chance, turn.now);
        // Without a witness at hand it would write a claim only to yield it.
        let report = turn.protocol.report();
        let answers = |id| id == self.parts.me.vessel() || report.peers.contains(&(id, None));
        let current = report.current && claimant.needed().is_none_or(answers);
        let step = claimant.begin(turn.ledger, current, turn.now);
        self.follow(turn, claimant, reply, step);
    }

    pub(super) fn watch_soon(&mut self, now: Now) {
        self.steward.iter_mut().for_each(|it| it.watch_soon(now));
    }

    /// Takes each step that is due.
    pub(super) fn advance(&mut self, turn: &mut Turn<'_>) {
        let now = turn.now.steady;
        for (_, claimant, reply) in Vec::from_iter(self.paused.extract_if(.., |it| it.0 <= now)) {
            self.follow(turn, claimant, reply, Ok(Step::Round(Duration::ZERO)));
        }
        self.finish_rounds(turn);
        let attended = self.attended();
        let Some(steward) = &mut self.steward else { return };
        let tended =
            steward.tend(turn.ledger, &self.parts.me, self.parts.lives, &attended, turn.now);
        let unsettled = tended.inspect_err(log).unwrap_or_default();
        turn.protocol.handle_written(turn.ledger, turn.now);
        let is_settling = self.errands.values().any(|it| it.reply.is_none());
        if !unsettled.is_empty() && !is_settling && !turn.protocol.report().peers.is_empty() {
            let call = RunErrand::new(self.parts.witness(None), Vec::new());
            self.start(turn, Running { call, reply: None, unsettled, passes: 0, so_far: None });
            self.finish_rounds(turn);
        }
    }

    fn finish_rounds(&mut self, turn: &mut Turn<'_>) {
        while let Some((id, synced)) = turn.protocol.poll_synced() {
            if let Some(running) = self.errands.remove(&id) {
                self.finish(turn, running, synced);
            } else if let Some((mut claimant, reply)) = self.claimants.remove(&id) {
                // Nobody is left to tell. The steward yields its claim, or settles one in a session.
                if reply.is_closed() {
                    self.steward.iter_mut().for_each(Steward::tend_soon);
                    continue;
                }
                // Each claim that it went on to write would be yielded for that, and written again.
                if let Some(dead) =
                    claimant.process().filter(|it| (self.parts.lives)(*it) == Some(false))
                {
                    self.tend(turn);
                    let why = format!("process {} ended before its claim was settled", dead.pid);
                    _ = reply.send(Err(Error::other(why)));
                    continue;
                }
                let step =
                    claimant.resume(turn.ledger, &Vec::from_iter(synced.reached()), turn.now);
                self.follow(turn, claimant, reply, step);
            }
        }
    }

    fn follow(
        &mut self,
        turn: &mut Turn<'_>,
        claimant: Claimant,
        reply: Reply,
        step: Result<Step, StoreError>,
    ) {
        turn.protocol.handle_written(turn.ledger, turn.now);
        if claimant.claim().is_some() || matches!(step, Ok(Step::Done(_))) {
            self.watch_soon(turn.now);
        }
        match step {
            Ok(Step::Round(Duration::ZERO)) => {
                let errand = self.parts.witness(claimant.needed());
                let id = turn.protocol.start(turn.ledger, errand, Vec::new(), turn.now);
                self.claimants.insert(id, (claimant, reply));
            }
            Ok(Step::Round(pause)) => self.paused.push((turn.now.steady + pause, claimant, reply)),
            Ok(Step::Done(claimed)) => _ = reply.send(Ok(Response::Claim(claimed))),
            Err(error) => _ = reply.send(Err(error.into())),
        }
    }

    fn start(&mut self, turn: &mut Turn<'_>, mut running: Running) {
        running.unsettled.truncate(SETTLED_MAX);
        let RunErrand { errand, targets } = running.call.clone();
        self.errands.insert(turn.protocol.start(turn.ledger, errand, targets, turn.now), running);
    }

    fn finish(&mut self, turn: &mut Turn<'_>, mut running: Running, mut synced: Synced) {
        let (reached, before) = (Vec::from_iter(synced.reached()), turn.ledger.arrival_count());
        if running.call.errand.is_round() && !reached.is_empty() {
            let me = &self.parts.me;
            _ = turn
                .ledger
                .settle(me, &running.unsettled, &reached, turn.now.wall)
                .inspect_err(log);
            running.unsettled = self.tend(turn);
        }
        if let Some(first) = running.so_far.take() {
            let (sent, received) = (first.sent + synced.sent, first.received + synced.received);
            synced = first;
            (synced.sent, synced.received) = (sent, received);
        }
        running.passes += 1;
        if turn.ledger.arrival_count() > before && running.passes < PASSES_MAX {
            if running.call.errand == Errand::Sync && running.call.targets.is_empty() {
                running.call.targets = reached.into_iter().map(Target::Vessel).collect();
            }
            return self.start(turn, Running { so_far: Some(synced), ..running });
        }
        if let Some(reply) = running.reply {
            let response = turn.ledger.digest().map(|it| Response::RunErrand((synced, it).into()));
            _ = reply.send(response.map_err(Into::into));
        }
    }

    /// Ends this vessel's claims that have lost, and gives those that a round could settle.
    fn tend(&self, turn: &mut Turn<'_>) -> Vec<(Name, ClaimRef)> {
        let Turn { protocol, ledger, now } = turn;
        if self.steward.is_none() {
            _ = ledger.tend_watches(&self.parts.me, self.parts.lives, now.wall).inspect_err(log);
        }
        let tended = ledger.tend_claims(&self.parts.me, &self.attended(), now.wall);
        protocol.handle_written(ledger, *now);
        tended.inspect_err(log).unwrap_or_default().unsettled
    }

    fn attended(&self) -> Vec<ClaimRef> {
        let paused = self.paused.iter().map(|(_, claimant, _)| claimant);
        self.claimants.values().map(|it| &it.0).chain(paused).filter_map(Claimant::claim).collect()
    }
}

/// On a full disk a node should still serve what it has.
fn log(error: &StoreError) {
    tracing::error!("can't look after this machine's claims: {error}");
}
