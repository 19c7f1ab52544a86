use std::fs;
use std::path::Path;

use super::*;
use crate::store::Store;

/// Enough for the index to be written as the store closes.
fn fill(folder: &Path, me: &Identity) -> Digest {
    let mut ledger = Ledger::open(Store::create(folder).unwrap(), me.owner()).unwrap();
    ledger.enrol(me.article()).unwrap();
    ledger.incarnate(7).unwrap();
    let (cell, payloads) =
        (me.cell(&name("shell")), [PAYLOAD_BYTES_MAX].into_iter().chain([9; 999]));
    ledger
        .transact(at(0), |ledger| {
            payloads.for_each(|size| {
                _ = ledger.append(&cell, at(0), "x-note", vec![b'x'; size]).unwrap()
            });
            Ok(())
        })
        .unwrap();
    ledger.digest().unwrap()
}

fn scramble(path: &Path, from: usize, to: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[from..to].fill(0x55);
    fs::write(path, bytes).unwrap();
}

fn cut(path: &Path, size: u64) {
    fs::File::options().write(true).open(path).unwrap().set_len(size).unwrap();
}

#[test]
fn an_index_that_is_rewritten_again_and_again_does_not_grow() {
    let (folder, me) = (tempfile::tempdir().unwrap(), Machine::founder(1).me);
    let sizes = Vec::from_iter((0..8u8).map(|turn| {
        let mut ledger = Ledger::open(Store::create(folder.path()).unwrap(), me.owner()).unwrap();
        let rewrite = |ledger: &mut Ledger| {
            for number in 0..2000u64 {
                let value = Digest::of("row", &[&[turn], &number.to_be_bytes()]);
                ledger.tables.put(crate::view::Key::of(b'?').number(number), &value);
            }
            Ok(())
        };
        ledger.transact(at(0), rewrite).unwrap();
        drop(ledger);
        fs::metadata(folder.path().join("index/leaves")).unwrap().len()
    }));
    assert!(sizes[7] < sizes[0] * 5 / 2, "{sizes:?}");
}

#[test]
fn whatever_befalls_the_index_the_ledger_is_whole_and_still_the_same_witness() {
    let harms: [fn(&Path); 11] = [
        |_| {},
        |index| fs::write(index.join("snap.00000000FFFFFFFF.generating"), b"").unwrap(),
        |index| fs::remove_dir_all(index).unwrap(),
        |index| fs::write(index.join("db"), b"").unwrap(),
        |index| fs::write(index.join("conf"), b"nonsense").unwrap(),
        |index| scramble(&index.join("db"), 0, 200),
        |index| scramble(&index.join("db"), 400, 900),
        |index| cut(&index.join("db"), 600),
        |index| scramble(&index.join("leaves"), 9000, 30_000),
        |index| cut(&index.join("leaves"), 9000),
        |index| fs::remove_file(index.join("leaves")).unwrap(),
    ];
    let me = Machine::founder(1).me;
    for (number, harm) in harms.into_iter().enumerate() {
        // sled reads its log again only as far back as its snapshot, which an opening writes.
        for openings in 0..2 {
            let folder = tempfile::tempdir().unwrap();
            let digest = fill(folder.path(), &me);
            (0..openings).for_each(|_| drop(Store::open(folder.path()).unwrap()));
            harm(&folder.path().join("index"));
            let mut ledger = Ledger::open(Store::open(folder.path()).unwrap(), me.owner()).unwrap();
            if ledger.verify(None).is_err_and(|error| error == StoreError::BadIndex) {
                ledger.mend().unwrap();
            }
            assert_eq!(
                ledger.verify(None).map(|it| (it.entries, it.bad)),
                Ok((1000, 0)),
                "{number}"
            );
            assert_eq!(
                (ledger.digest(), ledger.incarnation().map(|it| it.number)),
                (Ok(digest), Some(7))
            );
        }
    }
}

#[test]
fn a_log_that_lost_writes_says_so_and_salvage_saves_the_rest() {
    type Harm = fn(&Path);
    let harms: [(Harm, u64); 4] = [
        (|log| fs::remove_file(log).unwrap(), 0),
        (|log| cut(log, 66_900), 1),
        (|log| scramble(log, 20_000, 20_100), 999),
        (
            |log| {
                fs::remove_file(log.with_file_name("mark")).unwrap();
                cut(log, 66_900);
            },
            1,
        ),
    ];
    let laptop = Machine::founder(1);
    for (harm, saved) in harms {
        let folder = tempfile::tempdir().unwrap();
        fill(folder.path(), &laptop.me);
        harm(&folder.path().join("log"));
        for _ in 0..2 {
            let ledger =
                Store::open(folder.path()).and_then(|it| Ledger::open(it, laptop.me.owner()));
            assert!(matches!(ledger.and_then(|it| it.verify(None)), Err(StoreError::Damaged(_))));
        }
        let mut fresh = laptop.blank();
        fresh.salvage(&Store::files(folder.path()), at(9)).unwrap();
        assert!(fresh.entry_count() >= saved, "{} of {saved}", fresh.entry_count());
        assert_eq!(fresh.verify(None).unwrap().bad, 0);
    }
}
