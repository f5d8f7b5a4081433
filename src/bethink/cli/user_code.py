"""The user's own code, as a flag names it: a file of tools."""

import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.tool import Tool
from bethink.tools.browser import Browser
from bethink.tools.define import flattened
from bethink.tools.documents.search import Documents
from bethink.tools.files import Files
from bethink.tools.mcp import MCP
from bethink.tools.sandbox import Sandbox
from bethink.tools.web import Web
from bethink.tools.wikipedia import Wikipedia

_KINDS = (Tool, Browser, Documents, Files, MCP, Sandbox, Web, Wikipedia)


def tools_in(path: Path) -> list[Any]:
    file = path.expanduser().absolute()
    spec = importlib.util.spec_from_file_location(f"bethink_tools_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise SetupError(f"there is no Python file {path}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise SetupError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    found = [one for one in vars(module).values() if _gives_tools(one)]
    if not found:
        raise SetupError(f"{path} has no tool: put @bethink.tool above each function to offer")
    return list({id(one): one for one in flattened(found)}.values())  # one may have two names


def _gives_tools(value: object) -> bool:
    if isinstance(value, list):  # as from MCP.from_file
        return bool(value) and all(isinstance(one, MCP) for one in value)
    return isinstance(value, _KINDS)
