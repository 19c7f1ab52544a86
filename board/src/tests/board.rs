use super::*;

#[test]
fn a_claim_runs_from_held_to_done() {
    let mut laptop = Machine::founder(1);
    laptop.act(claim("issue-42"), 1).unwrap();
    laptop.act(step("issue-42", "tests pass"), 2).unwrap();
    let held = laptop.row("issue-42", 3).standing;
    assert_eq!(
        (held.state, held.step.as_deref(), held.generation),
        (ClaimState::Held, Some("tests pass"), 1)
    );

    laptop.act(Act::release(key("issue-42"), Some("PR 7".into())), 4).unwrap();
    let done = laptop.row("issue-42", 5).standing;
    assert_eq!((done.state, done.closing.as_deref()), (ClaimState::Done, Some("PR 7")));
    assert!(laptop.ledger.page(false, None, at(5)).unwrap().rows.is_empty());
    assert_eq!(laptop.ledger.page(true, None, at(5)).unwrap().rows.len(), 1);
    assert!(matches!(laptop.act(claim("issue-42"), 6), Err(Denial::Done(_))));
    assert!(matches!(laptop.act(step("issue-42", "more"), 6), Err(Denial::Done(_))));
}

#[test]
fn a_done_key_can_be_claimed_again_and_then_handed_on() {
    let (mut laptop, mut desk) = pair();
    for act in [claim("k"), release("k"), claim_again("k"), handoff("k")] {
        laptop.act(act, 1).unwrap();
    }
    desk.hear(&laptop, 2);
    assert_eq!(desk.row("k", 2).standing.state, ClaimState::HandedOff);
    desk.act(claim("k"), 2).unwrap();
    let standing = desk.row("k", 2).standing;
    assert_eq!((standing.state, standing.generation), (ClaimState::Held, 3));
}

#[test]
fn only_the_holders_session_may_retry_step_or_end() {
    let mut laptop = Machine::founder(1);
    let first = laptop.act_in(Some("a"), claim("k"), 1).unwrap();
    assert_eq!(laptop.act_in(Some("a"), claim("k"), 2), Ok(first));
    assert_eq!(laptop.ledger.entry_count(), 1);
    for session in [Some("b"), None] {
        for act in [claim("k"), step("k", "x"), release("k"), handoff("k")] {
            assert!(matches!(laptop.act_in(session, act, 2), Err(Denial::Taken(_))));
        }
    }
    laptop.act(claim("plain"), 3).unwrap();
    assert!(matches!(laptop.act(claim("plain"), 3), Err(Denial::Taken(_))));
    assert!(matches!(laptop.act(release("other"), 3), Err(Denial::Unclaimed(_))));
}

#[test]
fn rivals_out_of_touch_settle_on_the_earlier_claim() {
    let (mut laptop, mut desk) = pair();
    laptop.act(claim("k"), 2).unwrap();
    desk.act(claim("k"), 1).unwrap();
    laptop.hear(&desk, 3);
    let row = laptop.row("k", 3);
    assert_eq!(row.standing.holder.vessel_name, name("desk"));
    assert_eq!(row.rivals[0].holder.vessel_name, name("laptop"));
    assert!(matches!(laptop.act(step("k", "x"), 4), Err(Denial::Lost(_))));
    assert!(matches!(
        laptop.ledger.lost_claim(&laptop.shell(), None, at(4)),
        Ok(Some(Denial::Lost(_)))
    ));

    assert!(matches!(laptop.act(handoff("k"), 5), Err(Denial::Lost(_))));
    let row = laptop.row("k", 5);
    assert_eq!((row.standing.state, row.rivals.len()), (ClaimState::Held, 0));
    assert_eq!(laptop.ledger.lost_claim(&laptop.shell(), None, at(5)), Ok(None));
}

#[test]
fn a_release_ends_a_rival_that_never_heard_of_it() {
    let (mut laptop, mut desk) = pair();
    laptop.act(claim("k"), 1).unwrap();
    laptop.act(release("k"), 2).unwrap();
    desk.act(claim("k"), 3).unwrap();
    desk.hear(&laptop, 4);
    assert_eq!(desk.row("k", 4).standing.state, ClaimState::Done);
    assert!(matches!(desk.act(step("k", "x"), 4), Err(Denial::Lost(_))));
    let lost = desk.ledger.lost_claim(&desk.shell(), None, at(4));
    assert!(matches!(lost, Ok(Some(Denial::Lost(done))) if done.state == ClaimState::Done));

    laptop.hear(&desk, 5);
    laptop.act(claim_again("k"), 5).unwrap();
    let row = laptop.row("k", 5);
    assert_eq!((row.standing.holder.vessel_name, row.rivals.len()), (name("laptop"), 0));
}

#[test]
fn silence_counts_from_arrival_but_not_for_old_entries() {
    let (mut laptop, mut desk) = pair();
    let mut late = desk.twin();
    laptop.act(claim("k"), 0).unwrap();
    desk.hear(&laptop, 100);
    assert_eq!(desk.row("k", 159).standing.state, ClaimState::Held);
    assert_eq!(desk.row("k", 160).standing.state, ClaimState::Open);
    late.hear(&laptop, 9_000);
    assert_eq!(late.row("k", 9_000).standing.state, ClaimState::Open);

    laptop.act_in(Some("another"), Act::Heartbeat {}, 170).unwrap();
    desk.hear(&laptop, 170);
    assert_eq!(desk.row("k", 171).standing.state, ClaimState::Open);
    laptop.act(Act::Heartbeat {}, 180).unwrap();
    desk.hear(&laptop, 180);
    assert_eq!(desk.row("k", 181).standing.state, ClaimState::Held);
}

#[test]
fn a_live_rival_outranks_a_silent_one() {
    let (mut laptop, mut desk) = pair();
    laptop.act(claim("k"), 0).unwrap();
    desk.act(claim("k"), 500).unwrap();
    desk.hear(&laptop, 501);
    assert_eq!(desk.row("k", 501).standing.holder.vessel_name, name("desk"));
}

#[test]
fn another_cell_cannot_end_a_claim() {
    let (mut laptop, mut desk) = pair();
    let id = laptop.act(claim("k"), 1).unwrap();
    desk.scrawl("release", format!(r#"{{"key":"k","claim":"{id}"}}"#).as_bytes());
    assert_eq!(laptop.hear(&desk, 2).entries, 1);
    assert_eq!(laptop.row("k", 2).standing.state, ClaimState::Held);
}

#[test]
fn time_never_runs_backwards_and_follows_what_it_answers() {
    let (mut laptop, mut desk) = pair();
    laptop.act(claim("k"), 200).unwrap();
    laptop.act(handoff("k"), 100).unwrap();
    desk.hear(&laptop, 1);
    desk.act(claim("k"), 1).unwrap();
    let order: Vec<_> =
        lines(&desk.ledger).into_iter().map(|it| (it.kind, it.order.time.millis() - T0)).collect();
    assert_eq!(
        order,
        [("claim".into(), 200_000), ("handoff".into(), 200_000), ("claim".into(), 200_001)]
    );
}

#[test]
fn spellings_of_one_key_are_one_key() {
    for (a, b) in [
        ("Issue-42", " issue-42\n"),
        ("caf\u{e9}", "CAFE\u{301}"),
        ("straße", "STRASSE"),
        ("a\u{200b}-1", "a-1"),
        ("ｋ1", "K1"),
    ] {
        assert_eq!(key(a), key(b));
    }
    assert_ne!(key("cafe"), key("caf\u{e9}"));
    assert_eq!(" ".parse::<WorkKey>(), Err(BadKey::Empty));
    assert_eq!("k".repeat(257).parse::<WorkKey>(), Err(BadKey::TooLong(257)));
}

#[test]
fn a_batch_of_acts_sees_its_own_writes_and_stops_at_a_denial() {
    let mut laptop = Machine::founder(1);
    let acts = [claim("k"), step("k", "x"), release("k"), claim("k"), warning("never")];
    let acted = laptop.ledger.act(&laptop.shell(), None, acts, at(1)).unwrap();
    assert!(matches!(acted.denial, Some(Denial::Done(_))));
    assert_eq!((acted.entries.len(), laptop.ledger.entry_count()), (3, 3));

    let huge = warning(&"x".repeat(PAYLOAD_BYTES_MAX));
    assert!(matches!(laptop.act(huge, 1), Err(Denial::TooLarge { .. })));
    let custom = |kind: &str| Act::Custom { name: kind.into(), fields: Default::default() };
    for kind in ["claim", "hello", "x-Deploy"] {
        assert!(matches!(laptop.act(custom(kind), 1), Err(Denial::BadKind(_))));
    }
    laptop.act(custom("x-deploy"), 1).unwrap();
}

#[test]
fn a_long_board_comes_in_pages() {
    let mut laptop = Machine::founder(1);
    let acts = (0..600).map(|number| claim(&format!("job-{number}")));
    laptop.ledger.act(&laptop.shell(), None, acts, at(1)).unwrap();
    let (mut keys, mut after) = (std::collections::BTreeSet::new(), None);
    for _ in 0..3 {
        let page = laptop.ledger.page(false, after, at(1)).unwrap();
        page.rows.iter().for_each(|row| assert!(keys.insert(row.standing.work.key.to_string())));
        after = page.next;
    }
    assert_eq!((keys.len(), after), (600, None));
}

#[test]
fn claims_that_were_never_judged_rank_as_any_others_and_outlive_a_rivals_release() {
    fn write(
        machine: &mut Machine,
        kind: &str,
        payload: &impl serde::Serialize,
        seconds: u64,
    ) -> EntryId {
        let (cell, payload) = (machine.shell(), serde_json::to_vec(payload).unwrap());
        machine.ledger.append(&cell, at(seconds), kind, payload).unwrap().unwrap()
    }
    let declare = |machine: &mut Machine, seconds| {
        let (generation, cycle) = machine.ledger.history(&key("k")).unwrap();
        write(
            machine,
            "claim",
            &Claim::on(bid("k"), None, generation + 1, cycle, Certainty::Confirmed),
            seconds,
        )
    };
    let unended =
        |machine: &Machine, seconds| machine.ledger.unended(&key("k"), at(seconds)).unwrap();
    let holders = |machine: &Machine, seconds| {
        Vec::from_iter(
            unended(machine, seconds)
                .iter()
                .map(|it| format!("{} {:?}", it.holder.vessel_name, it.state)),
        )
    };
    let (mut laptop, mut desk) = pair();
    declare(&mut laptop, 1);
    desk.hear(&laptop, 1);
    declare(&mut desk, 2);
    assert_eq!(holders(&desk, 3), ["laptop Held", "desk Held"]);
    assert_eq!(holders(&desk, 61), ["desk Held", "laptop Open"]);

    let first = Report::on(&unended(&laptop, 4)[0]);
    write(&mut laptop, "release", &first, 4);
    desk.hear(&laptop, 4);
    assert_eq!(desk.row("k", 4).standing.state, ClaimState::Done);
    assert_eq!(holders(&desk, 4), ["desk Held"]);

    let (third, takes) = (declare(&mut laptop, 5), vec![Rival::from(&unended(&desk, 5)[0])]);
    write(&mut laptop, "confirm", &Verdict { takes, ..Verdict::on(key("k"), third, None) }, 5);
    desk.hear(&laptop, 5);
    assert_eq!(holders(&desk, 5), ["laptop Held"]);
}

#[test]
fn what_this_release_cannot_read_is_kept_and_relayed() {
    let mut laptop = Machine::founder(1);
    laptop.scrawl("from-the-future", &[0xff, 0]);
    laptop.scrawl("claim", b"[]");
    laptop.scrawl("claim", br#"{"key":"k","lease_ms":9000,"generation":1,"novelty":["src"]}"#);
    let article =
        Article::sign(laptop.me.owner_key().unwrap(), "novelty", vec![1]).signed().clone();
    let batch = Batch { articles: vec![article], ..Batch::default() };
    assert_eq!(laptop.ledger.merge(batch, at(1)).unwrap().articles, 1);

    let mut other = laptop.blank();
    other.merge(everything(&laptop.ledger), at(2)).unwrap();
    assert_eq!(other.digest(), laptop.ledger.digest());
    let read: Vec<_> =
        lines(&other).iter().map(|it| Payload::read(&it.kind, &it.payload)).collect();
    assert!(matches!(read[..], [Payload::Unknown, Payload::Unreadable, Payload::Claim(_)]));
    assert_eq!(other.page(false, None, at(2)).unwrap().rows.len(), 1);
}

#[test]
fn a_claim_outlives_a_crash_and_one_that_found_no_room_leaves_no_trace() {
    let mut laptop = Machine::founder(1);
    let cell = laptop.shell();
    laptop.disk.set_full(true);
    assert_eq!(laptop.ledger.act(&cell, None, [claim("k")], at(5)).unwrap_err(), StoreError::Full);
    laptop.disk.set_full(false);
    laptop.act(claim("k"), 6).unwrap();
    laptop.disk.crash(0);
    assert!(laptop.ledger.act(&cell, None, [release("k")], at(7)).is_err());
    assert_eq!(Machine::new(laptop.me, laptop.disk).row("k", 7).standing.state, ClaimState::Held);
}

#[test]
fn a_sign_of_life_that_arrived_while_the_board_was_not_open_counts() {
    let uptime = |seconds| Uptime { boot: 1, elapsed: std::time::Duration::from_secs(seconds) };
    let (mut laptop, mut desk) = pair();
    desk.act(claim("k"), 1).unwrap();
    laptop.ledger.set_uptime(uptime(1), false);
    laptop.hear(&desk, 1);
    desk.act(Act::Heartbeat {}, 50).unwrap();
    let mut bare = Ledger::open(laptop.disk.open(), laptop.me.owner()).unwrap();
    bare.merge(everything(&desk.ledger), at(50)).unwrap();

    let mut laptop = Machine::new(laptop.me, laptop.disk);
    laptop.ledger.set_uptime(uptime(70), false);
    assert_eq!(laptop.row("k", 70).standing.state, ClaimState::Held);
}

#[test]
fn after_a_reboot_a_silent_claim_opens_a_lease_after_the_store_first_saw_it() {
    let uptime = |boot, seconds| Uptime { boot, elapsed: std::time::Duration::from_secs(seconds) };
    let (mut laptop, mut desk) = pair();
    desk.act(claim("k"), 1).unwrap();
    laptop.ledger.set_uptime(uptime(1, 1), false);
    laptop.hear(&desk, 1);
    let lease = laptop.row("k", 1).standing.lease.as_secs();
    // It has been moved to a machine that was up for long.
    for (passed, state) in
        [(0, ClaimState::Held), (lease - 1, ClaimState::Held), (lease + 1, ClaimState::Open)]
    {
        laptop.ledger.set_uptime(uptime(2, 90_000 + passed), false);
        laptop.ledger.note_boot().unwrap();
        assert_eq!(laptop.row("k", 2 + passed).standing.state, state);
    }
}
