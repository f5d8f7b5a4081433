"""Reducing whatever a function returns to plain data.

This runs inside the call, on its thread and under its timeout, since iterating over a generator,
a cursor or a lazy query is part of the function's work.
"""

import asyncio
import dataclasses
import inspect
import io
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import pydantic_core

from bethink.core.messages import Image
from bethink.core.redaction import MARK, is_secret_name, redact
from bethink.core.tool import Observation

MAX_CHARACTERS = 50_000_000
MAX_ITEMS = 1_000_000
_MAX_DEPTH = 64
_MAX_OBJECT_DEPTH = 4  # attributes can lead from one object to the whole program

_SCALARS = {str, int, float, bool, type(None), Image, Observation}


def plain_data(result: Any, is_cancelled: Callable[[], bool] = bool) -> Any:
    """JSON values, with `Image` and `Observation` as further leaves. Iterators are exhausted."""
    return result if type(result) in _SCALARS else _Converter(is_cancelled).convert(result)


async def exhaust(iterator: AsyncIterator[Any]) -> list[Any]:
    items = _Items()
    async for item in iterator:
        if not items.add(plain_data(item)):
            break
        if len(items) % 256 == 0:  # one that never awaits could not be timed out
            await asyncio.sleep(0)
    return list(items)


class _Items(list[Any]):
    """What an iterator has produced, up to a limit, since it may be endless."""

    size = 0

    def add(self, item: Any) -> bool:
        if len(self) == MAX_ITEMS or self.size > MAX_CHARACTERS:
            self.insert(0, f"[Incomplete: it was stopped after these {len(self):,} items.]")
            return False
        self.append(item)
        self.size += len(item.data if isinstance(item, Image) else str(item))
        return True


@dataclasses.dataclass
class _Converter:
    is_cancelled: Callable[[], bool]
    parents: set[int] = dataclasses.field(default_factory=set)
    object_depth: int = 0

    def convert(self, value: Any) -> Any:
        if type(value) in _SCALARS or isinstance(value, Observation):
            return value
        if id(value) in self.parents:
            return "[circular reference]"
        if len(self.parents) > _MAX_DEPTH:
            return "[nested too deeply to show]"
        self.parents.add(id(value))
        try:
            return self._convert(value)
        finally:
            self.parents.discard(id(value))

    def _convert(self, value: Any) -> Any:
        if isinstance(value, Mapping | sqlite3.Row):
            members = {_key(key): self.convert(item) for key, item in dict(value).items()}
            return Image(**members) if _is_dumped_image(members) else members
        if isinstance(value, bytes | bytearray | memoryview):
            return _from_bytes(bytes(value))
        if inspect.iscoroutine(value) or isinstance(value, AsyncIterator):
            raise TypeError(f"the result holds {value!r}, which was never awaited")
        if isinstance(value, io.IOBase) and not value.closed and value.readable():
            return self.convert(value.getvalue() if hasattr(value, "getvalue") else value.read())
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return self._exhaust(value)
        if (exported := _exported(value)) is not value:
            return self.convert(exported)
        if isinstance(value, list | tuple | deque):
            return [self.convert(item) for item in value]
        with suppress(ValueError):  # dates, decimals, enums, paths and the like
            return pydantic_core.to_jsonable_python(value)
        if isinstance(value, Iterable) and not isinstance(value, io.IOBase):
            return self._exhaust(iter(value))
        return self._object(value)

    def _exhaust(self, iterator: Iterator[Any]) -> Any:
        items = _Items()
        try:
            while not self.is_cancelled() and items.add(self.convert(next(iterator))):
                pass
        except StopIteration as end:
            if (returned := self.convert(end.value)) is not None:
                return {"yielded": list(items), "returned": returned} if items else returned
        return list(items)

    def _object(self, value: Any) -> Any:
        """Its own text if it has any that says something, or else its public attributes."""
        kind = type(value)
        try:
            text = f"{kind.__name__}: {value}" if isinstance(value, BaseException) else str(value)
        except Exception:  # the call itself still succeeded
            text = object.__repr__(value)
        has_own_str = any("__str__" in vars(base) for base in kind.__mro__[:-1])
        has_fields = hasattr(value, "__dict__") or hasattr(kind, "__slots__")
        is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
        if has_own_str or is_code or not (has_fields and text.startswith("<")):
            return redact(text) if isinstance(value, BaseException) else text
        if self.object_depth == _MAX_OBJECT_DEPTH or not (attributes := _attributes(value)):
            return text
        self.object_depth += 1
        try:
            return self.convert(attributes)
        finally:
            self.object_depth -= 1


def _exported(value: Any) -> Any:
    """The contents of a record, table or array, whose `str` would leave things out."""
    kind = type(value)
    if hasattr(kind, "__pydantic_serializer__"):
        try:
            return pydantic_core.to_jsonable_python(value, fallback=plain_data)
        except ValueError:  # it holds binary data
            return kind.__pydantic_serializer__.to_python(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if isinstance(value, SimpleNamespace) or hasattr(kind, "__attrs_attrs__"):
        return _attributes(value)
    if isinstance(value, Set):
        try:
            return sorted(value)  # the same order in every process
        except TypeError:
            return sorted(value, key=str)
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(kind, "to_csv") and hasattr(kind, "iloc"):
        has_labels = any(value.index.names) or list(value.index) != list(range(len(value)))
        has_header = getattr(value, "name", "") is not None
        table = value.to_csv(index=has_labels, header=has_header, lineterminator="\n")
        return f"{len(value):,} rows, as CSV:\n{table}"
    if hasattr(kind, "dtype") and getattr(value.dtype, "kind", "") in ("M", "m"):
        return value.astype(str).tolist()  # `tolist` alone gives times as nanoseconds
    if hasattr(kind, "text") and hasattr(value, "status_code"):  # an HTTP response
        return {"status": value.status_code, "body": value.text}
    for method in ("_asdict", "to_dicts", "to_pylist", "tolist", "_repr_png_"):
        if hasattr(kind, method) and (contents := getattr(value, method)()) is not None:
            return contents
    return value


def _attributes(value: Any) -> dict[str, Any]:
    attributes = {}
    for name in dict.fromkeys([*getattr(value, "__dict__", ()), *dir(type(value))]):
        with suppress(Exception):  # a property may raise anything
            if not name.startswith("_") and not callable(item := getattr(value, name)):
                # An iterator here was not returned, so reading it would disturb its owner.
                item = repr(item) if isinstance(item, Iterator | AsyncIterator) else item
                attributes[name] = MARK if item is not None and is_secret_name(name) else item
    return attributes


def _key(key: Any) -> Any:
    if isinstance(key, str | int | float | None):
        return key
    return next(iter(pydantic_core.to_jsonable_python({key: None}, fallback=str)))


def _is_dumped_image(members: dict[Any, Any]) -> bool:
    """An `Image` that pydantic has serialised along with the model that held it."""
    return (
        members.keys() == {"media_type", "data"}
        and str(members["media_type"]).startswith("image/")
        and str(members["data"]).startswith(("iVBOR", "/9j/", "R0lGO", "UklGR"))
    )


def _from_bytes(content: bytes) -> Image | str:
    try:
        return Image.of(content)
    except ValueError as error:
        if b"\0" in content:
            return f"({len(content):,} bytes of data, not shown: {error})"
        return content.decode(errors="replace")
