//! From an agent's tree to the base.

use super::*;

/// As another person, from a clone of their own.
fn push(script: &str) -> String {
    format!(
        "(d=$(mktemp -d $HOME/c.XXXX); git clone -q $REMOTE $d; cd $d; {script}; git add -A; git -c user.name=o -c user.email=o commit -qm other; git push -q)"
    )
}

#[test]
fn an_agent_is_told_why_a_check_fails_and_its_work_lands_as_one_checked_commit() {
    let shop = Shop::new();
    shop.add("one");
    shop.add("two --after one");
    let agent = "case $CREATURA_KEY in two) cp one.txt two.txt; exit;; esac
        if grep -q 'one.txt:bug' $CREATURA_PROMPT; then echo good > one.txt; else echo bug > one.txt; git add -A; git -c user.name=a -c user.email=a commit -qm own; fi";
    has(shop.drain("--land", agent), "one: the agent said done, but `test` fails.");
    assert_eq!(
        (shop.landed(), shop.on_main("two.txt")),
        (vec!["one".into(), "two".into()], "good".into())
    );
    let (claim, log) = (shop.task("two")["claim"].take(), shop.sh("git -C $REMOTE rev-list main"));
    assert_eq!([&claim["commit"], &claim["base"]], Vec::from_iter(log.lines())[..2]);
    assert_eq!(
        [&claim["assurance"], &claim["checks"][0]["name"], &claim["checks"][0]["status"]],
        ["checked", "test", "passed"]
    );
    assert_eq!(shop.sh("git for-each-ref --format='%(refname:short)' refs/heads refs/creatura; git -C $REMOTE branch; git status -s"), "main\n* main");
    has(shop.run("task logs one").ok(), "one.txt:bug");

    // Done once more is another cycle, with a commit of its own.
    shop.run("task reopen one").ok();
    shop.drain("--land", "echo again >> one.txt");
    assert_eq!(shop.landed(), ["one", "two", "one"]);
}

#[test]
fn a_parent_is_no_work_until_its_parts_have_landed() {
    let shop = Shop::new();
    shop.add("first -p 4");
    shop.add("epic -p 0 --after first");
    shop.add("part -p 1 --parent epic");
    shop.drain("--land --jobs 3", HONEST);
    assert_eq!(shop.landed(), ["first", "part", "epic"]);
}

#[test]
fn a_conflict_and_a_failure_after_the_merge_go_back_to_the_agent_and_burn_no_attempt() {
    let shop = Shop::with("[checks]\ntest = 'sh tests/run.sh && ! ls a b'", "");
    ["resolves", "ignores", "clashes"]
        .iter()
        .for_each(|it| shop.add(&format!("{it} --max-attempts 1")));
    let agent = format!(
        "turn=$HOME/turn-$CREATURA_KEY; echo >> $turn; case $CREATURA_KEY$(wc -l < $turn | tr -d ' ') in
            resolves1|ignores1) echo mine >> app.txt; {};;
            resolves2) grep -q conflict_in $CREATURA_PROMPT && grep -v '^[<=>]' app.txt > $HOME/t && cp $HOME/t app.txt;;
            ignores*) echo mine >> app.txt;;
            clashes1) touch a; {};;
            clashes2) mv a c;;
        esac",
        push("echo theirs >> app.txt"),
        push("touch b")
    );
    shop.drain("--land --turns 1", &agent);
    assert_eq!(shop.on_main("app.txt"), "fine\ntheirs\nmine\ntheirs\nmine");
    assert_eq!(shop.sh("git -C $REMOTE ls-tree --name-only main a b c"), "b\nc");
    assert_eq!(["resolves", "ignores", "clashes"].map(|it| shop.stands(it)), ["done checked 0"; 3]);
}

#[test]
fn a_crash_between_push_and_release_lands_nothing_twice_even_on_the_last_attempt() {
    for attempts in [1, 2] {
        let shop = Shop::new();
        shop.add(&format!("once --max-attempts {attempts}"));
        shop.executable(
            "$REMOTE/hooks/post-receive",
            "grep -q heads/main && echo pushed > $HOME/pushed && exec sleep 60",
        );
        let worker = shop.worker("--land", "echo line >> log.txt");
        shop.awaits("pushed");
        drop(worker);
        until("its claim has ended", || shop.task("once")["failures"] == 1);
        shop.sh("rm $REMOTE/hooks/post-receive");
        shop.drain("--land", "echo ran > $HOME/ran");
        assert_eq!(
            (shop.stands("once"), shop.landed().len(), shop.read("ran")),
            ("done checked 1".into(), 1, String::new())
        );
    }
}

#[test]
fn a_task_that_is_cancelled_closed_blocked_or_edited_as_it_is_checked_does_not_land() {
    let shop = Shop::with(
        "[checks]\ntest = 'echo $CREATURA_KEY > $HOME/at; until [ -e $HOME/go-$CREATURA_KEY ]; do sleep 0.05; done'",
        "",
    );
    shop.add("later --defer 1d");
    ["cancelled", "blocked", "evicted --max-attempts 1", "edited"]
        .iter()
        .for_each(|it| shop.add(it));
    let worker = shop
        .worker("--land --until-empty", "grep ^# $CREATURA_PROMPT | head -1 > $CREATURA_KEY.txt");
    for (key, line) in [
        ("cancelled", "task cancel"),
        ("blocked", "task edit --after later"),
        ("evicted", "cell evict"),
        ("edited", "task edit --title New"),
    ] {
        until("it is checked", || shop.read("at").trim() == key);
        shop.run(&format!("{line} {key}")).ok();
        shop.sh(&format!("touch ../go-{key}"));
    }
    worker.ended().ok();
    assert_eq!(
        (shop.landed(), shop.on_main("edited.txt")),
        (vec!["edited".into()], "# New".into())
    );
    assert_eq!(
        ["cancelled", "blocked", "edited"].map(|it| shop.stands(it)),
        ["cancelled null 0", "blocked null 0", "done checked 0"]
    );
    assert_eq!(shop.sh("git -C $REMOTE branch --list 'creatura/*' | wc -l").trim(), "3");
}

#[test]
fn with_no_remote_it_lands_in_the_clone_and_never_touches_what_is_not_committed() {
    let shop = Shop::on(Vessel::founded("laptop"), RECIPE, "");
    shop.sh("git remote remove origin; git config merge.autoStash true; echo mine >> app.txt; echo mine > own.local; echo staged > s; git add s");
    ["apart", "across", "ignored"].iter().for_each(|it| shop.add(it));
    shop.drain("--land -j 3", "case $CREATURA_KEY in apart) touch new;; across) echo more >> app.txt;; *) touch own.local; git add -f own.local;; esac");
    assert_eq!(
        shop.sh("git status -s; cat app.txt own.local; ls new; git stash list"),
        " M app.txt\nA  s\nfine\nmine\nmine\nnew"
    );
    assert_eq!(
        ["apart", "across", "ignored"].map(|it| shop.stands(it)),
        ["done checked 0", "review checked 0", "review checked 0"]
    );
    shop.sh("git checkout -qb mine");
    shop.run("task land across").ok();
    assert_eq!(shop.sh("git show main:app.txt; cat app.txt"), "fine\nmore\nfine\nmine");
}

#[test]
fn each_tree_has_the_users_files_a_warm_cache_of_its_own_and_commits_none_of_that() {
    let recipe = "copy = ['.env']\ncaches = ['cache.local']\nsetup = 'echo made > made; echo $PWD >> cache.local'\n\
        [checks]\ntest = 'grep -q key .env && test -z $CARGO_TARGET_DIR && cp cache.local $HOME/cache'";
    let shop = Shop::with(recipe, "");
    shop.sh("echo key > .env");
    ["one", "two", "idle --max-attempts 1"].iter().for_each(|it| shop.add(it));
    let agent = "[ $CREATURA_KEY = idle ] || { grep -q key .env && echo $PWD > $CREATURA_KEY && git add -Af . && git rm -q --cached cache.local; }";
    let mut command = shop.inside(shop.script("work --land --until-empty", agent));
    Ran::of(command.env("CARGO_TARGET_DIR", "/shared"), "").ok();
    assert_eq!(shop.sh("git -C $REMOTE ls-tree --name-only main .env made one two"), "one\ntwo");
    assert_eq!(shop.stands("idle"), "set-aside null 1");
    let (cache, agents) = (shop.read("cache"), shop.on_main("one"));
    assert!(cache.lines().count() == 2 && cache.lines().all(|it| it != agents), "{cache}");
    assert_eq!(agents, shop.on_main("two"));
}

#[test]
fn whatever_an_agent_does_to_git_its_work_goes_to_this_repository_and_none_of_its_hooks_runs() {
    let shop = Shop::with(RECIPE, "git config core.hooksPath hooks");
    shop.sh("git init -q ../other");
    ["a", "b", "c", "d"].iter().for_each(|it| shop.add(it));
    let agent = "echo $CREATURA_SLOT > $CREATURA_KEY; case $CREATURA_KEY in
        a) echo \"gitdir: $HOME/other/.git\" > .git;;
        b) git checkout -qb elsewhere; touch $(git rev-parse --git-dir)/index.lock;;
        c) mkdir hooks; for it in post-checkout reference-transaction post-index-change; do echo 'echo ran > $HOME/hook' > hooks/$it; done; chmod +x hooks/*;;
    esac";
    let mut command = shop.inside(shop.script("work --land --until-empty --jobs 4", agent));
    Ran::of(command.env("GIT_INDEX_FILE", shop.file("other/index")), "").ok();
    assert_eq!((shop.landed().len(), shop.read("hook")), (4, String::new()));
    assert_eq!(shop.sh("cd ../other; ls; git count-objects"), "0 objects, 0 kilobytes");
}

#[test]
fn a_flaky_check_is_reported_and_a_red_base_holds_work_up_only_until_it_is_mended() {
    let shop = Shop::with(
        &format!("{RECIPE}flaky = 'mv $HOME/flake $HOME/gone && exit 1 || true'"),
        "echo bug > app.txt",
    );
    shop.add("innocent");
    shop.drain("--land", &format!("echo >> $HOME/turns; {HONEST}"));
    assert_eq!((shop.stands("innocent"), shop.read("turns").len()), ("review claimed 0".into(), 2));
    has(&shop.task("innocent")["why"], "on the base too");
    shop.add("mender");
    let printed =
        shop.drain("--land", "echo fine > app.txt; touch $HOME/flake; echo >> $HOME/turns");
    has(printed, "`flaky` is flaky");
    assert_eq!(shop.task("mender")["claim"]["checks"][1]["status"], "flaky");
    assert_eq!(
        (shop.landed(), shop.read("turns").len()),
        (vec!["mender".into(), "innocent".into()], 3)
    );
}
