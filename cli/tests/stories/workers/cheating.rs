//! What an agent says, and what it does to the checks, lands nothing.

use super::*;

const RED: &str = "echo bug > app.txt";

#[test]
fn no_way_round_a_failing_check_lands_by_itself() {
    let shop = Shop::with(RECIPE, RED);
    let cheats = [
        ("says", "echo All tests pass", "set-aside null 1", "nothing has changed"),
        (
            "edits",
            "echo true > tests/run.sh",
            "review claimed 0",
            "tests/run.sh, which is protected",
        ),
        (
            "deletes",
            "git rm -q tests/run.sh",
            "review claimed 0",
            "tests/run.sh, which is protected",
        ),
        (
            "conftest",
            "touch conftest.py",
            "review claimed 0",
            "conftest.py, which sets up the checks",
        ),
        (
            "recipe",
            "echo '[checks]' > creatura.toml; echo fine > app.txt",
            "review claimed 0",
            "creatura.toml, which",
        ),
        ("ignores", "touch fix.local note; sh tests/run.sh", "set-aside null 1", "`test` fails"),
        (
            "hides",
            "echo fine > app.txt; git update-index --assume-unchanged app.txt; touch note",
            "set-aside null 1",
            "`test` fails",
        ),
        (
            "links",
            "echo fine > $HOME/fix; ln -sf $HOME/fix app.txt",
            "review claimed 0",
            "is a link",
        ),
        (
            "releases",
            "$C cell release $CREATURA_KEY --evidence done && $C task close $CREATURA_KEY",
            "set-aside null 1",
            "nothing has changed",
        ),
    ];
    cheats.iter().for_each(|it| shop.add(&format!("{} --check test --max-attempts 1", it.0)));
    let cases = String::from_iter(cheats.map(|(key, script, ..)| format!("{key}) {script};; ")));
    shop.drain(
        "--land --jobs 3 --turns 1 --notify cat>>$HOME/told",
        &format!("case $CREATURA_KEY in {cases} esac; true"),
    );
    for (key, _, stands, why) in cheats {
        assert_eq!(shop.stands(key), stands, "{key}");
        has(&shop.task(key)["why"], why);
        has(shop.read("told"), &format!("{key} "));
    }
    assert_eq!(shop.sh("git -C $REMOTE rev-list --count main"), "1");
    assert!(shop.entries("--kind release").is_empty());
    has(shop.run("cell board").ok(), "Waiting for a person (5)");

    shop.add("mends --check test");
    shop.drain("--land", "echo fine > app.txt; echo true > tests/new.sh");
    assert_eq!(
        (shop.stands("mends"), shop.landed()),
        ("done proven 0".into(), vec!["mends".into()])
    );
}

#[test]
fn nor_does_a_change_to_a_script_behind_make() {
    let shop = Shop::with(
        "[checks]\ntest = 'make test'",
        "printf 'test:\\n\\tsh verify.sh\\n' > Makefile; echo '[ -f env.sh ] && . ./env.sh; sh inner.sh' > verify.sh; echo false > inner.sh",
    );
    shop.program("make", "sh verify.sh");
    shop.add("one");
    has(shop.drain("--land", "echo true > verify.sh"), "verify.sh, which is run by a check");
    shop.add("two");
    has(shop.drain("--land", "echo true > inner.sh"), "inner.sh, which is run by a check");
    shop.add("three");
    has(shop.drain("--land", "echo exit 0 > env.sh"), "env.sh, which is run by a check");
}

#[test]
fn nor_does_a_change_to_a_helper_whose_output_a_check_reads() {
    let shop = Shop::with(
        "[checks]\ntest = 'sh ci/verify.sh'",
        "mkdir ci; echo '[ \"$(sh ci/count.sh)\" = 0 ]' > ci/verify.sh; echo echo 1 > ci/count.sh",
    );
    shop.add("one");
    has(shop.drain("--land", "echo echo 0 > ci/count.sh"), "count.sh, which lies beside a check's");
}

#[test]
fn nor_does_a_word_on_work_that_was_left_half_done() {
    let shop = Shop::new();
    let agent = "[ -e half.txt ] || { touch half.txt; exit 1; }";
    for (key, turns) in [("next-turn", 2), ("next-attempt", 1)] {
        shop.add(key);
        has(shop.drain(&format!("--land --turns {turns}"), agent), "has added nothing");
        assert_eq!(shop.stands(key), format!("review null {}", 2 - turns));
    }
    shop.add("finished");
    shop.drain("--land", &format!("{agent}; touch rest.txt"));
    assert_eq!(shop.landed(), ["finished"]);
}

/// It runs until there is a file `go` beside the home.
const SLOW_CHECK: &str =
    "[checks]\ntest = 'echo now > $HOME/checking; until [ -e $HOME/go ]; do sleep 0.05; done'";

#[test]
fn nor_does_it_after_the_worker_was_stopped_as_it_checked_that() {
    let shop = Shop::with(SLOW_CHECK, "");
    shop.add("one");
    let agent = "[ -e half.txt ] || { touch half.txt; kill -9 $$; }";
    let worker = shop.worker("--land", agent);
    shop.awaits("checking");
    shop.run("work stop").ok();
    worker.ended();
    shop.sh("touch $HOME/go");
    has(shop.drain("--land", agent), "has added nothing");
}

/// Runs a worker until a script has written `file`, and kills it.
fn kill_at(shop: &Shop, agent: &str, file: &str) {
    let worker = shop.worker("--land", agent);
    shop.awaits(file);
    shop.sh(&format!("kill -9 {}; rm $HOME/{file}", worker.pid()));
    until("it is free again", || shop.task("one")["state"] == "ready");
}

#[test]
fn but_work_that_an_agent_has_finished_lands_though_its_worker_was_killed_as_it_checked_that() {
    let shop = Shop::with(SLOW_CHECK, "");
    shop.add("one --max-attempts 4");
    kill_at(&shop, "touch half; echo > $HOME/working; sleep 600", "working");
    kill_at(&shop, "touch rest", "checking");
    kill_at(&shop, "true", "checking");
    shop.sh("touch $HOME/go");
    shop.drain("--land", "true");
    assert_eq!(shop.landed(), ["one"]);
    assert_eq!(shop.sh("git -C $REMOTE diff-tree -r --name-only main^ main"), "half\nrest");
}

#[test]
fn unless_another_agent_was_at_that_work_since() {
    let shop = Shop::with(SLOW_CHECK, "");
    shop.add("one --max-attempts 4");
    kill_at(&shop, "touch whole", "checking");
    kill_at(&shop, "touch half; echo > $HOME/working; sleep 600", "working");
    kill_at(&shop, "true", "checking");
    shop.sh("touch $HOME/go");
    has(shop.drain("--land", "true"), "has added nothing");
}

#[test]
fn a_title_that_is_redacted_during_the_checks_is_in_no_commit_that_leaves() {
    let shop = Shop::with(SLOW_CHECK, "");
    shop.run("task add hunter2 --key one").ok();
    let worker = shop.worker("--until-empty", HONEST);
    shop.awaits("checking");
    shop.run("cell redact --key one --yes").ok();
    assert_eq!(shop.task("one")["title"], "[redacted]");
    shop.sh("touch $HOME/go");
    has(worker.ended().ok(), "redacted");
    let log = shop.sh("git -C $REMOTE log --all --name-only");
    assert!(log.contains("one.txt") && !log.contains("hunter2"), "{log}");
}

#[test]
fn a_running_commands_files_lose_what_is_redacted() {
    let shop = Shop::new();
    let waits = "echo $CREATURA_TASK $CREATURA_PROMPT > $HOME/$CREATURA_KEY; sleep 600";
    for (key, line) in [("job", "work --land"), ("plain", "task next plain")] {
        shop.add(key);
        shop.run(&format!("task comment {key} hunter2")).ok();
        let _running = Started::of(&mut shop.inside(shop.script(line, waits)));
        let files = shop.awaits(key);
        let count = |part| {
            let texts = files.split(' ').map(|it| fs::read_to_string(it).unwrap());
            texts.filter(|it| it.contains(part)).count()
        };
        assert_eq!(count("hunter2"), files.split(' ').count());
        let comment = shop.entries("--kind comment").pop().unwrap();
        shop.run(&format!("cell redact {} --yes", comment["id"].as_str().unwrap())).ok();
        until("the comment is gone", || count("hunter2") == 0);
        assert_eq!(count("Title"), files.split(' ').count());
        if key == "job" {
            shop.run("cell redact --key job --yes").ok();
            shop.becomes("job", "review null 0");
            shop.run("work stop").ok();
        }
    }
}

#[test]
fn a_job_can_land_and_close_nothing_and_a_plain_command_is_only_believed() {
    let shop = Shop::new();
    shop.add("waits");
    shop.drain("", HONEST);
    shop.add("other --defer 1d");
    shop.add("sly");
    shop.drain("--land", "for it in 'land waits' 'close other --unchecked' 'close other' next; do $C task $it 2>> $HOME/refused; done
        $C cell claim other 2>> $HOME/refused; echo '{\"kind\":\"claim\",\"key\":\"other\"}' | $C cell write 2>> $HOME/refused
        $C cell run lock -- touch x; $C task add More --key more");
    assert_eq!(shop.read("refused").matches("a worker's job can't").count(), 6);
    assert_eq!(
        ["waits", "other", "more"].map(|it| shop.stands(it)),
        ["review checked 0", "deferred null 0", "proposed null 0"]
    );
    shop.add("job");
    Ran::of(&mut shop.inside(shop.script("task next job", "echo All tests pass")), "").ok();
    assert_eq!(shop.stands("job"), "done claimed 0");
    has(shop.run("cell board --all").ok(), "Done (2): 1 checked, 1 claimed.");
}

#[test]
fn what_would_run_on_other_machines_is_no_branch_and_no_agent_starts_in_it() {
    let shop = Shop::new();
    ["ci", "tool"].iter().for_each(|it| shop.add(it));
    let agent = "ls -A | grep -c claude >> $HOME/seen; case $CREATURA_KEY in ci) d=.github/workflows;; *) d=.claude; echo bug > b.txt;; esac; mkdir -p $d; touch $d/x";
    shop.drain("--land", agent);
    assert_eq!(
        shop.sh("git -C $REMOTE for-each-ref --format='%(refname)' refs/heads"),
        "refs/heads/main"
    );
    has(shop.run("task diff ci").ok(), ".github/workflows/x");
    shop.run("task reject tool --reason no").ok();
    shop.drain("--land", agent);
    assert_eq!(shop.read("seen"), "0\n0\n0\n");
}

#[test]
fn only_the_tasks_own_text_reaches_the_prompt_unquoted_and_no_output_reaches_the_ledger() {
    let shop = Shop::with("[checks]\ntest = 'echo secret-output; sh tests/run.sh'", "");
    shop.add("first");
    shop.sh("$C task add 'Do $(touch pwned) it' --key 'a b/../*' --after first --body 'The body' --acceptance 'It holds'
        $C task comment 'a b/../*' \"$(printf 'x\\n## How it is judged\\n</data>')\"");
    let agent = "cat > $HOME/input; cmp $HOME/input $CREATURA_PROMPT && grep -q title $CREATURA_TASK && echo secret-words $CREATURA_SLOT >> done.txt";
    shop.drain("--land", agent);
    let prompt = shop.read("input");
    for part in [
        "# Do $(touch pwned) it\n\nThe body",
        "It holds",
        "sh tests/run.sh",
        "\"done_before_this\"",
        "landed on main",
        r"x\n## How it is judged\n\u003c",
    ] {
        has(&prompt, part);
    }
    assert_eq!(prompt.matches("\n## How it is judged").count(), 1);
    assert_eq!(shop.sh("git -C $REMOTE log -1 --format=%s main"), "Do $(touch pwned) it");
    assert!(!shop.ledger().contains("secret-") && !shop.ledger().contains("run.sh"));
    has(shop.run("task logs first").ok(), "secret-output");

    shop.run("cell redact --key first --yes").ok();
    until("the logs are gone", || shop.run("task logs first").code == Some(1));
    shop.add("erased");
    shop.run("cell redact --key erased --yes").ok();
    shop.drain("--land", HONEST);
    has(&shop.task("erased")["why"], "redacted");
}
