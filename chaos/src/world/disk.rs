//! A machine's disk, under the real store. The checks see each transaction as it becomes durable.

use creatura_ledger::store::{
    HEADING_BYTES, Index, KeyRange, Lag, LogFile, MemoryDisk, Record, Result, Rows, Store,
    StoreError, Writes,
};
use memchr::memmem;

use super::folder::Files;
use crate::checks::logged;
use crate::fault::{Defect, Fault};
use crate::world::{Trap, World, WorldState, now};

/// A few transactions, so that a crash nearly always leaves something to replay.
const LAG: Lag = Lag { open: 12 << 10, closed: 0 };

pub(crate) struct Disk {
    pub(crate) rows: MemoryDisk,
    /// How much of its log the checks have seen.
    seen: u64,
    pub(super) files: Files,
    pub(crate) is_full: bool,
}

impl Default for Disk {
    fn default() -> Self {
        Self {
            rows: MemoryDisk::default(),
            seen: HEADING_BYTES,
            files: Files::default(),
            is_full: false,
        }
    }
}

impl Disk {
    pub(crate) fn backup(&self) -> Self {
        Self {
            rows: self.rows.backup(),
            seen: self.seen,
            files: self.files.clone(),
            is_full: false,
        }
    }

    /// A backup made file by file, so that its store can tell.
    pub(crate) fn copy(&self) -> Self {
        Self { rows: self.rows.copy(), ..self.backup() }
    }
}

impl WorldState {
    /// A write that was not flushed may be lost, torn, or kept after all.
    pub(super) fn crash_disk(&mut self, me: usize) {
        let disk = &mut self.machines[me].disk;
        disk.rows.crash(now().as_micros() as u64 ^ disk.seen);
        disk.files.crash();
        self.see_log(me);
    }

    fn see_log(&mut self, me: usize) {
        let machine = &mut self.machines[me];
        let (records, end) = logged(&machine.disk.rows, machine.disk.seen);
        if std::mem::replace(&mut machine.disk.seen, end) == end {
            return;
        }
        machine.unaudited = true;
        let verdict = self.record.flushed(me, self.machines[me].is_honest(), records, now());
        std::mem::take(&mut self.record.news).into_iter().for_each(|it| self.tell(me, it));
        self.judge(verdict);
    }
}

impl World {
    pub(crate) fn store(&self, me: usize) -> Result<Store> {
        let (file, index) = self.lock().machines[me].disk.rows.parts();
        let defect = self.lock().plan.scenario.defect.filter(|_| me == 1);
        let log = Box::new(WatchedLog { file, world: self.clone(), me, defect, unsaved: None });
        match defect {
            None => Store::on(log, index, LAG),
            Some(defect) => {
                Store::on(log, Box::new(BrokenIndex(index, defect)), Lag { open: 0, closed: 0 })
            }
        }
    }
}

struct WatchedLog {
    file: Box<dyn LogFile>,
    world: World,
    me: usize,
    defect: Option<Defect>,
    /// Where the last write went, and its bytes, which a hasty store gives out though they are lost.
    unsaved: Option<(u64, Vec<u8>)>,
}

impl LogFile for WatchedLog {
    fn write(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        if position < self.file.size()? {
            return self.file.write(position, bytes);
        } else if self.world.with(|state| state.machines[self.me].disk.is_full) {
            self.world.lock().strike(Fault::FullDisk);
            return self.file.write(position, &bytes[..bytes.len() / 2]).and(Err(StoreError::Full));
        }
        self.unsaved =
            self.world.lock().has(Defect::HastyStore).then(|| (position, bytes.to_vec()));
        match self.defect.filter(|_| !now().is_zero()) {
            Some(defect) => self.file.write(position, &spoil_records(defect, position, bytes)),
            None => self.file.write(position, bytes),
        }
    }

    fn sync(&mut self) -> Result<()> {
        if self.world.with(|state| state.springs(self.me, Trap::PanicInKeeper)) {
            self.world.lock().record.holders.unflushed.entry(self.me).or_insert(now());
            super::panic_as_planned();
        }
        let mut world = self.world.lock();
        world.springs(self.me, Trap::DieBeforeFlush);
        if let Err(error) = self.file.sync() {
            return if world.has(Defect::HastyStore) { Ok(()) } else { Err(error) };
        }
        world.see_log(self.me);
        world.record.holders.unflushed.remove(&self.me);
        world.springs(self.me, Trap::DieAfterFlush);
        Ok(())
    }

    fn size(&self) -> Result<u64> {
        self.file.size()
    }

    fn read(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let Some((start, bytes)) = self.unsaved.as_ref().filter(|it| position >= it.0) else {
            return self.file.read(position, buffer);
        };
        buffer.copy_from_slice(&bytes[(position - start) as usize..][..buffer.len()]);
        Ok(())
    }

    fn overwrite(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        if self.defect == Some(Defect::KeepsakeStore) {
            Ok(())
        } else {
            self.file.overwrite(position, bytes)
        }
    }

    fn set_journal(&mut self, journal: &[u8]) -> Result<()> {
        if !journal.is_empty() && self.world.with(|state| state.machines[self.me].disk.is_full) {
            return Err(StoreError::Full);
        }
        self.file.set_journal(journal)
    }

    fn journal(&self) -> Vec<u8> {
        self.file.journal()
    }

    fn cut(&mut self, size: u64) -> Result<()> {
        self.file.cut(size)
    }

    fn set_mark(&mut self, mark: &[u8]) {
        self.file.set_mark(mark);
    }

    fn mark(&self) -> Vec<u8> {
        self.file.mark()
    }

    fn room(&self) -> u64 {
        self.file.room()
    }

    fn site(&self) -> u64 {
        self.file.site()
    }
}

/// What a broken log makes of a transaction. Each record keeps its length, and gets a good checksum.
fn spoil_records(defect: Defect, position: u64, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    while let Some((mut record, _)) =
        Record::unframe(position + out.len() as u64, &bytes[out.len()..])
    {
        match (defect, &mut record) {
            (Defect::RewritingStore, Record::Entry(entry))
                if memmem::find(&entry.header.0, b"warning").is_some() =>
            {
                let mut payload = entry.payload.to_vec();
                payload.last_mut().into_iter().for_each(|byte| *byte ^= 1);
                entry.payload = payload.into();
            }
            (Defect::InventiveStore, Record::Entry(entry)) => {
                let mut header = entry.header.0.to_vec();
                // The byte before the signature.
                header.iter_mut().nth_back(64).into_iter().for_each(|byte| *byte ^= 1);
                entry.header.0 = header.into();
            }
            (Defect::PanickingStore, _) => super::panic_as_planned(),
            _ => {}
        }
        record.frame(position + out.len() as u64, &mut out);
    }
    out
}

struct BrokenIndex(Box<dyn Index>, Defect);

impl Index for BrokenIndex {
    fn apply(&mut self, writes: &Writes) -> Result<()> {
        let mut writes = writes.clone();
        writes.retain(|key, value| match (self.1, value) {
            // That is the list of entries in ledger order.
            (Defect::HoardingStore, None) => key[0] != b'o',
            // Those are the bans and the revocations.
            (Defect::LenientStore, Some(_)) => !b"3r".contains(&key[0]),
            _ => true,
        });
        self.0.apply(&writes)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get(key)
    }

    fn rows(&self, range: KeyRange) -> Rows<'_> {
        self.0.rows(range)
    }

    fn rows_back(&self, range: KeyRange) -> Rows<'_> {
        self.0.rows_back(range)
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn failure(&self) -> Option<StoreError> {
        self.0.failure()
    }
}
