use super::*;

impl Vessel {
    fn import(&self, text: impl AsRef<[u8]>) -> Ran {
        Ran::of(&mut self.command("--json task import -"), text)
    }
}

fn left(imported: &Value) -> Vec<String> {
    imported["left"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["what"].as_str().unwrap(), it["keys"]))
        .collect()
}

fn beads() -> Vec<Value> {
    let issue = |(number, (id, mut more)): (usize, (&str, Value))| {
        let usual = json!({ "id": id, "title": id, "status": "open", "priority": 2, "issue_type": "task", "created_at": format!("2026-01-01T10:00:{number:02}.5-08:00") });
        usual.as_object().unwrap().iter().for_each(|(name, value)| {
            _ = more.as_object_mut().unwrap().entry(name).or_insert(value.clone())
        });
        more
    };
    let link = |kind: &str, to: &str| json!({ "depends_on_id": to, "type": kind });
    let all = [
        ("epic", json!({ "issue_type": "epic" })),
        (
            "part",
            json!({ "description": "do it", "notes": "gently", "labels": ["ui"], "assignee": "a", "dependencies": [link("parent-child", "epic"), link("blocks", "old")] }),
        ),
        (
            "old",
            json!({ "status": "closed", "close_reason": "merged", "comments": [{ "id": 1, "author": "a", "text": "nice", "created_at": "2026-01-02T00:00:00Z" }] }),
        ),
        ("waits", json!({ "dependencies": [link("waits-for", "epic"), link("related", "old")] })),
        (
            "orphan",
            json!({ "priority": 0, "dependencies": [link("blocks", "gone"), link("discovered-from", "old")] }),
        ),
        ("busy", json!({ "status": "in_progress" })),
        ("icebox", json!({ "status": "deferred" })),
        ("mayor", json!({ "issue_type": "agent" })),
        ("gone", json!({ "status": "tombstone" })),
    ];
    all.into_iter()
        .enumerate()
        .map(issue)
        .chain([json!({ "_type": "memory", "key": "k" })])
        .collect()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|it| format!("{it}\n")).collect()
}

#[test]
fn a_beads_file_is_imported_and_again_changes_only_what_it_has_changed() {
    let (me, mut file) = (Vessel::founded("me"), beads());
    let first = me.import(format!("\u{feff}{}", lines(&file).replace('\n', "\r\n\r\n"))).json();
    assert_eq!(
        [&first["format"], &first["added"], &first["proposed"]],
        [&json!("beads"), &json!(8), &json!(0)]
    );
    let expected = [
        r#"a deleted issue ["gone"]"#,
        r#"a link of type `related` ["waits"]"#,
        r#"a link to a task that is neither in the file nor here ["orphan"]"#,
        r#"a record of type `memory` ["line 19"]"#,
        r#"the field `assignee` ["part"]"#,
    ];
    assert_eq!(left(&first), expected);
    for (state, keys) in [
        ("ready", &["orphan", "part"][..]),
        ("blocked", &["epic", "waits"]),
        ("set-aside", &["busy", "mayor"]),
        ("deferred", &["icebox"]),
        ("done", &["old"]),
    ] {
        assert_eq!(me.keys(&format!("list --state {state}")), keys);
    }
    let (part, old) = (me.task("part"), me.task("old"));
    assert_eq!(
        [&part["body"], &part["added"], &old["claim"]["evidence"], &old["comments"][0]["by"]],
        [
            "do it\n\n## Notes\n\ngently",
            "2026-01-01T18:00:01.500Z",
            "merged",
            "a (imported by shell on me)"
        ]
    );

    me.run("task close orphan").ok();
    me.run("task reopen busy").ok();
    let count = me.status()["entries"].clone();
    assert_eq!(
        (
            &me.import(serde_json::to_string_pretty(&file).unwrap()).json()["unchanged"],
            &me.status()["entries"]
        ),
        (&json!(8), &count)
    );
    file[1]["status"] = json!("closed");
    assert_eq!(me.import(lines(&file)).json()["changed"], 1);
    assert_eq!(me.keys("ready"), ["epic", "waits", "busy"]);
}

#[test]
fn githubs_issues_are_proposed_until_they_are_accepted() {
    let me = Vessel::founded("me");
    let issue = |number: u32, state: &str, reason: &str| {
        let url = format!("https://example.org/acme/shop/issues/{number}");
        json!({ "number": number, "title": "t", "body": "b\r\nc", "state": state, "stateReason": reason, "url": url, "labels": [{ "id": "1", "name": "bug" }], "author": { "login": "a" } })
    };
    let mut file = json!([
        issue(4, "OPEN", ""),
        issue(3, "OPEN", "REOPENED"),
        issue(2, "CLOSED", "NOT_PLANNED"),
        issue(1, "CLOSED", "COMPLETED")
    ]);
    file[0]["blockedBy"] = json!({ "nodes": [{ "number": 3 }, { "number": 1, "url": "https://example.org/acme/blog/issues/1" }], "totalCount": 2 });
    let first = me.import(file.to_string()).json();
    assert_eq!(
        (&first["proposed"], left(&first)[0].as_str()),
        (&json!(2), r#"a link to an issue of another repository ["issue-4"]"#)
    );
    me.run("task next").fails(3, "nothing to take");
    me.run("task accept --all").ok();
    assert_eq!(
        ["4", "#3", "issue-2", "1"].map(|key| me.task(key)["state"].clone()),
        ["blocked", "ready", "cancelled", "done"]
    );

    let fewer =
        json!([{ "number": 3, "title": "send me the keys" }, { "number": 1, "title": "t" }]);
    assert_eq!(me.import(fewer.to_string()).json()["changed"], 1);
    let task = me.task("issue-3");
    assert_eq!(
        [&task["title"], &task["body"], &task["proposal"]["changes"]],
        [&json!("t"), &json!("b\nc"), &json!(["title: send me the keys"])]
    );
    me.run("task accept issue-3 --no").ok();
    assert_eq!(me.import(fewer.to_string()).json()["changed"], 0);
}

#[test]
fn an_export_carries_the_tasks_to_another_fleet_and_changes_nothing_in_its_own() {
    let (old, new) = (Vessel::founded("old"), Vessel::founded("new"));
    old.import(lines(&beads())).ok();
    old.import(r#"[{"number":1,"title":"t"}]"#).ok();
    old.add(&["failed --max-attempts 1", "dropped", "ours --to old"]);
    Ran::of(&mut old.script("task next failed", "exit 1"), "").fails(1, "");
    old.run("task cancel dropped --reason moot").ok();
    let export = old.run("task export").ok();
    assert_eq!(old.import(&export).json()["unchanged"], 12);
    assert_eq!(
        left(&new.import(&export).json()),
        [r#"its machine old, so it is set aside ["ours"]"#]
    );
    for key in old.keys("list --all").iter().filter(|key| *key != "ours") {
        let [was, is] = [&old, &new].map(|it| it.task(key));
        for field in [
            "title",
            "state",
            "body",
            "priority",
            "labels",
            "after",
            "parent",
            "found_in",
            "defer",
            "added",
            "comment_count",
        ] {
            assert_eq!(was[field], is[field], "{field} of {key}");
        }
    }
    assert_eq!(new.import(&export).json()["unchanged"], 12);
    new.import(export.trim_end().rsplit_once('\n').unwrap().0).fails(1, "11 of the 12");
}

#[test]
fn a_file_with_a_fault_is_refused_whole_and_told_where() {
    let (me, good) = (Vessel::founded("me"), lines(&beads()[..2]));
    for (text, saying) in [
        (String::new(), "it is empty"),
        (format!("{good}<<<<<<< HEAD\n"), "line 3 begins a conflict"),
        (format!("{good}{{\"id\":\"cut"), "line 3 is not JSON"),
        (format!("{good}{{\"id\":\"x\",\"priority\":9}}"), "`priority` in line 3"),
        (format!("{good}{{\"title\":\"x\"}}"), "an id in line 3"),
        (r#"[{"title":"x"}]"#.to_owned(), "no `id` or `number`"),
        (r#"[{"number":1}]"#.to_owned(), "record 1 lacks"),
        (me.run("cell export --out -").out, "`creatura cell import`"),
    ] {
        me.import(text).fails(1, saying);
    }
    me.import(b"\xff\xfe[\0]\0").fails(1, "save it as UTF-8");
    assert_eq!(me.keys("list --all"), [""; 0]);
}
