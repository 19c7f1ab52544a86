use proptest::prelude::*;

use super::*;

fn glob(text: &str) -> Glob {
    text.to_owned().try_into().unwrap()
}

fn reserving(work: &str, repo: &str, globs: &str) -> Bid {
    let repo = Repo::at(repo).unwrap();
    let paths = Paths::new(repo.clone(), Glob::expand(globs).unwrap()).ok();
    Bid { work: Work { repo: Some(repo), ..key(work) }, paths, ..bid(work) }
}

#[test]
fn every_spelling_of_a_remote_is_one_repository_without_its_credentials() {
    for remote in [
        "git@example.org:Acme/Shop.git",
        "ssh://git@example.org:2222/acme/shop",
        "https://me:p@ss@example.org/acme/shop.git/",
        "https://example.org/acme/shop?token=secret",
        "example.org:/acme/shop",
    ] {
        assert_eq!(Repo::at(remote).unwrap().as_str(), "example.org/acme/shop", "{remote}");
    }
    for (ssh, https) in [
        ("ssh://git@ssh.github.com:443/o/r.git", "https://github.com/o/r"),
        ("git@ssh.dev.azure.com:v3/o/p/r", "https://o@dev.azure.com/o/p/_git/r"),
        ("ssh://git@example.org:7999/p/r.git", "https://example.org/scm/p/r.git"),
        ("ext::ssh -i secret host %S example.org/r", "https://example.org/r"),
    ] {
        assert_eq!(Repo::at(ssh), Repo::at(https));
    }
    for old in [
        "https://o.visualstudio.com/DefaultCollection/p/_git/r",
        "o@vs-ssh.visualstudio.com:v3/o/p/r",
    ] {
        assert_eq!(
            Repo::at(old).unwrap().renamed(),
            Repo::at("https://dev.azure.com/o/p/_git/r").ok()
        );
    }
    assert_eq!(Repo::at("file:///srv/Shop.git"), Repo::at("/srv/Shop/.git"));
    assert_eq!(Repo::at("ssh://[::1]:22/shop").unwrap().as_str(), "[::1]/shop");
}

#[test]
fn globs_overlap_if_some_path_matches_both() {
    for (a, b, expected) in [
        ("src/**", "**/*.rs", true),
        ("src/*.rs", "src/a/b.rs", false),
        ("src/*.rs", "src/*.md", false),
        ("src/a*", "src/*z", true),
        ("src/auth/**", "src/author/**", false),
        ("[a-c]x", "[!a-b]?", true),
        ("[a-c]x", "[!a-c]x", false),
        ("./a//b", "a/b", true),
        (r"\*", "a", false),
    ] {
        assert_eq!(
            [glob(a).overlaps(&glob(b)), glob(b).overlaps(&glob(a))],
            [expected; 2],
            "{a} {b}"
        );
    }
    for (text, why) in [
        (" ", BadGlob::Empty),
        ("/etc", BadGlob::Outside),
        ("~/a", BadGlob::Outside),
        ("!a", BadGlob::Negated),
        ("a/../b", BadGlob::Outside),
        ("a[b", BadGlob::Unmatched('[')),
        ("{a,b", BadGlob::Unmatched('{')),
        ("[z-a]", BadGlob::Backwards),
        (&"{a,b}".repeat(30), BadGlob::TooLarge),
    ] {
        assert_eq!(Glob::expand(text), Err(why));
    }
}

#[test]
fn overlapping_claims_are_rivals_only_within_one_repository() {
    let (mut laptop, mut desk) = pair();
    let held = laptop.win(reserving("a", "/shop", "src/{auth,db}/**"), 1);
    let unaware = desk.ask(reserving("b", "/shop", "**/login.rs"), 1).unwrap();
    desk.hear(&laptop, 2);
    assert_eq!(desk.decide(unaware, 2), Decision::Ended);
    let refused = desk.ask(reserving("b", "/shop", "src/db/x"), 2);
    assert!(matches!(refused, Err(Denial::Taken(by)) if by.claim == held.claim));
    desk.win(reserving("b", "/shop", "docs/**"), 2);
    desk.win(reserving("a", "/blog", "src/**"), 2);
    desk.win(bid("a"), 2);

    desk.win(reserving("c", "/shop", "src/**"), 100);
    laptop.hear(&desk, 100);
    let step = Act::Progress { work: held.work, text: "x".into(), delivered: false };
    assert!(matches!(laptop.act(step, 100), Err(Denial::Lost(by)) if by.work.key.as_str() == "c"));
}

#[test]
fn a_retry_cannot_add_paths_but_its_session_can_under_another_key() {
    let mut laptop = Machine::founder(1);
    let mut claim =
        |work, globs| laptop.act_in(Some("s"), Act::Claim(reserving(work, "/r", globs)), 1);
    assert_eq!(claim("a", "{x,y}"), claim("a", "y"));
    assert!(matches!(claim("a", "{x,z}"), Err(Denial::OtherPaths(_))));
    claim("b", "{x,z}").unwrap();
}

/// Matching by brute force, for patterns of one name.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern.split_first(), name.split_first()) {
        (Some((b'*', rest)), _) => (0..=name.len()).any(|at| matches(rest, &name[at..])),
        (Some((p, rest)), Some((n, more))) => (*p == b'?' || p == n) && matches(rest, more),
        (pattern, name) => pattern.is_none() && name.is_none(),
    }
}

proptest! {
    #![proptest_config(super::properties::seeded(300))]

    #[test]
    fn overlap_agrees_with_trying_every_name(a in "[ab?*]{1,5}", b in "[ab?*]{1,5}", noise in "\\PC{0,12}") {
        let name = |bits: u32| Vec::from_iter((0..bits.ilog2()).map(|at| b'a' + (bits >> at & 1) as u8));
        let both = (2..1024).map(name).any(|it| matches(a.as_bytes(), &it) && matches(b.as_bytes(), &it));
        prop_assert_eq!(glob(&a).overlaps(&glob(&b)), both);
        // Names are to a path what letters are to a name.
        let path = |it: &str| glob(&Vec::from_iter(it.chars().map(|c| if c == '*' { "**".into() } else { c.to_string() })).join("/"));
        prop_assert_eq!(path(&a).overlaps(&path(&b)), both);
        _ = (Glob::expand(&noise), Repo::at(&noise));
    }
}
