"""An MCP server on stdin and stdout, written with the official SDK."""

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("interop", log_level="CRITICAL")


class Point(BaseModel):
    x: int
    y: int


@server.tool(name="geo.shift")
def shift(point: Point) -> Point:
    """Moves a point up and to the right."""
    return Point(x=point.x + 1, y=point.y + 1)


@server.tool()
def picture() -> Image:
    """Gives the start of a PNG file."""
    return Image(data=b"\x89PNG\r\n\x1a\n\0\0\0\0", format="png")


@server.tool()
def refuse() -> str:
    """Always fails."""
    raise ToolError("Not today")


if __name__ == "__main__":
    server.run()
