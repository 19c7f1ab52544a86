//! A machine's disk, and the store through which the checks see what is flushed.

use creatura_ledger::codec;
use creatura_ledger::store::{
    KeyRange, MemoryDisk, MemoryStore, Result, Rows, Store, StoreError, Writes,
};
use creatura_ledger::sync::RawEntry;
use memchr::memmem;

use super::folder::Files;
use crate::fault::{Defect, Fault};
use crate::world::{Trap, World, now};

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) rows: MemoryDisk,
    pub(super) files: Files,
    pub(crate) is_full: bool,
}

impl Disk {
    pub(crate) fn crash(&mut self) {
        self.rows.crash();
        self.files.crash();
    }

    pub(crate) fn backup(&self) -> Self {
        Self { rows: self.rows.backup(), files: self.files.clone(), is_full: false }
    }

    /// A backup made file by file, so that its store can tell.
    pub(crate) fn copy(&self) -> Self {
        Self { rows: self.rows.copy(), ..self.backup() }
    }
}

struct Watched {
    store: MemoryStore,
    world: World,
    me: usize,
    unflushed: Vec<Vec<u8>>,
}

impl World {
    pub(crate) fn store(&self, me: usize) -> impl Store + use<> {
        let store = self.lock().machines[me].disk.rows.open();
        Watched { store, world: self.clone(), me, unflushed: Vec::new() }
    }
}

impl Store for Watched {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.store.get(key)
    }

    fn range(&self, range: KeyRange) -> Rows<'_> {
        self.store.range(range)
    }

    fn apply(&mut self, writes: &Writes) -> Result<()> {
        let mut world = self.world.lock();
        if world.machines[self.me].disk.is_full {
            world.strike(Fault::FullDisk);
            return Err(StoreError::Full);
        }
        let defect = world.plan.scenario.defect.filter(|_| self.me == 1 && !now().is_zero());
        drop(world);
        let spoiled = defect.map(|defect| spoil(defect, writes.clone()));
        let writes = spoiled.as_ref().unwrap_or(writes);
        self.unflushed.extend(writes.values().flatten().cloned());
        self.store.apply(writes)
    }

    fn flush(&mut self) -> Result<()> {
        if self.world.with(|state| state.springs(self.me, Trap::PanicInKeeper)) {
            super::panic_as_planned();
        }
        let mut world = self.world.lock();
        world.springs(self.me, Trap::DieBeforeFlush);
        if let Err(error) = self.store.flush() {
            return if world.has(Defect::HastyStore) { Ok(()) } else { Err(error) };
        }
        world.machines[self.me].unaudited = true;
        let is_honest = world.machines[self.me].is_honest();
        let values = std::mem::take(&mut self.unflushed);
        let verdict = world.record.flushed(self.me, is_honest, &values, now());
        std::mem::take(&mut world.record.news).into_iter().for_each(|it| world.tell(self.me, it));
        world.judge(verdict);
        world.springs(self.me, Trap::DieAfterFlush);
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.store.has_room()
    }

    fn site(&self) -> u64 {
        self.store.site()
    }

    fn failure(&self) -> Option<StoreError> {
        self.store.failure()
    }
}

/// What a broken store makes of some writes.
fn spoil(defect: Defect, mut writes: Writes) -> Writes {
    let has = |value: &[u8], text: &str| memmem::find(value, text.as_bytes());
    match defect {
        Defect::HoardingStore => writes.retain(|_, value| value.is_some()),
        Defect::LenientStore => {
            let is_index =
                |it: &Vec<u8>| has(it, "stolen").is_some() && has(it, "creatura").is_none();
            writes.retain(|_, value| !value.as_ref().is_some_and(is_index));
        }
        Defect::RewritingStore => {
            for value in writes.values_mut().flatten() {
                has(value, "seen").into_iter().for_each(|at| value[at] = b'b');
            }
        }
        Defect::InventiveStore => {
            let entries = writes.values().flatten().filter(|it| has(it, "creaturaE").is_some());
            if let Some(mut entry) = entries.filter_map(|it| codec::decode::<RawEntry>(it)).next() {
                let mut header = entry.header.0.to_vec();
                // The byte before the signature.
                header.iter_mut().nth_back(64).into_iter().for_each(|byte| *byte ^= 1);
                entry.header.0 = header.into();
                writes.insert(vec![u8::MAX], Some(codec::encode(&entry)));
            }
        }
        Defect::PanickingStore => super::panic_as_planned(),
        _ => {}
    }
    writes
}
