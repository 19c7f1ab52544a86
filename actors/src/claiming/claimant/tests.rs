use creatura_ledger::store::MemoryDisk;
use creatura_ledger::{JoinRequest, OwnerKey, VesselKeys};

use super::*;

fn at(seconds: u64) -> Now {
    let steady = Duration::from_secs(seconds);
    Now { wall: Timestamp::from_millis(1_800_000_000_000).after(steady), steady }
}

/// A vessel, its ledger, and the one witness that it has.
fn fleet() -> (Identity, Ledger, [VesselId; 1]) {
    let (owner, start) = (OwnerKey::from([1; 32]), at(0).wall);
    let keys = VesselKeys::from_seed([1; 32]);
    let me = Identity::found(owner.clone(), keys, "a".parse().unwrap(), start);
    let mut ledger = Ledger::open(MemoryDisk::default().open(), me.owner()).unwrap();
    ledger.enrol(me.article()).unwrap();
    let other = VesselKeys::from_seed([2; 32]);
    let request = JoinRequest::new(&other, "b".parse().unwrap()).verify(start).unwrap();
    ledger.endorse(&owner, request).unwrap();
    (me, ledger, [other.node().id()])
}

#[test]
fn a_retry_sends_a_confirmation_that_its_node_wrote_meanwhile_before_it_answers() {
    let (me, mut ledger, heard) = fleet();
    let (cell, session) = ("shell".parse().unwrap(), "s".parse().ok());
    let wanted = Wanted::Key(Bid::new("job".parse().unwrap()).into());
    let fresh = Claimant::new(Claim::new(cell, session, wanted, None, false), &me, true, 0, at(0));
    fresh.clone().begin(&mut ledger, true, at(0)).unwrap();
    let unsettled = ledger.tend_claims(&me, &[], at(0).wall).unwrap().unsettled;

    let mut retry = fresh.clone();
    retry.begin(&mut ledger, true, at(0)).unwrap();
    ledger.settle(&me, &unsettled, &heard, at(0).wall).unwrap();
    assert!(matches!(retry.resume(&mut ledger, &heard, at(0)), Ok(Step::Round(_))));
    assert!(matches!(retry.resume(&mut ledger, &heard, at(0)), Ok(Step::Done(_))));

    let mut later = fresh;
    later.begin(&mut ledger, true, at(0)).unwrap();
    assert!(matches!(later.resume(&mut ledger, &heard, at(0)), Ok(Step::Done(_))));
}

#[test]
fn two_claimants_whose_leases_are_shorter_than_a_round_do_not_take_turns_for_ever() {
    for cells in [["shell", "shell"], ["shell", "codex"]] {
        let (me, mut ledger, heard) = fleet();
        let mut waiting = Vec::from(cells.map(|cell| {
            let mut bid = Bid::new("job".parse().unwrap());
            bid.lease_ms = Some(500);
            let call =
                Claim::new(cell.parse().unwrap(), None, Wanted::Key(bid.into()), None, false);
            Claimant::new(call, &me, true, 0, at(0))
        }));
        let mut answers = Vec::new();
        // Each round takes two seconds, and theirs end in turn.
        for second in 0..30 {
            let mut claimant = waiting.remove(0);
            match claimant.resume(&mut ledger, &heard, at(second)).unwrap() {
                Step::Done(claimed) => answers.push(claimed.outcome.is_ok()),
                Step::Round(_) => waiting.push(claimant),
            }
            if waiting.is_empty() {
                break;
            }
        }
        assert!(answers.len() == 2 && answers.contains(&true), "{answers:?}");
    }
}
