"""Real agent tools as cells, after nothing but `install-hooks`."""

import json
import re
from urllib.request import Request, urlopen

import programs
import pytest
from conftest import CREATURA, until
from model import LAST_WORDS

PROMPT = "private-prompt: fix the gate"
TRUST = "--dangerously-bypass-hook-trust"
CLAIM = f"{CREATURA} cell claim issue-42"


def patch(name):
    return "apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+private-text\n*** End Patch\n"


def write(machine, name):
    return "Write", {"file_path": str(machine.work / name), "content": "private-text"}


def holders(board):
    return {(it["holder"]["name"], it["holder"]["session"]) for it in board.values()}


def assert_left_no_trace(machine):
    until("all is handed off", lambda: not machine.board())
    assert not re.search(f"private-|{LAST_WORDS}", json.dumps(machine.ledger()))


def test_codex_is_kept_off_the_file_and_the_task_of_claude_code(laptop, desk, scripted):
    laptop.ask("cell install-hooks --tool claude-code")
    desk.ask("cell install-hooks --tool codex")
    seen = {}

    def look_at_both():
        seen["board"] = desk.board()
        url, secret = desk.ask("page --print")["link"].split("#secret=")
        login = {"Authorization": f"Bearer {secret}"}
        with urlopen(Request(url + "fleet.json", headers=login)) as page:
            seen["page"] = json.load(page)["claims"]

    second = scripted(
        patch("gate.rs"),
        ("exec_command", {"cmd": CLAIM}),
        ("mcp__creatura.claim", {"key": "issue-43"}),
        ("mcp__creatura.claim", {"key": "issue-44"}),
        ("exec_command", {"cmd": f"{CREATURA} cell progress issue-44 begun"}),
        patch("fence.rs"),
        look_at_both,
    )

    def meanwhile():
        until("the desk has heard", lambda: len(desk.board()) == 4)
        seen["first"] = desk.board()
        programs.codex(desk, second, PROMPT, TRUST)

    first = scripted(
        write(laptop, "gate.rs"),
        ("Bash", {"command": CLAIM}),
        ("mcp__creatura__claim", {"key": "issue-43"}),
        meanwhile,
    )
    programs.claude_code(laptop, first, PROMPT)

    [(name, _)] = holders(seen["first"])
    assert name == "claude-code" and (laptop.work / "gate.rs").exists()
    assert "you share a work ledger" in first.read(0)
    assert "gate.rs" in second.read(0) and "issue-42" in second.read(0)
    assert "another agent has reserved the file" in second.read(1)
    assert not (desk.work / "gate.rs").exists() and (desk.work / "fence.rs").exists()
    assert "issue-42 is held by claude-code on laptop" in second.read(2)
    assert "issue-43 is held by claude-code on laptop" in second.read(3)
    assert len(holders(seen["board"])) == 2 and seen["board"]["issue-44"]["step"] == "begun"
    assert seen["board"]["file:fence.rs"]["holder"]["name"] == "codex"
    sessions = [it for it in seen["page"] if it["stake"] == "session"]
    assert [(it["repo"], it["goal"]) for it in sessions] == [
        ("example.org/acme/shop", "on branch main")
    ] * 2
    assert_left_no_trace(laptop)
    # Codex has told of its turn twice: by a hook, and by `notify`.
    steps = [it["name"] for it in laptop.ledger() if it["payload"].get("text") == "finished a turn"]
    assert sorted(steps) == ["claude-code", "codex"]


def test_claude_code_is_one_holder_across_a_subagent_and_a_resume(laptop, scripted):
    laptop.ask("cell install-hooks --on-conflict refuse")
    laptop.ask("cell offer issue-7 --goal paint-the-gate")
    laptop.ask("cell claim other --path theirs.rs")
    task = {"description": "edit", "prompt": "Edit it.", "run_in_background": False}
    model = scripted(
        ("mcp__creatura__take", {"key": "issue-7"}),
        ("Agent", task),
        write(laptop, "sub.rs"),
        ("Bash", {"command": CLAIM}),
        None,
        write(laptop, "theirs.rs"),
        write(laptop, "theirs.rs"),
    )
    shown = programs.claude_code(laptop, model, "Do issue-7.")
    assert "On offer" in shown and "paint-the-gate" in model.read(0)
    assert not (laptop.work / "theirs.rs").exists()

    again = scripted(("Bash", {"command": CLAIM}))
    programs.claude_code(laptop, again, "Go on.", "--continue")
    assert "Yours now" in again.read(0) and "No longer yours" not in again.read(0)
    assert laptop.ask("cell offers")["offers"][0]["failures"] == 0
    claims = [it for it in laptop.ledger() if it["kind"] == "claim" and it["name"] != "shell"]
    assert len({(it["name"], it["payload"]["session"]) for it in claims}) == 1
    keys = [it["payload"]["key"] for it in claims]
    assert "file:sub.rs" in keys and [keys.count(it) for it in ("issue-7", "issue-42")] == [2, 2]


@pytest.mark.parametrize("network", ["true", "false"])
def test_codex_in_code_mode_and_in_its_sandbox(laptop, scripted, network):
    laptop.ask("cell install-hooks --tool codex")
    laptop.ask("cell claim other --path theirs.rs")
    seen = {}

    def code(name, argument):
        return "exec", f"text(await tools.{name}({json.dumps(argument)}))"

    model = scripted(
        code(*patch("theirs.rs")),
        code(*patch("mine.rs")),
        code("mcp__creatura__claim", {"key": "by-mcp"}),
        code("exec_command", {"cmd": CLAIM}),
        lambda: seen.update(laptop.board()),
    )
    walls = f"sandbox_workspace_write={{network_access={network},exclude_slash_tmp=true}}"
    programs.codex(
        laptop, model, PROMPT, TRUST, "-c", walls, name="gpt-6.3-astra", sandbox="workspace-write"
    )
    assert "another agent has reserved the file" in model.read(1)
    assert not (laptop.work / "theirs.rs").exists()
    del seen["other"]
    assert len(holders(seen)) == 1 and {"file:mine.rs", "by-mcp"} < seen.keys()
    assert "issue-42" in seen if network == "true" else "use its MCP tools" in model.read(4)


def test_codex_shows_by_notify_alone_until_its_hooks_are_trusted(laptop, scripted):
    laptop.ask("cell install-hooks --tool codex")
    model = scripted()
    programs.codex(laptop, model, PROMPT)
    assert "you share a work ledger" not in model.read()
    [row] = until("its turn shows", lambda: list(laptop.board("--all").values()))
    assert (row["holder"]["name"], row["step"]) == ("codex", "finished a turn")


def play_beside_a_rival(machine, scripted, write, shell, more, start):
    """A session that meets a reserved file and a claimed task, and makes claims of its own."""
    machine.ask("cell claim issue-42 --path theirs.rs")
    seen = {}
    steps = [
        write("theirs.rs"),
        shell(CLAIM),
        write("mine.rs"),
        shell(f"{CREATURA} cell claim mine; touch by-shell.rs"),
    ]

    def look():
        # OpenClaw does not wait for the hook that follows a call.
        until("the shell's edit is found", lambda: "file:by-shell.rs" in machine.board())
        seen.update(machine.board())

    model = scripted(*steps, *more, look, cue=PROMPT)
    start(model)

    assert "theirs.rs" in model.read(0)
    assert "another agent has reserved the file" in model.read(1)
    assert not (machine.work / "theirs.rs").exists() and (machine.work / "mine.rs").exists()
    assert "issue-42 is held by shell on laptop" in model.read(2)
    del seen["issue-42"]
    assert len(holders(seen)) == 1 and {"file:mine.rs", "file:by-shell.rs", "mine"} < seen.keys()
    machine.ask("cell release issue-42")
    assert_left_no_trace(machine)
    assert any(it["payload"].get("text") == "finished a turn" for it in machine.ledger())
    return seen


def test_hermes(laptop, scripted):
    def start(model):
        programs.hermes_settings(laptop, model)
        laptop.ask("cell install-hooks --tool hermes")
        programs.hermes(laptop, PROMPT)

    seen = play_beside_a_rival(
        laptop,
        scripted,
        lambda name: ("write_file", {"path": name, "content": "private-text"}),
        lambda line: ("terminal", {"command": line}),
        [("mcp__creatura__claim", {"key": "by-mcp"})],
        start,
    )
    assert seen["by-mcp"]["holder"]["name"] == "hermes"


def test_openclaw(laptop, scripted):
    seen = play_beside_a_rival(
        laptop,
        scripted,
        lambda name: ("write", {"path": name, "content": "private-text"}),
        lambda line: ("exec", {"command": line}),
        [],
        lambda model: programs.openclaw(laptop, model, PROMPT, {}),
    )
    assert seen["mine"]["holder"]["name"] == "openclaw"
