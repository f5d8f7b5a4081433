"""Atomic file writes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.messages import new_id


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary file that only its owner can read, then renames it to `path`."""
    temporary = path.parent / f"{path.name}.{new_id()}"
    try:
        temporary.touch(mode=0o600)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    refuse_a_store(path)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(pieces)


def refuse_a_store(path: Path) -> None:
    """A mistyped output path must not overwrite the user's runs."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(15) == b"SQLite format 3":
                    raise SetupError(f"{path} is a database, and was left as it is")
