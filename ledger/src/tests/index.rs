use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use proptest::prelude::*;

use super::*;
use crate::store::{Rows, Writes};

fn key() -> impl Strategy<Value = Vec<u8>> {
    (b'a'..b'd', proptest::collection::vec(0..6u8, 0..4))
        // Long keys make a tall tree.
        .prop_map(|(table, rest)| [vec![table; 400], rest].concat())
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_tree_holds_what_a_plain_map_does(
        batches in proptest::collection::vec(proptest::collection::btree_map(key(), proptest::option::weighted(0.6, 0..600usize), 0..150), 1..8),
        ranges in proptest::collection::vec((key(), key()), 20),
    ) {
        let (mut index, mut plain) = (MemoryDisk::default().parts().1, BTreeMap::new());
        for (number, batch) in batches.into_iter().enumerate() {
            let writes = Writes::from_iter(batch.into_iter().map(|(key, size)| (key, size.map(|size| vec![number as u8; size]))));
            index.apply(&writes).unwrap();
            for (key, value) in writes {
                match value {
                    Some(value) => plain.insert(key, value),
                    None => plain.remove(&key),
                };
            }
            let all = |rows: Rows| Vec::from_iter(rows.map(Result::unwrap));
            for (one, other) in &ranges {
                prop_assert_eq!(index.get(one).unwrap(), plain.get(one).cloned());
                let (low, high) = (one.min(other).clone(), one.max(other).clone());
                for range in [(Included(low.clone()), Excluded(high.clone())), (Excluded(low), Unbounded), (Unbounded, Included(high))] {
                    let mut expected = Vec::from_iter(plain.range(range.clone()).map(|(key, value)| (key.clone(), value.clone())));
                    prop_assert_eq!(&all(index.rows(range.clone())), &expected);
                    expected.reverse();
                    prop_assert_eq!(all(index.rows_back(range)), expected);
                }
            }
        }
    }
}
