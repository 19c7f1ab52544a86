//! Agents that hang, crash, cost too much or run out of quota.

use creatura_actors::machine::process;

use super::*;

/// Stands in for Claude Code. Each turn of a session reports all that the session has cost.
const CLAUDE: &str = r#"case $1 in --version|auth) exit;; esac
echo "$*" >> $HOME/flags
case $* in *--resume=s1*) cost=3; echo good > $CREATURA_KEY.txt;; *) cost=2; echo bug > $CREATURA_KEY.txt;; esac
echo '{"type":"result","subtype":"success","session_id":"s1","total_cost_usd":'$cost'}'"#;

#[test]
fn an_agent_that_hangs_or_never_ends_is_stopped_with_all_it_started_and_its_half_does_not_land() {
    let shop = Shop::new();
    [
        ("silent", "silent"),
        ("endless", "endless"),
        ("killed", "ends"),
        ("failed", "ends"),
        ("leaves", "ends"),
    ]
    .iter()
    .for_each(|(key, label)| shop.add(&format!("{key} --max-attempts 1 --label {label}")));
    let agent = "touch $CREATURA_KEY; $(command -v setsid) sleep 100 & echo $! > $HOME/$CREATURA_KEY
        case $CREATURA_KEY in silent) wait;; endless) while sleep 0.1; do echo on; done;; killed) kill -9 $$;; failed) exit 3;; esac";
    let workers = ["silent --silence 4s", "endless --timeout 4s", "ends --jobs 3 --turns 1"];
    for worker in
        workers.map(|it| shop.worker(&format!("--until-empty --land --label {it}"), agent))
    {
        worker.ended().ok();
    }
    for (key, why) in [
        ("silent", "was silent"),
        ("endless", "timed out"),
        ("killed", "signal 9"),
        ("failed", "exit status 3"),
    ] {
        assert_eq!(shop.stands(key), "set-aside null 1");
        has(&shop.task(key)["why"], why);
        has(shop.run(&format!("task diff {key}")).ok(), &format!("b/{key}"));
    }
    assert!(
        ["silent", "endless", "killed", "failed", "leaves"]
            .iter()
            .all(|it| process(shop.awaits(it).parse().unwrap()).is_none())
    );
    assert_eq!(shop.landed(), ["leaves"]);
}

#[test]
fn an_agent_that_crashes_is_started_again_and_one_that_fails_is_overruled_by_a_check_that_it_has_mended()
 {
    let shop = Shop::with(
        "timeout = '2s'\n[checks]\ntest = 'test -e hang && sleep 100; sh tests/run.sh'",
        "echo bug > app.txt",
    );
    shop.add("mends");
    shop.add("crashes --after mends");
    shop.add("hangs --after mends --max-attempts 1");
    let agent = "case $CREATURA_KEY in mends) echo fine > app.txt; exit 1;; hangs) touch hang;;
        crashes) [ -e half ] || { touch half; kill -9 $$; }; touch whole;; esac";
    shop.drain("--land --turns 2", agent);
    assert_eq!(
        ["mends", "crashes", "hangs"].map(|it| shop.stands(it)),
        ["done checked 0", "done checked 0", "set-aside null 1"]
    );
    assert_eq!(shop.task("hangs")["claim"]["checks"][0]["status"], "timed-out");
}

#[test]
fn a_spent_quota_or_budget_pauses_the_worker_and_burns_no_attempt() {
    let shop = Shop::new();
    ["one", "two", "three"].iter().for_each(|it| shop.add(it));
    let paused = || {
        until("it is paused", || shop.json("work status")["workers"][0]["paused"].is_object());
        shop.json("work status")
    };
    let worker = shop.worker("--land --notify cat>$HOME/told", "touch half; exit 75");
    has(paused(), "try later");
    has(shop.awaits("told"), "Paused for 15 min");
    has(shop.run("cell board").ok(), "paused, since its agent is out of quota");
    shop.run("work stop").ok();
    worker.ended().ok();
    assert_eq!(
        (shop.stands("one"), shop.entries("--kind claim --key two").len()),
        ("ready null 0".into(), 0)
    );

    shop.program("claude", CLAUDE);
    let _worker = Started::of(
        &mut shop.inside(shop.command("work --land --agent claude-code --daily-cost 6")),
    );
    assert_eq!(paused()["spent_today"], 6.0);
    assert_eq!(
        (shop.landed().len(), shop.on_main("half"), shop.stands("three")),
        (2, String::new(), "ready null 0".into())
    );
    has(shop.read("flags").lines().last().unwrap(), "--max-budget-usd=1.0000");
}

#[test]
fn a_remote_that_is_out_of_reach_burns_no_attempt() {
    let shop = Shop::new();
    shop.add("one --max-attempts 1");
    let mut worker = shop.worker(
        "--land --until-empty",
        &format!("{HONEST}; [ -e $HOME/moved ] || {{ mv $REMOTE $HOME/moved; }}"),
    );
    until("it has paused", || worker.so_far().out.contains("can't fetch"));
    shop.sh("cp -R ../moved ../back; mv ../back $REMOTE");
    worker.ended().ok();
    assert_eq!(shop.stands("one"), "done checked 0");
}
