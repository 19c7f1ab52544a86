//! What the tests here start from.

use creatura_board::Board;
use creatura_ledger::store::MemoryDisk;
use creatura_ledger::trust::VesselKeys;
use creatura_ledger::{Identity, Timestamp};

/// A vessel of the owner's, and a ledger that knows of no other.
pub(super) fn founder(seed: u8, now: Timestamp) -> (Identity, Board) {
    let (keys, name) = (VesselKeys::from_seed([seed; 32]), format!("v{seed}"));
    let me = Identity::found([1; 32].into(), keys, name.parse().unwrap(), now);
    let mut board = Board::open(MemoryDisk::default().open(), me.owner()).unwrap();
    board.enrol(me.article()).unwrap();
    (me, board)
}
