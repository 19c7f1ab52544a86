mod authorship;
mod crashes;
mod disk;
mod fleet;
mod frontier;
mod index;
mod merge;
mod privacy;
mod sealed;
mod views;

use proptest::test_runner::{Config, RngSeed};

use crate::store::{MemoryDisk, StoreError};
use crate::*;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn at(seconds: u64) -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000 + seconds * 1000)
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// A vessel with its ledger.
struct Machine {
    me: Identity,
    disk: MemoryDisk,
    ledger: Ledger,
}

impl Machine {
    fn new(me: Identity, disk: MemoryDisk) -> Self {
        let mut ledger = Ledger::open(disk.open(), me.owner()).unwrap();
        ledger.enrol(me.article()).unwrap();
        Self { me, disk, ledger }
    }

    fn founder(seed: u8) -> Self {
        let keys = VesselKeys::from_seed([seed; 32]);
        let me = Identity::found([seed; 32].into(), keys, name("laptop"), at(0));
        Self::new(me, MemoryDisk::default())
    }

    fn invite(&mut self, seed: u8, called: &str) -> Self {
        let keys = VesselKeys::from_seed([seed; 32]);
        let request = JoinRequest::new(&keys, name(called)).verify(at(0)).unwrap();
        let endorsement = self.ledger.endorse(self.me.owner_key().unwrap(), request).unwrap();
        let membership = self.me.welcome(endorsement, vec![], vec![]);
        Self::new(Identity::new(keys, &membership).unwrap(), MemoryDisk::default())
    }

    /// The same machine, from a backup made now.
    fn twin(&self) -> Self {
        Self::new(self.me.clone(), self.disk.backup())
    }

    fn blank(&self) -> Ledger {
        Ledger::open(MemoryDisk::default().open(), self.me.owner()).unwrap()
    }

    fn shell(&self) -> CellKey {
        self.me.cell(&name("shell"))
    }

    fn write(&mut self, text: &str, seconds: u64) -> EntryId {
        self.try_write(text, seconds).unwrap()
    }

    fn try_write(&mut self, text: &str, seconds: u64) -> Result<EntryId, StoreError> {
        self.ledger.append(&self.shell(), at(seconds), "x-note", text.into()).map(Result::unwrap)
    }

    fn hear(&mut self, other: &Self, seconds: u64) -> Merged {
        merge(&mut self.ledger, everything(&other.ledger), seconds)
    }
}

fn merge(ledger: &mut Ledger, batch: Batch, seconds: u64) -> Merged {
    let merged = ledger.merge(batch, at(seconds)).unwrap();
    ledger.assert_invariants().unwrap();
    merged
}

fn everything(ledger: &Ledger) -> Batch {
    let page = ledger.export(None).unwrap();
    assert_eq!(page.next, None);
    let mut batch = Batch::default();
    page.records.into_iter().for_each(|record| batch.push(record));
    batch
}

fn lines(ledger: &Ledger) -> Vec<Line> {
    ledger.lines(&Filter::default(), None).unwrap().lines
}

fn flip(blob: &Blob, index: usize) -> Blob {
    let mut bytes = blob.to_vec();
    bytes[index] ^= 1;
    bytes.into()
}
