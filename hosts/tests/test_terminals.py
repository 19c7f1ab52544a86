"""Codex's shared daemon, and Claude Code's commands, at real terminals."""

import json
import threading

import pytest
from conftest import CREATURA, MODULES, until
from terminal import Director, Terminals

CODEX = MODULES / ".bin/codex"


@pytest.fixture
def terminals(laptop):
    model = Director()
    terminals = Terminals(laptop, model)
    yield terminals
    # Shown only if the test has failed.
    for name in terminals.tmux("ls", "-F", "#S").split():
        print(terminals.tmux("capture-pane", "-p", "-t", name).strip())
    print({cue: heard[-1][-1500:] for cue, heard in model.heard.items()})
    terminals.close()
    model.shutdown()
    model.server_close()


def session(machine, key):
    return machine.board()[key]["holder"]["session"]


def test_two_terminals_of_one_codex_daemon_are_two_holders(laptop, terminals):
    settings = f"""\
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
approval_policy = "never"
check_for_update_on_startup = false
notice.model_migrations."gpt-5.5" = "gpt-6-sol"
model_providers.scripted = {{name = "scripted", base_url = "{terminals.model.url}/v1"}}
projects."{laptop.work}".trust_level = "trusted"
"""
    laptop.write(".codex/config.toml", settings)
    laptop.ask("cell install-hooks --tool codex")
    terminals.open("a", CODEX)
    terminals.choose("a", "2", "Trust all and continue")
    terminals.wait("a", "YOLO")
    terminals.open("b", CODEX)
    terminals.wait("b", "YOLO")

    def claim(key):
        return "mcp__creatura.claim", {"key": key}

    def shell(line):
        return "exec_command", {"cmd": line}

    def patch(name):
        return "apply_patch", f"*** Begin Patch\n  *** Add File: {name}\n+text\n*** End Patch\n"

    read = terminals.turn("a", "cue-first", claim("k"), patch("gate.rs"), None)
    assert "still hold these tasks" in read and (laptop.work / "gate.rs").exists()
    steps = claim("k"), patch("gate.rs"), shell("echo mine > gate.rs"), claim("theirs"), None
    read = terminals.turn("b", "cue-second", *steps)
    assert "k is held by codex" in read and "has reserved the file" in read
    assert "changed while your commands ran" in read
    first, second = session(laptop, "k"), session(laptop, "theirs")
    assert first != second and (laptop.home / ".codex/packages/app-server-daemon").exists()

    terminals.enter("a", "/clear", lambda: not terminals.shows("a", "cue-first"))
    terminals.turn("a", "cue-cleared", claim("new"), shell(f"{CREATURA} cell claim newer"), None)
    cleared = session(laptop, "new")
    assert cleared not in (first, second) and session(laptop, "newer") == cleared

    # This ends the old thread now, as half an hour would.
    laptop.run(CODEX, "archive", first)
    until("its work is handed off", lambda: "k" not in laptop.board())
    assert [session(laptop, it) for it in ("theirs", "new")] == [second, cleared]

    edited, tried = threading.Event(), threading.Event()
    terminals.model.scripts["cue-sub"] = [
        claim("part"),
        patch("sub.rs"),
        lambda: edited.set() or tried.wait(60) and None,
    ]
    steps = (
        ("multi_agent_v1.spawn_agent", {"message": "cue-sub"}),
        lambda: edited.wait(60) and patch("sub.rs"),
        tried.set,
    )
    assert "this session's subagent" in terminals.turn("b", "cue-parent", *steps)
    assert session(laptop, "part") == second


def test_claude_code_keeps_its_work_across_a_branch_and_a_clear(laptop, terminals):
    allowed = {"allow": ["Bash", "Write", "Agent", "mcp__creatura"]}
    laptop.write(".claude/settings.json", {"permissions": allowed})
    known = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["none"]},
        "projects": {str(laptop.work): {"hasTrustDialogAccepted": True}},
    }
    laptop.write(".claude.json", json.dumps(known))
    laptop.ask("cell install-hooks --on-conflict refuse")
    laptop.ask("cell claim other --path theirs.rs")
    terminals.open(
        "a",
        MODULES / ".bin/claude",
        "--permission-mode=default",
        ANTHROPIC_BASE_URL=terminals.model.url,
        ANTHROPIC_API_KEY="none",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    )
    terminals.wait("a", "shortcuts")

    def write(name):
        return "Write", {"file_path": str(laptop.work / name), "content": name}

    failing = "Bash", {"command": "echo mine > theirs.rs; exit 1"}
    steps = ("mcp__creatura__claim", {"key": "k"}), write("gate.rs"), failing, None
    read = terminals.turn("a", "cue-first", *steps)
    assert "changed while your commands ran" in read and "still hold these tasks" in read
    first = session(laptop, "k")

    terminals.enter("a", "/branch", lambda: terminals.shows("a", "Branched"))
    (laptop.work / "gate.rs").unlink()
    assert "has reserved the file" not in terminals.turn("a", "cue-branch", write("gate.rs"), None)
    terminals.enter("a", "/clear", lambda: not terminals.shows("a", "cue-branch"))
    assert session(laptop, "k") == first
    terminals.turn("a", "cue-cleared", ("mcp__creatura__release", {"key": "k", "done": True}))
    assert laptop.board("--all")["k"]["state"] == "done"
