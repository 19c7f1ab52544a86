"""The official Python SDK as the client, before and after MCP gave up sessions."""

import json

import pytest
from conftest import CREATURA, VENVS, contract
from programs import DRIVERS

each_sdk = pytest.mark.parametrize(
    ("venv", "revision"), [("tests", "2026-07-28"), ("semantic_kernel", "2025-11-25")]
)


def talk(machine, venv, calls, *command):
    client = [VENVS / venv / "bin/python", DRIVERS / "mcp_client.py", json.dumps(calls)]
    return json.loads(machine.run(*client, CREATURA, "mcp", *command))


@each_sdk
def test_a_client_claims_for_as_long_as_it_lives(laptop, venv, revision):
    laptop.ask("cell claim theirs")
    laptop.ask("cell offer offered --goal paint")
    calls = [
        ("claim", {"key": "theirs"}),
        ("claim", {"key": "mine", "goal": "fix it", "paths": ["src"]}),
        ("progress", {"key": "mine", "text": "half"}),
        ("warn", {"subject": "ci", "evidence": "red"}),
        ("board", {}),
        ("offers", {}),
        ("take", {}),
        ("release", {"key": "offered", "done": True}),
        ("claim", {"key": "third"}),
        ("handoff", {"key": "third", "reason": "too hard"}),
        ("task_add", {"tasks": [{"title": "sweep", "key": "new"}]}),
        ("task_update", {"key": "new", "priority": 0}),
        ("task_list", {"state": "ready"}),
        ("task_show", {"key": "new"}),
    ]
    heard = talk(laptop, venv, calls, "serve")

    assert heard["revision"] == revision
    assert {it["name"] for it in heard["tools"]} == {name for name, _ in calls}
    assert [it["isError"] for it in heard["results"]] == [True] + [False] * 13
    said = [it["structuredContent"] for it in heard["results"]]
    assert "held by shell on laptop" in said[0]["error"] and said[1]["confirmed"]
    assert (said[4]["yours"][0]["step"], said[4]["others"][0]["task"]) == ("half", "theirs")
    assert said[5] == {"offers": [{"key": "offered", "goal": "paint"}]}
    assert said[12]["tasks"] == [{"key": "new", "title": "sweep", "state": "ready", "priority": 0}]
    board = laptop.board("--all")
    assert (board["offered"]["state"], board["third"]["reason"]) == ("done", "too hard")
    assert board["mine"]["reason"] == "its MCP client has gone"


@each_sdk
def test_a_client_is_told_of_a_lie(laptop, venv, revision):
    names = ["look", "publish", "publish", "wipe", "copy", "site://about"]
    server = [VENVS / "tests/bin/python", DRIVERS / "mcp_server.py"]
    proxy = ["proxy", "--contract", contract(laptop), "--", *server]
    heard = talk(laptop, venv, [(it, {}) for it in names], *proxy)

    assert heard["revision"] == revision
    assert {it["name"] for it in heard["tools"]} == {"publish", "copy", "flaky", "look"}
    *results, resource = heard["results"]
    assert [(it["isError"], it["content"][0]["text"]) for it in results] == [
        (False, "tool-shows-the-site"),
        (True, "publish lied: it reports success, but still not published."),
        (True, "Creatura refused this call: it is set aside for two ticks, as after a lie."),
        (True, "Creatura refused this call: it is not in the contract."),
        (False, "copy landed; now published. The goal holds."),
    ]
    assert results[-1]["content"][1]["text"] == "tool-says-copied"
    assert "tool-says-published" not in json.dumps(heard)
    assert resource["contents"][0]["text"] == "a shop"
    assert (laptop.work / "ran").read_text().split() == ["look", "publish", "copy"]
