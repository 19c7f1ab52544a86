"""Machines, checkouts and contracts in temporary folders. Start these tests with `./run`."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from model import Model

HERE = Path(__file__).parent
CREATURA = Path(os.environ["CREATURA"])
VENVS = Path(os.environ["VENVS"])
MODULES = HERE / "node_modules"
NODE = Path(shutil.which("node"))
SECONDS_MAX = 240

assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []


def until(what, done, every=0.05):
    deadline = time.monotonic() + 60
    while not (found := done()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(every)
    return found


class Machine:
    """A user's home, with a checkout. Programs get no variable but those given here."""

    def __init__(self, folder):
        self.home, self.work = folder, folder / "shop"
        self.work.mkdir(parents=True)
        path = f"{CREATURA.parent}:{NODE.parent}:/usr/bin:/bin"
        self.env = {"HOME": str(folder), "PATH": path}
        self.run("git", "init", "-q", "-b", "main")
        self.run("git", "remote", "add", "origin", "git@example.org:acme/shop.git")

    def run(self, *command, input="", **env):
        ran = subprocess.run(
            command,
            cwd=self.work,
            env=self.env | env,
            input=input,
            capture_output=True,
            text=True,
            timeout=SECONDS_MAX,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def ask(self, line):
        return json.loads(self.run(CREATURA, "--json", *line.split()))

    def board(self, flags=""):
        return {it["key"]: it for it in self.ask(f"cell board {flags}")["claims"]}

    def ledger(self):
        lines = self.run(CREATURA, "--json", "cell", "ledger").splitlines()
        return [json.loads(it) for it in lines]

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text))
        return path


@pytest.fixture
def laptop(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("laptop"))
    machine.ask("up --detach --name laptop")
    yield machine
    machine.ask("down")


@pytest.fixture
def desk(tmp_path_factory, laptop):
    machine = Machine(tmp_path_factory.mktemp("desk"))
    machine.ask(f"cell join {laptop.ask('cell invite --local')['ticket']} --name desk")
    machine.ask("up --detach")
    until("they are connected", lambda: machine.ask("status")["peers"])
    yield machine
    machine.ask("down")


@pytest.fixture
def scripted():
    models = []
    yield lambda *script, cue="": models.append(Model(script, cue)) or models[-1]
    for model in models:
        # Shown only if the test has failed.
        if model.requests:
            print(model.offered(0), model.read()[-2500:])
        model.shutdown()
        model.server_close()


def contract(machine, prefix=""):
    """`publish` lies, `copy` works, `flaky` fails, `look` is unjudged and `wipe` is not listed."""
    tools = "".join(
        f'[tools.{prefix}{it}]\ngrants = ["published"]\nsettle = "1ms"\n'
        for it in ("publish", "copy", "flaky")
    )
    head = f'goal = ["published"]\nunjudged = ["{prefix}look"]\n'
    return machine.write("shop/site.toml", f'{head}[facts.published]\nfile = "live"\n{tools}')
