"""Finding out, before it runs, whether a function uses an object that is bound to one thread.

Such a function must run on its caller's thread, where it cannot be abandoned at a timeout or run
beside another, so the rest do not. Trying it and catching the error could repeat a side effect.
The search follows the names in the user's code, and runs none of that code.
"""

import dis
import gc
import re
import signal
import sqlite3
import sys
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from itertools import islice, pairwise
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

_MAX_OBJECTS = 2000
_MAX_ITEMS = 50  # of one container

_BOUND_MODULES = ("tkinter", "_tkinter", "playwright.sync_api")
_IMPLICIT_METHODS = ("__call__", "__enter__", "__getitem__", "__getattr__", "__iter__")
_SCALARS = {str, bytes, int, float, bool, type(None), CodeType}
_CONTAINERS = {dict, defaultdict, OrderedDict, list, tuple, set, frozenset, deque}
_WRAPPERS = {partial, MethodType, type(id), property, staticmethod, classmethod, sqlite3.Cursor}
_CONNECTION = re.compile(r"conn|db|database|pool|bind|engine|session|cursor|current_object")
"""The attributes through which a library's object, such as an ORM's, may hold a connection."""
_CACHES = (type(cache(id)), cached_property)
_ALARMS = {id(vars(signal)[name]) for name in ("alarm", "setitimer") if name in vars(signal)}


class Affinity(NamedTuple):
    is_bound: bool
    connections: list[sqlite3.Connection]
    """Each is bound too, unless it was opened with `check_same_thread=False`."""


def affinity_of(call: partial[Any], caller: threading.Thread) -> Affinity:
    search = _Search(caller)
    search.run(call)
    # Code that fills a `threading.local` itself is written to run on any thread.
    reads_local = not search.locals <= search.assigned
    # A connection that is opened on first use, and kept, must meet the same thread next time.
    keeps_connection = search.connects and search.keeps_state and not search.locals
    return Affinity(search.is_bound or reads_local or keeps_connection, search.connections)


@dataclass
class _Search:
    caller: threading.Thread
    is_bound: bool = False
    connects: bool = False
    keeps_state: bool = False
    connections: list[sqlite3.Connection] = field(default_factory=list)
    locals: set[str] = field(default_factory=set)
    """The names under which a `threading.local` was found."""
    assigned: set[str] = field(default_factory=set)
    """The names of the objects on which the code sets an attribute."""
    _names: set[str] = field(default_factory=lambda: set(_IMPLICIT_METHODS))
    _namespaces: list[Mapping[str, Any]] = field(default_factory=list)
    _queue: deque[tuple[str, Any]] = field(default_factory=deque)
    _seen: dict[int, Any] = field(default_factory=dict)
    _package: str = ""
    """The function's own, which is the user's code even if it is installed."""

    def run(self, call: partial[Any]) -> None:
        self._package = str(getattr(call.func, "__module__", "")).partition(".")[0]
        self._queue.append(("", call))
        while self._queue and len(self._seen) < _MAX_OBJECTS:
            name, value = self._queue.popleft()
            if id(value) not in self._seen:
                self._seen[id(value)] = value  # kept, so that its id is not reused
                self._visit(name, value)

    def _add(self, items: Iterable[tuple[str, Any]]) -> None:
        self._queue.extend(item for item in items if type(item[1]) not in _SCALARS)

    def _add_namespace(self, namespace: Mapping[str, Any]) -> None:
        """Only the attributes that the code names are followed, whenever that code is found."""
        self._namespaces.append(namespace)
        self._add(_select(namespace, self._names))

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)  # `isinstance` would make a lazy proxy evaluate itself
        module = str(kind.__module__)
        if kind is FunctionType:
            self._visit_function(value)
        elif issubclass(kind, ModuleType):
            self._add_namespace(vars(value))
        elif issubclass(kind, type):
            if self._is_own(value.__module__):
                self._add_namespace(vars(value))
                if name and type(constructor := vars(value).get("__init__")) is FunctionType:
                    self.connects |= _scan(constructor).connects
                self._add(("", base) for base in value.__bases__)
        elif issubclass(kind, threading.local):
            self.locals |= {name} - {""}  # one with no name is a library's
        elif issubclass(kind, sqlite3.Connection):
            self.connections.append(value)
        elif id(value) in _ALARMS:
            self.is_bound = True
        elif kind is ContextVar:
            self._add([(name, value.get(None))])
        elif kind in _CACHES:
            self.keeps_state = True
            self._add([("", value.func if kind is cached_property else value.__wrapped__)])
        elif kind in _CONTAINERS or kind in _WRAPPERS:
            self._add((name, item) for item in _referents(value))
        elif module.startswith("bethink."):  # a tool's function, and a context's deps
            self._add(_select(_attributes(value), {"function"}))
            self._add_namespace(dict(_select(_attributes(value), {"deps"})))
        else:
            self._visit_instance(value, module)

    def _visit_instance(self, value: Any, module: str) -> None:
        attributes = _attributes(value)
        self._add_namespace(attributes)
        self._add([("", type(value)), *_select(attributes, {"__wrapped__"})])
        if self._is_own(module):  # it may record the thread that made it, and check that
            found = (one if type(one) is int else id(one) for one in attributes.values())
            self.is_bound |= not {id(self.caller), self.caller.ident}.isdisjoint(found)
        else:
            self._add(
                ("", one) for name, one in attributes.items() if _CONNECTION.search(str(name))
            )
        self.is_bound |= module.startswith(_BOUND_MODULES)

    def _visit_function(self, function: Any) -> None:
        is_own = self._is_own(function.__globals__.get("__name__"))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._add(
            (name if is_own else "", one) for name, cell in cells for one in gc.get_referents(cell)
        )
        self._add(_select(vars(function), {"__wrapped__"}))
        if not is_own:
            return
        code = _scan(function)
        self.connects |= code.connects
        self.keeps_state |= code.keeps_state
        self.assigned |= code.assigned
        self._add([("", function.__defaults__), ("", function.__kwdefaults__)])
        self._add(_select(function.__globals__, code.names))
        self._add(_select(sys.modules, code.imports))
        new, self._names = code.names - self._names, self._names | code.names
        for namespace in self._namespaces:
            self._add(_select(namespace, new))

    def _is_own(self, module: object) -> bool:
        package = str(module).partition(".")[0]
        if package == "bethink" or package in sys.stdlib_module_names:
            return False
        return package == self._package or not _is_installed(package)


class _Code(NamedTuple):
    names: frozenset[str]
    imports: frozenset[str]
    assigned: frozenset[str]
    connects: bool
    keeps_state: bool
    """It sets a global, or stores its new connection in another object."""


def _scan(function: FunctionType) -> _Code:
    return _scan_code(function.__code__, function.__globals__.get("connect") is sqlite3.connect)


@lru_cache(maxsize=4096)
def _scan_code(code: CodeType, imports_connect: bool) -> _Code:
    codes = [code]
    for one in codes:
        codes += [constant for constant in one.co_consts if isinstance(constant, CodeType)]
    steps = [(step.opname, step.argval) for one in codes for step in dis.get_instructions(one)]
    names = frozenset(name for one in codes for name in one.co_names)
    imports = frozenset(name for operation, name in steps if operation == "IMPORT_NAME")
    targets = (name for (_, name), (following, _) in pairwise(steps) if following == "STORE_ATTR")
    assigned = frozenset(name[-1] if isinstance(name, tuple) and name else name for name in targets)
    connects = "connect" in names and ("sqlite3" in names or imports_connect)
    connects = connects and "check_same_thread" not in str(code.co_consts)
    after = steps[[name for _, name in steps].index("connect") :] if connects else []
    store, target = next((step for step in after if step[0].startswith("STORE")), ("", ""))
    sets_global = any(operation == "STORE_GLOBAL" for operation, _ in steps)
    keeps_state = (
        sets_global or store in ("STORE_ATTR", "STORE_SUBSCR") or target in code.co_freevars
    )
    return _Code(names, imports, assigned, connects, keeps_state)


@cache
def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return "site-packages" in file or "dist-packages" in file


def _select(namespace: Mapping[str, Any], names: Iterable[str]) -> list[tuple[str, Any]]:
    return [(name, namespace.get(name)) for name in names if name in namespace]


def _referents(value: Any) -> list[Any]:
    if type(value) in _CONTAINERS:
        return list(islice(value.values() if isinstance(value, dict) else value, _MAX_ITEMS))
    return [one for one in gc.get_referents(value) if not issubclass(type(one), ModuleType)]


def _attributes(value: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    with suppress(Exception):
        attributes |= object.__getattribute__(value, "__dict__")
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            with suppress(AttributeError):
                if type(slot) is MemberDescriptorType:
                    attributes[name] = slot.__get__(value)
    return attributes
