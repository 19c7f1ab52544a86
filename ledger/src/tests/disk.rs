use std::fs;
use std::ops::Bound::Unbounded;
use std::path::Path;

use super::*;
use crate::store::{SledStore, Store, Writes};
use crate::tables::Table;

fn fill(folder: &Path, me: &Identity, subject: &str, count: u64) -> Digest {
    let mut ledger = Ledger::open(SledStore::create(folder).unwrap(), me.owner()).unwrap();
    ledger.enrol(me.article()).unwrap();
    for number in 0..count {
        ledger
            .append(&me.cell(&name("shell")), at(number), "x-note", subject.into())
            .unwrap()
            .unwrap();
    }
    ledger.digest().unwrap()
}

#[test]
fn a_store_opens_again_with_the_largest_payloads_and_half_a_snapshot() {
    let (folder, me) = (tempfile::tempdir().unwrap(), Machine::founder(1).me);
    let digest = fill(folder.path(), &me, &"x".repeat(65_000), 30);
    // As a process leaves it that is killed while it opens the store.
    fs::write(folder.path().join("snap.00000000FFFFFFFF.generating"), b"").unwrap();
    let mut ledger = Ledger::open(SledStore::open(folder.path()).unwrap(), me.owner()).unwrap();
    assert_eq!((ledger.digest().unwrap(), ledger.entry_count()), (digest, 30));
    assert_eq!(ledger.verify(None).unwrap().bad, 0);

    let mut carved = Machine::founder(1).blank();
    carved.salvage(&SledStore::files(folder.path())[1..], me.vessel(), at(99)).unwrap();
    assert_eq!(carved.digest().unwrap(), digest);
}

#[test]
fn a_store_that_lost_writes_says_so() {
    let harms: [fn(&Path); 4] = [
        |db| fs::remove_file(db).unwrap(),
        |db| fs::write(db, b"").unwrap(),
        |db| fs::File::options().write(true).open(db).unwrap().set_len(20_000).unwrap(),
        |db| {
            let mut bytes = fs::read(db).unwrap();
            bytes[20_000..20_100].fill(0x55);
            fs::write(db, bytes).unwrap();
        },
    ];
    for harm in harms {
        let folder = tempfile::tempdir().unwrap();
        fill(folder.path(), &Machine::founder(1).me, "x", 50);
        harm(&folder.path().join("db"));
        for _ in 0..2 {
            assert!(matches!(SledStore::open(folder.path()), Err(StoreError::Damaged(_))));
        }
    }
}

#[test]
fn verify_finds_changed_and_vanished_entries_and_salvage_leaves_them_out() {
    for vanish in [false, true] {
        for victim in [0, 2, 4] {
            let mut laptop = Machine::founder(1);
            (0..5).for_each(|number| _ = laptop.write("x", number));
            let mut store = laptop.disk.open();
            let (key, mut value) =
                store.range(Table::Entries.key().all()).nth(victim).unwrap().unwrap();
            *value.last_mut().unwrap() ^= 1;
            store.apply(&Writes::from([(key, (!vanish).then_some(value))])).unwrap();
            store.flush().unwrap();

            let damaged = Ledger::open(laptop.disk.open(), laptop.me.owner()).unwrap();
            assert_eq!(damaged.verify(None).unwrap().bad, 1);
            let mut fresh = laptop.blank();
            let file = tempfile::NamedTempFile::new().unwrap();
            let rows = store.range((Unbounded, Unbounded)).flat_map(|row| row.unwrap().1);
            fs::write(&file, Vec::from_iter(rows)).unwrap();
            fresh.salvage(&[file.path().to_owned()], laptop.me.vessel(), at(9)).unwrap();
            assert_eq!((fresh.entry_count(), fresh.verify(None).unwrap().bad), (4, 0));
        }
    }
}

#[test]
fn a_store_of_another_fleet_or_a_later_format_is_refused() {
    let laptop = Machine::founder(1);
    let other = Machine::founder(2).me.owner();
    assert!(matches!(Ledger::open(laptop.disk.open(), other), Err(StoreError::Damaged(_))));
    let mut store = laptop.disk.open();
    store.apply(&Writes::from([(b"M".to_vec(), Some(vec![5, 0]))])).unwrap();
    assert!(matches!(Ledger::open(store, laptop.me.owner()), Err(StoreError::Newer(5))));
}
