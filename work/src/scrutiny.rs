//! The changes that could make the checks lie, or run code on other workers. A person must see those.

use std::cell::LazyCell;
use std::sync::LazyLock;

use anyhow::Result;

use crate::git::Git;
use crate::patterns::Patterns;
use crate::recipe::{FILE, Recipe};
use crate::scripts::{self, is_run, is_sourced, may_be_sourced};

/// What is protected where `creatura.toml` does not say.
static TESTS: LazyLock<Patterns> = LazyLock::new(|| {
    known(
        "{test,tests,__tests__,spec,e2e} {test,tests}.* test_* *_{test,tests,spec}.* *.{test,spec}.* \
        testdata __{snapshots,mocks,fixtures}__ *.{snap,golden} {test,check}{,-,_}{util,utils,helper,helpers,lib,support}{,.*} setuptests.*",
    )
});
/// Any change to these counts, also a new file.
static SETTINGS: LazyLock<[(Patterns, Risk, &str); 4]> = LazyLock::new(|| {
    let agents = ".claude .codex .agents .cursor .gemini .mcp.json";
    let ci = "/.github/{workflows,actions} .gitlab-ci.yml /.gitlab /.circleci /.buildkite /.{gitea,forgejo} /.ci .woodpecker* \
        .travis.yml .drone.yml jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml";
    let others = "{agents,claude}.md {agents,claude}.*.md .gitattributes .gitmodules .envrc .husky .githooks .pre-commit-config.yaml \
        lefthook.yml .vscode/tasks.json .devcontainer codeowners";
    let runners = "conftest.py {,.}pytest.{ini,toml} tox.ini setup.{cfg,py} pyproject.toml noxfile.py {site,user}customize.py *.{pth,pyc} \
        *.{dist,egg}-info /{pytest,_pytest,unittest}{,.py} {,.}venv {,.}{ruff,uv}.toml {,.}mypy.ini \
        package.json .npmrc .yarnrc* .yarn .pnpmfile.* pnpm-workspace.yaml bunfig.toml node_modules .mocharc* karma.conf.* \
        {jest,vitest,vite,playwright,cypress,babel,eslint,ava,node}.config.* {jest,vitest}.{setup,workspace}.* .babelrc* .eslintrc* \
        cargo.toml build.rs .cargo rust-toolchain* nextest.toml {,.}clippy.toml go.{mod,work} .golangci.* \
        {,gnu}makefile *.mk {,.}justfile taskfile.* cmakelists.txt .rspec rakefile phpunit.xml* pom.xml {build,settings}.gradle*";
    [
        (known(agents), Risk::Agents, "sets up agent tools"),
        (known(ci), Risk::Ci, "sets up CI"),
        (known(others), Risk::Checks, "steers tools on other machines"),
        (known(&format!("{FILE} {runners}")), Risk::Checks, "sets up the checks"),
    ]
});
const EXECUTABLE_MODE: &str = ":100755";
/// Of a symbolic link, and of a submodule.
const LINK_MODES: [&str; 2] = ["120000", "160000"];
/// Files that a reason names.
const NAMED_MAX: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Risk {
    Checks,
    /// CI would run it from any branch, with its secrets.
    Ci,
    /// An agent that is started in that tree would obey it.
    Agents,
}

#[derive(Clone, Debug)]
pub(crate) struct Concern {
    path: String,
    pub(crate) risk: Risk,
    why: &'static str,
}

fn known(list: &str) -> Patterns {
    Patterns::new(&Vec::from_iter(list.split_whitespace())).expect("these are patterns")
}

/// What a person must see of the change from `base` to `commit`.
pub(crate) fn scrutinise(
    git: &Git,
    recipe: &Recipe,
    base: &str,
    commit: &str,
) -> Result<Vec<Concern>> {
    let (mut concerns, scripts) = (Vec::new(), LazyCell::new(|| scripts::of(git, recipe, base)));
    let protected = recipe.protect.as_ref().unwrap_or(&TESTS);
    for [change, path] in
        git.list(&["diff-tree", "-r", "-z", "--no-renames", base, commit])?.as_chunks().0
    {
        let [old_mode, mode, old, new, status] = Vec::from_iter(change.split(' '))[..] else {
            continue;
        };
        let read = |blob: &str| {
            if blob.bytes().all(|it| it == b'0') {
                Ok(String::new())
            } else {
                git.ask(&["cat-file", "-p", blob])
            }
        };
        let (risk, why) = match SETTINGS.iter().find(|(paths, ..)| paths.has(path)) {
            Some((_, risk, why)) => (*risk, *why),
            None if LINK_MODES.contains(&mode) => (Risk::Checks, "is a link or a submodule"),
            None if status != "A" && protected.has(path) => (Risk::Checks, "is protected"),
            None if status != "A" && is_run(&scripts.named, path, old_mode == EXECUTABLE_MODE) => {
                (Risk::Checks, "is run by a check")
            }
            None if status != "A" && scripts.helpers.contains(path) => {
                (Risk::Checks, "lies beside a check's script")
            }
            None if may_be_sourced(path) && is_sourced(&scripts.named, path) => {
                (Risk::Checks, "is run by a check")
            }
            None if path.ends_with("_test.go") && read(new)?.contains("func TestMain(") => {
                (Risk::Checks, "sets up the checks")
            }
            None if status != "A"
                && path.ends_with(".rs")
                && !protected.is_empty()
                && changes_a_test(&read(old)?, &read(new)?) =>
            {
                (Risk::Checks, "has a test that is changed")
            }
            None => continue,
        };
        concerns.push(Concern { path: path.clone(), risk, why });
    }
    Ok(concerns)
}

/// `it changes tests/a.py, which is protected`.
pub(crate) fn reason(concerns: &[Concern]) -> String {
    let named = concerns.iter().take(NAMED_MAX).map(|it| format!("{}, which {}", it.path, it.why));
    let more = (concerns.len() > NAMED_MAX)
        .then(|| format!("{} more such files", concerns.len() - NAMED_MAX));
    format!("it changes {}", Vec::from_iter(named.chain(more)).join(", and "))
}

/// Rust keeps tests beside the code, where no path can protect them.
fn changes_a_test(old: &str, new: &str) -> bool {
    let count = |text: &str, mark: &str| text.matches(mark).count();
    let lines = Vec::from_iter(old.split_inclusive('\n'));
    let is_gone = |start: usize| {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let is_last =
            |line: &&str| indent(line) <= indent(lines[start]) && line.trim_end().ends_with('}');
        let length = lines[start..].iter().position(is_last).unwrap_or(0);
        let test = lines[start..=start + length].concat();
        let [before, now] =
            [old, new].map(|text| text.find(test.trim()).map(|at| surroundings(&text[..at])));
        before != now
    };
    let is_test =
        |at: &usize| ["#[test]", "::test]", "::test("].iter().any(|it| lines[*at].contains(it));
    count(new, "#[cfg(test)]") < count(old, "#[cfg(test)]")
        || old.contains("test]")
            && ["#[ignore", "#![cfg(", "cfg(any())", "cfg(false)"]
                .iter()
                .any(|it| count(new, it) > count(old, it))
        || (0..lines.len()).filter(is_test).any(is_gone)
}

/// Of the text before a test: the attributes at its end, and whether it leaves a comment open.
fn surroundings(text: &str) -> (Vec<&str>, bool) {
    let lines =
        text.lines().rev().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
    let is_open = lines
        .clone()
        .take_while(|it| !it.contains("*/"))
        .any(|it| it.starts_with("/*") || it.ends_with("/*"));
    (lines.take_while(|it| it.ends_with(']')).collect(), is_open)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_settings_are_known_at_any_depth_and_in_any_case() {
        for path in [
            "tests/a.py",
            "web/src/a.test.ts",
            "pkg/a_test.go",
            "test_a.py",
            "src/tests.rs",
            "Test.sh",
            "internal/testutil/diff.go",
            "src/test-utils.ts",
            "check_helpers.py",
            "src/__mocks__/db.js",
            "src/a.snap",
        ] {
            assert!(TESTS.has(path), "{path}");
        }
        let is_setting = |path: &str| SETTINGS.iter().any(|(paths, ..)| paths.has(path));
        for path in [
            "a/b/Conftest.py",
            ".npmrc",
            "creatura.toml",
            ".claude/settings.json",
            ".github/workflows/a.yml",
            "pytest.py",
            "pytest/__main__.py",
            "Makefile",
        ] {
            assert!(is_setting(path), "{path}");
        }
        for path in [
            "src/contest.py",
            "latest.md",
            "src/attest_a.rs",
            "docs/pytest.py",
            ".github/logo.png",
            "[id].ts",
            "src/helpers.py",
        ] {
            assert!(!TESTS.has(path) && !is_setting(path), "{path}");
        }
    }

    #[test]
    fn a_rust_test_may_be_added_and_not_changed() {
        let old = "fn f() {\n    1\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {\n        if x {\n        }\n        assert!(f() == 2);\n    }\n}\n";
        let with = |from, to| changes_a_test(old, &old.replace(from, to));
        assert!(
            !with("    1", "    2")
                && !with("    #[test]", "    #[test]\n    fn b() {}\n\n    #[test]")
        );
        assert!(
            with("== 2", "== 1")
                && with("#[test]", "#[ignore]\n    #[test]")
                && with("cfg(test)", "cfg(any())")
        );
        for before in ["#[should_panic]\n", "#[cfg(windows)]\n\n", "/*\n", "/* "] {
            assert!(
                changes_a_test(old, &old.replace("#[test]", &format!("{before}#[test]"))),
                "{before}"
            );
        }
        assert!(changes_a_test(old, ""));
    }
}
