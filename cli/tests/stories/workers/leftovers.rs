//! What a check, a set-up, an earlier attempt or a person has left behind.

use creatura_actors::machine::process;

use super::*;

#[test]
fn a_check_passes_neither_on_what_it_has_mended_nor_on_what_an_earlier_one_has_built() {
    let recipe = "[checks]\ntidy = 'test ! -e untidy || ! rm untidy'\n\
        build = 'mkdir -p out.local && cp *.txt out.local && test -e out.local/app.txt'";
    let shop = Shop::with(recipe, "");
    shop.add("builds");
    ["mended", "stale"]
        .iter()
        .for_each(|it| shop.add(&format!("{it} --after builds --max-attempts 1")));
    let agent = "touch $CREATURA_KEY.txt; case $CREATURA_KEY in mended) touch untidy;; stale) rm app.txt;; esac";
    shop.drain("--land --turns 1", agent);
    assert_eq!(shop.landed(), ["builds"]);
    has(&shop.task("mended")["why"], "`tidy` fails");
    has(&shop.task("stale")["why"], "`build` fails");
}

#[test]
fn what_a_set_up_makes_is_not_committed_when_it_is_killed_or_no_longer_ignored() {
    let setup = "setup = 'touch made secret.local; test -e $HOME/pid || { echo $$ > $HOME/pid; sleep 100; }'";
    let shop = Shop::with(&format!("{setup}\n{RECIPE}"), "");
    shop.add("one");
    let agent = "echo other > .gitignore";
    let worker = shop.worker("--land", agent);
    let pid = shop.awaits("pid").parse().unwrap();
    shop.sh(&format!("kill -9 {}", worker.pid()));
    until("the set-up has ended", || process(pid).is_none());
    shop.becomes("one", "ready null 1");
    shop.drain("--land", agent);
    assert_eq!(shop.sh("git -C $REMOTE diff-tree -r --name-only main^ main"), ".gitignore");
}

#[test]
fn work_that_was_rejected_or_left_half_done_does_not_land_for_an_agent_that_does_nothing() {
    let shop = Shop::new();
    shop.add("one");
    shop.drain("--land", "touch half; echo 'NEEDS A PERSON: which?'");
    for (agent, why) in
        [("echo 'NOTHING TO CHANGE: no'", "nothing to change"), ("true", "sent back")]
    {
        shop.run("task reject one --reason wrong").ok();
        shop.sh("echo >> app.txt; git commit -qam moves; git push -q");
        shop.drain("--land", agent);
        has(&shop.task("one")["why"], why);
    }
    shop.run("task reject one --reason wrong").ok();
    shop.drain("--land", "touch whole");
    assert_eq!(shop.landed(), ["one"]);
}

#[test]
fn a_persons_commit_on_a_waiting_branch_stays_and_lands_on_their_word() {
    let shop = Shop::with(RECIPE, "echo bug > app.txt");
    shop.add("one");
    shop.drain("--land", HONEST);
    let branch = shop.task("one")["claim"]["branch"].take();
    shop.sh(&format!(
        "git checkout -q {branch}; touch own; git add own; git commit -qm own; git push -q origin HEAD
         git checkout -q main; echo fine > app.txt; git commit -qam green; git push -q"
    ));
    shop.drain("--land", HONEST);
    assert!(shop.landed().is_empty());
    shop.run("task land one").ok();
    assert_eq!(shop.sh("git -C $REMOTE diff-tree -r --name-only main^ main"), "one.txt\nown");
}

#[test]
fn a_conflict_that_git_leaves_no_markers_for_is_not_taken_for_resolved() {
    let shop = Shop::with(RECIPE, "printf 'old\\0' > logo");
    shop.add("one");
    // It heeds no conflict, so it gets a third turn, on the fresh base.
    let agent = "touch other; ls CONFLICTS-* >> $HOME/notes && exit; printf 'task\\0' > logo; test -e $HOME/moved && exit
        touch $HOME/moved; cd $HOME/shop; printf 'base\\0' > logo; git -c user.name=me -c user.email=me commit -qam base; git push -q";
    shop.drain("--land", agent);
    assert_eq!((shop.on_main("logo"), shop.read("notes").lines().count()), ("task\0".into(), 1));
}

#[test]
fn a_signer_that_waits_ends_with_its_worker_and_jobs_at_once_have_ports_of_their_own() {
    let shop = Shop::new();
    shop.program("signer", "echo $$ >> $HOME/signers; exec sleep 100");
    shop.sh("git config commit.gpgSign true; git config gpg.program signer");
    ["a", "b"].iter().for_each(|it| shop.add(it));
    let worker =
        shop.worker("--land --jobs 2", "echo $CREATURA_SLOT | tee slot > $HOME/$CREATURA_KEY");
    until("both wait for the signer", || shop.read("signers").lines().count() == 2);
    assert_ne!(shop.read("a"), shop.read("b"));
    shop.run("work stop").ok();
    worker.ended().ok();
    assert!(shop.read("signers").lines().all(|it| process(it.parse().unwrap()).is_none()));
    has(shop.run("task diff a").ok(), "b/slot");
}
