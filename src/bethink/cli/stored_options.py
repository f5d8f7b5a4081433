"""The flags, folder and model servers that a run keeps, so that later commands need none."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import pydantic

from bethink import SetupError, Store
from bethink.cli import trust
from bethink.cli.flags import AgentOptions, flag_name, given_flags
from bethink.cli.terminal import echo
from bethink.core.messages import Json
from bethink.core.settings import setting
from bethink.journal import location_of, without_password
from bethink.models import HOSTED
from bethink.runtime.result import Result, metadata_of
from bethink.store import COMMAND_LINE

_ADDRESSES = [provider._ADDRESS for provider in HOSTED.values()]
_PATHS = ("tools", "docs", "db")
_COMMANDS = ("mcp", "trust_mcp", "check")
_NETWORK = ("web", "wikipedia")
_MODELS = ("model", "critic", "planner", "reflector")


@dataclass(frozen=True)
class _Stored:
    flags: AgentOptions
    folder: str
    servers: dict[str, str]


def metadata(options: AgentOptions) -> dict[str, Json]:
    """For the runs of an agent that the user is starting, and so trusts, with these options."""
    folder, options = Path.cwd(), replace(options, db=options.db and without_password(options.db))
    trust.add([_folder(folder), *_resources(given_flags(options), folder)])
    servers = {name: _without_secrets(url) for name in _ADDRESSES if (url := setting(name))}
    return {COMMAND_LINE: {"flags": vars(options), "folder": str(folder), "servers": servers}}


def trust_own_servers() -> None:
    """Those set in the environment. One from a folder's `.env` must not get the user's keys."""
    servers = {name: _without_secrets(os.environ.get(name, "")) for name in _ADDRESSES}
    trust.add(f"{name}={url}" for name, url in servers.items() if url)


def reopen(run_id: str, given: AgentOptions, store: str | None) -> tuple[Result, AgentOptions, str]:
    """A run, its flags overridden by those given, and its store. Changes to the run's folder."""
    store, cwd = location_of(store), Path.cwd()
    result = Store(store).result(run_id)
    stored, overrides = _stored(result), given_flags(_with_absolute_paths(given))
    if given.model:
        stored = replace(stored, flags=replace(stored.flags, price=None), servers={})
    inherited = {k: v for k, v in given_flags(stored.flags).items() if k not in overrides}

    folder = Path(stored.folder).absolute() if os.path.isdir(stored.folder) else cwd  # noqa: PTH112
    resources = _resources(inherited, folder)
    if folder != cwd and (resources or trust.has(_folder(folder))):
        resources.append(_folder(folder))  # its `.env` is read, and commands run in it
        _enter(folder)
    # A run that began on the user's own server must not go on at the vendor's, at a price.
    servers = {k: v for k, v in stored.servers.items() if k in _ADDRESSES and v and not setting(k)}
    resources += (f"{name}={url}" for name, url in servers.items())
    trust.require(run_id, resources)
    if resources:
        echo(f"Using, as run {run_id} did: {'; '.join(resources)}", "dim")
    os.environ.update(servers)
    return result, AgentOptions(**inherited | overrides), store


def is_mcp_config(given: str) -> bool:
    """A command or a URL may end in .json too."""
    is_lone_path = "://" not in given and (" " not in given or os.path.isfile(given))  # noqa: PTH113
    return given.lower().endswith(".json") and is_lone_path


def _stored(result: Result) -> _Stored:
    if parent := getattr(result.trace[0], "parent", None):
        raise SetupError(f"run {result.id!r} is part of run {parent!r}: resume that one")
    try:
        return pydantic.TypeAdapter(_Stored).validate_python(metadata_of(result).get(COMMAND_LINE))
    except pydantic.ValidationError:
        raise SetupError(
            f"run {result.id!r} was not begun by `bethink ask`, so its tools are not known here: "
            "resume it from the program or the eval that began it"
        ) from None


def _resources(flags: dict[str, Json], folder: Path) -> list[str]:
    """All that these flags would run, read or contact, but for the user's own model providers."""
    found = []
    for name, values in flags.items():
        for value in values if isinstance(values, list) else [values]:
            words = [flag_name(name)] if value is True else [flag_name(name), str(value)]
            if name == "db" and "://" in value:
                found.append(shlex.join(words))
            elif name in _PATHS:
                found.append(shlex.join([words[0], str(folder / os.path.expanduser(value))]))  # noqa: PTH111
            elif name in _NETWORK:
                found += words
            elif name in _COMMANDS or (name in _MODELS and value.strip().startswith("local:")):
                found.append(f"{shlex.join(words)} in {_folder(folder)}")
    return found


def _folder(folder: Path) -> str:
    return f"the folder {shlex.quote(str(folder))}"


def _enter(folder: Path) -> None:
    """Keys in the `.env` that is left behind still apply, each with the server that it names."""
    for provider in HOSTED.values():
        secrets = (*provider._KEY, f"{provider._PROVIDER.upper()}_CUSTOM_HEADERS")
        if any(map(setting, provider._KEY)) and not any(map(os.environ.get, secrets)):
            names = (provider._ADDRESS, *provider._KEY)
            os.environ.update({name: value for name in names if (value := setting(name))})
    try:
        os.chdir(folder)
    except OSError as error:
        raise SetupError(f"cannot enter {folder}: {error.strerror}") from None


def _with_absolute_paths(options: AgentOptions) -> AgentOptions:
    def absolute(path: str) -> str:
        return str(Path(path).expanduser().absolute())

    return replace(
        options,
        docs=options.docs and absolute(options.docs),
        db=absolute(options.db) if options.db and "://" not in options.db else options.db,
        tools=options.tools and [absolute(file) for file in options.tools],
        mcp=options.mcp and [absolute(one) if is_mcp_config(one) else one for one in options.mcp],
    )


def _without_secrets(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return ""
