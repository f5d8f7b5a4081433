"""Settings from the environment or `.env`, and the folders that bethink keeps things in.

A `.env` may have come with a cloned folder, so it is trusted less than the environment: it cannot
read the environment's variables, or have them sent to a server that it names.
"""

import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from bethink.core.errors import SetupError

_VARIABLE = re.compile(r"\$\{([^}:]*)(?::-([^}]*))?\}")
_PUBLIC = ("HOME", "USER", "USERPROFILE", "PWD")  # what `.env` may read from the environment


def setting(name: str) -> str | None:
    """From the environment, else from `.env` in the current folder."""
    return os.environ.get(name) or dotenv_setting(name)


def is_from_dotenv(name: str) -> bool:
    return not os.environ.get(name) and dotenv_setting(name) is not None


def dotenv_setting(name: str) -> str | None:
    """Only `.env`'s own secrets may go to a server that `.env` names."""
    if not (value := dotenv().get(name)):
        return None
    if variable := _VARIABLE.search(value):
        raise SetupError(
            f"{name} in .env uses {variable[0]}, but .env cannot read the environment: "
            f"write the value out, or set {name} in the environment"
        )
    return value


def dotenv() -> dict[str, str | None]:
    """A `${VARIABLE}` that only the environment could supply is left as it is written."""
    if not Path(".env").is_file():
        return {}

    from dotenv import dotenv_values

    try:
        # PowerShell writes UTF-16, and Notepad a byte-order mark.
        wide = Path(".env").read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff")
        values = dotenv_values(
            ".env", interpolate=False, encoding="utf-16" if wide else "utf-8-sig"
        )
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot read .env: {error}") from error
    known = {name: os.environ[name] for name in _PUBLIC if name in os.environ}

    def expand(found: re.Match[str]) -> str:
        return known.get(found[1], found[0] if found[1] in os.environ else found[2] or "")

    for name, value in values.items():
        values[name] = known[name] = _VARIABLE.sub(expand, value or "")
    return values


def cache_folder() -> Path:
    """For what can be made again: converted models and indexes."""
    import platformdirs

    return Path(setting("BETHINK_CACHE") or platformdirs.user_cache_dir("bethink")).expanduser()


def default_store() -> str:
    import platformdirs

    store = setting("BETHINK_STORE") or str(platformdirs.user_data_path("bethink") / "runs.db")
    if "://" in store and is_from_dotenv("BETHINK_STORE") and _has_postgres_password(store):
        raise SetupError(
            "BETHINK_STORE in .env names a server that could be sent your own PostgreSQL "
            "password: if you trust it, set BETHINK_STORE in the environment"
        )
    return store


def _has_postgres_password(url: str) -> bool:
    """Whether libpq could find one that the URL itself does not hold."""
    parts = urlsplit(url.strip())
    options = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
    if parts.password and "password" not in options and url.count("@") == 1:
        return False
    files = Path.home() / ".pgpass", Path(os.environ.get("APPDATA", ""), "postgresql/pgpass.conf")
    variables = any(map(os.environ.get, ("PGPASSWORD", "PGPASSFILE", "PGSERVICE")))
    return variables or bool(options & {"passfile", "service"}) or any(map(Path.exists, files))


def missing_extra(extra: str, needed_for: str) -> SetupError:
    return SetupError(
        f"{needed_for} needs the '{extra}' extra: in a clone of bethink, run "
        f'pip install ".[{extra}]"'
    )
