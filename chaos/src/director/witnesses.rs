//! A hub is wiped, a machine at work is revoked, and the witnesses mend.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_actors::api::{CallWitnesses, Choice, Obstacle, SeatWitnesses};
use creatura_board::quorum::Attendance;
use futures::future::join;
use tokio::sync::oneshot::Sender;
use tokio::time::sleep;

use super::changes::ROUND_TIME_MS;
use super::episodes::LENGTH;
use crate::fault::Fault;
use crate::world::World;

const RETRY: Duration = Duration::from_secs(1);

impl World {
    /// The hub is wiped as a command begins. It comes back to some who were cut off from that.
    pub(super) async fn wipe_hub(&self, hub: usize) {
        let wiping = |go: Sender<()>| async move {
            let is_split = self.with(|state| state.plan.faults.contains_key(&Fault::Partition));
            let others = (0..self.with(|it| it.plan.nodes)).filter(|_| is_split && self.one_in(2));
            let mut side = BTreeSet::from_iter(others);
            let first = self.begin_cut(Fault::Partition, side.clone());
            sleep(Duration::from_millis(self.draw(0..3 * ROUND_TIME_MS))).await;
            if self.lock().replace_disk(hub, Default::default(), "is wiped") {
                self.lock().strike(Fault::HubWipe);
            }
            self.end_cut(first);
            side.extend(is_split.then_some(hub));
            let second = self.begin_cut(Fault::Partition, side);
            self.pause(LENGTH / 2.0).await;
            self.lock().power_on(hub);
            _ = go.send(());
            self.pause(2.0 * LENGTH).await;
            self.end_cut(second);
            self.lock().machines[hub].busy = false;
        };
        self.amid_runs(None, 100, wiping).await;
    }

    /// It goes on with its work, and with nothing of its made void on purpose. It may be cut off,
    /// or the owner may be, and so not know what it has done.
    pub(super) async fn dismiss(&self, machine: usize) {
        let cutting = async {
            let others = self.some_others(2);
            match self.draw(0..3) {
                0 => self.cut(Fault::Partition, others.chain([machine]).collect()).await,
                1 => self.cut(Fault::Partition, [0].into()).await,
                _ => {}
            }
        };
        let revoking = |go: Sender<()>| async move {
            sleep(Duration::from_millis(self.draw(0..1500))).await;
            self.lock().write_off(machine);
            self.revoke(machine, false).await;
            self.lock().strike(Fault::Revocation);
            _ = go.send(());
        };
        join(cutting, self.amid_runs(Some(machine), 100, revoking)).await;
    }

    /// Once faults are over, the witnesses must mend by themselves, unless it takes the owner's
    /// word that the original of a copy is gone, or that a machine is.
    pub(super) async fn mend_witnesses(self) {
        loop {
            let seated = self.insist(0, SeatWitnesses::new(Choice::Keep, false)).await;
            match &seated {
                Err(Obstacle::Missing(missing)) if self.need_force(missing) => {
                    self.lock().record.promise.is_void = true;
                    self.lock().tell(0, "changes the witnesses by force");
                    _ = self.ask(0, SeatWitnesses::new(Choice::Keep, true)).await;
                }
                Ok(_) if !self.is_a_witness_gone().await => return,
                _ => {}
            }
            let what = format!("its witnesses, last told {seated:?}");
            self.waiting(0, what, sleep(RETRY)).await;
        }
    }

    /// For a claim that has failed: a witness that was put back in place is found out only when a
    /// node that knew it meets it again, which may be late. False if that is not the cause.
    pub(super) async fn mend_if_found_out(&self) -> bool {
        let is_found_out =
            self.with(|it| !it.record.promise.untrue.is_empty()) && self.is_a_witness_gone().await;
        if is_found_out {
            self.clone().mend_witnesses().await;
        }
        is_found_out
    }

    async fn is_a_witness_gone(&self) -> bool {
        self.insist(0, CallWitnesses::new()).await.iter().any(Attendance::is_gone)
    }

    /// Whether waiting won't bring the `missing`: one is a copy, or is the owner's no longer.
    pub(super) fn need_force(&self, missing: &[Attendance]) -> bool {
        let state = self.lock();
        missing.iter().any(|who| {
            let machine = state.record.machine_of(who.node).map(|index| &state.machines[index]);
            machine.is_some_and(|it| !it.is_hub() && (!it.works() || it.replacements > 0))
        })
    }
}
