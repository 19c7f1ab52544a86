mod importing;
mod properties;
mod trust;

use Setting::{After, Body, Defer, Label, Parent, Priority, Title};
use TaskState::{Blocked, Cancelled, Deferred, Done, Held, Proposed, Ready, Review};

pub(super) use self::importing::incoming;
use super::*;

impl Machine {
    fn add(&mut self, work: &str, set: impl IntoIterator<Item = Setting>, seconds: u64) -> Task {
        self.change(Change::Add(key(work), [title(work)].into_iter().chain(set).collect()), seconds)
            .unwrap()
    }

    fn edit(&mut self, work: &str, setting: Setting, seconds: u64) -> Result<Task, Denial> {
        self.change(Change::Edit(key(work), vec![setting]), seconds)
    }

    fn finish(&mut self, work: &str, seconds: u64) {
        self.win(bid(work), seconds);
        self.act(release(work), seconds).unwrap();
    }

    fn allow(&mut self, other: &Self) {
        self.ledger.allow(self.me.owner_key().unwrap(), other.me.vessel()).unwrap();
    }

    pub(super) fn accept(&mut self, work: &str, seconds: u64) -> Result<Task, Denial> {
        let id = self.task(work, seconds).proposal.map(|it| it.id.to_string());
        self.change(Change::Accept(key(work), id.unwrap_or_default()), seconds)
    }

    fn circles(&self) -> [Vec<String>; 2] {
        [false, true].map(|searches| {
            self.ledger
                .circles(&Within::Everywhere, searches)
                .unwrap()
                .iter()
                .map(|it| circle(it))
                .collect()
        })
    }
}

fn title(text: &str) -> Setting {
    Title(text.into())
}

fn after(work: &str) -> Setting {
    After(key(work), true)
}

fn part_of(work: &str) -> Setting {
    Parent(Some(key(work)))
}

/// Both may add tasks.
fn partners() -> (Machine, Machine) {
    let (mut laptop, mut desk) = pair();
    laptop.allow(&desk);
    desk.hear(&laptop, 0);
    (laptop, desk)
}

#[test]
fn the_most_urgent_goes_first_and_then_the_oldest_even_within_a_millisecond() {
    let mut laptop = Machine::founder(1);
    let keys = Vec::from_iter((1..=12).map(|number| format!("job-{number}")));
    laptop.changes(keys.iter().map(|it| Change::Add(key(it), vec![])).collect(), 1).unwrap();
    laptop.add("someday", [Priority(4)], 0);
    laptop.add("fire", [Priority(0)], 2);
    let expected = [vec!["fire".to_owned()], keys, vec!["someday".to_owned()]].concat();
    assert_eq!(laptop.takeable(2), expected);

    let (query, mut after, mut listed) =
        (TaskQuery { count_max: Some(5), ..TaskQuery::default() }, None, Vec::new());
    for _ in 0..3 {
        let page = laptop.ledger.tasks(&query, after, at(2)).unwrap();
        listed.extend(page.tasks.into_iter().map(|it| it.work.key.to_string()));
        after = page.next;
    }
    assert_eq!((listed, after), (expected, None));
}

#[test]
fn only_done_unblocks_and_a_task_says_what_it_waits_for() {
    let mut laptop = Machine::founder(1);
    laptop.add("a", [], 1);
    laptop.add("b", [after("a")], 1);
    laptop.change(Change::Cancel(key("a")), 2).unwrap();
    let why = Hindrance::Blocker { key: key("a").key, state: Some(Cancelled), of: None };
    assert_eq!((laptop.task("b", 2).state, laptop.task("b", 2).hindrances), (Blocked, vec![why]));
    assert!(matches!(laptop.ask(taking(&laptop.task("b", 2)), 2), Err(Denial::Unavailable(_))));
    laptop.change(Change::Reopen(key("a")), 3).unwrap();
    laptop.finish("a", 3);
    assert_eq!(laptop.takeable(3), ["b"]);
    laptop.change(Change::Reopen(key("a")), 4).unwrap();
    assert_eq!(laptop.takeable(4), ["a"]);
    // A claim by its key needs no `again`.
    laptop.finish("a", 5);
    assert_eq!(laptop.takeable(5), ["b"]);
}

#[test]
fn a_blocker_may_be_a_key_that_was_only_claimed_but_not_a_typo() {
    let mut laptop = Machine::founder(1);
    laptop.win(bid("deploy"), 1);
    assert_eq!(laptop.add("check", [after("deploy")], 1).state, Blocked);
    assert_eq!(
        laptop.edit("check", after("depoly"), 1),
        Err(Denial::Objection(Objection::NoTask(key("depoly"))))
    );
    laptop.act(release("deploy"), 2).unwrap();
    assert_eq!(laptop.takeable(2), ["check"]);
}

#[test]
fn a_parent_waits_for_its_parts_and_its_blockers_and_deferral_hold_below_it() {
    let mut laptop = Machine::founder(1);
    laptop.add("design", [], 1);
    laptop.add("epic", [after("design"), Defer(Some(at(50)))], 1);
    laptop.add("part", [part_of("epic")], 1);
    laptop.add("leaf", [part_of("part")], 1);
    let why = Hindrance::Blocker {
        key: key("design").key,
        state: Some(Ready),
        of: Some(key("epic").key),
    };
    assert_eq!(
        (laptop.takeable(1), laptop.task("leaf", 1).hindrances),
        (vec!["design".into()], vec![why])
    );
    laptop.finish("design", 2);
    assert_eq!((laptop.task("leaf", 49).state, laptop.takeable(49)), (Deferred, vec![]));
    assert_eq!(laptop.takeable(50), ["leaf"]);
    laptop.change(Change::Cancel(key("epic")), 50).unwrap();
    assert_eq!(
        laptop.task("leaf", 50).hindrances,
        [Hindrance::Above(key("epic").key, Some(Cancelled))]
    );
    laptop.change(Change::Reopen(key("epic")), 50).unwrap();
    laptop.finish("leaf", 51);
    assert_eq!(laptop.takeable(51), ["part"]);
    laptop.change(Change::Cancel(key("part")), 52).unwrap();
    assert_eq!(laptop.takeable(52), ["epic"]);
}

#[test]
fn a_link_that_makes_a_circle_is_refused_with_it_and_undoes_its_whole_list() {
    let mut laptop = Machine::founder(1);
    for (work, set) in [
        ("a", vec![]),
        ("b", vec![after("a")]),
        ("epic", vec![after("b")]),
        ("part", vec![part_of("epic")]),
    ] {
        laptop.add(work, set, 1);
    }
    let count = laptop.ledger.entry_count();
    for (work, link, expected) in [
        ("a", after("a"), "a → a"),
        ("a", after("b"), "a → b → a"),
        ("a", after("part"), "a → part → epic → b → a"),
        ("part", after("epic"), "part → epic → part"),
        ("epic", after("part"), "epic → part → epic"),
        ("epic", part_of("part"), "epic → part → epic"),
        ("a", part_of("epic"), "a → epic → b → a"),
    ] {
        let changes = vec![Change::Add(key("other"), vec![]), Change::Edit(key(work), vec![link])];
        let Err(Denial::Objection(Objection::Circle(keys))) = laptop.changes(changes, 2) else {
            panic!("{expected} is made")
        };
        assert_eq!(circle(&keys), expected);
    }
    assert_eq!(laptop.ledger.entry_count(), count);
}

#[test]
fn a_circle_that_two_machines_make_at_once_is_shown_until_a_link_goes() {
    for link in [after, part_of] {
        let (mut laptop, mut desk) = partners();
        ["a", "b"].into_iter().for_each(|work| _ = laptop.add(work, [], 1));
        desk.hear(&laptop, 1);
        laptop.edit("a", link("b"), 2).unwrap();
        desk.edit("b", link("a"), 2).unwrap();
        laptop.hear(&desk, 2);
        assert_eq!(
            (laptop.takeable(2), laptop.circles()),
            (vec![], [0, 1].map(|_| vec!["a → b → a".to_owned()]))
        );
        laptop
            .change(Change::Edit(key("a"), vec![After(key("b"), false), Parent(None)]), 3)
            .unwrap();
        assert_eq!((laptop.takeable(3).len(), laptop.circles()), (1, Default::default()));
    }
}

#[test]
fn a_later_edit_wins_whatever_the_clocks_say_and_the_log_has_one_that_lost() {
    let (mut laptop, mut desk) = partners();
    laptop.add("a", [Label("old".into(), true)], 100_000);
    desk.hear(&laptop, 1);
    assert_eq!(desk.edit("a", title("slow clock"), 1).unwrap().title(), "slow clock");
    laptop.hear(&desk, 2);
    laptop
        .change(Change::Edit(key("a"), vec![title("one"), Label("x".into(), true)]), 100_002)
        .unwrap();
    desk.change(
        Change::Edit(
            key("a"),
            vec![title("two"), Label("y".into(), true), Label("OLD".into(), false)],
        ),
        3,
    )
    .unwrap();
    laptop.hear(&desk, 4);
    desk.hear(&laptop, 4);
    assert_eq!(laptop.task("a", 4), desk.task("a", 4));
    assert_eq!(
        (desk.task("a", 4).title(), desk.task("a", 4).fields.labels),
        ("one", vec!["x".into(), "y".into()])
    );
    let history = desk.ledger.task_history(&key("a")).unwrap().unwrap();
    let lost = Vec::from_iter(
        history
            .into_iter()
            .filter(|it| !it.lost.is_empty())
            .map(|it| (it.line.order.time, it.lost)),
    );
    assert_eq!(lost, [(at(3), vec!["title".to_owned()])]);
}

#[test]
fn a_claim_pins_the_text_and_reserves_the_paths() {
    let (mut laptop, mut desk) = pair();
    let paths = || {
        Setting::Paths(Paths::new(Repo::at("/r").unwrap(), Glob::expand("src/**").unwrap()).ok())
    };
    let first = laptop.add("a", [Body("first".into()), paths()], 1);
    laptop.add("b", [paths()], 1);
    desk.hear(&laptop, 1);
    let stale = desk.ask(taking(&first), 2).unwrap();
    laptop.edit("a", Body("second".into()), 2).unwrap();
    desk.hear(&laptop, 2);
    assert_eq!(desk.decide(stale, 2), Decision::Ended);

    let own = desk.win(taking(&desk.task("a", 3)), 3);
    laptop.change(Change::Edit(key("a"), vec![Body("third".into()), title("new")]), 3).unwrap();
    desk.hear(&laptop, 3);
    let given = desk.ledger.briefing(&own, at(3)).unwrap().task.unwrap().task;
    assert_eq!((given.title(), given.fields.body.as_str()), ("a", "second"));
    assert!(desk.task("a", 3).is_edited_since_claim() && desk.takeable(3).is_empty());
    assert!(desk.ledger.may_unblock(&Wish::default(), at(3)).unwrap());
    laptop.hear(&desk, 3);
    assert!(matches!(laptop.ask(bid("b"), 3), Err(Denial::Taken(by)) if by.work == key("a")));
}

#[test]
fn a_hand_off_for_review_is_no_failure_and_keeps_workers_away_until_it_is_reopened() {
    let mut laptop = Machine::founder(1);
    let task = laptop.add("a", [], 1);
    laptop.win(Bid { guarded: true, ..taking(&task) }, 1);
    laptop
        .act(
            Act::Handoff {
                work: key("a"),
                reason: Some("which one?".into()),
                review: true,
                head: Head::default(),
            },
            2,
        )
        .unwrap();
    assert_eq!(laptop.task("a", 2).state, Held);
    let head = Head { branch: Some("fix".into()), commit: Some("c0ffee".into()), proof: None };
    laptop
        .ledger
        .close(
            &laptop.shell(),
            None,
            &key("a"),
            (Closing::Release("exit 0".into()), head.clone()),
            at(3),
        )
        .unwrap();
    let task = laptop.task("a", 3);
    assert_eq!((task.state, task.failures, task.claim.unwrap().head), (Review, 0, head));
    assert_eq!(laptop.change(Change::Reopen(key("a")), 4).unwrap().state, Ready);
}

#[test]
fn work_that_is_done_under_another_name_of_its_repository_unblocks() {
    let (mut laptop, mut desk) = pair();
    let place = |name: &str, repo| Work { repo: Repo::at(repo).ok(), ..key(name) };
    laptop
        .changes(
            vec![
                Change::Add(place("a", "/a"), vec![]),
                Change::Add(place("b", "/a"), vec![after("a")]),
            ],
            1,
        )
        .unwrap();
    desk.win(Bid::new(place("a", "/fork")), 1);
    desk.act(Act::release(place("a", "/fork"), None), 1).unwrap();
    laptop.hear(&desk, 2);
    for repo in ["/a", "/fork"] {
        let said = Repository {
            repo: Repo::at(repo).unwrap(),
            names: vec![],
            commits: vec!["c0ffee".into()],
        };
        laptop.ledger.introduce(&laptop.me, &said, at(2)).unwrap();
    }
    let states = [Ready, Done]
        .map(|state| all_tasks(&laptop.ledger, &[state], 2).remove(0).work.key.to_string());
    assert_eq!(states, ["b", "a"]);
}

#[test]
fn vessels_share_the_best_tasks_out_only_after_a_claim_has_yielded() {
    let (mut laptop, mut desk) = pair();
    laptop
        .changes(
            (0..40)
                .map(|number| Change::Add(key(&format!("t{number}")), vec![Priority(number / 30)]))
                .collect(),
            1,
        )
        .unwrap();
    desk.hear(&laptop, 1);
    let next = |machine: &Machine, seconds| {
        machine.ledger.takeable(&machine.shell(), &Wish::default(), 40, true, at(seconds)).unwrap()
    };
    let (best, loser) =
        (next(&laptop, 2).remove(0), desk.ask(taking(&next(&desk, 2)[0]), 3).unwrap());
    laptop.win(taking(&best), 2);
    desk.hear(&laptop, 3);
    assert_eq!(next(&desk, 3).len(), 39);
    assert_eq!(desk.decide(loser, 3), Decision::Ended);
    laptop.hear(&desk, 3);
    let [ours, theirs] = [&laptop, &desk].map(|machine| next(machine, 3));
    assert!(
        ours.iter()
            .all(|it| it.fields.priority == 0 && theirs.iter().all(|other| other.work != it.work))
    );
    assert_eq!(ours.len() + theirs.len(), 29);
    assert_eq!(next(&desk, 9).len(), 39);
}

#[test]
fn each_limit_is_refused_with_its_figure() {
    let mut laptop = Machine::founder(1);
    laptop.add("0", [], 1);
    (1..=32).for_each(|depth| {
        _ = laptop.add(&depth.to_string(), [part_of(&(depth - 1).to_string())], 1)
    });
    let labels = (0..101).map(|number| Label(number.to_string(), true)).collect();
    for (set, figure) in [
        (labels, "100 labels"),
        (vec![Label("l".repeat(257), true)], "256 bytes"),
        (vec![Priority(5)], "to 4"),
        (vec![part_of("32")], "32 tasks above"),
        (vec![Body("b".repeat(57 << 10))], "57344"),
        (vec![title(" ")], "Empty"),
    ] {
        let refusal = format!("{:?}", laptop.change(Change::Add(key("a"), set), 2).unwrap_err());
        assert!(refusal.contains(figure), "{refusal}");
    }
    assert_eq!(laptop.takeable(2), ["32"]);
}

#[test]
fn a_value_that_a_later_release_adds_is_skipped() {
    let mut laptop = Machine::founder(1);
    laptop.scrawl(
        "task",
        br#"{"key":"a","number":1,"set":[{"added":1},{"colour":"red"},{"title":"t"}]}"#,
    );
    assert_eq!((laptop.task("a", 1).title(), laptop.task("a", 1).state), ("t", Proposed));
}

#[test]
fn a_second_add_of_a_key_undoes_no_review() {
    for seconds in [0, 5] {
        let (mut laptop, mut desk) = partners();
        let task = laptop.add("job", [], 1);
        laptop.win(Bid::taking(task), 2);
        let asks =
            Act::Handoff { work: key("job"), reason: None, review: true, head: Head::default() };
        laptop.act(asks, 2).unwrap();
        desk.add("job", [], seconds);
        laptop.hear(&desk, 6);
        assert_eq!(laptop.task("job", 6).state, Review);
    }
}
