//! With nothing arriving, the clock alone can make an unconfirmed claim ready to be settled.

use creatura_board::lease::ASKING_TIME_MAX;
use creatura_board::{Bid, Certainty};
use creatura_ledger::Timestamp;
use creatura_ledger::sync::Batch;

use super::*;
use crate::claiming::fixture::founder;

const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn claiming(seed: u8, lease_ms: u64, certainty: Certainty) -> (Identity, Board) {
    let (me, mut board) = founder(seed, START);
    let mut bid = Bid::new("job".parse().unwrap());
    bid.lease_ms = Some(lease_ms);
    board.bid(&me.cell(me.name()), None, bid, certainty, None, START).unwrap().unwrap();
    (me, board)
}

/// The second in which the steward first asks for a round.
fn settled_at(me: &Identity, board: &mut Board, clock: fn(Duration) -> Duration) -> Option<u64> {
    let mut upkeep = Upkeep::new();
    (0..40).find_map(|_| {
        let steady = upkeep.timeout()?;
        let now = Now { wall: START.after(clock(steady)), steady };
        let unsettled = upkeep.tend(board, me, |_| None, &[], now).unwrap();
        (!unsettled.is_empty()).then_some(steady.as_secs())
    })
}

#[test]
fn its_rival_has_been_asking_for_too_long() {
    let (me, mut board) = claiming(1, 60_000, Certainty::Unconfirmed);
    let (rival, mut batch) = (claiming(2, 5_000, Certainty::Asking).1, Batch::default());
    rival.export(None).unwrap().records.into_iter().for_each(|it| batch.push(it));
    assert_eq!(board.merge(batch, START).unwrap().entries, 1);
    assert_eq!(settled_at(&me, &mut board, |steady| steady), Some(ASKING_TIME_MAX.as_secs()));
}

#[test]
fn a_clock_that_was_past_its_own_lease_is_set_right() {
    let (me, mut board) = claiming(1, 60_000, Certainty::Unconfirmed);
    let clock =
        |steady: Duration| if steady.as_secs() < 3 { Duration::from_hours(1) } else { steady };
    assert_eq!(settled_at(&me, &mut board, clock), Some(3));
}
