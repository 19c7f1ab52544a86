import site_tools
from mcp.server import MCPServer

server = MCPServer("site")
for tool in site_tools.ALL:
    server.tool()(tool)
server.resource("site://about", name="about")(lambda: "a shop")
server.run()
