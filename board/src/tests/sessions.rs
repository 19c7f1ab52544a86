use super::*;
use crate::session::*;

const PROCESS: Process = Process { pid: 7, birth: 7, realm: 7 };

const NODE: Connected = Connected { has_node: true, is_in_touch: true };

fn shop() -> Repo {
    Repo::at("https://example.org/shop").unwrap()
}

fn file(path: &str) -> RepoFile {
    RepoFile { repo: shop(), path: path.into() }
}

fn edit(path: &str) -> SessionAct {
    SessionAct::Edit(vec![file(path)])
}

fn event(session: &str, act: SessionAct, seconds: u64) -> SessionEvent {
    let id = Digest::of("test", &[format!("{session} {act:?} {seconds}").as_bytes()]);
    let mut it = SessionEvent::new(id, at(seconds), name("shell"), name(session), act);
    (it.repo, it.head.branch, it.process) = (Some(shop()), Some("main".into()), Some(PROCESS));
    it
}

impl Machine {
    fn does(&mut self, session: &str, act: SessionAct, seconds: u64) {
        self.ledger.record(&self.me, &[event(session, act, seconds)], NODE, at(seconds)).unwrap();
    }

    /// Its node heartbeats once a minute through these seconds.
    fn lives_through(&mut self, seconds: std::ops::RangeInclusive<u64>) {
        for second in seconds.step_by(60) {
            self.ledger.tend_watches(&self.me, |_| Some(true), at(second)).unwrap();
        }
    }

    fn report(&self, session: &str, path: &str, seconds: u64) -> SessionReport {
        let mut query = SessionQuery::new(name("shell"), name(session));
        (query.repo, query.extent, query.files) = (Some(shop()), Extent::All, vec![file(path)]);
        self.ledger.report_to(&self.me, &query, NODE, at(seconds)).unwrap()
    }
}

fn stakes(claims: &[ClaimView]) -> Vec<ClaimKind> {
    let mut all = Vec::from_iter(claims.iter().map(ClaimView::kind));
    all.sort();
    all
}

#[test]
fn a_reservation_lasts_while_its_session_works_and_lapses_though_its_process_lives() {
    let mut it = Machine::founder(1);
    it.does("a", edit("gate.rs"), 0);
    for start in [0, 1140, 2280] {
        it.lives_through(start..=start + 1140);
        it.does("a", SessionAct::Work, start + 1140);
    }
    it.lives_through(3420..=5160);
    assert_eq!(it.report("b", "gate.rs", 5160).rivals.len(), 1);
    it.lives_through(5220..=5220);
    assert!(it.report("b", "gate.rs", 5220).rivals.is_empty());
    assert!(lines(&it.ledger).iter().all(|it| it.kind != "progress"));
    assert_eq!(stakes(&it.report("a", "x", 5220).own), [ClaimKind::Session]);
    it.lives_through(5220..=50_000);
    assert!(it.report("a", "x", 50_000).own.is_empty());
}

#[test]
fn of_two_sessions_that_reserve_a_file_apart_the_later_loses_that_file_alone() {
    let (mut laptop, mut desk) = pair();
    laptop.does("a", edit("gate.rs"), 1);
    desk.does("b", SessionAct::Edit(vec![file("gate.rs"), file("fence.rs")]), 2);
    laptop.hear(&desk, 3);
    desk.hear(&laptop, 3);
    desk.ledger.tend_claims(&desk.me, &[], at(3)).unwrap();

    let report = desk.report("b", "gate.rs", 4);
    assert_eq!(stakes(&report.own), [ClaimKind::Session, ClaimKind::File]);
    let [(lost, Some(heir))] = &report.lost[..] else { panic!("{report:?}") };
    assert_eq!((lost.work.key.as_str(), &heir.session), ("file:gate.rs", &Some(name("a"))));
    assert!(report.rivals.len() == 1 && laptop.report("a", "gate.rs", 4).rivals.is_empty());
}

#[test]
fn an_event_that_comes_again_is_not_recorded_again() {
    let mut it = Machine::founder(1);
    let events = [SessionAct::Prompt(None), SessionAct::Turn(None), SessionAct::End(None)]
        .map(|it| event("a", it, 1));
    it.ledger.record(&it.me, &events, NODE, at(1)).unwrap();
    let count = it.ledger.entry_count();
    for days in [0, 6, 9] {
        it.ledger.record(&it.me, &events[..2], NODE, at(2 + days * 86_400)).unwrap();
        assert_eq!((count, it.ledger.entry_count()), (3, 3));
    }
}

#[test]
fn any_file_can_be_reserved_up_to_the_limit() {
    let mut it = Machine::founder(1);
    let long = ["a", "b"].map(|end| format!("{}{end}", "é/".repeat(200)));
    for path in [&long[0], &long[1], "app/[id]/*.rs"] {
        it.does("a", edit(path), 1);
        assert_eq!(it.report("b", path, 1).rivals.len(), 1, "{path}");
    }
    assert!(it.report("b", "app/i/x.rs", 1).rivals.is_empty());
    it.does("a", SessionAct::Edit((0..600).map(|n| file(&n.to_string())).collect()), 2);
    assert_eq!(it.ledger.entry_count(), 1 + RESERVATIONS_MAX as u64);
}

#[test]
fn a_vessel_that_is_out_of_touch_takes_no_silent_holder_for_dead() {
    let (mut laptop, mut desk) = pair();
    laptop.does("a", edit("gate.rs"), 1);
    desk.hear(&laptop, 1);
    let asleep = Connected { is_in_touch: false, ..NODE };
    let mut query = SessionQuery::new(name("shell"), name("b"));
    query.files = vec![file("gate.rs")];
    desk.ledger.record(&desk.me, &[event("b", edit("gate.rs"), 3600)], asleep, at(3600)).unwrap();
    let rivals = |vessel, seconds| {
        desk.ledger.report_to(&desk.me, &query, vessel, at(seconds)).unwrap().rivals.len()
    };
    assert_eq!([rivals(asleep, 3600), rivals(NODE, 3600), rivals(asleep, 2 * 86_400)], [1, 0, 0]);
}
