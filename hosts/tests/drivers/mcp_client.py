"""Makes the calls given as JSON, through either major version of the official SDK."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack

import mcp

calls, (program, *args) = json.loads(sys.argv[1]), sys.argv[2:]
server = mcp.StdioServerParameters(command=program, args=args, env=dict(os.environ))


def plain(it):
    return it.model_dump(by_alias=True, mode="json")


async def main():
    async with AsyncExitStack() as stack:
        if hasattr(mcp, "Client"):
            client = await stack.enter_async_context(mcp.Client(server))
            revision = client.protocol_version
        else:
            streams = await stack.enter_async_context(mcp.stdio_client(server))
            client = await stack.enter_async_context(mcp.ClientSession(*streams))
            revision = (await client.initialize()).protocolVersion
        tools, results = plain(await client.list_tools())["tools"], []
        for name, arguments in calls:
            is_resource = "://" in name
            work = client.read_resource(name) if is_resource else client.call_tool(name, arguments)
            results.append(plain(await work))
        print(json.dumps({"revision": revision, "tools": tools, "results": results}))


asyncio.run(main())
