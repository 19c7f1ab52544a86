use creatura_board::Bid;
use creatura_ledger::trust::{JoinRequest, VesselKeys};
use creatura_ledger::{OwnerKey, Uptime, Witness};

use super::*;
use crate::claiming::fixture::founder;

/// Sets the ledger's uptime, and gives the time of day then.
fn at(board: &mut Board, seconds: u64) -> Timestamp {
    let elapsed = Duration::from_secs(seconds);
    board.set_uptime(Uptime { boot: 1, elapsed }, false);
    Timestamp::from_millis(1_800_000_000_000).after(elapsed)
}

/// A vessel, its ledger, and a round that its one witness has finished.
fn fleet() -> (Identity, Board, Answers) {
    let (owner, start) = (OwnerKey::from([1; 32]), Timestamp::from_millis(1_800_000_000_000));
    let (me, mut board) = founder(1, start);
    board.incarnate(1).unwrap();
    let other = VesselKeys::from_seed([2; 32]);
    let request = JoinRequest::new(&other, "b".parse().unwrap()).verify(start).unwrap();
    board.endorse(&owner, request).unwrap();
    let heard =
        vec![Witness { node: other.node().id(), incarnation: board.incarnation().unwrap() }];
    let set = board.propose_witnesses(&owner, heard.clone(), true, false).unwrap();
    board.settle_witnesses(&owner, set).unwrap();
    let poll = Poll { heard, ..board.poll().unwrap() };
    (me, board, Answers { poll, ..Answers::default() })
}

fn claimant(me: &Identity, cell: &str, session: Option<&str>, lease_ms: u64) -> Claimant {
    let mut bid = Bid::new("job".parse().unwrap());
    bid.lease_ms = Some(lease_ms);
    let session = session.map(|it| it.parse().unwrap());
    let call = Claim::new(cell.parse().unwrap(), session, Wanted::Key(bid.into()));
    Claimant::new(call, me, true, 0, Duration::ZERO)
}

#[test]
fn a_retry_sends_a_confirmation_that_its_node_wrote_meanwhile_before_it_answers() {
    let (me, mut board, heard) = fleet();
    let (fresh, now) = (claimant(&me, "shell", Some("s"), 60_000), at(&mut board, 0));
    fresh.clone().begin(&mut board, true, now).unwrap();
    let unsettled = board.tend_claims(&me, &[], now).unwrap().unsettled;

    let mut retry = fresh.clone();
    retry.begin(&mut board, true, now).unwrap();
    board.settle(&me, &unsettled, (&heard.poll, Duration::ZERO), now).unwrap();
    assert!(matches!(retry.resume(&mut board, &heard, now), Ok(Step::Round(..))));
    assert!(matches!(retry.resume(&mut board, &heard, now), Ok(Step::Done(_))));

    let mut later = fresh;
    later.begin(&mut board, true, now).unwrap();
    assert!(matches!(later.resume(&mut board, &heard, now), Ok(Step::Done(_))));
}

#[test]
fn a_confirmation_that_no_majority_has_is_taken_back() {
    let (me, mut board, heard) = fleet();
    let (mut claimant, now) = (claimant(&me, "shell", None, 60_000), at(&mut board, 0));
    claimant.begin(&mut board, true, now).unwrap();
    assert!(matches!(claimant.resume(&mut board, &heard, now), Ok(Step::Round(..))));
    let nobody = Answers { poll: board.poll().unwrap(), ..Answers::default() };
    let Ok(Step::Done(claimed)) = claimant.resume(&mut board, &nobody, now) else { panic!() };
    assert!(matches!(claimed.outcome, Err(Denial::Unwitnessed(_))));
    assert_eq!(board.tend_claims(&me, &[], now).unwrap().count, 0);
}

#[test]
fn two_claimants_whose_leases_are_shorter_than_a_round_do_not_take_turns_for_ever() {
    for cells in [["shell", "shell"], ["shell", "codex"]] {
        let (me, mut board, heard) = fleet();
        let mut waiting = Vec::from(cells.map(|cell| claimant(&me, cell, None, 500)));
        let mut answers = Vec::new();
        // Each round takes two seconds, and theirs end in turn.
        for second in 0..30 {
            let (mut claimant, now) = (waiting.remove(0), at(&mut board, second));
            let heard = Answers { began: board.uptime(), ..heard.clone() };
            match claimant.resume(&mut board, &heard, now).unwrap() {
                Step::Done(claimed) => answers.push(claimed.outcome.is_ok()),
                _ => waiting.push(claimant),
            }
            if waiting.is_empty() {
                break;
            }
        }
        assert!(answers.len() == 2 && answers.contains(&true), "{answers:?}");
    }
}
