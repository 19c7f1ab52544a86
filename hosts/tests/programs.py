"""Each third-party program, set up to ask only a scripted model."""

import json

from conftest import HERE, MODULES, NODE, VENVS

DRIVERS = HERE / "drivers"


def claude_code(machine, model, prompt, *flags):
    return machine.run(
        MODULES / ".bin/claude",
        *["-p", prompt, "--output-format=stream-json", "--verbose", *flags],
        "--allowedTools=Write,Bash,Agent,mcp__creatura",
        ANTHROPIC_BASE_URL=model.url,
        ANTHROPIC_API_KEY="none",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    )


def codex(machine, model, prompt, *flags, name="gpt-5.5", sandbox="danger-full-access"):
    provider = f'{{name="scripted",base_url="{model.url}/v1",wire_api="responses"}}'
    return machine.run(
        MODULES / ".bin/codex",
        *["exec", f"--sandbox={sandbox}", f"--model={name}"],
        *["-c", 'model_provider="scripted"', "-c", f"model_providers.scripted={provider}"],
        *flags,
        prompt,
    )


def hermes_settings(machine, model, more=""):
    settings = f"""\
model:
  provider: custom
  default: scripted
  base_url: {model.url}/v1
  api_key: none
  context_length: 128000
"""
    machine.write(".hermes/config.yaml", settings + more)


def hermes(machine, prompt, *flags, **env):
    program = VENVS / "hermes/bin/hermes"
    return machine.run(program, "chat", "--accept-hooks", "--yolo", *flags, "-q", prompt, **env)


def openclaw(machine, model, prompt, config, *plugins):
    provider = {"baseUrl": f"{model.url}/v1", "apiKey": "none", "api": "openai-completions"}
    creatura = {"enabled": True, "hooks": {"allowConversationAccess": True}, "config": config}
    defaults = {"model": "scripted/m", "workspace": str(machine.work), "skipBootstrap": True}
    settings = {
        "models": {"providers": {"scripted": {**provider, "models": [{"id": "m", "name": "m"}]}}},
        "agents": {"defaults": defaults},
        "plugins": {
            "allow": ["creatura", *(it.name for it in plugins)],
            "load": {"paths": [str(it) for it in (HERE.parent / "javascript", *plugins)]},
            "entries": {"creatura": creatura},
        },
    }
    if "contract" in config:
        settings["tools"] = {"toolSearch": False}
    machine.write(".openclaw/openclaw.json", json.dumps(settings))
    program = MODULES / "openclaw/openclaw.mjs"
    return machine.run(NODE, program, "agent", "--local", "--session-id=s1", "-m", prompt)
