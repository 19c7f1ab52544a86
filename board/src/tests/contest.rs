use std::time::Duration;

use super::*;
use crate::work::{Glob, Paths};

const PROCESS: Process = Process { pid: 7, birth: 1, realm: 2 };

fn kinds(machine: &Machine) -> Vec<String> {
    lines(&machine.ledger).into_iter().map(|it| it.kind).collect()
}

#[test]
fn of_two_that_see_each_other_the_later_yields_and_the_earlier_waits_for_that() {
    let (mut laptop, mut desk) = pair();
    let (early, late) = (laptop.ask(bid("k"), 1).unwrap(), desk.ask(bid("k"), 2).unwrap());
    laptop.hear(&desk, 3);
    desk.hear(&laptop, 3);
    assert_eq!(laptop.decide(early, 3), Decision::Waits);
    let mut impatient = laptop.twin();
    let poll = laptop.poll(&[HUB]);
    let basis = DecisionBasis { late: true, ..DecisionBasis::new(&poll) };
    assert_eq!(impatient.ledger.decide(&laptop.shell(), early, basis, at(3)), Ok(Decision::Ended));

    assert_eq!(desk.decide(late, 3), Decision::Ended);
    laptop.hear(&desk, 4);
    assert_eq!(laptop.decide(early, 4), Decision::Holds);
    let BoardRow { standing, rivals, displaced } = laptop.row("k", 4);
    assert_eq!((standing.certainty, standing.generation), (Certainty::Confirmed, 1));
    assert_eq!((rivals, displaced), (vec![], None));
}

#[test]
fn a_takeover_needs_a_whole_lease_and_a_witness_and_briefs_the_taker() {
    let (mut laptop, mut desk) = pair();
    laptop.act(warning("k-2"), 0).unwrap();
    laptop.win(bid("k"), 1);
    for act in [step("k", "half"), warning("the disk")] {
        laptop.act(act, 2).unwrap();
    }
    desk.act(warning("about K, too"), 2).unwrap();
    desk.hear(&laptop, 2);
    assert!(
        matches!(desk.ask(bid("k"), 61), Err(Denial::Taken(it)) if it.state == ClaimState::Held)
    );
    assert!(
        matches!(desk.act(claim("k"), 62), Err(Denial::Taken(it)) if it.state == ClaimState::Open)
    );
    desk.twin().act(Act::Claim(Bid { force: true, ..bid("k") }), 62).unwrap();

    let own = desk.win(bid("k"), 62);
    let Briefing { previous, steps, warnings, .. } = desk.ledger.briefing(&own, at(62)).unwrap();
    assert_eq!((own.generation, previous.unwrap().generation), (2, 1));
    assert_eq!((steps.len(), warnings.len()), (1, 2));
    laptop.hear(&desk, 63);
    assert!(matches!(laptop.act(release("k"), 63), Err(Denial::Lost(it)) if it.claim == own.claim));
    assert_eq!(laptop.row("k", 63).displaced.unwrap().generation, 1);
}

#[test]
fn a_takeover_yields_if_its_round_shows_the_holder_alive() {
    let (mut laptop, mut desk) = pair();
    laptop.win(bid("k"), 1);
    desk.hear(&laptop, 1);
    laptop.act(Act::Heartbeat {}, 50).unwrap();
    let takeover = desk.ask(bid("k"), 70).unwrap();
    desk.hear(&laptop, 70);
    assert_eq!(desk.decide(takeover, 70), Decision::Ended);
}

#[test]
fn a_release_written_before_hearing_of_a_takeover_still_finishes_the_work() {
    let (mut laptop, mut desk) = pair();
    laptop.win(bid("k"), 1);
    desk.hear(&laptop, 1);
    desk.win(bid("k"), 70);
    laptop.act(release("k"), 71).unwrap();
    desk.hear(&laptop, 72);
    assert_eq!(desk.row("k", 72).standing.state, ClaimState::Done);
    assert!(matches!(desk.act(step("k", "x"), 72), Err(Denial::Lost(_))));
}

#[test]
fn only_a_delivery_keeps_a_claim_from_stalling() {
    let mut laptop = Machine::founder(1);
    laptop.win(Bid { stall_ms: Some(10_000), ..bid("k") }, 0);
    laptop.act(step("k", "busy"), 9).unwrap();
    assert_eq!(laptop.row("k", 10).standing.state, ClaimState::Open);
    laptop
        .act(Act::Progress { work: key("k"), text: "a file".into(), delivered: true }, 11)
        .unwrap();
    assert_eq!(
        [20, 21].map(|at| laptop.row("k", at).standing.state),
        [ClaimState::Held, ClaimState::Open]
    );
}

/// The machine whose claim on `k`, by `write`, was made unaware of another and has since been confirmed.
fn healed(write: impl FnOnce(&mut Machine)) -> Machine {
    let (mut laptop, mut desk) = pair();
    laptop.win(bid("k"), 1);
    laptop.act(handoff("k"), 2).unwrap();
    write(&mut desk);
    desk.hear(&laptop, 4);
    for _ in 0..2 {
        let unsettled = desk.ledger.tend_claims(&desk.me, &[], at(4)).unwrap().unsettled;
        let poll = desk.poll(&[HUB]);
        desk.ledger.settle(&desk.me, &unsettled, (&poll, Duration::ZERO), at(4)).unwrap();
    }
    let standing = desk.row("k", 4).standing;
    assert_eq!((standing.certainty, standing.generation), (Certainty::Confirmed, 2));
    desk
}

#[test]
fn an_unconfirmed_claim_that_heals_gets_a_generation_that_nobody_had() {
    let mut desk = healed(|desk| _ = desk.act(claim("k"), 3).unwrap());
    desk.act(release("k"), 5).unwrap();
}

#[test]
fn and_it_keeps_its_paths_and_its_guard() {
    let paths = Paths::new(Repo::at("/shop").unwrap(), Glob::expand("src").unwrap()).ok();
    let bid = Bid { paths: paths.clone(), guarded: true, offline: true, ..bid("k") };
    let desk = healed(|desk| {
        desk.ledger
            .bid(&desk.shell(), None, bid, Certainty::Unconfirmed, None, at(3))
            .unwrap()
            .unwrap();
    });
    let standing = desk.row("k", 4).standing;
    assert_eq!((standing.paths, standing.is_guarded), (paths, true));
}

#[test]
fn a_claim_that_has_ended_or_is_another_cells_is_not_decided() {
    let (mut laptop, _) = pair();
    let own = laptop.win(bid("first"), 1).name();
    let (claim, poll) = (laptop.ask(bid("k"), 1).unwrap(), laptop.poll(&[HUB]));
    let other = laptop.me.cell(&name("other"));
    assert_eq!(
        laptop.ledger.decide(&other, claim, DecisionBasis::new(&poll), at(1)),
        Ok(Decision::Ended)
    );
    laptop.ledger.retract(&laptop.shell(), claim, at(1)).unwrap();
    assert_eq!([claim, own].map(|it| laptop.decide(it, 1)), [Decision::Ended, Decision::Holds]);
    assert_eq!(kinds(&laptop), ["claim", "confirm", "claim", "yield"]);
}

#[test]
fn a_claim_that_is_asking_is_yielded_only_if_nobody_attends_it() {
    let (mut laptop, _) = pair();
    let claim = laptop.ask(bid("k"), 1).unwrap();
    for (attended, is_held) in [(vec![claim], true), (vec![], false)] {
        laptop.ledger.tend_claims(&laptop.me, &attended, at(1)).unwrap();
        assert_eq!(laptop.ledger.holds_any(&laptop.shell(), None), Ok(is_held));
    }
}

#[test]
fn a_closing_gives_its_evidence_or_asks_for_review_without_a_failure() {
    let mut laptop = Machine::founder(1);
    let mut close = |work, closing| {
        let task = laptop.offer(key(work), vec![], 1).unwrap();
        laptop.win(taking(&task), 1);
        laptop
            .ledger
            .close(&laptop.shell(), None, &key(work), (closing, Head::default()), at(2))
            .unwrap();
        let task = laptop.task(work, 2);
        (task.state, task.failures, task.claim.unwrap().closing.unwrap())
    };
    assert_eq!(close("a", Closing::Release("green".into())), (TaskState::Done, 0, "green".into()));
    assert_eq!(
        close("b", Closing::Review("which?".into())),
        (TaskState::Review, 0, "which?".into())
    );
}

#[test]
fn a_waiters_number_stays_one_that_json_can_hold() {
    let mut laptop = Machine::founder(1);
    laptop.scrawl("wait", format!(r#"{{"key":"k","number":{NUMBER_MAX}}}"#).as_bytes());
    let place = laptop.ledger.join_queue(&laptop.shell(), None, &bid("k"), None, at(2)).unwrap();
    assert_eq!(serde_json::json!(place)["number"], NUMBER_MAX);
}

#[test]
fn a_named_witness_is_needed_besides_the_majority() {
    let (mut laptop, desk) = pair();
    let claim = laptop.ask(Bid { witness: Some(desk.me.vessel()), ..bid("k") }, 1).unwrap();
    assert_eq!(laptop.decide(claim, 1), Decision::Unwitnessed);
}

#[test]
fn a_node_ends_a_claim_for_its_holder_only_once_the_winner_has_been_told_yes() {
    let (mut laptop, mut desk) = pair();
    let winner = desk.ask(bid("k"), 1).unwrap();
    laptop.act(claim("k"), 2).unwrap();
    let mut tend = |desk: &Machine| {
        laptop.hear(desk, 3);
        laptop.ledger.tend_claims(&laptop.me, &[], at(3)).unwrap();
        kinds(&laptop).contains(&"yield".to_owned())
    };
    assert!(!tend(&desk));
    desk.decide(winner, 3);
    assert!(tend(&desk));
}

#[test]
fn a_watched_claim_gets_heartbeats_only_when_silent_and_is_handed_off_at_death() {
    let mut laptop = Machine::founder(1);
    let cell = laptop.shell();
    laptop
        .ledger
        .bid(&cell, None, bid("k"), Certainty::Confirmed, Some(PROCESS), at(0))
        .unwrap()
        .unwrap();
    laptop.act(step("k", "x"), 10).unwrap();
    let mut tend = |lives, seconds| {
        laptop
            .ledger
            .tend_watches(&laptop.me, |it| Some(lives && it == PROCESS), at(seconds))
            .unwrap()
            .due_in
    };
    assert_eq!(
        [29, 30, 31].map(|at| tend(true, at)),
        [1, 20, 19].map(|it| Some(Duration::from_secs(it)))
    );
    assert_eq!((tend(false, 32), tend(false, 33)), (None, None));
    assert_eq!(kinds(&laptop), ["claim", "progress", "heartbeat", "handoff"]);
}

#[test]
fn a_follower_gets_each_entry_once_even_if_it_sorts_early() {
    let (mut laptop, mut desk) = pair();
    laptop.act(warning("late"), 50).unwrap();
    let before = laptop.ledger.arrival_count();
    desk.act(warning("early"), 1).unwrap();
    laptop.hear(&desk, 51);
    let past = laptop.ledger.lines(&Filter { before: Some(before), ..Filter::default() }, None);
    let (fresh, next) = laptop.ledger.arrivals(&Filter::default(), before).unwrap();
    assert_eq!([fresh, past.unwrap().lines].concat(), lines(&laptop.ledger));
    assert_eq!(laptop.ledger.arrivals(&Filter::default(), next), Ok((vec![], next)));
}

#[test]
fn a_misspelt_field_of_an_act_is_refused() {
    let read = |text: &str| serde_json::from_str::<Act>(text);
    for kind in ["claim", "release"] {
        read(&format!(r#"{{"kind":"{kind}","key":"k","repo":"r"}}"#)).unwrap();
        let error = read(&format!(r#"{{"kind":"{kind}","key":"k","gaol":"g"}}"#)).unwrap_err();
        assert!(error.to_string().contains("gaol"), "{error}");
    }
}

#[test]
fn claiming_other_work_does_not_hide_a_loss_from_that_work() {
    let (mut laptop, mut desk) = pair();
    laptop.win(bid("k"), 1);
    desk.hear(&laptop, 1);
    desk.win(bid("k"), 70);
    laptop.hear(&desk, 70);
    laptop.win(bid("other"), 71);
    assert_eq!(laptop.ledger.lost_claim(&laptop.shell(), None, at(71)), Ok(None));
    let tenure = laptop.ledger.check_held(&laptop.shell(), None, &key("k"), at(71));
    assert!(matches!(tenure, Ok(Err(Denial::Lost(_)))));
}

#[test]
fn a_claim_that_a_release_made_void_keeps_its_generation_and_its_turn() {
    let (mut laptop, mut desk) = pair();
    laptop.win(bid("k"), 1);
    desk.hear(&laptop, 1);
    desk.ask(bid("k"), 70).unwrap();
    laptop.act(release("k"), 71).unwrap();
    laptop.hear(&desk, 71);
    let again = Bid { again: true, ..bid("k") };
    // Until its time is up, it may be told yes by witnesses that have not heard of the release.
    assert!(matches!(laptop.ask(again.clone(), 72), Err(Denial::Taken(_))));
    assert_eq!(laptop.win(again, 92).generation, 3);
}

#[test]
fn a_clock_that_is_years_ahead_does_not_spread() {
    let (mut laptop, mut desk) = pair();
    for act in [claim("k"), handoff("k")] {
        laptop.act(act, 300_000_000).unwrap();
    }
    desk.hear(&laptop, 1);
    assert_eq!(desk.win(bid("k"), 2).claim.time, at(2));
}

#[test]
fn what_a_later_release_adds_to_a_claim_errs_towards_holding() {
    let mut laptop = Machine::founder(1);
    let paths = r#"{"repo":"r","globs":["!(a["]}"#;
    let claim =
        format!(r#"{{"key":"k","lease_ms":9000,"generation":1,"footing":"new","paths":{paths}}}"#);
    laptop.scrawl("claim", claim.as_bytes());
    let ClaimView { certainty, paths, .. } = laptop.row("k", 1).standing;
    assert_eq!((certainty, paths.unwrap().globs[0].as_str()), (Certainty::Confirmed, "**"));
}

#[test]
fn a_rival_that_only_asked_is_not_named_as_the_last_holder() {
    let (mut laptop, mut desk) = pair();
    desk.ask(bid("k"), 1).unwrap();
    let own = laptop.win(bid("k"), 2);
    laptop.hear(&desk, 3);
    assert_eq!(laptop.ledger.briefing(&own, at(3)).unwrap().previous, None);
}

#[test]
fn a_rival_that_never_held_the_work_is_not_named_as_its_last_holder() {
    let (mut laptop, mut desk) = pair();
    desk.ask(bid("abandoned"), 1).unwrap();
    laptop.hear(&desk, 1);
    let own = laptop.win(bid("abandoned"), 30);
    assert_eq!(laptop.ledger.briefing(&own, at(30)).unwrap().previous, None);

    let own = laptop.win(bid("raced"), 31);
    desk.act(claim("raced"), 32).unwrap();
    laptop.hear(&desk, 33);
    assert_eq!(laptop.ledger.briefing(&own, at(33)).unwrap().previous, None);
}

#[test]
fn a_loss_that_its_holder_has_moved_on_from_stays_old_through_a_revocation_and_a_repair() {
    let (mut laptop, mut desk) = pair();
    let mut third = laptop.invite(3, "third");
    desk.win(bid("k"), 1);
    laptop.hear(&desk, 1);
    laptop.win(bid("k"), 100);
    third.hear(&laptop, 100);
    third.ask(bid("k"), 200).unwrap();
    let lost = |it: &Machine, ledger: &Board| {
        ledger.lost_claim(&it.shell(), None, at(101)).unwrap().is_some()
    };
    let rebuilt = |it: &Machine| {
        let mut ledger = it.blank();
        ledger.merge(everything(&it.ledger), at(101)).unwrap();
        lost(it, &ledger)
    };
    desk.hear(&laptop, 100);
    assert!(lost(&desk, &desk.ledger) && rebuilt(&desk));
    desk.act(claim("other"), 101).unwrap();
    assert!(!lost(&desk, &desk.ledger) && !rebuilt(&desk));

    desk.hear(&third, 101);
    laptop
        .ledger
        .revoke(laptop.me.owner_key().unwrap(), third.me.vessel(), "lost", &[], at(101))
        .unwrap();
    desk.hear(&laptop, 101);
    assert!(!lost(&desk, &desk.ledger));
}
