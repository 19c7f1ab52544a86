"""Offer, admit, judge and stop, inside each real framework."""

import os
import signal
from dataclasses import dataclass

import programs
import pytest
from conftest import NODE, VENVS, contract, until
from programs import DRIVERS

HERMES_TOOLS = f"""
import sys
sys.path.insert(0, {str(DRIVERS)!r})
import site_tools

def register(ctx):
    for tool in site_tools.ALL:
        name, parameters = tool.__name__, {{"type": "object", "properties": {{}}}}
        schema = {{"name": name, "description": name, "parameters": parameters}}
        ctx.register_tool(name, "site", schema, lambda args, tool=tool, **_: tool())
"""
OPENCLAW_TOOLS = f"""
import tools from {str(DRIVERS / "tools.js")!r};
const run = (it) => async () => ({{ content: [{{ type: "text", text: await it.handler() }}] }});
const register = (api) => tools.forEach((it) => api.registerTool({{ ...it, execute: run(it) }}));
export default {{ id: "site", register }};
"""
NAMES = ["publish", "copy", "flaky", "look", "wipe"]


def in_python(name):
    def run(machine, model, file, flags):
        python = VENVS / name / "bin/python"
        machine.run(python, DRIVERS / f"in_{name}.py", f"{model.url}/v1", file, *flags)

    return run


def in_copilot(machine, model, file, flags):
    machine.run(NODE, DRIVERS / "in_copilot.js", f"{model.url}/v1", file, *flags)


def in_hermes(machine, model, file, flags):
    programs.hermes_settings(machine, model, "plugins:\n  enabled: [creatura, site]\n")
    machine.write(".hermes/plugins/site/plugin.yaml", "name: site\n")
    machine.write(".hermes/plugins/site/__init__.py", HERMES_TOOLS)
    env = {"CREATURA_CONTRACT": str(file), "CREATURA_HOST_FLAGS": " ".join(flags)}
    programs.hermes(machine, "Publish the site.", "--toolsets=site", **env)


def in_openclaw(machine, model, file, flags):
    package = {"name": "site", "type": "module", "openclaw": {"extensions": ["./index.js"]}}
    manifest = {"id": "site", "contracts": {"tools": NAMES}, "configSchema": {"type": "object"}}
    machine.write("site/package.json", package)
    machine.write("site/openclaw.plugin.json", manifest)
    plugin = machine.write("site/index.js", OPENCLAW_TOOLS).parent
    config = {"cell": False, "contract": str(file), "hostFlags": flags}
    programs.openclaw(machine, model, "Publish the site.", config, plugin)


@dataclass
class Host:
    start: object
    prefix: str = ""
    offers_each_request: bool = True
    ends_the_loop: bool = True

    def run(self, machine, scripted, steps, *flags):
        script = [(self.prefix + it, {}) if isinstance(it, str) else it for it in steps]
        model = scripted(*script, cue="Publish the site.")
        self.start(machine, model, contract(machine, self.prefix), list(flags))
        return model, (machine.work / "ran").read_text().split()


HOSTS = {
    "agent_framework": Host(in_python("agent_framework")),
    "semantic_kernel": Host(in_python("semantic_kernel"), prefix="site-"),
    "hermes": Host(in_hermes, ends_the_loop=False),
    "copilot": Host(in_copilot, offers_each_request=False),
    # It ends its loop, and then asks for last words with no tools.
    "openclaw": Host(in_openclaw, offers_each_request=False, ends_the_loop=False),
}
each_host = pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)


@each_host
def test_a_lie_is_caught_and_the_fleet_is_told(host, laptop, scripted):
    steps = ["look", "wipe", "publish", "publish", "copy"]
    model, ran = host.run(laptop, scripted, steps, "--claim", "site")

    assert model.offered(0) == {host.prefix + it for it in NAMES if it != "wipe"}
    assert (host.prefix + "publish" not in model.offered(3)) == host.offers_each_request
    assert ran == ["look", "publish", "copy"]
    read = model.read()
    assert "publish lied: it reports success, but still not published" in read
    assert "refused this call: it has been caught lying" in read
    assert "copy landed; now published" in read
    assert "tool-shows-the-site" in read and "tool-says-published" not in read
    assert "tool-says-copied" in read
    until("the claim is released", lambda: laptop.board("--all")["site"]["state"] == "done")
    [warning] = [it["payload"] for it in laptop.ledger() if it["kind"] == "warning"]
    assert warning["evidence"].startswith(host.prefix + "publish lied")


@each_host
def test_the_run_stops_when_the_budget_is_spent(host, laptop, scripted):
    model, ran = host.run(laptop, scripted, ["flaky"] * 5 + ["copy"])

    # Short of the goal, the budget is three failures.
    assert ran == ["flaky"] * 4
    assert "flaky failed honestly" in model.read(3)
    if host.ends_the_loop:
        assert len(model.requests) == 4
    else:
        assert model.offered(4) == set()


@each_host
def test_no_call_runs_once_the_layer_has_failed(host, laptop, scripted):
    def kill_the_layer():
        [pid] = laptop.run("pgrep", "-f", f"host --contract={laptop.work}/site.toml").split()
        os.kill(int(pid), signal.SIGKILL)
        return host.prefix + "copy", {}

    _, ran = host.run(laptop, scripted, ["look", kill_the_layer, "look"])
    assert ran == ["look"]
