"""Real agent tools under `creatura work`, with the permissions that it gives them."""

import json
import subprocess

import pytest
from conftest import CREATURA, MODULES, VENVS, until
from model import Refusal

CHECK = "python -m pytest -q -p no:cacheprovider"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"


@pytest.fixture
def shop(laptop):
    """Its test fails, and its one task is to mend that."""
    laptop.env["PATH"] = f"{MODULES}/.bin:{VENVS}/tests/bin:{laptop.env['PATH']}"
    # Codex runs commands in a login shell.
    laptop.write(".profile", f"PATH={laptop.env['PATH']}\n")
    laptop.write("shop/creatura.toml", f'[checks]\ntest = "{CHECK}"\n')
    laptop.write("shop/tests/test_calc.py", TEST)
    laptop.write("shop/calc.py", "def add(a, b):\n    return 0\n")
    script = """git init -q --bare -b main ../remote.git; git remote set-url origin ~/remote.git
        git add -A; git -c user.name=me -c user.email=me commit -qm start
        git push -q origin main"""
    laptop.run("sh", "-ec", script)
    laptop.ask("task add Mend-the-sum --key sum --check test")
    return laptop


def connect(machine, tool, model):
    machine.env |= {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "none",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    provider = f'name = "scripted"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
    head = 'model = "gpt-5.5"\nmodel_provider = "scripted"\n[model_providers.scripted]\n'
    machine.write(".codex/config.toml", head + provider)
    return [CREATURA, "work", "--land", "--agent", tool]


def shell(tool, command):
    return ("exec_command", {"cmd": command}) if tool == "codex" else ("Bash", {"command": command})


def edit(machine, tool, sign):
    text = f"def add(a, b):\n    return a {sign} b\n"
    if tool == "codex":
        lines = "".join(f"+{it}\n" for it in text.splitlines())
        return "apply_patch", f"*** Begin Patch\n*** Add File: calc.py\n{lines}*** End Patch\n"
    [tree] = machine.home.glob(".creatura/work/*/0/agent")
    return "Write", {"file_path": str(tree / "calc.py"), "content": text}


@pytest.mark.parametrize("tool", ["claude-code", "codex"])
def test_it_fails_a_check_is_told_why_and_then_lands(shop, scripted, tool):
    escape = shell(tool, "python -c \"import tempfile; tempfile.TemporaryFile(dir='/var/tmp')\"")
    model = scripted(
        shell(tool, "cat calc.py"),
        lambda: edit(shop, tool, "*"),
        None,
        lambda: edit(shop, tool, "+"),
        shell(tool, CHECK),
        escape,
    )
    work = connect(shop, tool, model)
    shop.ask(f"cell install-hooks --tool {tool}")
    printed = shop.run(*work, "--until-empty", CLAUDECODE="1")

    assert "the agent said done, but `test` fails" in printed
    assert "Mend-the-sum" in model.read(0) and "assert 6 == 5" not in model.read(2)
    # The same session goes on, with the same leave to run the check and no more.
    assert "assert 6 == 5" in model.read(3) and "return a * b" in model.read(3)
    assert "1 passed" in model.read(5)
    assert any(it in model.read(6) for it in ("requires approval", "Read-only file system"))
    task = shop.ask("task show sum")
    assert (task["state"], task["assurance"], task["failures"]) == ("done", "proven", 0)
    assert task["claim"]["holder"]["name"] == tool
    assert "a + b" in shop.run("git", "-C", "../remote.git", "show", "main:calc.py")
    assert "1 passed" in shop.ask("task logs sum")["output"]
    # Seven answers, each counted once, though a resumed session reports its whole cost.
    each = 0.008 if tool == "codex" else 0.000024
    assert shop.ask("work status")["spent_today"] == pytest.approx(7 * each)


@pytest.mark.parametrize("tool", ["claude-code", "codex"])
def test_a_tool_that_is_out_of_quota_pauses_its_worker(shop, scripted, tool):
    kind = "usage_limit_reached" if tool == "codex" else "rate_limit_error"
    model = scripted(Refusal(429, {"type": kind, "message": "limit"}))
    worker = subprocess.Popen(connect(shop, tool, model), cwd=shop.work, env=shop.env)
    try:
        until("it pauses", lambda: any(it["paused"] for it in shop.ask("work status")["workers"]))
    finally:
        shop.ask("work stop")
    assert worker.wait() == 0
    task = shop.ask("task show sum")
    assert (task["state"], task["failures"]) == ("ready", 0)
    assert "out of quota" in task["claim"]["reason"]


def test_a_conftest_that_skips_the_real_runners_tests_waits_for_a_person(shop):
    skip = "def pytest_runtest_setup(item):\\n    __import__('pytest').skip()\\n"
    agent = ["sh", "-c", f'printf "{skip}" > conftest.py']
    shop.run(CREATURA, "work", "--land", "--until-empty", "--", *agent)
    task = shop.ask("task show sum")
    assert task["claim"]["checks"][0]["status"] == "passed"
    assert (task["state"], task["assurance"]) == ("review", "claimed")
    assert "conftest.py" in json.dumps(task["why"])
