"""Terminals in a tmux server of the test's own, for what a tool does only at one."""

import contextlib
import json
import os
import signal
from pathlib import Path

from conftest import until
from model import Model


class Director(Model):
    """A model for several agents at once. Each request follows the script of the last cue in it."""

    def __init__(self):
        super().__init__([])
        self.scripts, self.heard = {}, {}

    def next_call(self, request):
        turns = request.get("messages") or request["input"]
        text = json.dumps([it for it in turns if it.get("role") == "user"])
        cues = [it for it in self.scripts if it in text]
        wants_title = "format" in request.get("text", {})
        if not request.get("tools") or not cues or wants_title:
            return None
        cue = max(cues, key=text.rfind)
        self.requests.append(request)
        self.heard.setdefault(cue, []).append(json.dumps(turns, ensure_ascii=False))
        step = self.scripts[cue].pop(0) if self.scripts[cue] else None
        return step() if callable(step) else step


class Terminals:
    def __init__(self, machine, model):
        self.machine, self.model = machine, model

    def tmux(self, *words, **env):
        socket = self.machine.home / "tmux"
        return self.machine.run("tmux", "-S", socket, *words, TERM="xterm", LANG="C.UTF-8", **env)

    def open(self, name, *command, **env):
        self.tmux("new", "-d", "-s", name, "-x", "150", "-y", "50", *command, **env)

    def shows(self, name, text):
        return text in self.tmux("capture-pane", "-p", "-t", name)

    def wait(self, name, text):
        until(f"{name} shows {text}", lambda: self.shows(name, text))

    def press(self, name, keys, done):
        """A tool drops keys that come as a screen opens, and takes an Enter that comes too soon
        for part of a paste. So keys are pressed until they have their effect."""
        press = "send-keys", "-t", name, *keys
        until(f"{name} takes {keys}", lambda: done() or self.tmux(*press), every=0.5)

    def choose(self, name, number, label):
        self.wait(name, label)
        chosen = f"› {number}. {label}"
        self.press(name, [number], lambda: self.shows(name, chosen) or not self.shows(name, label))
        self.press(name, ["Enter"], lambda: not self.shows(name, label))

    def enter(self, name, text, done):
        self.press(name, ["C-u", text], lambda: self.shows(name, text))
        self.press(name, ["Enter"], done)

    def turn(self, name, cue, *steps):
        """Gives what the model has read by its last request."""
        self.model.scripts[cue] = list(steps)
        turns = len(self.turns())
        self.enter(name, cue, lambda: cue in self.model.heard)
        until(f"{cue} is over", lambda: len(self.model.heard[cue]) > len(steps))
        until("its turn is recorded", lambda: len(self.turns()) > turns)
        return self.model.heard[cue][-1]

    def turns(self):
        return [it for it in self.machine.ledger() if it["kind"] == "progress"]

    def close(self):
        """Codex's daemon outlives its terminals. It runs from a copy in this home."""
        self.tmux("kill-server")
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "exe").readlink().is_relative_to(self.machine.home):
                    os.kill(int(process.name), signal.SIGKILL)
