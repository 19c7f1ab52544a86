"""For Semantic Kernel: `settings.function_choice_behavior = ride(kernel, layer)`.

A contract names its tools `plugin-function`.
"""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

from semantic_kernel import Kernel
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings
from semantic_kernel.connectors.ai.function_choice_type import FunctionChoiceType
from semantic_kernel.filters import AutoFunctionInvocationContext, FilterTypes
from semantic_kernel.functions import FunctionResult

from .layer import Layer

_Next = Callable[[AutoFunctionInvocationContext], Awaitable[None]]
# The kernel turns a function's exception into a result that begins so.
_FAILURE = "An error occurred while invoking the function"


def ride(kernel: Kernel, layer: Layer, *, requests_max: int = 40) -> FunctionChoiceBehavior:
    """Adds the layer's filter to `kernel`. Each completion under the result is a round."""
    describe: Callable[..., None] | None = None
    running = 0

    def offer(settings: Any) -> None:
        config = behavior.get_config(kernel)
        functions = config.available_functions or []
        offered = layer.offer(it.fully_qualified_name for it in functions)
        config.available_functions = [it for it in functions if it.fully_qualified_name in offered]
        # A connector leaves the old list where it is given an empty one.
        for name in ("tools", "tool_choice"):
            if hasattr(settings, name):
                setattr(settings, name, None)
        if describe:
            describe(config, settings, behavior.type_)

    class Behavior(FunctionChoiceBehavior):
        def configure(
            self,
            kernel: Kernel,
            update_settings_callback: Callable[..., None],
            settings: PromptExecutionSettings,
        ) -> None:
            nonlocal describe
            describe = update_settings_callback
            layer.begin_round()
            offer(settings)

    async def answer(context: AutoFunctionInvocationContext, next: _Next) -> str | None:
        admission = await to_thread(layer.admit, context.function.fully_qualified_name)
        if admission.refusal is not None:
            return admission.refusal
        await next(context)
        if admission.call is None:
            return None
        said = str(context.function_result)
        return await to_thread(layer.judge, admission.call, not said.startswith(_FAILURE), said)

    async def judge(context: AutoFunctionInvocationContext, next: _Next) -> None:
        nonlocal running
        running += 1
        try:
            text = await answer(context, next)
        finally:
            running -= 1
        if text is not None:
            context.function_result = FunctionResult(function=context.function.metadata, value=text)
        if layer.stop is not None:
            context.terminate = True
        elif running == 0:
            await to_thread(offer, context.execution_settings)

    behavior = Behavior(type_=FunctionChoiceType.AUTO, maximum_auto_invoke_attempts=requests_max)
    kernel.add_filter(FilterTypes.AUTO_FUNCTION_INVOCATION, judge)
    return behavior
