"""A Hermes plugin. Enable `creatura`, and name a contract in `CREATURA_CONTRACT`.

`CREATURA_HOST_FLAGS` holds any flags for `creatura host`. Hermes has no way to end its loop, so
once the layer stops, nothing is offered and every call is refused.
"""

import json
import os
import shlex
import threading
from collections.abc import Callable
from typing import Any, Protocol

from .layer import Admission, Layer, LayerError


class PluginContext(Protocol):
    """What this needs of Hermes."""

    def register_hook(self, name: str, callback: Callable[..., object], /) -> None: ...

    def register_middleware(self, kind: str, callback: Callable[..., object], /) -> None: ...


def register(ctx: PluginContext) -> None:
    """Hermes runs a tool unjudged if a plugin raises, so this never does."""
    contract = os.environ.get("CREATURA_CONTRACT")
    if not contract:
        return
    layer, failure = None, ""
    try:
        layer = Layer(contract, shlex.split(os.environ.get("CREATURA_HOST_FLAGS", "")))
    except (LayerError, ValueError) as error:
        failure = f"Creatura refused this call: {error}."

    def offer(request: dict[str, Any], **_: object) -> dict[str, Any]:
        tools = request.get("tools") or []
        offered = layer.offer(map(_name, tools)) if layer else []
        request = {**request, "tools": [it for it in tools if _name(it) in offered]}
        if not request["tools"]:
            for field in ("tools", "tool_choice", "parallel_tool_calls"):
                request.pop(field, None)
        return {"request": request}

    def execute(tool_name: str, next_call: Callable[[], object], **_: object) -> object:
        admission = layer.admit(tool_name) if layer else Admission(failure)
        if not layer or admission.refusal is not None:
            return json.dumps({"error": admission.refusal}, ensure_ascii=False)
        if admission.call is None:
            return next_call()
        try:
            said = str(next_call())
        except Exception as error:
            return layer.judge(admission.call, False, f"{type(error).__name__}: {error}")
        return layer.judge(admission.call, not _is_failure(said), said)

    def begin(platform: str = "", **_: object) -> None:
        # A subagent's turn, and Hermes's own review of one, are part of the agent's.
        if layer and platform != "subagent" and threading.current_thread().name != "bg-review":
            layer.begin_round()

    ctx.register_middleware("llm_request", offer)
    ctx.register_middleware("tool_execution", execute)
    ctx.register_hook("pre_llm_call", begin)


def _name(tool: dict[str, Any]) -> str:
    return str(tool.get("function", tool).get("name"))


def _is_failure(said: str) -> bool:
    try:
        result = json.loads(said)
    except (ValueError, RecursionError):
        return False
    return isinstance(result, dict) and bool(result.get("error") or result.get("exit_code"))
