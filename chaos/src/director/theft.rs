//! A vessel is stolen and revoked, while the thief does all that its keys allow.

use std::pin::pin;
use std::time::Duration;

use creatura_actors::api::{RehearseRevocation, Revoke};
use creatura_ledger::fleet::Keep;
use futures::future::select;
use tokio::time::sleep;

use super::episodes::LENGTH;
use super::work::Agent;
use crate::checks::Check;
use crate::world::{Machine, World, WorldState, now};

const WRITE_INTERVAL: Duration = Duration::from_millis(600);
/// What the thief writes once the owner has revoked it.
const LATE_WRITES: usize = 4;
/// Short of what would have its requests refused, with the usual skew.
const BACKDATING_MS: i64 = 120_000;

/// How long after the end of work the owner still waits for its witnesses.
const PATIENCE: Duration = Duration::from_secs(10);

impl WorldState {
    /// Whether it is stolen, and no honest machine knows it to be revoked.
    fn is_loose(&self, thief: usize) -> bool {
        let Machine { stolen, key, .. } = &self.machines[thief];
        let mut honest = (0..self.machines.len()).filter(|it| self.machines[*it].is_honest());
        *stolen && !honest.any(|machine| self.record.knows_revoked(machine, Some(key.id())))
    }

    /// Nothing more is owed to the machine, or expected of it.
    pub(super) fn write_off(&mut self, machine: usize) {
        self.machines[machine].stolen = true;
        let disk = &self.machines[machine].disk.rows;
        let left = self.machines.iter().filter(|it| it.is_honest()).map(|it| &it.disk.rows);
        self.record.destroy(machine, (disk, disk), left);
        self.record.holders.lapses.insert(machine, Duration::MAX);
    }
}

impl World {
    pub(super) async fn steal(&self, thief: usize) {
        let backup = self.with(|state| {
            state.write_off(thief);
            state.machines[thief].clock_ms -= BACKDATING_MS;
            state.record.promise.unsteady.insert(thief);
            state.tell(thief, "is stolen, and its clock is set back");
            state.machines[thief].disk.backup()
        });
        // A new cell may begin at any time, while an old one's time can't run backwards.
        let forge = async || {
            self.warn(&Agent::new(thief, ["shell", "thief"][self.draw(0..2)])).await;
            self.forge_task(thief).await;
        };
        let revoking = async {
            self.pause(LENGTH).await;
            self.revoke(thief, self.one_in(5)).await;
        };
        let forging = async {
            loop {
                forge().await;
                sleep(WRITE_INTERVAL).await;
            }
        };
        select(pin!(revoking), pin!(forging)).await;
        // From its old disk it writes again at sequence numbers that the owner trusts.
        if self.draw(0..2) == 0 {
            self.lock().record.promise.untrue.insert(thief);
            self.lock().replace_disk(thief, backup, "is put back to the day of the theft");
            self.lock().power_on(thief);
        }
        for _ in 0..LATE_WRITES {
            forge().await;
            sleep(WRITE_INTERVAL).await;
        }
        // Two revocations keep what both trust.
        if self.draw(0..4) == 0 {
            self.revoke(thief, self.one_in(5)).await;
        }
    }

    /// The owner waits for the witnesses, and says yes to going on without them only if they can't
    /// come, or time is up.
    pub(super) async fn revoke(&self, thief: usize, keeps_nothing: bool) {
        let node = self.lock().machines[thief].key.id();
        let keep = Keep { nothing: keeps_nothing, ..Keep::default() };
        let earlier = self.lock().record.written();
        let (tips, listed, replacements) = loop {
            let (listed, replacements) =
                self.with(|it| (it.record.listed(&it.replica(0)), it.machines[0].replacements));
            let missing = self.insist(0, RehearseRevocation::new(node)).await;
            let is_late = now() > self.lock().plan.duration + PATIENCE;
            let force = !missing.is_empty() && (is_late || self.need_force(&missing));
            if force || keeps_nothing {
                self.lock().record.promise.is_void = true;
            }
            let call = Revoke::new(node, "stolen".into(), keep.clone(), force);
            if (force || missing.is_empty())
                && let Ok(verdicts) = self.insist(0, call).await
            {
                break (verdicts.tips, listed, replacements);
            }
            sleep(WRITE_INTERVAL).await;
        };
        let (state, kept) = (&mut *self.lock(), tips.len());
        if !keeps_nothing && state.machines[0].replacements == replacements {
            let (listed, disk) = (listed.map_err(Into::into), &state.machines[0].disk.rows);
            let check = |listed| state.record.check_tips(node, (&listed, &earlier), &tips, disk);
            state.judge(listed.and_then(check));
        }
        state.tell(0, format!("revokes {}, and keeps {kept} of its chains", state.name_of(node)));
        if !state.record.is_revoked(node) {
            state.fail(Check::Durability, "a revocation was acknowledged, and is on no disk");
        }
    }

    /// A restore of the owner's home may have undone a revocation that nobody else had heard.
    pub(super) async fn revoke_again(self) {
        for thief in 0..self.with(|state| state.machines.len()) {
            if self.with(|state| state.is_loose(thief)) {
                self.revoke(thief, false).await;
            }
        }
    }
}
