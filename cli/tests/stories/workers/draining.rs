//! Three machines, and tasks that wait for each other and edit the same lines.

use rustix::process::Signal;

use super::*;

const TASKS: usize = 24;
/// Each task adds its line at the end of one of three files, which must hold no line twice and no marker.
const CHECK: &str =
    "[checks]\ntest = '! cat list-* | sort | uniq -d | grep . && ! grep \"^[<=>]\" list-*'";
/// One that is killed may have written its line, and the next must add something for that to land.
const AGENT: &str = "f=list-$((${CREATURA_KEY#t} % 3)); { grep -v '^[<=>]' $f | grep -vx $CREATURA_KEY; echo $CREATURA_KEY; } > new; mv new $f; echo $CREATURA_GENERATION > by-$CREATURA_KEY";

/// `deploy/lab` does the same with more tasks, and with real partitions.
#[test]
fn each_task_lands_once_and_after_its_blockers_while_workers_and_nodes_are_killed() {
    let shops = Shop::trio(CHECK, "touch list-0 list-1 list-2");
    let blocker = |task: usize| (task % 4 == 3).then_some(task / 2);
    for task in 0..TASKS {
        shops[0].add(&format!(
            "t{task} --max-attempts 20 {}",
            blocker(task).map(|it| format!("--after t{it}")).unwrap_or_default()
        ));
    }
    let start = |shop: &Shop| Some(shop.worker("--land --jobs 2 --lease 8s", AGENT));
    let mut workers = shops.each_ref().map(start);
    for (round, landed) in (2..TASKS).step_by(4).enumerate() {
        until("more has landed", || shops[0].landed().len() >= landed);
        let (shop, worker) = (&shops[round % 3], &mut workers[round % 3]);
        match round % 2 {
            0 => signal(worker.as_ref().unwrap().pid(), Signal::KILL),
            _ => _ = (shop.kill(), shop.up("")),
        }
        (round % 2 == 0).then(|| *worker = start(shop));
    }
    for key in (0..TASKS).map(|task| format!("t{task}")) {
        until(&format!("{key} is over"), || {
            !["ready", "blocked", "held"].map(Value::from).contains(&shops[0].task(&key)["state"])
        });
        let task = shops[0].task(&key);
        assert_eq!([&task["state"], &task["assurance"]], ["done", "checked"], "{task:#}");
    }

    let landed = shops[0].landed();
    let place = |task: usize| landed.iter().position(|it| *it == format!("t{task}")).unwrap();
    assert_eq!(landed.len(), TASKS);
    assert!((0..TASKS).all(|task| blocker(task).map(place) < Some(place(task))), "{landed:?}");
    let check = CHECK.split('\'').nth(1).unwrap();
    let lines = shops[0].sh(&format!(
        "git fetch -q; for it in $(git -C $REMOTE reflog --format=%H main | sed '1!G;h;$!d'); do git checkout -q $it; {{ {check}; }} || exit 1; cat list-* | wc -l; done"
    ));
    assert_eq!(
        Vec::from_iter(lines.split_whitespace().map(|it| it.parse::<usize>().unwrap())),
        Vec::from_iter(0..=TASKS)
    );
}
