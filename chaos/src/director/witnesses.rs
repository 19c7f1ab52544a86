//! The owner changes the witnesses, and revokes a machine that is at work.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_actors::api::{CallWitnesses, Choice, Obstacle, SeatWitnesses};
use creatura_ledger::{Absence, Attendance, WITNESS_COUNTS};
use futures::future::join;
use rand::seq::IteratorRandom;
use tokio::sync::oneshot::Sender;
use tokio::time::{sleep, timeout};

use super::TICK;
use super::episodes::LENGTH;
use crate::fault::Fault;
use crate::plan::Shape;
use crate::world::{Machine, World};

/// How long a change is given to reach the step at which it is to be cut off.
const STEP_TIME_MAX: Duration = Duration::from_secs(4);
/// A round or two, so that the cut falls before, within or after each.
const ROUND_TIME_MS: u64 = 400;
const RETRY: Duration = Duration::from_secs(1);

impl World {
    pub(super) async fn change_witnesses(&self) {
        let (choice, before) = self.with(|it| {
            let shape = it.plan.shape;
            // A user would name only those that everyone can dial.
            let fits =
                |it: &Machine| it.is_hub() || it.works() && !it.hidden && shape != Shape::Star;
            let nodes =
                Vec::from_iter(it.machines.iter().filter(|it| fits(it)).map(|it| it.key.id()));
            let count =
                WITNESS_COUNTS.into_iter().filter(|it| *it <= nodes.len()).choose(&mut it.rng);
            let nodes = nodes.into_iter().sample(&mut it.rng, count.unwrap_or_default());
            let names = Vec::from_iter(nodes.iter().map(|id| it.name_of(*id))).join(", ");
            it.tell(0, format!("asks for these witnesses: {names}"));
            (Choice::Nodes(nodes), it.record.sets_written())
        });
        let choice = if self.one_in(6) { Choice::Auto } else { choice };
        let (choice, is_late) = (&choice, self.one_in(3));
        let cutting = |word: Sender<()>| async move {
            let has_come = self.until(|it| {
                let (all, settled) = it.record.sets_written();
                (if is_late { settled > before.1 } else { all > before.0 }).then_some(())
            });
            if timeout(STEP_TIME_MAX, has_come).await.is_ok() {
                self.lock().strike(Fault::WitnessChange);
                _ = word.send(());
                self.cut_change(choice).await;
            }
        };
        let lead_ms = [ROUND_TIME_MS, 2500][self.draw(0..2)];
        let asking = self.ask(0, SeatWitnesses::new(choice.clone(), false));
        _ = join(asking, self.ambush(None, lead_ms, cutting)).await;
    }

    /// The hub is wiped as a command begins. It comes back to some who were cut off from that.
    pub(super) async fn wipe_hub(&self, hub: usize) {
        let wiping = |word: Sender<()>| async move {
            let is_split = self.with(|it| it.plan.faults.contains_key(&Fault::Partition));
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
            _ = word.send(());
            self.pause(2.0 * LENGTH).await;
            self.end_cut(second);
            self.lock().machines[hub].busy = false;
        };
        self.ambush(None, 100, wiping).await;
    }

    async fn cut_change(&self, choice: &Choice) {
        sleep(Duration::from_millis(self.draw(0..ROUND_TIME_MS) * self.draw(0..2))).await;
        match (self.draw(0..6), choice) {
            (0, _) => {}
            (1, _) => self.crash_owner().await,
            // So that the old set and the new one each have claimants of their own.
            (2..=4, Choice::Nodes(nodes)) => {
                let all = 0..self.with(|it| it.machines.len());
                let mut side = BTreeSet::from_iter(all.filter(|it| *it == 0 || self.one_in(4)));
                self.with(|it| {
                    side.extend(nodes.iter().filter_map(|id| it.record.machine_of(*id)))
                });
                self.cut(Fault::Partition, side).await;
            }
            _ => self.partition(Fault::Partition).await,
        }
    }

    async fn crash_owner(&self) {
        if self.with(|it| std::mem::replace(&mut it.machines[0].busy, true)) {
            return;
        }
        self.lock().power_off(0, "crashes as it changes the witnesses");
        self.pause(LENGTH).await;
        self.lock().power_on(0);
        sleep(2 * TICK).await;
        self.lock().machines[0].busy = false;
    }

    /// It goes on with its work, and with nothing of its made void on purpose. It may be cut off,
    /// or the owner may be, and so not know what it has done.
    pub(super) async fn dismiss(&self, machine: usize) {
        let cutting = async {
            let others = (1..self.with(|it| it.machines.len())).filter(|_| self.one_in(2));
            match self.draw(0..3) {
                0 => self.cut(Fault::Partition, others.chain([machine]).collect()).await,
                1 => self.cut(Fault::Partition, [0].into()).await,
                _ => {}
            }
        };
        let revoking = |word: Sender<()>| async move {
            sleep(Duration::from_millis(self.draw(0..1500))).await;
            self.lock().write_off(machine);
            self.revoke(machine, false).await;
            self.lock().strike(Fault::Revocation);
            _ = word.send(());
        };
        join(cutting, self.ambush(Some(machine), 100, revoking)).await;
    }

    /// Once faults are over, the witnesses must mend by themselves, unless it takes the owner's
    /// word that the original of a copy is gone, or that a machine is.
    pub(super) async fn mend_witnesses(self) {
        loop {
            let seated = self.insist(0, SeatWitnesses::new(Choice::Keep, false)).await;
            match &seated {
                Err(Obstacle::Missing(missing)) if self.need_force(missing) => {
                    self.with(|it| {
                        it.record.void_promise();
                        it.tell(0, "changes the witnesses by force");
                    });
                    _ = self.ask(0, SeatWitnesses::new(Choice::Keep, true)).await;
                }
                Ok(_) if self.all_answer().await => return,
                _ => {}
            }
            let what = format!("its witnesses, last told {seated:?}");
            self.waiting(0, what, sleep(RETRY)).await;
        }
    }

    async fn all_answer(&self) -> bool {
        let witnesses = self.insist(0, CallWitnesses::new()).await;
        witnesses.iter().all(|it| matches!(it.absence, None | Some(Absence::Silent(_))))
    }

    /// Whether waiting won't bring the `missing`: one is a copy, or is the owner's no longer.
    pub(super) fn need_force(&self, missing: &[Attendance]) -> bool {
        let it = self.lock();
        missing.iter().any(|who| {
            let machine = it.record.machine_of(who.node).map(|index| &it.machines[index]);
            machine.is_some_and(|it| !it.is_hub() && (!it.works() || it.replacements > 0))
        })
    }
}
