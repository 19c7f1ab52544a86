use std::time::Duration;

use super::*;

fn hub(number: u8) -> Witness {
    Witness { node: VesselId([number; 32]), ..HUB }
}

fn tally(machine: &Machine, heard: &[u8]) -> Tally {
    let poll = machine.poll(&Vec::from_iter(heard.iter().map(|it| hub(*it))));
    machine.ledger.tally(machine.me.vessel(), &poll, None).unwrap()
}

fn propose(machine: &mut Machine, members: &[u8]) -> WitnessSet {
    let (owner, members) = (machine.me.owner_key().unwrap(), members.iter().map(|it| hub(*it)));
    machine.ledger.propose_witnesses(owner, members.collect(), true, false).unwrap()
}

fn settle(machine: &mut Machine, set: WitnessSet) {
    machine.ledger.settle_witnesses(machine.me.owner_key().unwrap(), set).unwrap();
}

/// Sets the steady clock.
fn up(machine: &mut Machine, boot: u64, seconds: u64) -> &mut Machine {
    machine.ledger.set_uptime(Uptime { boot, elapsed: Duration::from_secs(seconds) }, false);
    machine
}

#[test]
fn with_no_settled_set_nothing_is_a_majority() {
    let mut laptop = Machine::founder(1);
    assert_eq!(tally(&laptop, &[1, 2, 3]), Tally::Short);
    propose(&mut laptop, &[1]);
    assert_eq!(tally(&laptop, &[1]), Tally::Short);
}

#[test]
fn a_change_needs_both_majorities_until_it_is_settled_and_outdates_a_poll() {
    let mut laptop = Machine::founder(1);
    laptop.seat(&[1, 2, 3].map(hub));
    assert_eq!([tally(&laptop, &[1, 4]), tally(&laptop, &[1, 3])], [Tally::Short, Tally::Majority]);
    let early = laptop.poll(&[1, 2, 3, 4].map(hub));
    let set = propose(&mut laptop, &[4]);
    assert_eq!(laptop.ledger.tally(laptop.me.vessel(), &early, None), Ok(Tally::Changed));
    let polls: [&[u8]; 3] = [&[1, 2], &[1, 4], &[1, 2, 4]];
    assert_eq!(polls.map(|it| tally(&laptop, it)), [Tally::Short, Tally::Short, Tally::Majority]);
    settle(&mut laptop, set);
    assert_eq!(
        polls.map(|it| tally(&laptop, it)),
        [Tally::Short, Tally::Majority, Tally::Majority]
    );
}

#[test]
fn rival_sets_each_need_a_majority_in_whatever_order_they_arrive() {
    let mut laptop = Machine::founder(1);
    laptop.seat(&[hub(1)]);
    let mut twin = laptop.twin();
    for (machine, member) in [(&mut laptop, 2), (&mut twin, 3)] {
        let set = propose(machine, &[member]);
        settle(machine, set);
    }
    laptop.hear(&twin, 1);
    twin.hear(&laptop, 1);
    assert_eq!(laptop.ledger.quorum(), twin.ledger.quorum());
    assert_eq!([tally(&twin, &[1, 2]), tally(&twin, &[2, 3])], [Tally::Short, Tally::Majority]);
}

#[test]
fn a_witness_with_another_store_or_a_revoked_one_does_not_count() {
    let mut laptop = Machine::founder(1);
    laptop.seat(&[1, 2, 3].map(hub));
    let wiped = Witness { incarnation: Incarnation { number: 7, is_copy: false }, ..hub(2) };
    laptop.ledger.ban(laptop.me.owner_key().unwrap(), hub(3).node, "lost", at(1)).unwrap();
    let (me, poll) = (laptop.me.vessel(), laptop.poll(&[hub(1), wiped, hub(3)]));
    assert_eq!(laptop.ledger.tally(me, &poll, None), Ok(Tally::Short));
    let told = laptop.ledger.attendance(me, &poll, poll.quorum.nodes()).unwrap();
    let told = Vec::from_iter(told.into_iter().map(|it| it.absence));
    assert_eq!(told, [None, Some(Absence::Wiped), Some(Absence::Revoked)]);
}

#[test]
fn a_sole_witness_confirms_its_own_claims_and_its_copy_does_not() {
    let mut laptop = Machine::founder(1);
    laptop.ledger.incarnate(5).unwrap();
    laptop.ledger.found_witnesses(laptop.me.owner_key().unwrap(), laptop.me.vessel()).unwrap();
    let mut copy = Machine::new(laptop.me.clone(), laptop.disk.copy());
    copy.ledger.incarnate(6).unwrap();
    assert!(copy.ledger.incarnation().unwrap().is_copy);
    let footings = [laptop.twin(), copy].map(|mut machine| {
        machine.act(claim("k"), 1).unwrap();
        machine.row("k", 1).standing.certainty
    });
    assert_eq!(footings, [Certainty::Confirmed, Certainty::Unconfirmed]);
}

#[test]
fn a_taker_waits_a_whole_lease_by_the_steady_clock_whatever_the_time_of_day() {
    let (mut laptop, mut desk) = pair();
    laptop.win(bid("k"), 1);
    up(&mut desk, 1, 500).hear(&laptop, 50);
    assert_eq!(up(&mut desk, 1, 559).row("k", 9000).standing.state, ClaimState::Held);
    assert_eq!(up(&mut desk, 1, 560).row("k", 20).standing.state, ClaimState::Open);
    // After a reboot there is only the time of day, with its margin.
    let opens = 50 + 60 + CLOCK_SKEW_MAX.as_secs();
    let states = [opens - 1, opens].map(|at| up(&mut desk, 2, 9000).row("k", at).standing.state);
    assert_eq!(states, [ClaimState::Held, ClaimState::Open]);
}

#[test]
fn only_the_guard_ends_a_claim_with_a_command_and_an_inner_release_needs_success() {
    for (closing, state) in [
        (Closing::Release("exit 0".into()), ClaimState::Done),
        (Closing::Handoff("exit 1".into()), ClaimState::HandedOff),
    ] {
        let mut laptop = Machine::founder(1);
        laptop.win(Bid { guarded: true, ..bid("k") }, 1);
        laptop.act(release("k"), 2).unwrap();
        assert_eq!(laptop.row("k", 2).standing.state, ClaimState::Held);
        laptop
            .ledger
            .close(&laptop.shell(), None, &key("k"), (closing, Head::default()), at(3))
            .unwrap();
        assert_eq!(laptop.row("k", 3).standing.state, state);
    }
}

#[test]
fn a_command_that_succeeds_before_a_stop_reaches_it_has_done_the_work_unless_it_said_otherwise() {
    for (said, state) in [(None, ClaimState::Done), (Some(handoff("k")), ClaimState::HandedOff)] {
        let mut laptop = Machine::founder(1);
        laptop.win(Bid { guarded: true, ..bid("k") }, 1);
        for act in said.into_iter().chain([Act::Stop {
            work: key("k"),
            reason: None,
            review: false,
            head: Default::default(),
        }]) {
            laptop.act(act, 2).unwrap();
        }
        let closing = Closing::Release("exit 0".into());
        laptop
            .ledger
            .close(&laptop.shell(), None, &key("k"), (closing, Head::default()), at(3))
            .unwrap();
        assert_eq!(laptop.row("k", 3).standing.state, state);
    }
}

#[test]
fn an_eviction_frees_a_key_at_once_unless_a_command_runs_under_it() {
    for (guarded, state) in [(false, ClaimState::Open), (true, ClaimState::Held)] {
        let (mut laptop, mut desk) = pair();
        desk.win(Bid { guarded, ..bid("k") }, 1);
        laptop.hear(&desk, 1);
        let owner = laptop.me.owner_key().unwrap();
        let evicted = laptop.ledger.evict(owner, &key("k"), Some("hung"), at(2)).unwrap().unwrap();
        assert_eq!(evicted.state, state);
        desk.hear(&laptop, 3);
        let lost = desk.ledger.lost_claim(&desk.shell(), None, at(3));
        assert!(matches!(lost, Ok(Some(Denial::Evicted(_)))));
    }
}

#[test]
fn a_generation_that_a_revocation_makes_void_is_not_used_again() {
    let (mut laptop, mut desk) = pair();
    for seconds in 1..4 {
        desk.win(bid("k"), seconds);
        desk.act(handoff("k"), seconds).unwrap();
    }
    laptop.hear(&desk, 4);
    laptop.draft(desk.me.vessel(), Keep { nothing: true, ..Keep::default() }, 5);
    assert_eq!(laptop.win(bid("k"), 6).generation, 4);
}

#[test]
fn work_that_two_finished_out_of_touch_names_both() {
    let (mut laptop, mut desk) = pair();
    for (machine, seconds) in [(&mut laptop, 1), (&mut desk, 2)] {
        for act in [claim("k"), release("k")] {
            machine.act(act, seconds).unwrap();
        }
    }
    assert_eq!(laptop.row("k", 3).twice().count(), 0);
    laptop.hear(&desk, 3);
    let row = laptop.row("k", 3);
    let mut names =
        Vec::from_iter(row.twice().chain([&row.standing]).map(|it| &it.holder.vessel_name));
    names.sort();
    assert_eq!(names, [&name("desk"), &name("laptop")]);
}

#[test]
fn a_witness_that_comes_back_wiped_is_missed_from_then_on() {
    let mut laptop = Machine::founder(1);
    laptop.seat(&[hub(1)]);
    let wiped = Witness { incarnation: Incarnation { number: 7, is_copy: false }, ..hub(1) };
    for (present, now, away) in
        [(None, 1, 0), (None, 60, 59), (Some(wiped), 70, 0), (Some(wiped), 73, 3)]
    {
        let missed = laptop.ledger.note_absences(present.as_slice(), at(now)).unwrap();
        assert_eq!(missed, [(hub(1), Duration::from_secs(away))]);
    }
}

#[test]
fn after_a_migration_with_no_hub_every_copy_of_the_owners_key_seats_the_oldest_vessel() {
    let mut laptop = Machine::founder(1);
    let request =
        JoinRequest::new(&VesselKeys::from_seed([2; 32]), name("desk")).verify(at(2)).unwrap();
    let endorsement = laptop.ledger.endorse(laptop.me.owner_key().unwrap(), request).unwrap();
    let desk = Identity::new(
        VesselKeys::from_seed([2; 32]),
        &laptop.me.welcome(endorsement, vec![], vec![]),
    )
    .unwrap();
    let restored = desk.clone().with_owner_key(laptop.me.owner_key().cloned());
    let quorums = [&laptop.me, &restored].map(|owner| {
        let disk = laptop.disk.backup();
        let open = || Board::open(disk.open(), laptop.me.owner()).unwrap();
        let migrate = |board: &mut Board| {
            board.tables.put(view::Key::of(b'I'), &(Incarnation::MIGRATED, 0u64));
            Ok(())
        };
        open().transact(at(3), migrate).unwrap();
        let mut board = open();
        board.adopt_witnesses(&desk).unwrap();
        assert!(board.quorum().unwrap().nodes().is_empty());
        board.adopt_witnesses(owner).unwrap();
        assert!(board.suffices(laptop.me.vessel(), None).unwrap());
        board.quorum().unwrap()
    });
    assert_eq!(quorums[0], quorums[1]);
}

#[test]
fn a_set_is_lost_once_too_few_are_left_for_a_majority() {
    let members = Vec::from_iter((0..5).map(|it| Witness { node: VesselId([it; 32]), ..HUB }));
    let set = WitnessSet { members, ..WitnessSet::default() };
    let is_lost = [0, 2, 3, 5].map(|gone| set.is_lost(|it| it.node.0[0] < gone));
    assert_eq!(is_lost, [false, false, true, true]);
}

#[test]
fn only_a_set_that_calls_the_roll_is_to_be_answered() {
    let mut laptop = Machine::founder(1);
    laptop.ledger.incarnate(1).unwrap();
    laptop.seat(&[HUB]);
    for calls_roll in [false, true] {
        let (owner, other) =
            (laptop.me.owner_key().unwrap(), Witness { node: VesselId([8; 32]), ..HUB });
        let set = laptop.ledger.propose_witnesses(owner, vec![other], true, calls_roll).unwrap();
        assert_eq!(laptop.ledger.roll_call(&laptop.me), Ok(calls_roll.then_some(set)));
    }
}
