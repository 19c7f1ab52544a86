use std::process::Command;

use serde_json::json;

use crate::harness::*;

fn shell(vessel: &Vessel, script: &str) {
    let mut shell = Command::new("sh");
    shell
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir(vessel.file(""))
        .args(["-ec", script]);
    Ran::of(&mut shell, "").ok();
}

fn inside(vessel: &Vessel, folder: &str, line: &str) -> Ran {
    Ran::of(vessel.command(line).current_dir(vessel.file(folder)), "")
}

#[test]
fn keys_and_paths_belong_to_a_repository_however_it_was_cloned() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    shell(
        &laptop,
        "git init -q shop; mkdir -p shop/src/auth 'shop/app/[id]'; git -C shop remote add origin https://me:hunter2@example.org/acme/shop.git",
    );
    shell(
        &desk,
        "git init -q shop; git -C shop remote add origin git@example.org:acme/shop; git init -q blog; git -C blog -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m first; git -C blog worktree add -q ../draft",
    );

    inside(&laptop, "shop/src", "cell claim a --path src/auth --path app/[id] --path *.{md,txt}")
        .ok();
    assert_eq!(desk.row("a")["paths"], json!(["src/auth/**", r"app/\[id\]/**", "*.md", "*.txt"]));
    inside(&desk, "shop", "cell claim A").fails(3, "held by shell on laptop");
    inside(&desk, "shop", "cell claim b --path **/login.rs")
        .fails(3, "src/auth/** is reserved: a is held by shell on laptop");
    inside(&desk, "shop", "cell claim b --path src/author.rs").ok();
    inside(&desk, "shop", "cell claim a --global").ok();
    desk.run("cell claim a").fails(3, "held by shell on desk");
    inside(&desk, "blog", "cell claim a --path src").ok();
    inside(&desk, "draft", "cell claim c --path src/x.rs --as other").fails(3, "is reserved");
    assert_eq!(
        inside(&desk, "shop", "cell ledger --key a --kind claim --global").ok().lines().count(),
        1
    );

    let mut run = desk.script("cell run r", "cd ../blog && $C cell progress r elsewhere");
    Ran::of(run.current_dir(desk.file("shop")), "").ok();
    assert!(!desk.ledger().contains("hunter2"));

    shell(
        &desk,
        "git init -q aliased; git -C aliased remote add origin work:acme/shop; printf '#!/bin/sh\\necho hostname example.org' > ssh; chmod +x ssh",
    );
    let (mut aliased, path) = (desk.command("cell claim a"), desk.file("") + ":/usr/bin:/bin");
    Ran::of(aliased.current_dir(desk.file("aliased")).env("PATH", path), "").fails(3, "on laptop");

    let before = desk.entries("--kind claim").len();
    for (glob, why) in
        [("src/[a", "unmatched"), ("../x", "work tree's root"), ("/etc", "work tree's root")]
    {
        inside(&desk, "shop", &format!("cell claim z --path {glob}")).fails(2, why);
    }
    desk.run("cell claim z --path src").fails(1, "git work tree");
    assert_eq!(desk.entries("--kind claim").len(), before);
}

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m";
/// Knows one alias, as `ssh -G` would: by its exact spelling.
const SSH: &str = r#"printf '#!/bin/sh\ncase $3 in work.example.com|Work) echo hostname example.com;; *) echo hostname $3;; esac' > ssh; chmod +x ssh"#;

fn with_ssh(vessel: &Vessel, folder: &str, line: &str) -> Ran {
    let path = vessel.file("") + ":/usr/bin:/bin";
    Ran::of(vessel.command(line).current_dir(vessel.file(folder)).env("PATH", path), "")
}

#[test]
fn clones_with_no_history_to_go_by_are_known_by_every_spelling_of_their_remote() {
    let me = Vessel::running("me");
    shell(&me, SSH);
    let https = "https://example.com/acme/shop";
    let mirror = "git config url.https://mirror.test/.insteadOf https://example.com/";
    for (n, (first, second, more)) in [
        (https, "git@work.example.com:acme/shop.git", "true"),
        (https, "git@Work:acme/shop.git", "true"),
        (https, "git+ssh://git@Work/acme/shop.git", "true"),
        (https, https, mirror),
        (
            "https://acme.visualstudio.com/web/_git/shop",
            "acme@vs-ssh.visualstudio.com:v3/acme/web/shop",
            "true",
        ),
        (https, "../a5", "true"),
    ]
    .into_iter()
    .enumerate()
    {
        shell(
            &me,
            &format!(
                "git init -q a{n}; git -C a{n} remote add origin {first}; git init -q b{n}; cd b{n}; git remote add origin {second}; {more}"
            ),
        );
        for (winner, loser) in [('a', 'b'), ('b', 'a')] {
            with_ssh(&me, &format!("{winner}{n}"), &format!("cell claim {winner}{n}")).ok();
            with_ssh(&me, &format!("{loser}{n}"), &format!("cell claim {winner}{n}"))
                .fails(3, "is held");
        }
    }
}

#[test]
fn history_decides_where_no_spelling_can() {
    let [laptop, desk] = fleet(["laptop", "desk"]);
    shell(
        &laptop,
        &format!(
            "git init -q shop; cd shop; {COMMIT} one; {COMMIT} two; git remote add origin https://example.com/shop"
        ),
    );
    let (shop, elsewhere) = (laptop.file("shop"), "git remote set-url origin https://far.test");
    shell(&desk, &format!(
        "git clone -q {shop} second; git clone -q --depth 1 file://{shop} shallow
         git clone -q {shop} mirror; (cd mirror; {elsewhere}/x; git checkout -q --orphan pages; {COMMIT} pages)
         git init -q fetched; (cd fetched; git remote add origin https://far.test/z; git fetch -q {shop} HEAD:refs/remotes/origin/main; {COMMIT} other)
         git clone -q --depth 1 file://{shop} unknown; (cd unknown; {elsewhere}/y)
         git clone -q {shop} own; git -C own remote add creatura https://example.com/begun-from-shop
         git init -q blog; cd blog; {COMMIT} blog; git fetch -q {shop} HEAD
         git -c user.name=t -c user.email=t@example.org merge -q --allow-unrelated-histories --no-edit FETCH_HEAD"
    ));
    inside(&laptop, "shop", "cell claim k --path src").ok();
    for clone in ["second", "shallow", "mirror", "fetched"] {
        inside(&desk, clone, "cell claim k").fails(3, "that claim is in example.com/shop");
        inside(&desk, clone, "cell claim other --path src/a.rs").fails(3, "is reserved");
    }
    assert_eq!(inside(&desk, "blog", "cell claim k").fails(0, "").err, "");
    inside(&desk, "own", "cell claim k").ok();
    inside(&desk, "unknown", "cell claim k").fails(0, "Near match: k in ");
    shell(&desk, &format!("git -C unknown fetch -q --unshallow file://{shop}"));
    inside(&desk, "unknown", "cell progress k step").fails(3, "your claim is lost");

    let told = desk.entries("--kind repository").len();
    inside(&laptop, "shop", "cell release k").ok();
    inside(&desk, "mirror", "cell claim k").fails(3, "is done");
    assert!(inside(&desk, "mirror", "cell ledger --key k").ok().contains("release"));
    assert_eq!(desk.entries("--kind repository").len(), told);
}

#[test]
fn a_worktree_whose_repository_is_out_of_reach_claims_nothing() {
    let me = Vessel::founded("me");
    shell(
        &me,
        &format!(
            "git init -q shop; cd shop; {COMMIT} one; git worktree add -q ../side; cd ..; mv shop gone; mkdir -p bare/.git"
        ),
    );
    inside(&me, "side", "cell claim k").fails(1, "mount a worktree's main repository");
    assert!(me.row("k").is_null());
    inside(&me, "side", "cell claim k --global").ok();
    inside(&me, "bare", "cell claim k").fails(3, "is held");
}

#[test]
fn a_near_match_is_granted_with_a_remark_and_a_warning_stays_in_its_repository() {
    let me = Vessel::running("me");
    shell(
        &me,
        &format!(
            "for it in shop blog; do git init -q $it; (cd $it; {COMMIT} $it; git remote add origin https://example.com/$it); done"
        ),
    );
    inside(&me, "shop", "cell claim issue-50").ok();
    let remark = "Near match: issue-50 in example.com/shop is held by shell on me";
    for key in ["#50", "issue 50"] {
        let mut claim = me.command("--json cell claim");
        let ran = Ran::of(claim.arg(key).current_dir(me.file("shop")), "").fails(0, remark);
        assert!(ran.json()["near"].as_array().unwrap().iter().any(|it| it["key"] == "issue-50"));
    }
    assert_eq!(inside(&me, "shop", "cell claim issue-500").err, "");
    assert_eq!(inside(&me, "blog", "cell claim issue-50").err, "");
    me.run("cell claim issue-50").fails(0, remark);

    inside(&me, "shop", "cell warn deploy --evidence by-command").ok();
    let line = r#"{"kind":"warning","subject":"deploy","evidence":"by-write"}"#;
    Ran::of(me.command("cell write").current_dir(me.file("shop")), line).ok();
    for line in ["cell claim deploy", "cell ledger --key deploy"] {
        assert_eq!(
            ["shop", "blog"].map(|it| inside(&me, it, line).ok().matches("by-").count()),
            [2, 0]
        );
    }
}

#[test]
fn a_path_that_begins_with_a_dot_or_is_only_here_is_read_from_the_current_folder() {
    let me = Vessel::running("me");
    shell(
        &me,
        "git init -q shop; mkdir -p shop/lib 'shop/[src]/lib' 'shop/[src]/own'; touch 'shop/[src]/only.rs'; ln -s shop link",
    );
    let through_a_link = me.file("link/lib/x.rs");
    for (typed, reserved) in [
        ("./lib", r"\[src\]/lib/**"),
        ("lib", "lib/**"),
        ("only.rs", r"\[src\]/only.rs"),
        ("own/*.rs", r"\[src\]/own/*.rs"),
        ("new/*.rs", "new/*.rs"),
        ("./*.md", r"\[src\]/*.md"),
        ("../docs/a.md", "docs/a.md"),
        (".", r"\[src\]/**"),
        ("..", "**"),
        (&through_a_link, "lib/x.rs"),
    ] {
        let ran = inside(&me, "shop/[src]", &format!("--json cell claim k --path {typed}"));
        assert_eq!(ran.json()["paths"], json!([reserved]), "{typed}");
        inside(&me, "shop", "cell handoff k").ok();
    }
    inside(&me, "shop/[src]", "cell claim k --path ../../x").fails(2, "stay inside");
}

#[test]
fn a_change_to_any_of_gits_settings_counts_at_once() {
    let me = Vessel::running("laptop");
    shell(
        &me,
        "mkdir -p .config/git; git init -q shop; git -C shop remote add origin https://a.test/shop",
    );
    shell(
        &me,
        "mkdir -p opt/bin opt/etc; printf '#!/bin/sh\\nGIT_CONFIG_SYSTEM=%s/opt/etc/gitconfig exec %s \"$@\"' $PWD $(command -v git) > opt/bin/git; chmod +x opt/bin/git",
    );
    let rule = |host| format!("printf '[url \"https://{host}\"]\\ninsteadOf=https://a.test'");
    for (change, host) in [
        ("true".to_owned(), "a.test"),
        // A home remembers what git says from its second command on.
        ("true".to_owned(), "a.test"),
        (format!("{} > opt/etc/gitconfig", rule("opt.test")), "opt.test"),
        (format!("rm opt/etc/gitconfig; {} > .config/git/config", rule("b.test")), "b.test"),
        ("printf '[Include]\\npath=more' > .config/git/config".to_owned(), "a.test"),
        (format!("{} > .config/git/more", rule("c.test")), "c.test"),
    ] {
        shell(&me, &change);
        let mut warn = me.command("cell warn x --evidence y");
        let path = format!("{}:/usr/bin:/bin", me.file("opt/bin"));
        Ran::of(warn.current_dir(me.file("shop")).env("PATH", path), "").ok();
        assert_eq!(
            me.entries("--kind warning").pop().unwrap()["payload"]["repo"],
            format!("{host}/shop")
        );
    }
}
