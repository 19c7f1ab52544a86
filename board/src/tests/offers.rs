use super::*;

fn again(work: &str) -> Change {
    Change::Offer { work: key(work), set: Vec::new(), again: true }
}

#[test]
fn an_offer_is_taken_once_and_done() {
    let (mut laptop, mut desk) = pair();
    let first = laptop.offer(key("a"), vec![], 1).unwrap();
    laptop.offer(key("b"), vec![], 2).unwrap();
    assert_eq!(laptop.offer(key("A"), vec![], 3).unwrap().offer, first.offer);
    desk.hear(&laptop, 3);
    assert_eq!(desk.takeable(3), ["a", "b"]);
    desk.win(taking(&first), 4);
    assert_eq!((desk.takeable(4), desk.task("a", 4).state), (vec!["b".into()], TaskState::Held));
    desk.act(release("a"), 5).unwrap();
    laptop.hear(&desk, 6);
    assert!(matches!(laptop.ask(taking(&first), 6), Err(Denial::Unavailable(_))));
    assert!(matches!(laptop.offer(key("a"), vec![], 6), Err(Denial::Done(_))));

    let again = laptop.change(again("a"), 7).unwrap();
    assert_eq!(laptop.win(taking(&again), 7).generation, 2);
}

#[test]
fn hand_offs_and_deaths_use_up_attempts_and_lost_races_do_not() {
    let (mut laptop, mut desk) = pair();
    let offered = laptop.offer(key("a"), vec![], 1).unwrap();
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
        [100, 200].map(|at| laptop.task("a", at).state),
        [TaskState::Held, TaskState::SetAside]
    );
    assert!(matches!(laptop.ask(taking(&offered), 200), Err(Denial::Unavailable(_))));
    assert_eq!(laptop.offer(key("a"), vec![], 200).unwrap().failures, 0);
}

#[test]
fn an_offer_is_only_for_whom_and_while_the_owner_says() {
    let (mut laptop, mut desk) = pair();
    let elsewhere = Work { repo: Repo::at("/r").ok(), ..key("elsewhere") };
    let (to, expires) = (Setting::To(Some(laptop.me.vessel())), Setting::Expires(Some(at(10))));
    let offers = [
        (key("mine"), vec![to]),
        (key("brief"), vec![expires]),
        (key("gone"), vec![]),
        (key("dull"), vec![]),
        (elsewhere, vec![]),
    ];
    let offers = offers.map(|(work, set)| laptop.offer(work, set, 1).unwrap());
    desk.hear(&laptop, 1);
    let too_slow = desk.ask(taking(&offers[2]), 2).unwrap();
    laptop.change(Change::Withdraw(key("gone")), 2).unwrap();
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
fn only_the_owners_word_makes_an_offer() {
    let (mut laptop, mut desk) = pair();
    let offer = br#"{"key":"a","max_attempts":3,"time":1,"cycle":0}"#;
    assert_eq!(desk.offer(key("a"), vec![], 1), Err(Denial::Objection(Objection::NotAllowed)));
    desk.scrawl("offer", offer);
    assert_eq!(laptop.hear(&desk, 1).entries, 1);
    let forged = Article::sign(&[7; 32].into(), "offer", offer.into()).signed().clone();
    let merged = laptop.ledger.merge(Batch { articles: vec![forged], ..Batch::default() }, at(1));
    assert_eq!(merged.unwrap().refused.total(), 1);
    assert_eq!(all_tasks(&laptop.ledger, &TaskState::ALL, 1), []);
}

#[test]
fn work_offered_again_while_it_is_held_is_done_once_more() {
    let mut laptop = Machine::founder(1);
    let first = laptop.offer(key("a"), vec![], 1).unwrap();
    laptop.win(taking(&first), 2);
    let again = laptop.change(again("a"), 3).unwrap();
    assert_eq!(laptop.offer(key("a"), vec![], 3).unwrap().offer, again.offer);
    laptop.act(release("a"), 4).unwrap();
    assert_eq!(laptop.takeable(4), ["a"]);
    laptop.win(taking(&again), 5);
    laptop.act(release("a"), 6).unwrap();
    assert_eq!(laptop.task("a", 6).state, TaskState::Done);
}

#[test]
fn offering_again_keeps_what_is_not_given_but_an_expiry_that_has_passed() {
    let mut laptop = Machine::founder(1);
    let set =
        vec![Setting::Title("paint".into()), Setting::Attempts(1), Setting::Expires(Some(at(9)))];
    let first = laptop.offer(key("a"), set, 1).unwrap();
    laptop.win(taking(&first), 2);
    laptop.act(handoff("a"), 3).unwrap();
    let second = laptop.offer(key("a"), vec![], 4).unwrap();
    assert_eq!(
        (second.state, second.title(), second.fields.attempts),
        (TaskState::Ready, "paint", 1)
    );
    assert_eq!(second.fields.expires, Some(at(9)));
    assert_eq!(laptop.task("a", 9).hindrances, [Hindrance::Expired]);
    assert_eq!(laptop.offer(key("a"), vec![], 9).unwrap().fields.expires, None);
}

#[test]
fn stored_offers_are_tasks_with_their_failures_and_withdrawals_and_can_be_edited() {
    let (mut laptop, mut desk) = pair();
    let offer = |key, goal, time| {
        format!(
            r#"{{"key":"{key}","goal":"{goal}","max_attempts":2,"time":{},"cycle":0}}"#,
            T0 + time
        )
    };
    laptop.decree("offer", &offer("a", "old", 1));
    let [latest, gone] =
        [offer("a", "paint", 3), offer("b", "dust", 2)].map(|it| laptop.decree("offer", &it));
    laptop.decree("withdrawal", &format!(r#"{{"key":"b","offer":"{gone}"}}"#));
    laptop.win(Bid { offer: Some(latest), ..bid("a") }, 1);
    laptop.act(handoff("a"), 2).unwrap();
    let task = laptop.task("a", 2);
    assert_eq!((task.title(), task.state, task.failures), ("paint", TaskState::Ready, 1));
    assert_eq!(laptop.task("b", 2).state, TaskState::Cancelled);

    laptop.change(Change::Edit(key("a"), vec![Setting::After(key("b"), true)]), 3).unwrap();
    laptop.change(Change::Reopen(key("b")), 3).unwrap();
    desk.hear(&laptop, 3);
    assert_eq!((desk.takeable(3), desk.task("b", 3).title()), (vec!["b".into()], "dust"));
    assert_eq!(desk.task("a", 3).failures, 1);
}
