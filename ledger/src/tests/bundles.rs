use std::ops::Bound::{self, Excluded, Included, Unbounded};

use proptest::collection::vec;
use proptest::prelude::*;

use super::seeded;
use crate::store::bundled::{Bundled, MARK};
use crate::store::{MemoryDisk, Rows, SledStore, Store, StoreError, Writes};

fn key(number: u16) -> Vec<u8> {
    vec![b'a' + (number / 100) as u8, (number % 100) as u8]
}

fn stretch(numbers: impl Iterator<Item = u16>) -> Writes {
    numbers.map(|it| (key(it), Some(vec![it as u8]))).collect()
}

fn bound(kind: u8, number: u16) -> Bound<Vec<u8>> {
    [Included(key(number)), Excluded(key(number)), Unbounded][usize::from(kind)].clone()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn bundled_rows_read_as_plain_ones(
        batches in vec(vec((0..250u16, 1..30u16, 1..4usize, 0..6u8), 1..4), 1..10),
        ranges in vec((0..3u8, 0..280u16, 0..3u8, 1..40u16), 8),
        is_on_disk in proptest::bool::weighted(0.1),
    ) {
        let (folder, mut plain) = (tempfile::tempdir().unwrap(), MemoryDisk::default().open());
        let mut bundled: Box<dyn Store> = match is_on_disk {
            true => Box::new(SledStore::create(folder.path()).unwrap()),
            false => Box::new(Bundled::new(MemoryDisk::default().open())),
        };
        for (round, batch) in batches.into_iter().enumerate() {
            let mut writes = Writes::new();
            for (first, count, step, kind) in batch {
                writes.extend((first..first + count).step_by(step).map(|number| (key(number), match kind {
                    0 => None,
                    1 => Some([MARK, &[round as u8]].concat()),
                    2 => Some(vec![round as u8; 1100]),
                    _ => Some(vec![round as u8, number as u8]),
                })));
            }
            plain.apply(&writes).unwrap();
            bundled.apply(&writes).unwrap();
            for number in (0..280).chain((0..280).rev()) {
                prop_assert_eq!(bundled.get(&key(number)), plain.get(&key(number)));
            }
            for &(start, first, end, count) in &ranges {
                let range = (bound(start, first), bound(end, first + count));
                prop_assert!(bundled.range(range.clone()).eq(plain.range(range.clone())));
                prop_assert!(bundled.range(range.clone()).rev().eq(plain.range(range).rev()));
            }
        }
    }
}

#[test]
fn neighbours_share_a_row_until_one_is_written_among_them() {
    let disk = MemoryDisk::default();
    let mut store = Bundled::new(disk.open());
    let mut rows_after = |writes: Writes| {
        store.apply(&writes).and_then(|()| store.flush()).unwrap();
        disk.open().range((Unbounded, Unbounded)).count()
    };
    assert_eq!(rows_after(stretch((0..40).step_by(2))), 1);
    assert_eq!(rows_after(stretch(90..110)), 3, "two tables share no bundle");
    assert_eq!(rows_after(stretch(50..51)), 4);
    assert_eq!(rows_after(stretch(5..6)), 24);
}

#[test]
fn a_damaged_bundle_says_so() {
    for bundle in [&[][..], &[0], &[1, 1, b'z', 0], &[0xfd; 9]] {
        let mut plain = MemoryDisk::default().open();
        plain.apply(&Writes::from([(key(1), Some([MARK, bundle].concat()))])).unwrap();
        let store = Bundled::new(plain);
        let fails = |mut rows: Rows<'_>| matches!(rows.next(), Some(Err(StoreError::Damaged(_))));
        assert!(store.get(&key(0)).is_err());
        assert!(fails(store.range((Unbounded, Unbounded))));
        assert!(fails(store.range((Unbounded, Included(key(0))))));
    }
}
