//! What must be true at the end: of the disks, without asking the nodes, and of what racers were told.

use std::collections::BTreeSet;

use creatura_ledger::store::{MemoryDisk, StoreError};
use creatura_ledger::{
    BoardRow, Denial, EntryId, Filter, Footing, Ledger, Line, OwnerId, Standing, Timestamp,
};

/// Every disk holds the same entries and shows the same holders, and no acknowledged entry is
/// missing. Returns the number of entries.
pub(crate) fn converged(
    disks: &[MemoryDisk],
    owner: OwnerId,
    acknowledged: &[EntryId],
    now: Timestamp,
) -> Result<usize, String> {
    let read = |disk| contents(disk, owner, now).map_err(|error| error.to_string());
    let copies = disks.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let Some((lines, board)) = copies.first() else { return Ok(0) };
    let holders = |board: &[BoardRow]| {
        Vec::from_iter(board.iter().map(|row| (row.standing.claim, row.standing.state)))
    };
    for (index, (other_lines, other_board)) in copies.iter().enumerate() {
        if other_lines != lines || holders(other_board) != holders(board) {
            return Err(format!("node {index}'s ledger or board differs from node 0's"));
        }
    }
    let held: BTreeSet<EntryId> = lines.iter().map(|line| line.order.place.id).collect();
    match acknowledged.iter().find(|id| !held.contains(id)) {
        Some(id) => Err(format!("entry {} was acknowledged and is gone", id.short())),
        None => Ok(lines.len()),
    }
}

/// One racer was told that it holds a confirmed claim, and each of the others was told of it.
pub(crate) fn one_winner(answers: &[Result<Standing, Denial>]) -> Result<(), String> {
    let [winner] = Vec::from_iter(answers.iter().flatten())[..] else {
        return Err(format!("a race did not have one winner: {answers:?}"));
    };
    let names_it = |answer: &Result<Standing, Denial>| match answer {
        Ok(own) => own.footing == Footing::Confirmed,
        Err(denial) => matches!(denial, Denial::Taken(by) if by.claim == winner.claim),
    };
    answers
        .iter()
        .find(|it| !names_it(it))
        .map_or(Ok(()), |it| Err(format!("a racer was told {it:?}")))
}

fn contents(
    disk: &MemoryDisk,
    owner: OwnerId,
    now: Timestamp,
) -> Result<(Vec<Line>, Vec<BoardRow>), StoreError> {
    let ledger = Ledger::open(disk.open(), owner)?;
    let mut page = ledger.lines(&Filter::default(), None)?;
    let mut lines = std::mem::take(&mut page.lines);
    while page.next.is_some() {
        page = ledger.lines(&Filter::default(), page.next)?;
        lines.append(&mut page.lines);
    }
    // The workload has fewer keys than a page of the board.
    Ok((lines, ledger.board(true, None, now)?.rows))
}
