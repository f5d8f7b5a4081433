"""Reading and editing a memory without an agent."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pydantic

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.files import write_whole
from bethink.core.memory import Memories, Remembered, world_key
from bethink.core.messages import encodable
from bethink.guards.routines.rules import parse
from bethink.runtime.blocking import wait_for
from bethink.tools.decoding import UnreadableError, decode, json_records, read_bytes

_LONGEST = 20_000  # characters of an entry's text, or of its task
_ENTRY = pydantic.TypeAdapter(Remembered)


class Memory:
    """Get one from `Store.memory`. It exists while it has an entry."""

    def __init__(self, memories: Memories, name: str) -> None:
        self._memories, self.name = memories, checks.name("a memory's name", name)

    def entries(self) -> list[Remembered]:
        """The oldest first, retired ones too."""
        return wait_for(self._memories.entries(self.name))

    def search(self, text: str, limit: int = 10) -> list[Remembered]:
        """What a run in any world could recall for this task, the most relevant first."""
        checks.validate(str, text=text)
        checks.validate(checks.Count, limit=limit)
        return wait_for(self._memories.find(self.name, encodable(text), limit))

    def add(self, lesson: str, task: str = "") -> int:
        """A lesson of your own, recalled in every world for tasks like this one. Returns its id."""
        return wait_for(self._memories.add(self.name, [_checked(Remembered(lesson, task))]))[0]

    def edit(self, id: int, text: str) -> None:
        """Resets its counts, so a retired entry comes back."""
        routines = wait_for(self._memories.entries(self.name, "routine"))
        entry = next((one for one in routines if one.id == id), Remembered(text))
        wait_for(self._memories.edit(self.name, id, _checked(replace(entry, text=text)).text))

    def delete(self, *ids: int) -> None:
        """Deletes the entries with these ids."""
        wait_for(self._memories.delete(self.name, ids))

    def undo(self, id: str) -> list[int]:
        """Deletes the entries that an improvement, an eval or a run added. Returns their ids."""
        checks.name("id", id)
        ids = [one.id for one in self.entries() if f"{one.run}/".startswith(f"{id}/")]
        if not ids:
            raise SetupError(f"memory {self.name!r} has no entry from {id!r}")
        self.delete(*ids)
        return ids

    def clear(self) -> None:
        """Deletes every entry."""
        wait_for(self._memories.delete(self.name, None))

    def export(self, path: str | os.PathLike[str]) -> int:
        """Writes JSON Lines, and returns the number of entries."""
        entries = self.entries()
        write_whole(Path(path).expanduser(), (_ENTRY.dump_json(one) + b"\n" for one in entries))
        return len(entries)

    def load(self, path: str | os.PathLike[str]) -> int:
        """Merges in all of a file that `export` wrote, or none of it. Returns its size."""
        try:
            entries = list(_entries(json_records(decode(read_bytes(Path(path).expanduser())))))
        except (UnreadableError, SetupError) as error:
            raise SetupError(f"{os.fspath(path)} {error}") from None
        return len(wait_for(self._memories.add(self.name, entries)))


def _entries(records: Iterable[tuple[int, object]]) -> Iterable[Remembered]:
    for line, record in records:
        try:
            entry = _ENTRY.validate_json(encodable(json.dumps(record, ensure_ascii=False)))
            if entry.run and isinstance(record, dict) and "world" not in record:
                entry = replace(entry, world=world_key({}))  # it may be someone's: do not share it
            yield _checked(entry)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "the record"
            raise SetupError(f"has no entry at line {line}: {place}: {fault['msg']}") from None
        except SetupError as error:
            raise SetupError(f"has no entry at line {line}: {error}") from None


def _checked(entry: Remembered) -> Remembered:
    checks.validate(str, text=entry.text, task=entry.task)
    if not entry.text.strip() or max(len(entry.text), len(entry.task)) > _LONGEST:
        raise SetupError(
            f"an entry needs text, and that or its task can have {_LONGEST:,} characters"
        )
    if entry.world:
        checks.name("world", entry.world)
    if entry.kind == "example" and not entry.task.strip():
        raise SetupError("an example needs a task")
    if entry.kind == "routine" and not parse(entry.text.strip()):
        raise SetupError("a routine is written as: after find_user: get_user(id=result.id)")
    if not all(0 <= count < 2**31 for count in (entry.helped, entry.harmed)):
        raise SetupError("helped and harmed are counts")
    return replace(entry, text=encodable(entry.text.strip()), task=encodable(entry.task))
