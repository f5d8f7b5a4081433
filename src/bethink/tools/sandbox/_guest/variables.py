"""Saves a program's global variables, and loads them for the next program.

A snapshot is two pickles: an `Index`, then all the values together, so that objects which were
shared stay shared. Imported names are kept apart, and are imported again only for a program that
can reach them: an import takes time, may have effects, and may fail once its module is edited.
"""

import ast
import functools
import importlib
import io
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import IO, Any, TypedDict

import cloudpickle

_MAX_BYTES = 240 * 2**20  # under the sandbox's limit on a file
_MAX_VERIFIED = 16 * 2**20
_INTROSPECTION = {"globals", "locals", "vars", "dir", "eval", "exec"}
_CACHED_FUNCTION = type(functools.cache(len))


class Index(TypedDict):
    names: list[str]
    """Of the values."""
    imports: dict[str, bytes]
    submodules: list[str]
    """Such as `scipy.stats`, which `import scipy` alone would not bring."""
    reachable: list[str]
    """The names that occur in functions."""
    missing: dict[str, str]
    """Why each of these names was not kept."""
    path: list[str]
    """What programs have added to `sys.path`."""


class Variables:
    def __init__(self, module: ModuleType) -> None:
        self.names = vars(module)
        self._index = Index(names=[], imports={}, submodules=[], reachable=[], missing={}, path=[])
        self._original_path = list(sys.path)

    def load(self, snapshots: Sequence[str], code: str) -> Iterator[str]:
        """Yields notes for the model."""
        for snapshot in snapshots:
            with Path(snapshot).open("rb") as file:
                index: Index = pickle.load(file)
                self._merge(index)
                try:
                    self.names.update(pickle.load(file))
                except Exception as error:
                    names = ", ".join(index["names"])
                    yield f"These variables failed to load ({error!r:.300}) and are gone: {names}."
        wanted = {*re.findall(r"\w+", code), *self._index["reachable"]}
        for name in list(self._index["imports"]):
            if name in wanted or wanted & _INTROSPECTION:
                self._import(name)

    def note_program(self, tree: ast.Module) -> None:
        submodules, reachable = set(self._index["submodules"]), set(self._index["reachable"])
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                submodules |= {one.name for one in node.names if "." in one.name and not one.asname}
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                reachable |= {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}
        self._index["submodules"], self._index["reachable"] = sorted(submodules), sorted(reachable)

    def why_missing(self, name: str | None) -> str:
        reason = self._index["missing"].get(name or "")
        return f"`{name}` was not kept from an earlier call: {reason}" if reason else ""

    def save(self, snapshot: str) -> None:
        """Leaves the file empty if there is nothing to keep."""
        index, values = self._index, {}
        index["path"] = [one for one in sys.path if one not in self._original_path]
        for name, value in list(self.names.items()):
            index["imports"].pop(name, None)
            index["missing"].pop(name, None)
            if pickled := _as_import(value):
                index["imports"][name] = pickled
            elif not re.fullmatch(r"__\w+__", name):
                values[name] = value
        if values or index["imports"] or index["missing"]:
            with Path(snapshot).open("r+b") as file:
                try:
                    self._write(file, values)
                except Exception:
                    self._write(file, self._storable(file, values))

    def _merge(self, index: Index) -> None:
        self._index["imports"] |= index["imports"]
        self._index["missing"] |= index["missing"]
        self._index["submodules"] += index["submodules"]
        self._index["reachable"] += index["reachable"]
        sys.path[:0] = [one for one in index["path"] if one not in sys.path]

    def _import(self, name: str) -> None:
        try:
            self.names[name] = pickle.loads(self._index["imports"][name])
        except Exception as error:  # it is tried again in the next call
            self._index["missing"][name] = f"importing it now raises {error!r:.300}."
            return
        del self._index["imports"][name]
        for submodule in self._index["submodules"]:
            with suppress(Exception):
                if submodule.startswith(f"{name}."):
                    importlib.import_module(submodule)

    def _write(self, file: IO[bytes], values: dict[str, Any]) -> int:
        """Returns the size of the values. Some objects can be pickled, but not unpickled."""
        self._index["names"] = list(values)
        file.seek(0)
        file.truncate()
        pickle.dump(self._index, file)
        start = file.tell()
        with _without_main():
            _Pickler(file, self.names).dump(values)
        if (size := file.tell() - start) > _MAX_BYTES:
            raise OSError("it is too large")
        if size <= _MAX_VERIFIED:
            file.seek(start)
            pickle.load(file)
        return size

    def _storable(self, file: IO[bytes], values: dict[str, Any]) -> dict[str, Any]:
        """Those that can be saved, and of them the smallest that fit."""
        sizes: dict[str, int] = {}
        too_large = f"variables are limited to {_MAX_BYTES >> 20} MB in all."
        for name, value in values.items():
            try:
                sizes[name] = self._write(file, {name: value})
            except OSError:
                self._index["missing"][name] = too_large
            except Exception:
                self._index["missing"][name] = f"this {type(value).__name__} cannot be saved."
        total = 0
        for name in sorted(sizes, key=sizes.__getitem__):
            if (total := total + sizes[name]) > _MAX_BYTES:
                self._index["missing"][name] = too_large
        return {name: values[name] for name in sizes if name not in self._index["missing"]}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], names: dict[str, Any]) -> None:
        super().__init__(file)
        self._names = names

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is _CACHED_FUNCTION and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if issubclass(kind, io.TextIOWrapper):  # cloudpickle would turn it into a StringIO
            raise TypeError("an open file")
        reduced = super().reducer_override(value)
        if kind is FunctionType and value.__globals__ is self._names:
            # cloudpickle gives a function a copy of its globals. It must see later assignments.
            make, (code, _, *arguments), (attributes, slots), *rest = reduced
            state = attributes, slots | {"__globals__": {}}
            return make, (code, _Globals(), *arguments), state, *rest
        return reduced


class _Globals:
    def __reduce__(self) -> tuple[Any, ...]:
        return _main_globals, ()


def _main_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@contextmanager
def _without_main() -> Iterator[None]:
    """An object that pickles itself as a name in `__main__` must fail now, and not when loaded."""
    module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = module


def _as_import(value: object) -> bytes | None:
    """A pickle that only names it, if it is a module or is defined at the top of one."""
    with suppress(Exception), _without_main():
        if issubclass(type(value), ModuleType):
            return bytes(cloudpickle.dumps(value))
        if issubclass(type(value), FunctionType | type):
            return pickle.dumps(value)
    return None
