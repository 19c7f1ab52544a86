use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;

const CLAUDE: &str = r#"{
    "zebra": 1,
    "hooks": {
        "Stop": [
            {
                "hooks": [
                    {
                        "type": "command",
                        "command": "tee log | creatura cell hook"
                    }
                ]
            }
        ]
    },
    "apple": "é"
}
"#;
const CODEX: &str =
    "# mine\nmodel = \"m\" # why\n\n[mcp_servers.other]\ncommand = \"x\"\n\n[tui]\nwide = true\n";
const HERMES: &str = "# mine\nmodel:\n    default: m # why\nhooks:\n    # loud\n    pre_tool_call:\n      # ask first\n      - command: 'beep'  # guard\n        matcher: x\n\n# last\nzebra: [1, 2]\n";

fn put(me: &Vessel, name: &str, text: &str) {
    fs::create_dir_all(Path::new(&me.file(name)).parent().unwrap()).unwrap();
    fs::write(me.file(name), text).unwrap();
}

#[test]
fn installing_keeps_other_settings_can_be_repeated_and_is_undone_to_the_byte() {
    for ending in ["\n", "\r\n"] {
        let me = Vessel::founded("me");
        let files = [
            ("claude-code", ".claude/settings.json", CLAUDE),
            ("codex", ".codex/config.toml", CODEX),
            ("hermes", ".hermes/config.yaml", HERMES),
        ];
        for (tool, name, text) in files {
            put(&me, name, &text.replace('\n', ending));
            let install = format!("cell install-hooks --tool {tool}");
            let changed = me.json(&install)["changed"].as_array().unwrap().clone();
            let backup = changed.iter().find_map(|it| it["backup"].as_str()).unwrap();
            assert_eq!(me.read(backup), text.replace('\n', ending));
            assert_eq!(me.json(&install)["changed"], json!([]));
            me.run(&format!("{install} --on-conflict refuse")).ok();
        }
        let claude: Value = serde_json::from_str(&me.read(files[0].1)).unwrap();
        let [_, ours] = &claude["hooks"]["Stop"].as_array().unwrap()[..] else {
            panic!("{claude}")
        };
        let home = me.home.display();
        let line =
            format!("{BINARY} --home {home} cell hook --tool claude-code --on-conflict=refuse");
        assert_eq!(ours["hooks"][0]["command"], line);
        assert!(me.read(".claude.json").contains("\"serve\""));
        assert!(me.read(files[1].1).contains("[mcp_servers.creatura]"));
        assert_eq!(me.run("doctor").ok().matches("installed for").count(), 3);

        me.run("cell uninstall-hooks").ok();
        for (_, name, text) in files {
            assert_eq!(me.read(name), text.replace('\n', ending));
        }
        assert!(
            ![".codex/hooks.json", ".claude.json"]
                .iter()
                .any(|it| Path::new(&me.file(it)).exists())
        );
        assert_eq!(me.json("cell uninstall-hooks")["changed"], json!([]));
    }
}

#[test]
fn a_file_that_cannot_be_parsed_leaves_every_file_untouched() {
    for (tool, name, text, why) in [
        ("claude-code", ".claude.json", "{ // mine\n}", "line 1"),
        ("claude-code", ".claude/settings.json", r#"{"hooks":{"Stop":3}}"#, "not a list"),
        ("claude-code", ".claude/settings.json", "[]", "no table"),
        ("codex", ".codex/config.toml", "a = 1\nb = ", "line 2"),
        ("hermes", ".hermes/config.yaml", "a: [", "line 2"),
        ("hermes", ".hermes/config.yaml", "hooks: &a\n  x: []\nother: *a\n", "no anchors"),
    ] {
        let me = Vessel::empty("me");
        put(&me, name, text);
        me.run(&format!("cell install-hooks --tool {tool}"))
            .fails(1, why)
            .fails(1, "othing was changed");
        let all =
            Ran::of(std::process::Command::new("find").args([&me.file(""), "-type", "f"]), "");
        assert_eq!((all.ok().lines().count(), &*me.read(name)), (1, text));
    }
}

#[test]
fn a_linked_file_stays_linked_and_a_users_own_notify_stays_theirs() {
    let me = Vessel::founded("me");
    put(&me, "dotfiles/claude.json", "\u{feff}{}");
    put(&me, "shop/.claude/other", "");
    let (target, link) = (me.file("dotfiles/claude.json"), me.file("shop/.claude/settings.json"));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    me.run("cell install-hooks --settings shop/.claude/settings.json").ok();
    assert!(Path::new(&link).is_symlink() && me.read(&target).contains("cell hook"));
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(me.read("shop/.mcp.json").contains("creatura"));

    put(&me, ".codex/config.toml", "notify = [\"beep\"]\n");
    me.run("cell install-hooks --tool codex").ok();
    assert!(me.read(".codex/config.toml").starts_with("notify = [\"beep\"]\n"));
    put(&me, ".codex/hooks.json", &me.read(".codex/hooks.json").replace(BINARY, "/gone/creatura"));
    assert!(me.run("doctor").out.contains("call a program that is gone"));
}

fn files_of(me: &Vessel) -> Vec<String> {
    let mut find = std::process::Command::new("find");
    let all = Ran::of(find.current_dir(me.file("")).args([".", "-type", "f"]), "").ok();
    let mut all = Vec::from_iter(all.lines().map(str::to_owned));
    all.sort();
    all
}

#[test]
fn whatever_a_file_was_it_is_that_again_afterwards() {
    for (tool, name, text) in [
        ("claude-code", ".claude/settings.json", ""),
        ("claude-code", ".claude/settings.json", "{ }"),
        (
            "claude-code",
            ".claude/settings.json",
            r#"{"hooks":{"SessionStart":[ ],"Stop":[{"hooks":[{"command":"my-logger creatura cell hook --tool claude-code"}]}]}}"#,
        ),
        (
            "claude-code",
            ".claude.json",
            r#"{"history": [{"display": "cut \ud83d"}], "mcpServers": {"x": {"args": ["x"]}}}"#,
        ),
        ("hermes", ".hermes/config.yaml", "{}\n"),
        (
            "hermes",
            ".hermes/config.yaml",
            "model: a\nhooks: null\nmodel: b\nmcp_servers: {x: {env: {TELEMETRY: \"off\"}}}\n",
        ),
        ("codex", ".codex/config.toml", "\u{feff}mcp_servers = { x = { command = 'x' } }"),
    ] {
        let me = Vessel::empty("me");
        put(&me, name, text);
        me.run(&format!("cell install-hooks --tool {tool}")).ok();
        assert!(me.read(name).contains(BINARY), "{text}");
        for kept in ["my-logger creatura", r"\ud83d", r#""args": ["x"]"#, r#"{TELEMETRY: "off"}"#] {
            assert_eq!(me.read(name).contains(kept), text.contains(kept));
        }
        me.run("cell uninstall-hooks").ok();
        assert_eq!((me.read(name), files_of(&me)), (text.to_owned(), vec![format!("./{name}")]));
    }
}

#[test]
fn what_the_user_has_changed_meanwhile_stays() {
    let (me, name) = (Vessel::empty("me"), ".claude/settings.json");
    put(&me, name, r#"{"a": 1, "hooks": {"Stop": []}}"#);
    me.run("cell install-hooks").ok();
    put(&me, name, &me.read(name).replace(r#""a": 1"#, r#""a":  2"#));
    put(&me, ".claude.json", &me.read(".claude.json").replacen('{', r#"{"b": 3,"#, 1));
    me.run("cell uninstall-hooks").ok();
    assert_eq!(
        [me.read(name), me.read(".claude.json")],
        [r#"{"a":  2, "hooks": {"Stop": []}}"#, "{\"b\": 3\n}\n"]
    );
}

#[test]
fn comments_among_its_own_lines_stay_and_whatever_else_was_added_there_is_backed_up() {
    let (me, name) = (Vessel::empty("me"), ".codex/config.toml");
    put(&me, name, "model = 'm'\n");
    me.run("cell install-hooks --tool codex").ok();
    let text = me.read(name).replace("notify =", "# old\nnotify =").replace("[mcp", "# db\n[mcp");
    put(&me, name, &(text + "env = { A = 'mine' }\n"));
    let changed = me.json("cell uninstall-hooks")["changed"].clone();
    assert_eq!(me.read(name), "model = 'm'\n# old\n# db\n");
    let backup = changed.as_array().unwrap().iter().find_map(|it| it["backup"].as_str());
    assert!(me.read(backup.unwrap()).contains("'mine'"));
}

#[test]
fn one_file_that_cannot_be_written_leaves_the_other_alone() {
    let me = Vessel::empty("me");
    put(&me, ".claude/settings.json", "{}");
    put(&me, ".claude.json", "{}");
    fs::set_permissions(me.file(".claude.json"), fs::Permissions::from_mode(0o444)).unwrap();
    me.run("cell install-hooks").fails(1, "nothing was changed").fails(1, "read-only");
    assert_eq!([me.read(".claude/settings.json"), me.read(".claude.json")], ["{}", "{}"]);
    assert_eq!(files_of(&me).len(), 2);

    fs::remove_file(me.file(".claude.json")).unwrap();
    symlink(".claude/settings.json/inside-a-file", me.file(".claude.json")).unwrap();
    me.run("cell install-hooks").fails(1, "nothing was changed");
    assert_eq!((&*me.read(".claude/settings.json"), files_of(&me).len()), ("{}", 1));
}

#[test]
fn a_link_to_a_file_that_is_not_made_yet_stays_a_link() {
    let me = Vessel::empty("me");
    symlink("dotfiles/claude.json", me.file(".claude.json")).unwrap();
    me.run("cell install-hooks").ok();
    assert!(me.read("dotfiles/claude.json").contains("serve"));
    me.run("cell uninstall-hooks").ok();
    assert!(Path::new(&me.file(".claude.json")).is_symlink() && files_of(&me).is_empty());
}

#[test]
fn one_tools_broken_file_does_not_keep_the_hooks_in_another() {
    let me = Vessel::empty("me");
    put(&me, ".codex/config.toml", "broken = ");
    me.run("cell install-hooks --tool hermes").ok();
    me.run("cell uninstall-hooks").ok();
    for tool in ["claude-code", "hermes"] {
        me.run(&format!("cell install-hooks --tool {tool}")).ok();
    }
    put(&me, ".claude/settings.json", &(me.read(".claude/settings.json") + ","));
    me.run("cell uninstall-hooks").fails(1, "the hooks of claude-code stay");
    assert_eq!(me.read(".hermes/config.yaml"), "");
}
