"""The `mcpServers` file that desktop clients and editors share."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.settings import setting

_MAX_BYTES = 10 * 2**20
_TYPES = ("stdio", "http", "streamable-http", "streamable_http", "streamableHttp")
_SHAPES = {"command": str, "args": list, "env": dict, "cwd": str, "url": str, "headers": dict}
_IN_JSON = {str: "a string", list: "a list", dict: "an object"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")


def entries(path: Path) -> dict[str, Json]:
    """By name, the servers that are not disabled."""
    document = _read(path)
    servers = isinstance(document, dict) and document.get("mcpServers", document.get("servers"))
    if not isinstance(servers, dict):
        raise SetupError(f'{path} has no "mcpServers" or "servers" object')
    enabled = {
        name: entry
        for name, entry in servers.items()
        if not (isinstance(entry, dict) and entry.get("disabled"))
    }
    if not enabled:
        raise SetupError(f"{path} has no server that is enabled")
    return enabled


def arguments(entry: Json, folder: Path) -> dict[str, Any]:
    """The arguments of `MCP` for one entry of a file in this folder."""
    if not isinstance(entry, dict):
        raise SetupError("it must be an object")
    if (kind := entry.get("type", "stdio")) not in _TYPES:
        raise SetupError(f'the type {kind!r} is not supported, only "stdio" and "http"')
    known = {key: entry[key] for key in _SHAPES if entry.get(key) is not None}
    for key, value in known.items():
        if not isinstance(value, _SHAPES[key]):
            raise SetupError(f'"{key}" must be {_IN_JSON[_SHAPES[key]]}')
    if ("command" in known) == ("url" in known):
        raise SetupError('it needs either "command" or "url"')
    known = _expanded(known)
    if "url" in known and "://" not in known["url"]:
        raise SetupError('"url" must start with http:// or https://')
    return {
        "server": known["url"] if "url" in known else _command(known),
        "env": known.get("env"),
        "cwd": folder / Path(known["cwd"]).expanduser() if "cwd" in known else None,
        "headers": known.get("headers"),
    }


def _read(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise SetupError(f"{path} is larger than {_MAX_BYTES // 2**20} MB")
        return json.loads(content)  # given bytes, it knows a byte-order mark and UTF-16
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid JSON: {error}") from None


def _command(entry: dict[str, Json]) -> str | list[str]:
    """Some clients allow a whole command line in place of the program."""
    command: str = entry["command"]
    if entry.get("args") or shutil.which(command):
        return [command, *entry.get("args", ())]
    return command


def _expanded(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _expanded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    if isinstance(value, int | float):  # such as a port
        return json.dumps(value)
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    name, default = found.groups()
    if (value := setting(name) or default) is None:
        raise SetupError(f"{found[0]} is not set in the environment or in .env")
    return value
