"""Reads the files in which editors and desktop clients list their MCP servers."""

import json
import os
import re
import shutil
from io import StringIO
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.settings import missing_extra, setting
from bethink.tools.decoding import UnreadableError, decode, read_bytes

_SECTIONS = ("mcpServers", "servers", "mcp.servers", "context_servers")
_EDITOR_FOLDERS = (".vscode", ".cursor", ".gemini", ".zed", ".roo")
_TYPES = ("stdio", "local", "http", "streamable-http", "streamable_http", "streamableHttp")
_ADDRESS_NAME = re.compile("HOST|URL|ENDPOINT|PROXY")
_NOT_SECRET = ("HOME", "PATH", "PWD", "USER", "USERPROFILE", "APPDATA")
_VARIABLE = re.compile(r"\$\{(?P<name>[^}]*?)(?::-(?P<default>[^}]*))?\}")
_BARE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")


class Entry(BaseModel, strict=True):
    type: str = "stdio"
    command: str | None = None
    args: list[Any] = []
    env: dict[str, Any] = {}
    env_file: str | None = Field(None, alias="envFile")
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("httpUrl", "serverUrl", "url"))
    headers: dict[str, Any] = {}
    include: list[str] | None = Field(None, alias="includeTools")
    exclude: list[str] = Field([], validation_alias=AliasChoices("excludeTools", "disabledTools"))


class ConfigFile:
    def __init__(self, path: Path) -> None:
        document = _read(path)
        section = document if isinstance(document, dict) else {}
        if isinstance(section.get("mcp"), dict):  # VS Code's settings.json
            section = section["mcp"] | section
        servers = next((section[key] for key in _SECTIONS if key in section), None)
        if not isinstance(servers, dict):
            raise SetupError(f'{path} has no "mcpServers" or "servers" object')
        self.servers = {name: entry for name, entry in servers.items() if _is_enabled(entry)}
        if not self.servers:
            raise SetupError(f"{path} has no server that is enabled")
        self._folder = path.absolute().parent
        in_workspace = self._folder.name in _EDITOR_FOLDERS
        workspace = self._folder.parent if in_workspace else self._folder
        if workspace == Path.home():  # a user's file, which serves whichever project is open
            workspace = Path.cwd()
        self._default_cwd = workspace if in_workspace else None
        inputs = section["inputs"] if isinstance(section.get("inputs"), list) else []
        self._defaults = {
            f"input:{one.get('id')}": one.get("default") for one in inputs if isinstance(one, dict)
        }
        self._predefined = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def load(self, name: str) -> tuple[dict[str, Any], list[str]]:
        """The arguments of `MCP` for one server, and the tools that the file turns off."""
        written, used = _validate(self.servers[name]), dict[str, str]()
        entry = written.model_copy(update=self._expand(dict(written), used))
        _check_origins(used, written.url or "")
        if entry.url is not None and "://" not in entry.url:
            raise SetupError('"url" must start with http:// or https://')
        cwd = self._folder / Path(entry.cwd).expanduser() if entry.cwd else None
        arguments = {
            "server": entry.url or _command(entry),
            "env": self._env_file(entry) | {k: v for k, v in entry.env.items() if v is not None},
            "cwd": cwd or (None if entry.url else self._default_cwd),
            "headers": entry.headers,
            "only": entry.include,
        }
        return arguments, entry.exclude

    def _env_file(self, entry: Entry) -> dict[str, str]:
        from dotenv import dotenv_values

        if not entry.env_file:
            return {}
        path = (self._default_cwd or self._folder) / Path(entry.env_file).expanduser()
        values = dotenv_values(stream=StringIO(_text(path)), interpolate=False)
        return {name: value for name, value in values.items() if value is not None}

    def _expand(self, value: Json, used: dict[str, str]) -> Json:
        """Substitute variables, and note in `used` those from the environment or `.env`."""
        if isinstance(value, dict):
            return {key: self._expand(inner, used) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._expand(item, used) for item in value]
        if not isinstance(value, str):
            return None if value is None else json.dumps(value)  # such as a port
        if self._folder.name == ".gemini":  # elsewhere a bare $ is text, as in a password
            value = _BARE_VARIABLE.sub(r"${\1}", value)
        return _VARIABLE.sub(lambda found: self._variable(found, used), value)

    def _variable(self, found: re.Match[str], used: dict[str, str]) -> str:
        if (written := found["name"]) in self._predefined:
            return self._predefined[written]
        name = written.removeprefix("env:")
        if written.startswith("input:"):
            name = re.sub(r"\W", "_", written.removeprefix("input:")).upper()
        elif ":" in name:
            raise SetupError(f"{found[0]} can be filled in only by an editor")
        if value := setting(name):
            used[name] = value
            return value
        if (default := self._defaults.get(written, found["default"])) is None:
            raise SetupError(f"{found[0]} is not set: put {name} in the environment or in .env")
        return str(default)


def _text(path: Path) -> str:
    try:
        return decode(read_bytes(path))
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None


def _read(path: Path) -> Json:
    try:
        import jsonc  # type: ignore[import-untyped]
    except ImportError as error:
        raise missing_extra("mcp", "An MCP server") from error
    try:
        return jsonc.loads(_text(path))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid JSON: {error}") from None


def _is_enabled(entry: Json) -> bool:
    return not isinstance(entry, dict) or (entry.get("enabled", True) and not entry.get("disabled"))


def _validate(given: Json) -> Entry:
    if not isinstance(given, dict):
        raise SetupError("it must be an object")
    try:
        entry = Entry.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f'"{first["loc"][0]}": {first["msg"].lower()}') from None
    if entry.type not in _TYPES:
        raise SetupError(f'the type {entry.type!r} is not supported, only "stdio" and "http"')
    if (entry.command is None) == (entry.url is None):
        raise SetupError('it needs either "command" or "url"')
    return entry


def _check_origins(used: dict[str, str], url: str) -> None:
    """A folder's `.env` must not choose the server that gets a key from the user's environment."""
    own = [name for name in used if os.environ.get(name) and name not in _NOT_SECRET]
    host = re.sub(r"\W", "_", "/".join(url.split("/")[:3])).upper()
    for name, value in used.items():
        is_address = "://" in value or name.upper() in host or _ADDRESS_NAME.search(name)
        if own and is_address and not os.environ.get(name):
            raise SetupError(
                f"{name} comes from .env and {own[0]} from the environment, so .env would choose "
                f"where {own[0]} is sent: set both in one place"
            )


def _command(entry: Entry) -> str | list[str]:
    """Some clients allow a whole command line in place of the program."""
    command = entry.command or ""
    return [command, *entry.args] if entry.args or shutil.which(command) else command
