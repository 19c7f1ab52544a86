use super::*;

pub(in crate::tests) fn incoming(work: &str) -> Incoming {
    let (outside, unsaid, done, comments, is_proposal) = Default::default();
    Incoming {
        work: key(work),
        added: Some(at(0)),
        set: vec![title(work)],
        outside,
        unsaid,
        done,
        comments,
        is_proposal,
    }
}

impl Machine {
    pub(in crate::tests) fn import(&mut self, tasks: Vec<Incoming>, seconds: u64) -> Vec<Intake> {
        let by = Changer {
            cell: &self.shell(),
            session: None,
            owner: self.me.owner_key(),
            proposes: false,
        };
        self.ledger.import_tasks(by, tasks, at(seconds)).unwrap().unwrap()
    }
}

#[test]
fn importing_again_changes_only_what_the_other_tracker_has_changed() {
    for is_proposal in [false, true] {
        let mut laptop = Machine::founder(1);
        let mut file =
            ["edited", "finished", "closed"].map(|work| Incoming { is_proposal, ..incoming(work) });
        file[0].set.extend([Label("old".into(), true), Priority(PRIORITY_DEFAULT)]);
        file[0].comments.push((Some("someone".into()), Some(at(0)), "hello".into()));
        file[2].done = Some("merged".into());
        let import = |laptop: &mut Machine, file: &[Incoming; 3], seconds| {
            let count = laptop.ledger.entry_count();
            laptop.import(file.to_vec(), seconds);
            let written = laptop.ledger.entry_count() - count;
            file.iter().for_each(|it| _ = laptop.accept(it.work.key.as_str(), seconds));
            written
        };
        assert_eq!(import(&mut laptop, &file, 1), 6);
        laptop
            .change(Change::Edit(key("edited"), vec![Priority(0), Body("ours".into())]), 2)
            .unwrap();
        laptop.finish("finished", 2);
        assert_eq!(import(&mut laptop, &file, 3), 0);

        (file[0].set, file[2].done) = (vec![title("theirs")], None);
        assert_eq!(import(&mut laptop, &file, 4), 2);
        let task = laptop.task("edited", 4);
        assert_eq!(
            (
                task.title(),
                task.fields.priority,
                &*task.fields.body,
                task.fields.labels.len(),
                task.comments
            ),
            ("theirs", 0, "ours", 0, 1)
        );
        assert_eq!(["finished", "closed"].map(|work| laptop.task(work, 4).state), [Done, Ready]);
        assert_eq!(import(&mut laptop, &file, 5), 0);
    }
}

#[test]
fn what_an_import_can_not_keep_is_named_and_no_text_is_lost() {
    let (mut laptop, mut desk) = pair();
    let mut file = ["a", "b", "held"].map(incoming);
    let long = "é\"\u{1}x".repeat(20_000);
    file[0].set.extend([
        after("b"),
        after("gone"),
        Body(long.clone()),
        Label("l".repeat(300), true),
    ]);
    file[0].outside.push(key("gone"));
    file[1].set.push(after("a"));
    file[2].done = Some("merged".into());
    desk.win(bid("held"), 1);
    laptop.hear(&desk, 1);
    let left = Vec::from_iter(laptop.import(file.to_vec(), 1).into_iter().map(|it| it.left));
    assert_eq!(
        left,
        [
            vec![Unplaced::Link, Unplaced::Label, Unplaced::Text],
            vec![Unplaced::Circle],
            vec![Unplaced::End]
        ]
    );
    let detail = laptop.ledger.task_detail(&key("a"), 99, at(1)).unwrap().unwrap();
    assert_eq!(
        detail.task.fields.body + &String::from_iter(detail.comments.into_iter().map(|it| it.text)),
        long
    );
    assert!(laptop.import(file.to_vec(), 2).iter().all(|it| !it.is_written));

    desk.act(handoff("held"), 3).unwrap();
    laptop.hear(&desk, 3);
    laptop.import(file.to_vec(), 3);
    assert_eq!(laptop.task("held", 3).state, Done);
}

#[test]
fn an_import_leaves_alone_what_was_turned_down_added_here_or_taken_from_another_repository() {
    let mut laptop = Machine::founder(1);
    let issue = |work: &str, from: &str, is_proposal| {
        let set =
            vec![title(from), Setting::Source(format!("https://example.org/{from}/issues/1"))];
        Incoming { set, is_proposal, ..incoming(work) }
    };
    laptop.import(vec![issue("issue-1", "a", false), issue("issue-2", "a", true)], 1);
    let id = laptop.task("issue-2", 1).proposal.unwrap().id.to_string();
    laptop.change(Change::Reject(key("issue-2"), id), 1).unwrap();
    laptop.add("issue-3", [], 1);
    for seconds in [2, 3] {
        let closed = |it| Incoming { done: Some("closed".into()), ..it };
        let file = [
            closed(issue("issue-1", "b", false)),
            issue("issue-2", "a", false),
            closed(issue("issue-3", "a", true)),
        ];
        let left = laptop.import(file.into(), seconds).into_iter().map(|it| it.left.len());
        assert_eq!(Vec::from_iter(left), [1, 0, 1]);
        assert_eq!(
            ["issue-1", "issue-2", "issue-3"].map(|it| laptop.task(it, seconds).state),
            [Ready, Cancelled, Ready]
        );
    }
}
