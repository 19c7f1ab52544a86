"""For Microsoft Agent Framework: `Agent(client=…, tools=…, middleware=middleware(layer))`."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Mapping

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    ChatContext,
    ChatMiddleware,
    FunctionInvocationContext,
    FunctionMiddleware,
    MiddlewareTermination,
)

from .layer import Layer

_Next = Callable[[], Awaitable[None]]


def middleware(layer: Layer) -> list[AgentMiddleware | ChatMiddleware | FunctionMiddleware]:
    """Each run of the agent is a round."""

    class Round(AgentMiddleware):
        async def process(self, context: AgentContext, call_next: _Next) -> None:
            await to_thread(layer.begin_round)
            await call_next()

    class Offer(ChatMiddleware):
        async def process(self, context: ChatContext, call_next: _Next) -> None:
            options = dict(context.options or {})
            tools = options.get("tools") or []
            offered = await to_thread(layer.offer, [_name(tool) for tool in tools])
            context.options = {**options, "tools": [it for it in tools if _name(it) in offered]}
            await call_next()

    class Judge(FunctionMiddleware):
        async def process(self, context: FunctionInvocationContext, call_next: _Next) -> None:
            admission = await to_thread(layer.admit, context.function.name)
            if admission.refusal is not None:
                context.result = admission.refusal
            elif admission.call is None:
                await call_next()
            else:
                try:
                    await call_next()
                    ok, output = True, _text(context.result)
                except MiddlewareTermination:
                    raise
                except Exception as error:
                    ok, output = False, f"{type(error).__name__}: {error}"
                context.result = await to_thread(layer.judge, admission.call, ok, output)
            if layer.stop is not None:
                raise MiddlewareTermination(layer.stop, result=context.result)

    return [Round(), Offer(), Judge()]


def _text(result: object) -> str:
    if isinstance(result, list):
        return "\n".join(map(_text, result))
    return "" if result is None else str(getattr(result, "text", None) or result)


def _name(tool: object) -> str:
    if isinstance(tool, Mapping):
        return str(tool.get("function", tool).get("name") or tool.get("type"))
    return str(getattr(tool, "name", ""))
