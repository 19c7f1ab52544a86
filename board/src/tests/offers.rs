use super::*;

impl Machine {
    fn takeable(&self, seconds: u64) -> Vec<String> {
        let offers = self.ledger.takeable(&self.shell(), None, 9, at(seconds)).unwrap();
        offers.into_iter().map(|it| it.offer.work.key.to_string()).collect()
    }

    fn offer_state(&self, work: &str, seconds: u64) -> OfferState {
        self.ledger.offered(&key(work), at(seconds)).unwrap().unwrap().state
    }
}

fn taking(offered: &Offered) -> Bid {
    Bid { offer: Some(offered.id), ..bid(offered.offer.work.key.as_str()) }
}

#[test]
fn an_offer_is_taken_once_and_done() {
    let (mut laptop, mut desk) = pair();
    let first = laptop.offer(Offer::new(key("a")), 1).unwrap();
    laptop.offer(Offer::new(key("b")), 2).unwrap();
    assert_eq!(laptop.offer(Offer::new(key("A")), 3).unwrap().id, first.id);
    desk.hear(&laptop, 3);
    assert_eq!(desk.takeable(3), ["a", "b"]);
    desk.win(taking(&first), 4);
    assert_eq!((desk.takeable(4), desk.offer_state("a", 4)), (vec!["b".into()], OfferState::Taken));
    desk.act(release("a"), 5).unwrap();
    laptop.hear(&desk, 6);
    assert!(matches!(laptop.ask(taking(&first), 6), Err(Denial::Unavailable(_))));
    assert!(matches!(laptop.offer(Offer::new(key("a")), 6), Err(Denial::Done(_))));

    let owner = laptop.me.owner_key().unwrap();
    let again = laptop.ledger.offer(owner, Offer::new(key("a")), true, at(7)).unwrap().unwrap();
    assert_eq!(laptop.win(taking(&again), 7).generation, 2);
}

#[test]
fn hand_offs_and_deaths_use_up_attempts_and_lost_races_do_not() {
    let (mut laptop, mut desk) = pair();
    let offered = laptop.offer(Offer::new(key("a")), 1).unwrap();
    desk.hear(&laptop, 1);
    let loser = desk.ask(taking(&offered), 2).unwrap();
    laptop.win(taking(&offered), 1);
    desk.hear(&laptop, 2);
    assert_eq!(desk.decide(loser, 2), Decision::Ended);
    laptop.hear(&desk, 2);
    laptop.act(handoff("a"), 3).unwrap();
    laptop.win(taking(&offered), 4);
    laptop.win(taking(&offered), 100);
    assert_eq!(
        [100, 200].map(|at| laptop.offer_state("a", at)),
        [OfferState::Taken, OfferState::SetAside]
    );
    assert!(matches!(laptop.ask(taking(&offered), 200), Err(Denial::Unavailable(_))));
    assert_eq!(laptop.offer(Offer::new(key("a")), 200).unwrap().failures, 0);
}

#[test]
fn an_offer_is_only_for_whom_and_while_the_owner_says() {
    let (mut laptop, mut desk) = pair();
    let mut offers = ["mine", "brief", "gone", "dull", "elsewhere"].map(|it| Offer::new(key(it)));
    (offers[0].to, offers[1].expires) = (Some(laptop.me.vessel()), Some(at(10)));
    offers[4].work.repo = Repo::at("/r").ok();
    let offers = offers.map(|it| laptop.offer(it, 1).unwrap());
    desk.hear(&laptop, 1);
    let too_slow = desk.ask(taking(&offers[2]), 2).unwrap();
    laptop.ledger.withdraw(laptop.me.owner_key().unwrap(), &key("gone"), at(2)).unwrap().unwrap();
    desk.hear(&laptop, 2);
    assert_eq!(desk.decide(too_slow, 2), Decision::Ended);
    desk.act(Act::Decline { work: key("dull"), reason: None }, 2).unwrap();
    assert_eq!((desk.takeable(9), desk.takeable(10)), (vec!["brief".into()], vec![]));
    for offered in &offers[..3] {
        assert!(matches!(desk.ask(taking(offered), 10), Err(Denial::Unavailable(_))));
    }
    laptop.hear(&desk, 10);
    assert_eq!(laptop.takeable(10).len(), 2);
}

#[test]
fn only_the_owners_key_makes_an_offer() {
    let (mut laptop, mut desk) = pair();
    desk.scrawl("offer", &serde_json::to_vec(&Offer::new(key("a"))).unwrap());
    assert_eq!(laptop.hear(&desk, 1).entries, 1);
    let forged =
        Article::sign(&[7; 32].into(), "offer", serde_json::to_vec(&Offer::new(key("b"))).unwrap())
            .signed()
            .clone();
    let merged = laptop.ledger.merge(Batch { articles: vec![forged], ..Batch::default() }, at(1));
    assert_eq!(merged.unwrap().refused.total(), 1);
    assert_eq!(laptop.ledger.offers(true, None, at(1)).unwrap().offers, []);
}

#[test]
fn work_offered_again_while_it_is_held_is_done_once_more() {
    let mut laptop = Machine::founder(1);
    let first = laptop.offer(Offer::new(key("a")), 1).unwrap();
    laptop.win(taking(&first), 2);
    let owner = laptop.me.owner_key().unwrap();
    let again = laptop.ledger.offer(owner, Offer::new(key("a")), true, at(3)).unwrap().unwrap();
    assert_eq!(laptop.offer(Offer::new(key("a")), 3).unwrap().id, again.id);
    laptop.act(release("a"), 4).unwrap();
    assert_eq!(laptop.takeable(4), ["a"]);
    laptop.win(taking(&again), 5);
    laptop.act(release("a"), 6).unwrap();
    assert_eq!(laptop.offer_state("a", 6), OfferState::Done);
}
