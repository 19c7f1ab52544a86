use creatura_ledger::checkpoint::{Draft, Update};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::properties::{history, seeded};
use super::*;

/// The hub's start.
const LIFE: u64 = 7;

/// The owner's machine, and a hub that has all of it.
pub(super) struct Fleet {
    pub(super) owner: Machine,
    pub(super) hub: Ledger,
    disk: MemoryDisk,
}

impl Fleet {
    pub(super) fn new() -> Self {
        let (owner, disk) = (Machine::founder(1), MemoryDisk::default());
        Self { hub: Ledger::open(disk.open(), owner.me.owner()).unwrap(), owner, disk }
    }

    /// The updates that the hub has taken. A large entry makes the checkpoint due.
    pub(super) fn renew(&mut self) -> Vec<Update> {
        let cell = self.owner.me.cell(&name("filler"));
        for _ in 0..2 {
            self.owner.ledger.append(&cell, at(1), "x-fill", vec![0; 60_000]).unwrap().unwrap();
        }
        self.hub.merge(everything(&self.owner.ledger), at(300)).unwrap();
        let (ledger, held) = (&self.owner.ledger, (LIFE, self.hub.arrival_count()));
        let draft = Draft::new(ledger, self.hub.checkpoint().unwrap(), held, held.1);
        let (mut draft, key) = (draft.unwrap().unwrap(), self.owner.me.owner_key().unwrap());
        let updates =
            Vec::from_iter(std::iter::from_fn(|| draft.next(ledger, key, at(300)).unwrap()));
        for update in &updates {
            assert_eq!(self.hub.update_checkpoint(update.clone(), LIFE), Ok(Ok(())));
        }
        updates
    }

    /// An empty ledger that has followed the hub for `keys`, unless only the whole would do.
    pub(super) fn runner(&self, keys: &[&str]) -> Option<Board> {
        let mut runner = self.owner.blank();
        keys.iter()
            .for_each(|work| assert_eq!(runner.seek(key(work).key.hash(), at(300)), Ok(true)));
        let (from, topics) = runner.followed(HUB.node).unwrap().unwrap();
        let lead = self.hub.lead(from, &topics, usize::MAX).unwrap()?;
        runner.merge(lead.batch, at(300)).unwrap();
        for note in &lead.notes {
            let items = runner.lacks(note).unwrap()?.into_iter();
            let wants = Vec::from_iter(items.map(|item| Want { item, count: 1, forked: false }));
            runner.merge(self.hub.serve(&wants, usize::MAX).unwrap().batch, at(300)).unwrap();
        }
        let is_followed = runner.follow(HUB.node, (lead.next, &topics), &lead.notes, at(300));
        runner.assert_invariants().unwrap();
        is_followed.unwrap().then_some(runner)
    }
}

/// All that decides a new claim: the cycle, the generation to be above, the rivals and the offer.
fn verdict(board: &Board, work: &str) -> impl PartialEq + std::fmt::Debug {
    let view = board.view(&key(work), at(320)).unwrap();
    let rivals = Vec::from_iter(view.active.iter().map(|it| (it.claim, it.opens, it.is_granted())));
    let offer =
        board.task(&key(work), at(320)).unwrap().map(|it| (it.offer, it.state, it.failures));
    (view.record.cycle(), view.record.is_done(), board.floor(&view, None).unwrap(), rivals, offer)
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn a_runner_judges_a_key_as_the_whole_ledger_does(
        script in vec((0..4usize, 0..12u8, 0..4u8, 0..200u64), 20..90),
        cuts in [any::<Index>(), any::<Index>()],
        kept in proptest::option::of(any::<Index>()),
    ) {
        let (whole, mut fleet) = (history(&script), Fleet::new());
        let mut all = fleet.owner.blank();
        all.merge(whole.clone(), at(300)).unwrap();
        // Each cell's entries come in their order, and otherwise by their times.
        let order = Vec::from_iter(lines(&all).into_iter().map(|it| it.order.place));
        let mut cuts = cuts.map(|cut| cut.index(order.len() + 1));
        cuts.sort();
        let part = |places: &[Place]| {
            let wants = places.iter().map(|it| Want { item: Item::Entry(*it), count: 1, forked: false });
            let batch = all.serve(&Vec::from_iter(wants), usize::MAX).unwrap().batch;
            Batch { articles: whole.articles.clone(), ..batch }
        };

        fleet.owner.ledger.merge(part(&order[..cuts[0]]), at(300)).unwrap();
        fleet.renew();
        fleet.owner.ledger.merge(part(&order[cuts[0]..cuts[1]]), at(300)).unwrap();
        let desk = VesselKeys::from_seed([2; 32]).id();
        let own = Vec::from_iter(lines(&fleet.owner.ledger).into_iter().filter(|it| it.author.vessel == desk));
        if let Some(kept) = kept.filter(|_| !own.is_empty()) {
            let through = vec![kept.get(&own).order.place.id.to_string()];
            fleet.owner.draft(desk, Keep { through, ..Keep::default() }, 300);
        }
        fleet.renew();
        fleet.hub.merge(part(&order[cuts[1]..]), at(300)).unwrap();
        fleet.owner.ledger.merge(part(&order[cuts[1]..]), at(300)).unwrap();

        let runner = fleet.runner(&["a"]).unwrap();
        prop_assert_eq!(verdict(&runner, "a"), verdict(&fleet.owner.ledger, "a"));
    }
}

/// Thirty keys are done, by a machine that is not the owner's.
fn busy() -> (Fleet, Machine) {
    let mut fleet = Fleet::new();
    let mut desk = fleet.owner.invite(2, "desk");
    for number in 0..30 {
        desk.win(bid(&format!("k{number}")), 1);
        desk.act(step(&format!("k{number}"), "half"), 1).unwrap();
        desk.act(release(&format!("k{number}")), 1).unwrap();
    }
    fleet.owner.hear(&desk, 2);
    fleet.renew();
    (fleet, desk)
}

#[test]
fn a_runner_takes_only_the_entries_of_its_key_even_if_their_vessel_is_revoked() {
    let (mut fleet, desk) = busy();
    let check = |fleet: &Fleet| {
        let runner = fleet.runner(&["k7", "new"]).unwrap();
        assert_eq!((runner.entry_count(), runner.history(&key("k7"))), (4, Ok((1, 1))));
    };
    check(&fleet);
    fleet.owner.draft(desk.me.vessel(), Keep::default(), 3);
    fleet.hub.merge(everything(&fleet.owner.ledger), at(300)).unwrap();
    assert!(fleet.runner(&["k7"]).is_none());
    fleet.renew();
    check(&fleet);
}

#[test]
fn what_a_revocation_has_made_void_is_in_no_later_checkpoint() {
    let (mut fleet, desk) = busy();
    let stale = fleet.hub.lead(None, &[key("k7").key.hash()], usize::MAX).unwrap().unwrap();
    let void = everything(&desk.ledger);
    fleet.owner.draft(desk.me.vessel(), Keep { nothing: true, ..Keep::default() }, 3);
    fleet.renew();
    let mut runner = fleet.runner(&["k7"]).unwrap();
    assert_eq!(runner.history(&key("k7")), Ok((0, 0)));

    // A hub that has kept the old extract can't pass it off.
    runner.merge(void, at(300)).unwrap();
    assert_eq!(runner.follow(HUB.node, (stale.next, &[]), &stale.notes, at(300)), Ok(false));
    assert_eq!(runner.history(&key("k7")), Ok((0, 0)));
}

#[test]
fn a_hub_takes_only_the_next_update_of_its_owner_for_this_start() {
    let (mut fleet, _) = busy();
    let old = fleet.renew().remove(0);
    fleet.renew();
    assert_eq!(fleet.hub.update_checkpoint(old, LIFE), Ok(Err(Flaw::Tampered)));

    let (ledger, standing) = (&fleet.owner.ledger, fleet.hub.checkpoint().unwrap());
    assert!(Draft::new(ledger, standing, (LIFE, 0), 1).unwrap().is_none());
    let mut empty = Ledger::open(MemoryDisk::default().open(), ledger.owner()).unwrap();
    let signed_by = |seed: u8| {
        let mut draft = Draft::new(ledger, Default::default(), (LIFE, 0), 1).unwrap().unwrap();
        draft.next(ledger, &[seed; 32].into(), at(300)).unwrap().unwrap()
    };
    assert_eq!(empty.update_checkpoint(signed_by(2), LIFE), Ok(Err(Flaw::OtherFleet)));
    assert_eq!(empty.update_checkpoint(signed_by(1), LIFE + 1), Ok(Err(Flaw::Tampered)));
    // A byte of the signature, and one of the changes.
    for at in [150, 180] {
        let mut forged = codec::encode(&signed_by(1));
        forged[at] ^= 1;
        let taken = empty.update_checkpoint(codec::decode(&forged).unwrap(), LIFE);
        assert_eq!(taken, Ok(Err(Flaw::Tampered)));
    }
    assert_eq!(empty.update_checkpoint(signed_by(1), LIFE), Ok(Ok(())));
}

#[test]
fn a_release_that_comes_late_finishes_work_that_was_taken_over_meanwhile() {
    let mut fleet = Fleet::new();
    let mut desk = fleet.owner.invite(2, "desk");
    desk.win(bid("k"), 1);
    fleet.owner.hear(&desk, 1);
    for seconds in [100, 101] {
        fleet.owner.win(bid("k"), seconds);
        fleet.owner.act(handoff("k"), seconds).unwrap();
    }
    // The last to lose is another claim by now.
    fleet.owner.win(bid("k"), 102);
    let mut server = fleet.owner.invite(3, "server");
    server.hear(&fleet.owner, 102);
    server.win(bid("k"), 200);
    fleet.owner.hear(&server, 200);
    fleet.renew();
    desk.act(release("k"), 2).unwrap();
    fleet.hub.merge(everything(&desk.ledger), at(300)).unwrap();
    assert_eq!(fleet.runner(&["k"]).unwrap().history(&key("k")), Ok((5, 1)));
}

#[test]
fn a_hub_that_has_fallen_back_to_an_earlier_checkpoint_leaves_a_runner_no_hole() {
    let (mut fleet, mut desk) = busy();
    desk.win(bid("late"), 3);
    desk.act(release("late"), 3).unwrap();
    fleet.owner.hear(&desk, 3);
    fleet.hub.merge(everything(&fleet.owner.ledger), at(300)).unwrap();
    let cell = fleet.owner.me.cell(&name("filler"));
    fleet.owner.ledger.append(&cell, at(1), "x-fill", vec![0; 65_000]).unwrap().unwrap();
    fleet.hub.merge(everything(&fleet.owner.ledger), at(300)).unwrap();
    let earlier = Ledger::open(fleet.disk.backup().open(), fleet.hub.owner()).unwrap();

    let held = (LIFE, fleet.hub.arrival_count());
    let draft = Draft::new(&fleet.owner.ledger, fleet.hub.checkpoint().unwrap(), held, 1);
    let update = draft.unwrap().unwrap().next(&fleet.owner.ledger, &[1; 32].into(), at(300));
    fleet.hub.update_checkpoint(update.unwrap().unwrap(), LIFE).unwrap().unwrap();
    let (from, _) = fleet.runner(&[]).unwrap().followed(HUB.node).unwrap().unwrap();
    let leads =
        |hub: &Ledger, from| hub.lead(from, &[key("late").key.hash()], 1).unwrap().is_some();
    assert_eq!(
        [leads(&fleet.hub, from), leads(&earlier, None), leads(&earlier, from)],
        [true, true, false]
    );
}

#[test]
fn a_keys_extract_shows_no_claim_on_another_key_that_has_ended_since() {
    let mut fleet = Fleet::new();
    fleet.owner.win(bid("first"), 1);
    fleet.owner.act(claim("second"), 2).unwrap();
    fleet.renew();
    fleet.owner.act(release("second"), 3).unwrap();
    fleet.owner.act(Act::Heartbeat {}, 4).unwrap();
    fleet.renew();
    assert_eq!(fleet.runner(&["first"]).unwrap().unended(&key("second"), at(5)), Ok(vec![]));
}

#[test]
fn a_runner_does_not_lose_its_confirmed_claim_to_one_whose_end_it_may_lack() {
    let (mut laptop, mut runner) = pair();
    laptop.win(bid("k"), 1);
    runner.ledger.set_uptime(Uptime::default(), true);
    runner.win(bid("k"), 2);
    runner.hear(&laptop, 3);
    let holds = |it: &mut Machine| {
        it.ledger.check_held(&it.shell(), None, &key("k"), at(3)).unwrap().is_ok()
    };
    assert!(holds(&mut runner));
    runner.ledger.note_whole(at(3)).unwrap();
    assert!(!holds(&mut runner));
}
