"""Loading the user's code: a file of tools, or an object in a file or module."""

import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.tool import Tool, Toolset
from bethink.tools.browser import Browser
from bethink.tools.database.toolset import Database
from bethink.tools.define import flattened
from bethink.tools.documents.search import Documents
from bethink.tools.environment import Environment
from bethink.tools.files import Files
from bethink.tools.mcp import MCP
from bethink.tools.sandbox import Sandbox
from bethink.tools.skills import Skills
from bethink.tools.web import Web
from bethink.tools.wikipedia import Wikipedia

_TOOL_TYPES = (
    *(Tool, Toolset, Browser, Database, Documents, Environment),
    *(Files, Sandbox, Skills, Web, Wikipedia),
)


def load_tools(path: Path) -> list[Any]:
    found = [one for one in vars(_load(path)).values() if _gives_tools(one)]
    if not found:
        raise SetupError(f"{path} has no tool: put @bethink.tool above each function to offer")
    return list({id(one): one for one in flattened(found)}.values())  # one may have two names


def load_object(given: str, default_name: str) -> Any:
    """`given` is "FILE.py:NAME" or "package.module:NAME"."""
    found = re.fullmatch(r"(.+):(\w+)", given)
    place, name = found.groups() if found else (given, default_name)
    module = _load(Path(place)) if place.endswith(".py") else _import(place)
    if not hasattr(module, name):
        raise SetupError(f"{place} has nothing named {name!r}: write {place}:NAME")
    return getattr(module, name)


def load_grader(given: str) -> Any:
    """A built-in grader's name is returned as it is."""
    return load_object(given, "grade") if re.search(r":|\.py$", given) else given


def _import(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise SetupError(f"cannot import {name}: {type(error).__name__}: {error}") from error


def _load(path: Path) -> ModuleType:
    """A file that several flags name is run once."""
    file = path.expanduser().absolute()
    known = sys.modules.get(f"bethink_tools_{file.stem}")
    if known and known.__file__ == str(file):
        return known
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
    return module


def _gives_tools(value: object) -> bool:
    if isinstance(value, list):  # as from MCP.from_file
        return bool(value) and all(isinstance(one, MCP) for one in value)
    return isinstance(value, _TOOL_TYPES) and not isinstance(value, type)
