use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::properties::{history, seeded, summary};
use super::*;

fn revoke(owner: &mut Machine, vessel: VesselId, keep: Keep) -> Verdicts {
    let verdicts = owner.draft(vessel, keep, 50);
    owner.ledger.resettle_all(at(50)).unwrap();
    verdicts
}

fn subjects(ledger: &Board) -> Vec<String> {
    let subject = |line: &Line| match Payload::read(&line.kind, &line.payload) {
        Payload::Warning(warning) => Some(warning.subject),
        _ => None,
    };
    lines(ledger).iter().filter_map(subject).collect()
}

#[test]
fn nothing_that_a_thief_writes_survives_however_it_is_dated() {
    let mut laptop = Machine::founder(1);
    let (mut lost, mut desk) = (laptop.invite(2, "lost"), laptop.invite(3, "desk"));
    let mut rewriter = lost.twin();
    lost.act(warning("honest"), 10).unwrap();
    lost.act(claim("kept"), 11).unwrap();
    laptop.act(claim("mine"), 12).unwrap();
    laptop.hear(&lost, 12);
    revoke(&mut laptop, lost.me.vessel(), Keep::default());

    lost.act(release("kept"), 1).unwrap();
    rewriter.act(warning("rewritten"), 1).unwrap();
    lost.ledger
        .act(&lost.me.cell(&name("minted")), None, [claim("mine"), release("mine")], at(1))
        .unwrap();
    desk.hear(&lost, 60);
    desk.hear(&rewriter, 60);
    desk.act(claim_again("kept"), 61).unwrap();
    assert_eq!(desk.ledger.forks().unwrap().len(), 1);

    desk.hear(&laptop, 62);
    assert_eq!(laptop.hear(&lost, 62).void, 3);
    laptop.hear(&desk, 62);
    assert_eq!(laptop.ledger.digest(), desk.ledger.digest());
    for it in [&mut laptop, &mut desk] {
        it.ledger.end_lingering(at(200)).unwrap();
    }
    for machine in [&laptop, &desk] {
        assert_eq!(
            (subjects(&machine.ledger), machine.ledger.entry_count()),
            (vec!["honest".to_owned()], 4)
        );
        assert_eq!(machine.row("mine", 63).standing.holder.vessel_name, name("laptop"));
        // An honest claim that followed a void release stands.
        assert_eq!(machine.row("kept", 63).standing.holder.vessel_name, name("desk"));
        assert!(
            machine.ledger.forks().unwrap().is_empty()
                && machine.ledger.verify(None).unwrap().bad == 0
        );
    }
    lost.hear(&laptop, 64);
    assert!(
        matches!(lost.act(warning("more"), 65), Err(Denial::Revoked(it)) if it.reason == "lost")
    );
}

#[test]
fn its_claims_stay_for_their_lease_and_what_it_finished_stays_done() {
    let mut laptop = Machine::founder(1);
    let mut lost = laptop.invite(2, "lost");
    for act in [claim("done"), release("done"), claim("held")] {
        lost.act(act, 1).unwrap();
    }
    laptop.hear(&lost, 2);
    revoke(&mut laptop, lost.me.vessel(), Keep::default());
    let revoked = laptop.ledger.revoked(lost.me.vessel()).unwrap().unwrap().time;
    let ends = revoked.since(at(0)).as_secs() + 60;
    laptop.ledger.end_lingering(at(ends - 1)).unwrap();
    assert_eq!(laptop.row("held", 3).standing.state, ClaimState::Held);
    laptop.ledger.end_lingering(at(ends)).unwrap();
    let freed = laptop.row("held", 3).standing;
    assert_eq!(
        (freed.state, freed.closing.as_deref()),
        (ClaimState::HandedOff, Some("its machine was revoked"))
    );
    laptop.act(claim("held"), 3).unwrap();
    assert_eq!(laptop.row("held", 3).standing.generation, 2);
    assert!(matches!(laptop.act(claim("done"), 3), Err(Denial::Done(_))));
}

#[test]
fn keep_through_follows_the_chain_and_not_the_clock() {
    let mut laptop = Machine::founder(1);
    let mut lost = laptop.invite(2, "lost");
    lost.act(warning("first"), 10).unwrap();
    let mut rewriter = lost.twin();
    let last_good = lost.act(warning("second"), 20).unwrap();
    lost.act(warning("after"), 20).unwrap();
    rewriter.act(warning("backdated"), 11).unwrap();
    let others = [("other, before", 15), ("other, after", 25)].map(|(subject, seconds)| {
        let cell = lost.me.cell(&name("other"));
        lost.ledger.act(&cell, None, [warning(subject)], at(seconds)).unwrap().entries[0]
    });
    laptop.hear(&lost, 30);
    laptop.hear(&rewriter, 30);
    let vessel = lost.me.vessel();
    let through = |ids: &[String]| Keep { through: ids.to_vec(), ..Keep::default() };
    let weigh = |keep: &Keep| laptop.ledger.weigh_revocation(vessel, keep).unwrap();
    let kept = |keep: Keep| weigh(&keep).unwrap().cells.iter().map(|it| it.kept).sum::<u64>();
    assert!(weigh(&through(&[String::new()])).is_none());
    // A thief can date another cell's entries as it likes, so that cell can be cut on its own.
    assert_eq!(kept(through(&[last_good.short(), others[1].short()])), 4);
    let dropped = vec![lost.me.cell(&name("other")).id()];
    assert_eq!(kept(Keep { dropped, ..through(&[last_good.short()]) }), 2);

    let verdicts = revoke(&mut laptop, vessel, through(&[last_good.short()]));
    assert_eq!(verdicts.cells.iter().map(|it| it.void).sum::<u64>(), 3);
    assert_eq!(subjects(&laptop.ledger), ["first", "other, before", "second"]);
    revoke(&mut laptop, vessel, Keep { nothing: true, ..Keep::default() });
    assert_eq!(laptop.ledger.entry_count(), 0);
}

#[test]
fn a_vessel_with_a_thousand_cells_is_revoked_in_parts() {
    let mut laptop = Machine::founder(1);
    let mut runner = laptop.invite(2, "runner");
    for cell in 0..1000 {
        runner
            .ledger
            .act(&runner.me.cell(&name(&cell.to_string())), None, [warning("w")], at(1))
            .unwrap();
    }
    laptop.hear(&runner, 2);
    revoke(&mut laptop, runner.me.vessel(), Keep::default());
    let mut other = laptop.blank();
    let merged = other.merge(everything(&laptop.ledger), at(3)).unwrap();
    assert_eq!((merged.articles, merged.entries, merged.refused.total()), (4, 1000, 0));
}

/// `desk` does one key twenty times, and then one more that it never ends. `laptop` then holds the first.
fn busy_pair() -> (Machine, Machine, EntryId) {
    let (mut laptop, mut desk) = pair();
    let mut middle = None;
    for seconds in 1..=20 {
        desk.win(Bid { again: true, ..bid("hot") }, seconds);
        let end = desk.act(release("hot"), seconds).unwrap();
        middle = middle.or((seconds == 10).then_some(end));
    }
    desk.win(bid("left"), 21);
    laptop.hear(&desk, 22);
    laptop.win(Bid { again: true, ..bid("hot") }, 23);
    (laptop, desk, middle.unwrap())
}

#[test]
fn each_step_of_a_revocation_is_small_and_leaves_a_board_that_can_be_read() {
    let (mut laptop, desk, middle) = busy_pair();
    laptop.ledger.step_entries = 2;
    let keep = Keep { through: vec![middle.short()], ..Keep::default() };
    let verdicts = laptop.draft(desk.me.vessel(), keep, 24);
    assert_eq!((verdicts.cells[0].kept, verdicts.cells[0].void), (30, 32));
    let (mut steps, mut doubts, mut count) = (0, 0, laptop.ledger.entry_count());
    while laptop.ledger.resettle(at(24)).unwrap() {
        assert!(std::mem::replace(&mut count, laptop.ledger.entry_count()) - count <= 2);
        laptop.ledger.page(true, None, at(24)).unwrap();
        let held = laptop.ledger.check_held(&laptop.shell(), None, &key("hot"), at(24)).unwrap();
        assert_eq!(held.map(|claim| claim.generation), Ok(21));
        if laptop.ledger.is_in_doubt().unwrap() {
            assert_eq!(laptop.ask(bid("other"), 24), Err(Denial::Contested));
            doubts += 1;
        }
        steps += 1;
    }
    assert!(steps > 45 && doubts > 15, "{steps} steps, {doubts} in doubt");
    assert_eq!((count, laptop.ledger.row_of(&key("left"), at(24))), (32, Ok(None)));
    assert_eq!(laptop.win(bid("left"), 25).generation, 2);

    let mut at_once = laptop.blank();
    at_once.merge(everything(&laptop.ledger), at(25)).unwrap();
    let state = |board: &Board| (board.digest(), ["hot", "left"].map(|it| board.history(&key(it))));
    assert_eq!(state(&laptop.ledger), state(&at_once));
    assert_eq!(at_once.history(&key("hot")), Ok((21, 10)));
}

#[test]
fn a_claim_is_not_confirmed_while_trusted_entries_may_be_out_of_sight() {
    let (mut laptop, mut desk, _) = busy_pair();
    let asking = laptop.ask(bid("other"), 24).unwrap();
    laptop.ledger.step_entries = 2;
    laptop.draft(desk.me.vessel(), Keep::default(), 24);
    assert_eq!(laptop.ledger.is_in_doubt(), Ok(false));
    desk.act(warning("set aside"), 24).unwrap();
    laptop.hear(&desk, 24);
    assert_eq!(laptop.decide(asking, 24), Decision::Waits);
    laptop.ledger.resettle_all(at(24)).unwrap();
    assert_eq!(laptop.decide(asking, 24), Decision::Holds);
}

#[test]
fn nor_is_one_that_has_lapsed_renewed() {
    let (mut laptop, mut desk, _) = busy_pair();
    let own = laptop.win(bid("other"), 24);
    laptop.ledger.step_entries = 2;
    laptop.draft(desk.me.vessel(), Keep::default(), 24);
    desk.act(warning("set aside"), 24).unwrap();
    laptop.hear(&desk, 24);
    let (poll, term) = (laptop.poll(&[HUB]), Some(crate::lease::Term::default()));
    let basis = DecisionBasis { term, ..DecisionBasis::new(&poll) };
    let renewed = laptop.ledger.decide(&laptop.shell(), own.name(), basis, at(24));
    assert_eq!(renewed, Ok(Decision::Waits));
}

#[test]
fn only_the_steps_of_a_revocation_move_it_on_and_its_vessels_claims_stay_until_the_last() {
    let (mut laptop, desk, _) = busy_pair();
    laptop.ledger.step_entries = 2;
    laptop.draft(desk.me.vessel(), Keep::default(), 24);
    let log = laptop.disk.log(0);
    laptop.hear(&desk, 24);
    assert!(laptop.disk.log(0) == log, "a merge of nothing new has written");
    for is_resettling in [true, false] {
        let tended = laptop.ledger.tend_claims(&laptop.me, &[], at(9000)).unwrap();
        assert_eq!(tended.has_lingering, is_resettling);
        laptop.ledger.resettle_all(at(24)).unwrap();
    }
}

#[test]
fn a_revoked_vessels_claim_still_beats_one_that_was_made_offline() {
    let (mut laptop, mut desk) = pair();
    desk.win(bid("k"), 1);
    laptop.act(claim("k"), 2).unwrap();
    laptop.hear(&desk, 3);
    revoke(&mut laptop, desk.me.vessel(), Keep::default());
    assert!(matches!(laptop.act(step("k", "on"), 51), Err(Denial::Lost(_))));
}

#[test]
fn a_hub_is_announced_moved_and_revoked() {
    let mut laptop = Machine::founder(1);
    let (key, id) = (laptop.me.owner_key().unwrap().clone(), VesselId([6; 32]));
    let hub = |address: &str| Contact { vessel: id, addresses: vec![address.into()] };
    laptop.ledger.announce(&key, hub("old"), at(9)).unwrap();
    laptop.ledger.announce(&key, hub("new"), at(1)).unwrap();
    assert_eq!((laptop.ledger.hubs(), laptop.ledger.is_hub(id)), (Ok(vec![hub("new")]), Ok(true)));
    assert_eq!(laptop.ledger.is_member(id), Ok(false));
    revoke(&mut laptop, id, Keep::default());
    assert_eq!((laptop.ledger.is_hub(id), laptop.ledger.hub_articles()), (Ok(false), Ok(vec![])));
}

/// All that `tips` lead back to, worked out the plain way.
fn reached(parents: &BTreeMap<Place, Option<Place>>, tips: &[Place]) -> BTreeSet<Place> {
    let back = |tip: &Place| std::iter::successors(Some(*tip), |place| *parents.get(place)?);
    tips.iter().flat_map(back).collect()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn every_order_of_arrival_gives_one_ledger_with_gaps_forks_and_two_revocations(
        script in vec((prop_oneof![0..2usize, 0..4usize], 0..12u8, 0..4u8, 0..200u64), 40..80),
        tips in vec(vec(any::<Index>(), 0..4), 2),
        dropped in vec(any::<Index>(), 0..3),
        order in vec(any::<u32>(), 90),
        size in 1..6usize,
    ) {
        let mut whole = history(&script);
        let laptop = Machine::founder(1);
        let (fleet, desk) = (laptop.me.fleet(), VesselKeys::from_seed([2; 32]));
        let mut all = laptop.blank();
        all.merge(whole.clone(), at(0)).unwrap();
        let ids = BTreeMap::from_iter(lines(&all).iter().map(|line| (line.order.place.id, line.order.place)));
        let parse = |raw: &RawEntry| all.entry(ids[&EntryId(raw.header.hash().0)]).unwrap();
        let cell = desk.cell(fleet, &name("shell")).id();
        let places: Vec<Place> = whole.entries.iter().map(|raw| parse(raw).place()).collect();
        let forked: Vec<Place> = places.iter().copied().filter(|place| place.cell == cell).collect();
        prop_assume!(forked.len() > 3);
        // The last tip may be in another vessel's cell, where it must count for nothing.
        let pick = |(nth, index): (usize, &Index)| *index.get(if nth == 2 { &places } else { &forked });
        let tips: Vec<Vec<Place>> = tips.iter().map(|it| it.iter().enumerate().map(pick).collect()).collect();
        let mut pieces: Vec<Batch> = (0..).zip(&tips).map(|(nth, tips)| {
            let mut ledger = laptop.blank();
            ledger.revoke(laptop.me.owner_key().unwrap(), desk.id(), "lost", tips, at(nth)).unwrap();
            everything(&ledger)
        }).collect();
        dropped.iter().for_each(|index| _ = whole.entries.remove(index.index(whole.entries.len())));

        let parents = whole.entries.iter().map(parse).map(|it| (it.place(), it.parent())).collect();
        let trusted = &reached(&parents, &tips[0]) & &reached(&parents, &tips[1]);
        let expected: BTreeSet<_> = parents.keys().filter(|it| it.cell != cell || trusted.contains(it)).copied().collect();
        let mut at_once = laptop.blank();
        let articles = [&whole.articles[..], &pieces[0].articles, &pieces[1].articles].concat();
        at_once.merge(Batch { articles, ..whole.clone() }, at(300)).unwrap();
        prop_assert_eq!(BTreeSet::from_iter(lines(&at_once).iter().map(|it| it.order.place)), expected.clone());

        let mut entries: Vec<_> = order.iter().zip(whole.entries.clone()).collect();
        entries.sort_by_key(|(rank, _)| **rank);
        let batch = |some: &[(_, RawEntry)]| Batch { entries: some.iter().map(|it| it.1.clone()).collect(), ..whole.clone() };
        pieces.extend(entries.chunks(size).map(batch));
        let mut pieces: Vec<_> = order.iter().rev().zip(pieces).collect();
        pieces.sort_by_key(|(rank, _)| **rank);
        let disk = MemoryDisk::default();
        let mut piecemeal = Board::open(disk.open(), laptop.me.owner()).unwrap();
        piecemeal.step_entries = size;
        for (_, piece) in pieces {
            piecemeal.merge(piece, at(300)).unwrap();
            piecemeal.resettle(at(300)).unwrap();
            piecemeal.assert_invariants().unwrap();
        }
        piecemeal.resettle_all(at(300)).unwrap();
        // A newcomer gets only what is relayed, and must come to the same.
        let mut newcomer = laptop.blank();
        newcomer.merge(everything(&piecemeal), at(300)).unwrap();
        let mut reopened = Board::open(disk.open(), laptop.me.owner()).unwrap();
        for ledger in [&mut piecemeal, &mut newcomer, &mut reopened] {
            prop_assert_eq!(summary(ledger), summary(&mut at_once));
            prop_assert_eq!((ledger.entry_count(), ledger.verify(None).unwrap().bad), (expected.len() as u64, 0));
            prop_assert_eq!((ledger.cells(), ledger.forks()), (at_once.cells(), at_once.forks()));
        }
    }
}
