//! Stopping, killing and keeping a worker.

use creatura_actors::machine::process;
use rustix::process::Signal;

use super::*;

/// Does half, and waits with a child that ignores `TERM`. Given that half, it does the rest.
const HALVES: &str = "if [ -e half-$CREATURA_KEY ]; then touch whole-$CREATURA_KEY; exit; fi; touch half-$CREATURA_KEY
    [ -z $COMMITS ] || { git add -A; git -c user.name=a -c user.email=a commit -qm half; }
    $(command -v setsid) sh -c 'trap \"\" $DEAF; echo $$ > $HOME/pid-$CREATURA_KEY; exec sleep 100' & wait";

fn halves(commits: bool, deaf: &str) -> String {
    format!("export COMMITS={} DEAF={deaf}; {HALVES}", if commits { "1" } else { "" })
}

#[test]
fn ctrl_c_hands_off_and_another_machine_goes_on_from_the_work_as_it_does_after_a_kill() {
    let [laptop, desk, _server] = Shop::trio(RECIPE, "");
    for (key, signal_, code, stands) in [
        ("stopped", Signal::INT, 130, "done checked 0"),
        ("killed", Signal::KILL, -1, "done checked 1"),
    ] {
        laptop.add(key);
        let worker = laptop.worker("--land", &halves(code < 0, "HUP"));
        let pid = laptop.awaits(&format!("pid-{key}")).parse().unwrap();
        until("its commit is shared", || {
            code > 0 || !laptop.sh("git -C $REMOTE branch --list 'creatura/*'").is_empty()
        });
        until("the others see it", || {
            ["held", "Workers (1):", "worker on laptop in"]
                .iter()
                .all(|it| desk.run("cell board").out.contains(it))
        });
        signal(worker.pid(), signal_);
        assert_eq!(worker.ended().code, Some(code));
        until("it is handed off", || desk.json("cell board")["claims"] == serde_json::json!([]));
        assert!(process(pid).is_none());
        desk.drain("--land", &halves(false, "HUP"));
        assert_eq!(
            (desk.stands(key), desk.on_main(&format!("whole-{key}"))),
            (stands.into(), String::new())
        );
    }
}

#[test]
fn a_kill_leaves_no_process_of_any_job_and_loses_none_of_their_work() {
    let shop = Shop::new();
    ["a", "b", "c"].iter().for_each(|it| shop.add(it));
    let worker = shop.worker("--land --jobs 3", &halves(false, "TERM"));
    let pids = ["a", "b", "c"].map(|it| shop.awaits(&format!("pid-{it}")).parse().unwrap());
    until("its status has them", || {
        shop.run("work status").out.matches("agent, turn 1").count() == 3
    });
    drop(worker);
    until("all are handed off", || shop.json("task ready")["tasks"].as_array().unwrap().len() == 3);
    assert!(pids.into_iter().all(|pid| process(pid).is_none()));
    has(shop.run("work status").ok(), "No worker is running");
    shop.drain("--land", &halves(false, "TERM"));
    assert_eq!(shop.sh("git -C $REMOTE ls-tree --name-only main | grep -c whole"), "3");
}

#[test]
fn work_that_git_cannot_save_is_moved_aside_and_never_removed() {
    let shop = Shop::new();
    shop.add("nested --max-attempts 1");
    shop.add("next");
    let printed = shop.drain("--land", &format!("{HONEST}; [ $CREATURA_KEY = next ] || {{ git init -q inner; echo precious > inner/file; }}"));
    has(printed, "so it is kept in");
    assert_eq!(
        (shop.sh("cat $CREATURA_HOME/work/*/*/agent.unsaved-*/inner/file"), shop.landed()),
        ("precious".into(), vec!["next".into()])
    );
}

#[test]
fn a_worker_runs_in_the_background_or_as_a_service_and_outlasts_its_node() {
    let shop = Shop::new();
    shop.run("service install --work").fails(1, "run `creatura work` once");
    let started = Ran::of(
        &mut shop.inside(shop.script("--json work --land --label docs --detach", HONEST)),
        "",
    )
    .json();
    shop.add("other");
    shop.kill();
    shop.up("");
    shop.add("one -l docs");
    shop.becomes("one", "done checked 0");
    assert_eq!(
        (shop.json("work status")["workers"][0]["pid"].take(), shop.stands("other")),
        (started["pid"].clone(), "ready null 0".into())
    );

    let unit = shop.run("service install --work --print --for systemd").ok();
    has(
        &unit,
        &format!(" work --land --label docs -- \"/bin/sh\" -c \"{}\"\n", HONEST.replace('$', "$$")),
    );
    has(&unit, "/shop\nKillMode=mixed");
    crate::deploying::verify_unit(&shop, &unit);
    has(
        shop.run("service install --work --print --for launchd").ok(),
        "<string>--log</string>\n    <string>--</string>",
    );
    let manager = "case $* in *enable*|bootstrap*) $C work --detach -- true;; esac";
    ["systemctl", "launchctl"].iter().for_each(|it| shop.program(it, manager));
    has(shop.run("service install --work").err, "Stopped the worker");
    assert!(shop.pid().is_some());
    assert_eq!(shop.json("work stop")["stopped"].as_array().unwrap().len(), 1);
    has(shop.read("home/work.log"), "one is done (checked)");
    has(shop.run("service uninstall --work").ok(), "Removed");
}

#[test]
fn a_terminal_shows_each_job_live() {
    let shop = Shop::new();
    if Command::new("tmux").arg("-V").output().is_err() {
        return skip("a terminal: it needs `tmux`");
    }
    shop.add("one");
    shop.program(
        "agent",
        "printf 'thinking \\033]0;x\\007\\n'; until [ -e $HOME/go ]; do sleep 0.05; done; touch x",
    );
    let tmux = |line: &str| shop.sh(&format!("tmux -S ../tmux {line}"));
    tmux("new -d -x 120 'exec $C work --land -j 2 -- agent'");
    let shows = |parts: &[&str]| {
        until(&format!("it shows {parts:?}"), || {
            parts.iter().all(|it| tmux("capture-pane -p").contains(it))
        })
    };
    shows(&["2 jobs, landing on main", r"agent, turn 1: thinking \u{1b}]0;x", "idle"]);
    shop.sh("touch ../go");
    shows(&["one is done (checked)", "1 done"]);
    tmux("send C-c");
    until("it has ended", || shop.json("work status")["workers"] == serde_json::json!([]));
    shop.sh("tmux -S ../tmux kill-server || true");
}
