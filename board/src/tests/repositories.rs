use super::*;

fn work(name: &str, repo: &str) -> Work {
    Work { repo: Some(Repo::at(repo).unwrap()), ..key(name) }
}

fn bid_in(name: &str, repo: &str) -> Bid {
    Bid { work: work(name, repo), ..bid(name) }
}

impl Machine {
    fn clones(&mut self, repo: &str, commit: &str) {
        let said = Repository {
            repo: Repo::at(repo).unwrap(),
            names: Vec::new(),
            commits: vec![commit.into()],
        };
        self.ledger.introduce(&self.me, &said, at(0)).unwrap();
    }
}

#[test]
fn two_clones_that_have_never_heard_of_each_other_race_for_a_key_and_one_wins() {
    let (mut laptop, mut desk) = pair();
    laptop.clones("/a", "c0ffee");
    desk.clones("/b", "c0ffee");
    let unaware = desk.ask(bid_in("k", "/b"), 1).unwrap();
    let first = laptop.win(bid_in("k", "/a"), 1);
    desk.hear(&laptop, 2);
    assert_eq!(desk.decide(unaware, 2), Decision::Ended);
    assert!(
        matches!(desk.ask(bid_in("k", "/b"), 2), Err(Denial::Taken(by)) if by.claim == first.claim)
    );

    let late = desk.ask(bid_in("quick", "/b"), 3).unwrap();
    laptop.win(bid_in("quick", "/a"), 3);
    laptop.act(Act::release(work("quick", "/a"), None), 3).unwrap();
    desk.hear(&laptop, 4);
    assert_eq!(desk.decide(late, 4), Decision::Ended);
    assert!(matches!(desk.ask(bid_in("quick", "/b"), 4), Err(Denial::Done(_))));
    let again = desk.win(Bid { again: true, ..bid_in("quick", "/b") }, 5);
    assert_eq!((again.generation, &again.work), (2, &work("quick", "/a")));
    desk.act(Act::release(work("quick", "/b"), None), 5).unwrap();

    desk.clones("/c", "decade");
    assert_eq!(desk.win(bid_in("k", "/c"), 5).generation, 1);
}

#[test]
fn what_was_stored_under_either_name_counts_once_they_are_known_to_be_one() {
    let (mut laptop, mut desk) = pair();
    let reserving = |name, repo| {
        let paths = Paths::new(Repo::at(repo).unwrap(), Glob::expand("src/**").unwrap()).ok();
        Bid { paths, ..bid_in(name, repo) }
    };
    laptop.win(reserving("auth", "/a"), 1);
    laptop.offer(work("job", "/a"), vec![], 1).unwrap();
    desk.win(bid_in("mine", "/b"), 1);
    laptop.clones("/a", "c0ffee");
    let before = laptop.ledger.entry_count();
    laptop.clones("/a", "c0ffee");
    assert_eq!(laptop.ledger.entry_count(), before);
    desk.clones("/b", "c0ffee");
    desk.hear(&laptop, 2);

    assert!(matches!(desk.ask(reserving("other", "/b"), 2), Err(Denial::Taken(_))));
    assert_eq!(
        desk.ledger
            .takeable(
                &desk.shell(),
                &Wish { repo: Repo::at("/b").ok(), labels: vec![], is_strict: false },
                9,
                false,
                at(2)
            )
            .unwrap()
            .len(),
        1
    );
    desk.win(bid_in("job", "/b"), 2);
    desk.act(Act::release(work("job", "/b"), None), 2).unwrap();
    assert!(all_tasks(&desk.ledger, &[], 2).is_empty());
    desk.act(Act::release(work("mine", "/a"), None), 2).unwrap();
}

#[test]
fn a_revocation_takes_back_what_a_thief_said_of_a_repository() {
    let (mut laptop, mut desk) = pair();
    laptop.clones("/a", "c0ffee");
    desk.clones("/b", "c0ffee");
    laptop.hear(&desk, 1);
    let names = |it: &Machine| it.ledger.names(work("k", "/a").repo.as_ref()).unwrap().len();
    assert_eq!(names(&laptop), 2);
    laptop
        .ledger
        .revoke(laptop.me.owner_key().unwrap(), desk.me.vessel(), "lost", &[], at(2))
        .unwrap();
    assert_eq!(names(&laptop), 1);
}

#[test]
fn keys_are_alike_if_a_person_would_take_them_for_one() {
    let likeness = |text| key(text).key.likeness();
    for alike in
        ["#50", "issue 50", "Issue_050", "50", "gh-50", "https://example.org/a/b/issues/50"]
    {
        assert_eq!(likeness(alike), likeness("issue-50"), "{alike}");
    }
    assert_eq!(likeness("PROJ-7"), likeness("proj7"));
    for (a, b) in [
        ("issue-50", "issue-500"),
        ("issue-50", "render-50"),
        ("v1.2", "v12"),
        ("issue", "bug"),
        ("v1.0", "v1"),
    ] {
        assert_ne!(likeness(a), likeness(b), "{a} {b}");
    }
}

#[test]
fn names_that_are_joined_only_through_a_third_are_one() {
    let mut laptop = Machine::founder(1);
    let (repo, names) = (Repo::at("/shallow").unwrap(), vec![Repo::at("/shop").unwrap()]);
    let said = Repository { repo, names, commits: Vec::new() };
    laptop.ledger.introduce(&laptop.me, &said, at(0)).unwrap();
    laptop.clones("/shop", "c0ffee");
    laptop.clones("/mirror", "c0ffee");
    for (name, first, second) in [("a", "/shallow", "/mirror"), ("b", "/mirror", "/shallow")] {
        laptop.win(bid_in(name, first), 1);
        assert!(matches!(laptop.ask(bid_in(name, second), 1), Err(Denial::Taken(_))));
    }
}

#[test]
fn a_key_that_two_clones_have_added_before_they_met_is_cancelled_in_both() {
    let (mut laptop, mut desk) = pair();
    laptop.ledger.allow(laptop.me.owner_key().unwrap(), desk.me.vessel()).unwrap();
    desk.hear(&laptop, 0);
    for (machine, repo) in [(&mut laptop, "/a"), (&mut desk, "/b")] {
        machine.clones(repo, "c0ffee");
        machine.change(Change::Add(work("k", repo), vec![]), 1).unwrap();
    }
    laptop.hear(&desk, 2);
    laptop.change(Change::Cancel(work("k", "/a")), 3).unwrap();
    assert!(all_tasks(&laptop.ledger, &[], 3).iter().all(|it| it.state == TaskState::Cancelled));
    assert!(all_tasks(&laptop.ledger, &[TaskState::Ready], 3).is_empty());
}
