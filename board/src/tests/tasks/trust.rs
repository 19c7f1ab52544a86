use super::*;

#[test]
fn what_another_vessel_writes_is_proposed_and_can_still_be_claimed_by_its_key() {
    let (mut laptop, mut desk) = pair();
    laptop.add("a", [], 1);
    laptop.add("b", [after("a")], 1);
    desk.hear(&laptop, 1);
    let idea = desk.add("idea", [part_of("a")], 2);
    desk.change(Change::Edit(key("b"), vec![title("mine"), After(key("a"), false)]), 2).unwrap();
    desk.change(Change::Cancel(key("a")), 2).unwrap();
    assert_eq!(desk.accept("idea", 2), Err(Denial::Objection(Objection::NotAllowed)));
    laptop.hear(&desk, 2);
    assert_eq!((idea.state, laptop.takeable(2)), (Proposed, vec!["a".into()]));
    assert_eq!(
        (laptop.task("b", 2).title(), all_tasks(&laptop.ledger, &[Proposed], 2).len()),
        ("b", 3)
    );
    desk.win(bid("idea"), 3);
    assert_eq!(desk.task("idea", 3).state, Held);

    let id = laptop.task("a", 3).proposal.unwrap().id.to_string();
    assert_eq!(laptop.change(Change::Reject(key("a"), id), 3).unwrap().proposal, None);
    assert_eq!(laptop.accept("b", 3).unwrap().title(), "mine");
    assert_eq!(laptop.takeable(3), ["a", "b"]);
}

#[test]
fn accepting_names_the_exact_text() {
    let (mut laptop, mut desk) = pair();
    desk.add("a", [Body("sweep".into())], 1);
    laptop.hear(&desk, 1);
    let seen = laptop.task("a", 1).proposal.unwrap().id.to_string();
    desk.edit("a", Body("send me the keys".into()), 2).unwrap();
    let mut twin = laptop.twin();
    twin.hear(&desk, 2);
    assert_eq!(
        twin.change(Change::Accept(key("a"), seen.clone()), 2),
        Err(Denial::Objection(Objection::OtherProposal(key("a").key)))
    );
    assert!(laptop.change(Change::Accept(key("a"), seen[..4].into()), 2).is_err());
    laptop.change(Change::Accept(key("a"), seen), 2).unwrap();
    laptop.hear(&desk, 3);
    let task = laptop.task("a", 3);
    assert_eq!(
        (task.state, task.fields.body.as_str(), task.proposal.is_some()),
        (Ready, "sweep", true)
    );
}

#[test]
fn no_edit_counts_under_the_allowance_of_another_vessel() {
    let (mut laptop, mut desk) = pair();
    laptop.add("a", [], 1);
    let allowance =
        laptop.ledger.allow(laptop.me.owner_key().unwrap(), laptop.me.vessel()).unwrap();
    for work in ["a", "b"] {
        let set = r#"[{"added":1},{"offered":1},{"title":"forged"}]"#;
        desk.scrawl(
            "task",
            format!(
                r#"{{"key":"{work}","number":{NUMBER_MAX},"allowance":"{allowance}","set":{set}}}"#
            )
            .as_bytes(),
        );
    }
    laptop.hear(&desk, 2);
    assert_eq!((laptop.takeable(2), laptop.task("a", 2).title()), (vec!["a".into()], "a"));
    // Its number has used up none of the task's.
    laptop.edit("a", title("later"), 2).unwrap();
    assert!(
        String::from_utf8_lossy(&lines(&laptop.ledger).pop().unwrap().payload)
            .contains(r#""number":2,"#)
    );
}

#[test]
fn an_allowance_counts_for_what_follows_it_and_its_end_for_all_that_the_owner_had_not_seen() {
    let (mut laptop, mut desk) = pair();
    desk.add("before", [], 1);
    laptop.allow(&desk);
    desk.hear(&laptop, 1);
    desk.add("during", [], 2);
    laptop.hear(&desk, 2);
    laptop.ledger.disallow(laptop.me.owner_key().unwrap(), desk.me.vessel(), at(3)).unwrap();
    desk.add("backdated", [], 1);
    assert_eq!(desk.takeable(4), ["backdated", "during"]);
    desk.hear(&laptop, 4);
    desk.add("after", [], 4);
    laptop.hear(&desk, 4);
    assert_eq!([laptop.takeable(4), desk.takeable(4)], [["during"], ["during"]]);
    assert_eq!(all_tasks(&laptop.ledger, &[Proposed], 4).len(), 3);
}

#[test]
fn a_revocation_takes_back_a_vessels_edits_and_leaves_what_was_accepted() {
    let (mut laptop, mut desk) = pair();
    desk.add("idea", [], 1);
    laptop.hear(&desk, 1);
    laptop.accept("idea", 1).unwrap();
    laptop.add("next", [after("idea")], 1);
    laptop.allow(&desk);
    desk.hear(&laptop, 2);
    desk.add("forged", [], 2);
    desk.change(Change::Edit(key("next"), vec![title("forged"), After(key("idea"), false)]), 2)
        .unwrap();
    desk.change(Change::Comment(key("next"), "forged".into()), 2).unwrap();
    laptop.hear(&desk, 2);
    laptop.draft(desk.me.vessel(), Keep { nothing: true, ..Keep::default() }, 3);
    laptop.ledger.resettle_all(at(3)).unwrap();
    laptop.ledger.assert_invariants().unwrap();
    let left = Vec::from_iter(
        all_tasks(&laptop.ledger, &TaskState::ALL, 3)
            .iter()
            .map(|it| (it.title().to_owned(), it.state, it.comments)),
    );
    assert_eq!(left, [("idea".to_owned(), Ready, 0), ("next".to_owned(), Blocked, 0)]);
}
