import asyncio
import sys

import site_tools
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from creatura_hosts import Layer
from creatura_hosts.agent_framework import middleware

url, contract, *flags = sys.argv[1:]
with Layer(contract, flags) as layer:
    client = OpenAIChatCompletionClient(model="scripted", base_url=url, api_key="none")
    agent = Agent(client=client, tools=site_tools.ALL, middleware=middleware(layer))
    asyncio.run(agent.run("Publish the site."))
