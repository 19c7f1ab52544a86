"""Real agent tools at the backlog."""

import programs
from conftest import until
from test_cells import TRUST, patch

STEPS = ["schema", "parser", "docs"]


def test_claude_code_splits_a_job_and_codex_does_it_in_order(laptop, desk, scripted):
    laptop.ask("cell install-hooks --tool claude-code")
    desk.ask("cell install-hooks --tool codex")
    # Filed last first, so that only their links give the order.
    tasks = [
        {"key": key, "title": f"Write the {key}", "body": f"body-of-{key}", "after": STEPS[:at]}
        for at, key in reversed(list(enumerate(STEPS)))
    ]
    planner = scripted(("mcp__creatura__task_add", {"tasks": tasks}))
    programs.claude_code(laptop, planner, "Split the job.")
    assert "waits for schema" in planner.read(1)
    until("the desk has heard", lambda: len(desk.ask("task list")["tasks"]) == 3)

    def held():
        [task] = desk.ask("task list --state held")["tasks"]
        return task["key"]

    def edit():
        laptop.ask(f"task comment {held()} remark-on-{held()}")
        until("the desk has heard", lambda: desk.ask(f"task show {held()}")["comments"])
        return patch(f"{held()}.rs")

    def release():
        return "mcp__creatura.release", {"key": held(), "done": True}

    take = ("mcp__creatura.take", {})
    worker = scripted(*[take, edit, release] * 3, take)
    programs.codex(desk, worker, "Drain the backlog.", TRUST)

    assert "Write the schema" in worker.read(0) and "Write the parser" not in worker.read(0)
    for at, key in enumerate(STEPS):
        assert f"body-of-{key}" not in worker.read(3 * at)
        assert f"body-of-{key}" in worker.read(3 * at + 1)
        assert f"remark-on-{key}" in worker.read(3 * at + 3)
        assert (desk.work / f"{key}.rs").exists()
    assert "nothing to take" in worker.read()
    laptop.ask("task wait docs --timeout 60s")
    releases = [it for it in laptop.ledger() if it["kind"] == "release"]
    assert [(it["name"], it["payload"]["key"], it["payload"]["branch"]) for it in releases] == [
        ("codex", key, "main") for key in STEPS
    ]
