//! Work is counted here, and never timed.

use super::*;
use crate::contest::Agenda;
use crate::index::places::neighbours;

fn paths(globs: impl IntoIterator<Item = String>) -> Paths {
    Paths::new(
        Repo::at("/r").unwrap(),
        globs.into_iter().map(|it| it.try_into().unwrap()).collect(),
    )
    .unwrap()
}

fn overlap(a: &Paths, b: &Paths) -> bool {
    assert_eq!(a.overlap(b).is_some(), b.overlap(a).is_some());
    a.overlap(b).is_some()
}

#[test]
fn globs_full_of_stars_are_settled_exactly_and_only_those_built_to_be_slow_are_refused() {
    let starry = |end: char| paths((0..8).map(|n| format!("{}{end}{n}", "*a".repeat(500))));
    assert!(!overlap(&starry('x'), &starry('y')) && overlap(&starry('x'), &starry('x')));
    let many = |claim: u32| paths((0..256).map(|n| format!("**/m{claim}_{n}/**/*.e{claim}")));
    assert!(!overlap(&many(3), &many(4)));
    let plain = |top: &str| paths((0..256).map(|n| format!("packages/{top}/src/m{n:03}/**")));
    assert!(!overlap(&plain("shop"), &plain("shed")));

    let needle = |count| paths((0..count).map(|n| format!("*{}b{n}*", "a".repeat(500))));
    let hay = |count| paths((0..count).map(|n| format!("{}{n}", "a".repeat(1000))));
    assert!(!overlap(&needle(1), &hay(1)) && overlap(&needle(16), &hay(8)));
}

#[test]
fn a_claim_on_paths_is_compared_only_with_those_in_the_same_folders() {
    let mut laptop = Machine::founder(1);
    let on =
        |key: &str, glob: &str| Act::Claim(Bid { paths: Some(paths([glob.into()])), ..bid(key) });
    let files = (0..300).map(|n| on(&n.to_string(), &format!("src/m{}/f{n}.rs", n % 100)));
    let acts = files.chain([on("any", "**/*.md"), on("src", "src/*/x")]);
    assert_eq!(laptop.ledger.act(&laptop.shell(), None, acts, at(1)).unwrap().denial, None);
    let near = |glob: &str| neighbours(&laptop.ledger, &paths([glob.into()])).unwrap().len();
    assert_eq!(["docs/a", "src/m7/f7.rs", "src/m7/**", "s*"].map(near), [1, 3, 5, 302]);
}

#[test]
fn a_vessel_with_a_thousand_claims_looks_only_at_those_that_news_is_about() {
    let (mut laptop, mut desk) = pair();
    laptop.ledger.incarnate(1).unwrap();
    laptop.ledger.found_witnesses(laptop.me.owner_key().unwrap(), laptop.me.vessel()).unwrap();
    laptop
        .ledger
        .act(&laptop.shell(), None, (0..1000).map(|n| claim(&format!("k{n}"))), at(1))
        .unwrap();
    let mut agenda = Agenda::default();
    let mut looks = |it: &mut Machine| {
        let mut counts = Vec::new();
        while counts.is_empty() || agenda.has_more() {
            counts
                .push(it.ledger.tend_agenda(&it.me, &mut agenda, true, &[], at(3)).unwrap().count);
        }
        counts
    };
    assert_eq!(looks(&mut laptop), [128, 128, 128, 128, 128, 128, 128, 104]);
    assert_eq!(looks(&mut laptop), [0]);
    laptop.ledger.act(&laptop.shell(), None, [claim("other")], at(2)).unwrap();
    assert_eq!(looks(&mut laptop), [1]);

    desk.act(claim("k7"), 2).unwrap();
    desk.act(release("k7"), 2).unwrap();
    laptop.hear(&desk, 3);
    assert_eq!(looks(&mut laptop), [1]);
    assert!(laptop.ledger.unended(&key("k7"), at(3)).unwrap().is_empty());
}

#[test]
fn a_process_with_many_claims_is_asked_after_once_and_none_misses_its_end() {
    let (mut laptop, process) = (Machine::founder(1), Process { pid: 7, birth: 7, realm: 7 });
    laptop.ledger.set_uptime(Uptime::default(), false);
    for n in 0..200 {
        let bid = bid(&n.to_string());
        laptop
            .ledger
            .bid(&laptop.shell(), None, bid, Certainty::Unconfirmed, Some(process), at(0))
            .unwrap()
            .unwrap();
    }
    let asked = std::cell::Cell::new(0);
    let mut tend = |lives| {
        let lives = |_| Some(lives).inspect(|_| asked.set(asked.get() + 1));
        laptop.ledger.tend_watches(&laptop.me, lives, at(0)).unwrap().due_in.map(|it| it.as_secs())
    };
    assert_eq!([tend(true), tend(true), tend(false)], [Some(0), Some(20), None]);
    assert_eq!(asked.get(), 3);
    assert!(laptop.ledger.page(false, None, at(0)).unwrap().rows.is_empty());
}

#[test]
fn more_claims_in_doubt_than_one_step_takes_each_get_their_look_and_their_heartbeat() {
    let (mut laptop, process) = (Machine::founder(1), Process { pid: 7, birth: 7, realm: 7 });
    laptop.ledger.set_uptime(Uptime::default(), false);
    for n in 0..300 {
        let (cell, bid) = (laptop.shell(), bid(&n.to_string()));
        let won = laptop.ledger.bid(&cell, None, bid, Certainty::Unconfirmed, Some(process), at(0));
        won.unwrap().unwrap();
    }
    let (mut agenda, Machine { ledger, me, .. }) = (Agenda::default(), &mut laptop);
    let looks = [(); 4].map(|()| ledger.tend_agenda(me, &mut agenda, false, &[], at(0)).unwrap());
    assert_eq!((looks.map(|it| it.count), agenda.doubts()), ([128, 128, 44, 0], 300));

    ledger.tend_all_watches(me, |_| Some(true), at(0)).unwrap();
    let schedule = ledger.watches.iter().flat_map(|it| it[&process].values());
    assert_eq!(schedule.filter(|due| !due.is_zero()).count(), 300);
}

#[test]
fn the_last_to_end_come_first_however_many_have() {
    let mut laptop = Machine::founder(1);
    for (seconds, work) in [(1, "a"), (2, "b"), (3, "c"), (4, "a")] {
        laptop.act(claim_again(work), seconds).unwrap();
        laptop.act(release(work), seconds).unwrap();
    }
    let last = |count| {
        let rows = laptop.ledger.lately_ended(count, at(5)).unwrap();
        String::from_iter(rows.iter().map(|row| row.standing.work.key.as_str()))
    };
    assert_eq!([last(2), last(9)], ["ac", "acb"]);
}
