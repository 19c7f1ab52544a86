//! Which parts of a file, or which numbers, are free to be used again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Space {
    /// All from here on is free.
    end: u64,
    /// The length and the start of each free run before that.
    holes: BTreeSet<(u64, u64)>,
}

impl Space {
    /// The start of `length` units, in the smallest hole that has them.
    pub(super) fn take(&mut self, length: u64) -> u64 {
        let Some(&(size, start)) = self.holes.range((length, 0)..).next() else {
            self.end += length;
            return self.end - length;
        };
        self.holes.remove(&(size, start));
        self.holes.extend((size > length).then_some((size - length, start + length)));
        start
    }

    /// Frees runs, each given by its start and length, and joins those that touch.
    pub(super) fn give_back(&mut self, mut runs: Vec<(u64, u64)>) {
        runs.extend(
            std::mem::take(&mut self.holes).into_iter().map(|(length, start)| (start, length)),
        );
        runs.sort_unstable();
        runs.dedup_by(|next, run| {
            let touches = run.0 + run.1 == next.0;
            run.1 += if touches { next.1 } else { 0 };
            touches
        });
        if let Some((start, _)) = runs.pop_if(|(start, length)| *start + *length == self.end) {
            self.end = start;
        }
        self.holes = runs.into_iter().map(|(start, length)| (length, start)).collect();
    }
}

#[cfg(test)]
#[test]
fn what_is_given_back_is_joined_and_used_again() {
    let mut space = Space::default();
    assert_eq!([3, 2, 4, 1, 5].map(|length| space.take(length)), [0, 3, 5, 9, 10]);
    space.give_back(vec![(3, 2), (10, 5)]);
    space.give_back(vec![(0, 3)]);
    assert_eq!([4, 2, 1].map(|length| space.take(length)), [0, 10, 4]);
}
