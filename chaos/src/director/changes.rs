//! The owner changes the witnesses, and is cut off at some step.

use std::collections::BTreeSet;
use std::time::Duration;

use creatura_actors::api::{Choice, GetStatus, SeatWitnesses};
use creatura_board::quorum::WITNESS_COUNTS;
use creatura_ledger::VesselId;
use futures::future::{join, join3};
use rand::seq::IteratorRandom;
use tokio::sync::oneshot::Sender;
use tokio::time::{sleep, timeout};

use crate::fault::Fault;
use crate::plan::Shape;
use crate::world::{Machine, World};

/// How long a change is given to reach the step at which it is to be cut off.
const STEP_TIME_MAX: Duration = Duration::from_secs(4);
/// A round or two, so that the cut falls before, within or after each.
pub(super) const ROUND_TIME_MS: u64 = 400;

/// A change that has been asked for.
struct Change {
    old: BTreeSet<usize>,
    new: BTreeSet<usize>,
    /// How many sets had been written by then, and how many settled.
    before: (u64, u64),
}

impl World {
    pub(super) async fn change_witnesses(&self) {
        let old = self.ask(0, GetStatus::new()).await.map(|status| status.quorum.nodes());
        let old = old.unwrap_or_default();
        let is_staged = self.has_commands() && self.one_in(2);
        let nodes = self.with(|state| {
            let shape = state.plan.shape;
            // A user would name only those that everyone can dial.
            let fits =
                |it: &Machine| it.is_hub() || it.works() && !it.hidden && shape != Shape::Star;
            let nodes = state.machines.iter().filter(|machine| fits(machine)).map(|it| it.key.id());
            let nodes = Vec::from_iter(nodes.filter(|node| !is_staged || !old.contains(node)));
            let most = nodes.len().min(if is_staged { 1 } else { usize::MAX });
            let count = WITNESS_COUNTS.into_iter().filter(|it| *it <= most).choose(&mut state.rng);
            let nodes = nodes.into_iter().sample(&mut state.rng, count.unwrap_or_default());
            let names = Vec::from_iter(nodes.iter().map(|id| state.name_of(*id))).join(", ");
            state.tell(0, format!("asks for these witnesses: {names}"));
            nodes
        });
        let before = self.with(|state| state.record.promise.sets);
        let change = Change { old: self.machines_of(&old), new: self.machines_of(&nodes), before };
        let choice = if !is_staged && self.one_in(4) { Choice::Auto } else { Choice::Nodes(nodes) };
        let pair = self.with(|state| {
            let vessels = (1..state.machines.len()).filter(|at| state.machines[*at].works());
            Vec::from_iter(vessels).into_iter().sample(&mut state.rng, 2)
        });
        let is_staged = is_staged && !change.new.is_empty();
        let cutting = async {
            match pair[..] {
                [a, b] if is_staged && self.one_in(2) => self.miss_change(&change, a, b).await,
                [a, b] if is_staged => self.straddle_change(&change, a, b).await,
                _ => self.amid_runs(None, ROUND_TIME_MS, |go| self.cut_change(&change, go)).await,
            }
        };
        _ = join(cutting, self.ask(0, SeatWitnesses::new(choice, false))).await;
    }

    /// At any step, and in any way.
    async fn cut_change(&self, change: &Change, go: Sender<()>) {
        if !self.reaches(change, self.one_in(4)).await {
            return;
        }
        _ = go.send(());
        sleep(Duration::from_millis(self.draw(0..ROUND_TIME_MS) * self.draw(0..2))).await;
        match self.draw(0..6) {
            0 => {}
            1 => self.crash_owner().await,
            // So that the old set and the new one each have claimants of their own.
            2..=4 => {
                let side = self.some_others(4).chain([0]).chain(change.new.iter().copied());
                self.cut(Fault::Partition, side.collect()).await;
            }
            _ => self.partition(Fault::Partition).await,
        }
    }

    /// `a` hears nothing of it, and is asking the old set while `b` asks the new.
    async fn miss_change(&self, change: &Change, a: usize, b: usize) {
        let (cut, key) = (self.begin_cut(Fault::Partition, [a].into()), self.new_key());
        self.reaches(change, true).await;
        let healing = async {
            sleep(Duration::from_millis(self.draw(ROUND_TIME_MS..4 * ROUND_TIME_MS))).await;
            self.end_cut(cut);
        };
        join3(self.try_once(Some(a), &key, 0), self.try_once(Some(b), &key, 1), healing).await;
    }

    /// `a` wins from the old set, which hears of the change after the new one. From then on `b` and
    /// the new set get broadcasts, but can ask nobody else for more.
    async fn straddle_change(&self, change: &Change, a: usize, b: usize) {
        let with = |set: &BTreeSet<usize>, it| set.iter().copied().chain([it]).collect();
        // The owner waits for those that are silent before it proposes anything.
        let is_idle =
            |it: &usize| ![a, b].contains(it) && !(&change.old | &change.new).contains(it);
        let idle = self.some_others(1).filter(is_idle).take(1).collect();
        let (idle, key) = (self.begin_cut(Fault::Partition, idle), self.new_key());
        sleep(Duration::from_millis(ROUND_TIME_MS)).await;
        let first = self.begin_cut(Fault::Partition, with(&change.old, a));
        let rest = async {
            self.reaches(change, false).await;
            sleep(Duration::from_millis(self.draw(0..2 * ROUND_TIME_MS))).await;
            self.end_cut(first);
            let second = self.begin_cut(Fault::OneWayPartition, with(&change.new, b));
            self.reaches(change, true).await;
            self.end_cut(idle);
            sleep(Duration::from_millis(self.draw(0..ROUND_TIME_MS))).await;
            self.try_once(Some(b), &key, 1).await;
            self.end_cut(second);
        };
        join(self.try_once(Some(a), &key, 0), rest).await;
    }

    /// Whether the change comes to be proposed, or settled.
    async fn reaches(&self, Change { before, .. }: &Change, is_settled: bool) -> bool {
        let has_come = self.until(|state| {
            let (all, settled) = state.record.promise.sets;
            (if is_settled { settled > before.1 } else { all > before.0 }).then_some(())
        });
        let has_come = timeout(STEP_TIME_MAX, has_come).await.is_ok();
        has_come.then(|| self.lock().strike(Fault::WitnessChange)).is_some()
    }

    async fn crash_owner(&self) {
        if self.with(|state| std::mem::replace(&mut state.machines[0].busy, true)) {
            return;
        }
        self.lock().power_off(0, "crashes as it changes the witnesses");
        self.recover(0).await;
    }

    fn machines_of<'a>(&self, nodes: impl IntoIterator<Item = &'a VesselId>) -> BTreeSet<usize> {
        nodes.into_iter().filter_map(|node| self.lock().record.machine_of(*node)).collect()
    }

    /// One in so many of the machines but the owner's.
    pub(super) fn some_others(&self, one_in: u32) -> impl Iterator<Item = usize> {
        (1..self.with(|state| state.machines.len())).filter(move |_| self.one_in(one_in))
    }
}
