import asyncio
import sys

import site_tools
from creatura_hosts import Layer
from creatura_hosts.semantic_kernel import ride
from openai import AsyncOpenAI
from semantic_kernel import Kernel
from semantic_kernel.connectors.ai import open_ai
from semantic_kernel.contents import ChatHistory
from semantic_kernel.functions import kernel_function

url, contract, *flags = sys.argv[1:]
with Layer(contract, flags) as layer:
    kernel, history = Kernel(), ChatHistory()
    kernel.add_functions("site", [kernel_function(it) for it in site_tools.ALL])
    client = AsyncOpenAI(base_url=url, api_key="none")
    service = open_ai.OpenAIChatCompletion(ai_model_id="scripted", async_client=client)
    settings = open_ai.OpenAIChatPromptExecutionSettings()
    settings.function_choice_behavior = ride(kernel, layer)
    history.add_user_message("Publish the site.")
    asyncio.run(service.get_chat_message_contents(history, settings, kernel=kernel))
