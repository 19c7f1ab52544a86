//! Where whole frames pass the checks, and where those who misbehave get at them.

use creatura_ledger::{Blob, VesselId};
use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::fault::{Defect, Fault};
use crate::wire::{self, Kind, op};
use crate::world::{WorldState, now};

/// Requests of one sender that are kept for replay.
const RECORDED_MAX: usize = 64;

impl WorldState {
    /// False if the frame goes nowhere.
    pub(super) fn sends(&mut self, me: usize, to: &[VesselId], kind: Kind, frame: &Blob) -> bool {
        let machine = &self.machines[me];
        let (is_honest, is_powered) = (machine.is_honest() && !machine.lying, machine.powered);
        if me == 1 && self.has(Defect::MuteDriver) {
            return false;
        }
        // What it tries to send as its power fails must have been flushed too.
        let to = if is_powered { to } else { &[] };
        self.trace((me, to, frame));
        let verdict = self.record.sent(me, is_honest, to, kind, frame, now());
        self.judge(verdict);
        is_powered
    }

    /// What a machine's protocol is handed when this frame arrives.
    pub(super) fn receives(
        &mut self,
        me: usize,
        from: VesselId,
        kind: Kind,
        frame: Blob,
    ) -> Vec<Blob> {
        // A node that hears of its own revocation stops, which no thief would allow.
        if self.machines[me].stolen && memchr::memmem::find(&frame, b"revocation").is_some() {
            return Vec::new();
        }
        if self.machines[me].is_honest() && self.record.knows_revoked(me, Some(from)) {
            self.strike(Fault::Theft);
        }
        // A greeting is refused whether or not it is new.
        if kind != Kind::Request || wire::open(&frame).is_none_or(|it| *it.1 == [op::GREET]) {
            return vec![frame];
        }
        let (replays, elsewhere) = (self.draws(Fault::Replay), self.rng.random_ratio(1, 5));
        let recorded = self.recorded.entry(from).or_default();
        let fitting = recorded.iter().filter(|(to, _)| replays && (*to == me || elsewhere));
        let replayed = fitting.choose(&mut self.rng).map(|(_, frame)| frame.clone());
        recorded.truncate(RECORDED_MAX - 1);
        recorded.push_front((me, frame.clone()));
        replayed.iter().for_each(|_| self.strike(Fault::Replay));
        [frame].into_iter().chain(replayed).collect()
    }

    /// What goes out when the protocol has answered the request `asked` with `answer`.
    pub(super) fn answers(&mut self, me: usize, to: VesselId, asked: &Blob, answer: Blob) -> Blob {
        if self.machines[me].is_honest() {
            let verdict = self.record.answered(me, to, asked, &answer, now());
            self.judge(verdict);
        }
        self.lie_in_answer(me, asked, &answer).unwrap_or(answer)
    }
}
