"""Settings that come from the environment, and the folders that bethink keeps things in."""

import os
from pathlib import Path

from bethink.core.errors import SetupError


def setting(name: str) -> str | None:
    """From the environment, else from `.env` in the current folder."""
    return os.environ.get(name) or dotenv().get(name) or None


def dotenv() -> dict[str, str | None]:
    if not Path(".env").is_file():
        return {}

    from dotenv import dotenv_values

    try:
        # PowerShell writes UTF-16, and Notepad a byte-order mark.
        wide = Path(".env").read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff")
        return dotenv_values(".env", encoding="utf-16" if wide else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot read .env: {error}") from error


def cache_folder() -> Path:
    """For what can be made again: converted models and indexes."""
    import platformdirs

    return Path(setting("BETHINK_CACHE") or platformdirs.user_cache_dir("bethink")).expanduser()


def default_store() -> str:
    import platformdirs

    return setting("BETHINK_STORE") or str(platformdirs.user_data_path("bethink") / "runs.db")


def missing_extra(extra: str, needed_for: str) -> SetupError:
    return SetupError(
        f"{needed_for} needs the '{extra}' extra: in a clone of bethink, run "
        f'pip install ".[{extra}]"'
    )
