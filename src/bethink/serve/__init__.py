"""An agent behind HTTP: OpenAI's chat API, a JSON API, an MCP server and a chat page."""

from importlib.util import find_spec

from bethink.core.settings import missing_extra

if not all(map(find_spec, ("mcp", "starlette", "uvicorn"))):
    raise missing_extra("serve", "serving an agent")

from bethink.serve.access import User
from bethink.serve.app import App

__all__ = ["App", "User"]
