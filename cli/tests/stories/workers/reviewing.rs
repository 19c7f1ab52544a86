//! Work that waits for a person.

use serde_json::json;

use super::*;
use crate::tasks::agents::Mcp;

#[test]
fn checked_work_waits_on_its_branch_and_is_read_rejected_and_landed_on_another_machine() {
    let [laptop, desk, _server] = Shop::trio(RECIPE, "");
    laptop.add("one");
    laptop.add("two --after one");
    desk.becomes("two", "blocked null 0");
    desk.drain("", HONEST);
    laptop.becomes("one", "review checked 0");
    assert_eq!((laptop.stands("two"), laptop.landed().len()), ("blocked null 0".into(), 0));
    has(laptop.run("task diff one").ok(), "+++ b/one.txt");
    laptop.run("task logs one").fails(1, "was last on desk");
    laptop.run("task land two").fails(1, "no work of it waits");
    laptop.run("task close one").fails(1, "waits for `task land`");
    let first = laptop.json("task diff one")["commit"].take();

    laptop.run("task reject one --reason say-more").ok();
    desk.becomes("one", "ready null 0");
    desk.drain("", "grep -o say-more $CREATURA_PROMPT >> one.txt");
    laptop.becomes("one", "review checked 0");
    laptop.run(&format!("task land one --seen {}", first.as_str().unwrap())).fails(1, "look again");
    // The base has moved, and the person has a commit to add.
    let branch = laptop.task("one")["claim"]["branch"].take();
    laptop.sh(&format!("echo bug > b.txt; git add -A; git commit -qm red; git push -q; git checkout -q {branch}; echo own >> one.txt; git commit -qam own; git checkout -q main"));
    laptop.run("task land one").fails(1, "`test` fails");
    assert_eq!(laptop.stands("one"), "review checked 0");
    has(&laptop.task("one")["why"], "could not be landed, since `test` fails");
    laptop.sh("git rm -q b.txt; git commit -qm green; git push -q");
    assert_eq!(laptop.json("task land one")["assurance"], "checked");
    assert_eq!(
        (laptop.on_main("one.txt"), laptop.stands("two")),
        ("one\nsay-more\nown".into(), "ready null 0".into())
    );
    assert_eq!(laptop.sh("git branch; git -C $REMOTE branch"), "* main\n* main");
}

#[test]
fn a_base_that_takes_only_pull_requests_gets_those_and_a_task_is_done_however_it_is_merged() {
    let shop = Shop::new();
    shop.executable("$REMOTE/hooks/update", "[ $1 != refs/heads/main ] || [ -e $HOME/open ]");
    shop.add("refused");
    has(shop.drain("--land", HONEST), "work with --pr");
    shop.program(
        "gh",
        "echo \"$*\" >> $HOME/gh; cat >> $HOME/gh; echo https://forge.example/shop/pull/7",
    );
    ["merged", "squashed", "open"].iter().for_each(|it| shop.add(it));
    shop.drain("--pr", HONEST);
    has(shop.read("gh"), "pr create --base main --head creatura/merged-");
    has(shop.read("gh"), "Creatura-Task: squashed");
    has(&shop.task("open")["why"], "https://forge.example/shop/pull/7");
    shop.sh("touch ../open; git merge -q --no-ff -m merge $(git branch --list 'creatura/merged*')
        git merge -q --squash $(git branch --list 'creatura/squashed*'); git commit -qm other-words; git push -q");
    shop.drain("--pr", "exit 1");
    assert_eq!(
        ["merged", "squashed", "open", "refused"].map(|it| shop.stands(it)),
        ["done checked 0", "done checked 0", "review checked 0", "review checked 0"]
    );
}

#[test]
fn an_agent_may_ask_for_a_person_and_work_that_nothing_checks_waits_for_one() {
    let shop = Shop::new();
    ["asks", "calls", "needless", "unknown --check nothing"].iter().for_each(|it| shop.add(it));
    shop.run("task add Sly --check rm;x").fails(1, "no command");
    let agent = "case $CREATURA_KEY in asks) touch half; echo 'NEEDS A PERSON: which?';; needless) echo 'NOTHING TO CHANGE: it is so';;
        calls) touch x; $C cell handoff calls --review --reason help;; esac";
    shop.drain("--land --notify=echo${IFS}$CREATURA_EVENT-$CREATURA_KEY>>$HOME/told", agent);
    for (key, words) in [
        ("asks", "asks: which?"),
        ("calls", "asks: help"),
        ("needless", "nothing to change: it is so"),
        ("unknown", "`nothing`"),
    ] {
        assert_eq!(shop.stands(key), "review null 0");
        has(&shop.task(key)["why"], words);
        has(shop.read("told"), &format!("review-{key}\n"));
    }
    has(shop.run("task diff asks --stat").ok(), "half");

    shop.sh("git rm -q creatura.toml; git commit -qm none; git push -q");
    shop.add("unchecked");
    has(shop.drain("--land", HONEST), "has no checks");
    assert_eq!((shop.stands("unchecked"), shop.landed().len()), ("review claimed 0".into(), 0));
    assert_eq!(shop.json("task land unchecked")["assurance"], "claimed");
}

#[test]
fn closing_a_task_by_hand_or_over_mcp_runs_the_checks_on_the_work_tree() {
    let shop = Shop::with(RECIPE, "echo bug > app.txt");
    ["hand --check test", "tool", "released", "forced", "doubtful"]
        .iter()
        .for_each(|it| shop.add(it));
    let mut mcp = Mcp::of(shop.inside(shop.command("mcp serve")));
    mcp.calls("claim", json!({ "key": "released" }));
    let mut close = || {
        [
            ("task_update", json!({ "key": "tool", "action": "close" })),
            ("release", json!({ "key": "released", "done": true })),
        ]
        .map(|(tool, it)| mcp.calls(tool, it))
    };
    shop.sh("touch fix.local");
    shop.run("task close hand").fails(1, "app.txt:bug");
    close().iter().for_each(|it| has(&it["end_of_output"], "app.txt:bug"));
    shop.run("task close forced --unchecked").ok();
    shop.sh("touch conftest.py");
    has(shop.run("task close doubtful").err, "only claimed");
    shop.sh("rm conftest.py; echo fine > app.txt");
    has(shop.run("task close hand").ok(), "hand is done (proven).");
    close();
    assert_eq!(
        ["tool", "released", "forced", "doubtful"].map(|it| shop.stands(it)),
        ["done checked 0", "done checked 0", "done claimed 0", "done claimed 0"]
    );
    assert_eq!(
        shop.sh(&format!(
            "git status -s; git show {}:app.txt",
            shop.task("hand")["claim"]["commit"]
        )),
        " M app.txt\nfine"
    );
}
